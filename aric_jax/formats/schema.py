"""Typed, versioned documents in JSON and YAML."""

import json
import typing
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic
import yaml

from aric_jax.formats.errors import InputError, suggestion

MAX_DOCUMENT_BYTES = 4_000_000

Vector2 = tuple[float, float]
Vector3 = tuple[float, float, float]
Positive = Annotated[float, pydantic.Field(gt=0)]
NonNegative = Annotated[float, pydantic.Field(ge=0)]
Count = Annotated[int, pydantic.Field(gt=0)]


def _ordered(bounds: Vector2) -> Vector2:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower bound must come first")
    return bounds


Range = Annotated[tuple[Positive, Positive], pydantic.AfterValidator(_ordered)]
ANY_CASE = pydantic.BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)


def metres(low: float, high: float) -> pydantic.AfterValidator:
    def check(value: float) -> float:
        if not low <= value <= high:
            raise ValueError(f"{value:g} is outside {low:g} to {high:g}; lengths are in metres")
        return value

    return pydantic.AfterValidator(check)


def _lower_keys(values: dict[Any, Any]) -> dict[str, Any]:
    folded = {str(key).lower(): value for key, value in values.items()}
    if len(folded) < len(values):
        raise ValueError("a key is given twice, in different letter case")
    return folded


class Section(pydantic.BaseModel):
    """A frozen, hashable record that refuses unknown keys and non-finite numbers."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        folded = _lower_keys(values)
        for key in folded.keys() - cls.model_fields.keys():
            raise ValueError(f"unknown key '{key}'. {suggestion(key, cls.model_fields)}")
        return folded


S = TypeVar("S", bound=Section)


def validate(kind: type[S], values: Any, source: object) -> S:
    """Builds a `kind` from plain values. `source` names their origin in errors."""
    if "format_version" in kind.model_fields and isinstance(values, dict):
        newest = max(typing.get_args(kind.model_fields["format_version"].annotation))
        version = values.get("format_version")
        if isinstance(version, int) and version > newest:
            raise InputError(f"{source} has format version {version}; this aric reads up to {newest}. Upgrade aric.")
    try:
        return kind.model_validate(values)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        cause = first["msg"].removeprefix("Value error, ")
        raise InputError(f"{source}: {where + ': ' if where else ''}{cause}") from None


class _StrictLoader(yaml.SafeLoader):
    """PyYAML silently keeps the last of two equal keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(f"'{key.value}' is given twice (line {key.start_mark.line + 1})")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_values(path: Path) -> dict[str, Any]:
    """Parses a JSON or YAML file that holds a mapping."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise InputError(f"{path} is over {MAX_DOCUMENT_BYTES // 1_000_000} MB, too large for a settings file.")
    try:
        data = path.read_bytes()
        values = json.loads(data) if path.suffix.lower() == ".json" else yaml.load(data, _StrictLoader)
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path} cannot be parsed: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} is empty, or does not hold `key: value` pairs.")
    return values


def read_document(kind: type[S], path: Path) -> S:
    return validate(kind, read_values(path), path)


def to_json(document: Section) -> str:
    return document.model_dump_json(indent=2) + "\n"


def to_yaml(document: Section) -> str:
    return yaml.safe_dump(document.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def with_defaults(**defaults: Any) -> pydantic.BeforeValidator:
    """Fills in keys of a section that its own class cannot know, such as which kind it is."""

    def fill(values: Any) -> Any:
        return defaults | _lower_keys(values) if isinstance(values, dict) else values

    return pydantic.BeforeValidator(fill)
