"""How a specimen's signal fades with dose (Grant and Grigorieff, eLife 4, e06980, 2015)."""

import math

import numpy as np

FASTEST_FADING = 0.5 / 2.81


def harm(voltage_kV: float) -> float:
    """The dose at 300 kV that does as much as 1 at this voltage, with RELION's three values."""
    return 1 / float(np.interp(voltage_kV, (100, 200, 300), (0.64, 0.8, 1)))


def fading(k2: float) -> float:
    """In a kernel. At a squared frequency in 1/Å², amplitudes go as exp(-fading · e/Å²)."""
    return 0.5 / (0.245 * math.exp(-1.665 / 2 * math.log(k2 + 1e-12)) + 2.81)
