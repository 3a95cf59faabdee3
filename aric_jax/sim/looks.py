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
from aric_jax.sim.randomise import Dice, Look, Randomisation, draw_look
from aric_jax.sim.scenery import Scenery
from aric_jax.sim.windows import Images, Window, Windows

_TABLES, _TABLE_SHAPE = 48, (120, 160)
_DEPTH_NOISE, _HOLES = 0.002, 0.5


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
        [jnp.repeat(robot, np.array([len(scenery.ARM), len(scenery.HAND)]), axis=0), look.tint[scenery.CAST :]]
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
    tables: jax.Array  # (tables, height, width) packed colours, over the whole frame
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
        coarse, fine = (
            Scenery.of(hand, cast, 0.8 * view.wide_pixel),
            Scenery.of(hand, cast, 0.95 * view.close_pixel, scenery.HAND),
        )
        return cls(coarse, fine, tables, jnp.asarray(cast.ends), jnp.asarray(cast.radii), view)

    def __call__(self, now: Snapshot, felt: jax.Array, style: Appearance, key: jax.Array) -> Images:
        """`felt` is the hand as the robot reports it, which may be later than the moment that is shown."""
        true, light, tint = style.look.camera(self.view.camera), style.look.light, style.look.tint
        wide, close = self.view.wide, self.view.close(felt)
        far = self.coarse.draw(now, wide.camera(true), windows.WIDE, None, light, tint)
        near = self.fine.draw(now, close.camera(true), windows.CLOSE, None, light, tint)
        # The arm stands further back, where its coarser surfels are enough.
        arm = self.coarse.draw(now, close.camera(true), windows.CLOSE, scenery.ARM[:3], light, tint)
        shown = near.segmentation > 0
        near = jax.tree.map(
            lambda own, behind: jnp.where(shown.reshape(shown.shape + (1,) * (own.ndim - 2)), own, behind), near, arm
        )
        noise = jax.random.bits(key, (2, *np.maximum(windows.WIDE, windows.CLOSE)))
        (wide_rgb, _), (close_rgb, depth) = (
            self._finished(frame, window, true, now, style, bits)
            for frame, window, bits in zip((far, near), (wide, close), noise, strict=True)
        )
        return Images(wide_rgb, close_rgb, depth)

    def _finished(
        self,
        frame: render.Frame,
        window: Window,
        true: render.Pinhole,
        now: Snapshot,
        style: Appearance,
        bits: jax.Array,
    ) -> tuple[jax.Array, jax.Array]:
        shape, camera, raised = frame.depth.shape, window.camera(true), frame.segmentation > 0
        rays = [each.reshape(shape) for each in camera.rays((shape[0], shape[1]))]
        depth = jnp.where(raised, frame.depth, camera.position[2] / jnp.maximum(-rays[2], 0.05))
        texels = window.places((shape[0], shape[1])) * _TABLE_SHAPE[1] / self.view.lens.w + style.table_shift
        column, row = (
            size - 1 - jnp.abs(jnp.abs(texels[..., i]).astype(jnp.int32) - (size - 1))
            for i, size in enumerate(_TABLE_SHAPE[::-1])
        )
        table = render.unpack_colour(self.tables[style.table, row, column]) * style.table_tint

        # Each body casts the shadow of a capsule. Objects lie only in those of the hand and the arm.
        slant = style.look.light.direction[:2] / style.look.light.direction[2]
        x, y, z = (camera.position[i] + depth * rays[i] for i in range(3))
        x, y = x - z * slant[0], y - z * slant[1]
        wrist, arm = now.hand[:3] + np.array([0, 0, 0.36]), jnp.asarray(self.coarse.hand.elbow_guess)
        ends = jnp.stack(rotations.place(now.poses, self.ends.transpose(2, 0, 1)), axis=-1)
        ends = jnp.concatenate([jnp.array([[now.hand[:3] + np.array([0, 0, 0.1]), wrist], [wrist, arm]]), ends])
        ends, radii = ends[..., :2] - ends[..., 2:] * slant, jnp.append(jnp.full(2, 0.05), self.radii)
        dark = jnp.zeros(shape, bool)
        for index, ((start, end), radius) in enumerate(zip(ends, radii, strict=True)):
            line, dx, dy = end - start, x - start[0], y - start[1]
            share = jnp.clip((dx * line[0] + dy * line[1]) / ((line * line).sum() + 1e-9), 0, 1)
            dark |= ((dx - share * line[0]) ** 2 + (dy - share * line[1]) ** 2 < radius**2) & (~raised | (index < 2))
        noise = jax.lax.bitcast_convert_type(bits[: shape[0], : shape[1]], jnp.uint8) / 127.5 - 1
        rgb = jnp.where(raised[..., None], frame.rgb, table) * (1 - style.shadow * dark)[..., None] / 255
        padded = jnp.pad(rgb, [(1, 1), (1, 1), (0, 0)], mode="edge")
        rgb += style.blur * (padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2] - 4 * rgb)
        edge = jnp.abs(jnp.diff(depth, axis=1, append=depth[:, -1:])) > 0.03
        depth = jnp.where(edge & (noise[..., 0] < 2 * _HOLES - 1), 0, depth + 1.7 * _DEPTH_NOISE * noise[..., 3])
        return (rgb + 0.012 * noise[..., :3]).clip(0, 1), depth
