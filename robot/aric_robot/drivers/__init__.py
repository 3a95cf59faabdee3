"""The devices of a cell. They check no motion: move the robot through `aric_robot.safety`."""
