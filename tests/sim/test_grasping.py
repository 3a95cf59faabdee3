import jax
import numpy as np
import pytest

from aric_jax.assets.casting import make_cast
from aric_jax.assets.library import load_objects
from aric_jax.formats import transforms
from aric_jax.formats.cell import load_cell
from aric_jax.formats.skills import Control
from aric_jax.learn.skills.config import load_skill_config
from aric_jax.sim import kinematics, robot_shapes
from aric_jax.sim.grasp_scene import Matter
from aric_jax.sim.hand import Hand, to_hand, to_tip
from aric_jax.tasks.skill_env import Command, SkillEnv
from aric_jax.tasks.skill_layout import SkillLayout

CELL = load_cell("virtual")


def drive(preset, asset, physics, heights, closed, mass_scales):
    """Moves the hand up and down over one object, once for each mass. Returns the last moments."""
    task = load_skill_config(preset).task
    env = SkillEnv(task, CELL, make_cast(task, load_objects([asset])), physics)
    poses, count = SkillLayout(task, env.cast).rests, len(mass_scales)
    start = jax.jit(
        jax.vmap(lambda scale: env.start(np.eye(6)[2] * heights[0], poses, Matter(scale[None], 0.5, 0.5, 0.9)))
    )
    states = start(np.float32(mass_scales))
    for height, shut in zip(heights, closed, strict=True):
        command = Command(np.tile(np.float32(np.eye(6)[2] * height), (count, 1)), np.full(count, shut))
        states = env.step(states, command, np.ones(count, bool))
    return jax.device_get((jax.vmap(env.snapshot)(states), states.failed))


@pytest.mark.parametrize("physics", ["native", "mjx"])
def test_a_grasp_holds_what_coulomb_friction_allows(physics):
    # Two pads at 20 N and a friction of 0.9 bear 36 N. The can weighs 3.4 N.
    heights = [0.04] * 10 + np.linspace(0.04, 0.14, 15).tolist() + [0.14] * 5
    now, failed = drive("lift_banana", "can", physics, heights, [True] * 30, [1, 7, 14])
    assert now.poses[:2, 0, 2] == pytest.approx(0.151, abs=0.004) and now.poses[2, 0, 2] < 0.06
    assert robot_shapes.width_of(now.angle[0]) == pytest.approx(0.066, abs=0.002) and not failed[:2].any()


def test_a_button_gives_way_and_springs_back_and_ends_in_a_jam():
    down = [0.08] * 14 + np.linspace(0.08, 0.045, 10).tolist() + [0.045] * 3
    tops = {}
    for name, heights in {
        "pressed": down,
        "left": [*down, 0.06, 0.07, 0.07, 0.07],
        "jammed": [*down, 0.035, 0.03],
    }.items():
        now, failed = drive("press_button", "button", "native", heights, [True] * len(heights), [1])
        tops[name] = now.poses[0, 1, 2] - now.poses[0, 0, 2]
        assert failed[0] == (name == "jammed")
    assert tops["left"] - tops["pressed"] == pytest.approx(0.054 - 0.045, abs=0.0015)


def test_the_arm_is_placed_under_the_hand_and_a_step_beyond_its_limits_is_not_taken():
    hand, random = Hand(CELL, Control()), np.random.default_rng(0)
    hands = random.uniform([-0.2, -0.2, 0.02, -1, -0.4, -0.4], [0.2, 0.2, 0.25, 1, 0.4, 0.4], (20, 6))
    joints, links = jax.jit(jax.vmap(lambda each: (hand.joints(each), hand.arm_poses(each))))(np.float32(hands))
    frames = transforms.inverse(CELL.world_from_table) @ kinematics.link_frames(joints)
    assert to_hand(frames[:, 6] @ transforms.rigid(position=(0, 0, CELL.robot.hand_length))) == pytest.approx(
        hands, abs=1e-4
    )
    assert transforms.from_pose(links) == pytest.approx(frames[:, :6], abs=1e-4)

    advanced = jax.jit(hand.advanced)
    stretched = np.float32([0.26, -0.2, 0.29, 0, 0, 0])
    for _ in range(30):
        stretched = advanced(stretched, np.float32([0, -1, 0, 0, 0, 1, 0]))
    flange = CELL.world_from_table @ to_tip(np.asarray(stretched, float)) @ transforms.rigid(position=(0, 0, -0.2448))
    assert stretched[5] < 1 and np.isfinite(kinematics.solve(flange, hand.home)).all()
    assert (
        advanced(np.float32([0, 0, 0.005, 0, 0, 0]), -np.eye(7, dtype=np.float32)[2])[2] >= CELL.limits.table_clearance
    )
