"""What the iterative jobs do with their input: they keep it, leave it as it is, or refuse it."""

import re
import shlex

import numpy as np
import pytest
from hpcsim_cryoem.formats.mrc import read_stack, write_map, write_stack
from hpcsim_cryoem.formats.particles import ANGLES, ORIGINS
from hpcsim_cryoem.formats.star import read_star, write_star

import hpcsim

JOBS = ["class2d", "class3d", "refine", "abinitio"]
GRID = {"rlnImageSize": 24, "rlnImagePixelSize": 5.0}

_SHARED = """--i a.star --dont_combine_weights_via_disc --pool 3 --ctf --particle_diameter 110
    --flatten_solvent --zero_mask --oversampling 1 --offset_range 3 --offset_step 2 --j 4 --gpu ''
    --o Job/job007/run --pipeline_control Job/job007/"""
_FROM_MAP = "--ref ref.mrc --firstiter_cc --trust_ref_size --ini_high 30 --healpix_order 1 --sym C1"
PASTED = {
    "class2d": "--iter 2 --tau2_fudge 2 --K 3 --center_classes --psi_step 12 --norm --scale",
    "class3d": f"{_FROM_MAP} --pad 2 --iter 2 --tau2_fudge 4 --K 2 --norm --scale",
    "refine": f"""--auto_refine --split_random_halves {_FROM_MAP} --pad 2 --norm --scale
        --auto_local_healpix_order 2 --low_resol_join_halves 40""",
    "abinitio": """--iter 3 --grad --denovo_3dref --K 1 --sym C1 --pad 1 --healpix_order 1
        --auto_sampling --tau2_fudge 4""",
}


def contents(folder):
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in folder.iterdir() if p.is_file()}


@pytest.fixture
def refusal(study):
    """The message of a run that ends before it has written anything."""

    def run(job, **keys):
        with pytest.raises(hpcsim.InputError) as raised:
            study.run(job, **keys)
        assert not list(study.folder.glob(f"{job}/*"))
        return str(raised.value)

    return run


@pytest.mark.parametrize("job", JOBS)
def test_the_guis_command_runs_keeps_every_column_and_changes_no_input(study, command, device, job):
    optics = GRID | {"rlnBeamTiltX": 0.01, "rlnOddZernike": "[0.1,0.2]", "myCamera": "K3 no. 2"}
    columns = {
        "rlnMicrographName": [f"Movies/a b{row % 3}.mrc" for row in range(60)],
        "rlnCoordinateX": np.arange(60) + 0.125,
        "rlnRandomSubset": 1 + (np.arange(60) % 5 < 2),
        "rlnCtfFigureOfMerit": "1.23456789e-11",
        "myLabel": "001",
    }
    study.write(groups=[optics, optics | {"rlnVoltage": 200.0}], count=30, **columns)
    before, given = contents(study.folder), read_star(study.folder / "a.star")
    done = command("cryoem", job, *shlex.split(f"{_SHARED} {PASTED[job]} --device {device}"))
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    assert contents(study.folder) == before
    outcome = study.outcome("Job/job007")
    assert (outcome.folder / "RELION_JOB_EXIT_SUCCESS").exists()
    for name, table in given.items():
        for label in set(table.columns) - {*ANGLES, *ORIGINS}:
            assert outcome.data[name].text(label) == table.text(label), label
    for name in outcome.model["model_classes"].text("rlnReferenceImage"):
        assert name.split("@")[-1].startswith("Job/job007/run_")


def test_a_run_does_not_overwrite_its_own_input(study):
    study.write(count=20)
    outcome = study.run("refine", iterations=2)
    before = contents(outcome.folder)
    for keys in (
        {"particles": "refine/run_data.star"},
        {"reference": "refine/run_it001_half1_class001.mrc"},
    ):
        with pytest.raises(hpcsim.InputError, match="run_"):
            study.run("refine", options={"overwrite": True}, **keys)
        assert contents(outcome.folder) == before


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("fault", ["missing", "short", "cut", "nan"])
def test_a_bad_stack_is_refused_with_file_and_row(study, refusal, job, fault):
    study.write(groups=[GRID, GRID], count=20)
    stack = study.folder / "a1.mrcs"
    images = read_stack(stack)
    if fault == "missing":
        stack.unlink()
    elif fault == "short":
        write_stack(stack, images[:17], 5)
    elif fault == "cut":
        stack.write_bytes(stack.read_bytes()[: -3 * images[0].nbytes + 8])
    else:
        images[17, 3, 4] = np.nan
        write_stack(stack, images, 5)
    message = refusal(job)
    assert "a1.mrcs" in message
    assert "a.star" in message
    assert f"row {2 if fault == 'missing' else 36}" in message


def test_a_nan_pixel_stops_all_ranks_with_one_message(study, command, device):
    study.write(count=40)
    images = read_stack(study.folder / "a0.mrcs")
    images[36, 3, 4] = np.nan
    write_stack(study.folder / "a0.mrcs", images, 5)
    flags = shlex.split(f"{_SHARED} {PASTED['refine']} --device {device}")
    done = command("cryoem", "refine", *flags, ranks=2, timeout=120)
    assert (done.returncode, done.stderr.count("row 37")) == (2, 1), done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("job", "columns", "keys", "words"),
    [
        ("class2d", {"rlnImageName": None}, {}, "a.star.*rlnImageName"),
        ("abinitio", {"rlnDefocusU": None, "rlnDefocusV": None}, {}, "a.star.*rlnDefocusU"),
        ("refine", {"rlnDefocusU": ["1e4"] * 7 + ["nan"] * 3}, {}, "a.star.*row 8.*rlnDefocusU"),
        ("class2d", {"rlnAnglePsi": None}, {"skip_align": True}, "a.star.*rlnAnglePsi"),
        ("class3d", {"rlnAngleTilt": None}, {"sigma_angle_deg": 5}, "a.star.*rlnAngleTilt"),
        ("refine", {"rlnAngleRot": None}, {"healpix_order": 4}, "a.star.*rlnAngleRot"),
        ("refine", {"rlnRandomSubset": 2}, {}, "a.star.*one half set"),
        ("refine", {}, {"solvent_correct_fsc": True}, "needs a solvent_mask"),
        ("class2d", {}, {"classes": 11}, "10 particles, too few"),
        ("class2d", {}, {"particle_diameter_A": 200}, "200 Å.*120 Å wide"),
        ("class2d", {"make": lambda *_: np.zeros((10, 24, 24))}, {}, "a.star.*blank"),
        ("class3d", {}, {"healpix_order": 7}, "poses, and the limit"),
        ("refine", {}, {"auto_local_healpix_order": 8}, "poses, and the limit.*auto_local"),
        ("class3d", {}, {"offset_range_px": 13}, "half the box"),
        ("class3d", {}, {"symmetry": "D0"}, "symmetry 'D0'"),
        ("class3d", {}, {"reference": "absent.mrc"}, "absent.mrc"),
        ("class3d", {}, {"reference": "a.star"}, "a.star.*rlnReferenceImage"),
        ("class3d", {}, {"reference": "three.star"}, "three.star lists 3 references"),
        ("refine", {}, {"reference": "tiny.mrc"}, "tiny.mrc.*0.5 Å.*5 Å"),
        ("refine", {}, {"reference": "slab.mrc"}, "slab.mrc.*cube"),
        ("refine", {}, {"reference": "blank.mrc"}, "blank.mrc.*empty"),
        ("class3d", {}, {"solvent_mask": "blank.mrc"}, "blank.mrc.*empty"),
    ],
)
def test_bad_input_is_refused_before_the_work(
    study, refusal, write_set, blobs, job, columns, keys, words
):
    write_set("a", [GRID], 10, **columns)
    write_star(study.folder / "three.star", {"list": {"rlnReferenceImage": ["ref.mrc"] * 3}})
    write_map(study.folder / "tiny.mrc", blobs.density(32, 5), 0.5)
    write_map(study.folder / "slab.mrc", blobs.density(24, 5)[:20], 5)
    write_map(study.folder / "blank.mrc", np.zeros((24, 24, 24)), 5)
    assert re.search(words, refusal(job, **keys))


@pytest.mark.parametrize(
    ("maps", "words"),
    [
        ("reference = 'absent.mrc'", "absent.mrc: it cannot be read"),
        ("reference = 'tiny.mrc'", "the widths differ"),
        ("reference = 'ref.mrc'\nsolvent_mask = 'signed.mrc'", "between 0 and 1"),
    ],
)
def test_check_refuses_a_bad_reference_or_mask(study, command, blobs, maps, words):
    study.write(count=10)
    write_map(study.folder / "tiny.mrc", blobs.density(32, 5), 0.5)
    write_map(study.folder / "signed.mrc", blobs.density(24, 5) - 1, 5)
    case = f"job = 'cryoem.refine'\nparticles = 'a.star'\nparticle_diameter_A = 110\n{maps}"
    (study.folder / "case.toml").write_text(case)
    done = command("check", "case.toml")
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    "oddity", ["a blank image", "a blank group", "a group of one", "an unused group", "no noise"]
)
def test_odd_sets_end_with_numbers(study, job, oddity):
    study.write(groups=[GRID, GRID], count=20, noise=0 if oddity == "no noise" else 2)
    if "blank" in oddity:
        images = read_stack(study.folder / "a1.mrcs")
        images[3 if "image" in oddity else slice(None)] = 0
        write_stack(study.folder / "a1.mrcs", images, 5)
    elif "group" in oddity:
        blocks = read_star(study.folder / "a.star")
        kept = [*range(1, 40, 2), *[0] * ("one" in oddity)]
        write_star(study.folder / "a.star", blocks | {"particles": blocks["particles"].take(kept)})
    outcome = study.run(job, iterations=3)
    assert np.isfinite(outcome.maps).all()
    assert outcome.maps.any()
    assert np.isfinite(outcome.rows.numbers("rlnLogLikeliContribution")).all()
