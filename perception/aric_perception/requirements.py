"""Says what is missing, before perception's libraries are imported."""

import importlib

from aric_jax.formats.errors import InputError, require_extra

SYSTEM_PACKAGES = "libegl1 libgl1 libusb-1.0-0"


def require_perception() -> None:
    require_extra("perception", "torch", "open3d", "transformers", "cv2", "av", "pyarrow")
    try:
        importlib.import_module("open3d")
    except (ImportError, OSError) as error:
        raise InputError(
            f"Open3D lacks a system library ({error}). On Debian or Ubuntu: apt-get install {SYSTEM_PACKAGES}"
        ) from None
