from pathlib import Path

import jax
import pytest

from aric_jax import InputError, evaluate, export, load_policy, make_env, train

EXAMPLE = (Path(__file__).parents[2] / "examples" / "to_the_edge.py").read_text()


@pytest.mark.slow
def test_the_example_trains_resumes_exports_and_evaluates(aric, tmp_path):
    file, witness = tmp_path / "my task.py", tmp_path / "ran"
    file.write_text(EXAMPLE + f"\nopen({str(witness)!r}, 'w').close()\n")
    first = train(file, tmp_path / "run", ["brick"], overrides={"training.steps": 3000})
    assert (
        train(file, first.workdir, ["brick"], overrides={"training.steps": 8000}).resumed_from_step == first.env_steps
    )

    witness.unlink()
    bundle = export(first.workdir, tmp_path / "policy")
    load_policy(bundle)
    with pytest.raises(InputError, match=r"--config=my task\.py"):
        evaluate(bundle)
    assert not witness.exists() and not list(tmp_path.glob("*/**/*.py"))
    assert aric("eval", f"--policy={bundle}", f"--config={file}", "--episodes=200")["success_rate"] > 0.85

    file.write_text(EXAMPLE.replace("0.16", "0.17"))
    with pytest.raises(InputError, match="different config"):
        train(file, first.workdir, ["brick"])


def test_no_episode_starts_solved(tmp_path):
    (tmp_path / "task.py").write_text(EXAMPLE.replace("0.16", "0.05"))
    states = jax.jit(jax.vmap(make_env(tmp_path / "task.py", ["brick"]).reset))(
        jax.random.split(jax.random.key(0), 500)
    )
    assert 0.04 < states.objects.pose[:, 0, 1].max() < 0.05


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("def reward", "def rewards", "must define a function `reward`"),
        ("EDGE = 0.16", "EDGE = = 0.16", "SyntaxError"),
        ("scene.position[0, 1]", "scene.postion[0, 1]", r"line 16: .*AttributeError"),
        ("jnp.maximum(", "max(", r"line 16: JAX cannot trace"),
        ("~scene.in_workspace[0]", "~scene.in_workspace", r"failure has shape \(1,\)"),
        ("shortfall(scene) == 0, ~scene.in_workspace[0]", "shortfall(scene) == 0", "two values"),
        ("shortfall(scene) == 0,", "shortfall(scene),", "two booleans"),
        ("-0.1 * step.refused", "step.after.goal", r"'refused' has shape \(2,\)"),
        ("-0.1 * step.refused", "None", "'refused' is NoneType"),
        ("-0.1 * step.refused", "jnp.log(shortfall(step.after))", "'refused' is NaN or infinite"),
        ("EDGE = 0.16", "EDGE = -0.2", "before their first push"),
        ("training.steps", "training.step", "Did you mean 'steps'"),
    ],
)
def test_a_mistake_is_named_before_training_starts(tmp_path, old, new, cause):
    (tmp_path / "task.py").write_text(EXAMPLE.replace(old, new))
    with pytest.raises(InputError, match=cause):
        train(tmp_path / "task.py", tmp_path / "run", ["brick"])
    assert not (tmp_path / "run").exists()
