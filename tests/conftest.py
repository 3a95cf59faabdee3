import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

# Shared by the commands that tests start, and kept apart from the user's own cache.
os.environ.setdefault("ARIC_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "aric"))

from aric_jax.assets.library import load_objects
from aric_jax.learn.compile_cache import enable_compile_cache
from aric_jax.learn.config import make_env
from aric_jax.learn.training import train

enable_compile_cache()


@pytest.fixture(scope="session")
def ycb():
    if "ARIC_DATA" not in os.environ:
        pytest.skip("ARIC_DATA is not set")
    return Path(os.environ["ARIC_DATA"], "ycb")


@pytest.fixture(scope="session")
def assets():
    return load_objects(["brick", "banana", "mug"])


@pytest.fixture(scope="session")
def env():
    return make_env(objects=["brick", "banana", "mug"])


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The summary of a short run."""
    workdir = tmp_path_factory.mktemp("trained") / "run"
    return train("push_to_goal", workdir, ["brick", "banana", "mug"], overrides={"training.steps": 10_000})


@pytest.fixture(scope="session")
def aric():
    """Runs a command, and returns its JSON or, if `fails`, its message."""

    def run(*arguments, fails=False, **options):
        command = [sys.executable, "-m", "aric_launch", *map(str, arguments), "--json"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert (result.returncode != 0) == fails, result.stderr
        if fails:
            assert result.stdout == ""
            return result.stderr
        return json.loads(result.stdout)

    return run
