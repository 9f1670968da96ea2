"""The job `motion`: from movies to micrographs."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cryoem.formats.micrographs import (
    MICROGRAPH,
    MICROGRAPH_PIXEL,
    MOVIE,
    MOVIE_PIXEL,
    NO_DW,
    SPECTRUM,
    Micrographs,
    name_from,
)
from hpcsim_cryoem.formats.motion import write_motion
from hpcsim_cryoem.formats.movies import Movie, open_movie
from hpcsim_cryoem.formats.mrc import write_map
from hpcsim_cryoem.jobs.aliases import with_aliases
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.motion.camera import Camera, read_defects, size_of
from hpcsim_cryoem.motion.correction import correct
from hpcsim_cryoem.motion.fit import local_shifts
from hpcsim_cryoem.motion.reduced import reduction
from hpcsim_cryoem.motion.settings import MotionSettings
from hpcsim_cryoem.preprocess.micrograph import naming
from hpcsim_cryoem.preprocess.series import over_series, written
from hpcsim_cryoem.reports.drift import write_drift_report

_LIST, _GAIN = "corrected_micrographs.star", "gain.mrc"
_THREADS_A_LANE = 4
_UNALIGNED_A = 5
"""An expected error of the shifts that is as large as a drift, so that they tell nothing."""


def _lane_bytes(settings: MotionSettings, sample: Movie, pixel_A: float) -> int:
    """The frames, and the larger of the alignment's arrays and the sums."""
    count, height, width = settings.used(sample)
    reduced = 16 * count / reduction(sample.shape, pixel_A) ** 2
    sums = 4 * (14 + count / (settings.spectrum_frames or math.inf))
    return int(height * width * (count * sample.dtype.itemsize + 16 + max(reduced, sums)))


def estimate(settings: MotionSettings) -> hpcsim.Estimate:
    series = settings.series()
    sample = settings.sample(series)
    unweighted = "frames are added without dose weighting: give --dose_per_frame to have it"
    warnings = [unweighted] * (not settings.weighted and settings.dose_weighting is None)
    if "rlnSphericalAberration" not in series.optics_table:
        warnings.append(
            f"{_LIST} will lack the spherical aberration, without which RELION does not read it: "
            "give --cs, and --amplitude_contrast for the CTF"
        )
    return hpcsim.Estimate(
        steps=len(series),
        size=f"{len(series):,} movie{'s' * (len(series) > 1)} of {sample.shape[0]} frames of "
        + size_of(sample.shape),
        other_reals={"a movie": _lane_bytes(settings, sample, series.optics[0].pixel_A) // 4},
        warnings=warnings,
    )


def setup(settings: MotionSettings, context: hpcsim.Context) -> hpcsim.Simulation:
    series = settings.series()
    sample = context.once(settings.sample, series)
    gain, shape = context.once(settings.gain, sample), sample.shape[1:]
    defects = (
        context.once(read_defects, settings.defect_file, shape) if settings.defect_file else None
    )
    camera = Camera(np.ones(shape, np.float32) if gain is None else gain, defects)
    decoders = hpcsim.closing(ThreadPoolExecutor(context.threads, "hpcsim-frames"))
    columns = {MICROGRAPH: ".mrc", "rlnMicrographMetadata": ".star"}
    if settings.save_noDW and settings.weighted:
        columns[NO_DW] = "_noDW.mrc"
    if settings.spectrum_frames:
        columns[SPECTRUM] = "_PS.mrc"

    def read(row: int) -> tuple[Movie, hpcsim.Array]:
        movie = open_movie(series.paths[row])
        if movie.shape[1:] != shape and (settings.gain_reference or settings.defect_file):
            raise hpcsim.InputError(
                f"{movie.path} has frames of {size_of(movie.shape)}, and the camera has "
                f"{size_of(shape)}"
            )
        used, fill = settings.used(movie), movie.reader(settings.first_frame - 1)
        return movie, hpcsim.default_context().filled(used, movie.dtype, fill, decoders.map)

    def work(row: int, held: tuple[Movie, hpcsim.Array], paths: list[Path]) -> dict[str, Any]:
        return _correct(settings, series, row, camera, *held, paths)

    def results(output: hpcsim.Output, rows: list[int], records: list[Any]) -> dict[str, Any]:
        if gain is not None and settings.turns_gain:
            write_map(output.path(_GAIN), gain, series.optics[0].pixel_A)
        return _results(settings, series, output, columns, rows, records)

    return over_series(
        series,
        list(columns.values()),
        read,
        work,
        results,
        lane_bytes=_lane_bytes(settings, sample, series.optics[0].pixel_A),
        # Kernels share out well among threads, so a few lanes only fill each other's pauses.
        most_lanes=max(2, context.threads // _THREADS_A_LANE),
    )


def _correct(
    settings: MotionSettings,
    series: Micrographs,
    row: int,
    camera: Camera,
    movie: Movie,
    frames: hpcsim.Array,
    paths: list[Path],
) -> dict[str, Any]:
    optics, to_host = series.optics_of(row), hpcsim.default_context().to_host
    with naming(movie.path):
        if frames.shape[1:] != camera.shape:
            camera = Camera(np.ones(frames.shape[1:], np.float32))
        done = correct(frames, camera, treatment := settings.treatment(optics))
    pixel_A = optics.pixel_A * settings.bin_factor
    for path, image in zip([paths[0], *paths[2:]], (done.micrograph, done.plain)):
        if image is not None:
            write_map(path, to_host(image), pixel_A, float16=settings.float16)
    if done.spectrum is not None:
        write_map(paths[-1], to_host(done.spectrum), treatment.spectrum_pixel_A)

    folder = paths[0].parents[series.stems[row].count("/")]
    inputs = {
        "rlnMicrographGainName": folder / _GAIN if settings.turns_gain else settings.gain_reference,
        "rlnMicrographDefectFile": settings.defect_file,
    }
    dose = settings.dose_per_frame_e_per_A2
    general = {
        MOVIE: series.names[row],
        **{label: name_from(series.project, path) for label, path in inputs.items() if path},
        "rlnMicrographBinning": float(settings.bin_factor),
        MOVIE_PIXEL: float(optics.pixel_A),
        **({"rlnMicrographDoseRate": float(dose)} if dose else {}),
        "rlnMicrographPreExposure": float(settings.pre_exposure_e_per_A2),
        "rlnVoltage": float(optics.voltage_kV),
    }
    motion = replace(done.motion, shape=movie.shape, first=settings.first_frame - 1)
    write_motion(paths[1], motion, general)
    v, u = np.indices((5, 5)).reshape(2, -1) / 5 - 0.4
    local = np.sqrt((local_shifts(motion, u, v)[-1] ** 2).sum(-1).mean())
    return {
        "path_A": (motion.shifts * optics.pixel_A).round(3),
        "local_A": float(local * optics.pixel_A),
        "error_A": done.error_px * optics.pixel_A,
        "hot_pixels": len(motion.hot),
    }


def _results(
    settings: MotionSettings,
    series: Micrographs,
    output: hpcsim.Output,
    columns: dict[str, str],
    rows: list[int],
    records: list[Any],
) -> dict[str, Any]:
    paths = [np.array(record["path_A"]) for record in records]
    steps = [np.linalg.norm(np.diff(path, axis=0), axis=1) for path in paths]
    left = settings.early_dose_e_per_A2 - settings.pre_exposure_e_per_A2
    frames = min(left / (settings.dose_per_frame_e_per_A2 or 1), 1e6)
    early_steps = max(0, int(frames) - settings.first_frame)
    total, early = np.array([(each.sum(), each[:early_steps].sum()) for each in steps]).T
    folder = output.path(_LIST).parent
    series.take(rows).write(
        folder / _LIST,
        {
            MOVIE: None,
            **{label: written(series, rows, folder, ending) for label, ending in columns.items()},
            "rlnAccumMotionTotal": total,
            "rlnAccumMotionEarly": early,
            "rlnAccumMotionLate": total - early,
        },
        {MICROGRAPH_PIXEL: [each.pixel_A * settings.bin_factor for each in series.optics]},
    )
    local, error, hot = (
        np.array([record[key] for record in records])
        for key in ("local_A", "error_A", "hot_pixels")
    )
    if unaligned := [series.names[row] for row in np.compress(error >= _UNALIGNED_A, rows)]:
        output.warn(
            f"{len(unaligned):,} of {len(rows):,} movies show too little to align, so their drift "
            f"is a guess, with an expected error of {_UNALIGNED_A} Å or more",
            unaligned,
        )
    drift = {"Total": total, "Early": early, "Late": total - early, "Local": local, "Error": error}
    write_drift_report(
        output.path("report.html"), series.names, rows, paths, drift, settings.first_frame
    )
    return {
        "micrographs": len(rows),
        "skipped": len(series) - len(rows),
        "unaligned": len(unaligned),
        "pixel_size_A": series.optics[0].pixel_A * settings.bin_factor,
        "dose_weighted": settings.weighted,
        "mean_drift_A": float(total.mean()),
        "mean_early_drift_A": float(early.mean()),
        "mean_local_drift_A": float(local.mean()),
        "mean_expected_error_A": float(error.mean()),
        "mean_hot_pixels": float(hot.mean()),
    }


_job = relion_job(
    MotionSettings,
    estimate,
    setup,
    lambda settings: [_LIST, "report.html", *[_GAIN] * settings.turns_gain],
    ignored=(
        "bfactor", "group_frames", "max_iter", "ccf_downsample", "interpolate_shifts",
        "early_binning", "no_early_binning", "max_io_threads", "skip_logfile", "eer_*",
    ),
    implied=("use_own",),
    refused={
        "*motioncor2*": "hpcsim aligns frames itself: give --use_own, or neither",
        "even_odd_split": "hpcsim lacks tomography",
        "do_at_most": "list fewer movies, or stop the run with --time-limit",
    },
    reads=lambda settings: settings.series().paths,
    extendable=(),
)  # fmt: skip


job = with_aliases(_job, {}, off_if_absent=["dose_weighting"])
