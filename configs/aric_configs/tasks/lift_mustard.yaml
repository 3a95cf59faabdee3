task:
  name: lift_mustard
  sentence: Lift the mustard bottle.
  roles:
    bottle: {object: bottle, centre: [0, 0]}
  skills:
    - {skill: pick, object: bottle}
