"""Images of maps without noise: projected, shifted and filtered by a CTF."""

import cmath
import math

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.imaging.slices import Spectrum


def project_images(
    spectrum: Spectrum,
    matrices: npt.ArrayLike,
    origins_px: npt.ArrayLike,
    classes: npt.ArrayLike | None = None,
    ctf: hpcsim.Array | None = None,
) -> hpcsim.Array:
    """On the device, (poses, box, box). `ctf` is there too, and the rest on the host."""
    xp, box = hpcsim.default_context().xp, spectrum.terms.box
    numbers = None if classes is None else xp.asarray(np.ascontiguousarray(classes, np.int32))
    slices = spectrum.project(xp.asarray(np.ascontiguousarray(matrices, np.float32)), numbers)
    if ctf is not None:
        slices *= ctf
    shifts = np.ascontiguousarray(np.subtract(origins_px, box // 2) / box, np.float32)
    planes = xp.zeros((len(slices), box, box // 2 + 1), np.complex64)
    _lay_out(
        slices.shape, planes, slices, xp.asarray(spectrum.terms.frequencies), xp.asarray(shifts)
    )
    return hpcsim.fft.irfftn(planes, (box, box), (1, 2))


@hpcsim.range_kernel
def _lay_out(
    at: tuple[int, int],
    planes: hpcsim.Array,
    slices: hpcsim.Array,
    frequencies: hpcsim.Array,
    shifts: hpcsim.Array,
) -> None:
    row, term = at
    box, kx, ky = planes.shape[1], frequencies[0, term], frequencies[1, term]
    phase = 2 * math.pi * (kx * shifts[row, 0] + ky * shifts[row, 1])
    value = slices[row, term] * cmath.exp(1j * phase)
    planes[row, int(ky + box if ky < 0 else ky), int(kx)] = value
    if kx == 0 and ky > 0:
        planes[row, box - int(ky), 0] = value.conjugate()
