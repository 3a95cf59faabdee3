import numpy as np
import pytest

from aric_jax import InputError
from aric_jax.formats.cell import CONFIGS, load_cell
from aric_jax.formats.schema import to_yaml

VIRTUAL = (CONFIGS / "cells" / "virtual.yaml").read_text()


def load_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "cell.yaml").write_bytes(text.encode(encoding))
    return load_cell(tmp_path / "cell.yaml")


def test_a_written_cell_reads_back(tmp_path):
    assert load_text(tmp_path, to_yaml(load_cell())) == load_cell()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_cell_saved_on_windows_is_the_same_cell(tmp_path, encoding):
    text = VIRTUAL.replace("\n", "\r\n").replace("workspace:", "Workspace:").replace("0.015", "15e-3")
    assert load_text(tmp_path, text, encoding) == load_cell()


def test_the_table_frame_lies_on_a_raised_and_tilted_table(tmp_path):
    text = VIRTUAL.replace("height: 0.0", "height: 0.02").replace("normal: [0.0, 0.0, 1.0]", "normal: [0.05, 0, 1]")
    frame = load_text(tmp_path, text).world_from_table
    assert frame[:3, 3] == pytest.approx([0, -0.5, 0.02])
    assert frame[:3, :3].T @ frame[:3, :3] == pytest.approx(np.eye(3))
    assert frame[2, 0] / frame[0, 0] == pytest.approx(-0.05)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("fingertips:", "fingertip:", "Did you mean 'fingertips'"),
        ("size: [0.4, 0.4]", "size: [400, 400]", "in metres"),
        ("centre: [0.0, -0.5]", "centre: [0.0, -0.1]", "does not see the whole workspace"),
        ("[1.0,  0.0,", "[2.0,  0.0,", "not a rotation"),
        ("height: 0.0", "height: .nan", "finite"),
        ("format_version: 1", "format_version: 2", "Upgrade aric"),
        ("tallest_object: 0.25", "tallest_object: 0.25\ntallest_object: 0.1", "given twice"),
        (VIRTUAL, "", "empty"),
        (VIRTUAL, "a: [", "cannot be parsed"),
    ],
)
def test_a_bad_cell_is_refused_with_its_cause(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause) as error:
        load_text(tmp_path, VIRTUAL.replace(old, new))
    assert "cell.yaml" in str(error.value)
