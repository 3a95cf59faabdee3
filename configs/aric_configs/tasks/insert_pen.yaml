task:
  name: insert_pen
  sentence: Put the pen into the holder.
  roles:
    pen: {object: pen, centre: [-0.1, 0], rest: tallest}
    holder: {object: holder, centre: [0.1, 0]}
  skills:
    - {skill: pick, object: pen}
    - {skill: insert, object: pen, target: holder}
training:
  eye_updates: 4500   # the pen has 5 mm of clearance
  cloning_rounds: 6
