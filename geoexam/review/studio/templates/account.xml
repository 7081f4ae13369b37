<View>
  {% include "style.xml" %}
  <View className="columns">
    <View className="shown">
      <Header value="$instruction" size="4"/>
      <Image name="picture" value="$picture" zoom="true" zoomControl="true" maxWidth="100%" maxHeight="70vh"/>
    </View>
    <View className="steps">
      <Header value="The model's draft" size="4"/>
      <View className="quiet"><Header value="$draft" size="5"/></View>
      <Choices name="decision" toName="picture" required="true" requiredMessage="Say what is to become of the draft.">
        <Choice value="The draft is right" alias="accept" hotkey="a"/>
        <Choice value="Use my text" alias="correct" hotkey="c"/>
        <Choice value="This image deserves no question" alias="reject" hotkey="x"/>
      </Choices>
      <TextArea name="text" toName="picture" rows="6" maxSubmissions="1" showSubmitButton="false" placeholder="Your own text, in full"/>
    </View>
  </View>
</View>
