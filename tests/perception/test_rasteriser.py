import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from aric_perception.geometry.rasteriser import CUTOFF, LEAST_FACING, LEAST_LIGHT, MOST_ALPHA, Splats, rasterise

SIDE = 20
FOCAL, CENTRE = torch.tensor([30.0, 28.0]).double(), torch.tensor([9.2, 10.1]).double()


def random_splats(seed, count=150):
    random = np.random.default_rng(seed)
    fields = (
        random.uniform([-0.4, -0.4, 0.8], [0.4, 0.4, 1.3], (count, 3)),
        Rotation.random(count, rng=random).as_matrix(),
        random.uniform(0.02, 0.08, (count, 2)),
        random.uniform(0.3, 1, count),
        random.uniform(0, 1, (count, 3)),
    )
    return Splats(*(torch.tensor(field, requires_grad=True) for field in fields))


def plain(splats):
    """Every ray against every surfel, blended front to back."""
    rows, columns = torch.meshgrid(torch.arange(SIDE), torch.arange(SIDE), indexing="ij")
    rays = torch.stack([(columns - CENTRE[0]) / FOCAL[0], (rows - CENTRE[1]) / FOCAL[1], torch.ones(SIDE, SIDE)], -1)
    normal = splats.axes[:, 2]
    depth = (normal * splats.centre).sum(-1) / (rays @ normal.T)
    offset = rays[:, :, None] * depth[..., None] - splats.centre
    squared = ((torch.einsum("hwnd,ntd->hwnt", offset, splats.axes[:, :2]) / splats.scale) ** 2).sum(-1)
    facing = -(normal * splats.centre).sum(-1) / splats.centre.norm(dim=1) > LEAST_FACING
    alpha = (splats.opacity * torch.exp(-squared / 2)).clamp_max(MOST_ALPHA) * (squared < CUTOFF**2) * facing
    values = torch.cat([each.expand(SIDE, SIDE, -1, -1) for each in (splats.colour, normal, depth[..., None])], -1)
    values = torch.cat([values, torch.ones_like(values[..., :1])], -1)
    image, light = 0, torch.ones(SIDE, SIDE).double()
    for index in depth.argsort(dim=-1).unbind(-1):
        own = alpha[rows, columns, index]
        image = image + (own * light * (light > LEAST_LIGHT))[..., None] * values[rows, columns, index]
        light = light * (1 - own)
    return image


@pytest.mark.parametrize("seed", range(3))
def test_images_and_gradients_match_a_plain_reference(seed):
    splats = random_splats(seed)
    drawn = rasterise(splats, FOCAL, CENTRE, SIDE)
    ours = torch.cat([drawn.colour, drawn.normal, drawn.depth[..., None], drawn.alpha[..., None]], -1)
    theirs = plain(splats)
    assert theirs[..., -1].mean() > 0.2
    torch.testing.assert_close(ours, theirs, atol=1e-7, rtol=1e-6)
    weights = torch.tensor(np.random.default_rng(seed).normal(size=ours.shape))
    for a, b in zip(*(torch.autograd.grad((image * weights).sum(), splats) for image in (ours, theirs)), strict=True):
        assert b.abs().max() > 0.01
        torch.testing.assert_close(a, b, atol=1e-5, rtol=1e-5)


def test_surfels_behind_the_camera_draw_nothing():
    splats = random_splats(0)
    assert not rasterise(splats._replace(centre=-splats.centre), FOCAL, CENTRE, SIDE).alpha.any()
