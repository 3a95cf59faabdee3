"""MP4 files, written a frame at a time."""

import contextlib
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, cast

import imageio_ffmpeg
import numpy as np
import numpy.typing as npt


@contextlib.contextmanager
def video_writer(
    path: Path, size: tuple[int, int], rate: float, quality: int = 24
) -> Iterator[Callable[[npt.ArrayLike], None]]:
    """Yields a function that adds an RGB frame. FFmpeg finishes the file even if this process is killed."""
    source = f"-f rawvideo -pix_fmt rgb24 -s {size[0]}x{size[1]} -r {rate} -i -"
    coding = (
        f"-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -pix_fmt yuv420p -c:v libx264 -preset superfast -crf {quality} -threads 1"
    )
    command = [imageio_ffmpeg.get_ffmpeg_exe(), *f"-y -v error {source} {coding}".split(), f"file:{path}"]
    # imageio's own writer forks, which is not safe once JAX has started its threads.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as encoder:

        def add(frame: npt.ArrayLike) -> None:
            cast(IO[bytes], encoder.stdin).write(np.asarray(frame, np.uint8).tobytes())

        yield add
    if encoder.returncode:
        raise OSError(f"FFmpeg could not write {path}.")
