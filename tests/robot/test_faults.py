"""Each fault strikes in the middle of a push, in real time. The cell's own record is the judge."""

import json
import signal
import subprocess
import sys

import imageio_ffmpeg
import numpy as np
import pytest

from aric_jax.formats.cell import load_cell
from aric_jax.learn.policy import Policy
from aric_robot import RobotFault, deploy, open_lab
from aric_robot.faults import Unsafe
from aric_robot.operators import Console
from aric_robot.safety.envelope import default_box

GOAL = (0.1, -0.4)


class Present(Console):
    """Agrees to start, but never to go on after a stop."""

    def confirm(self, question):
        return not question.startswith("Stopped")

    def request(self, instruction, action, **details):
        pass


def check_stopped(virtual, until, most_travel):
    """Watches for longer than a safeguard stop lasts, or than ur_rtde takes to reconnect."""
    faults = [event for event in virtual.record()["events"] if event["event"].startswith("fault")]
    stopped = until(lambda: not (now := virtual.record())["moving"] and not now["program_running"] and now)
    record = until(lambda: (now := virtual.record())["time"] > faults[0]["time"] + 1.6 and now)
    assert record["travel"] == pytest.approx(stopped["travel"], abs=2e-4) and not record["program_running"]
    assert record["travel"] - faults[0]["travel"] < most_travel
    later = [event["event"] for event in record["events"] if event["time"] > faults[0]["time"]]
    assert not {"script uploaded", "gripper moved", "gripper activated"} & set(later)
    box = default_box(load_cell())
    assert np.all(np.greater(record["low"], box.low)) and np.all(np.less(record["high"], box.high))
    assert record["lowest"] > 0.003 and record["fastest"] < 0.27 and record["strongest"] < 100
    assert record["struck"] == [] and record["finger_width"] < 0.001


def check_log(out):
    events = [json.loads(line) for line in (out / "log.jsonl").read_text().splitlines()]
    plan = next(event for event in events if event["event"] == "plan")
    assert (out / plan["picture"]).is_file()
    return events


@pytest.mark.parametrize(
    ("fault", "cause", "most_travel"),
    [
        ("dropped_socket", "dropped|ended|hung up|does not answer", 0.025),
        ("silent_link", "silent|does not answer", 0.025),
        ("protective_stop", "protective stop", 0.01),
        ("emergency_stop", "emergency stop", 0.01),
        ("safeguard_stop", "safeguard", 0.01),
        ("gripper_fault", "too much current", 0.07),
        ("frozen_camera", "frozen", 0.07),
        ("jam", "jammed", 0.05),
    ],
)
def test_a_fault_stops_the_arm_for_good(outside_cell, bundle, until, tmp_path, fault, cause, most_travel):
    virtual, cell = outside_cell()
    virtual.inject(fault, during_push=True)
    with pytest.raises(RobotFault, match=cause):
        deploy(bundle, cell, episodes=2, goal=GOAL, out=tmp_path / "out", operator=Present())
    check_stopped(virtual, until, most_travel)
    assert check_log(tmp_path / "out")[-1]["event"] == "fault"
    assert "Stopped:" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_stops_the_arm_for_good(outside_cell, bundle, until, tmp_path, number):
    virtual, cell = outside_cell()
    virtual.inject(None, during_push=True)
    flags = f"--policy={bundle}", f"--cell={cell}", "--goal=0.1,-0.4", f"--out={tmp_path / 'out'}"
    command = [sys.executable, "-m", "aric_launch", "deploy", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as runner:
        print("y\ny\n\n", file=runner.stdin, flush=True)
        until(lambda: any(event["event"] == "fault: None" for event in virtual.record()["events"]))
        runner.send_signal(number)
        messages = runner.communicate(timeout=60)[1]
    assert runner.returncode in (-number, 128 + number) and "Traceback" not in messages
    assert messages.index("emergency stop in your hand") < messages.index("must be activated")
    check_stopped(virtual, until, most_travel=0.04)
    check_log(tmp_path / "out")
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "out/episodes/001/video.mp4")[0] >= 3


def test_a_nan_action_is_a_fault_and_not_a_refusal(outside_cell, bundle, until, tmp_path, monkeypatch):
    virtual, cell = outside_cell()
    choice = Policy._choice

    def broken(self, image, goal, last, previous):
        choices, percept = choice(self, image, goal, last, previous)
        return (choices if previous is None else choices._replace(mode=choices.mode * np.nan)), percept

    monkeypatch.setattr(Policy, "_choice", broken)
    with pytest.raises(Unsafe, match="not finite"):
        deploy(bundle, cell, goal=GOAL, out=tmp_path / "out", operator=Present())
    virtual.inject(None)
    check_stopped(virtual, until, most_travel=0.001)
    assert [event["event"] for event in check_log(tmp_path / "out")].count("push") == 1


@pytest.mark.parametrize(("position", "cause"), [((0, -1.2, 0.3), "reach"), ((0, np.nan, 0.3), "finite")])
def test_after_a_bad_target_even_good_ones_are_refused(until, position, cause):
    with open_lab("virtual") as lab, lab.robot() as robot:
        robot.grip(0)
        good = robot.state().world_from_tip
        bad = good.copy()
        bad[:3, 3] = position
        lab.virtual.inject(None)
        with pytest.raises(Unsafe, match=cause):
            robot.move_straight(bad)
        with pytest.raises(RobotFault, match="does not move again"):
            robot.move_straight(good)
        check_stopped(lab.virtual, until, most_travel=0.001)


def test_a_new_connection_waits_for_fingers_that_are_still_closing():
    with open_lab("virtual") as lab:
        with lab.robot() as robot:
            robot.grip(0.14)
            assert robot.squeeze(True, 20)
        with lab.robot() as robot:
            assert robot.width < 0.003 and robot.feel().width < 0.003


def test_nothing_starts_unless_the_operator_says_yes(aric, outside_cell, bundle, tmp_path):
    virtual, cell = outside_cell()
    assert "not confirmed" in aric("deploy", f"--policy={bundle}", f"--cell={cell}", fails=True, input="", cwd=tmp_path)
    assert virtual.record()["events"] == []
