import numpy as np
import pytest
import trimesh

from aric_jax.formats import transforms
from aric_perception.geometry.meshes import Mesh
from aric_perception.inventory.likeness import Likeness
from aric_perception.inventory.stored import read_things, write_things
from aric_perception.inventory.things import update

WEDGE = trimesh.convex.convex_hull(np.random.default_rng(3).uniform(-0.04, 0.04, (14, 3)))
BALL = trimesh.creation.icosphere(3, 0.03)


def sighting(solid, x, turn=0.0, tilt=0.0, colour=0.5):
    """What views from above see of a solid on the table. Beneath that, its outline is drawn straight down."""
    vertices = transforms.apply(transforms.turned("z", turn) @ transforms.turned("x", tilt), solid.vertices)
    vertices += [x, 0, -vertices[:, 2].min()]
    filled = trimesh.convex.convex_hull(np.vstack([vertices, vertices * [1, 1, 0]]))
    true, mesh = Mesh(vertices, solid.faces), Mesh(filled.vertices, filled.faces)
    seen, closed = true.sample(14_000), mesh.sample(14_000)
    seen = seen._replace(colours=0 * seen.colours + colour).only(seen.normals[:, 2] > -0.35)
    return Likeness(seen, closed.only(true.distances(closed.points) > 0.001), mesh, np.array([[x, 0, 0.4]]))


def test_a_turned_object_is_merged_and_its_guessed_underside_gives_way(tmp_path):
    (first,) = update([], [], [sighting(WEDGE, 0.0)], {})
    write_things(tmp_path / "things.npz", update([first], [], [sighting(WEDGE, 0.1, 1.0, 2.0)], {}))
    (thing,) = read_things(tmp_path / "things.npz")
    assert thing.news == "merged" and thing.model.coverage.score > first.model.coverage.score + 0.1
    assert first.model.mesh.volume > 1.4 * WEDGE.volume
    assert thing.model.mesh.volume == pytest.approx(WEDGE.volume, rel=0.22)


def test_twins_a_refused_registration_a_loss_and_a_newcomer():
    things = update([], [], [sighting(BALL, -0.1), sighting(BALL, 0.0), sighting(WEDGE, 0.3)], {})
    # The first ball has been pushed past the second, which was nudged. The wedge has gone.
    things = update(things, [], [sighting(BALL, -0.02), sighting(BALL, 0.15)], {1: np.array([0.14, 0])})
    assert [round(each.sighting.centre[0], 2) for each in things[:2]] == [0.15, -0.02]
    assert all(each.news.startswith("not merged") and each.revision == 0 for each in things[:2])
    assert things[2].is_lost and things[2].model.mesh.volume > 0
    things = update(things, [1, 2], [sighting(BALL, 0.25, colour=[0.9, 0.1, 0.1])], {})
    assert [each.news for each in things] == ["unmoved", "unmoved", "lost", "found"]
