"""The jobs `class2d` and `class3d` sort particles whose classes are known."""

import numpy as np
import pytest
from hpcsim_cryoem.formats.mrc import read_map, read_stack, write_map
from hpcsim_cryoem.formats.particles import ANGLES
from hpcsim_cryoem.formats.star import read_star, write_star
from hpcsim_cryoem.refinement import mini_batches
from hpcsim_cryoem.refinement.run import Run
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

import hpcsim

STATES = (np.arange(240) % 3 == 0).astype(int)


def sorted_right(classes, truth):
    counts = np.zeros((classes.max() + 1, truth.max() + 1))
    np.add.at(counts, (classes, truth), 1)
    return counts[linear_sum_assignment(counts, maximize=True)].sum() / len(truth)


def best_match(image, views):
    """The highest correlation with any of `views`, over turns and shifts."""
    turned = [ndimage.rotate(image, angle, reshape=False, order=1) for angle in range(0, 360, 5)]
    turned, views = (each - np.mean(each, (1, 2), keepdims=True) for each in (turned, views))
    turned, views = (
        np.fft.rfft2(each / np.linalg.norm(each, axis=(1, 2), keepdims=True)).astype("c8")
        for each in (turned, views)
    )
    return max(np.fft.irfft2(each.conj() * views, image.shape).max() for each in turned)


def select(outcome, project, source, classes):
    case = {"job": "cryoem.select", "particles": str(outcome.path(source)), "classes": classes}
    hpcsim.run(case | {"project": str(project)}, output=project / "select", quiet=True)
    return read_star(project / "select/particles.star")["particles"].text("rlnImageName")


@pytest.fixture
def views(study, blobs):
    """Particles seen along z, x or y, turned at random. Gives which, and the three views."""
    which = np.arange(240) % 3
    angles = np.array([[0, 0], [0, 90], [90, 90]], float)[which]
    study.write(rlnAngleRot=angles[:, 0], rlnAngleTilt=angles[:, 1], noise=8)
    density = blobs.density(24, 5)
    return which, np.array([density.sum(0), density.sum(2)[::-1].T, density.sum(1)])


@pytest.fixture
def mixture(study, blobs):
    """The molecule, which in a third of the particles has one more domain. Gives their rows."""
    larger, grid = blobs.with_domain, {"rlnImageSize": 24, "rlnImagePixelSize": 5.0}

    def change(images, rows):
        return np.where(STATES[:, None, None], 4000 * larger.images(grid, rows), images)

    write_map(study.folder / "other.mrc", 1e-3 * larger.density(24, 5), 5)
    return study.write(change=change)


def assert_views_sorted(outcome, which, pictures):
    counts = np.zeros((9, 3))
    np.add.at(counts, (outcome.classes, which), 1)
    assert counts.max(1).sum() > 0.95 * 240
    shares = outcome.model["model_classes"].numbers("rlnClassDistribution")
    np.testing.assert_allclose(shares, counts[1:].sum(1) / 240, atol=0.02)
    for view, number in enumerate(counts.argmax(0)):
        assert best_match(outcome.maps[number - 1], pictures[view, None]) > 0.88


def test_class2d_sorts_the_views_and_select_keeps_a_class(study, views):
    study.without_poses("a")
    outcome = study.run("class2d", classes=8, iterations=12)
    assert_views_sorted(outcome, *views)
    number = outcome.classes[0]
    kept = select(outcome, study.folder, "optimiser.star", [int(number)])
    assert kept == np.array(outcome.rows.text("rlnImageName"))[outcome.classes == number].tolist()


def test_mini_batches_sort_the_views_as_well_for_a_part_of_the_work(study, views, monkeypatch):
    study.without_poses("a")
    monkeypatch.setattr(mini_batches, "LEAST_PORTION", 60)
    monkeypatch.setattr(mini_batches, "_A_CLASS", 1)
    passes, learn = [], Run.learn

    def spy(run, totals, **options):
        passes.append(totals.rows)
        return learn(run, totals, **options)

    monkeypatch.setattr(Run, "learn", spy)
    outcome = study.run("class2d", classes=8, iterations=12)
    assert_views_sorted(outcome, *views)
    assert sorted(np.concatenate(passes[:4])) == sorted(passes[-2]) == list(range(240))
    assert sum(map(len, passes)) < 0.5 * 12 * 240
    assert not any(outcome.results["history"]["reassigned"][:4])
    written = sorted(path.name[6:9] for path in outcome.folder.glob("*_data.star"))
    assert written == ["005", "010", "011", "012"]


def test_relion_makes_class2ds_averages_from_its_poses(study, views, relion):
    outcome = study.run("class2d", iterations=8)
    number = np.bincount(outcome.classes).argmax()
    relion(
        *("relion_reconstruct", "--i", outcome.path("data.star"), "--o", "average.mrc"),
        *("--ctf", "--refdim", 2, "--class", number),
    )
    (theirs,) = read_stack(study.folder / "average.mrc")
    assert np.corrcoef(theirs.ravel(), outcome.maps[number - 1].ravel())[0, 1] > 0.95


@pytest.mark.parametrize("job", ["class2d", "class3d"])
def test_without_alignment_the_poses_stay_and_the_states_are_sorted(study, request, job):
    which = request.getfixturevalue("views")[0] if job == "class2d" else STATES
    if job == "class3d":
        request.getfixturevalue("mixture")
    given = read_star(study.folder / "a.star")["particles"]
    outcome = study.run(job, skip_align=True, classes=int(which.max()) + 1, iterations=12)
    assert sorted_right(outcome.classes, which) > 0.95
    angles = {k: given.numbers(k) * (job == "class3d" or k == "rlnAnglePsi") for k in ANGLES}
    assert outcome.degrees_from(angles).max() < 1e-3
    np.testing.assert_allclose(outcome.origins_A[:, 0], given.numbers("rlnOriginXAngst"), atol=1e-5)


@pytest.mark.parametrize("search", [{}, {"sigma_angle_deg": 4, "healpix_order": 3}], ids=str)
def test_class3d_finds_both_states_from_one_reference(study, mixture, blobs, search):
    if not search:
        study.without_poses("a")
    outcome = study.run(
        "class3d", **{"iterations": 12, "healpix_order": 2, "max_significant": 5} | search
    )
    assert sorted_right(outcome.classes, STATES) > 0.9
    assert np.median(outcome.degrees_from(mixture)) < 8
    rare = np.argmin(outcome.results["class_shares"])
    domain = blobs.with_domain.density(24, 5) - blobs.density(24, 5)
    difference = outcome.maps[rare] - outcome.maps[1 - rare]
    assert np.corrcoef(difference.ravel(), domain.ravel())[0, 1] > 0.6
    kept = select(outcome, study.folder, "model.star", [int(rare) + 1])
    assert kept == mixture["rlnImageName"][outcome.classes == rare + 1].tolist()


@pytest.mark.parametrize("job", ["class3d", "refine"])
def test_a_local_search_that_is_narrower_than_the_step_stays_in_its_reach(study, job):
    rows = study.write(count=20)
    outcome = study.run(job, sigma_angle_deg=1, iterations=1)
    assert outcome.degrees_from(rows).max() < 4


def test_listed_references_start_their_classes_and_one_that_fits_nothing_is_emptied(study, mixture):
    shell = abs(np.linalg.norm(np.mgrid[-12:12, -12:12, -12:12], axis=0) - 10) < 1
    write_map(study.folder / "shell.mrc", shell.astype("f4"), 5)
    names = ["other.mrc", "shell.mrc", "ref.mrc"]
    write_star(study.folder / "list.star", {"references": {"rlnReferenceImage": names}})
    outcome = study.run("class3d", reference="list.star", classes=3, healpix_order=2)
    assert np.mean(outcome.classes == np.where(STATES, 1, 3)) > 0.95
    assert outcome.results["class_shares"][1] == 0
    assert not outcome.maps[1].any()
    assert len(select(outcome, study.folder, "data.star", [1, 3])) == 240


def test_a_mask_and_a_symmetry_shape_the_classes(study, mixture):
    mask = np.pad(np.ones((8, 15, 15), "f4"), ((8, 8), (5, 4), (5, 4)))
    write_map(study.folder / "mask.mrc", mask, 5)
    maps = study.run("class3d", solvent_mask="mask.mrc", symmetry="C4", iterations=2).maps
    assert not maps[:, mask == 0].any()
    assert maps[:, mask == 1].all()
    centred = maps[..., 1:, 1:]
    np.testing.assert_allclose(np.rot90(centred, axes=(2, 3)), centred, atol=1e-3 * maps.max())


@pytest.mark.parametrize("job", ["class2d", "class3d"])
def test_as_many_classes_as_particles_end_with_numbers(study, job):
    study.write(count=6)
    outcome = study.run(job, classes=6)
    assert np.isfinite(outcome.maps).all()
    assert sum(outcome.results["class_shares"]) == pytest.approx(1)
    assert all(outcome.maps[number - 1].any() for number in outcome.classes)


@pytest.mark.long
def test_the_large_classes_of_real_particles_are_views_of_the_map(
    context, real_particles, tmp_path
):
    case, _ = real_particles
    keys = {"job": "cryoem.class2d", "classes": 20}
    summary = hpcsim.run(case | keys, output=tmp_path / "o", quiet=True)
    shares = np.array(summary["results"]["class_shares"])
    density = read_map(f"{case['project']}/relion_reconstruction.mrc").values
    density = density * (np.linalg.norm(np.mgrid[-32:32, -32:32, -32:32], axis=0) < 29)
    pictures = [
        ndimage.affine_transform(density, turn, 32 - turn @ [32, 32, 32], order=1).sum(0)
        for turn in Rotation.random(300, 0).as_matrix()
    ]
    averages = read_stack(tmp_path / "o/run_it025_classes.mrcs")
    large = np.flatnonzero(shares > 0.05)
    matches = [best_match(averages[number], pictures) for number in large]
    assert len(large) >= 4
    assert shares[large].sum() > 0.6
    assert min(matches) > 0.9
