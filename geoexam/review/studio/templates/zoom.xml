<View className="zoom">
  <Choices name="zoom" toName="picture" showInline="true">
    <Choice value="Zoom 3× under the pointer" hotkey="z"/>
    <Choice value="8×" hotkey="shift+z"/>
  </Choices>
</View>
