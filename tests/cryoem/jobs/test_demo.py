"""The packaged example finds the poses that it hid, and is a job like any other."""

import json

import mrcfile
import numpy as np
import pytest
from hpcsim_cryoem.formats.particles import read_particles
from scipy.spatial.transform import Rotation

import hpcsim

SMALL = {"count": 150, "box_px": 24, "snr": 0.5, "iterations": 3}
SET = [word for key, value in SMALL.items() for word in ("--set", f"{key}={value}")]


def checked_results(folder):
    """After comparing the summary with the files."""
    results = json.loads((folder / "summary.json").read_text())["results"]
    given, true, found = (
        read_particles(folder / f"{name}.star", folder)
        for name in ("particles", "true_poses", "run_data")
    )
    assert given.angles_deg is None and not given.origins_A.any()
    a, b = (Rotation.from_euler("ZYZ", e.angles_deg.copy(), degrees=True) for e in (true, found))
    error = np.degrees(np.median((a * b.inv()).magnitude()))
    assert results["median_pose_error_deg"] == pytest.approx(error, abs=1e-3)
    maps = [mrcfile.read(folder / name).ravel() for name in ("true_map.mrc", "run_class001.mrc")]
    assert np.corrcoef(maps)[0, 1] > 0.8
    assert (folder / "report.html").stat().st_size
    return results


def test_it_stops_goes_on_with_other_ranks_and_leaves_a_project(command, tmp_path, device):
    (tmp_path / "temporary").mkdir()
    env = {"HPCSIM_DEVICE": device, "TMPDIR": str(tmp_path / "temporary")}
    folder = tmp_path / "results/cryoem-demo"
    assert "150 particles of 24 pixels" in command("check", "cryoem-demo", *SET, env=env).stdout
    assert not folder.exists()
    done = command("run", "cryoem-demo", *SET, "--time-limit", "0.001", env=env)
    assert done.returncode == 75, done.stderr
    assert "already holds a run" in command("run", "cryoem-demo", *SET, env=env).stderr
    done = command("run", "cryoem-demo", *SET, "--restart", ranks=2, env=env)
    assert done.returncode == 0, done.stderr
    assert checked_results(folder)["median_pose_error_deg"] < 7
    assert not list((tmp_path / "temporary").glob("hpcsim-*"))
    case = {"job": "cryoem.inspect", "particles": folder / "run_data.star", "project": folder}
    facts = hpcsim.run(case, output=tmp_path / "inspected", quiet=True)["results"]
    assert facts["has_poses"] and facts["missing_stacks"] == []


def test_double_precision_is_refused(command, tmp_path):
    for verb in ("run", "check"):
        done = command(verb, "cryoem-demo", "--precision", "double")
        assert done.returncode == 2 and "single precision only" in done.stderr
    assert not (tmp_path / "results").exists()


@pytest.mark.long
def test_the_whole_example_converges_on_the_truth(context, tmp_path):
    hpcsim.run("cryoem-demo", output=tmp_path, quiet=True)
    results = checked_results(tmp_path)
    assert results["converged"] and results["median_pose_error_deg"] < 2.5
    assert max(results["resolution_A"], results["resolution_against_truth_A"]) < 17
