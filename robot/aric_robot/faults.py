"""What stops a robot."""


class RobotFault(Exception):
    """The robot has been stopped, and will not move again on this connection. The message says why."""


class Unsafe(RobotFault):
    """A motion would break a limit, so it was not started."""


class Mishap(RobotFault):
    """The devices are sound, but the task went wrong: the hand met too much force, or dropped its tool."""
