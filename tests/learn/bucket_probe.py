"""Run by test_buckets.py with no network but a loopback of its own, on which it emulates Google Cloud Storage."""

import json
import os
import subprocess
import sys

from gcp_storage_emulator.server import create_server

HOST, WORKDIR = "127.0.0.1:9023", "gs://lab/runs/a"
VARIABLES = {
    "STORAGE_EMULATOR_HOST": f"http://{HOST}",
    "TENSORSTORE_GCS_HTTP_URL": f"http://{HOST}",
    "TENSORSTORE_GCS_HTTP_VERSION": "1.1",
    "GCE_METADATA_ROOT": HOST,
    "NO_GCE_CHECK": "true",
    "FSSPEC_GCS_TOKEN": "anon",
    "FSSPEC_GS_TOKEN": "anon",
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
}


def aric(*arguments):
    command = [sys.executable, "-m", "aric_launch", *arguments, "--json"]
    return json.loads(subprocess.check_output(command, env=os.environ | VARIABLES, timeout=400))


def train(steps):
    flags = "--objects=brick,banana,mug", f"--config.training.steps={steps}", "--config.training.checkpoint_seconds=3"
    return aric("train", "--config=push_to_goal", f"--workdir={WORKDIR}", *flags)


if __name__ == "__main__":
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with create_server("127.0.0.1", 9023, in_memory=True, default_bucket="lab"):
        runs = [train(4000), train(8000)]
        print(json.dumps([*runs, aric("eval", f"--policy={WORKDIR}", "--episodes=128")]))
