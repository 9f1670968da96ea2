"""The likeliest motion of all patches together: a shift for each frame, and a smooth bulge.

No patch of a frame is aligned by itself, for which it may have too few electrons. Newton's method
moves all the parameters at once, from coarse terms to fine ones.
"""

from dataclasses import dataclass

import numpy as np

from hpcsim_cryoem.formats.motion import Motion, Tracks
from hpcsim_cryoem.imaging.poses import Reals
from hpcsim_cryoem.motion.coarse import coarse_shifts
from hpcsim_cryoem.motion.patches import FINEST, Patches
from hpcsim_cryoem.motion.reduced import Reduced

_LEVELS = (0.3, 0.55, 1)
"""Of the finest frequency."""
_ROUNDS = 6
"""At most, in a level."""
_BULGE_A = 10
"""The prior's deviation, for each coefficient of the bulge over the whole movie."""
_BY_CHANCE = 12
"""An agreement for each parameter of an axis. Fits to pure noise reach up to 7."""
_UNALIGNED_A = 10
"""The error that is given where the frames agree no better: a usual drift."""
_LEAST_PATCH = 24
_USUAL_PATCHES = 5
_IN_TIME = np.array([[1, 0, 0], [-2, 2, 0], [2, -6, 4]])
"""From t, t² and t³ to cubics that are nearly independent between 0 and 1."""


@dataclass(frozen=True)
class Fit:
    """In the movie's pixels, as in `Motion`."""

    shifts: Reals
    model: Reals | None
    tracks: Tracks | None
    error_px: float
    """The expected root mean square error of `shifts`."""


def in_space(u: Reals, v: Reals) -> Reals:
    """The six terms of `Motion.model`, along a new last axis."""
    return np.stack(np.broadcast_arrays(1, u, u * u, v, v * v, u * v), -1)


def in_time(z: Reals) -> Reals:
    return z[:, None] ** np.arange(1, 4)


def local_shifts(motion: Motion, u: Reals, v: Reals) -> Reals:
    """(frames, places, 2), beyond the whole frame's."""
    model = np.zeros((2, 6, 3)) if motion.model is None else motion.model
    times = in_time(np.arange(len(motion.shifts), dtype=float))
    return np.asarray(np.einsum("fs,pr,drs->fpd", times, in_space(u, v), model, optimize=True))


def fit_motion(frames: Reduced, shape: tuple[int, int], counts: tuple[int, int]) -> Fit:
    """`shape` is a full frame's. With fewer than 3 patches along y or x, only whole frames move."""
    most = np.array(frames.shape) // _LEAST_PATCH
    local = min(np.minimum(counts, most)) >= 3
    along = np.maximum(np.minimum(counts if local else _USUAL_PATCHES, most), 1)
    coarse = coarse_shifts(frames)
    patches = Patches(frames, coarse, (int(along[0]), int(along[1])))

    sides = np.array(shape[::-1]) / frames.factor
    u, v = (patches.centres / sides - 0.5).T
    space = in_space(u, v)[:, 1:]
    means = space.mean(0)  # So that a frame's own shift is the mean of its patches'.
    space = (space - means)[:, : 5 * local]
    time = in_time(np.linspace(0, 1, frames.count)) @ _IN_TIME.T
    basis = np.einsum("fs,pr->fprs", time, space).reshape(len(time), len(space), -1)
    axes = [_Axis(each, basis, frames.pixel_A) for each in coarse.T]
    for finest in FINEST * np.array(_LEVELS):
        for _ in range(_ROUNDS):
            before = np.stack([axis.moves() for axis in axes], -1)
            gradient, bend = patches.slopes(before, finest)
            steps = [a.step(gradient[..., n], bend[..., n], finest) for n, a in enumerate(axes)]
            if max(steps) < (0.02 if finest == FINEST else 0.1):
                break

    shifts = np.stack([axis.path for axis in axes], -1) * frames.factor
    error = float(np.sqrt(sum(axis.variance for axis in axes))) * frames.factor
    if patches.agreement < _BY_CHANCE * (frames.count + 15):
        error = max(error, _UNALIGNED_A * frames.factor / frames.pixel_A)
    if not local:
        return Fit(shifts - shifts[0], None, None, error)
    model = np.array([axis.bulge.reshape(5, 3) @ _IN_TIME for axis in axes]) * frames.factor
    model /= float(frames.count - 1) ** np.arange(1, 4)
    # A patch's mean of u² is above that at its centre.
    means[[1, 3]] += (patches.size / sides) ** 2 / 12
    model = np.concatenate([-(means @ model)[:, None], model], 1)
    fitted = np.stack([basis @ axis.bulge for axis in axes], -1).swapaxes(0, 1) * frames.factor
    tracks = Tracks(patches.centres * frames.factor, np.arange(frames.count), fitted)
    return Fit(shifts - shifts[0], model, tracks, error)


class _Axis:
    """The parameters for x or for y, in binned pixels.

    The path's prior is a smooth curve, which may bend more in the first frames, plus jitter. The
    sizes of both are those that make the data likeliest.
    """

    def __init__(self, coarse: Reals, basis: Reals, pixel_A: float) -> None:
        count = len(coarse)
        self._coarse, self._basis, self._pixel_A = coarse, basis, pixel_A
        self.path, self.bulge, self.variance = coarse.copy(), np.zeros(basis.shape[2]), 0.0
        early = 1 + 8 * np.exp(-np.arange(count - 2) / (0.05 * count))
        turns = np.diff(np.eye(count), 2, 0) / early[:, None]
        roughness, modes = np.linalg.eigh(turns.T @ turns)
        self._modes = modes[:, 2:]  # A steady drift is free.
        smooth = np.geomspace(0.003, 100, 24)[:, None, None] ** 2 / roughness[2:]
        jitter = np.geomspace(0.02, 20, 16)[:, None] ** 2
        self._priors = (smooth + jitter).reshape(-1, count - 2) / pixel_A**2

    def _prior(self, force: Reals, bend: Reals) -> Reals:
        """Its inverse covariance. The data are taken to measure each mode by itself."""
        modes = self._modes
        noise = 1 / (((bend @ modes) * modes).sum(0) + 1e-9)
        seen, variances = self.path @ modes + force @ modes * noise, self._priors + noise
        best = (np.log(variances) + seen**2 / variances).sum(1).argmin()
        return np.asarray(modes / self._priors[best] @ modes.T)

    def moves(self) -> Reals:
        """(frames, patches), beyond the coarse path."""
        return (self.path - self._coarse)[:, None] + self._basis @ self.bulge

    def step(self, gradient: Reals, bend: Reals, finest: float) -> float:
        """Gives how far the patches moved."""
        count, basis = len(self.path), self._basis
        # One patch's bend in one frame is mostly noise, so it is pooled both ways.
        shares = np.maximum(bend.sum(1), 0) + 1e-30
        shares = np.convolve(np.pad(shares, 1, "edge"), [1, 2, 1], "valid")
        shares /= shares.sum()
        of_patch = np.maximum(bend.sum(0), 0) * count / (count - 1)
        # A patch may move in all frames at once for nothing.
        among = np.diag(shares) - np.outer(shares, shares)
        pulled = np.tensordot(among, basis, 1) * of_patch[:, None]
        cross = pulled.sum(1)
        own = np.tensordot(basis, pulled, ((0, 1), (0, 1)))
        width = (self._pixel_A / _BULGE_A) ** 2
        # Weak ties to the coarse path hold the mean, and all of the path if there is no signal.
        tie, prior = 1e-3 * width, self._prior(gradient.sum(1), among * of_patch.sum())
        whole = among * of_patch.sum() + prior + tie * np.eye(count)
        inverse = np.linalg.inv(
            np.block([[whole, cross], [cross.T, own + width * np.eye(len(own))]])
        )
        force = gradient.sum(1) - prior @ self.path - tie * (self.path - self._coarse)
        change = inverse @ np.r_[force, np.tensordot(gradient, basis, 2) - width * self.bulge]
        moved = change[:count, None] + basis @ change[count:]
        # The likelihood is a parabola only within a part of a wave.
        change *= min(1, 0.3 / finest / max(abs(moved).max(), 1e-9))
        self.path += change[:count]
        self.bulge += change[count:]
        spread = inverse[:count, :count]
        self.variance = max(
            float(np.trace(spread) / count + spread[0, 0] - 2 * spread[0].mean()), 0
        )
        return float(np.sqrt((moved**2).mean()))
