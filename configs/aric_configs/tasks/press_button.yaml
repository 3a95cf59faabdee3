task:
  name: press_button
  sentence: Press the button.
  roles:
    button: {object: button, centre: [0, 0]}
  skills:
    - {skill: press, object: button}
