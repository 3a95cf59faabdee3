task:
  name: lift_banana
  sentence: Lift the banana.
  roles:
    banana: {object: banana, centre: [0, 0]}
  skills:
    - {skill: pick, object: banana}
training:
  eye_updates: 4500   # the open fingers hide much of so low an object
  cloning_rounds: 6
