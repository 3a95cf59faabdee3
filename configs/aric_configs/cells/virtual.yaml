# The default cell: a UR5e with a Robotiq 2F-140, and depth cameras above the table, on the wrist and facing the robot.
# Metres, in the robot's base frame, z up.
format_version: 1

robot:
  address: virtual   # started and stopped by each command
  payload: {mass: 1.3, centre: [0.0, -0.006, 0.07]}

cameras:
  top:
    mount: fixed
    driver: virtual
    depth: true   # false for a plain colour camera
    intrinsics: {w: 640, h: 480, fl_x: 520.0, fl_y: 520.0, cx: 320.0, cy: 240.0}
    world_from_camera:   # OpenCV axes: x right, y down, z forward
      - [1.0,  0.0,       0.0,       0.0]
      - [0.0, -0.991228,  0.132164, -0.6]
      - [0.0, -0.132164, -0.991228,  0.75]
      - [0.0,  0.0,       0.0,       1.0]
  wrist:
    mount: wrist
    driver: virtual
    housing: [0.045, 0.045, 0.025]
    intrinsics: {w: 640, h: 480, fl_x: 560.0, fl_y: 560.0, cx: 320.0, cy: 240.0}
    flange_from_camera:
      - [1.0, 0.0, 0.0,  0.0]
      - [0.0, 1.0, 0.0, -0.085]
      - [0.0, 0.0, 1.0,  0.06]
      - [0.0, 0.0, 0.0,  1.0]
  scene:
    mount: fixed
    driver: virtual
    intrinsics: {w: 640, h: 480, fl_x: 600.0, fl_y: 600.0, cx: 320.0, cy: 240.0}
    world_from_camera:
      - [1.0,  0.0,  0.0,  0.0]
      - [0.0, -0.6,  0.8, -1.08]
      - [0.0, -0.8, -0.6,  0.52]
      - [0.0,  0.0,  0.0,  1.0]

scene_camera: scene   # demonstrations are recorded with it

table:
  height: 0.0
  normal: [0.0, 0.0, 1.0]

workspace:
  centre: [0.0, -0.5]
  size: [0.4, 0.4]

fingertips:   # the closed gripper's tip
  thickness: 0.015
  width: 0.027
  length: 0.14

tallest_object: 0.25
