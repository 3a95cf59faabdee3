import pytest

from aric_benchmarks.photographs import photograph
from aric_jax.formats.camera import Intrinsics
from aric_robot.drivers.interfaces import Lens


@pytest.fixture(scope="session")
def small_capture():
    """Photographs meshes with a small camera."""

    def take(folder, meshes, rings=((45, 8), (22, 8), (70, 4)), distortion=(), **options):
        lens = Lens(Intrinsics(w=400, h=300, fl_x=350, fl_y=352, cx=204, cy=147), distortion)
        return photograph(folder, meshes, rings=rings, lens=lens, **options)

    return take
