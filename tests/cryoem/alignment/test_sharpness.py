"""The estimated accuracy, against the likelihood of a molecule whose transform is known."""

import numpy as np
import pytest
from hpcsim_cryoem.alignment.sharpness import sharpness_of
from hpcsim_cryoem.formats.particles import ANGLES
from hpcsim_cryoem.imaging.slices import Spectrum
from scipy.spatial.transform import Rotation


def test_an_error_of_the_accuracy_leaves_a_hundredth_of_the_likelihood(context, blobs):
    density = blobs.density(32, 4.5)
    maps = context.xp.asarray(np.array([density, 2 * density, 0 * density], "f4"))
    spectrum, powers = Spectrum(maps, 15), 4e5 * np.linspace(0.2, 1, 17)
    (degrees, pixels), stronger, empty = sharpness_of(spectrum, powers).accuracy
    count = spectrum.terms.count(15)
    k, weights = spectrum.terms.frequencies[:, :count], powers[spectrum.terms.shell[:count]]

    def slices(poses):
        rows = dict(zip(ANGLES, poses.as_euler("ZYZ", degrees=True).T))
        return blobs.slices(rows, *k / (32 * 4.5)) / 4.5**2

    poses, axes = Rotation.random(300, 0), Rotation.random(300, 1).apply([0, 0, 1])
    here, heading = slices(poses), np.linspace(0, 2 * np.pi, 300)[:, None]
    turned = slices(poses * Rotation.from_rotvec(degrees * axes, degrees=True))
    along = np.cos(heading) * k[0] + np.sin(heading) * k[1]
    for wrong in (turned, here * np.exp(2j * np.pi / 32 * pixels * along)):
        loss = (abs(wrong - here) ** 2).mean(0) @ weights / 2
        assert loss == pytest.approx(np.log(100), rel=0.15)
    np.testing.assert_allclose(stronger, [degrees / 2, pixels / 2], rtol=1e-3)
    assert empty[0] == 180
