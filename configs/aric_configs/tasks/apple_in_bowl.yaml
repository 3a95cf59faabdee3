task:
  name: apple_in_bowl
  sentence: Put the apple in the bowl.
  roles:
    apple: {object: apple, centre: [-0.1, 0]}
    bowl: {object: bowl, centre: [0.1, 0]}
  skills:
    - {skill: pick, object: apple}
    - {skill: place, object: apple, target: bowl}
