import numpy as np
import pytest

from aric_benchmarks.photographs import standing
from aric_benchmarks.reconstruction import score_masks
from aric_jax.assets.library import load_objects
from aric_jax.formats.capture import read_capture
from aric_perception.scene import prepare
from aric_perception.segmentation.objects import Click, find_objects, numbers
from aric_perception.segmentation.sam import Sam


@pytest.mark.slow
def test_sam_finds_twins_keeps_them_apart_and_takes_a_click(small_capture, tmp_path):
    (can,) = load_objects(["can"])
    staged = small_capture(tmp_path, [standing(can, -0.05), standing(can, 0.05)], rings=((50, 7), (30, 6)))
    scene, sam = prepare(read_capture(staged.folder)), Sam()
    score = score_masks(np.array(find_objects(sam, scene.views, scene.floor)), staged, ["left", "right"])
    assert min(score["iou"].values()) > 0.9 and score["swapped"] == score["spurious"] == 0

    click = Click(0, np.argwhere(staged.labels[0] == 2).mean(axis=0)[::-1])
    labels = find_objects(sam, scene.views, scene.floor, [click])
    assert numbers(labels) == [1] and score_masks(np.array(labels), staged, ["left", "right"])["iou"]["right"] > 0.9
