"""Joins the processes of one run through `jax.distributed`, and sees that none waits for one that has gone."""

import atexit
import contextlib
import logging
import os
import sys
from collections.abc import Iterator
from typing import Any

import jax

from aric_jax.formats.errors import InputError
from aric_jax.learn.devices import Devices

_HEARTBEAT_SECONDS = _SHUTDOWN_SECONDS = 40
_BY_HAND = ("JAX_COORDINATOR_ADDRESS", "ARIC_PROCESSES", "ARIC_PROCESS")
_LOST = "lost contact with another process of this run. Run the same command again to resume from the last checkpoint."
_OF_CONTACT = ("gloo", "nccl", "coordination", "barrier", "heartbeat", "deadline_exceeded", "connection")

_log = logging.getLogger(__name__)


def _launch() -> dict[str, Any] | None:
    """Returns the arguments of `jax.distributed.initialize`, if this process is one of several."""
    variables = os.environ
    if variables.get("ARIC_PROCESSES") == "auto":
        return {}
    if "ARIC_PROCESSES" in variables:
        address, count, number = (variables.get(name, "") for name in _BY_HAND)
        if not (":" in address and count.isdecimal() and number.isdecimal() and int(number) < int(count)):
            raise InputError(
                "to start several processes by hand, set JAX_COORDINATOR_ADDRESS to the first one's HOST:PORT, "
                "ARIC_PROCESSES to their count, and ARIC_PROCESS to each one's number, from 0."
            )
        return {"num_processes": int(count), "process_id": int(number), "cluster_detection_method": "deactivate"}
    # SLURM_NTASKS is also set in a batch script, where this is the only process.
    if (tasks := int(variables.get("SLURM_STEP_NUM_TASKS", 1))) == 1:
        return None
    # JAX would give a task one GPU, even if it has its node to itself.
    gpus = int(variables.get("SLURM_GPUS_ON_NODE", 0)) * (tasks == int(variables.get("SLURM_STEP_NUM_NODES", 0)))
    return {"cluster_detection_method": "slurm", "local_device_ids": list(range(gpus)) or None}


def join() -> Devices:
    """Returns the devices of all processes of the run. With several, nothing may have used JAX before this."""
    if not jax.distributed.is_initialized() and (arguments := _launch()) is not None:
        jax.config.update("jax_enable_preemption_service", False)  # training handles SIGTERM itself
        jax.distributed.initialize(
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS, shutdown_timeout_seconds=_SHUTDOWN_SECONDS, **arguments
        )
    devices = Devices.all()
    if jax.local_device_count() * devices.hosts != devices.count:
        raise InputError("every process of a run must have the same number of devices.")
    if not devices.leads:
        logging.getLogger("aric_jax").setLevel(logging.ERROR)
    devices.anyone(False)  # the first exchange has a short time-out, so it comes before anything slow
    return devices


def _leave() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(1)


@contextlib.contextmanager
def failures_told(devices: Devices) -> Iterator[None]:
    """After an error, Python ends without JAX's wait for the other processes, which then fail in turn."""
    try:
        yield
    except Exception as error:
        if devices.hosts == 1:
            raise
        atexit.register(_leave)
        if not isinstance(error, InputError) and any(word in str(error).lower() for word in _OF_CONTACT):
            raise InputError(f"{_LOST} ({str(error).splitlines()[0][:200]})") from None
        raise
