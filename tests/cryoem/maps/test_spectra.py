"""Sums by shell against the full DFT, and the mask's correction against a known FSC."""

import numpy as np
import pytest
from hpcsim_cryoem.maps.spectra import fsc, last_shell_above, masked_curves, masked_fsc, shell_power


def radii(box, dimensions):
    return np.linalg.norm(np.meshgrid(*[np.fft.fftfreq(box, 1 / box)] * dimensions), axis=0)


def mean_products(a, b):
    products = (np.fft.fftn(a) * np.fft.fftn(b).conj()).real
    shells = np.rint(radii(len(a), a.ndim))
    return np.array([products[shells == s].mean() for s in range(len(a) // 2 + 1)])


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("box", [4, 5, 24, 33])
def test_power_and_fsc_are_those_of_the_full_transform(context, box, dimensions):
    a, b = np.random.default_rng(box).normal(size=(2, 3, *[box] * dimensions)).astype(np.float32)
    b += a
    power = np.array([mean_products(x, x) for x in a])
    curve = [mean_products(x, y) / np.sqrt(mean_products(y, y)) for x, y in zip(a, b)] / power**0.5
    curve[:, 0] = 1
    a, b = context.xp.asarray(a), context.xp.asarray(b)
    np.testing.assert_allclose(shell_power(a, dimensions), power, rtol=1e-3)
    np.testing.assert_allclose(shell_power(a[1]), power[1], rtol=1e-3)
    np.testing.assert_allclose(fsc(a, b, dimensions), curve, atol=1e-5)
    np.testing.assert_allclose(fsc(a[2], b[2]), curve[2], atol=1e-5)


def test_an_empty_map_correlates_with_nothing(context):
    empty = context.xp.zeros((8, 8, 8), np.float32)
    assert fsc(empty, empty).tolist() == [1, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("curve", "shell"),
    [([1, 0.9, 0.1, 0.9], 1), ([1, 0.1, 0.9], 0), ([-1, 0.9, 0.5], 2), ([1, 0.9, np.nan, 1], 1)],
)
def test_the_resolution_ends_at_the_first_crossing(curve, shell):
    assert last_shell_above(curve, 0.5) == shell


@pytest.mark.parametrize("box", [48, 49])
def test_correlation_that_only_a_sharp_mask_adds_is_removed(context, box):
    random, radius = np.random.default_rng(0), radii(box, 3)
    shared, *noise = random.normal(size=(3, box, box, box))
    signal = 30 * np.fft.ifftn(np.fft.fftn(shared) * (radius < 4.5)).real
    a, b = (context.xp.asarray(signal + each / 2, np.float32) for each in noise)
    mask = context.xp.asarray(random.random(a.shape) < 0.5, np.float32)
    curves = masked_curves(a, b, mask, seed=1)
    assert curves.first_random == 5
    assert curves.masked[8:].min() > 0.6
    assert abs(curves.corrected[8:].mean()) < 0.03
    assert np.array_equal(masked_fsc(a, b, mask, 1), curves.corrected)


def test_a_mask_that_removes_only_noise_gives_the_fsc_of_what_it_keeps(context):
    shared, *noise = np.random.default_rng(0).normal(size=(3, 48, 48, 48))
    mask = np.fft.fftshift(radii(48, 3) < 15)
    a, b = (context.xp.asarray(shared * mask + each, np.float32) for each in noise)
    curves = masked_curves(a, b, context.xp.asarray(mask, np.float32), seed=0)
    assert curves.unmasked[10:].mean() < 0.15
    assert curves.corrected[10:].mean() == pytest.approx(0.5, abs=0.02)


def test_equal_halves_need_no_correction(context):
    a = context.xp.asarray(np.random.default_rng(0).normal(size=(16, 16, 16)), np.float32)
    np.testing.assert_allclose(masked_fsc(a, a, (a > 0).astype(np.float32), 0), 1, atol=1e-5)
