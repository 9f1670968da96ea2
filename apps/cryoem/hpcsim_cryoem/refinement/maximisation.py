"""Update all of a model but its maps from a pass over the particles (Scheres 2012)."""

import numpy as np

from hpcsim import Array
from hpcsim_cryoem.formats.particles import Particles
from hpcsim_cryoem.refinement.expectation import Totals
from hpcsim_cryoem.refinement.model import Model

# A group's scale is drawn to 1 by a prior of this width, which steadies groups of few particles.
_SCALE_SIGMA = 0.15
_SCALE_RANGE = (0.2, 5)

# A class with less than this many particles is emptied.
_LEAST_MEMBERS = 0.01

_LEAST_OFFSET_SIGMA_PX = 0.5

# Of the strongest shell's noise. Below it, single precision would take rounding for signal.
_LEAST_NOISE = 1e-6


def update_poses(model: Model, totals: Totals, half: Array) -> dict[str, float]:
    """Gives how much the particles of the pass have changed, as `HISTORY` names it."""
    rows, found = totals.rows, totals.particles
    # A particle has no class to change before its first turn.
    changed = (model.classes[rows] != found["class"])[model.significant[rows] > 0]
    changes = {
        "turned_deg": np.median(found["turned_deg"]),
        "moved_px": np.median(np.hypot(*found["shift_px"].T)),
        "reassigned": changed.sum() / max(len(changed), 1),
        "best_probability": found["best_probability"].mean(),
        "log_likelihood": found["log_likelihood"].mean(dtype=float),
    }
    model.matrices[rows] = found["matrix"]
    model.origins_px[rows] = origins = model.origins_px.take(rows, 0) + found["shift_px"]
    model.classes[rows] = found["class"]
    for name in ("best_probability", "significant", "log_likelihood"):
        getattr(model, name)[rows] = found[name]
    squares = np.bincount(half[rows], np.einsum("ni,ni->n", origins, origins))
    spreads = np.sqrt(squares / np.bincount(half[rows]) / 2)
    model.offset_sigma_px[:] = np.maximum(spreads, _LEAST_OFFSET_SIGMA_PX)
    return changes


def update_shares(model: Model, totals: Totals, rate: float = 1) -> None:
    """`rate` is the weight of this pass against those before it."""
    members = np.where(totals.members < _LEAST_MEMBERS, 0, totals.members)
    model.shares += rate * (members / members.sum(1, keepdims=True) - model.shares)


def update_noise(
    model: Model, totals: Totals, half: Array, particles: Particles, rate: float = 1
) -> None:
    halves, groups = model.noise.shape[:2]
    kinds = (half * groups + particles.group)[totals.rows]
    counts = np.bincount(kinds, minlength=halves * groups).reshape(halves, groups)
    seen = counts > 0
    noise = totals.residuals[seen] / (2 * counts[seen, None])
    floor = _LEAST_NOISE * noise[:, 1:].max(1, keepdims=True)
    noise = np.where(noise != 0, np.maximum(noise, floor), 0)
    # The mean of a normalised image hardly varies, and its weight would swamp the voxels near it.
    noise[:, 0] = noise[:, 1]
    # Blank images have no noise and so no weight. Their residual is the map, which they would
    # otherwise be trusted to pull to zero.
    old = model.noise[seen]
    model.noise[seen] = np.where(old > 0, (1 - rate) * old + rate * noise, 0)


def update_norms(model: Model, totals: Totals, half: Array) -> None:
    """Divide each image by the likeliest n, for which reals · n² + cross · n = power."""
    power, cross, reals = (
        totals.particles[name].astype(float) for name in ("power", "cross", "reals")
    )
    for number in range(len(model.maps)):
        # An image with nothing in it keeps its norm.
        own = np.flatnonzero((half[totals.rows] == number) & (power > 0))
        rows, middle = totals.rows[own], cross[own] / (2 * reals[own])
        norms = model.norms[rows] * (np.sqrt(middle**2 + power[own] / reals[own]) - middle)
        model.norms[rows] = np.clip(norms / np.median(norms), 0.1, None)


def update_scales(model: Model, totals: Totals, half: Array, particles: Particles) -> None:
    """From a pass over all the particles."""
    for number, scales in enumerate(model.scales):
        own = np.flatnonzero(half[totals.rows] == number)
        groups = particles.scale_group[totals.rows[own]]
        cross, energy = (
            np.bincount(groups, totals.particles[name][own], len(scales)) / scales**power
            for name, power in (("cross", 1), ("energy", 2))
        )
        if min(cross.sum(), energy.sum()) > 0:
            prior = _SCALE_SIGMA**-2
            fitted = (cross * energy.sum() / cross.sum() + prior) / (energy + prior)
            fitted = np.clip(fitted, *_SCALE_RANGE)
            scales[:] = fitted / fitted[groups].mean()
