"""The job `postprocess`, which stands in for `relion_postprocess`."""

from pathlib import Path
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cryoem.formats.mrc import write_map
from hpcsim_cryoem.formats.optics import read_mtf
from hpcsim_cryoem.formats.star import write_star
from hpcsim_cryoem.imaging.poses import Reals
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.jobs.map_settings import Postprocess
from hpcsim_cryoem.maps.filters import nearest_shell
from hpcsim_cryoem.maps.inputs import (
    Volume,
    load_mask,
    pixel_size,
    read_cube,
    read_density,
    read_halves,
)
from hpcsim_cryoem.maps.sharpening import Line, Restoration
from hpcsim_cryoem.maps.spectra import GOLD_STANDARD, fsc, last_shell_above, masked_curves
from hpcsim_cryoem.reports.report import Report

FEWEST_FITTED_SHELLS = 3

# Each curve's name in the report, and its label in the STAR file.
_LABELS = {
    "final": "rlnFourierShellCorrelationCorrected",
    "unmasked": "rlnFourierShellCorrelationUnmaskedMaps",
    "masked": "rlnFourierShellCorrelationMaskedMaps",
    "masked, random phases": "rlnCorrectedFourierShellCorrelationPhaseRandomizedMaskedMaps",
    "original": "rlnLogAmplitudesOriginal",
    "divided by the MTF": "rlnLogAmplitudesMTFCorrected",
    "weighted": "rlnLogAmplitudesWeighted",
    "sharpened": "rlnLogAmplitudesSharpened",
}


def _half_maps(settings: Postprocess) -> tuple[Path, Path]:
    given = settings.half_map
    if settings.other_half_map:
        return given, settings.other_half_map
    if "half1" in given.name:
        return given, given.with_name(given.name.replace("half1", "half2"))
    if "half2" in given.name:
        return given.with_name(given.name.replace("half2", "half1")), given
    raise hpcsim.InputError(
        f"{given}: the name has neither half1 nor half2: give the other half map as --i2 "
        "(other_half_map)"
    )


def estimate(settings: Postprocess) -> hpcsim.Estimate:
    found = read_density(path := _half_maps(settings)[0])
    box, pixel_A = len(found.values), pixel_size(path, found, settings.pixel_size_A)
    return hpcsim.Estimate(
        size=f"two half maps of {box}³ voxels of {pixel_A:g} Å",
        other_reals={"the half maps, the mask and their transforms": 11 * box**3},
    )


class _Postprocessing:
    """Rank 0 does the work."""

    def __init__(self, settings: Postprocess, context: hpcsim.Context) -> None:
        self.settings, self.context, self.paths = settings, context, _half_maps(settings)
        self.warnings: list[str] = []
        self.line: Line | None = None
        self.mask: Volume | None = None

    def read(self) -> None:
        settings, self.halves = self.settings, read_halves(*self.paths)
        first = self.halves[0]
        self.box = len(first.values)
        self.pixel_A = pixel_size(self.paths[0], first, settings.pixel_size_A)
        if settings.mask:
            # The mask shares the half maps' grid, whatever the calibration of that is.
            self.mask = load_mask(settings.mask, self.box, first.pixel_A or self.pixel_A)
        self.mtf = read_mtf(settings.mtf) if settings.mtf else None

    def solve(self) -> None:
        a, b = (self.context.xp.asarray(each.values) for each in self.halves)
        self.curves = self._correlate(a, b)
        self.shell = last_shell_above(self.curves["final"], GOLD_STANDARD)
        if not self.shell:
            self.warnings.append("The half maps agree at no resolution.")
        elif self.shell == self.box // 2:
            self.warnings.append("The FSC reaches Nyquist, so the pixel limits the resolution.")
        self.map = self.context.to_host(self._restore((a + b) / 2))

    def _correlate(self, a: hpcsim.Array, b: hpcsim.Array) -> dict[str, Reals]:
        if self.mask is None:
            return dict.fromkeys(("final", "unmasked"), fsc(a, b))
        settings, mask = self.settings, self.context.xp.asarray(self.mask)
        curves = masked_curves(a, b, mask, settings.seed, settings.randomize_at_fsc)
        final, self.first_random = curves.corrected, curves.first_random
        shell = last_shell_above(final, GOLD_STANDARD)
        if last_shell_above(curves.unmasked, GOLD_STANDARD) > shell and not settings.force_mask:
            final = curves.unmasked
            self.warnings.append(
                "The unmasked FSC reaches further than the corrected one, and is used instead "
                "(--force_mask forbids that). Check the mask."
            )
        elif self.first_random > self.box // 2:
            self.warnings.append(
                f"The unmasked FSC never falls under {settings.randomize_at_fsc:g}, so the masked "
                "one is not corrected. Are the half maps independent?"
            )
        elif shell >= self.first_random + 2 and curves.randomised[shell] > 0.1:
            self.warnings.append(
                f"With random phases, the FSC is still {curves.randomised[shell]:.2f} at the "
                "resolution, which may thus be wrong. Use a softer mask."
            )
        return {
            "final": final,
            "unmasked": curves.unmasked,
            "masked": curves.masked,
            "masked, random phases": curves.randomised,
        }

    def _restore(self, mean: hpcsim.Array) -> hpcsim.Array:
        settings, restoration = self.settings, Restoration(mean, self.pixel_A)
        self.frequencies = restoration.frequencies
        self.guinier = {"original": restoration.log_amplitudes()}
        if self.mtf:
            detector_A = settings.mtf_pixel_size_A or self.pixel_A
            restoration.divide_by_mtf(self.mtf[0] / detector_A, self.mtf[1])
            self.guinier["divided by the MTF"] = restoration.log_amplitudes()
        if not settings.skip_fsc_weighting:
            restoration.weigh(self.curves["final"])
            self.guinier["weighted"] = restoration.log_amplitudes()
        if settings.fits_b_factor:
            self._fit(restoration)
        self.b_factor_A2 = self.line.b_factor_A2 if self.line else settings.b_factor_A2 or 0.0
        edge = self.shell if settings.low_pass_A else None
        if settings.low_pass_A > 0:
            edge = nearest_shell(settings.low_pass_A, self.box, self.pixel_A)
        restoration.sharpen(self.b_factor_A2, edge)
        self.guinier["sharpened"] = restoration.log_amplitudes()
        return restoration.map()

    def _fit(self, restoration: Restoration) -> None:
        settings, s = self.settings, self.frequencies
        fitted = (s * settings.fit_from_A >= 1) & (s * settings.fit_to_A <= 1)
        fitted[self.shell + 1 :] = False  # There the FSC is noise, which would level the line.
        if fitted.sum() < FEWEST_FITTED_SHELLS:
            self.warnings.append(
                f"The map is not sharpened: fewer than {FEWEST_FITTED_SHELLS} resolved shells lie "
                f"in the range of the fit, from {settings.fit_from_A:g} Å. Give --adhoc_bfac, or "
                "a larger --autob_lowres."
            )
            return
        self.line = restoration.fit(fitted)
        if self.line.slope > 0:
            self.warnings.append(
                "The fitted B-factor is positive, and blurs the map. Are the half maps unfiltered?"
            )

    def write(self, output: hpcsim.Output) -> dict[str, Any]:
        prefix = self.settings.prefix
        resolution_A = float(1 / self.frequencies[self.shell]) if self.shell else None
        write_map(output.path(f"{prefix}.mrc"), self.map, self.pixel_A)
        if self.mask is not None:
            write_map(output.path(f"{prefix}_masked.mrc"), self.map * self.mask, self.pixel_A)
        self._write_star(output)
        self._report(resolution_A).write(output.path("report.html"))
        return {
            "resolution_A": resolution_A,
            "b_factor_A2": self.b_factor_A2,
            "pixel_size_A": self.pixel_A,
            **({"warning": " ".join(self.warnings)} if self.warnings else {}),
        }

    def _write_star(self, output: hpcsim.Output) -> None:
        # RELION writes 999 for an infinite resolution, and -99 for the logarithm of 0.
        resolutions_A = np.append(999, 1 / self.frequencies[1:])
        general: dict[str, Any] = {
            "rlnFinalResolution": resolutions_A[self.shell],
            "rlnBfactorUsedForSharpening": self.b_factor_A2,
            "rlnUnfilteredMapHalf1": self._from_project(self.paths[0]),
            "rlnUnfilteredMapHalf2": self._from_project(self.paths[1]),
        }
        if self.mask is not None and (path := self.settings.mask):
            # RELION's next jobs open the mask, and can neither unpack nor resample it.
            if path.suffix != ".mrc" or not np.array_equal(read_cube(path).values, self.mask):
                path = output.path(f"{self.settings.prefix}_mask.mrc")
                write_map(path, self.mask, self.pixel_A)
            general["rlnMaskName"] = self._from_project(path.absolute())
            general["rlnRandomiseFrom"] = self.box * self.pixel_A / self.first_random
        if self.line:
            general["rlnFittedSlopeGuinierPlot"] = self.line.slope
            general["rlnFittedInterceptGuinierPlot"] = self.line.intercept
            general["rlnCorrelationFitGuinierPlot"] = self.line.r_squared
        shells = {
            "rlnSpectralIndex": np.arange(len(resolutions_A)),
            "rlnResolution": 1 / resolutions_A,
            "rlnAngstromResolution": resolutions_A,
            **{_LABELS[name]: each for name, each in self.curves.items()},
        }
        guinier = {
            "rlnResolutionSquared": self.frequencies**2,
            **{_LABELS[name]: np.maximum(each, -99) for name, each in self.guinier.items()},
        }
        blocks = {"general": general, "fsc": shells, "guinier": guinier}
        write_star(output.path(f"{self.settings.prefix}.star"), blocks)

    def _from_project(self, path: Path) -> str:
        project = self.settings.project
        return str(path.relative_to(project) if project and path.is_relative_to(project) else path)

    def _report(self, resolution_A: float | None) -> Report:
        report = Report("Post-processing")
        report.facts(
            {
                "Resolution (Å)": resolution_A,
                "B-factor (Å²)": self.b_factor_A2,
                "Pixel (Å)": self.pixel_A,
                "Half map": self.settings.half_map,
                "Mask": self.settings.mask,
            }
        )
        for warning in self.warnings:
            report.facts({"Warning": warning})
        report.fsc("FSC of the half maps", self.curves, self.box, self.pixel_A)
        plot = dict(reversed(self.guinier.items()))
        report.curves(
            "Guinier plot", self.frequencies**2, plot, "1 / resolution² (1/Å²)", "ln amplitude"
        )
        report.slices("Sharpened map", self.map, self.pixel_A)
        if self.mask is not None:
            report.slices("Within the mask", self.map * self.mask, self.pixel_A)
        return report


def setup(settings: Postprocess, context: hpcsim.Context) -> hpcsim.Simulation:
    work = _Postprocessing(settings, context)
    context.once(work.read)
    return hpcsim.Simulation.once(
        lambda: context.once(work.solve), lambda output: context.once(work.write, output)
    )


def _files(settings: Postprocess) -> list[str]:
    endings = (".mrc", ".star", *("_masked.mrc", "_mask.mrc") * bool(settings.mask))
    return [*(settings.prefix + each for each in endings), "report.html"]


job = relion_job(
    Postprocess,
    estimate,
    setup,
    files=_files,
    reads=_half_maps,
    refused={
        "locres*": "hpcsim lacks local resolution",
        "ampl_corr": "hpcsim lacks the correction of amplitudes by direction",
        "half_maps": "hpcsim sharpens only the mean of the half maps",
        "auto_mask": "the job mask makes one, to give as --mask",
    },
    extendable=(),
)
