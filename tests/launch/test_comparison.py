import json

import numpy as np
import pytest

from aric_jax import InputError
from aric_jax.formats.schema import to_yaml
from aric_jax.learn.checkpoints import Checkpoints, Progress, Validation
from aric_jax.learn.config import load_config
from aric_jax.learn.skills import bundle as skills
from aric_launch.cluster.comparison import compare


def save(folder, progress):
    with Checkpoints(folder / "checkpoints", type(progress)) as checkpoints:
        checkpoints.save({"a": np.zeros(1)}, {"a": np.zeros(1)}, progress)


def pushing_run(folder, seed, successes):
    (folder / "checkpoints").mkdir(parents=True)
    (folder / "config.yaml").write_text(to_yaml(load_config(overrides={"seed": seed, "training.steps": 200})))
    validations = [
        Validation(env_steps=100 * number, seconds=1, success_rate=success, mean_pushes=3)
        for number, success in enumerate(successes, start=1)
    ]
    if validations:
        save(folder, Progress(env_steps=validations[-1].env_steps, validations=validations))


def test_a_sweep_is_compared_whatever_state_its_runs_are_in(tmp_path):
    pushing_run(tmp_path / "a<b>", 0, [0.8, 0.6])
    pushing_run(tmp_path / "b", 1, [0.5])
    pushing_run(tmp_path / "c", 2, [])
    pushing_run(tmp_path / "damaged", 3, [])
    (tmp_path / "damaged" / "checkpoints" / "1").mkdir()
    (tmp_path / "waiting").mkdir()
    result = compare([tmp_path])
    assert [(run.name, run.state, run.validation_success, run.settings) for run in result.runs] == [
        ("a<b>", "finished", 0.8, {"seed": "0"}),
        ("b", "unfinished", 0.5, {"seed": "1"}),
        ("c", "no checkpoint", None, {"seed": "2"}),
        ("damaged", "unreadable", None, {}),
        ("waiting", "no checkpoint", None, {}),
    ]
    page = (tmp_path / "comparison.html").read_text()
    assert page.count("<table") == page.count("<svg") == 1
    assert 'points="50.0,10.0 100.0,20.0 "' in page and 'points="50.0,25.0 "' in page
    assert "a&lt;b&gt;" in page and "<b>" not in page


def test_skill_runs_are_compared_by_round(tmp_path):
    validation = skills.Validation(round=4, after_rl=True, episodes=8, success_rate=0.75, steps_per_episode=90)
    for name, figures in {"done": {}, "going": {"learner/critic_loss": 0.1}}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "run.json").write_text(json.dumps({"config": {"task": {"name": f"<i>{name}"}}}))
        point = {"round": 4, "validation/success_rate": 0.75} | figures
        save(tmp_path / name, skills.Progress(rounds=4, validations=[validation], curves=[point]))
    result = compare([tmp_path / "done", tmp_path / "going"], tmp_path / "skills.html")
    assert [(run.state, run.curve) for run in result.runs] == [("finished", ((4, 0.75),)), ("unfinished", ((4, 0.75),))]
    assert "against rounds" in result.page.read_text() and "&lt;i&gt;going" in result.page.read_text()


def test_other_folders_are_refused_and_other_pages_are_kept(tmp_path):
    (tmp_path / "notes.html").write_text("mine")
    with pytest.raises(InputError, match="no workdir"):
        compare([tmp_path])
    pushing_run(tmp_path / "run", 0, [])
    with pytest.raises(InputError, match="no comparison"):
        compare([tmp_path], tmp_path / "notes.html")
    assert (tmp_path / "notes.html").read_text() == "mine"
