import os
import subprocess
import sys

import huggingface_hub
import pytest

from aric_jax import InputError
from aric_launch.cluster.weights import fetch


def test_the_models_that_perception_loads_are_asked_for_and_must_have_weights(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda name, **_: tmp_path)
    with pytest.raises(InputError, match="no safetensors weights"):
        fetch()
    (tmp_path / "model.safetensors").touch()
    assert list(fetch(models=["lab/own"])) == ["facebook/sam2.1-hiera-tiny", "facebook/dinov2-small", "lab/own"]


@pytest.mark.slow
def test_what_is_fetched_without_torch_loads_offline(aric, tmp_path):
    online = os.environ | {"HF_HUB_CACHE": str(tmp_path)}
    offline = online | {"HF_HUB_OFFLINE": "1"}
    assert "cannot be fetched" in aric("fetch", fails=True, env=offline)
    fetching = "import sys; sys.modules['torch'] = None; from aric_launch.cluster.weights import fetch; fetch()"
    subprocess.run([sys.executable, "-c", fetching], env=online, check=True)
    loading = (
        "from aric_jax.reward import dino; from aric_perception import models; "
        "from aric_perception.segmentation.sam import Sam; Sam(); "
        "print(dino.load(dino.NAME, 84).network.width, models.load('Dinov2Model', models.DINO).config.hidden_size)"
    )
    assert subprocess.check_output([sys.executable, "-c", loading], env=offline, text=True).split() == ["384", "384"]
