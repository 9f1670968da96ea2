"""Class averages move to the centre, and their particles with them."""

import numpy as np
from hpcsim_cryoem.imaging.poses import matrices_of
from hpcsim_cryoem.refinement.averages import centre_classes
from scipy.ndimage import center_of_mass, map_coordinates


def test_a_centred_average_still_gives_each_particles_image(blobs):
    random, view = np.random.default_rng(0), blobs.density(41, 6).sum(0)
    averages = np.array([np.roll(view, (4, -3), (0, 1)), np.roll(view.T, -5, 0), 0 * view])
    classes, origins = np.arange(12) % 3, random.uniform(-2, 2, (12, 2))
    matrices = matrices_of(random.uniform(0, 360, (12, 1)) * [0, 0, 1])
    pixels = np.indices((41, 41)).reshape(2, -1)[::-1].T - 20

    def images():
        places = (pixels + origins[:, None]) @ matrices[:, :2, :2] + 20
        return [map_coordinates(averages[k], xy.T[::-1]) for k, xy in zip(classes, places)]

    before = images()
    centre_classes(averages, origins, matrices, classes)
    np.testing.assert_allclose(images(), before, atol=1e-4 * view.max())
    np.testing.assert_allclose([center_of_mass(each) for each in averages[:2]], 20, atol=0.5)
