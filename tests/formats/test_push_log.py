import numpy as np
import pytest

from aric_jax import InputError
from aric_jax.formats.push_log import read_push_log

HEADER = "x0,y0,theta0,x1,y1,theta1,tip_x0,tip_y0,tip_x1,tip_y1"
VALUES = np.array(
    [[0.3, 0.01, 3.0, 0.33, 0.02, 2.5, 0.25, 0, 0.3, 0.005], [0.33, 0.02, -2.8, 0.35, 0.05, -3.1, 0.3, -0.04, 0.32, 0]]
)


def text(values=VALUES, header=HEADER):
    return "\n".join([header, *(",".join(f"{value:g}" for value in row) for row in values)]) + "\n"


def read(tmp_path, content, **options):
    (tmp_path / "log.csv").write_bytes(content.encode())
    return read_push_log(tmp_path / "log.csv", **options)


@pytest.mark.parametrize(
    "content",
    [
        text(),
        "\ufeff" + text().replace("\n", "\r\n"),
        text().replace(",", ";").replace(".", ","),
        "sep=;\n" + text().replace(",", ";"),
        text().replace(",", "\t"),
        text().replace(",", ", "),
        "\n".join('"' + line.replace(",", '","').replace(".", ",") + '"' for line in text().splitlines()),
        text(header=HEADER.upper()),
        text(header=HEADER.replace("tip_x0", "Tip X0 (m)")),
        text(VALUES[:, ::-1], ",".join(HEADER.split(",")[::-1])),
        "Pushes of 3 May, x0 to y1\n\n" + text().replace("\n", "\n,,,\n\n"),
        "\n".join(f"note,{line}," for line in text().splitlines()),
    ],
)
def test_logs_as_spreadsheets_save_them_read_alike(tmp_path, content):
    log = read(tmp_path, content)
    assert np.hstack([log.before, log.after, log.tip.reshape(-1, 4)]) == pytest.approx(VALUES)


def test_angles_need_not_be_wrapped(tmp_path):
    assert read(tmp_path, text(VALUES + np.isin(np.arange(10), [2, 5]) * 40)).before[0, 2] == 43


def test_predictions_need_no_measurements(tmp_path):
    content = text(np.delete(VALUES, [3, 4, 5], axis=1), HEADER.replace("x1,y1,theta1,", ""))
    assert read(tmp_path, content, need_after=False).after is None
    with pytest.raises(InputError, match="no column named x1"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text(VALUES * np.where(np.isin(np.arange(10), [2, 5]), 1, 1000)), "millimetres"),
        (text(VALUES * np.where(np.isin(np.arange(10), [2, 5]), 180 / np.pi, 1)), "degrees"),
        (text().replace("0.35", "n/a"), "line 3: x1 is 'n/a'"),
        (text().replace("0.35", "nan"), "line 3: x1"),
        (text()[:-12], "line 3"),
        (text().replace(".", ","), "Decimal commas"),
        (text().replace("y0,theta0", "x0,theta0"), "more than one column named x0"),
        (HEADER, "0 pushes"),
        ("", "no header"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)
