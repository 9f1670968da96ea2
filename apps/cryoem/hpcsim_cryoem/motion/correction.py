"""All that is done to one movie, from its frames on the device to its micrographs there."""

from dataclasses import dataclass

import numpy as np

from hpcsim import Array
from hpcsim_cryoem.formats.motion import Motion
from hpcsim_cryoem.imaging.dose import harm
from hpcsim_cryoem.motion.camera import Camera
from hpcsim_cryoem.motion.fit import fit_motion
from hpcsim_cryoem.motion.reduced import Reduced
from hpcsim_cryoem.motion.sums import aligned_sums, dose_factors, mixed
from hpcsim_cryoem.preprocess.thon import amplitude_spectrum

_SPECTRUM_PIXEL_A = 1.4
"""The finest, as in RELION."""


@dataclass(frozen=True)
class Treatment:
    pixel_A: float
    voltage_kV: float = 300
    dose: float = 0
    """In e/Å² for each frame, or 0 if it is not known."""
    weighted: bool = True
    """By the dose, if that is known."""
    patches: tuple[int, int] = (5, 5)
    """Along y and x."""
    binning: float = 1
    find_hot: bool = True
    plain: bool = False
    """Also give the sum without weights."""
    spectrum_frames: int = 0
    """Also give the amplitude spectrum of sums of so many frames."""
    spectrum_size: int = 512

    @property
    def spectrum_pixel_A(self) -> float:
        return max(self.pixel_A * self.binning, _SPECTRUM_PIXEL_A)


@dataclass(frozen=True)
class Corrected:
    micrograph: Array
    plain: Array | None
    spectrum: Array | None
    motion: Motion
    error_px: float
    """The expected error of the whole frame's shifts."""


def binned_shape(shape: tuple[int, ...], binning: float) -> tuple[int, int]:
    return round(shape[-2] / binning), round(shape[-1] / binning)


def correct(frames: Array, camera: Camera, treatment: Treatment) -> Corrected:
    """Aligned to the first frame. The bad pixels of `frames` are overwritten."""
    count, full, pixel_A = len(frames), frames.shape[1:], treatment.pixel_A
    dose = treatment.dose * harm(treatment.voltage_kV)
    gain, hot = camera.mend(frames, treatment.find_hot)
    fit = fit_motion(
        Reduced(frames, gain, pixel_A, dose * np.arange(float(count))), full, treatment.patches
    )
    motion = Motion(frames.shape, 0, fit.shifts, fit.model, fit.tracks, hot)

    none, weighted = np.zeros((0, count)), bool(dose) and treatment.weighted
    of_frames, of_rates = dose_factors(count, dose) if weighted else (none, None)
    ones = np.ones((int(treatment.plain or not weighted), count))
    groups = none
    if treatment.spectrum_frames:
        group = np.arange(count) // treatment.spectrum_frames
        groups = np.eye(group[-1] + 1)[:, group]
    sums = aligned_sums(frames, gain, motion, np.vstack([ones, of_frames, groups]))
    of_dose, of_groups = sums[len(ones) : len(sums) - len(groups)], sums[len(sums) - len(groups) :]

    shape, plain, spectrum = binned_shape(full, treatment.binning), None, None
    if len(ones):
        plain = sums[0].copy() if shape == full else mixed(sums[:1], pixel_A, shape)
    if len(groups):
        grid = treatment.spectrum_pixel_A / pixel_A, treatment.spectrum_size
        spectrum = sum(amplitude_spectrum(image, *grid) for image in of_groups)
    micrograph = mixed(of_dose, pixel_A, shape, of_rates) if weighted else plain
    return Corrected(micrograph, plain if treatment.plain else None, spectrum, motion, fit.error_px)
