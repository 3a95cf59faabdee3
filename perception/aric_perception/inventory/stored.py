"""The things after one round, as a file of plain arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aric_jax.formats.arrays import read_arrays
from aric_jax.formats.files import atomic_file
from aric_perception.clouds import Cloud
from aric_perception.geometry.meshes import Mesh
from aric_perception.inventory.likeness import Likeness
from aric_perception.inventory.things import Thing

_PARTS = ("seen", "guessed", "vertices", "faces", "eyes")


def write_things(path: Path, things: Sequence[Thing]) -> None:
    arrays: dict[str, Any] = {
        "news": np.array([each.news for each in things], str),
        "revisions": [each.revision for each in things],
    }
    for thing in things:
        if thing.table_from_model is not None:
            arrays[f"{thing.number}/pose"] = thing.table_from_model
        for kind, each in {"model": thing.model, "sighting": thing.sighting}.items():
            values = np.hstack(each.seen), np.hstack(each.guessed), each.mesh.vertices, each.mesh.faces, each.eyes
            for part, value in zip(_PARTS, values, strict=True):
                arrays[f"{thing.number}/{kind}/{part}"] = value.astype(np.int32 if part == "faces" else np.float32)
    with atomic_file(path) as scratch:
        np.savez(scratch, **arrays)


def read_things(path: Path) -> list[Thing]:
    arrays = read_arrays(path)

    def likeness(prefix: str) -> Likeness:
        seen, guessed, vertices, faces, eyes = (arrays[f"{prefix}/{part}"].astype(float) for part in _PARTS)
        return Likeness(
            Cloud(*np.hsplit(seen, 3)), Cloud(*np.hsplit(guessed, 3)), Mesh(vertices, faces.astype(int)), eyes
        )

    return [
        Thing(
            number,
            likeness(f"{number}/model"),
            likeness(f"{number}/sighting"),
            arrays.get(f"{number}/pose"),
            str(news),
            int(revision),
        )
        for number, (news, revision) in enumerate(zip(arrays["news"], arrays["revisions"], strict=True), start=1)
    ]
