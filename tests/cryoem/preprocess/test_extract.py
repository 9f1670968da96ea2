"""The job `extract`, against RELION and against slices of the micrograph."""

import mrcfile
import numpy as np
import pytest
from hpcsim_cryoem.formats.coordinates import rows_of
from hpcsim_cryoem.formats.micrographs import read_micrographs
from hpcsim_cryoem.formats.particles import read_particles
from hpcsim_cryoem.formats.star import read_star, write_star

import hpcsim

PLACES = np.array([[100, 60], [40.7, 110.2], [3, 5], [197, 80]])
"""The last two reach past the edge."""
NAMES = ["MotionCorr/job002/Movies/a.mrc", "MotionCorr/job002/Movies/b.mrc"]


@pytest.fixture
def extract(tmp_path, context):
    """In a RELION project with two micrographs."""
    random = np.random.default_rng(0)
    for folder in ("MotionCorr/job002/Movies", "AutoPick/job003/Movies"):
        (tmp_path / folder).mkdir(parents=True)
    for name, places in zip(NAMES, (PLACES, PLACES[:2] + 9)):
        image = random.normal(size=(160, 200)) + 0.05 * np.arange(200) + 1000
        mrcfile.write(tmp_path / name, image.astype("f4"))
        columns = dict(zip(("rlnCoordinateX", "rlnCoordinateY"), places.T))
        write_star(tmp_path / f"AutoPick/job003/Movies/{name[-5]}_autopick.star", {"": columns})
    optics = {"rlnOpticsGroupName": ["a"], "rlnOpticsGroup": 1, "rlnMicrographPixelSize": 1.5}
    optics |= {"rlnVoltage": 300.0, "rlnSphericalAberration": 2.7, "rlnAmplitudeContrast": 0.1}
    rows = {"rlnMicrographName": NAMES, "rlnOpticsGroup": 1, "rlnDefocusU": [1e4, 2e4]}
    rows |= {"rlnDefocusV": [9e3, 19e3], "rlnDefocusAngle": 20.0}
    write_star(tmp_path / "mics.star", {"optics": optics, "micrographs": rows})

    def run(output="ours", restart=False, **keys):
        how = {"restart": restart, "overwrite": not restart}
        if not keys.keys() & {"particles", "coordinates", "coord_suffix"}:
            keys |= {"coord_dir": "AutoPick/job003", "coord_suffix": "_autopick.star"}
        keys = {"micrographs": "mics.star", "project": ".", "box_px": 48} | keys
        for key in keys.keys() & {
            "micrographs",
            "project",
            "coord_dir",
            "particles",
            "coordinates",
        }:
            keys[key] = str(tmp_path / keys[key])
        case = {"job": "cryoem.extract", **keys}
        run.summary = hpcsim.run(case, output=tmp_path / output, quiet=True, **how)
        return load(tmp_path, f"{output}/particles.star")

    return run


def load(project, star):
    particles = read_particles(project / star, project)
    names = particles.images
    stacks = [mrcfile.read(project / name) for name in names.stacks]
    stacks = [each.reshape(-1, *each.shape[-2:]) for each in stacks]
    return particles, np.array([stacks[s][n - 1] for s, n in zip(names.stack, names.number)])


def assert_same(ours, theirs, *labels):
    np.testing.assert_allclose(ours[1], theirs[1], atol=0.01)
    assert ours[0].optics[0].pixel_A == pytest.approx(theirs[0].optics[0].pixel_A)
    for label in ("rlnCoordinateX", "rlnCoordinateY", "rlnDefocusU", "rlnDefocusAngle", *labels):
        np.testing.assert_allclose(ours[0].numbers(label), theirs[0].numbers(label), atol=1e-4)


SHARED = "--i mics.star --extract --extract_size 48 --part_dir theirs/ --part_star theirs.star"


@pytest.mark.parametrize(
    ("flags", "keys"),
    [
        ("--norm --bg_radius 18 --invert_contrast", {}),
        ("--norm --bg_radius 7 --invert_contrast --scale 20", {"scaled_box_px": 20}),
        ("--norm --bg_radius 18 --no_ramp", {"no_ramp": True, "invert_contrast": False}),
        ("--scale 24", {"scaled_box_px": 24, "norm": False, "invert_contrast": False}),
    ],
)
def test_relion_extracts_the_same_particles(extract, relion, tmp_path, flags, keys):
    picks = "--coord_dir AutoPick/job003/ --coord_suffix _autopick.star"
    relion("relion_preprocess", *f"{SHARED} {picks} {flags}".split())
    assert_same(extract(**keys), load(tmp_path, "theirs.star"))


def test_relion_moves_to_the_same_refined_centres(extract, relion, tmp_path):
    first, _ = extract("first", scaled_box_px=16)
    random = np.random.default_rng(1)
    labels = "rlnOriginXAngst", "rlnOriginYAngst", "rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"
    values = random.uniform(-1, 1, (5, 6)) * [[9], [9], [180], [180], [180]]
    changes = dict(zip(labels, values)) | {"rlnDefocusU": np.linspace(1e4, 11e3, 6)}
    first.write(tmp_path / "run_data.star", changes)
    flags = "--reextract_data_star run_data.star --recenter --recenter_x 1 --recenter_z -2"
    relion(
        "relion_preprocess", *f"{SHARED} {flags} --norm --bg_radius 18 --invert_contrast".split()
    )
    ours = extract(particles="run_data.star", recenter_x_px=1, recenter_z_px=-2)
    assert_same(ours, load(tmp_path, "theirs.star"), *labels)


def test_box_files_and_plain_rows_give_slices_of_the_micrograph(extract, tmp_path):
    expected = mrcfile.read(tmp_path / NAMES[0])[None, 36:84, 76:124]
    texts = {".box": "90\t50\t20\t20\r\n", ".txt": "\ufeffx y\n\n100 60 0.5 # one\n"}
    for suffix, text in texts.items():
        (tmp_path / NAMES[0]).with_suffix(suffix).write_text(text)
        particles, images = extract(coord_suffix=suffix, norm=False, invert_contrast=False)
        assert np.array_equal(images, expected)
        assert particles.numbers("rlnDefocusU").tolist() == [1e4]
        assert "1 micrographs have no file of coordinates" in extract.summary["warnings"][0]
    (tmp_path / NAMES[0]).with_suffix(".txt").write_text("100 60\n100,5 60,5\n")
    with pytest.raises(hpcsim.InputError, match=r"a\.txt, line 2"):
        extract(coord_suffix=".txt")


@pytest.mark.parametrize("changed", ["picks", "micrograph"])
def test_a_restart_cuts_again_what_has_changed_at_the_same_size(
    extract, tmp_path, monkeypatch, changed
):
    large = np.random.default_rng(0).normal(size=(2, 400, 400)).astype("f4")
    mrcfile.write(tmp_path / NAMES[0], large[0], overwrite=True)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("hpcsim_cryoem.jobs.extract.list_skipped", lambda *_: 1 / 0)
        extract()  # It fails once both stacks are written.
    other = (tmp_path / "ours/Movies/b.mrcs").stat().st_mtime_ns
    if changed == "picks":
        columns = dict(zip(("rlnCoordinateX", "rlnCoordinateY"), PLACES[::-1].T))
        write_star(tmp_path / "AutoPick/job003/Movies/a_autopick.star", {"": columns})
    else:
        mrcfile.write(tmp_path / NAMES[0], large[1], overwrite=True)
    assert_same(extract(restart=True), extract("fresh"))
    assert (tmp_path / "ours/Movies/b.mrcs").stat().st_mtime_ns == other


def test_the_mark_of_relion_3_is_refused_as_a_list_with_the_right_flags(extract):
    with pytest.raises(hpcsim.InputError, match=r"--coord_dir \S*job003 --coord_suffix _a\.star"):
        extract(coordinates="AutoPick/job003/coords_suffix_a.star")


def test_a_micrograph_without_picks_gives_no_stack(extract, tmp_path):
    (tmp_path / "AutoPick/job003/Movies/a_autopick.star").write_text("")
    assert extract()[0].images.stacks == ["ours/Movies/b.mrcs"]


@pytest.mark.parametrize(
    ("listed", "named", "rows", "warned"),
    [
        ("m/g1/a m/g2/b", "m/g2/a m/g2/b", [None, 1], False),
        ("m/g1/a", "m/g2/a", [None], False),
        ("m/g1/a m/g2/a", "old/g2/a old/g1/a", [1, 0], True),
        ("m/g1/a m/g2/b", "old/g2/a", [None], False),
        ("m/Movies/a m/Movies/b", "sim/Truth/b", [1], True),
    ],
)
def test_picks_never_pass_to_another_grid(tmp_path, listed, named, rows, warned):
    listed, named = ([f"{name}.mrc" for name in each.split()] for each in (listed, named))
    write_star(tmp_path / "a.star", {"": {"rlnMicrographName": listed}})
    series = read_micrographs(tmp_path / "a.star", tmp_path, given={"angpix": 1})
    found, warnings = rows_of(series, named)
    assert (found, bool(warnings)) == (rows, warned)


def test_dust_is_removed_on_its_own_side(extract, tmp_path):
    with mrcfile.open(tmp_path / NAMES[0], "r+") as file:
        file.data[60, 100:102] += 50, -50
    white, black = extract(white_dust=5, float16=True)[1][0, 24, 24:26]
    assert abs(white) < 1
    assert black > 30


def test_particles_follow_micrographs_of_another_binning(extract, tmp_path):
    first, _ = extract("first")
    listed = read_star(tmp_path / "mics.star")
    listed["optics"] = listed["optics"].changed({"rlnMicrographPixelSize": 3.0})
    write_star(tmp_path / "binned.star", listed)
    second, _ = extract(micrographs="binned.star", particles="first/particles.star")
    x = first.numbers("rlnCoordinateX") / 2
    np.testing.assert_allclose(second.numbers("rlnCoordinateX"), x, atol=1)


def test_a_micrograph_that_cannot_serve_is_skipped(extract, tmp_path):
    mrcfile.write(tmp_path / NAMES[0], np.ones((64, 64), "f4"), overwrite=True)
    particles, _ = extract()
    assert particles.table.text("rlnMicrographName") == [NAMES[1]] * 2
    assert particles.numbers("rlnDefocusU").tolist() == [2e4] * 2
    assert "the pick at (100, 60) lies outside" in extract.summary["skipped"][NAMES[0]]
