"""The packaged pipeline makes as good a map from movies as the true positions and poses give."""

import itertools

import mrcfile
import numpy as np
import pytest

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


def test_the_example_passes_its_check(command):
    done = command("check", "cryoem-pipeline")
    assert done.returncode == 0, done.stderr
    assert "sharpen" in done.stdout


@pytest.mark.long
def test_its_map_is_within_two_shells_of_that_from_the_truth(context, tmp_path):
    results = hpcsim.run("cryoem-pipeline", FROM_THE_TRUTH, output=tmp_path, quiet=True)["results"]
    found, true = (96 * 2.4 / results[name]["resolution_A"] for name in ("sharpen", "true_sharpen"))
    assert true < 47, "at Nyquist, the two could not differ"
    assert round(found) >= round(true) - 2
    found, true = (
        mrcfile.read(tmp_path / name / "postprocess_masked.mrc")
        for name in ("sharpen", "true_sharpen")
    )
    assert max(np.corrcoef(each.ravel(), true.ravel())[0, 1] for each in frames(found)) > 0.95
