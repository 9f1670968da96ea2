"""Maps from points, from models and from the phantom; and the noise."""

import numpy as np
import pytest
from hpcsim_cryoem.formats.atoms import read_atoms
from hpcsim_cryoem.imaging.poses import random_poses
from hpcsim_cryoem.imaging.symmetry import point_group
from hpcsim_cryoem.simulation.noise import add_noise
from hpcsim_cryoem.simulation.phantom import phantom, phantom_points
from hpcsim_cryoem.simulation.points import blur_points, draw_points
from scipy import optimize, stats
from scipy.spatial.transform import Rotation

import hpcsim


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


@pytest.mark.parametrize("box", [24, 25])
def test_a_blurred_point_is_the_gaussian_of_its_b_factor(box):
    point, variance = np.array([2.3, -4.1, 0.9]), 400 / (8 * np.pi**2)
    places = 1.5 * (np.mgrid[:box, :box, :box][::-1] - box // 2)
    squares = ((places - point[:, None, None, None]) ** 2).sum(0)
    expected = 7 * np.exp(-squares / 2 / variance) * (1.5**2 / (2 * np.pi * variance)) ** 1.5
    found = blur_points(np.array([point, [0, 0, 19.6]]), box, 1.5, 400, [7, 100])
    np.testing.assert_allclose(found, expected, atol=0.015 * expected.max())


def test_points_are_drawn_in_proportion_to_the_density_above_the_threshold():
    density = np.zeros((8, 8, 8), np.float32)
    density[4, 4, 6], density[1, 4, 4], density[4, 0, 4] = 3, 1, 0.5
    voxels, counts = np.unique(np.rint(draw_points(density, 2, 4000, 0) / 2), False, False, True, 0)
    assert voxels.tolist() == [[0, 0, -3], [2, 0, 0]]
    np.testing.assert_allclose(counts, [1000, 3000], atol=100)


def test_the_phantom_follows_its_seed_and_fits_its_box():
    first, again, other = (phantom(32, 10, seed) for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert correlation(first, other) < 0.8
    assert first.sum() == pytest.approx(len(phantom_points(1)), rel=1e-4)


@pytest.mark.parametrize("symmetry", ["C3", "D2", "I"])
def test_the_phantom_has_its_symmetry(symmetry):
    points = phantom_points(240, symmetry=symmetry)
    same, turned, random = (
        blur_points(points @ turn, 24, 13, 3000)
        for turn in (
            np.eye(3),
            point_group(symmetry)[-1],
            random_poses(np.random.default_rng(0), 1)[0],
        )
    )
    assert correlation(same, turned) > 0.9999
    assert correlation(same, random) < 0.99


def test_no_turn_of_the_phantoms_mirror_image_fits_it():
    points = phantom_points(240)[::100]
    volume = blur_points(points, 24, 13, 3000)

    def best_fit(cloud, starts):
        def misfit(vector):
            turned = Rotation.from_rotvec(vector).apply(cloud)
            return -correlation(volume, blur_points(turned, 24, 13, 3000))

        nearest = sorted(starts.as_rotvec(), key=misfit)[:2]
        options = {"method": "Nelder-Mead", "options": {"maxfev": 80}}
        return -min(optimize.minimize(misfit, each, **options).fun for each in nearest)

    starts = Rotation.random(300, 0)
    assert best_fit(starts[0].apply(points), Rotation.random(300, 1)) > 0.95
    assert best_fit(-points, starts) < 0.85


def test_noise_is_white_and_gaussian_and_follows_seed_and_particle(context):
    def noise(first_row, rows, seed):
        images = context.xp.full((rows, 50, 50), 3, np.float32)
        add_noise(images, first_row, seed, 1.0, 0.5, 2.0)
        return (context.to_host(images) - 1) / 2

    whole = noise(0, 80, 0)
    assert stats.kstest(whole.ravel(), "norm").pvalue > 0.01
    others = [noise(0, 80, 1), *(np.roll(whole, 1, axis) for axis in range(3))]
    assert max(abs(correlation(whole, each)) for each in others) < 0.01
    assert np.array_equal(noise(30, 7, 0), whole[30:37])


def test_a_model_is_the_same_in_both_formats(reference_data):
    folder = reference_data / "cryoem/formats/model"
    pdb, cif = read_atoms(folder / "1crn.pdb"), read_atoms(folder / "1CRN.cif.gz")
    assert pdb.positions_A.shape == (327, 3)
    assert pdb.positions_A[0].tolist() == [17.047, 14.099, 3.625]
    assert pdb.weights.sum() == 202 * 6 + 55 * 7 + 64 * 8 + 6 * 16
    np.testing.assert_allclose(cif.positions_A, pdb.positions_A)
    np.testing.assert_allclose(cif.weights, pdb.weights)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.pdb", None), ("a.pdb", "words\n"), ("a.cif", "words"), ("a.cif", ""), ("a.pdb.gz", "x")],
)
def test_a_file_that_is_no_model_is_refused(tmp_path, name, text):
    if text is not None:
        (tmp_path / name).write_text(text)
    with pytest.raises(hpcsim.InputError, match=name):
        read_atoms(tmp_path / name)
