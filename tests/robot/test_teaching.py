import types

import numpy as np
import pytest

from aric_jax import InputError, evaluate, export, train
from aric_jax.demos.recorded import open_recording
from aric_jax.demos.refine import Refiner
from aric_jax.demos.scene import load_scene
from aric_jax.formats.cell import load_cell
from aric_jax.formats.skills import Control
from aric_jax.formats.vlm import Reply
from aric_jax.reward.labeller import GeometricLabeller
from aric_jax.sim.hand import Hand
from aric_jax.tasks.skill_env import SkillEnv
from aric_jax.tasks.skill_success import TrueSuccess
from aric_launch.pipelines.scene import build_scene
from aric_robot import deploy, record
from aric_robot.teaching.devices import Script, Window

TASK = """
task:
  sentence: Lift the brick.
  roles:
    thing: {object: brick, centre: [0.02, 0], turn: 0.3, retrieve: false}
  skills:
    - {skill: pick, object: thing, distance: 0.04}
  control: {steps: 60, start_height: 0.16}
reward: {labels: 384, side: 42, layers: 1, more_labels: 32}
training:
  {environments: 32, retargeting_rounds: 4, eye_updates: 1250, eye_batch_size: 16, cloning_rounds: 2, rl_rounds: 1,
   updates_per_round: 800}
"""


def test_keys_move_the_hand_only_while_they_are_down(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    import pygame

    cell, window = load_cell("virtual"), Window()
    servo = types.SimpleNamespace(target=np.zeros(6), hand=Hand(cell, Control()), lab=types.SimpleNamespace(cell=cell))
    sample = types.SimpleNamespace(shot=types.SimpleNamespace(rgb=np.zeros((48, 64, 3), np.uint8)))

    def after(*events):
        for kind, values in events:
            pygame.event.post(pygame.event.Event(kind, values))
        return window.poll(servo, sample)

    wish = after(*((pygame.KEYDOWN, {"key": key}) for key in (pygame.K_d, pygame.K_f, pygame.K_SPACE)))
    assert wish.hand == pytest.approx([0.012, 0, -0.012, 0, 0, 0]) and wish.closed and wish.verdict is None
    assert not after((pygame.WINDOWFOCUSLOST, {})).hand.any()
    assert after((pygame.CONTROLLERAXISMOTION, {"axis": 1, "value": -32768})).hand[1] == pytest.approx(0.012)
    assert after((pygame.CONTROLLERBUTTONDOWN, {"button": pygame.CONTROLLER_BUTTON_START})).verdict == "keep"
    window.close()


def test_two_demonstrations_become_a_policy_without_the_true_success_test(tmp_path, monkeypatch):
    (config := tmp_path / "task.yaml").write_text(TASK)
    demos, begin, begun = tmp_path / "demos", Script.begin, []

    def interrupted(self):
        begun.append(begin(self))
        if (demos / "meta/info.json").exists():
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Script, "begin", interrupted)
        record("virtual", config, 2, demos)
    assert len(open_recording(demos).dataset) == 1
    assert record("virtual", config, 2, demos, operator="freedrive").episodes == 2

    with monkeypatch.context() as patch:
        patch.setattr(TrueSuccess, "__call__", lambda *_: pytest.fail("the pipeline asked the true success test"))
        built = build_scene(demos, config, tmp_path / "scene")
        assert (built.replayed, built.objects[0]["asset"]) == (2, "brick")
        yes_man = types.SimpleNamespace(name="m", ask=lambda *_: Reply("Yes"))
        with pytest.raises(InputError, match="cannot be trusted"):
            train(
                config,
                tmp_path / "run",
                scene=built.path,
                overrides={"labeller.kind": "vlm", "vlm.model": "m"},
                vlm=yes_man,
            )
        first = train(config, tmp_path / "run", scene=built.path, max_seconds=1)
        (first.workdir / ".aric-lock").unlink()  # as in a copy that leaves out hidden files
        summary = train(config, tmp_path / "run", scene=built.path)
    assert not first.finished and summary.finished and summary.resumed_from_step == first.env_steps > 0
    assert "geometric" in summary.report.read_text()
    with pytest.raises(InputError, match="different config"):
        train(config, tmp_path / "run", scene=built.path, seed=1)

    # Simulation moves as the full arm did, and refinement mends a pose with which the grasp would miss.
    scene = load_scene(built.path)
    shown, env = scene.demonstration(0), SkillEnv(scene.record.task, scene.record.cell, scene.cast)
    assert np.median(np.linalg.norm(shown.hands[:, :3] - shown.simulated_hands[:-1, :3], axis=1)) < 0.004
    refiner = Refiner(env, GeometricLabeller(env.task, env.hand, env.cast))
    wrong = shown.estimated_poses + 0.06 * np.eye(7)[1]
    mended = refiner.refine(shown.track, wrong)
    assert refiner.replay(shown.track, wrong).reason and mended.reason is None
    assert np.linalg.norm(mended.poses[0, :2] - shown.estimated_poses[0, :2]) < 0.045

    bundle = export(summary.workdir, tmp_path / "policy")
    assert evaluate(bundle, episodes=32).success_rate > 0.3  # untrained, it never lifts anything
    result = deploy(bundle, "virtual", 1, out=tmp_path / "cell")
    assert result.episodes == 1 and result.scored_by == "virtual cell" and result.steps > 20
