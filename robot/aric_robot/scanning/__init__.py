"""`aric scan`: the robot photographs unknown objects, re-poses them, and makes assets of them."""
