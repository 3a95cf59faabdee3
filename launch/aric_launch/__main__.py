import sys

from aric_launch.main import main

sys.exit(main())
