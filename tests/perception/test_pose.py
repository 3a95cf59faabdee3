import json

import numpy as np
import pytest
import yaml
from PIL import Image

from aric_benchmarks.poses import add_s, table_view
from aric_jax import InputError
from aric_jax.assets.library import load_objects
from aric_perception.pose import tabletop
from aric_perception.pose.frame import pose
from aric_perception.pose.model import Model
from aric_perception.pose.patch import Patch


@pytest.fixture(scope="module")
def heap(assets):
    return table_view(assets, 3)


def test_a_pose_is_found_from_files_as_people_save_them(assets, heap, tmp_path):
    (view, labels, truths, _), mug = heap, assets[2]
    Image.fromarray(view.rgb).save(tmp_path / "rgb.jpg", quality=95)
    Image.fromarray((10_000 * view.depth).astype(np.uint16)).save(tmp_path / "tenths.png")
    np.save(tmp_path / "metres.npy", np.where(view.depth > 0, view.depth, np.nan))
    Image.fromarray((labels == 3).view(np.uint8)).save(tmp_path / "mask.png")
    (tmp_path / "a.json").write_text(json.dumps(view.lens.model_dump() | {"depth_unit_scale_factor": 1e-4}))
    matrix = {"rows": 3, "cols": 3, "data": view.lens.opencv.ravel().tolist()}
    (tmp_path / "ros.yaml").write_text(
        yaml.safe_dump({"image_width": 640, "image_height": 480, "camera_matrix": matrix})
    )

    def found(depth, camera, asset=mug, **options):
        files = (tmp_path / name for name in ("rgb.jpg", depth, camera, "mask.png"))
        return np.array(pose(asset.path, *files, **options).camera_from_object)

    assert add_s(mug, found("tenths.png", "a.json"), truths[2]) < 0.002
    assert add_s(mug, found("metres.npy", "ros.yaml"), truths[2]) < 0.002
    with pytest.raises(InputError, match="depth_unit_scale_factor"):
        found("tenths.png", "ros.yaml")
    with pytest.raises(InputError, match="no pose of 'pen'"):
        found("tenths.png", "a.json", load_objects(["pen"])[0])

    np.savetxt(tmp_path / "000.txt", truths[2])
    detections = [
        {"score": score, "R": truths[2][:3, :3].tolist(), "t": (scale * truths[2][:3, 3]).tolist()}
        for score, scale in ((0.2, 900), (0.8, 1000))
    ]
    (tmp_path / "detection_pem.json").write_text(json.dumps(detections))
    for name in ("000.txt", "detection_pem.json"):
        assert found("tenths.png", "a.json", estimate_file=tmp_path / name) == pytest.approx(truths[2], abs=1e-6)


def test_an_object_is_retrieved_or_else_reported(assets, heap):
    view, labels, _, _ = heap
    patch, library = Patch(view, labels == 1), list(map(Model, [*assets, *load_objects(["can", "tin"])]))
    present, absent = (
        tabletop.Found(labels == 1, np.zeros(2), *tabletop.match(patch, each)) for each in (library, library[1:])
    )
    assert present.is_good and present.model.name == "brick"
    assert not absent.is_good and "brick" not in absent.description()
