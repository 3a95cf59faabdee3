"""`aric import`: from a mesh file to an asset folder.

The work runs in a child process, so that a crash in a native library becomes a message.
"""

import json
import logging
import signal
import subprocess
import sys
from pathlib import Path

from aric_jax.formats import asset
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike, absolute, atomic_folder, check_replaceable
from aric_jax.formats.schema import Section, validate

_BAD_INPUT = 3
_log = logging.getLogger(__name__)


class _Request(Section):
    mesh: Path
    name: asset.Name
    mass: asset.Mass | None
    units: str


def import_mesh(
    mesh: PathLike,
    out: PathLike,
    mass: float | None = None,
    units: str = "m",
    name: str | None = None,
    overwrite: bool = False,
) -> asset.Asset:
    """Turns an OBJ, STL, PLY or GLB file into an asset folder.

    Args:
        mesh: the file to read.
        out: the folder to create.
        mass: in kilograms. If None it is guessed from the volume, and training randomises it widely.
        units: of the file's coordinates: "m", "cm" or "mm".
        name: what reports call the object; the folder's name by default.
        overwrite: whether to replace an asset that is already at `out`.
    """
    source, folder = absolute(mesh), absolute(out)
    values = {"mesh": source, "name": name or folder.name, "mass": mass, "units": units.lower()}
    request = validate(_Request, values, "import")
    check_replaceable(folder, asset.MARKER, overwrite)
    if source.is_relative_to(folder):
        raise InputError(f"{source} lies inside {folder}, which the import would replace. Choose another folder.")
    with atomic_folder(folder) as scratch:
        command = [sys.executable, "-P", "-m", __name__, request.model_dump_json(), str(scratch)]
        level = str(_log.getEffectiveLevel())
        child = subprocess.run([*command, level], stdout=subprocess.PIPE, text=True, check=False)
        if child.returncode < 0:
            raise InputError(
                f"{source}: a geometry library crashed on this mesh, or ran out of memory "
                f"({signal.Signals(-child.returncode).name}). Remesh or decimate it, and try again."
            )
        if child.returncode == _BAD_INPUT:
            raise InputError(json.loads(child.stdout.splitlines()[-1]))
        if child.returncode:
            raise InputError(f"{source}: the import stopped with exit code {child.returncode}.")
    return asset.load_asset(folder)


def _convert(request: _Request, folder: Path) -> None:
    # Only the child process needs these, and they take seconds to load.
    from aric_jax.assets import appearance, build, repair, scan

    _log.info("Reading %s", request.mesh)
    raw = scan.read_scan(request.mesh)
    try:
        visual = appearance.visual_mesh(repair.repair(raw, request.units))
        _log.info("Finding mass properties, resting poses and collision geometry")
        build.build_asset(folder, visual, request.name, request.mesh.name, request.mass)
    except InputError as error:
        raise InputError(f"{request.mesh}: {error}") from None

    from aric_jax.assets import preview

    preview.write_preview(asset.load_asset(folder), folder / "preview.png")


def _serve(request_json: str, folder: str, level: str) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("aric_jax").setLevel(int(level))
    logging.getLogger("trimesh").setLevel(logging.CRITICAL)
    _log.setLevel(int(level))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    request = _Request.model_validate_json(request_json)
    try:
        _convert(request, Path(folder))
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{request.mesh} could not be imported: {error!r}"
        print(json.dumps(cause))
        sys.exit(_BAD_INPUT)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
