"""The two independent half sets of a refinement."""

import numpy as np
import numpy.typing as npt

from hpcsim_cryoem.formats.particles import Particles


def draw_halves(count: int, seed: int) -> npt.NDArray[np.int32]:
    """1 or 2 for each row. Each pair of rows has one of both, so the halves are of equal size."""
    first = np.random.default_rng([seed, *b"halves"]).random((count + 1) // 2) < 0.5
    return 1 + np.stack([first, ~first], -1).ravel()[:count].astype(np.int32)


def half_sets(particles: Particles, seed: int) -> npt.NDArray[np.int32]:
    """The file's own rlnRandomSubset, or else those of `draw_halves`."""
    if particles.half is None:
        return draw_halves(len(particles), seed)
    return np.asarray(particles.half, np.int32)
