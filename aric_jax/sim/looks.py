"""Draws a skill policy's windows as a camera might show them: on some table, in some light, with shadows and noise."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image, ImageDraw

from aric_jax.sim import render, rotations, scenery, windows
from aric_jax.sim.cast import Cast
from aric_jax.sim.hand import Hand, Snapshot
from aric_jax.sim.mapping import stored
from aric_jax.sim.randomise import Dice, Look, Randomisation, draw_look
from aric_jax.sim.scenery import Scenery
from aric_jax.sim.windows import Images, Window, Windows

_TABLES, _TABLE_SHAPE = 48, (120, 160)
_ARM_CHUNKS = 8
_DEPTH_NOISE, _NOISE = 0.002, 2**15


class Appearance(NamedTuple):
    look: Look
    table: jax.Array
    table_shift: jax.Array  # (2,) in its texels
    table_tint: jax.Array
    shadow: jax.Array  # how dark
    blur: jax.Array


def draw_appearance(dice: Dice, config: Randomisation, bodies: int) -> Appearance:
    look = draw_look(dice, config, scenery.CAST + bodies)
    # The hand is all of one paint, and so is the arm.
    robot = dice.uniform(0.5, 1.4, (2, 1)) * look.tint[:2] ** 0.3
    tint = jnp.vstack(
        [
            jnp.repeat(robot, np.array([len(scenery.ARM), len(scenery.HAND)]), axis=0),
            look.tint[scenery.CAST :] * dice.uniform(1 - 0.8 * config.light, 1),
        ]
    )
    return Appearance(
        look._replace(tint=tint),
        dice.below(_TABLES),
        dice.uniform(-30, 30, (2,)),
        dice.uniform(1 - config.colour / 2, 1 + config.colour / 2, (3,)) * dice.uniform(1 - config.light / 2, 1.15),
        dice.uniform(0, 0.7),
        dice.uniform(0, 0.17),
    )


def _invented_table(random: np.random.Generator) -> Image.Image:
    height, width = _TABLE_SHAPE
    base = np.clip(random.uniform(30, 230) + random.normal(0, 40, 3), 10, 250)
    grain = sum(
        np.asarray(
            Image.fromarray(random.normal(0, 0.06, random.integers(2, cells, 2)).astype(np.float32)).resize(
                (width, height), Image.Resampling.BICUBIC
            )
        )
        for cells in (6, 30, 100)
    )
    picture = Image.fromarray((base * (1 + np.asarray(grain)[..., None])).clip(0, 255).astype(np.uint8)).resize(
        (3 * width, 3 * height)
    )
    for _ in range(random.choice([0, 60, 250, 600])):
        corners = random.uniform(0, 3 * width, 2) + random.normal(0, random.uniform(2, 8), (random.integers(3, 6), 2))
        ImageDraw.Draw(picture).polygon(
            corners.ravel().tolist(), tuple(int(each) for each in (base + random.uniform(0, 255, 3)) / 2)
        )
    return picture.reduce(3)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Painter:
    coarse: Scenery
    fine: Scenery
    finest: Scenery | None
    tables: jax.Array  # (tables, height, width) packed colours, over the whole frame
    noise: jax.Array  # (4, samples) standard normal; cutting from it is quicker than drawing anew
    ends: jax.Array  # (bodies, 2, 3) the middles of each body's base and top, in its frame
    radii: jax.Array
    view: Windows = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, hand: Hand, cast: Cast, view: Windows, seen_tables: Sequence[np.ndarray] = ()) -> Self:
        """A third of the tables are the pictures that are given, and the others invented."""
        random = np.random.default_rng(0)
        pictures = [_invented_table(random) for _ in range(_TABLES)]
        for index in range(_TABLES // 3 * bool(seen_tables)):
            picture = Image.fromarray(seen_tables[index % len(seen_tables)][:, :: 1 - 2 * (index % 3 == 2)])
            pictures[index] = picture.resize(_TABLE_SHAPE[::-1], Image.Resampling.BOX)
        tables = render.pack_colour(jnp.moveaxis(jnp.asarray(np.array(pictures)), -1, 0))
        coarse = Scenery.of(hand, cast, 0.85 * view.wide_pixel)
        fine = Scenery.of(hand, cast, 0.95 * view.close_pixel, scenery.HAND)
        return cls(
            coarse,
            fine,
            Scenery.of(hand, cast, 0.95 * view.detail_pixel, scenery.TIPS) if view.detail_pixel else None,
            tables,
            jnp.float32(random.normal(size=(4, _NOISE + np.prod(windows.WIDE)))),
            jnp.asarray(cast.ends),
            jnp.asarray(cast.radii),
            view,
        )

    def __call__(self, now: Snapshot, felt: jax.Array, style: Appearance, key: jax.Array) -> Images:
        """`felt` is the hand as the robot reports it, which may be later than the moment that is shown."""
        key = jax.random.key_data(key)
        true, light, tint = style.look.camera(self.view.camera), style.look.light, style.look.tint
        wide, close = self.view.wide, self.view.close(felt)
        far = self.coarse.draw(now, wide.camera(true), windows.WIDE, None, light, tint, _ARM_CHUNKS)
        near = self.fine.draw(now, close.camera(true), windows.CLOSE, None, light, tint)
        # The arm stands further back, where its coarser surfels are enough.
        arm = self.coarse.draw(now, close.camera(true), windows.CLOSE, scenery.ARM[:3], light, tint, _ARM_CHUNKS)
        shown = near.segmentation > 0
        near = jax.tree.map(
            lambda own, behind: jnp.where(shown.reshape(shown.shape + (1,) * (own.ndim - 2)), own, behind), near, arm
        )
        (wide_rgb, _), (close_rgb, depth) = (
            self._finished(frame, window, true, now, style, key[index])
            for index, (frame, window) in enumerate([(far, wide), (near, close)])
        )
        if self.finest is None:
            return Images(wide_rgb, close_rgb, depth, None)
        window, shape = self.view.all(felt)[2]
        frame = self.finest.draw(now, window.camera(true), shape, None, light, tint)
        return Images(wide_rgb, close_rgb, depth, self._finished(frame, window, true, now, style, key[0] ^ key[1])[0])

    def _finished(
        self,
        frame: render.Frame,
        window: Window,
        true: render.Pinhole,
        now: Snapshot,
        style: Appearance,
        seed: jax.Array,
    ) -> tuple[jax.Array, jax.Array]:
        """Adds the table, shadows, blur and noise. Pixels are kept flat and channels apart, so that it vectorises."""
        (height, width), (frame, camera, window) = frame.depth.shape, stored((frame, window.camera(true), window))
        rays, raised = camera.rays((height, width)), frame.segmentation.ravel() > 0
        depth = stored(jnp.where(raised, frame.depth.ravel(), camera.position[2] / jnp.maximum(-rays[2], 0.05)))
        scale = _TABLE_SHAPE[1] / self.view.lens.w
        (rows, columns) = np.indices((height, width), np.float32).reshape(2, -1)
        column, row = (
            size
            - 1
            - jnp.abs(
                jnp.abs((window.corner[i] + window.step * pixels) * scale + style.table_shift[i]).astype(jnp.int32)
                - (size - 1)
            )
            for i, (pixels, size) in enumerate(zip((columns, rows), _TABLE_SHAPE[::-1], strict=True))
        )
        table = stored(
            render.take(
                self.tables.ravel(),
                stored((style.table * _TABLE_SHAPE[0] + row.clip(0)) * _TABLE_SHAPE[1] + column.clip(0)),
            )
        )

        # Each body casts the shadow of a capsule. Objects lie only in those of the hand and the arm.
        slant = style.look.light.direction[:2] / style.look.light.direction[2]
        wrist, elbow = now.hand[:3] + np.array([0, 0, 0.36]), jnp.asarray(self.coarse.hand.elbow_guess)
        ends = jnp.stack(rotations.place(now.poses, self.ends.transpose(2, 0, 1)), axis=-1)
        ends = jnp.concatenate([jnp.array([[now.hand[:3] + np.array([0, 0, 0.1]), wrist], [wrist, elbow]]), ends])
        ends, radii = ends[..., :2] - ends[..., 2:] * slant, jnp.append(jnp.full(2, 0.05), self.radii)
        starts, lines = ends[:, 0], ends[:, 1] - ends[:, 0]
        starts, lines, reach, slant = stored((starts, lines, 1 / ((lines**2).sum(axis=1) + 1e-9), slant))
        x, y, z = (camera.position[i] + depth * rays[i] for i in range(3))
        dark = jnp.zeros_like(raised)
        for index in range(len(radii)):
            dx, dy, line = x - z * slant[0] - starts[index, 0], y - z * slant[1] - starts[index, 1], lines[index]
            share = jnp.clip((dx * line[0] + dy * line[1]) * reach[index], 0, 1)
            dark |= ((dx - share * line[0]) ** 2 + (dy - share * line[1]) ** 2 < radii[index] ** 2) & (
                ~raised | (index < 2)
            )
        shade, own = stored(((1 - style.shadow * dark) / 255, frame.rgb.reshape(-1, 3).T))
        rgb = jnp.stack(
            [jnp.where(raised, own[i], (table >> 8 * i & 255) * style.table_tint[i]) * shade for i in range(3)]
        )
        padded = stored(jnp.pad(stored(rgb), [(0, 0), (width, width)], mode="edge"))
        sharp, *beside = (padded[:, width + shift :][:, : height * width] for shift in (0, 1, -1, width, -width))
        noise = jax.lax.dynamic_slice_in_dim(self.noise, seed % _NOISE, height * width, axis=1)
        rgb = stored((sharp + style.blur * (sum(beside) - 4 * sharp) + 0.008 * noise[:3]).clip(0, 1))
        holes = (jnp.abs(jnp.roll(depth, 1) - depth) > 0.03) & (noise[0] < 0)
        depth = jnp.where(holes, 0, depth + _DEPTH_NOISE * noise[3])
        return rgb.T.reshape(height, width, 3), depth.reshape(height, width)
