task:
  name: lift_banana
  sentence: Lift the banana.
  roles:
    banana: {object: banana, centre: [0, 0]}
  skills:
    - {skill: pick, object: banana}
