"""What the microscope does to a slice: the CTF, aberrations and the detector's MTF.

With M the magnification matrix, an image's transform at k is that of the specimen at q = M k:

    image(k) = MTF(|k|) · exp(i odd(q)) · CTF(q) · slice(q) · exp(2πi k · origin)
    CTF(q) = scale · exp(-B q² / 4) · sin(π λ Δf(q) q² + phase + even(q))

Frequencies are in 1/Å, as rows of x and y. The terms are those of Zivanov et al., IUCrJ 7, 253
(2020), with RELION's signs.
"""

import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.formats.particles import Optics
from hpcsim_cryoem.imaging.poses import Reals

_ANGSTROMS_A_MM = 1e7


def wavelength_A(voltage_kV: npt.ArrayLike) -> Reals:
    volts = 1e3 * np.asarray(voltage_kV, float)
    return 12.2643247 / np.sqrt(volts * (1 + 0.978466e-6 * volts))


def _zernike_sum(coefficients: Sequence[float], lowest_order: int, q: Reals) -> Reals:
    """The coefficients go by order n, which rises in twos, and then by m from -n to n."""
    radius, angle = np.hypot(*q), np.arctan2(q[1], q[0])
    orders = range(lowest_order, 2 * len(coefficients), 2)
    modes = ((n, m) for n in orders for m in range(-n, n + 1, 2))
    total = np.zeros_like(radius)
    for coefficient, (n, m) in zip(coefficients, modes):
        last = (n - abs(m)) // 2
        radial = sum(
            (-1) ** k * math.comb(n - k, k) * math.comb(n - 2 * k, last - k) * radius ** (n - 2 * k)
            for k in range(last + 1)
        )
        total += coefficient * radial * (np.cos(m * angle) if m >= 0 else np.sin(-m * angle))
    return total


def odd_phase(optics: Optics, q: Reals) -> Reals:
    """In radians: the axial coma of a tilted beam, and the odd Zernike terms."""
    cs_A, tilt = optics.cs_mm * _ANGSTROMS_A_MM, 1e-3 * np.asarray(optics.beam_tilt_mrad)
    coma = -2 * np.pi * cs_A * wavelength_A(optics.voltage_kV) ** 2 * (q**2).sum(0) * (tilt @ q)
    return coma + _zernike_sum(optics.odd_zernike, 1, q)


def even_phase(optics: Optics, q: Reals) -> Reals:
    """In radians: the part of the CTF's phase that all particles of a group share."""
    cs_A = optics.cs_mm * _ANGSTROMS_A_MM
    spherical = np.pi / 2 * cs_A * wavelength_A(optics.voltage_kV) ** 3 * (q**2).sum(0) ** 2
    return (
        math.asin(optics.amplitude_contrast) - spherical - _zernike_sum(optics.even_zernike, 0, q)
    )


def relative_mtf(optics: Optics, groups: Sequence[Optics], k: Reals) -> Reals:
    """A group's MTF over the mean of all, which stays in the map until it is sharpened."""
    radius = np.hypot(*k)
    if optics.mtf is None:
        return np.ones_like(radius)
    known = [each.mtf for each in groups if each.mtf is not None]
    knots = np.unique(np.concatenate([frequency for frequency, _ in known]))
    mean = np.mean([np.interp(knots, *each) for each in known], 0)
    return np.asarray(np.interp(radius, *optics.mtf) / np.interp(radius, knots, mean))


def ctf_coefficients(parameters: Reals, voltage_kV: npt.ArrayLike) -> Reals:
    """From rows of `Particles.ctf`: the phase's factors of qx², qx qy, qy² and 1, -B / 4, scale."""
    u, v, angle_deg, phase_deg, b_factor, scale = parameters.T
    factor, twice = np.pi * wavelength_A(voltage_kV), 2 * np.radians(angle_deg)
    mean, half_difference = factor * (u + v) / 2, factor * (u - v) / 2
    along, across = half_difference * np.cos(twice), half_difference * np.sin(twice)
    columns = mean + along, 2 * across, mean - along, np.radians(phase_deg), -b_factor / 4, scale
    return np.stack(columns, -1)


@hpcsim.range_kernel
def fill_ctf(
    at: tuple[int, int],
    ctf: hpcsim.Array,
    coefficients: hpcsim.Array,
    q: hpcsim.Array,
    even: hpcsim.Array,
    reached: hpcsim.Array,
    phase_flipped: bool,
    intact_first_peak: bool,
    squared: bool,
) -> None:
    """Over particles and terms. `even` is `even_phase`, and `reached` is 1 or 0."""
    row, term = at
    x, y = q[0, term], q[1, term]
    xx, xy, yy, shift, decay, scale = [coefficients[row, each] for each in range(6)]
    phase = xx * x * x + xy * x * y + yy * y * y + shift + even[term]
    wave = 1.0 if intact_first_peak and abs(phase) < math.pi / 2 else math.sin(phase)
    value = (abs(wave) if phase_flipped else wave) * scale * math.exp(decay * (x * x + y * y))
    ctf[row, term] = reached[term] * (value * value if squared else value)
