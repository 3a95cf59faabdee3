import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from aric_jax import InputError, train


@pytest.mark.parametrize("address", ["s3://lab/run", "gs://lab"])
def test_an_address_that_is_no_folder_of_a_bucket_is_refused(address):
    with pytest.raises(InputError, match="gs://BUCKET/FOLDER"):
        train("push_to_goal", address)


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("unshare") and shutil.which("ip")), reason="needs unshare and ip")
def test_a_run_in_a_bucket_resumes_and_is_evaluated(tmp_path):
    command = ["unshare", "--map-root-user", "--net", sys.executable, Path(__file__).with_name("bucket_probe.py")]
    first, second, score = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert second["resumed_from_step"] == first["env_steps"] >= 4000 and second["finished"]
    assert second["report"] == "gs://lab/runs/a/report.html" and not any(tmp_path.iterdir())
    assert score["success_rate"] > 0.7
