"""A made-up molecule: unequal lobes of coiled chains, with no symmetry or mirror of its own."""

import numpy as np

from hpcsim_cryoem.imaging.poses import Reals, random_poses
from hpcsim_cryoem.imaging.symmetry import point_group
from hpcsim_cryoem.simulation.points import Volume, blur_points

FILL = 0.75
"""The phantom's diameter over the box's width, by default: a ribosome's in a box of 325 Å."""

# Centre and radius, in the molecule's radius: a large and a small subunit, a head, and three knobs
# at the corners of a scalene figure, which tell the hand even at low resolution.
_LOBES = np.array([
    [-0.25, -0.08, -0.05, 0.56],
    [0.42, -0.14, -0.12, 0.38],
    [0.36, 0.42, 0.16, 0.27],
    [-0.32, 0.22, 0.62, 0.22],
    [-0.30, 0.66, -0.30, 0.17],
    [0.22, -0.62, 0.40, 0.15],
])  # fmt: skip
_DOMAINS, _RODS_A_DOMAIN, _POINTS = 56, 5, 150_000


def phantom_points(diameter_A: float, seed: int = 0, symmetry: str = "C1") -> Reals:
    """About 150,000 points in Å. The lobes are fixed, and the seed draws what fills them."""
    random, group = np.random.default_rng([seed, *b"phantom"]), point_group(symmetry)
    domains = max(_DOMAINS // len(group), 2 * len(_LOBES))
    odds = _LOBES[:, 3] ** 2
    lobes = _LOBES[
        np.searchsorted(np.cumsum(odds) / odds.sum(), (np.arange(domains) + 0.5) / domains)
    ]
    depths = lobes[:, 3:] * random.random((domains, 1)) ** (1 / 6)
    centres = (lobes[:, :3] + depths * random_poses(random, domains)[:, 2]).repeat(
        _RODS_A_DOMAIN, 0
    )
    centres += random.normal(0, 0.04, centres.shape)
    # Each rod is a right-handed coil, roughened by the scatter of its atoms.
    rods = len(centres)
    along = random.uniform(-1, 1, (rods, _POINTS // (rods * len(group))))
    along *= random.uniform(0.08, 0.2, (rods, 1))
    turn, girth = 2 * np.pi * along / 0.2, random.uniform(0.02, 0.05, (rods, 1))
    coils = np.stack([girth * np.cos(turn), girth * np.sin(turn), along], -1)
    coils += random.normal(0, 0.028, coils.shape)
    points = (centres[:, None] + coils @ random_poses(random, rods)).reshape(-1, 3)
    if len(group) > 1:
        # Subunits shrink and move off the axes, or their copies would merge into a smooth ball.
        points = points * 1.2 * len(group) ** (-1 / 3) + [0.42, 0.2, 0.28]
    points = (points @ group).reshape(-1, 3)
    points -= points.mean(0)
    return points * (diameter_A / 2 / np.linalg.norm(points, axis=1).max())


def phantom(
    box: int, pixel_A: float, seed: int = 0, symmetry: str = "C1", b_factor_A2: float = 100
) -> Volume:
    """A map of `phantom_points` that spans `FILL` of the box."""
    points = phantom_points(FILL * box * pixel_A, seed, symmetry)
    return blur_points(points, box, pixel_A, b_factor_A2)
