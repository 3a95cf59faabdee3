import signal
import subprocess
import sys

import pytest

from aric_launch.common_flags import overrides
from aric_launch.demo import push_demo
from aric_launch.main import COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_an_example_without_loading_jax(command):
    script = (
        f"import sys; from aric_launch.main import main; main(['{command}', '--help']); assert 'jax' not in sys.modules"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert f"Example: aric {command} " in output and "--json" in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("trian", "Did you mean 'train'"),
        ("import --out=x", "--mesh is required"),
        ("import --mesh=none.obj --out=x", "none.obj: no such file"),
        ("import --mesh=none.obj --out=x --mass=heavy", "--mass"),
        ("asset --object=.", "not an asset folder"),
        ("eval --policy=. --epsiodes=3", "Did you mean '--episodes'"),
        ("eval --policy=.", "neither a workdir"),
        ("eval --policy=. --video=a.avi", "--video"),
        ("export --workdir=none --out=x", "neither a workdir"),
        ("train --config=push_to_gaol --workdir=x", "Did you mean 'push_to_goal'"),
        ("train --config=push_to_goal --workdir=x --objects=bananna", "Did you mean 'banana'"),
        ("train --config=push_to_goal --workdir=x --objects=cube --physics=mjxx", "Did you mean 'mjx'"),
        ("train --config=push_to_goal --workdir=x --config.tac.discount=2", "tac.discount"),
        ("train --config=stack_cans --workdir=x", "Pass --scene"),
        ("record --cell=virtual --config=repose --out=x", "no task of skills"),
        ("bench", "throughput"),
        ("deploy --policy=.", "--cell is required"),
        ("deploy --policy=. --cell=virtual --goal=0.1", "2 numbers"),
        ("calibrate --cell=virtual --camera=wirst", "Did you mean 'wrist'"),
        ("cell --out=lab.yaml --size=400,400", "in metres"),
    ],
)
def test_bad_input_gives_a_message_and_writes_nothing(aric, tmp_path, arguments, cause):
    assert cause in aric(*arguments.split(), fails=True, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_that_lands_in_a_callback_of_the_collector_still_stops_the_command(number):
    script = f"""
import gc, signal, sys, time
from aric_launch import fetch, main

def run(*_):
    gc.callbacks.append(lambda *_: (gc.callbacks.clear(), signal.raise_signal({int(number)})))
    gc.collect()
    time.sleep(20)
    return {{}}

signal.signal(signal.SIGINT, signal.default_int_handler)
fetch.run = run
sys.exit(main.main(["fetch"]))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 128 + number


def test_config_flags_take_numbers_lists_and_words():
    words = ["--config.a.b=0.5", "--config.c=(1, 2)", "--config.d=[3,4]", "--config.e", "direct"]
    assert overrides(words) == {"a.b": 0.5, "c": [1, 2], "d": [3, 4], "e": "direct"}


def test_the_demo_goes_from_a_mesh_to_the_virtual_cell(tmp_path):
    demo = push_demo(tmp_path / "demo", steps=8000, episodes=3)
    assert demo.virtual_cell["success_rate"] > 0.5
    assert demo.success_rate > 0.85
    assert demo.report.is_file() and demo.video.is_file() and (demo.bundle / "bundle.json").is_file()
