"""The reference is MuJoCo's ray caster, on the whole mesh."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from aric_jax import import_mesh
from aric_jax.assets.library import load_objects
from aric_jax.formats.cell import load_cell
from aric_jax.formats.textured_mesh import TexturedMesh
from aric_jax.sim import render
from aric_jax.sim.catalogue import body_visual
from aric_jax.sim.surfels import make_surfels, stack_surfels
from aric_jax.sim.top_view import TopView, foreground

draw = jax.jit(render.render, static_argnums=4)


def cast_rays(meshes, poses, camera, shape):
    spec = mujoco.MjSpec()
    for index, (mesh, pose) in enumerate(zip(meshes, poses, strict=True)):
        spec.add_mesh(name=str(index), uservert=mesh.vertices.ravel(), userface=mesh.faces.ravel())
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=str(index), pos=pose[:3], quat=pose[3:])
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    depth, segmentation, geom = np.zeros(shape), np.zeros(shape, int), np.zeros(1, np.int32)
    rotation, position, focal, centre = (np.asarray(field, float) for field in camera)
    for row, column in np.ndindex(shape):
        ray = rotation @ [*(np.array([column, row]) + 0.5 - centre) / focal, 1]
        depth[row, column] = mujoco.mj_ray(model, data, position, ray, None, 1, -1, geom)
        segmentation[row, column] = geom[0] + 1
    return depth, segmentation


def compare(assets, shape, seed):
    """Returns each object's mask IoU, and the depth errors where both agree on the object."""
    random, count = np.random.default_rng(seed), len(assets)
    meshes = [body_visual(asset) for asset in assets]
    ring = 2 * np.pi * np.arange(count) / count
    positions = np.column_stack([0.12 * np.cos(ring), 0.12 * np.sin(ring), random.uniform(0, 0.05, count)])
    poses = np.hstack([positions, Rotation.random(count, rng=random).as_quat(scalar_first=True)])
    camera = render.look_at(np.array([*random.uniform(-0.4, 0.4, 2), 0.7]), np.zeros(3), 95, shape)
    camera = camera._replace(focal=camera.focal * np.array([1, 1.1]), centre=camera.centre + np.array([2.3, -1.6]))
    surfels = stack_surfels([make_surfels(mesh, render.SPACING_IN_PIXELS * 0.6 / 105) for mesh in meshes])
    frame = draw(surfels, render.Bodies(np.arange(count), poses, np.ones((count, 3))), camera, render.daylight(), shape)
    depth, segmentation = cast_rays(meshes, poses, camera, shape)
    masks = [(frame.segmentation == body, segmentation == body) for body in range(1, count + 1)]
    both = (frame.segmentation == segmentation) & (segmentation > 0)
    return [(ours & theirs).sum() / (ours | theirs).sum() for ours, theirs in masks], np.abs(frame.depth - depth)[both]


@pytest.mark.parametrize(("seed", "shape"), [(0, (64, 64)), (1, (64, 64)), (2, (48, 80))])
def test_masks_and_depth_match_a_ray_caster(seed, shape):
    overlaps, errors = compare(load_objects(["mug", "banana", "hammer", "bowl", "cube"]), shape, seed)
    assert np.mean(overlaps) >= 0.92
    assert min(overlaps) >= 0.88
    assert np.median(errors) < 0.0005


def test_masks_of_real_scans_match_a_ray_caster(ycb, tmp_path):
    assets = [import_mesh(ycb / name / "textured.obj", tmp_path / name) for name in ("banana", "sugar_box")]
    assert np.mean([compare(assets, (64, 64), seed)[0] for seed in range(4)], axis=0).min() >= 0.92


def square(side, texture):
    corners = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) / 2
    faces = np.array([[0, 1, 2], [0, 2, 3]])
    return TexturedMesh(corners * side, faces, corners[faces][..., :2] + 0.5, np.array(texture, np.uint8))


def test_colour_is_the_texture_times_tint_times_lambert_shading():
    mesh = square(0.2, [[(200, 0, 0), (0, 200, 0)], [(0, 0, 200), (200, 200, 200)]])
    camera = render.Pinhole(np.diag([1.0, -1, -1]), np.array([0, 0, 1.0]), np.full(2, 100.0), np.full(2, 16.0))
    light = render.Light(np.array([0.8, 0, 0.6]), np.full(3, 0.5), np.full(3, 0.2))
    bodies = render.Bodies(
        np.array([0, -1]), np.array([[0, 0, z, 1, 0, 0, 0] for z in (0, 0.5)]), np.array([[1, 1, 0.5]] * 2)
    )
    rgb = draw(stack_surfels([make_surfels(mesh, 0.006)]), bodies, camera, light, (32, 32)).rgb
    assert rgb[11:22:10, 11:22:10].reshape(-1, 3).tolist() == [
        [100, 0, 0],
        [0, 100, 0],
        [0, 0, 50],
        [100, 100, 50],
    ]
    assert not rgb[:5].any()


@pytest.mark.parametrize("depth", [True, False])
@pytest.mark.parametrize("camera_kind", ["training", "real"])
def test_the_top_view_puts_a_raised_black_square_where_it_is(depth, camera_kind):
    cell = load_cell()
    cell = cell.model_copy(update={"cameras": {"top": cell.top_camera.model_copy(update={"depth": depth})}})
    view, centre = TopView(cell, 64, 0.06), np.array([0.14, 0.1, 0.2])
    camera, shape = view.camera()
    if camera_kind == "real":
        pose, shape = cell.table_from_camera, (480, 640)
        camera = render.Pinhole(pose[:3, :3], pose[:3, 3], np.full(2, 520.0), np.array([320.0, 240.0]))
    surfels = stack_surfels([make_surfels(square(0.06, [[(0, 0, 0)]]), 0.0005)])
    bodies = render.Bodies(np.array([0]), np.array([[*centre, 1, 0, 0, 0]]), np.ones((1, 3)))
    image = view(draw(surfels, bodies, camera, render.daylight(), shape), jax.tree.map(jnp.asarray, camera))
    seen = view.positions()[:, np.asarray(foreground(image))]
    eye = np.array([0, -0.1, 0.75])
    expected = centre[:2] if depth else eye[:2] + (centre - eye)[:2] * 0.75 / 0.55
    assert seen.mean(axis=1) == pytest.approx(expected, abs=0.004)
    assert np.sqrt(seen.shape[1]) * view.pixel == pytest.approx(0.06 if depth else 0.06 * 0.75 / 0.55, abs=0.01)
