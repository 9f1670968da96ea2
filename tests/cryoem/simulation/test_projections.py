"""Projections of a ribosome, against RELION's and against sums in real space."""

import numpy as np
import pytest
from hpcsim_cryoem.formats.mrc import read_map, read_stack
from hpcsim_cryoem.formats.particles import read_particles
from hpcsim_cryoem.imaging.optics import ctf_coefficients
from hpcsim_cryoem.imaging.poses import matrices_of
from hpcsim_cryoem.imaging.slices import Spectrum
from hpcsim_cryoem.imaging.spectra import GroupOptics
from hpcsim_cryoem.simulation.projections import project_images
from scipy import ndimage
from scipy.spatial.transform import Rotation


@pytest.fixture
def project(context, reference_data):
    """The map, and its images for the rows of one of RELION's files."""
    folder, xp = reference_data / "cryoem/ribosome", context.xp

    def run(box, kind):
        volume = read_map(folder / "clean70SRibosome_vol_65p.mrc").values[:box, :box, :box]
        rows = read_particles(folder / f"proj{box}_{kind}.star", folder)
        spectrum, ctf = Spectrum(xp.asarray(volume[None]), box // 2), None
        if kind == "ctf":
            group = GroupOptics(rows.optics[0], rows.optics, spectrum.terms, 5, xp)
            ctf = group.ctf(xp.asarray(ctf_coefficients(rows.ctf, 300), "f4"), len(spectrum.terms))
        images = project_images(spectrum, matrices_of(rows.angles_deg), rows.origins_A / 5, ctf=ctf)
        return volume, rows, context.to_host(images)

    return run


def assert_alike(ours, theirs, scale=0.01):
    for a, b in zip(ours, theirs, strict=True):
        assert np.corrcoef(a.ravel(), b.ravel())[0, 1] > 0.999
        assert a.std() == pytest.approx(b.std(), rel=scale)


@pytest.mark.parametrize("kind", ["noctf", "ctf"])
def test_projections_are_relions_in_an_even_box(project, kind):
    _, rows, images = project(64, kind)
    assert_alike(images, read_stack(rows.path.with_suffix(".mrcs")))


def test_projections_are_sums_along_z_in_an_odd_box(project):
    volume, rows, images = project(65, "noctf")
    places, sums = np.moveaxis(np.mgrid[-32:33, -32:33, -32:33][::-1], 0, -1), []
    for angles, origin in zip(rows.angles_deg, rows.origins_A / 5):
        turn = Rotation.from_euler("ZYZ", angles, degrees=True).as_matrix()
        inside = (places + np.append(origin, 0)) @ turn.T + 32
        sums.append(ndimage.map_coordinates(volume, np.moveaxis(inside, -1, 0)[::-1]).sum(0))
    # A view along the lattice's own axes needs no interpolation, yet is corrected for it.
    assert_alike(images[:1], sums[:1], scale=0.07)
    assert_alike(images[1:], sums[1:])
