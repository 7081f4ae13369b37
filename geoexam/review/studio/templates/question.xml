{% set form = format_named(format) %}
{% set drawn = form.control == "box" %}
{% set kind = "multiple" if form.control == "several" else "single" %}
<View>
  {% include "style.xml" %}
  <View className="columns">
    <View className="shown">
      <Header value="$question" size="3"/>
      <Image name="picture" value="$picture" zoom="true" zoomControl="true" maxWidth="100%" maxHeight="70vh"/>
    </View>
    <View className="steps">
      <View className="own">
        <Header value="1. {{ 'Draw a box around it' if drawn else 'Your own answer' }}" size="4"/>
        {% if drawn %}
        <Rectangle name="answer" toName="picture" strokeColor="#ff8800" canRotate="false" smart="false"/>
        {% elif form.control == "text" %}
        <TextArea name="answer" toName="picture" rows="2" maxSubmissions="1" showSubmitButton="false" placeholder="{{ form.how_to_type | capitalize }}"/>
        {% else %}
        <Choices name="answer" toName="picture" value="$options" choice="{{ kind }}"/>
        {% endif %}
        <Choices name="reveal" toName="picture" required="true" requiredMessage="Answer, and then show the key.">
          <Choice value="Show the key" hotkey="k"/>
          <Choice value="I cannot tell; show the key" hotkey="n"/>
        </Choices>
      </View>
      <View className="judging" visibleWhen="choice-selected" whenTagName="reveal">
        <Header value="2. $key" size="4"/>
        {% if drawn %}
        <Image name="key_picture" value="$key_picture" zoom="true" maxWidth="100%" maxHeight="40vh"/>
        {% endif %}
        <View className="quiet"><Header value="$notes" size="5"/></View>
        <Choices name="decision" toName="picture" showInline="true" required="true" requiredMessage="Accept, change or reject the question.">
          <Choice value="Accept" alias="accept" hotkey="a"/>
          <Choice value="Change it" alias="correct" hotkey="c"/>
          <Choice value="Reject" alias="reject" hotkey="x"/>
        </Choices>
        <Header value="What is wrong, if anything" size="5"/>
        <Choices name="flags" toName="picture" choice="multiple" showInline="true">
          <Choice value="Relevance" alias="relevance" hotkey="q"/>
          <Choice value="Rigour" alias="rigour" hotkey="w"/>
          <Choice value="Visual grounding" alias="visual_grounding" hotkey="e"/>
          <Choice value="Correctness" alias="correctness" hotkey="t"/>
        </Choices>
        <View visibleWhen="choice-selected" whenTagName="decision" whenChoiceValue="correct">
          {% if form.key_is_file %}
          {% elif drawn %}
          <Header value="Draw the right box on the key's picture, if the key is wrong" size="5"/>
          <Rectangle name="key" toName="key_picture" strokeColor="#ff8800" canRotate="false" smart="false"/>
          {% elif form.control == "text" %}
          <TextArea name="key" toName="picture" rows="2" maxSubmissions="1" showSubmitButton="false" placeholder="The right key, {{ form.how_to_type }}"/>
          {% else %}
          <Header value="The right key, if this one is wrong" size="5"/>
          <Choices name="key" toName="picture" value="$keys" choice="{{ kind }}" showInline="true"/>
          {% endif %}
          {% if form.takes_turns %}
          <TextArea name="count" toName="picture" rows="1" maxSubmissions="1" showSubmitButton="false" placeholder="The true count, if no option gives it"/>
          {% endif %}
          <TextArea name="stem" toName="picture" rows="2" maxSubmissions="1" showSubmitButton="false" placeholder="Better wording, in full. Its siblings get it too."/>
        </View>
        <TextArea name="comment" toName="picture" rows="2" maxSubmissions="1" showSubmitButton="false" placeholder="Comment. It is published, under a pseudonym."/>
      </View>
    </View>
  </View>
</View>
