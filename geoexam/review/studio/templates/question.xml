{#- A choice's hotkey toggles it even while it is hidden, so no choice can hold an answer against a later keystroke.
    A number's hotkey only counts up, and results are saved in the order in which they were first made. So keys set hidden
    numbers, the style reads those, and the choices that the mouse sets have a hotkey that keyboards lack. -#}
{% set form = format_named(format) %}
{% set drawn = form.control == "box" %}
{% set typed = form.control == "text" %}
{% set kind = "multiple" if form.control == "several" else "single" %}
{% set field = 'toName="picture" maxSubmissions="1" showSubmitButton="false"' | safe %}
<View>
  <Style>{% include "screen.css" %}{% include "question.css" %}</Style>
  <View className="screen {{ form.control }}">
    <View className="shown">
      {% if drawn %}
      {% set sized = 'zoom="true" zoomControl="true" width="var(--wide)" height="var(--high)" maxHeight="none"' | safe %}
      <View className="first"><Image name="picture" value="$picture" {{ sized }}/></View>
      <View className="second"><Image name="key_picture" value="$key_picture" {{ sized }}/></View>
      {% else %}
      <HyperText name="picture" value="$picture" inline="true" selectionEnabled="false"/>
      {% endif %}
      <View className="tools">
        {% if drawn %}
        <View className="quiet"><Header value="Ctrl+wheel zooms, and the wheel then pans." size="5"/></View>
        {% else %}
        {% include "zoom.xml" %}
        {% endif %}
        <View className="after bare">
          <Choices name="bare" toName="picture"><Choice value="Without overlay" hotkey="o"/></Choices>
        </View>
        {% if not drawn %}
        <View className="alone"><Choices name="alone" toName="picture" value="$alone" showInline="true"/></View>
        {% endif %}
      </View>
    </View>
    <View className="steps">
      <View className="id"><Header value="Question $id" size="5"/></View>
      <Header value="$question" size="3"/>
      <View className="latches">
        <Number name="shown" toName="picture" hotkey="k,n,a,c,s,x"/>
        {% if not (drawn or typed) %}
        {% for digit in digits %}<Number name="pressed_{{ digit }}" toName="picture" hotkey="{{ digit }}"/>{% endfor %}
        {% endif %}
      </View>
      <View className="own">
        {% if drawn %}
        <Rectangle name="answer" toName="picture" strokeColor="#ff8800" strokeWidth="2" canRotate="false" smart="false"/>
        {% elif typed %}
        <TextArea name="answer" {{ field }} placeholder="Your answer, {{ form.how_to_type }}"/>
        {% else %}
        <Choices name="answer" toName="picture" value="$options" choice="{{ kind }}"/>
        {% endif %}
      </View>
      <View className="before">
        {% set how = {
          "one": "Your first answer stands, and shows the key.",
          "several": "Mark all that are right, and then show the key. Ctrl+Z takes a mark back.",
          "text": "Tab goes to the field. Enter gives your answer, and shows the key.",
          "box": "Draw a box around it, and then show the key.",
        } %}
        <View className="quiet"><Header value="{{ how[form.control] }}" size="5"/></View>
        <View className="reveal">
          <Choices name="reveal" toName="picture">
            {% set is_needed = form.control in ("several", "box") %}
            <Choice value="{{ 'Show the key [k]' if is_needed else 'I cannot tell; show the key [n]' }}" hotkey="{{ no_hotkey }}"/>
          </Choices>
        </View>
      </View>
      <View className="after judging">
        <View className="key"><Header value="$key" size="4"/><HyperText name="legend" value="$legend" inline="true" selectionEnabled="false"/></View>
        <Choices name="decision" toName="picture" showInline="true" required="true" requiredMessage="Accept the question, correct it or reject it. Esc closes this.">
          <Choice value="Accept" alias="accept" hotkey="a"/>
          {% if not form.key_is_file %}<Choice value="Correct the key" alias="correct" hotkey="c"/>{% endif %}
          <Choice value="Reword" alias="reword" hotkey="s"/>
          <Choice value="Reject" alias="reject" hotkey="x"/>
        </Choices>
        {% if not form.key_is_file %}
        <View className="change" visibleWhen="choice-selected" whenTagName="decision" whenChoiceValue="correct">
          {% if drawn %}
          <Header value="Draw the right box on the picture, or your first box is taken. With neither, you reject the question." size="5"/>
          <Rectangle name="key" toName="key_picture" strokeColor="#ff8800" strokeWidth="2" canRotate="false" smart="false"/>
          {% elif typed %}
          <TextArea name="key" {{ field }} editable="true" placeholder="The right key, {{ form.how_to_type }}" required="true" requiredMessage="Type the right key, or reject the question. Esc closes this."/>
          <Header value="Write it as the key above is written, or you reject the question. A key that the present one allows accepts it." size="5"/>
          {% else %}
          <Header value="The right key{{ ', in full. The present one accepts the question.' if kind == 'multiple' else ':' }}" size="5"/>
          <Choices name="key" toName="picture" value="$keys" choice="{{ kind }}" showInline="true" required="true" requiredMessage="Mark the right key, or reject the question. Esc closes this."/>
          {% if form.takes_turns %}
          <View visibleWhen="choice-selected" whenTagName="key" whenChoiceValue="{{ other_count }}">
            <TextArea name="count" {{ field }} editable="true" placeholder="The true count" required="true" requiredMessage="Type the true count. Esc closes this."/>
            <Header value="In digits alone, or you reject the question. The present count accepts it." size="5"/>
          </View>
          {% endif %}
          {% endif %}
        </View>
        {% endif %}
        <View className="change" visibleWhen="choice-selected" whenTagName="decision" whenChoiceValue="reword">
          <TextArea name="stem" {{ field }} rows="3" editable="true" placeholder="Better wording, in full. Its siblings get it too." required="true" requiredMessage="Type the better wording, in full. Esc closes this."/>
          <Header value="Change something{{ ', and keep its blanks and tolerance' if typed }}, or you reject the question." size="5"/>
        </View>
        <View className="flags">
          <Choices name="flags" toName="picture" choice="multiple" showInline="true">
            {% for flag, name in flag_names.items() %}
            <Choice value="{{ name | capitalize }}" alias="{{ flag }}" hotkey="{{ 'qwet'[loop.index0] }}"/>
            {% endfor %}
          </Choices>
        </View>
        <TextArea name="comment" {{ field }} editable="true" placeholder="Comment. It is published, under a pseudonym."/>
        {#- Shown under the key, but last for Tab, which stops at whatever scrolls. #}
        <View className="quiet notes"><Header value="$notes" size="5"/></View>
      </View>
    </View>
  </View>
</View>
