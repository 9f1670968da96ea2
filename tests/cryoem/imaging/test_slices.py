"""Slices of a map and sums of slices, against the plain Fourier sum."""

import numpy as np
import pytest
from hpcsim_cryoem.imaging.slices import Spectrum
from hpcsim_cryoem.reconstruction.sums import Sums
from scipy.spatial.transform import Rotation


@pytest.mark.parametrize(("pad", "tolerance"), [(2, 0.03), (1, 0.12)])
@pytest.mark.parametrize(("box", "dimensions"), [(24, 3), (25, 3), (24, 2), (25, 2)])
def test_slices_are_the_fourier_sum_and_add_up_to_the_map(
    context, blobs, box, dimensions, pad, tolerance
):
    density = blobs.density(box, 6)
    maps = np.array([density, 2 * density.T], "f4")
    poses = Rotation.random(600, 0)
    if dimensions == 2:
        maps, poses = maps.sum(1), Rotation.from_rotvec(np.arange(600)[:, None] * [0, 0, 1])
    matrices, classes = poses.as_matrix(), np.arange(600) % 2
    given = context.xp.asarray(matrices.astype("f4", "C")), context.xp.asarray(classes, "i4")
    spectrum = Spectrum(context.xp.asarray(maps), box // 2, pad)
    slices = spectrum.project(*given)

    places = np.indices(maps.shape[1:]).reshape(dimensions, -1)[::-1].T - box // 2
    for pose in range(2):
        k = matrices[pose, :2, :dimensions].T @ spectrum.terms.frequencies
        expected = maps[pose].ravel() @ np.exp(-2j * np.pi / box * places @ k)
        missed = context.to_host(slices)[pose] - expected
        assert np.linalg.norm(missed) < tolerance * np.linalg.norm(expected)

    sums = Sums(2, box, dimensions, box // 2, pad)
    sums.insert(*given, slices, context.xp.ones(slices.shape, "f4"))
    missed = context.to_host(sums.folded().maps()) - maps
    assert np.linalg.norm(missed) < 2 * tolerance * np.linalg.norm(maps)
