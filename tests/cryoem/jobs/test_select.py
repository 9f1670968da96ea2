"""`select` keeps the rows of the classes asked for, as they were."""

import json
import shutil
import subprocess

import mrcfile
import numpy as np
import pytest
from gemmi import cif

import hpcsim

CLASSES = [1, 2, 1, 3, 1, 2, 1, 2, 1, 1]
ROWS = [f"{row}@p.mrcs 1 {number} 00{row}" for row, number in enumerate(CLASSES, 1)]
DATA = """data_optics
loop_
_rlnOpticsGroup
_rlnImagePixelSize
_rlnImageSize
1 2 8
data_particles
loop_
_rlnImageName
_rlnOpticsGroup
_rlnClassNumber
_ownLabel
""" + "\n".join(ROWS)
MODEL = """data_model_classes
loop_
_rlnReferenceImage
_rlnEstimatedResolution
1@Class2D/run_it025_classes.mrcs 20
2@Class2D/run_it025_classes.mrcs 9
3@Class2D/run_it025_classes.mrcs 12
4@Class2D/run_it025_classes.mrcs inf
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "run_it025_data.star").write_text(DATA)
    (tmp_path / "run_it025_model.star").write_text(MODEL)
    (tmp_path / "run_it025_optimiser.star").write_text("data_optimiser_general\n_rlnNrClasses 4")
    averages = np.random.default_rng(0).random((4, 8, 8), np.float32)
    mrcfile.write(tmp_path / "run_it025_classes.mrcs", averages)

    def select(kind="data", **settings):
        case = {"job": "cryoem.select", "particles": str(tmp_path / f"run_it025_{kind}.star")}
        return hpcsim.run(case | settings, output=tmp_path / "out")["results"]

    return select


def column(path, label):
    return list(cif.read_file(str(path))[-1].find_values(label))


@pytest.mark.parametrize(
    ("kind", "settings", "kept"),
    [
        ("data", {"classes": [3, 1]}, [1, 3]),
        ("data", {"classes": "2-4"}, [2, 3, 4]),
        ("model", {"classes": 2}, [2]),
        ("optimiser", {"min_fraction": 0.3}, [1, 2]),
        ("data", {"worst_resolution_A": 12}, [2, 3]),
        ("data", {"worst_resolution_A": 12, "min_fraction": 0.2}, [2]),
    ],
)
def test_the_classes_that_meet_all_conditions_are_kept(run, tmp_path, kind, settings, kept):
    results, out = run(kind, **settings), tmp_path / "out"
    rows = [row for row, number in zip(ROWS, CLASSES) if number in kept]
    assert (results["classes"], results["particles"]) == (kept, len(rows))
    written = (out / "particles.star").read_text().split("#4\n")[-1]
    assert written.split() == " ".join(rows).split()
    averages = column(out / "class_averages.star", "_rlnReferenceImage")
    assert averages == [f"{number}@Class2D/run_it025_classes.mrcs" for number in kept]
    assert (out / "report.html").read_text().count("<figure>") == 4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "say which classes to keep"),
        ({"classes": [5]}, "no class 5: .* are 1 to 4"),
        ({"classes": "3-1"}, "'3-1' is neither"),
        ({"classes": [4]}, "no particle"),
        ({"worst_resolution_A": 5}, "fraction of 0.6, and the best has 9 Å"),
    ],
)
def test_a_choice_that_cannot_be_met_is_refused(run, tmp_path, settings, message):
    with pytest.raises(hpcsim.InputError, match=message):
        run(**settings)
    assert not (tmp_path / "out").exists()


def test_without_a_model_only_resolutions_are_unknown(run, tmp_path):
    (tmp_path / "run_it025_model.star").unlink()
    with pytest.raises(hpcsim.InputError, match=r"needs the iteration's _model\.star"):
        run(worst_resolution_A=10)
    assert run(min_fraction=0.5)["particles"] == 6
    assert not (tmp_path / "out/class_averages.star").exists()


def test_maps_are_shown_and_make_no_class_averages(run, tmp_path):
    model = MODEL
    for number in range(1, 5):
        model = model.replace(f"{number}@Class2D/run_it025_classes.mrcs", f"Class3D/{number}.mrc")
        mrcfile.write(tmp_path / f"{number}.mrc", np.random.default_rng(0).random((8, 8, 8), "f"))
    (tmp_path / "run_it025_model.star").write_text(model)
    assert run(classes=2)["dropped_classes"] == [1, 3, 4]
    assert (tmp_path / "out/report.html").read_text().count("<figure>") == 4
    assert not (tmp_path / "out/class_averages.star").exists()


def test_relions_classes_are_selected_and_relion_goes_on_with_them(command, tmp_path):
    if not shutil.which("relion_refine"):
        pytest.skip("RELION is not installed")
    mrcfile.write(
        tmp_path / "p.mrcs", np.random.default_rng(0).normal(size=(10, 16, 16)).astype("f")
    )
    optics = "_rlnImageSize\n_rlnVoltage\n_rlnSphericalAberration\n1 2 16 300 2.7"
    (tmp_path / "p.star").write_text(DATA.replace("_rlnImageSize\n1 2 8", optics))

    def relion(source, prefix):
        flags = "--K 2 --iter 1 --particle_diameter 20 --psi_step 90 --dont_check_norm"
        line = ["relion_refine", "--i", source, "--o", prefix, *flags.split(), "--random_seed", "1"]
        subprocess.run(line, cwd=tmp_path, check=True, capture_output=True)
        return column(tmp_path / f"{prefix}_it001_data.star", "_rlnClassNumber")

    assert (
        command("cryoem", "select", "--i", "p.star", "--classes", "1-3", "--o", "a").returncode == 0
    )
    classes = relion("a/particles.star", "./run")
    count = classes.count(classes[0])
    flags = f"--i run_it001_optimiser.star --classes {classes[0]} --o b"
    done = command("cryoem", "select", *flags.split(), ranks=2)
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "b/summary.json").read_text())["results"]["particles"] == count
    assert len(relion("b/particles.star", "./next")) == count
