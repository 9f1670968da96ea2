"""The job `extract`: a stack of particles for each micrograph, and their STAR file."""

import hashlib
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
    files_by_suffix,
    files_in_list,
    places_in,
)
from hpcsim_cryoem.formats.micrographs import MICROGRAPH, MICROGRAPH_PIXEL
from hpcsim_cryoem.formats.mrc import new_stack, read_stack
from hpcsim_cryoem.formats.optics import places_of
from hpcsim_cryoem.formats.particles import ORIGINS
from hpcsim_cryoem.formats.star import read_star, write_star
from hpcsim_cryoem.formats.table import Table
from hpcsim_cryoem.formats.unset import UNSET
from hpcsim_cryoem.imaging.images import rows_in_a_batch
from hpcsim_cryoem.jobs.aliases import with_aliases
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.jobs.settings import FileName
from hpcsim_cryoem.preprocess.cutting import Cut, cut_out
from hpcsim_cryoem.preprocess.micrograph import NOT_FINITE, largest_pixels, read_micrograph
from hpcsim_cryoem.preprocess.series import SeriesInput, over_series, written
from hpcsim_cryoem.preprocess.sites import Sites, picked_sites, refined_sites
from hpcsim_cryoem.reports.report import Report
from hpcsim_cryoem.reports.series import by_micrograph, list_skipped

_SHOWN, _LARGEST_BOX = 19, 4096
_Box = Annotated[Annotated[int, Field(ge=8, le=_LARGEST_BOX, multiple_of=2)] | None, UNSET]
_Positive = Annotated[Annotated[float, Field(gt=0, le=1e5)] | None, UNSET]
_Place = Annotated[float, Field(ge=-1e5, le=1e5)]


class Extract(SeriesInput):
    """Cut particles out of micrographs, at picks or at the centres that a refinement found."""

    micrographs: Annotated[Path, Flag("i")]
    """A STAR file, best with each one's CTF, or MRC or TIFF files."""
    coordinates: Annotated[Path | None, Flag("coord_list")] = None
    """A list of files of picks, such as autopick.star."""
    coord_suffix: str | None = None
    """In place of a list: how the names of those files end, as in _autopick.star or .box."""
    coord_dir: Path | None = None
    """Their folder. Default: each micrograph's own."""
    particles: Annotated[Path | None, Flag("reextract_data_star")] = None
    """In place of picks: particles to cut out again, with their poses, CTF and half sets."""
    box_px: Annotated[_Box, Flag("extract_size")] = None
    """In the micrograph's pixels. Default: about 1.5 times the particle's diameter."""
    particle_diameter_A: Annotated[_Positive, Flag("particle_diameter")] = None
    """Only for that default."""
    scaled_box_px: Annotated[_Box, Flag("scale")] = None
    """Shrink the images to this."""
    norm: bool = True
    """Give the background a mean of 0 and a standard deviation of 1."""
    background_radius_px: Annotated[_Positive, Flag("bg_radius")] = None
    """Where it starts, in the scaled pixels. Default: 0.375 of the box."""
    no_ramp: bool = False
    """Take only the background's mean out, and not a plane."""
    white_dust: _Positive = None
    """Pixels so many standard deviations above the background's mean are set to it."""
    black_dust: _Positive = None
    """The same below."""
    invert_contrast: bool = True
    """Make dark particles white, as the other jobs need them."""
    recenter: bool = True
    """Move `particles` by their origins."""
    recenter_x_px: Annotated[_Place, Flag("recenter_x")] = 0
    """Their new centre, from that of the map, in its pixels. So are the next two."""
    recenter_y_px: Annotated[_Place, Flag("recenter_y")] = 0
    """Along y."""
    recenter_z_px: Annotated[_Place, Flag("recenter_z")] = 0
    """Along z."""
    map_pixel_size_A: Annotated[_Positive, Flag("ref_angpix")] = None
    """Of that map. Default: that of the particles' first optics group."""
    reset_offsets: bool = False
    """Set the origins to 0 afterwards."""
    keep_ctfs_micrographs: bool = False
    """Give `particles` their micrographs' CTF in place of their own."""
    float16: bool = False
    """Stacks of mode 12, which RELION reads from version 4 on."""
    star_name: FileName = "particles.star"
    """Of the list of all particles."""

    @model_validator(mode="after")
    def _has_places_and_a_box(self) -> Self:
        if sum(map(bool, (self.coordinates, self.coord_suffix, self.particles))) != 1:
            raise ValueError("give one of --coord_list, --coord_suffix and --reextract_data_star")
        if (path := self.coordinates) and path.name.startswith("coords_suffix"):
            suffix = path.name.removeprefix("coords_suffix")
            raise ValueError(
                f"{path} is no list: it marks picks for RELION 3.1. In place of --coord_list, give "
                f"--coord_dir {path.parent} --coord_suffix {suffix}"
            )
        if not (self.box_px or self.particle_diameter_A):
            raise ValueError(
                "give the box in pixels as --extract_size, or --particle_diameter in Å"
            )
        return self


def _sites(settings: Extract) -> tuple[Sites, list[Path], list[str]]:
    """With the files of picks, and warnings."""
    series, path = settings.listed(settings.micrographs), settings.particles or settings.coordinates
    blocks = read_star(settings.coordinates).values() if settings.coordinates else ()
    listing = next((table for table in blocks if COORDINATE_FILE in table), None)
    if path and listing is None:
        sites = refined_sites(series, path).with_ctf(settings.keep_ctfs_micrographs)
        if settings.recenter:
            centre = np.array([getattr(settings, f"recenter_{axis}_px") for axis in "xyz"])
            if centre.any():
                own = sites.optics_table
                centre *= settings.map_pixel_size_A or own.numbers("rlnImagePixelSize")[0]
            sites = sites.recentred(centre)
        if settings.reset_offsets:
            sites = replace(sites, table=sites.table.changed(dict.fromkeys(ORIGINS, 0.0)))
        return sites, [], list(sites.warnings)
    warnings: list[str] = []
    if listing is None:
        files = files_by_suffix(series, settings.coord_dir, settings.coord_suffix or "")
    else:
        files, warnings = files_in_list(series, listing)
    absent = [name for row, name in enumerate(series.names) if row not in files]
    lost = f"{len(absent):,} micrographs have no file of coordinates, such as {''.join(absent[:1])}"
    if not files:
        raise hpcsim.InputError(f"all {lost}")
    warnings += [lost] * bool(absent)
    return picked_sites(series, files).with_ctf(False), list(files.values()), warnings


def _cut(settings: Extract, sites: Sites) -> Cut:
    from scipy.fft import next_fast_len

    half = math.ceil(0.75 * (settings.particle_diameter_A or 0) / sites.pixels_A.min())
    box = settings.box_px or 2 * next_fast_len(max(half, 4), real=True)
    side = settings.scaled_box_px or box
    radius = settings.background_radius_px or int(0.375 * side)
    if not side <= box <= _LARGEST_BOX:
        raise hpcsim.InputError(
            f"the box of {box} pixels must lie between --scale ({side}) and {_LARGEST_BOX}"
        )
    if settings.norm and radius > side / 2:
        raise hpcsim.InputError(
            f"--bg_radius is {radius:g}, past half of the images' {side} pixels: it counts the "
            "scaled pixels"
        )
    dust, invert = (settings.black_dust, settings.white_dust), settings.invert_contrast
    return Cut(box, side, radius if settings.norm else None, not settings.no_ramp, dust, invert)


def _optics(sites: Sites, cut: Cut) -> Table:
    """Of the groups that have particles."""
    used, first, group = np.unique(
        places_of(sites.optics_table, sites.table), return_index=True, return_inverse=True
    )
    pixels_A = sites.pixels_A[first]
    mixed = abs(sites.pixels_A / pixels_A[group] - 1) > 1e-4
    sites.table.refuse(mixed, "rlnOpticsGroup", "whose micrographs differ in their pixel size")
    changes = {
        MICROGRAPH_PIXEL: pixels_A,
        "rlnImagePixelSize": pixels_A * cut.box / cut.scaled_box,
        "rlnImageSize": cut.scaled_box,
        "rlnImageDimensionality": 2,
        "rlnCtfDataAreCtfPremultiplied": None,
        "rlnCtfDataArePhaseFlipped": None,
    }
    return sites.optics_table.take(used).changed(changes)


def estimate(settings: Extract) -> hpcsim.Estimate:
    sites, _, warnings = _sites(settings)
    cut, count = _cut(settings, sites), len(sites.table)
    _optics(sites, cut)
    if "rlnDefocusU" not in sites.table:
        warnings.append(f"{settings.micrographs} gives no defocus, so the particles get no CTF")
    return hpcsim.Estimate(
        steps=len(np.unique(sites.owner)),
        size=f"{count:,} particles of {cut.scaled_box} pixels",
        other_reals={"two micrographs": 2 * largest_pixels(sites.series)},
        notes={
            "stacks": f"{count * cut.scaled_box**2 * (2 if settings.float16 else 4) / 1e9:.3g} GB"
        },
        warnings=warnings,
    )


def setup(settings: Extract, context: hpcsim.Context) -> hpcsim.Simulation:
    sites = _sites(settings)[0]
    cut, centres = _cut(settings, sites), places_in(sites.table).astype(np.int32)
    used, owner, counts = np.unique(sites.owner, return_inverse=True, return_counts=True)
    series, side = sites.series.take(used), cut.scaled_box
    members = np.split(np.argsort(owner, kind="stable"), np.cumsum(counts)[:-1])

    def work(row: int, image: Array, paths: list[Path]) -> None:
        lane, own, (height, width) = hpcsim.default_context(), centres[members[row]], image.shape
        if (
            away := (abs(own - [width / 2, height / 2]) * 2 >= np.add([width, height], cut.box))
        ).any():
            raise hpcsim.InputError(
                f"{series.paths[row]} has {width} × {height} pixels, and the pick at "
                f"{tuple(own[away.any(1)][0].tolist())} lies outside: is it of another binning?"
            )
        pixel_A = series.optics_of(row).pixel_A * cut.box / side
        batch = rows_in_a_batch(16 * cut.box**2, lane)
        with new_stack(paths[0], (len(own), side, side), pixel_A, float16=settings.float16) as fill:
            for start in range(0, len(own), batch):
                with np.errstate(invalid="ignore", over="ignore"):
                    images = cut_out(image, own[start : start + batch], cut)
                    largest = float(abs(images).max())
                if not math.isfinite(largest):
                    raise hpcsim.InputError(f"{series.paths[row]}: {NOT_FINITE}")
                if settings.float16 and largest > np.finfo(np.float16).max:
                    raise hpcsim.InputError(f"{series.paths[row]}: float16 cannot hold {largest:g}")
                fill(start, lane.to_host(images))

    def results(output: hpcsim.Output, rows: list[int], _: list[None]) -> dict[str, Any]:
        folder = output.path(settings.star_name).parent
        stacks = written(series, rows, folder, ".mrcs")
        names = [f"{n + 1:06}@{s}" for row, s in zip(rows, stacks) for n in range(counts[row])]
        kept = np.concatenate([members[row] for row in rows])
        columns = {"rlnImageName": names, MICROGRAPH: series.table.columns[MICROGRAPH][owner[kept]]}
        optics, table = _optics(sites, cut), sites.table.take(kept).changed(columns)
        write_star(output.path(settings.star_name), {"optics": optics, "particles": table})
        pixel_A, report = optics.numbers("rlnImagePixelSize")[0], Report("Extraction")
        box = f"{side} pixels of {pixel_A:g} Å"
        report.facts({"Micrographs": len(rows), "Particles": len(kept), "Box": box})
        images = read_stack(series.project / stacks[0])
        shown = [images.mean(0), *images[:_SHOWN]]
        report.gallery(series.stems[rows[0]], shown, ["mean", *map(str, range(1, len(shown)))])
        by_micrograph(report, used[rows].tolist(), {"Particles": {"": counts[rows]}})
        list_skipped(report, series.names, rows)
        report.write(output.path("report.html"))
        found = {"micrographs": len(rows), "particles": len(kept)}
        return found | {"box_px": side, "pixel_size_A": pixel_A}

    return over_series(
        series,
        [".mrcs"],
        lambda row: read_micrograph(series.paths[row]),
        work,
        results,
        lane_bytes=8 * largest_pixels(series) + 2 * context.working_bytes,
        stamp=lambda row: hashlib.sha256(centres[members[row]].tobytes()).hexdigest()[:16],
    )


def _reads(settings: Extract) -> list[Path]:
    sites, files, _ = _sites(settings)
    return [*sites.series.paths, *files]


def _take_star(command: hpcsim.Command) -> None:
    """RELION names the STAR file with its folder, which here is the output folder."""
    flags = command.flags
    if flags.get("coord_dir") == "ASINPUT":
        del flags["coord_dir"]
    if name := flags.pop("part_star", None):
        path = Path(name)
        if not (folder := flags.get("o") or command.output):
            flags["o"] = folder = str(path.parent)
        if path.parent not in (Path(), Path(folder)):
            raise hpcsim.InputError(f"--part_star must lie in the output folder, {folder}")
        flags["star_name"] = path.name


job = with_aliases(
    relion_job(
        Extract,
        estimate,
        setup,
        ["{star_name}", "report.html"],
        ignored=("pick_star",),
        implied=("extract",),
        refused={
            "phase_flip": "hpcsim corrects the CTF later, and leaves the images as they are",
            "premultiply*": "hpcsim corrects the CTF later, and leaves the images as they are",
            "window": "give a smaller --extract_size",
            "operate_*": "hpcsim normalises only what it extracts",
            "minimum_pick_fom": "give the job pick a --min_score",
        },
        reads=_reads,
        extendable=(),
    ),
    {"part_dir": "o"},
    off_if_absent=["norm", "invert_contrast", "recenter"],
    prepare=_take_star,
)
