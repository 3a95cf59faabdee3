"""Reading and repairing meshes as other programs write them."""

import numpy as np
import pytest
import trimesh
from PIL import Image

from aric_jax import InputError
from aric_jax.assets import appearance
from aric_jax.assets.repair import repair
from aric_jax.assets.scan import read_scan
from aric_jax.assets.solid import mass_properties
from aric_jax.assets.surface import Surface
from aric_jax.sim.surfels import make_surfels

SIZE = np.array([0.1, 0.06, 0.04])
RED, BLUE = (255, 0, 0), (0, 0, 255)


def box(colouring=None):
    """Red where x < 0 and blue elsewhere."""
    mesh = trimesh.creation.box(SIZE).subdivide().subdivide().subdivide()
    if colouring == "texture":
        image = Image.fromarray(np.repeat(np.array([[RED] * 4 + [BLUE] * 4], np.uint8), 8, axis=0))
        mesh.visual = trimesh.visual.TextureVisuals(uv=mesh.vertices[:, :2] / SIZE[:2] * 0.98 + 0.5, image=image)
    elif colouring == "vertex":
        mesh.visual.vertex_colors = np.where(mesh.vertices[:, :1] < 0, RED, BLUE)
    elif colouring == "face":
        mesh.visual.face_colors = np.where(mesh.triangles_center[:, :1] < 0, RED, BLUE)
    return mesh


def load(path, units="m"):
    return appearance.visual_mesh(repair(read_scan(path), units))


def volume(mesh):
    return mass_properties(Surface(mesh.vertices, mesh.faces)).volume


def assert_red_then_blue(mesh):
    surfels = make_surfels(mesh, 0.004)
    for side, colour in ((surfels.position[0] < -0.015, [1, 0, 0]), (surfels.position[0] > 0.015, [0, 0, 1])):
        mean = surfels.colour[:, side].mean(axis=1)
        assert mean / mean.max() == pytest.approx(colour, abs=0.03)


@pytest.mark.parametrize(
    ("suffix", "colouring"),
    [("obj", "texture"), ("obj", "vertex"), ("PLY", "vertex"), ("ply", "face"), ("glb", "texture"), ("glb", "vertex")],
)
def test_shape_and_colours_survive(tmp_path, suffix, colouring):
    box(colouring).export(path := tmp_path / f"boîte à thé.{suffix}")
    mesh = load(path)
    assert np.ptp(mesh.vertices, axis=0) == pytest.approx(SIZE, abs=1e-6)
    assert_red_then_blue(mesh)


def test_colours_survive_decimation(tmp_path, monkeypatch):
    monkeypatch.setattr(appearance, "MAX_VISUAL_FACES", 200)
    box("texture").export(tmp_path / "box.obj")
    mesh = load(tmp_path / "box.obj")
    assert len(mesh.faces) <= 200
    assert_red_then_blue(mesh)


def test_parts_keep_their_places_and_materials(tmp_path):
    scene = trimesh.Scene()
    for x, colour in ((-0.025, RED), (0.025, BLUE)):
        half = trimesh.creation.box(SIZE * [0.6, 1, 1])  # the two overlap
        half.visual = trimesh.visual.TextureVisuals(uv=np.full((8, 2), 0.5), image=Image.new("RGB", (4, 4), colour))
        scene.add_geometry(half, transform=trimesh.transformations.translation_matrix([x, 0, 0]))
    scene.export(tmp_path / "parts.glb")
    mesh = load(tmp_path / "parts.glb")
    assert volume(mesh) == pytest.approx(0.11 * 0.06 * 0.04, rel=0.01)
    assert_red_then_blue(mesh)


def test_a_texture_is_found_under_a_windows_path_and_another_case(tmp_path):
    box("texture").export(tmp_path / "box.obj")
    (texture,), (material,) = tmp_path.glob("*.png"), tmp_path.glob("*.mtl")
    material.write_text(material.read_text().replace(texture.name, r"C:\Users\Zoë\My Scans\Étiquette 1.PNG"))
    texture.rename(tmp_path / "étiquette 1.png")
    assert_red_then_blue(load(tmp_path / "box.obj"))


def test_a_missing_texture_gives_a_warning_and_a_plain_object(tmp_path, caplog):
    box("texture").export(tmp_path / "box.obj")
    next(tmp_path.glob("*.png")).unlink()
    assert volume(load(tmp_path / "box.obj")) == pytest.approx(SIZE.prod(), rel=0.01)
    assert "was not found" in caplog.text


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text[text.index("v ") :],
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace("\n", "\n\n  "),
        lambda text: text.strip(),
        lambda text: text.replace("\nf ", "\nvn nan nan nan\nf ", 1),
    ],
)
def test_obj_text_may_be_untidy(tmp_path, change):
    (tmp_path / "box.obj").write_text(change(box().export(file_type="obj")), encoding="utf-8", newline="")
    assert read_scan(tmp_path / "box.obj").vertices == pytest.approx(box().vertices)
    assert volume(load(tmp_path / "box.obj")) == pytest.approx(SIZE.prod(), rel=0.01)


def without_bottom(mesh):
    mesh.update_faces(mesh.face_normals[:, 2] > -0.5)
    return mesh


def partly_flipped(mesh):
    flip = np.random.default_rng(0).random(len(mesh.faces)) < 0.4
    return trimesh.Trimesh(mesh.vertices, np.where(flip[:, None], mesh.faces[:, ::-1], mesh.faces))


def with_speck(mesh):
    return mesh + trimesh.creation.icosphere(0, 0.001).apply_translation([0.3, 0, 0])


@pytest.mark.parametrize(
    "flaw", [without_bottom, partly_flipped, with_speck, lambda mesh: mesh.apply_scale([1, 1, -1])]
)
@pytest.mark.parametrize("file_type", ["stl", "stl_ascii"])
def test_a_flawed_surface_has_the_mass_properties_of_the_box(tmp_path, flaw, file_type):
    flaw(box()).export(tmp_path / "box.stl", file_type=file_type)
    mesh = load(tmp_path / "box.stl")
    found = mass_properties(Surface(mesh.vertices, mesh.faces))
    assert np.ptp(mesh.vertices, axis=0) == pytest.approx(SIZE, abs=1e-6)
    assert found.volume == pytest.approx(SIZE.prod(), rel=0.02)
    assert found.centre == pytest.approx(0, abs=5e-4)
    assert np.diag(found.inertia) == pytest.approx(((SIZE**2).sum() - SIZE**2) / 12, rel=0.03)


@pytest.mark.parametrize(
    ("scale", "units", "advice"), [(1000, "m", "--units=mm"), (1, "mm", "--units=m "), (1e6, "m", "No choice")]
)
def test_an_implausible_size_names_the_units_that_fit(tmp_path, scale, units, advice):
    box().apply_scale(scale).export(tmp_path / "box.stl")
    with pytest.raises(InputError, match=advice):
        load(tmp_path / "box.stl", units)


def test_a_flat_mesh_is_refused(tmp_path):
    box().apply_scale([1, 1, 1e-5]).apply_transform(trimesh.transformations.euler_matrix(1, 2, 3)).export(
        tmp_path / "a.ply"
    )
    with pytest.raises(InputError, match="flat"):
        load(tmp_path / "a.ply")


@pytest.mark.parametrize("kept", [0, 0.1, 0.5, 0.7, 0.9])
@pytest.mark.parametrize("kind", ["obj", "stl", "stl_ascii", "ply", "ply_ascii", "glb"])
def test_empty_and_truncated_files_are_refused(tmp_path, kind, kept):
    mesh = trimesh.creation.icosphere(4, 0.05)
    data = mesh.export(file_type="ply", encoding="ascii") if kind == "ply_ascii" else mesh.export(file_type=kind)
    data = data.encode() if isinstance(data, str) else data
    (path := tmp_path / f"cut.{kind[:3]}").write_bytes(data[: int(kept * len(data))])
    with pytest.raises(InputError, match="truncated" if kept else "empty"):
        load(path)


def test_real_scans_are_accepted_whole_and_refused_when_cut_between_lines(ycb, tmp_path):
    for name in ("mug", "tuna_fish_can", "scissors"):
        assert len(load(ycb / name / "textured.obj").faces) > 15_000
        lines = (ycb / name / "textured.obj").read_text().splitlines(keepends=True)
        (tmp_path / "cut.obj").write_text("".join(lines[:-3000]))
        with pytest.raises(InputError, match="truncated"):
            load(tmp_path / "cut.obj")
