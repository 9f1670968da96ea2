"""Picking without a reference: Laplacians of Gaussians, and then the particles' own profile."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.imaging.poses import Reals
from hpcsim_cryoem.preprocess.contrast import FREQUENCIES, Contrast
from hpcsim_cryoem.preprocess.peaks import (
    FLOOR,
    Picks,
    Rules,
    chosen_picks,
    separate_peaks,
    typical_score,
)

_PIXELS_ACROSS = 14
"""Of the smallest particle, at least."""
_SCALE_STEP = 1.2
_ROUNDS, _FEWEST_PICKS, _MOST_PICKS = 4, 8, 400
_LEAST_PROGRESS, _LEAST_GAIN = 1.15, 1.6
"""Of the typical score: in a round, and in all. A profile that gains less would only follow the
densest lobe of an uneven particle away from its centre."""


def coarsening(pixel_A: float, least_diameter_A: float) -> int:
    return max(1, int(least_diameter_A / _PIXELS_ACROSS / pixel_A))


def pick_blobs(image: Array, pixel_A: float, rules: Rules, learn: bool = True) -> Picks:
    """In a micrograph on the device.

    A hollow particle is no blob. With `learn`, the mean profile of what looks like a ring becomes a
    matched filter, whose picks are taken if they stand out far more than the blobs.
    """
    factor = coarsening(pixel_A, rules.least_diameter_A)
    pixel_A *= factor
    margin = math.ceil(0.75 * rules.most_diameter_A / pixel_A) + 1
    contrast = Contrast(image, factor, margin, rules.dark)
    peaks = _best_size(contrast, _laplacian, pixel_A, rules)
    if learn:
        peaks = _learned(contrast, peaks, pixel_A, rules)
    picks = chosen_picks(contrast, peaks, FLOOR, rules)
    return replace(picks, places=contrast.in_micrograph(picks.places))


def _best_size(
    contrast: Contrast, shape: Callable[[float], Reals], pixel_A: float, rules: Rules
) -> Picks:
    """`shape` gives the filter for a diameter in pixels."""
    least, most = rules.least_diameter_A / pixel_A, rules.most_diameter_A / pixel_A
    diameters = np.geomspace(least, most, math.ceil(math.log(most / least, _SCALE_STEP)) + 1)
    scores = contrast.scores(shape(diameters[0]))
    for diameter in diameters[1:]:
        hpcsim.default_context().xp.maximum(scores, contrast.scores(shape(diameter)), out=scores)
    return separate_peaks(contrast, scores, None, pixel_A, rules)


def _ring(diameter: float) -> Reals:
    """A soft circle just within this diameter, less the mean about it."""
    from scipy.special import j0

    x = np.pi * diameter * FREQUENCIES
    return np.asarray(j0(0.8 * x) * np.exp(-((x / 12) ** 2)) * -np.expm1(-(x**2) / 4))


def _laplacian(diameter: float) -> Reals:
    """Of the Gaussian that answers most to a disc of this diameter."""
    exponent = (np.pi * diameter * FREQUENCIES) ** 2 / 4
    return np.asarray(exponent * np.exp(-exponent))


def _learned(contrast: Contrast, blobs: Picks, pixel_A: float, rules: Rules) -> Picks:
    def sure(peaks: Picks) -> Picks:
        plain = Rules(rules.least_diameter_A, rules.most_diameter_A)
        return chosen_picks(contrast, peaks, FLOOR, plain)

    peaks = _best_size(contrast, lambda d: _ring(d) / contrast.power, pixel_A, rules)
    picks, first = sure(peaks), max(typical_score(sure(blobs).scores), FLOOR)
    level = typical_score(picks.scores)
    for _ in range(_ROUNDS):
        if len(picks) < _FEWEST_PICKS or level < _LEAST_PROGRESS * first:
            return blobs
        scores = contrast.scores(_matched(contrast, picks.places[:_MOST_PICKS]))
        peaks = separate_peaks(contrast, scores, None, pixel_A, rules)
        picks, before = sure(peaks), level
        if (level := typical_score(picks.scores)) < _LEAST_PROGRESS * before:
            break
    return replace(peaks, learned=True) if level > _LEAST_GAIN * first else blobs


def _matched(contrast: Contrast, places: Reals) -> Reals:
    """The filter for the round mean of the picks, among neighbours and noise of all the power."""
    reach = contrast.margin - 1
    steps = np.arange(-reach, reach + 1)
    box = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    mean = hpcsim.default_context().to_host(contrast.around(places, box).mean(0))
    radius = np.hypot(steps, steps[:, None])
    ring = np.rint(radius).astype(int).ravel()
    profile = np.bincount(ring, mean) / np.bincount(ring)
    window = np.clip(5 * (1 - radius / reach), 0, 1)
    particle = np.interp(radius, np.arange(len(profile)), profile)
    particle = (particle - np.average(particle, weights=window)) * window
    # A round image's transform along any radius is that of its projection.
    transform = np.cos(2 * np.pi * np.outer(FREQUENCIES, steps)) @ particle.sum(0)
    return np.asarray(transform / contrast.power * np.exp(-((FREQUENCIES / 0.3) ** 2)))
