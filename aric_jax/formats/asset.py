"""The asset folder: one rigid object, in metres, in its source mesh's own frame."""

import dataclasses
import functools
import shutil
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pydantic

from aric_jax.formats import mjcf
from aric_jax.formats.arrays import read_arrays
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike, absolute, write_text
from aric_jax.formats.schema import NonNegative, Positive, Section, Vector3, read_document, to_json, validate
from aric_jax.formats.textured_mesh import TexturedMesh, read_obj, write_obj

MARKER = "asset.json"

Mass = Annotated[float, pydantic.Field(ge=1e-4, le=50)]
Friction = Annotated[float, pydantic.Field(ge=0.01, le=2)]
Name = Annotated[str, pydantic.Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]


class RestingPose(Section):
    down: Vector3
    """The unit vector of the object's frame that points at the table."""
    height: Positive
    """Of the centre of mass above the table."""
    rolls: bool


class Estimate(Section):
    value: Positive
    spread: NonNegative
    """The standard deviation of its logarithm, which is about its relative error."""


class Fit(Section):
    """What real pushes revealed of an object that lay with `down` towards the table."""

    down: Vector3
    pushes: int
    pusher_friction: Estimate
    support: Estimate
    """How far from the centre the weight bears, over where an even pressure would put it."""
    friction_centre: Vector3
    """From the centre of mass."""
    friction_centre_spread: NonNegative
    table_friction: Estimate | None = None
    """Known only if the object slid on after the pusher had stopped."""
    undetermined: tuple[str, ...]
    """The values of which the pushes said little or nothing."""


class Sources(Section):
    """Where each value came from."""

    mesh: str
    mass: Literal["guessed", "given"]
    inertia: Literal["uniform density"] = "uniform density"
    friction: Literal["default", "given"] = "default"


class Properties(Section):
    """The content of `asset.json`."""

    format_version: Literal[1] = 1
    name: Name
    extents: Vector3
    volume: Positive
    mass: Mass
    centre_of_mass: Vector3
    inertia: tuple[Vector3, Vector3, Vector3]
    """About the centre of mass, in kg m^2."""
    friction: Friction = 0.5
    """Against the table."""
    resting_poses: Annotated[tuple[RestingPose, ...], pydantic.Field(min_length=1)]
    sources: Sources
    fit: Fit | None = None


class Collision(NamedTuple):
    """The content of `collision.npz`, in the body frame: the centre of mass and the principal axes at import."""

    asset_from_body: np.ndarray  # (4, 4)
    feet: np.ndarray  # (feet, 4) centres and radii of the spheres that touch the table
    part_vertices: np.ndarray  # (vertices, 3) all convex parts, one after another
    part_sizes: np.ndarray  # (parts,) vertices in each
    points: np.ndarray  # (points, 3) spread evenly over the surface
    field: np.ndarray  # (n, n, n, 4) signed distance to the surface, then the outward direction
    field_bounds: np.ndarray  # (2, 3) positions of the first and last node

    def parts(self) -> list[np.ndarray]:
        return np.split(self.part_vertices, np.cumsum(self.part_sizes)[:-1])


@dataclasses.dataclass(frozen=True)
class Asset:
    path: Path
    properties: Properties

    @functools.cached_property
    def collision(self) -> Collision:
        return Collision(**read_arrays(self.path / "collision.npz", Collision._fields))

    @functools.cached_property
    def visual(self) -> TexturedMesh:
        return read_obj(self.path)


def load_asset(folder: PathLike) -> Asset:
    path = absolute(folder)
    if not (path / MARKER).is_file():
        raise InputError(f"{path} is not an asset folder: it has no {MARKER}. Make one with `aric import`.")
    return Asset(path, read_document(Properties, path / MARKER))


def write_asset(folder: Path, properties: Properties, visual: TexturedMesh, collision: Collision) -> None:
    write_obj(folder, visual)
    np.savez(folder / "collision.npz", **collision._asdict())
    _write_properties(folder, properties, collision)


def copy_asset(asset: Asset, folder: Path) -> None:
    """Copies what simulation needs, and nothing else that a user keeps in an asset folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in (MARKER, "collision.npz", "model.xml", "texture.png", "visual.mtl", "visual.obj"):
        shutil.copyfile(asset.path / name, folder / name)


def update_asset(
    folder: PathLike, name: str | None = None, mass: float | None = None, friction: float | None = None
) -> Asset:
    """Stores measured values in an asset, and returns it. Inertia scales with the mass."""
    asset = load_asset(folder)
    values = asset.properties.model_dump()
    if name is not None:
        values["name"] = name
    if mass is not None:
        values |= {"mass": mass, "inertia": (np.array(values["inertia"]) * mass / values["mass"]).tolist()}
        values["sources"]["mass"] = "given"
    if friction is not None:
        values["friction"] = friction
        values["sources"]["friction"] = "given"
        values["fit"] = values["fit"] and values["fit"] | {"table_friction": None}
    properties = validate(Properties, values, asset.path)
    if properties != asset.properties:
        _write_properties(asset.path, properties, asset.collision)
    return Asset(asset.path, properties)


def store_fit(asset: Asset, fit: Fit) -> Asset:
    properties = asset.properties.model_copy(update={"fit": fit})
    _write_properties(asset.path, properties, asset.collision)
    return Asset(asset.path, properties)


def _write_properties(folder: Path, properties: Properties, collision: Collision) -> None:
    rotation, origin = collision.asset_from_body[:3, :3], collision.asset_from_body[:3, 3]
    rest = properties.resting_poses[0]
    model = mjcf.object_model(
        mjcf.Inertial(properties.mass, np.array(properties.centre_of_mass), np.array(properties.inertia)),
        name=properties.name,
        parts=[part @ rotation.T for part in collision.parts()],
        parts_origin=origin,
        friction=properties.friction,
        down=np.array(rest.down),
        height=rest.height,
    )
    write_text(folder / "model.xml", model)
    write_text(folder / MARKER, to_json(properties))
