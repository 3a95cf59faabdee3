import json
import shutil

import numpy as np
import pycolmap
import pytest
import trimesh
from PIL import Image

from aric_benchmarks.photographs import standing
from aric_benchmarks.surfaces import cavity_depths, chamfer
from aric_jax import InputError, load_asset
from aric_jax.assets.library import load_objects
from aric_jax.formats import transforms
from aric_jax.formats.capture import read_capture
from aric_launch.pipelines import reconstruction
from aric_launch.pipelines.reconstruction import reconstruct
from aric_perception.geometry import shape
from aric_perception.geometry.meshes import Mesh
from aric_perception.geometry.surfels import SurfelSettings, fit_surfels
from aric_perception.scene import prepare
from aric_perception.segmentation.objects import silhouettes


def speckled(name, *place):
    """A built-in object with a print, projected onto it at a slant."""
    mesh = standing(load_objects([name])[0], *place)
    texture = np.kron(np.random.default_rng(0).integers(40, 230, (64, 64, 3)), np.ones((8, 8, 1))).astype(np.uint8)
    return mesh._replace(
        uv=0.5 + 4 * mesh.vertices[mesh.faces] @ [[0.8, 0.1], [0.1, 0.8], [0.5, -0.5]], texture=texture
    )


def visual(path):
    return Mesh(*load_asset(path).visual[:2])


def test_colour_alone_opens_a_bowl_through_a_distorting_lens(aric, small_capture, tmp_path):
    options = {"rings": ((45, 12), (22, 10), (70, 8)), "distortion": (-0.2, 0.1, 0.002, 0.0), "layers": ["mask"]}
    staged = small_capture(tmp_path / "capture", [speckled("bowl")], **options)
    result = aric("reconstruct", f"--capture={staged.folder}", f"--out={tmp_path / 'out'}", "--steps=60")
    (found,) = result["objects"]
    mesh = visual(found["path"])
    assert chamfer(mesh, staged.meshes[0], staged.eyes) < 0.0012
    ours, theirs = cavity_depths(mesh, staged.meshes[0])
    assert theirs > 0.03 and ours == pytest.approx(theirs, rel=0.1)
    assert trimesh.load_mesh(tmp_path / "out/details/object-1/mesh.ply").is_watertight
    assert mesh.vertices[:, 2].min() == pytest.approx(0, abs=0.002)
    assert 0.5 < found["completeness"] < 1 and "turntable.webp" in (tmp_path / "out/report.html").read_text()


def test_surfels_find_their_way_back_to_the_surface(small_capture, tmp_path):
    staged = small_capture(tmp_path, [speckled("brick")], layers=["mask"])
    views = prepare(read_capture(tmp_path)).views
    found = shape.outline(views, silhouettes([view.labels for view in views], 1), 0.0)
    truth, crops = staged.meshes[0], found.crops.halved()
    start, witnesses = truth.painted(truth.sample(40_000).averaged(0.0025), found.views, found.silhouettes)
    start = start._replace(points=start.points + 0.002 * start.normals).only(witnesses > 2)
    settings = SurfelSettings(steps=120, anchor_weight=0)
    fitted = fit_surfels(start, 0.0025, crops, 0 * crops.to_mask, settings, lambda: None)
    assert truth.distances(fitted.points).mean() < 0.6 * truth.distances(start.points).mean()


def test_depth_opens_a_plain_mug_and_an_interrupted_run_resumes(small_capture, tmp_path, monkeypatch):
    mug, brick = load_objects(["mug", "brick"])
    staged = small_capture(
        tmp_path / "capture", [standing(mug, -0.07), standing(brick, 0.08)], layers=["mask", "depth"]
    )
    for path in staged.folder.glob("*-mask.png"):  # one black and white mask of both
        Image.fromarray(np.asarray(Image.open(path)) > 0).save(path)
    real, calls = reconstruction.import_mesh, []

    def interrupted(*arguments):
        calls.append(arguments[1].name)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(reconstruction, "import_mesh", interrupted)
    with pytest.raises(KeyboardInterrupt):
        reconstruct(staged.folder, tmp_path / "out", steps=6)
    assert load_asset(tmp_path / "out/object-1").properties.mass > 0
    meshes = [visual(each["path"]) for each in reconstruct(staged.folder, tmp_path / "out", steps=6).objects]
    assert calls == ["object-1", "object-2", "object-2"]
    meshes.sort(key=lambda mesh: mesh.vertices[:, 0].mean())
    assert all(chamfer(ours, truth, staged.eyes) < 0.002 for ours, truth in zip(meshes, staged.meshes, strict=True))
    ours, theirs = cavity_depths(meshes[0], staged.meshes[0])
    assert ours == pytest.approx(theirs, rel=0.1)
    with pytest.raises(InputError, match="another steps"):
        reconstruct(staged.folder, tmp_path / "out", steps=7)


@pytest.mark.slow
def test_a_colmap_model_gets_its_scale_from_a_height(small_capture, tmp_path):
    staged = small_capture(tmp_path / "capture", [truth := speckled("brick")], layers=["mask"])
    folder = tmp_path / "colmap"
    model = pycolmap.Reconstruction()
    elsewhere = transforms.from_vector([1, 2, 3, 2, 0.5, -1])
    for name in ("images", "masks", "sparse/0"):
        (folder / name).mkdir(parents=True)
    model.add_camera_with_trivial_rig(
        pycolmap.Camera(model="PINHOLE", width=400, height=300, params=[350, 352, 204, 147], camera_id=1)
    )
    for number, photo in enumerate(read_capture(staged.folder).photos, start=1):
        shutil.copy(photo.image, folder / f"images/{number:02}.png")
        Image.fromarray(np.asarray(Image.open(photo.mask)) > 0).save(folder / f"masks/{number:02}.png.png")
        pose = photo.world_from_camera.copy()
        pose[:3, 3] *= 17
        image = pycolmap.Image(name=f"{number:02}.png", camera_id=1, image_id=number)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(transforms.inverse(elsewhere @ pose)[:3]))
    model.write(folder / "sparse/0")

    with pytest.raises(InputError, match=r"no scale.*--height"):
        reconstruct(folder, tmp_path / "out")
    (found,) = reconstruct(folder, tmp_path / "out", height=float(np.ptp(truth.vertices[:, 2])), steps=6).objects
    ours, theirs = (
        np.sort(trimesh.bounds.oriented_bounds(each.vertices)[1]) for each in (visual(found["path"]), truth)
    )
    np.testing.assert_allclose(ours, theirs, rtol=0.1)
    record = json.loads((tmp_path / "out/reconstruction.json").read_text())
    assert np.cbrt(np.linalg.det(record["asset_from_capture"])) == pytest.approx(1 / 17, rel=0.08)
