import subprocess
import sys

import numpy as np

from aric_jax.learn.checkpoints import Checkpoints, Progress

# A limit on the size of a file fails a write as a full disk does.
SCRIPT = """
import pathlib, resource, sys
import numpy as np
from aric_jax.learn.checkpoints import Checkpoints, Progress
from aric_launch import fetch, main

def run(*_):
    with Checkpoints(pathlib.Path(sys.argv[1]), Progress) as checkpoints:
        checkpoints.save({"a": np.ones(3)}, {"b": np.ones(3)}, Progress(env_steps=1))
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))
        noise = {name: np.random.default_rng(0).random(10**5) for name in "abcdef"}
        checkpoints.save(noise, {"b": np.zeros(3)}, Progress(env_steps=2))

fetch.run = run
sys.exit(main.main(["fetch"]))
"""


def test_a_write_that_fails_gives_a_message_and_keeps_the_checkpoint_before(tmp_path):
    result = subprocess.run([sys.executable, "-c", SCRIPT, tmp_path], capture_output=True, text=True)
    assert result.returncode == 1 and "cannot be written (File too large" in result.stderr, result.stderr
    assert "ValueError" not in result.stderr
    items, progress = Checkpoints(tmp_path, Progress).restore(policy={"b": np.zeros(3)})
    assert progress.env_steps == 1 and items["policy"]["b"].all()
