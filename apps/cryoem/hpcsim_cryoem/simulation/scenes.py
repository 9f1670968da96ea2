"""The truth of a simulated movie: its particles, its defocus and how it moves."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.imaging.poses import Reals, angles_of, random_poses

if TYPE_CHECKING:
    from hpcsim_cryoem.simulation.movies import MovieRecipe

_APART = 1.1
"""The least distance of two centres, in diameters."""


@dataclass(frozen=True)
class Scene:
    positions: npt.NDArray[np.int64]
    """Rows of (x, y), in the first frame."""
    angles_deg: Reals
    classes: npt.NDArray[np.int32]
    heights_A: Reals
    """What each particle adds to the defocus."""
    ctf: Reals
    """As a row of `Particles.ctf`."""
    shifts: Reals
    """For each frame, (x, y) in pixels, at its centre."""
    bulge: Reals
    """For x and y, the last frame's further shift: its factors of u, v, u², u v and v², where u and
    v run from -0.5 to 0.5."""
    progress: Reals
    """For each frame, its share of the bulge."""
    key: int
    """Of the noise."""

    def local_shifts(self, u: Reals, v: Reals) -> Reals:
        """Beyond `shifts`: (places, frames, 2)."""
        last = np.stack([u, v, u * u, u * v, v * v], -1) @ self.bulge.T
        return last[:, None] * self.progress[:, None]


def draw_scene(
    recipe: "MovieRecipe", number: int, pixel_A: float, box: int, diameter_px: float, classes: int
) -> Scene:
    random = np.random.default_rng([recipe.seed, number, *b"movie"])
    mean = 1e4 * random.uniform(recipe.defocus_min_um, recipe.defocus_max_um)
    half = 1e4 * random.uniform(0.5, 1) * recipe.astigmatism_um / 2
    ctf = np.array([mean + half, mean - half, random.uniform(0, 180), recipe.phase_shift_deg, 0, 1])
    time = np.linspace(0, 1, recipe.frames)[:, None]
    ways = random.uniform(0, 2 * np.pi) + np.array([0, random.uniform(-2, 2)])
    fast, steady = np.stack([np.cos(ways), np.sin(ways)], -1)
    path = 0.6 * (1 - np.exp(-8 * time)) * fast + 0.5 * time * steady
    path += random.normal(0, 0.01, path.shape)
    bulge = random.normal(0, 0.6, (2, 5)) + random.choice([-1.5, 1.5]) * np.eye(2, 5)
    progress = np.expm1(-2.5 * time[:, 0]) / math.expm1(-2.5)
    key = int(random.integers(1 << 62))
    positions = _scatter(random, recipe, box, diameter_px)
    count = len(positions)
    return Scene(
        positions,
        angles_of(random_poses(random, count)),
        random.integers(classes, size=count, dtype=np.int32),
        1e4 * recipe.defocus_spread_um * random.uniform(-0.5, 0.5, count),
        ctf,
        (path - path[0]) * (recipe.drift_A / pixel_A),
        bulge * (recipe.local_drift_A / pixel_A),
        progress,
        key,
    )


def _scatter(
    random: np.random.Generator, recipe: "MovieRecipe", box: int, diameter_px: float
) -> npt.NDArray[np.int64]:
    """Centres whose boxes lie in the frame, by throwing darts."""
    room = np.array(recipe.frame_shape[::-1]) - box + 1
    wanted = recipe.particles_per_movie
    if wanted is None:
        wanted = max(1, round(room.prod() / (np.pi * diameter_px**2)))
    reach = math.ceil(_APART * diameter_px)
    offsets = np.arange(-reach, reach + 1)
    disc = np.hypot(offsets, offsets[:, None]) < _APART * diameter_px
    taken, found = np.zeros(room + 2 * reach, bool), []
    for x, y in random.integers(room, size=(50 * wanted, 2)).tolist():
        if not taken[x + reach, y + reach]:
            taken[x : x + len(disc), y : y + len(disc)] |= disc
            found.append((x, y))
            if len(found) == wanted:
                break
    if len(found) < (recipe.particles_per_movie or 0):
        raise hpcsim.InputError(
            f"particles_per_movie is {wanted:,}, and only {len(found):,} of {diameter_px:.0f} "
            "pixels across found room: lower it, or raise width_px"
        )
    return np.array(found, np.int64).reshape(-1, 2) + box // 2
