"""Masks against their closed forms and SciPy's distance transform."""

import numpy as np
import pytest
from hpcsim_cryoem.maps.masks import grown, soft_sphere, softened
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_edt


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("box", [20, 21])
def test_a_sphere_falls_from_its_radius_over_its_edge(context, box, dimensions):
    sphere = context.to_host(soft_sphere(box, dimensions, 4, 3))
    assert (sphere.shape, sphere.dtype) == ((box,) * dimensions, np.float32)
    line = sphere[(10,) * (dimensions - 1)]
    np.testing.assert_allclose(line[10:19], [1, 1, 1, 1, 1, 0.75, 0.25, 0, 0], atol=1e-6)
    assert sphere[(7, 14, 10)[:dimensions]] == pytest.approx(0.75)
    assert context.to_host(soft_sphere(box, 2, 1, 0)).sum() == 5


@given(seed=st.integers(0, 99), reach=st.integers(1, 60).map(lambda quarters: quarters / 4))
@example(seed=0, reach=11)
@example(seed=0, reach=100)
def test_growing_shrinking_and_softening_follow_the_exact_distance(context, seed, reach):
    inside = np.zeros((21, 21, 21), bool)
    inside[tuple(np.random.default_rng(seed).integers(21, size=(3, 4)))] = True
    distance, on_device = distance_transform_edt(~inside), context.xp.asarray(inside)
    assert np.array_equal(context.to_host(grown(on_device, reach)), distance < reach)
    assert np.array_equal(context.to_host(grown(~on_device, -reach)), distance >= reach)
    edge = np.cos(np.pi / 2 * distance / reach) ** 2 * (distance < reach)
    np.testing.assert_allclose(context.to_host(softened(on_device, reach)), edge, atol=1e-6)
    assert np.array_equal(context.to_host(softened(grown(on_device, 0), 0)), inside)
