import json

import numpy as np
import pytest
from PIL import Image

from aric_jax import InputError
from aric_jax.formats.capture import read_capture
from aric_perception.views import load_views


def looking_at_the_origin(angle):
    """In OpenGL's axes: x right, y up, z backwards."""
    back = np.array([np.cos(angle), np.sin(angle), 0.8]) / np.hypot(1, 0.8)
    right = np.array([-np.sin(angle), np.cos(angle), 0])
    return np.vstack([np.column_stack([right, np.cross(back, right), back, 0.4 * back + [0.5, 0.2, 0]]), [0, 0, 0, 1]])


@pytest.fixture
def capture(tmp_path):
    def write(count=10, convert=lambda pose: pose, name="images/{}.png", **first):
        (tmp_path / "images").mkdir(exist_ok=True)
        frames = []
        for number in range(count):
            Image.new("RGB", (64, 48)).save(tmp_path / f"images/{number}.png")
            pose = convert(looking_at_the_origin(number * 0.6))
            frames.append({"file_path": name.format(number), "transform_matrix": pose.tolist()})
        frames[0] |= first
        values = {"w": 64, "h": 48, "fl_x": 50, "fl_y": 50, "cx": 32, "cy": 24, "frames": frames}
        (tmp_path / "transforms.json").write_text(json.dumps(values), encoding="utf-8-sig")
        return tmp_path

    return write


@pytest.mark.parametrize("name", ["images/{}.png", "./images/{}", "IMAGES\\{}.PNG", "C:\\lab\\images\\{}.png"])
def test_axes_pixel_centres_and_each_frames_own_lens(capture, name):
    views = load_views(read_capture(capture(name=name, cx=30)))
    target = np.array([0.5, 0.2, 0])
    np.testing.assert_allclose([view.project(target) for view in views[:2]], [[29.5, 23.5], [31.5, 23.5]], atol=1e-6)
    assert views[1].project(target + np.array([0, 0, 0.05]))[1] < 20  # up in the world is up in the image


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"count": 5}, "has 5 views"),
        ({"file_path": "images/gone.png"}, "gone.png, which is missing"),
        ({"w": 128, "h": 96}, "is 64x48 pixels, but its intrinsics are for 128x96"),
        ({"convert": lambda pose: pose @ np.diag([1, -1, -1, 1])}, "OpenCV's axes"),
        ({"convert": np.linalg.inv}, "the world into the camera"),
        ({"convert": lambda pose: np.linalg.inv(pose @ np.diag([1, -1, -1, 1]))}, "OpenCV's extrinsics"),
        ({"convert": np.transpose}, "transposed"),
        ({"convert": lambda pose: pose @ np.diag([1, 1, -1, 1])}, "mirrored"),
        ({"camera_model": "EQUIRECTANGULAR"}, "not supported"),
    ],
)
def test_a_bad_capture_is_told_its_cause(capture, changes, message):
    with pytest.raises(InputError, match=message):
        load_views(read_capture(capture(**changes)))
