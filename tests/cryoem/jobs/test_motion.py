"""The job `motion`, on the movies of `simulate`, against their truth and against RELION."""

import json
import runpy
import shutil
from pathlib import Path

import mrcfile
import numpy as np
import pytest
import tifffile
from hpcsim_cryoem.formats.star import read_star
from scipy import ndimage

import hpcsim

errors = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/movies.py"))["errors"]
FIRST = "Movies/movie_00001"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Small frames have few particles, so these have more contrast than real ones."""
    project = tmp_path_factory.mktemp("project")
    case = {
        "job": "cryoem.simulate", "project": str(project), "movies": 2, "frames": 12,
        "width_px": 576, "height_px": 480, "box_px": 48, "pixel_size_A": 2, "potential_V": 12,
        "dose_per_frame_e_per_A2": 3, "particles_per_movie": 90, "local_drift_A": 6,
    }  # fmt: skip
    hpcsim.run(case, output=project / "set", quiet=True)
    return project / "set"


@pytest.fixture
def motion(context, made, tmp_path, monkeypatch):
    shutil.copytree(made, tmp_path / "set")
    monkeypatch.chdir(tmp_path)

    def run(output="out", **keys):
        case = {"movies": "set/movies.star", "gain_reference": "set/gain.mrc"}
        case |= {"job": "cryoem.motion", "dose_per_frame_e_per_A2": 3} | keys
        return hpcsim.run(case, output=output, quiet=True)

    return run


def correlation(first, second, blur=0):
    a, b = (ndimage.gaussian_filter(mrcfile.read(p).astype(float), blur) for p in (first, second))
    return np.corrcoef(a[20:-20, 20:-20].ravel(), b[20:-20, 20:-20].ravel())[0, 1]


def shifts(path):
    table = read_star(Path(path))["global_shift"]
    return np.stack([table.numbers(f"rlnMicrographShift{axis}") for axis in "XY"], -1)


def test_the_drift_and_the_hot_pixels_are_found(motion):
    results = motion()["results"]
    for number, stem in enumerate(("movie_00001", "movie_00002")):
        assert max(errors(Path(f"out/Movies/{stem}.star"), number)) < 0.2
        assert correlation(f"out/Movies/{stem}.mrc", f"set/Truth/{stem}.mrc", 2) > 0.95
    found, true = (read_star(Path(f"{n}/movie_00001.star")) for n in ("out/Movies", "set/Truth"))
    for label in ("rlnCoordinateX", "rlnCoordinateY"):
        assert set(found["hot_pixels"].text(label)) >= set(true["hot_pixels"].text(label))
    listed = read_star(Path("out/corrected_micrographs.star"))["micrographs"]
    length_A = (
        2 * np.linalg.norm(np.diff(shifts("set/Truth/movie_00001.star"), axis=0), axis=1).sum()
    )
    assert listed.numbers("rlnAccumMotionTotal")[0] == pytest.approx(length_A, rel=0.03)
    assert (results["micrographs"], results["dose_weighted"]) == (2, True)
    assert "movie_00002.tif" in Path("out/report.html").read_text()


def test_simulated_counts_have_the_dose_and_poissons_noise(made):
    counts = tifffile.imread(made / f"{FIRST}.tif")[:, ::-1]
    assert (counts * mrcfile.read(made / "gain.mrc")).mean() == pytest.approx(12, rel=0.005)
    late = np.diff(counts[-2:].astype(float), axis=0)
    assert late.var() == pytest.approx(2 * counts.mean(), rel=0.03)
    rows = read_star(made / "true_particles.star")["particles"].take(np.arange(90))
    x, y = (rows.integers(f"rlnCoordinate{axis}") for axis in "XY")
    smooth = ndimage.gaussian_filter(mrcfile.read(made / "Truth/movie_00001.mrc"), 6)
    assert np.percentile(smooth[y, x], 90) < np.percentile(smooth, 25)


def test_relion_finds_the_same_drift_and_the_same_micrographs(motion, relion):
    turned = np.rot90(mrcfile.read("set/gain.mrc")[:, ::-1])
    tifffile.imwrite("gain.tif", turned[::-1])
    keys = {"gain_rotation": 1, "gain_flip": 2, "first_frame": 2, "save_noDW": True}
    motion(gain_reference="gain.tif", spectrum_frames=3, spectrum_size_px=96, **keys)
    flags = (
        "--i set/movies.star --use_own --gainref gain.tif --gain_rot 1 --gain_flip 2 --patch_x 4 "
        "--patch_y 4 --dose_weighting --dose_per_frame 3 --first_frame_sum 2 --save_noDW "
        "--grouping_for_ps 3 --ps_size 96"
    )
    relion("relion_run_motioncorr", *flags.split(), "--o", "relion/")
    ours, theirs = f"out/{FIRST}", f"relion/set/{FIRST}"
    assert (mrcfile.read("out/gain.mrc") == mrcfile.read("relion/gain.mrc")).all()
    assert np.linalg.norm(shifts(f"{ours}.star") - shifts(f"{theirs}.star"), axis=1).max() < 0.3
    models = [read_star(Path(f"{each}.star"))["local_motion_model"] for each in (ours, theirs)]
    last = [each.numbers("rlnMotionModelCoeff").reshape(12, 3) @ [10, 100, 1000] for each in models]
    assert abs(last[0] - last[1])[[1, 3, 7, 9]].max() < 0.15 * abs(last[1]).max()
    for ending in (".mrc", "_noDW.mrc"):
        assert correlation(ours + ending, theirs + ending, 1) > 0.98
        means = [mrcfile.read(each + ending).mean() for each in (ours, theirs)]
        assert means[0] == pytest.approx(means[1], rel=0.002)
    spectra = [mrcfile.read(f"{each}_PS.mrc")[10:44, 10:86].ravel() for each in (ours, theirs)]
    assert np.corrcoef(spectra)[0, 1] > 0.9

    # It takes our files for finished work, and reads their motion.
    shutil.copytree("out/Movies", "again/set/Movies")
    relion("relion_run_motioncorr", *flags.split(), "--o", "again/", "--only_do_unfinished")
    read = read_star(Path("again/corrected_micrographs.star"))["micrographs"]
    path = shifts(f"{ours}.star")[1:]
    length = np.linalg.norm(np.diff(path, axis=0), axis=1).sum()
    assert read.numbers("rlnAccumMotionTotal")[0] == pytest.approx(length, rel=1e-4)


def test_binning_keeps_the_grey_scale_and_the_movies_pixels_for_the_motion(motion):
    keys = {"movies": f"set/{FIRST}.tif", "pixel_size_A": 2, "voltage_kV": 300}
    motion(bin_factor=1.5, float16=True, dose_weighting=False, **keys)
    with mrcfile.open(f"out/{FIRST}.mrc") as file:
        assert (file.data.shape, file.data.dtype, file.voxel_size.x) == ((320, 384), "f2", 3)
        assert file.data.mean(dtype=float) == pytest.approx(12 * 12, rel=0.005)
    optics = read_star(Path("out/corrected_micrographs.star"))["optics"]
    assert optics.numbers("rlnMicrographPixelSize").tolist() == [3]
    assert max(errors(Path(f"out/{FIRST}.star"), 0)) < 0.2


def test_bad_movies_are_listed_and_the_rest_go_on(motion, command, context):
    whole = Path("set/Movies/movie_00002.tif").read_bytes()
    Path("set/Movies/a_cut.tif").write_bytes(whole[: len(whole) // 2])
    for name, shape in {
        "b_blank": (5, 480, 576),
        "c_small": (5, 96, 96),
        "d_one": (480, 576),
    }.items():
        tifffile.imwrite(f"set/Movies/{name}.tif", np.ones(shape, np.uint8))
    noise = np.random.default_rng(0).poisson(12 / mrcfile.read("set/gain.mrc"), (5, 480, 576))
    tifffile.imwrite("set/Movies/noise.tif", noise[:, ::-1].astype(np.uint8))
    flags = (
        "--i set/Movies/*.tif --angpix 2 --voltage 300 --o out/ --use_own --j 4 --bfactor 150 "
        "--gainref set/gain.mrc --dose_per_frame 3 --last_frame_sum -1 --pipeline_control out/"
    )
    done = command("cryoem", "motion", *flags.split(), ranks=2)
    assert done.returncode == 0, done.stderr
    assert "give --cs" in done.stderr
    assert "Skipped 4 of 7" in done.stdout.splitlines()[-1]
    summary = json.loads(Path("out/summary.json").read_text())
    for reason, words in zip(
        summary["skipped"].values(), ("cut short", "blank", "96 by", "1 frame")
    ):
        assert words in reason
    assert not summary["results"]["dose_weighted"]
    listed = read_star(Path("out/corrected_micrographs.star"))["micrographs"]
    stems = "movie_00001", "movie_00002", "noise"
    assert listed.text("rlnMicrographName") == [f"out/Movies/{stem}.mrc" for stem in stems]
    assert summary["results"]["unaligned"] == 1
    assert summary["warnings"][-1].endswith("or more: set/Movies/noise.tif")
    assert summary["warnings"][-1] in done.stderr
    assert "a_cut.tif" in Path("out/report.html").read_text()


def test_check_takes_a_finished_pipeline_whose_movies_are_archived(motion, command):
    Path("case.toml").write_text(
        'job = "pipeline"\n[stage.motion]\njob = "cryoem.motion"\nmovies = "set/Movies/*1.tif"\n'
        "pixel_size_A = 2\nvoltage_kV = 300\nlast_frame = 3"
    )
    hpcsim.run("case.toml", output="out", quiet=True)
    Path("set/Movies").rename("archive")
    done = command("check", "case.toml", "--output", "out")
    assert "finished, in out/motion" in done.stdout, done.stderr
    with pytest.raises(hpcsim.InputError, match=r"gone: \S*movie_00001\.tif"):
        hpcsim.run("case.toml", {"stage.motion.last_frame": 4}, output="out", restart=True)


def test_what_would_spoil_all_movies_stops_the_job_at_once(motion):
    gain = mrcfile.read("set/gain.mrc")
    wrong = {"small": gain[:100], "across": gain.T, "flipped": gain[::-1], "inverse": 1 / gain}
    for name, values in (wrong | {"both": 1 / gain[::-1]}).items():
        mrcfile.write(f"{name}.mrc", np.ascontiguousarray(values))
    Path("a.eer").touch()
    cases = {
        "576 by 100 pixels.*576 by 480": {"gain_reference": "small.mrc"},
        "--gain_rot": {"gain_reference": "across.mrc"},
        "--gain_rot 0 --gain_flip 1": {"gain_reference": "flipped.mrc"},
        "give its reciprocal, or": {"gain_reference": "inverse.mrc"},
        "reciprocal with --gain_rot 0 --gain_flip 1": {"gain_reference": "both.mrc"},
        "a.eer is an EER movie": {"movies": "a.*", "pixel_size_A": 1, "voltage_kV": 300},
        "eer is an EER movie": {"movies": "*.eer"},
        "does not divide": {"bin_factor": 1.7},
        "100% of the pixels": {"defect_file": "set/gain.mrc"},
    }
    for message, keys in cases.items():
        with pytest.raises(hpcsim.InputError, match=message):
            motion(**keys)
        assert not Path("out/Movies").exists()


@pytest.mark.long
def test_drift_is_within_three_tenths_of_a_pixel_at_a_real_size_and_dose(
    context, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    sizes = {"movies": 1, "width_px": 3710, "height_px": 3838, "box_px": 160, "pixel_size_A": 1.06}
    hpcsim.run({"job": "cryoem.simulate", **sizes}, output="set", quiet=True)
    keys = {"movies": "set/movies.star", "gain_reference": "set/gain.mrc"}
    hpcsim.run(
        {"job": "cryoem.motion", "dose_per_frame_e_per_A2": 1, **keys}, output="out", quiet=True
    )
    assert max(errors(Path(f"out/{FIRST}.star"), 0)) < 0.3
