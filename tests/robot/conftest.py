import contextlib
import time

import pytest
import yaml

from aric_jax import export
from aric_jax.assets.library import load_objects
from aric_jax.formats.cell import cell_path
from aric_jax.formats.schema import read_values
from aric_robot.virtual.client import Staging, VirtualCell


@pytest.fixture(scope="session")
def bundle(trained, tmp_path_factory):
    return export(trained.workdir, tmp_path_factory.mktemp("bundle") / "policy")


@pytest.fixture
def cell_file(tmp_path):
    """Writes the default cell with some sections replaced."""

    def write(name="cell.yaml", **sections):
        (tmp_path / name).write_text(yaml.safe_dump(read_values(cell_path("virtual")) | sections, sort_keys=False))
        return tmp_path / name

    return write


@pytest.fixture
def outside_cell(cell_file):
    """Starts a virtual cell with a brick on its table, and a cell file that names it by address, as if it were real."""
    with contextlib.ExitStack() as stack:

        def start(**sections):
            staging = Staging(task={}, objects=[load_objects(["brick"])[0].path])
            virtual = stack.enter_context(VirtualCell(cell_file("truth.yaml", **sections), staging))
            virtual.call("lay_out", episode=1, goal=[0.1, -0.4])
            return virtual, cell_file(robot={"address": virtual.address, "payload": {"mass": 1.3}}, **sections)

        yield start


@pytest.fixture(scope="session")
def until():
    """Waits for a condition."""

    def wait(condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return result

    return wait
