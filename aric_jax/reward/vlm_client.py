"""A VLM behind an OpenAI-compatible API, and a disk cache for any VLM."""

import base64
import hashlib
import io
import json
import os
from collections.abc import Sequence

import numpy as np
import requests
from PIL import Image
from urllib3.util import Retry

from aric_jax.formats.errors import InputError
from aric_jax.formats.files import cache_folder, write_text
from aric_jax.formats.skills import VlmSettings
from aric_jax.formats.vlm import Reply, Vlm

KEY_VARIABLE = "ARIC_VLM_KEY"


def _data_url(image: np.ndarray) -> str:
    Image.fromarray(image).save(file := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


class RemoteVlm:
    def __init__(self, settings: VlmSettings):
        self._settings = settings
        self._url = f"{str(settings.url).rstrip('/').removesuffix('/chat/completions')}/chat/completions"
        self.name, self._key = f"{settings.model} at {settings.url}", os.environ.get(KEY_VARIABLE, "").strip()
        retry = Retry(
            settings.retries,
            backoff_factor=0.5,
            status_forcelist=(408, 429, 500, 502, 503, 504),
            allowed_methods=None,
            raise_on_status=False,
        )
        self._session = requests.Session()
        self._session.mount(self._url, requests.adapters.HTTPAdapter(max_retries=retry))

    def ask(self, images: Sequence[np.ndarray], prompt: str, most_tokens: int) -> Reply:
        content = [
            *({"type": "image_url", "image_url": {"url": _data_url(each)}} for each in images),
            {"type": "text", "text": prompt},
        ]
        request = {"model": self._settings.model, "messages": [{"role": "user", "content": content}]}
        try:
            response = self._session.post(
                self._url,
                json=request | {"max_tokens": most_tokens, "temperature": 0},
                headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                timeout=self._settings.timeout,
                allow_redirects=False,
            )
            if response.status_code == requests.codes.ok:
                return Reply(response.json()["choices"][0]["message"]["content"] or "")
            cause = f"it answered {response.status_code}: {response.text}"
            cause += f" Set {KEY_VARIABLE} to its key." if response.status_code in (401, 403) else ""
        except (KeyError, IndexError, TypeError, requests.JSONDecodeError):
            cause = "its answer is no chat completion. Does the url end in /v1?"
        except (requests.RequestException, UnicodeError) as error:
            cause = f"it does not answer ({type(error).__name__}), after {self._settings.retries + 1} tries."
        # Servers quote a key that they refuse.
        cause = cause.replace(self._key, "[key]") if self._key else cause
        raise InputError(f"the VLM {self.name}: {cause if len(cause) < 400 else cause[:300] + ' ... ' + cause[-60:]}")


class CachedVlm:
    """No question is paid for twice."""

    def __init__(self, vlm: Vlm):
        self._vlm, self.name = vlm, vlm.name

    def ask(self, images: Sequence[np.ndarray], prompt: str, most_tokens: int) -> Reply:
        digest = hashlib.sha256(json.dumps([self.name, prompt, most_tokens, [each.shape for each in images]]).encode())
        for image in images:
            digest.update(image.tobytes())
        path = cache_folder() / "vlm" / f"{digest.hexdigest()[:32]}.json"
        if not path.is_file():
            write_text(path, json.dumps(self._vlm.ask(images, prompt, most_tokens)))
        return Reply(*json.loads(path.read_bytes()))
