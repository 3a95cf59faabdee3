"""The throughput peer: `mujoco.batch` for physics, and MuJoCo's OpenGL renderer on decimated meshes."""

import atexit
import os
from collections.abc import Sequence

import mujoco
import numpy as np

from aric_benchmarks import plain_scene
from aric_jax.assets.surface import Surface, decimate
from aric_jax.formats.asset import Asset
from aric_jax.formats.errors import InputError
from aric_jax.sim.catalogue import body_visual
from aric_jax.sim.engine import Objects
from aric_jax.sim.pusher import Rod

FACES = 300
SETTLE_SECONDS = 0.2

_TEXTURE_SIDE = 128


def gl_context(side: int) -> object:
    """Uses OSMesa, unless `MUJOCO_GL=egl` asks for a GPU."""
    os.environ.setdefault("PYOPENGL_PLATFORM", os.environ.get("MUJOCO_GL", "osmesa"))
    try:
        if os.environ["PYOPENGL_PLATFORM"] == "egl":
            from mujoco.egl import GLContext
        else:
            from mujoco.osmesa import GLContext
        context = GLContext(side, side)
    except (ImportError, AttributeError, RuntimeError) as error:
        raise InputError(f"the peer needs OpenGL ({error}). On Debian: apt install libosmesa6") from None
    context.make_current()
    atexit.register(context.free)  # later than this, PyOpenGL is already gone
    return context


class OpenGlPeer:
    """Draws colour and depth in one pass for each push, which is all that a top view needs."""

    def __init__(self, assets: Sequence[Asset], rod: Rod, objects: Objects, timestep: float, side: int):
        self._gl = gl_context(side)
        self._groups = []
        for index, asset in enumerate(assets):
            mine = plain_scene.select(objects, np.asarray(objects.asset[:, 0] == index))
            physics = plain_scene.compile_plain(plain_scene.plain_spec([asset], rod, timestep))
            self._groups.append(
                (mine, plain_scene.PlainBatch(physics, len(mine.pose), SETTLE_SECONDS), _Camera(asset, side))
            )

    def run(self) -> np.ndarray:
        """Returns the frames' colours."""
        return np.stack([camera.draw(pose)[0] for mine, sims, camera in self._groups for pose in sims.push(mine)[:, 0]])


class _Camera:
    def __init__(self, asset: Asset, side: int):
        visual = body_visual(asset)
        vertices, faces = decimate(Surface(visual.vertices, visual.faces), FACES)
        corners = visual.vertices[visual.faces].reshape(-1, 3)
        nearest = np.array([np.argmin(((corners - vertex) ** 2).sum(axis=1)) for vertex in vertices])
        stride = max(len(visual.texture) // _TEXTURE_SIDE, 1)
        image = visual.texture[::-stride, ::stride]

        spec = mujoco.MjSpec()
        spec.visual.quality.offsamples, spec.visual.quality.shadowsize = 0, 0
        spec.visual.global_.offwidth = spec.visual.global_.offheight = side
        texture = spec.add_texture(
            name="t", type=mujoco.mjtTexture.mjTEXTURE_2D, width=image.shape[1], height=len(image), nchannel=3
        )
        texture.data = image.tobytes()
        spec.add_material(name="m").textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "t"
        uv = visual.uv.reshape(-1, 2)[nearest]
        spec.add_mesh(
            name="v", uservert=vertices.ravel(), userface=faces.ravel(), usertexcoord=uv.ravel()
        ).inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
        spec.worldbody.add_camera(pos=[0, 0, 0.75], fovy=38.2)
        spec.worldbody.add_body(mocap=True).add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="v", material="m")
        self._model = spec.compile()
        self._data, self._scene = mujoco.MjData(self._model), mujoco.MjvScene(self._model, 4)
        self._context = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_50)
        self._camera, self._options = mujoco.MjvCamera(), mujoco.MjvOption()
        self._camera.type, self._camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
        self._viewport, self._side = mujoco.MjrRect(0, 0, side, side), side

    def draw(self, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        model, data = self._model, self._data
        data.mocap_pos[0], data.mocap_quat[0] = pose[:3] - [0.1, 0, 0], pose[3:]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_camlight(model, data)
        mujoco.mjv_updateScene(model, data, self._options, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        mujoco.mjr_render(self._viewport, self._scene, self._context)
        rgb, depth = np.empty((self._side, self._side, 3), np.uint8), np.empty((self._side, self._side), np.float32)
        mujoco.mjr_readPixels(rgb, depth, self._viewport, self._context)
        return rgb, depth
