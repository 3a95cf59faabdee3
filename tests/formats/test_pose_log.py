import numpy as np
import pytest

from aric_jax import InputError
from aric_jax.formats.pose_log import read_pose_log

CLEAN = "1.5, 0.1, 0.2, 0.3, 0, 0, 0.6, 0.8\n2.5, -0.1, 0.2, 0.4, 0, 0, 0, 1\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "poses.csv").write_bytes(text.encode(encoding))
    return read_pose_log(tmp_path / "poses.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace(",", ""),
        CLEAN.replace(", ", "\t"),
        CLEAN.replace(", ", ";").replace(".", ","),
        "Hand poses\n\nTime (s),X,Y,Z,QX,QY,QZ,QW\n" + CLEAN + ",,,,,,,\n",
        "qw,qx,qy,qz,x,y,z,timestamp\n0.8,0,0,0.6,0.1,0.2,0.3,1.5\n1,0,0,0,-0.1,0.2,0.4,2.5\n",
    ],
)
def test_logs_as_people_save_them_give_the_same_poses(tmp_path, text):
    log = read(tmp_path, text)
    assert log.times.tolist() == [1.5, 2.5]
    assert log.poses[0] == pytest.approx(
        np.array([[0.28, -0.96, 0, 0.1], [0.96, 0.28, 0, 0.2], [0, 0, 1, 0.3], [0, 0, 0, 1]])
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no poses"),
        (CLEAN + "3.5, 0.1", "line 3 has 2 cells"),
        (CLEAN.replace("0.4", "n/a"), "line 2"),
        (CLEAN.replace("0.4", "400"), "too large for metres"),
        (CLEAN.replace("0.8", "0.2"), "unit quaternion"),
        (CLEAN.replace("2.5", "0.5"), "increase"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)
