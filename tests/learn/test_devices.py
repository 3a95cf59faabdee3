import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from aric_jax import InputError, evaluate
from aric_jax.learn import sizing
from aric_jax.learn.compile_cache import cache_folder
from aric_jax.learn.config import load_config


def probe(what):
    variables = {"JAX_NUM_CPU_DEVICES": "4", "JAX_COMPILATION_CACHE_DIR": str(cache_folder() / "probe")}
    command = [sys.executable, Path(__file__).with_name("devices_probe.py"), what]
    return json.loads(subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, check=True).stdout)


@pytest.mark.parametrize("physics", ["native", pytest.param("mjx", marks=pytest.mark.slow)])
def test_four_devices_roll_out_and_update_as_one_does(physics):
    found = probe(physics)
    assert found["shares"] == 4 and found["updates"] == [2, 2] and found["pushes"][0] == found["pushes"][1] > 64
    assert found["actions"] < 1e-4 and found["poses"] < 2e-3
    assert found["gradients"] < 0.01 * found["gradient_size"]


def test_the_loop_on_mjx_lowers_for_cuda_and_tpu_and_never_calls_the_host():
    for operations in probe("lowered").values():
        assert {"while", "all_reduce"} <= set(operations)
        assert not [name for name in operations if "callback" in name or name in ("infeed", "outfeed", "send", "recv")]


def sized(config="push_to_goal", overrides=None, devices=1, earlier=None):
    return sizing.sized(load_config(config, overrides), sizing.PUSHING, config, overrides or {}, devices, earlier)


def test_sizes_follow_the_device_unless_they_are_given_or_stored(monkeypatch, tmp_path):
    small = sized()
    assert small == load_config() and sized(devices=3).training.environments == 129
    with pytest.raises(InputError, match="evenly over 3"):
        sized(overrides={"tac.batch_size": 64}, devices=3)
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    assert (sized().training.environments, sized("repose").training.environments) == (1024, 512)
    assert sized(overrides={"training.environments": 128}).training.environments == 128
    (own := tmp_path / "own.yaml").write_text("training: {environments: 128}")
    assert (sized(own).training.environments, sized(own).tac.batch_size) == (128, 512)
    assert sized(earlier=small).tac == small.tac


@contextlib.contextmanager
def two_hosts(folder, *flags):
    """Yields two processes of one run, with two devices each."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    shared = {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address, "JAX_NUM_CPU_DEVICES": "2"}
    with contextlib.ExitStack() as stack:
        processes = []
        for number in range(2):
            output, errors = (stack.enter_context((folder / f"{number}.{kind}").open("w")) for kind in ("out", "err"))
            variables = os.environ | shared | {"ARIC_PROCESSES": "2", "ARIC_PROCESS": str(number)}
            command = [sys.executable, "-m", "aric_launch", *flags, "--json"]
            processes.append(subprocess.Popen(command, env=variables, stdout=output, stderr=errors))
            stack.callback(processes[-1].wait)
            stack.callback(processes[-1].kill)
        yield processes


def wait_for_checkpoint(workdir, processes):
    def numbers():
        return {path.name for path in workdir.glob("checkpoints/*") if path.name.isdigit()}

    before, deadline = numbers(), time.monotonic() + 600
    while numbers() <= before:
        assert all(process.poll() is None for process in processes) and time.monotonic() < deadline
        time.sleep(0.1)


def flags_of(workdir):
    return "train", "--config=push_to_goal", f"--workdir={workdir}", "--objects=brick,banana,mug"


def test_a_run_on_two_hosts_ends_when_one_dies_and_resumes_on_one_device(aric, tmp_path):
    flags = *flags_of(tmp_path / "run"), "--config.training.checkpoint_seconds=2"
    with two_hosts(tmp_path, *flags) as (first, second):
        wait_for_checkpoint(tmp_path / "run", (first, second))
        second.kill()
        assert first.wait(120) != 0
    said = (tmp_path / "0.err").read_text()
    # One that is waiting for the other's checkpoint is ended by JAX itself.
    assert ("lost contact with another process" in said or "another task died" in said) and "Traceback" not in said
    assert "Training" in said and "Training" not in (tmp_path / "1.err").read_text()
    resumed = aric(*flags, "--max_seconds=1")
    assert resumed["devices"] == 1 and resumed["env_steps"] > resumed["resumed_from_step"] > 0


@pytest.mark.slow
def test_two_hosts_stop_together_at_a_signal_to_one_and_then_learn_the_task(tmp_path):
    with two_hosts(tmp_path, *flags_of(tmp_path / "run")) as processes:
        wait_for_checkpoint(tmp_path / "run", processes)
        processes[1].terminate()
        assert [process.wait(120) for process in processes] == [0, 128 + signal.SIGTERM]
    stopped = json.loads((tmp_path / "0.out").read_text())
    with two_hosts(tmp_path, *flags_of(tmp_path / "run")) as processes:
        assert [process.wait(900) for process in processes] == [0, 0]
    summary = json.loads((tmp_path / "0.out").read_text())
    assert not (tmp_path / "1.out").read_text() and len(list(tmp_path.glob("run/tensorboard/*"))) == 2
    assert summary["finished"] and summary["devices"] == 4 and summary["resumed_from_step"] == stopped["env_steps"]
    assert evaluate(tmp_path / "run", episodes=1000).success_rate >= 0.97
