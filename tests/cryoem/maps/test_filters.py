"""Filters on single waves, and resampling on Gaussians."""

import numpy as np
import pytest
from hpcsim_cryoem.maps.filters import low_pass, resample, scale_shells
from hypothesis import given
from hypothesis import strategies as st


def wave(box, *counts):
    phases = np.tensordot(counts, np.indices([box] * len(counts)), 1)
    return np.cos(2 * np.pi * phases / box + 0.3).astype(np.float32)


def blob(box, pixel_A, dimensions):
    places = np.moveaxis(np.indices([box] * dimensions) - box // 2, 0, -1) * pixel_A
    return np.exp(-((places - (3, -2, 1)[:dimensions]) ** 2).sum(-1) / 32).astype(np.float32)


@pytest.mark.parametrize("box", [20, 21])
@pytest.mark.parametrize(
    ("counts", "left"),
    [((0, 0, 4), 1), ((3, -4), 0.5), ((0, 6, 0), 0), ((-3, 3, 3), 0.3484), ((9, 9), 0)],
)
def test_the_low_pass_is_a_cosine_over_two_shells(context, box, counts, left):
    values = wave(box, *counts)
    filtered = context.to_host(low_pass(context.xp.asarray(values), 5))
    assert filtered.dtype == np.float32
    np.testing.assert_allclose(filtered, left * values, atol=2e-4)


@pytest.mark.parametrize("box", [12, 13])
def test_each_image_of_a_stack_takes_its_own_factors(context, box):
    second, fourth, corner = wave(box, 1, -2), wave(box, 3, 3), wave(box, 5, 5)
    stack = context.xp.asarray(np.stack([second + fourth + corner] * 2))
    factors = np.arange(14.0).reshape(2, 7)
    expected = [2 * second + 4 * fourth, 9 * second + 11 * fourth]
    for scaled, wanted in [
        (scale_shells(stack, factors, dimensions=2), expected),
        (scale_shells(stack, factors[1], dimensions=2), [expected[1]] * 2),
        (scale_shells(stack[0], factors[0, :3]), 2 * second),
        (low_pass(stack, 3.24, dimensions=2), [second] * 2),
    ]:
        np.testing.assert_allclose(context.to_host(scaled), wanted, atol=1e-4)


@given(
    old=st.integers(32, 41),
    new=st.integers(12, 45),
    pixel_A=st.floats(0.7, 2.5),
    dimensions=st.sampled_from([2, 3]),
)
def test_a_gaussian_keeps_its_place_and_height_on_any_grid(context, old, new, pixel_A, dimensions):
    moved = resample(context.xp.asarray(blob(old, 1.5, dimensions)), 1.5, new, pixel_A)
    np.testing.assert_allclose(context.to_host(moved), blob(new, pixel_A, dimensions), atol=1e-3)


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("box", [12, 13])
def test_the_same_pixel_is_a_plain_crop_or_pad(context, box, linear):
    noise = np.random.default_rng(0).random((box, box, box), np.float32)
    cut, padded = (
        context.to_host(resample(context.xp.asarray(noise), 2, new, 2, linear=linear))
        for new in (7, box + 4)
    )
    np.testing.assert_allclose(cut, noise[3:10, 3:10, 3:10], atol=1e-5)
    np.testing.assert_allclose(padded, np.pad(noise, 2), atol=1e-5)


def test_waves_too_fine_for_the_new_grid_are_dropped_not_aliased(context):
    moved = resample(context.xp.asarray(wave(32, 0, 11)), 1, 16, 2)
    assert np.abs(context.to_host(moved)).max() < 1e-5
