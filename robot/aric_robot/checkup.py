"""`aric doctor`: checks the installation and a cell's devices. It moves nothing, and starts no program."""

import contextlib
import dataclasses
import importlib
import importlib.metadata
import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Literal

from aric_jax.formats.errors import InputError, require_extra
from aric_jax.formats.files import PathLike, cache_folder
from aric_perception.requirements import require_perception
from aric_robot import EXTRA_MODULES
from aric_robot.faults import RobotFault

if TYPE_CHECKING:
    import numpy as np

    from aric_robot.lab import Lab


@dataclasses.dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "note", "fault"]
    detail: str
    """For a note or a fault, it says what to do."""


@dataclasses.dataclass(frozen=True)
class Checkup:
    ok: bool
    findings: list[Finding]


class _Note(Exception):
    """Something that a user may want to change, but need not."""


def _finding(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, "ok", check())
    except _Note as note:
        return Finding(name, "note", str(note))
    except (InputError, RobotFault) as error:
        return Finding(name, "fault", str(error))
    except Exception as error:
        return Finding(name, "fault", f"{error!r}. If a library is at fault, install aric again in a new environment.")


def doctor(cell: PathLike | None = None) -> Checkup:
    checks = {"python": _python, "cache": _cache, "accelerator": _accelerator, "mujoco": _mujoco, "video": _video}
    findings = [_finding(name, check) for name, check in checks.items()]
    findings.append(_finding("perception extra", _perception_extra))
    findings.append(_finding("robot extra", lambda: _robot_extra(needed=cell is not None)))
    if cell is not None and findings[-1].status == "ok":
        findings += _cell_findings(cell)
    return Checkup(all(finding.status != "fault" for finding in findings), findings)


def _python() -> str:
    return f"aric {importlib.metadata.version('aric')} on Python {platform.python_version()}, {platform.machine()}"


def _cache() -> str:
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_folder()).close()
    except OSError as error:
        raise InputError(f"{cache_folder()} cannot be written ({error}). Set ARIC_CACHE to another folder.") from None
    if (free := shutil.disk_usage(cache_folder()).free) < 1e9:
        raise _Note(f"{cache_folder()} has only {free / 1e6:.0f} MB free. Make room, or set ARIC_CACHE.")
    return str(cache_folder())


def _accelerator() -> str:
    import jax

    devices = jax.devices()
    if int(jax.jit(lambda values: values @ values)(jax.numpy.arange(4.0))) != 14:
        raise InputError("JAX computes wrong results on this device. Check its driver.")
    if devices[0].platform == "cpu" and shutil.which("nvidia-smi"):
        raise _Note("NVIDIA's tools are installed, but JAX uses the CPU. If there is a GPU: pip install '.[cuda]'")
    return f"JAX {jax.__version__} on {len(devices)} x {devices[0].device_kind}"


def _mujoco() -> str:
    import mujoco

    model = mujoco.MjModel.from_xml_string(
        '<mujoco><worldbody><body><freejoint/><geom size="1"/></body></worldbody></mujoco>'
    )
    mujoco.mj_step(model, mujoco.MjData(model))
    importlib.import_module("mujoco.mjx")
    return f"MuJoCo {mujoco.mj_versionString()}, with MJX"


def _video() -> str:
    import imageio_ffmpeg

    return f"FFmpeg {imageio_ffmpeg.get_ffmpeg_version()}"


def _perception_extra() -> str:
    try:
        require_perception()
    except InputError as error:
        raise _Note(f"To reconstruct objects: {error}") from None
    from aric_perception.devices import device

    return f"PyTorch {importlib.metadata.version('torch')} on {device().type}, with Open3D"


def _robot_extra(needed: bool) -> str:
    try:
        require_extra("robot", *EXTRA_MODULES)
    except InputError as error:
        raise error if needed else _Note(f"To run a robot, real or virtual, {error}") from None
    cv2, *_ = (importlib.import_module(name) for name in EXTRA_MODULES)
    if not hasattr(cv2, "calibrateHandEye"):
        raise InputError(f"OpenCV {cv2.__version__} cannot calibrate. Run: pip install -U opencv-python-headless")
    return f"ur_rtde {importlib.metadata.version('ur_rtde')}, OpenCV {cv2.__version__}"


def _cell_findings(cell: PathLike) -> Iterator[Finding]:
    from aric_robot.lab import open_lab

    with contextlib.ExitStack() as stack:
        try:
            lab = stack.enter_context(open_lab(cell))
        except InputError as error:
            yield Finding("cell file", "fault", str(error))
            return
        devices = _Devices(lab)
        yield _finding("cell file", devices.settings)
        yield _finding("arm", devices.arm)
        yield _finding("gripper", devices.gripper)
        for name in lab.cell.cameras:
            yield _finding(f"camera {name}", lambda name=name: devices.camera(name))  # type: ignore[misc]


class _Devices:
    def __init__(self, lab: "Lab"):
        self._lab, self._cell = lab, lab.cell
        self._joints: np.ndarray | None = None

    def settings(self) -> str:
        from aric_robot.safety.envelope import Envelope

        Envelope(self._cell).check_hand_is_known()
        if any(camera.mount == "fixed" for camera in self._cell.cameras.values()):
            self._cell.check_view()
        return str(self._lab.path)

    def arm(self) -> str:
        from aric_robot.drivers.ur import UrArm, ask_dashboard
        from aric_robot.safety.body import Body
        from aric_robot.safety.envelope import Envelope

        with contextlib.closing(UrArm(self._lab.address)) as arm:
            self._joints = arm.state().joints
            arm.check_ready()
        try:
            version, model, remote = ask_dashboard(
                self._lab.address, "PolyscopeVersion", "get robot model", "is in remote control"
            )
        except OSError as error:
            raise RobotFault(f"its dashboard does not answer ({error}). Enable it under Settings, Security.") from None
        if not model.startswith("UR5"):
            raise RobotFault(f"it says that it is a {model}; aric knows only the UR5e.")
        if remote != "true":
            raise RobotFault("it is in Local mode. Switch to Remote Control, at the top right of the pendant.")
        if self._cell.knows_table:
            try:
                Envelope(self._cell).check_pose(Body(self._cell, [0]), self._joints)
            except RobotFault as error:
                raise _Note(f"Where it stands now, {error} Guide it to above the workspace.") from None
        return f"{model}, {version}, in Remote Control"

    def gripper(self) -> str:
        from aric_robot.drivers.robotiq import Robotiq

        with contextlib.closing(Robotiq(self._lab.address, self._cell.robot.gripper_counts)) as gripper:
            if not gripper.is_active():
                return "it answers, and will be activated once you agree"
            return f"active, and {1000 * gripper.state().width:.0f} mm open"

    def camera(self, name: str) -> str:
        import numpy as np

        from aric_jax.formats import transforms
        from aric_jax.sim import kinematics
        from aric_robot.calibration.bump import TablePicture
        from aric_robot.safety.body import Body
        from aric_robot.sight import robot_mask, survey

        cell, camera = self._cell, self._cell.cameras[name]
        with self._lab.camera(name) as eye:
            _, shot = eye.read(), eye.read()
        if shot.rgb.mean() < 15:
            raise RobotFault("its picture is black. Take off the cap, or turn on the light.")
        if not camera.is_calibrated:
            raise RobotFault(f"it works, but is not calibrated. Run `aric calibrate --camera={name}`.")
        summary = f"{camera.lens.w}x{camera.lens.h}" + (", with depth" if camera.depth else "")
        if self._joints is None or not cell.knows_table:
            raise _Note(f"{summary}. Whether it has moved cannot be told until the arm and the table are known.")
        pose = camera.pose(kinematics.forward(self._joints))
        robot = robot_mask(Body(cell, [0, 0.07, 0.14]), self._joints, transforms.inverse(pose), camera.lens, shot.depth)
        table_from_camera = transforms.inverse(cell.world_from_table) @ pose
        aim = table_from_camera[:2, 3] - table_from_camera[:2, 2] * table_from_camera[2, 3] / min(
            table_from_camera[2, 2], -1e-6
        )
        if robot.mean() > 0.4 or np.any(np.abs(aim) > np.divide(cell.workspace.size, 2) + 0.1):
            return f"{summary}; from where the arm stands, it sees too little of the workspace to tell if it has moved"
        sight = survey(shot, cell, name, table_from_camera, robot)
        self._lab.bump_check(name)(TablePicture.of(shot.rgb, sight.mask | robot, camera.lens, pose, cell))
        return f"{summary}; no sign that it has moved"
