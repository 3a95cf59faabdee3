import numpy as np
import pytest

from aric_perception.clouds import Cloud, unit
from aric_perception.completeness import PRESETS, completeness

PAPER, NO_CAMERAS, ORIGIN = PRESETS["paper"], np.zeros((0, 3)), np.zeros(3)


def sphere(count, lowest=-1.0):
    points = unit(np.random.default_rng(0).normal(size=(count, 3)))
    points = points[points[:, 2] > lowest]
    return Cloud(0.05 * points, points, np.zeros_like(points))


@pytest.mark.parametrize("count", [4000, 200_000])
def test_a_half_sphere_is_half_complete_at_any_density(count):
    found = completeness(sphere(count, 0), NO_CAMERAS, PAPER, ORIGIN)
    assert found.score == pytest.approx(0.5, abs=0.05)
    assert found.missing[:, 2].max() < 0.1


def test_a_sphere_is_complete():
    assert completeness(sphere(50_000), NO_CAMERAS, PAPER).score == 1


def test_a_camera_covers_a_cap_of_directions():
    """A cap within a chord r of its middle has the share r^2 / 4 of a sphere."""
    half, below = sphere(50_000, 0), np.array([[0, 0, -1.0]])
    for constants in (PAPER, PRESETS["authors_code"]):
        gain = (
            completeness(half, below, constants, ORIGIN).score - completeness(half, NO_CAMERAS, constants, ORIGIN).score
        )
        assert gain == pytest.approx(constants.camera_radius**2 / 4, abs=0.0011)
