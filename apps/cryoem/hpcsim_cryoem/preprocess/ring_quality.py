"""A micrograph's CTF: the fit, how far it follows the rings, and its picture beside them."""

import math
from dataclasses import dataclass

import numpy as np

from hpcsim import Array
from hpcsim_cryoem.formats.optics import Optics
from hpcsim_cryoem.preprocess.defocus import Fit, Reals, Rings, Search, measure, spectrum_of
from hpcsim_cryoem.preprocess.thon import ring_picture

_GOOD = 0.5
"""The correlation, over about three rings, up to which the fit follows them."""


@dataclass(frozen=True)
class Quality:
    resolution_A: float
    k: Reals
    """In 1/Å."""
    observed: Reals
    """At `k`: the mean along the fitted rings, over its own local size."""
    fitted: Reals
    picture: Array
    pixel_A: float
    """Of the spectrum that the picture shows."""


def find_ctf(
    image: Array, optics: Optics, search: Search, spectrum_pixel_A: float | None = None
) -> tuple[Fit, Quality]:
    """Of a micrograph on the device, or of an amplitude spectrum if its pixel size is given."""
    if spectrum_pixel_A is None:
        image, spectrum_pixel_A = spectrum_of(image, optics.pixel_A, search)
    rings, power = measure(image, spectrum_pixel_A, optics, search)
    fit = rings.fit(power)
    return fit, _assess(image, spectrum_pixel_A, rings, power, fit)


def _assess(spectrum: Array, pixel_A: float, rings: Rings, power: Reals, fit: Fit) -> Quality:
    """Up to the spectrum's edge, past the fitted range. `power` is from `measure`."""
    logarithm, parameters = np.log(power[:, rings.first :]), fit.parameters
    background = logarithm @ rings.background
    detail, radii = logarithm - background, np.arange(len(rings.k))
    round_phase = rings.phase(parameters * [1, 0, 0, 1])[0]
    # Each cell goes to the radius at which rings without astigmatism have its phase.
    places = np.interp(rings.phase(parameters), np.maximum.accumulate(round_phase), radii).ravel()
    below, beyond = places.astype(int), places % 1
    sums, counts = (
        np.bincount(below, values * (1 - beyond), len(radii) + 1)[:-1]
        + np.bincount(below + 1, values * beyond, len(radii) + 1)[:-1]
        for values in (detail.ravel(), 1)
    )
    observed, fitted = sums / np.maximum(counts, 1), -np.cos(2 * round_phase)
    widths = np.clip(np.pi / (abs(np.gradient(round_phase)) + 1e-9), 5, len(radii) / 4)
    windows = np.exp(-(((radii - radii[:, None]) / widths[:, None]) ** 2) / 2)
    windows /= windows.sum(1, keepdims=True)
    a, b, aa, ab, bb = (
        np.stack([observed, fitted, observed**2, observed * fitted, fitted**2]) @ windows.T
    )
    good = ab - a * b > _GOOD * np.sqrt(np.maximum((aa - a * a) * (bb - b * b), 1e-30))
    first = int(good.argmax())
    last = max(first + int(np.cumprod(good[first:]).sum()) - 1, 0)
    size = np.sqrt(2 * aa + 1e-12)
    spread = np.sqrt(2 * windows @ (detail**2).mean(0) + 1e-12)
    profiles = np.stack([np.exp(background.mean(0)), spread, observed / size])
    profiles = np.pad(profiles, [(0, 0), (rings.first, 0)], "edge")
    picture = ring_picture(spectrum, profiles, _in_pixels(rings, parameters))
    return Quality(float(1 / rings.k[last]), rings.k, observed / size, fitted, picture, pixel_A)


def _in_pixels(rings: Rings, parameters: Reals) -> tuple[float, ...]:
    mean, along, across = parameters[:3] * rings.focus[0] / rings.first**2
    contrast, last = math.asin(rings.optics.amplitude_contrast), rings.k[-1] * rings.width_A
    spherical = (rings.even[-1] - contrast) / last**4
    terms = mean + along, 2 * across, mean - along, parameters[3] + contrast, spherical
    return tuple(map(float, terms))
