import json
import threading
import types
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import torch

from aric_jax import InputError
from aric_jax.assets.casting import make_cast
from aric_jax.assets.library import load_objects
from aric_jax.demos.decompose import decompose
from aric_jax.formats import transforms
from aric_jax.formats.cell import load_cell
from aric_jax.formats.skills import SkillTask, VlmSettings
from aric_jax.formats.vlm import Reply
from aric_jax.learn.skills.config import load_skill_config
from aric_jax.reward import dino
from aric_jax.reward.labeller import GeometricLabeller, Query
from aric_jax.reward.vlm_client import KEY_VARIABLE, CachedVlm, RemoteVlm
from aric_jax.reward.vlm_labeller import LabellerConfig, VlmLabeller
from aric_jax.sim import robot_shapes
from aric_jax.sim.hand import Hand, Snapshot
from aric_jax.tasks.skill_success import TrueSuccess
from aric_perception import models

TASK = load_skill_config("stack_cans").task
HAND, IMAGE = Hand(load_cell("virtual"), TASK.control), np.zeros((8, 8, 3), np.uint8)
STACKED = 0.034 + 0.051  # the can's centre, on the tin


def moments(*cases):
    """Each case is the can's position and tilt, and the opening of the fingers around it."""
    rows = []
    bodies = [
        each.collision.asset_from_body * [1, 1, 1, 0] + np.diag([0, 0, 0, 1]) for each in load_objects(["can", "tin"])
    ]
    for position, tilt, width in cases:
        can = transforms.rigid(position=position) @ transforms.turned("y", tilt)
        poses = transforms.to_pose(np.array([can, transforms.rigid(position=(0, 0, 0.017))]) @ bodies)
        rows.append((np.r_[position, 0, 0, 0] - 0.01 * np.eye(6)[2], robot_shapes.finger_angle(width), poses))
    return Snapshot(*map(np.float32, zip(*rows, strict=True)))


def test_the_projections_and_the_true_test_both_refuse_near_misses():
    cases = {
        "stacked": ((0.005, 0.008, STACKED), 0, 0.14),
        "still held": ((0, 0, STACKED), 0, 0.066),
        "hovering": ((0, 0, STACKED + 0.01), 0, 0.14),
        "on the edge": ((0, 0.034, STACKED), 0, 0.14),
        "behind it": ((0, 0.08, 0.051), 0, 0.14),
        "lying on it": ((0, 0, 0.034 + 0.033), np.pi / 2, 0.14),
    }
    cast, batch = make_cast(TASK, load_objects(["can", "tin"])), moments(*cases.values())
    answers = GeometricLabeller(TASK, HAND, cast).answers(Query(1, "post"), batch)
    assert answers.all(axis=1).tolist() == [name == "stacked" for name in cases]
    assert answers[list(cases).index("on the edge")].tolist() == [True, False, True, False]  # scene, right, front, bird
    judge = TrueSuccess(TASK, HAND, cast)
    assert [bool(judge(Snapshot(*each))) for each in zip(*batch, strict=True)] == [name == "stacked" for name in cases]


def test_a_vlm_must_show_that_it_can_tell_and_keeps_to_its_budget():
    cast = make_cast(TASK, load_objects(["can", "tin"]))
    known = {
        Query(1, "post"): tuple(moments(*[(place, 0, 0.14)] * 2) for place in ((0, 0, STACKED), (0.3, 0.3, 0.051)))
    }

    def labeller(answer, **settings):
        vlm = types.SimpleNamespace(name="m", ask=lambda images, *_: answer(images[0].astype(int)))
        return VlmLabeller(LabellerConfig(**settings), vlm, TASK, HAND, cast)

    with pytest.raises(InputError, match=r"cannot be trusted.*no to 0%"):
        labeller(lambda image: Reply("Yes.")).check(known)
    # Its word is always yes, but its logit grows with how much of the red can it sees.
    biased = labeller(lambda image: Reply("Yes.", 1.5 + np.mean(image[..., 0] > image[..., 2] + 60)), budget=20)
    assert biased.check(known) == 1
    with pytest.raises(InputError, match="asked 20 questions"):
        biased.answers(Query(1, "post"), known[Query(1, "post")][0])


@pytest.fixture
def endpoint():
    """Gives the replies that are queued, and keeps the requests."""
    replies, requests = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append((self.path, self.headers["Authorization"], body))
            status, text = replies.pop(0)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": text}}]}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield VlmSettings(model="m", url=f"http://127.0.0.1:{server.server_port}/v1/", retries=1), replies, requests
        server.shutdown()


def test_the_client_retries_caches_and_keeps_its_key_to_itself(endpoint, monkeypatch, tmp_path):
    settings, replies, requests = endpoint
    monkeypatch.setenv(KEY_VARIABLE, "sk-secret")
    monkeypatch.setenv("ARIC_CACHE", str(tmp_path))
    replies += [
        (503, ""),
        (200, "Pick(Apple), place(apple, bowl)"),
        (401, "sk-secret is wrong"),
        (200, "I like apples"),
    ]
    vlm, task = CachedVlm(RemoteVlm(settings)), SkillTask(sentence="Put the apple in the bowl.")
    for _ in range(2):
        skills = decompose(task, IMAGE, vlm).skills
        assert [(each.skill, each.object, each.target) for each in skills] == [
            ("pick", "apple", None),
            ("place", "apple", "bowl"),
        ]
    assert len(requests) == 2 and requests[1][:2] == ("/v1/chat/completions", "Bearer sk-secret")
    with pytest.raises(InputError, match="401") as error:
        vlm.ask([IMAGE], "other", 4)
    assert "sk-secret" not in str(error.value) + "".join(path.read_text() for path in tmp_path.rglob("*.json"))
    with pytest.raises(InputError, match=r"I like apples.*Give `skills`"):
        decompose(task, IMAGE + 1, vlm)


def test_dino_in_flax_gives_what_transformers_does():
    images = np.random.default_rng(0).integers(256, size=(2, 84, 84, 3), dtype=np.uint8)
    network, params = dino.load(dino.NAME, 84)
    with torch.inference_mode():
        theirs = models.load("Dinov2Model", dino.NAME)(models.normalised(images)).last_hidden_state.numpy()
    assert np.asarray(network.apply(params, images)) == pytest.approx(theirs, abs=2e-3)
