"""The job `pick`: where the particles are, by their size or by templates."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

import hpcsim
from hpcsim import Array, Flag
from hpcsim_cryoem.formats.coordinates import (
    COORDINATE_FILE,
    COORDINATES,
    places_in,
    read_coordinates,
)
from hpcsim_cryoem.formats.micrographs import MICROGRAPH, name_from
from hpcsim_cryoem.formats.star import write_star
from hpcsim_cryoem.formats.unset import UNSET
from hpcsim_cryoem.imaging.optics import even_phase, wavelength_A
from hpcsim_cryoem.imaging.poses import Reals
from hpcsim_cryoem.jobs.aliases import with_aliases
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.jobs.settings import FileName
from hpcsim_cryoem.preprocess.blobs import pick_blobs
from hpcsim_cryoem.preprocess.contrast import FREQUENCIES, Contrast
from hpcsim_cryoem.preprocess.micrograph import largest_pixels, naming, read_micrograph
from hpcsim_cryoem.preprocess.peaks import Rules
from hpcsim_cryoem.preprocess.series import SeriesInput, over_series, written
from hpcsim_cryoem.preprocess.templates import References, Templates, Tiling, read_references
from hpcsim_cryoem.reports.series import by_micrograph, grey_picture, list_skipped, spread_over

_NARROWEST = 0.7
"""Of a particle's diameter: its smallest view, unless that is given."""
_ARRAYS, _SHOWN_PX = 4, 700

_Length = Annotated[Annotated[float, Field(gt=0, le=1e5)] | None, UNSET]
_Deviations = Annotated[float, Field(ge=-1e6, le=1e6)]


class Pick(SeriesInput):
    """Find the particles in micrographs, by their size or by templates."""

    micrographs: Annotated[Path, Flag("i")]
    """A STAR file, or MRC or TIFF files, as in 'Micrographs/*.mrc'."""
    particle_diameter_A: Annotated[_Length, Flag("particle_diameter")] = None
    """The longest view. Default: the largest blob's, or measured on the templates."""
    diameter_min_A: Annotated[_Length, Flag("LoG_diam_min")] = None
    """Of the smallest blob. Default: 0.7 of the largest."""
    diameter_max_A: Annotated[_Length, Flag("LoG_diam_max")] = None
    """Of the largest blob. Default: the particle's diameter."""
    learn_profile: bool = True
    """Where blobs fit badly, as hollow particles do, pick by the micrograph's own mean particle."""
    templates: Annotated[Path | None, Flag("ref")] = None
    """Class averages (.mrcs or a STAR file) or a map, with white protein. Default: pick blobs."""
    template_pixel_size_A: Annotated[_Length, Flag("angpix_ref")] = None
    """Default: that of their header."""
    template_low_pass_A: Annotated[_Length, Flag("lowpass")] = 20
    """Finer detail is left out, so that noise cannot take on the templates' likeness."""
    template_step_deg: Annotated[float, Field(ge=1, le=360), Flag("ang")] = 10
    """Between the turns of a template in its plane."""
    template_healpix_order: Annotated[int, Field(ge=0, le=3), Flag("healpix_order")] = 1
    """A map gives 12 × 4ⁿ views."""
    ctf: bool = True
    """Give the templates each micrograph's CTF, if the STAR file has it."""
    white_particles: Annotated[bool, Flag("Log_invert")] = False
    """As in negative stain."""
    adjust_threshold: Annotated[_Deviations, Flag("LoG_adjust_threshold")] = 0
    """Raise it by so many standard deviations of the picks' scores. Below 0 picks more."""
    upper_threshold: Annotated[_Deviations | None, Flag("LoG_upper_threshold")] = None
    """Leave out scores that lie so many of those above their mean."""
    min_score: Annotated[float, Field(gt=0, le=1e6)] | None = None
    """One threshold for all micrographs. Default: each has its own."""
    min_distance_A: Annotated[_Length, Flag("min_distance")] = None
    """Between picks. Default: 0.8 of the geometric mean of the smallest and largest diameter."""
    edge_px: Annotated[int, Field(ge=0, le=100_000), Flag("skip_side")] = 0
    """Left free at the edges, beside half of the smallest diameter."""
    pickname: FileName = "autopick"
    """In the names of its files."""

    @model_validator(mode="after")
    def _has_a_size(self) -> Self:
        most = self.diameter_max_A or self.particle_diameter_A
        if not (most or self.templates):
            raise ValueError(
                "give the particles' size in Å as --particle_diameter, or as --LoG_diam_min and "
                "--LoG_diam_max, or give templates as --ref"
            )
        if most and (self.diameter_min_A or 0) > most:
            raise ValueError(f"--LoG_diam_min must not be above the largest diameter, {most:g} Å")
        return self


class _Picking:
    def __init__(self, settings: Pick) -> None:
        self.settings = settings
        self.series = replace(settings.listed(settings.micrographs), whole_names=True)
        self.references: References | None = None
        self.diameter_A = settings.diameter_max_A or settings.particle_diameter_A or 0
        self.defocus_A: Reals | None = None
        self.low_pass_A = settings.template_low_pass_A or 0.01
        if settings.templates:
            self.references = references = read_references(
                settings.templates, settings.project, settings.template_pixel_size_A
            )
            self.diameter_A = self.diameter_A or 1.1 * references.diameter_A
            steps = settings.template_step_deg, settings.template_healpix_order
            self.poses = references.poses(*steps)
            if settings.ctf and "rlnDefocusU" in (table := self.series.table):
                self.series.optics_table.require("rlnVoltage", "rlnSphericalAberration")
                self.defocus_A = (table.numbers("rlnDefocusU") + table.numbers("rlnDefocusV")) / 2
                self.shifts = np.radians(table.numbers("rlnPhaseShift", 0))
        self.pixels_A = {self.series.optics[n].pixel_A for n in set(self.series.group.tolist())}
        self.ending = f"_{settings.pickname}.star"
        self.banks: dict[float, Templates] = {}

    def rules(self, pixel_A: float) -> Rules:
        settings = self.settings
        return Rules(
            settings.diameter_min_A or _NARROWEST * self.diameter_A,
            self.diameter_A,
            settings.min_distance_A,
            settings.edge_px * pixel_A,
            not settings.white_particles,
            settings.min_score,
            settings.adjust_threshold,
            math.inf if settings.upper_threshold is None else settings.upper_threshold,
        )

    def _ctf(self, row: int, k: Reals) -> Reals | float:
        if self.defocus_A is None:
            return 1
        optics = self.series.optics_of(row)
        focus = np.pi * wavelength_A(optics.voltage_kV) * self.defocus_A[row] * k**2
        return np.asarray(
            np.sin(focus + self.shifts[row] + even_phase(optics, np.stack([k, 0 * k])))
        )

    def work(self, row: int, image: Array, paths: list[Path]) -> dict[str, Any]:
        pixel_A, more = self.series.optics_of(row).pixel_A, {}
        with naming(self.series.paths[row]):
            if self.diameter_A > min(image.shape) * pixel_A:
                raise hpcsim.InputError(f"it is narrower than a particle of {self.diameter_A:g} Å")
            if self.references:
                bank, (angles, owner) = self.banks[pixel_A], self.poses
                picks = bank.pick(image, self._ctf(row, bank.frequencies))
                more["rlnClassNumber"] = self.references.numbers[owner[picks.template]]
                more["rlnAnglePsi"] = angles[picks.template, 2]
            else:
                picks = pick_blobs(image, pixel_A, self.rules(pixel_A), self.settings.learn_profile)
        # Whole pixels, since extraction drops the fraction.
        columns = dict(zip(COORDINATES, np.rint(picks.places).T))
        write_star(paths[0], {"": columns | {"rlnAutopickFigureOfMerit": picks.scores} | more})
        return {
            "count": len(picks),
            "score": np.median(picks.scores) if len(picks) else 0,
            "threshold": picks.threshold,
            "learned": picks.learned,
        }

    def results(self, output: hpcsim.Output, rows: list[int], done: list[Any]) -> dict[str, Any]:
        series, (listing, suffix, _) = self.series, _files(self.settings)
        folder = output.path(listing).parent
        files = {
            MICROGRAPH: [series.names[row] for row in rows],
            COORDINATE_FILE: written(series, rows, folder, self.ending),
        }
        write_star(output.path(listing), {"coordinate_files": files})
        # RELION 3.1 knows the picks by this file's name.
        with hpcsim.replacing(output.path(suffix)) as file:
            file.write(name_from(series.project, self.settings.micrographs) + "\n")
        counts, scores, levels, learned = (np.array([e[key] for e in done]) for key in done[0])
        report = hpcsim.Report("Picking")
        report.facts(
            {
                "Input": self.settings.micrographs,
                "Micrographs": len(rows),
                "Particles": counts.sum(),
                "Diameter": f"{self.rules(1).least_diameter_A:.0f} to {self.diameter_A:.0f} Å",
                "Templates": self.settings.templates,
                "Picked by their own profile": learned.sum(),
            }
        )
        charts = {"Picks": {"": counts}, "Score": {"median": scores, "threshold": levels}}
        by_micrograph(report, rows, charts)
        for n in spread_over(counts):
            self._show(report, rows[n], folder)
        list_skipped(report, series.names, rows)
        report.write(output.path("report.html"))
        return {
            "micrographs": len(rows),
            "particles": counts.sum(),
            "particles_per_micrograph": counts.mean(),
            "particle_diameter_A": self.diameter_A,
            "micrographs_by_own_profile": learned.sum(),
        }

    def _show(self, report: hpcsim.Report, row: int, folder: Path) -> None:
        try:
            image = read_micrograph(self.series.paths[row])
        except hpcsim.InputError:
            return  # It has gone since it was picked.
        factor, stem = -(-max(image.shape) // _SHOWN_PX), self.series.stems[row]
        radius = self.diameter_A / 2 / factor / self.series.optics_of(row).pixel_A
        margin = math.ceil(2 * radius)
        contrast = Contrast(image, min(factor, min(image.shape) // 4), margin, dark=False)
        waves = FREQUENCIES * radius
        smooth = contrast.filtered(np.exp(-((waves / 2.5) ** 2)) * -np.expm1(-((20 * waves) ** 2)))
        values = hpcsim.default_context().to_host(smooth)[margin:, margin:]
        values = values[: contrast.shape[0], : contrast.shape[1]]
        places = places_in(read_coordinates(folder / (stem + self.ending)))
        centres, caption = (places + 0.5) / contrast.factor - 0.5, f"{len(places):,} picks"
        grey_picture(report, stem, values / values.std(), 3, caption, centres, 1.1 * radius)


def _files(settings: Pick) -> list[str]:
    return [f"{settings.pickname}.star", f"coords_suffix_{settings.pickname}.star", "report.html"]


def estimate(settings: Pick) -> hpcsim.Estimate:
    picking = _Picking(settings)
    series, pixel_A = picking.series, max(picking.pixels_A)
    least_A = picking.rules(pixel_A).least_diameter_A
    if least_A < 4 * pixel_A or picking.diameter_A > 20 * least_A:
        raise hpcsim.InputError(
            f"particles of {least_A:g} to {picking.diameter_A:g} Å cannot be picked with pixels of "
            f"{pixel_A:g} Å: the smallest needs 4 pixels, and a 20th of the largest"
        )
    reals, warnings = {"a micrograph": _ARRAYS * largest_pixels(series)}, []
    if picking.references:
        tiles = [
            Tiling.of(p, picking.diameter_A, picking.low_pass_A).tile for p in picking.pixels_A
        ]
        templates = len(picking.poses[0]) * sum(2 * tile**2 for tile in tiles)
        reals["the templates (--ang, --healpix_order and --lowpass set their size)"] = templates
        if settings.ctf and picking.defocus_A is None:
            warnings.append(
                f"{settings.micrographs} gives no defocus, so the templates get no CTF: the job "
                "ctf finds it"
            )
    size = f"{len(series):,} micrographs"
    return hpcsim.Estimate(steps=len(series), size=size, other_reals=reals, warnings=warnings)


def setup(settings: Pick, context: hpcsim.Context) -> hpcsim.Simulation:
    picking = _Picking(settings)
    series = picking.series
    for pixel_A in picking.pixels_A:
        if picking.references:
            sizes = pixel_A, picking.low_pass_A, picking.rules(pixel_A)
            picking.banks[pixel_A] = Templates(picking.references, picking.poses, *sizes)
    context.synchronize()
    return over_series(
        series,
        [picking.ending],
        lambda row: read_micrograph(series.paths[row]),
        picking.work,
        picking.results,
        lane_bytes=4 * _ARRAYS * largest_pixels(series) + context.working_bytes,
    )


job = with_aliases(
    relion_job(
        Pick,
        estimate,
        setup,
        _files,
        ignored=(
            "shrink", "threshold", "max_stddev_noise", "min_avg_noise", "highpass", "sym", "pad",
            "extra_pad", "LoG_neighbour", "LoG_use_ctf", "Log_max_search", "ctf_intact_first_peak",
        ),
        implied=("LoG", "invert"),
        refused={
            "topaz*": "hpcsim lacks picking by a neural network",
            "*_fom_maps": "hpcsim keeps no maps of scores",
        },
        reads=lambda settings: settings.listed(settings.micrographs).paths,
        extendable=(),
    ),
    {"odir": "o"},
    off_if_absent=["ctf"],
)  # fmt: skip
