task:
  name: stack_cans
  sentence: Stack the tall can on the flat tin.
  roles:
    can: {object: can, centre: [-0.1, 0]}
    tin: {object: tin, centre: [0.1, 0]}
  skills:
    - {skill: pick, object: can}
    - {skill: stack, object: can, target: tin}
