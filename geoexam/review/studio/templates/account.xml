<View>
  <Style>{% include "screen.css" %}</Style>
  <View className="screen">
    <View className="shown">
      <HyperText name="picture" value="$picture" inline="true" selectionEnabled="false"/>
      <View className="tools">{% include "zoom.xml" %}</View>
    </View>
    <View className="steps">
      <View className="id"><Header value="Account $id" size="5"/></View>
      <Header value="$instruction" size="3"/>
      <Header value="The model's draft" size="5"/>
      <View className="quiet"><Header value="$draft" size="5"/></View>
      <Choices name="decision" toName="picture" value="$decisions" required="true" requiredMessage="Say what is to become of the draft. Esc closes this."/>
      <View visibleWhen="choice-selected" whenTagName="decision" whenChoiceValue="correct">
        <TextArea name="text" toName="picture" rows="6" maxSubmissions="1" showSubmitButton="false" editable="true" placeholder="Your own text, in full" required="true" requiredMessage="Type your own text, in full. Esc closes this."/>
      </View>
    </View>
  </View>
</View>
