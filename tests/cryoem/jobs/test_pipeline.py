"""The packaged pipeline makes as good a map from movies as the true positions and poses give."""

import itertools

import mrcfile
import numpy as np
import pytest
from hpcsim_cryoem.formats.coordinates import places_in
from hpcsim_cryoem.formats.star import read_star
from scipy.spatial import KDTree

import hpcsim

# More stages, which take the simulator's particles from the same micrographs.
FROM_THE_TRUTH = {
    "stage.true_particles": {
        "job": "cryoem.extract",
        "micrographs": "@ctf/micrographs_ctf.star",
        "particles": "@microscope/true_particles.star",
        "box_px": 128,
        "scaled_box_px": 96,
    },
    "stage.true_map": {"job": "cryoem.reconstruct", "particles": "@true_particles/particles.star"},
    "stage.true_mask": {"job": "cryoem.mask", "map": "@true_map/map.mrc"},
    "stage.true_sharpen": {
        "job": "cryoem.postprocess",
        "half_map": "@true_map/half1.mrc",
        "mask": "@true_mask/mask.mrc",
    },
}


def frames(density):
    """In each of the frames, mirrored or not, that have a D2 molecule's axes along x, y and z."""
    for order in itertools.permutations(range(3)):
        yield density.transpose(order)
        yield np.roll(density.transpose(order)[::-1], 1, axis=0)


def assert_defocus_and_picks_are_true(folder):
    """From the micrographs that `motion` has made of the drifting movies."""
    true = read_star(folder / "microscope/true_micrographs.star")["micrographs"]
    found = read_star(folder / "ctf/micrographs_ctf.star")["micrographs"]
    for label in ("rlnDefocusU", "rlnDefocusV"):
        np.testing.assert_allclose(found.numbers(label), true.numbers(label), rtol=0.01)
    turn = found.numbers("rlnDefocusAngle") - true.numbers("rlnDefocusAngle")
    assert abs((turn + 90) % 180 - 90).max() < 5

    def places(name):
        """The number of the movie is a third axis, along which no pick is near another."""
        table = read_star(folder / name)["particles"]
        movies = [1000 * int(each[-9:-4]) for each in table.text("rlnMicrographName")]
        return np.column_stack([places_in(table), movies])

    true, found = places("microscope/true_particles.star"), places("extract/particles.star")
    right = (KDTree(found).query(true)[0] < 150 / 5 / 1.8).sum()  # A fifth of the diameter.
    assert right >= 0.9 * len(true), "recall"
    assert right >= 0.9 * len(found), "precision"


def test_the_example_passes_its_check(command):
    done = command("check", "cryoem-pipeline")
    assert done.returncode == 0, done.stderr
    assert "sharpen" in done.stdout


@pytest.mark.long
def test_its_map_is_within_two_shells_of_that_from_the_truth(context, tmp_path):
    results = hpcsim.run("cryoem-pipeline", FROM_THE_TRUTH, output=tmp_path, quiet=True)["results"]
    assert_defocus_and_picks_are_true(tmp_path)
    found, true = (96 * 2.4 / results[name]["resolution_A"] for name in ("sharpen", "true_sharpen"))
    assert true < 47, "at Nyquist, the two could not differ"
    assert round(found) >= round(true) - 2
    found, true = (
        mrcfile.read(tmp_path / name / "postprocess_masked.mrc")
        for name in ("sharpen", "true_sharpen")
    )
    assert max(np.corrcoef(each.ravel(), true.ravel())[0, 1] for each in frames(found)) > 0.95
