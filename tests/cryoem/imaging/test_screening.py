"""Mistakes in a set of particles that would spoil a map in silence are refused, or warned of."""

import json

import numpy as np
import pytest
from hpcsim_cryoem.formats.mrc import read_stack, write_stack

import hpcsim

JOBS = ["class2d", "class3d", "refine", "abinitio", "reconstruct"]


@pytest.fixture
def run(study, context):
    """Gives the warnings."""

    def run(job, **keys):
        if job == "reconstruct":
            paths = {"particles": str(study.folder / "a.star"), "project": str(study.folder)}
            case = {"job": "cryoem.reconstruct", **paths, **keys}
        else:
            case = study.case(job, iterations=1, **keys)
        output = study.folder / job
        hpcsim.run(case, output=output, quiet=True, overwrite=True)
        return json.loads((output / "summary.json").read_text()).get("warnings", [])

    return run


def rewrite(study, change):
    write_stack(study.folder / "a0.mrcs", change(read_stack(study.folder / "a0.mrcs")), 5)


def with_hot_pixel(images):
    images[16, 3, 4] = 1e4
    return images


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda images: images + 1000, "a.star, row 1: .*mean of 1000"),
        (with_hot_pixel, r"a.star, row 17: .*\(1 of 40\)"),
    ],
)
def test_grey_values_that_would_spoil_the_map_are_refused(study, run, job, change, words):
    study.write(count=40)
    rewrite(study, change)
    with pytest.raises(hpcsim.InputError, match=words):
        run(job)
    assert not list(study.folder.glob(f"{job}/*"))
    if job == "reconstruct":
        assert run(job, dont_check_norm=True) == []


def test_all_ranks_refuse_a_hot_pixel_with_one_message(study, command):
    study.write(count=40)
    rewrite(study, with_hot_pixel)
    done = command("cryoem", "reconstruct", "--i", "a.star", ranks=2, timeout=120)
    assert (done.returncode, done.stderr.count("row 17")) == (2, 1), done.stderr


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize("noise", [0, 2])
def test_any_scale_and_many_blank_images_pass(study, run, scale, noise):
    study.write(count=40, noise=noise)
    rewrite(study, lambda images: scale * images * (np.arange(40) % 3 == 0)[:, None, None])
    assert run("class2d") == []


@pytest.mark.parametrize(("sign", "count"), [(1, 0), (0, 0), (-1, 1)])
def test_only_dark_protein_is_warned_of(study, run, sign, count):
    study.write(count=100, change=lambda images, rows: sign * images)
    assert ["must be white" in each for each in run("class2d")] == [True] * count


@pytest.mark.parametrize(
    ("job", "keys"),
    [("reconstruct", {}), ("class3d", {"skip_align": True}), ("refine", {"sigma_angle_deg": 3})],
)
def test_the_poses_of_a_2d_classification_are_not_taken_for_3d_ones(study, run, job, keys):
    study.write(count=20, rlnAngleRot=0.0, rlnAngleTilt=0.0)
    with pytest.raises(hpcsim.InputError, match="2-D classification"):
        run(job, **keys)


@pytest.mark.parametrize("job", ["reconstruct", "refine"])
def test_copies_are_warned_of_only_if_they_join_the_half_sets(study, run, job):
    rows = np.arange(20)
    names = [f"{1 + row // 2}@a0.mrcs" for row in rows]
    study.write(count=20, rlnImageName=names, rlnRandomSubset=1 + rows // 2 % 2)
    assert run(job) == []
    study.write(count=20, rlnImageName=names, rlnRandomSubset=1 + (rows > 4))
    (warning,) = run(job)
    assert "row 6: the image is in both half sets (1 in all)" in warning
