"""The job `ctf`: each micrograph's defocus, from its Thon rings."""

import math
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

import hpcsim
from hpcsim import Array, Flag
from hpcsim_cryoem.formats.micrographs import NO_DW, SPECTRUM, Micrographs
from hpcsim_cryoem.formats.mrc import read_map, write_map
from hpcsim_cryoem.jobs.aliases import with_aliases
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.preprocess.defocus import LEAST_SIGNIFICANCE, Search
from hpcsim_cryoem.preprocess.micrograph import (
    largest_pixels,
    naming,
    open_micrograph,
    read_micrograph,
)
from hpcsim_cryoem.preprocess.ring_quality import find_ctf
from hpcsim_cryoem.preprocess.series import SeriesInput, over_series, written
from hpcsim_cryoem.reports.series import by_micrograph, grey_picture, list_skipped, spread_over

_STAR = "micrographs_ctf.star"
_NEEDED = ("rlnVoltage", "rlnSphericalAberration", "rlnAmplitudeContrast")
_ARRAYS = 4
"""Of a micrograph's size: itself, the next, and its transform on the way."""

_Resolution = Annotated[float, Field(ge=0.5, le=1000)]
_Defocus = Annotated[float, Field(ge=100, le=1e6)]
_Phase = Annotated[float, Field(ge=-180, le=360)]


class Ctf(SeriesInput):
    """Find each micrograph's defocus and astigmatism from its Thon rings."""

    micrographs: Annotated[Path, Flag("i")]
    """A STAR file, or MRC or TIFF files, as in 'Micrographs/*.mrc'."""
    spectra: bool = False
    """The files are RELION's amplitude spectra: in a STAR file, those of rlnCtfPowerSpectrum."""
    use_noDW: bool = False
    """Fit the sums without dose weighting, which a STAR file lists as rlnMicrographNameNoDW."""
    spectrum_px: Annotated[int, Field(ge=64, le=1024, multiple_of=2), Flag("Box")] = Search.box
    """The side of the spectrum that is made from a micrograph."""
    fit_from_A: Annotated[_Resolution, Flag("ResMin")] = Search.coarsest_A
    """The lowest resolution in the fit."""
    fit_to_A: Annotated[_Resolution, Flag("ResMax")] = Search.finest_A
    """The highest, if the pixels reach it."""
    defocus_min_A: Annotated[_Defocus, Flag("dFMin")] = Search.least_defocus_A
    """The least mean defocus that is tried."""
    defocus_max_A: Annotated[_Defocus, Flag("dFMax")] = Search.most_defocus_A
    """The most."""
    astigmatism_max_A: Annotated[float, Field(ge=0, le=1e5)] = Search.most_astigmatism_A
    """The most U - V that is tried. With 0, none is fitted."""
    phase_shift: Annotated[bool, Flag("do_phaseshift")] = False
    """Also fit the shift of a phase plate."""
    phase_min_deg: Annotated[_Phase, Flag("phase_min")] = 0
    """The least phase shift."""
    phase_max_deg: Annotated[_Phase, Flag("phase_max")] = 180
    """The most."""
    min_significance: Annotated[float, Field(ge=0, le=1000)] = LEAST_SIGNIFICANCE
    """A micrograph whose fit is fewer standard deviations above the noise is skipped."""

    @model_validator(mode="after")
    def _ranges_rise(self) -> Self:
        if self.fit_to_A >= self.fit_from_A:
            raise ValueError("--ResMax must be fewer Å than --ResMin")
        if self.defocus_min_A > self.defocus_max_A:
            raise ValueError("--dFMin must not be above --dFMax")
        if self.phase_min_deg > self.phase_max_deg:
            raise ValueError("--phase_min must not be above --phase_max")
        return self

    @property
    def search(self) -> Search:
        low, high = (self.phase_min_deg, self.phase_max_deg) if self.phase_shift else (0, 0)
        phases = tuple(np.linspace(low, high, math.ceil((high - low) / 10) + 1).tolist())
        defoci = self.defocus_min_A, self.defocus_max_A, self.astigmatism_max_A
        return Search(self.fit_from_A, self.fit_to_A, *defoci, phases, self.spectrum_px)

    @property
    def series(self) -> Micrographs:
        other = NO_DW * (self.use_noDW and self.micrographs.suffix.lower() == ".star")
        return self.listed(self.micrographs, _NEEDED, SPECTRUM if self.spectra else other)


def _read_spectrum(settings: Ctf, path: Path, listed_A: float) -> tuple[Array, float]:
    """With its pixel size. A STAR file has the micrograph's, which --angpix too is often given."""
    open_micrograph(path)
    found = read_map(path)
    values, own_A = found.values[0], found.pixel_A
    if values.shape[0] != values.shape[1] or len(values) > 2048:
        raise hpcsim.InputError(
            f"{path} is not an amplitude spectrum, which is a square of at most 2,048 pixels: "
            "leave out --spectra for micrographs"
        )
    if own_A in (None, 1) or (settings.pixel_size_A and abs(listed_A / own_A - 1) < 0.03):
        own_A = listed_A
    return hpcsim.default_context().xp.asarray(values), own_A


def estimate(settings: Ctf) -> hpcsim.Estimate:
    series = settings.series
    pixel_A = max(series.optics[group].pixel_A for group in set(series.group.tolist()))
    if 2.5 * pixel_A > settings.fit_from_A:
        raise hpcsim.InputError(
            f"pixels of {pixel_A:g} Å hold no rings finer than {settings.fit_from_A:g} Å: is the "
            "pixel size right? If so, raise --ResMin"
        )
    return hpcsim.Estimate(
        steps=len(series),
        size=f"{len(series):,} {'spectra' if settings.spectra else 'micrographs'}",
        other_reals={"a micrograph and its transform": _ARRAYS * largest_pixels(series)},
    )


def setup(settings: Ctf, context: hpcsim.Context) -> hpcsim.Simulation:
    series, search = settings.series, settings.search

    def read(row: int) -> tuple[Array, float | None]:
        if settings.spectra:
            return _read_spectrum(settings, series.paths[row], series.optics_of(row).pixel_A)
        return read_micrograph(series.paths[row]), None

    def work(row: int, held: tuple[Array, float | None], paths: list[Path]) -> dict[str, Any]:
        image, spectrum_pixel_A = held
        with naming(series.paths[row]):
            fit, quality = find_ctf(image, series.optics_of(row), search, spectrum_pixel_A)
            if fit.significance < settings.min_significance:
                raise hpcsim.InputError(
                    f"it shows no Thon rings that fit these optics and ranges. The best fit, at "
                    f"{fit.mean_A:,.0f} Å, is {fit.significance:.2f} standard deviations above the "
                    f"noise, and --min_significance is {settings.min_significance:g}"
                )
        write_map(paths[0], hpcsim.default_context().to_host(quality.picture), quality.pixel_A)
        return vars(fit) | {
            "resolution_A": quality.resolution_A,
            "pixel_A": quality.pixel_A,
            "frequencies": quality.k[[0, -1]],
            "percent": np.rint(100 * np.stack([quality.observed, quality.fitted])).astype(int),
        }

    def results(output: hpcsim.Output, rows: list[int], fits: list[Any]) -> dict[str, Any]:
        return _write(output, settings, series, rows, fits)

    lane_bytes = 4 * _ARRAYS * largest_pixels(series)
    return over_series(series, [".ctf"], read, work, results, lane_bytes=lane_bytes)


def _write(
    output: hpcsim.Output, settings: Ctf, series: Micrographs, rows: list[int], fits: list[Any]
) -> dict[str, Any]:
    keys = "u_A", "v_A", "angle_deg", "phase_deg", "correlation", "resolution_A"
    u, v, angle, phase, correlation, resolution = (np.array([f[k] for f in fits]) for k in keys)
    folder = output.path(_STAR).parent
    columns = {
        "rlnCtfImage": [name + ":mrc" for name in written(series, rows, folder, ".ctf")],
        "rlnDefocusU": u,
        "rlnDefocusV": v,
        "rlnCtfAstigmatism": u - v,
        "rlnDefocusAngle": angle,
        "rlnCtfFigureOfMerit": correlation,
        "rlnCtfMaxResolution": resolution,
        "rlnPhaseShift": phase if settings.phase_shift else None,
    }
    series.take(rows).write(output.path(_STAR), columns)
    found = {
        "micrographs": len(rows),
        "mean_defocus_A": (u + v).mean() / 2,
        "defocus_range_A": [(u + v).min() / 2, (u + v).max() / 2],
        "mean_astigmatism_A": (u - v).mean(),
        "median_fit_resolution_A": np.median(resolution),
        "mean_phase_shift_deg": phase.mean() if settings.phase_shift else None,
    }
    report = hpcsim.Report("CTF")
    report.facts(
        {
            "Input": settings.micrographs,
            "Micrographs": len(rows),
            "Mean defocus": f"{found['mean_defocus_A']:,.0f} Å",
            "Mean astigmatism": f"{found['mean_astigmatism_A']:,.0f} Å",
            "Median fit resolution": f"{found['median_fit_resolution_A']:.1f} Å",
        }
    )
    charts = {
        "Defocus (µm)": {"U": u / 1e4, "V": v / 1e4},
        "Astigmatism (Å)": {"": u - v},
        "Fit resolution (Å)": {"": resolution},
        "Figure of merit": {"": correlation},
    }
    by_micrograph(report, rows, charts | ({"Phase shift (°)": {"": phase}} if phase.any() else {}))
    for n in spread_over(-resolution):
        name, lines = series.stems[rows[n]], np.divide(fits[n]["percent"], 100)
        caption = (
            f"{u[n]:,.0f} and {v[n]:,.0f} Å at {angle[n]:.0f}°, good to {resolution[n]:.1f} Å. "
            "Right: the spectrum. Upper left: the fit. Lower left: the mean along its rings."
        )
        grey_picture(report, name, read_map(folder / f"{name}.ctf").values[0], 2, caption)
        first, last = fits[n]["frequencies"]
        k, curves = np.linspace(first, last, lines.shape[1]), ("spectrum", "fit")
        report.curves(name, k, dict(zip(curves, lines)), "Frequency (1/Å)", "Rings")
    list_skipped(report, series.names, rows)
    report.write(output.path("report.html"))
    return found


def _spectra_as_input(command: hpcsim.Command) -> None:
    """`--spectra FILES` is short for `--spectra --i FILES`."""
    flags = command.flags
    if flags.get("spectra") and not flags.keys() & {"i", "micrographs"}:
        flags["i"], flags["spectra"] = flags["spectra"], None


job = with_aliases(
    relion_job(
        Ctf,
        estimate,
        setup,
        [_STAR, "report.html"],
        ignored=("FStep", "dAst", "phase_step", "fast_search", "ctffind_exe", "ctfWin"),
        implied=("is_ctffind4",),
        refused={
            "do_movie_thon_rings": "hpcsim fits sums: give RELION's spectra with --spectra",
        },
        reads=lambda settings: settings.series.paths,
        extendable=(),
    ),
    {"use_given_ps": "spectra", "HT": "voltage", "CS": "cs", "AmpCnst": "amplitude_contrast"},
    prepare=_spectra_as_input,
)
