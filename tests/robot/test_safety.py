import dataclasses

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from aric_jax import InputError
from aric_jax.formats import transforms
from aric_jax.formats.cell import load_cell
from aric_jax.formats.skills import Control
from aric_jax.sim import kinematics, robot_shapes
from aric_jax.sim.hand import Hand
from aric_robot import RobotFault, open_lab, parking
from aric_robot.faults import Unsafe
from aric_robot.safety.body import Body
from aric_robot.safety.envelope import Envelope
from aric_robot.safety.heights import Heights
from aric_robot.virtual.inside.model import make_model

KEEP_OUT = [
    {"name": "post", "low": [0.15, -0.45, 0.0], "high": [0.16, -0.44, 0.6]},
    {"name": "sheet", "low": [-0.4, -0.72, 0.0], "high": [0.4, -0.718, 0.5]},
]
BOX = {"low": [-0.45, -0.8, -0.1], "high": [0.35, 0.25, 0.85]}
NOTHING = np.zeros((0, 3))


def pose(x, y, z, yaw=0.0, tilt=0.0):
    return (
        transforms.rigid(np.diag([1, -1, -1]), (x, y, z)) @ transforms.turned("z", yaw) @ transforms.turned("x", tilt)
    )


def wild_pose(random, near):
    """Mostly close to what is allowed, where mistakes would hide; sometimes nonsense."""
    target = near @ transforms.rigid(Rotation.from_rotvec(random.normal(0, [0.2, 0.2, 0.4])).as_matrix())
    target[:3, 3] += random.normal(0, random.choice([0.02, 0.08, 0.2]), 3)
    if random.random() < 0.3:
        target = near.copy()
    target[2, 3] = random.choice([target[2, 3], random.uniform(-0.01, 0.03), 0.3])
    if random.random() < 0.08:
        target[random.integers(3), random.integers(4)] = random.choice([np.nan, np.inf, 1e9, 2])
    return target


def test_no_path_that_the_envelope_allows_touches_anything_in_mujoco(cell_file):
    cell = load_cell(cell_file(keep_out=KEEP_OUT, limits={"box": BOX}))
    envelope, body, random = Envelope(cell), Body(cell, [0.1]), np.random.default_rng(0)
    model = make_model(cell, [], [], 0.5)
    model.geom_margin[0] = cell.limits.table_clearance - 2e-4
    data = mujoco.MjData(model)
    data.qpos[6:] = robot_shapes.finger_angle(0.1)
    joints, allowed, causes = envelope.reach(pose(-0.1, -0.5, 0.3), kinematics.TOOL_DOWN), 0, set()
    for _ in range(900):
        start, target, straight = joints, wild_pose(random, envelope.tip(joints)), random.random() < 0.6
        try:
            if straight:
                joints = envelope.line(body, cell.limits.grasping, start, target).end
            else:
                joints = envelope.swing(body, cell.limits.grasping, start, start + random.normal(0, 0.2, 6)).end
        except Unsafe as error:
            causes.add(str(error))
            continue
        allowed, shares = allowed + 1, np.linspace(0, 1, 80)
        tips = transforms.between(envelope.tip(start), target, shares) if straight else None
        steps = [envelope.reach(tip, start) for tip in tips] if straight else start + np.outer(shares, joints - start)
        for step in steps:
            data.qpos[:6] = step
            mujoco.mj_fwdPosition(model, data)
            assert data.ncon == 0
            assert np.all(data.geom_xpos[-10:] > BOX["low"]) and np.all(data.geom_xpos[-10:] < BOX["high"])
    assert allowed > 100
    for cause in ("table", "post", "sheet", "limits.box", "finite", "step of", "wrist camera"):
        assert any(cause in each for each in causes), cause
    with pytest.raises(Unsafe, match="camera 'top'"):
        envelope.check_pose(body, envelope.reach(pose(0, -0.57, 0.42), kinematics.TOOL_DOWN))


def test_no_action_gets_past_the_safety_layer(cell_file):
    random, made, refused = np.random.default_rng(1), 0, 0
    with open_lab(cell_file(keep_out=KEEP_OUT, limits={"box": BOX})) as lab:
        while made < 40:
            try:
                with lab.robot() as robot, robot.grasping():
                    if not made:
                        robot.move_joints(robot.envelope.reach(pose(0, -0.55, 0.3), kinematics.TOOL_DOWN))
                    while made < 40:
                        state = robot.state()
                        target, kind = wild_pose(random, state.world_from_tip), random.integers(6)
                        if kind == 0:
                            robot.move_joints(state.joints + random.normal(0, 0.15, 6))
                        elif kind == 1:
                            robot.grip(random.uniform(-0.01, 0.15))
                        elif kind == 2:
                            robot.servo(target, 0.1)
                        else:
                            robot.move_straight(target, random.choice([0.1, 5.0]))
                        made += 1
            except Unsafe:
                refused += 1
        record = lab.virtual.record()
    assert refused > 10 and record["travel"] > 1 and record["lowest"] < 0.03
    assert record["struck"] == [] and record["lowest"] > 0.0025 and record["fastest"] < 0.27
    assert np.all(np.greater(record["low"], BOX["low"])) and np.all(np.less(record["high"], BOX["high"]))


def test_the_pushing_profile_never_comes_down_on_an_object(outside_cell):
    virtual, cell = outside_cell()
    with open_lab(cell, operator=Agreeable()) as lab, lab.camera("top") as eye:
        depth = eye.read().depth
        points = transforms.apply(
            lab.cell.table_from_camera,
            (lab.cell.top_camera.lens.rays(np.indices(depth.shape)[::-1].T) * depth.T[..., None]).reshape(-1, 3),
        )
        brick = points[(points[:, 2] > 0.03) & (points[:, 2] < 0.1)]
        x, y, _ = transforms.apply(lab.cell.world_from_table, np.median(brick, axis=0))
        stale = dataclasses.replace(Heights.of(NOTHING), seen_at=-1e6)
        attempts = {
            "without looking": lambda robot: robot.move_straight(pose(x, y, 0.01)),
            "on an object": lambda robot: robot.descend(pose(x, y, 0.01), Heights.of(brick)),
            "s old": lambda robot: robot.descend(pose(x, y, 0.01), stale),
            "straight down": lambda robot: robot.descend(pose(x + 0.05, y, 0.01), Heights.of(NOTHING)),
            "below the cell's tallest": lambda robot: robot.move_joints(
                robot.envelope.reach(pose(x, y, 0.2), kinematics.TOOL_DOWN)
            ),
            "tilt": lambda robot: robot.move_straight(pose(x, y, 0.3, tilt=0.6)),
            "grasping profile": lambda robot: robot.servo(pose(x, y, 0.29), 0.1),
        }
        for cause, attempt in attempts.items():
            with lab.robot() as robot:
                robot.grip(0)
                robot.move_joints(robot.envelope.reach(pose(x, y, 0.3), kinematics.TOOL_DOWN))
                with pytest.raises(Unsafe, match=cause):
                    attempt(robot)
        assert virtual.record()["lowest"] > 0.25
        with lab.robot() as robot:  # the camera has misplaced it, so only the touch is left
            aside = brick - np.array([0, brick[:, 1].max() - np.median(brick[:, 1]) + 0.025, 0])
            assert not robot.descend(pose(x, y, 0.01), Heights.of(aside))
    assert virtual.record()["lowest"] > 0.04 and virtual.record()["strongest"] < 60


class Agreeable:
    def confirm(self, question):
        return True


def test_the_hand_rises_straight_unless_that_is_out_of_reach():
    cell = load_cell()
    envelope, body = Envelope(cell), Body(cell, [0.14])
    for place, most_aside in (((0, -0.5), 1e-6), ((0.26, -0.76), 0.1)):
        low = transforms.rigid(np.diag([1, -1, -1]), (*place, cell.table.height + 0.03))
        joints = envelope.reach(low, Hand(cell, Control()).home)
        above = parking.way_up(envelope, body, joints)
        assert envelope.hand_height(body, envelope.reach(above, joints)) > cell.tallest_object
        assert np.linalg.norm(above[:2, 3] - place) < most_aside


def test_fingers_do_not_close_into_the_table():
    with open_lab("virtual") as lab, lab.robot() as robot, robot.grasping():
        robot.grip(0.14)
        robot.move_joints(robot.envelope.reach(pose(0, -0.5, 0.3), kinematics.TOOL_DOWN))
        robot.move_straight(pose(0, -0.5, -0.015))  # open, they are 23 mm shorter
        with pytest.raises(Unsafe, match="fingers would come too close to the table"):
            robot.grip(0)
        assert lab.virtual.record()["finger_width"] > 0.13


def test_the_first_moves_are_slow_and_servo_steps_are_clamped(until):
    with open_lab("virtual") as lab, lab.robot() as robot, robot.grasping():
        here = robot.state().world_from_tip
        for step in range(9):
            assert lab.virtual.record()["fastest"] < 0.09
            robot.move_straight(transforms.rigid(position=(0, 0, 0.1 * (1 - step % 2))) @ here)
        assert lab.virtual.record()["fastest"] > 0.2
        before = robot.state().world_from_tip
        sent = robot.servo(transforms.rigid(position=(0.15, 0, 0)) @ before, 0.1)
        assert sent[:3, 3] - before[:3, 3] == pytest.approx([0.025, 0, 0], abs=5e-4)
        until(lambda: transforms.separation(robot.state().world_from_tip, sent)[0] < 2e-4, 5)


def test_there_is_no_default_address_or_table(cell_file):
    with open_lab(cell_file(robot={})) as lab, pytest.raises(InputError, match=r"no robot\.address"):
        lab.robot()
    with pytest.raises(InputError, match=r"no table\.height"):
        Envelope(load_cell(cell_file(table={})))


def test_a_running_program_is_left_alone():
    with open_lab("virtual") as lab, lab.robot() as first:
        first.grip(0)
        with lab.robot() as second, pytest.raises(RobotFault, match="another program"):
            second.grip(0.1)
        first.grip(0.05)


def test_a_height_map_is_empty_beyond_what_was_seen():
    random = np.random.default_rng(0)
    for point in random.uniform([-0.3, -0.3, 0.01], [0.3, 0.3, 0.2], (200, 3)):
        heights = Heights.of(point[None])
        assert heights.at(point) == pytest.approx(point[2])
        assert not heights.at(point[:2] + np.array([[0.5, 0], [-0.5, 0], [0, 0.5], [0, -0.5]])).any()
