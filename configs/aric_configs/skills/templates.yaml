# One template for each skill. A question is asked of every view, and is true only if all of them say yes.
# For `press`, the object is the cap and the target is its housing.
templates:
  pick:
    pre:
      ask: Does the gap between the gripper's two fingertips overlap the {object} in this image?
      direct: Is the gripper in a position to grasp the {object}?
      holds:
        - {relation: between_fingers}
    post:
      ask: Does the gripper overlap the {object} in this image, with the {object} high above the table or hidden under the gripper?
      direct: Has the robot lifted the {object}?
      holds:
        - {relation: above, b: table}
        - {relation: between_fingers}
  place:
    pre:
      ask: Does the {object} overlap the middle of the {target} in this image, or hang just above it?
      direct: Is the robot in a position to put the {object} down on the {target}?
      holds:
        - {relation: centred}
        - {relation: down_on, by: 0.025}
    post:
      ask: Does the {object} overlap the middle of the {target} in this image, with a gap between it and the gripper's fingers?
      direct: Has the robot put the {object} on or in the {target}?
      holds:
        - {relation: centred}
        - {relation: down_on, by: 0.003}
        - {relation: upright}
        - {relation: released}
  insert:
    pre:
      ask: Is the lower end of the {object} hidden by the {target} in this image, or surrounded by its rim?
      direct: Is the robot in a position to let go of the {object} into the {target}?
      holds:
        - {relation: centred}
        - {relation: sunk_into, by: 0.003}
    post:
      ask: Is the lower part of the {object} hidden by the {target} or surrounded by its rim in this image, with a gap between it and the gripper's fingers?
      direct: Has the robot inserted the {object} into the {target}?
      holds:
        - {relation: centred}
        - {relation: sunk_into}
        - {relation: hidden_by, by: 0.05}
        - {relation: released}
  stack:
    pre:
      ask: Is the {object} in line with the {target} in this image, covering its top or just above it?
      direct: Is the robot in a position to stack the {object} on the {target}?
      holds:
        - {relation: centred}
        - {relation: down_on, by: 0.02}
        - {relation: upright}
    post:
      ask: Does the {object} cover or touch the top of the {target} in this image, in line with it, with a gap between it and the gripper's fingers?
      direct: Has the robot stacked the {object} on the {target}?
      holds:
        - {relation: centred}
        - {relation: down_on, by: 0.003}
        - {relation: upright}
        - {relation: released}
  press:
    pre:
      ask: Are the gripper's fingertips in line with the cap of the {object} in this image?
      direct: Is the robot in a position to press the {object}?
      holds:
        - {relation: centred, a: fingers, b: object, by: 1.0}
    post:
      ask: Do the gripper's fingertips touch or cover the cap of the {object} in this image, with the cap sunk into its housing?
      direct: Is the robot pressing the {object}?
      holds:
        - {relation: sunk_into}
        - {relation: upright, a: target}
