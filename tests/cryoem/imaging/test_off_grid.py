"""Groups off the common grid refine as well as those on it, if cut from larger images."""

import numpy as np
import pytest
from hpcsim_cryoem.formats.mrc import read_map, write_map
from hpcsim_cryoem.formats.particles import ANGLES, ORIGINS, read_particles
from hpcsim_cryoem.maps.spectra import fsc, last_shell_above
from scipy.spatial.transform import Rotation

import hpcsim

BOX, PIXEL_A, COUNT, SIGMA_A, NOISE = 48, 4.0, 600, 3.5, 0.035
GRID = {"rlnImageSize": BOX, "rlnImagePixelSize": PIXEL_A}
MATRIX = {"rlnMagMat00": 1.03, "rlnMagMat01": 0.02, "rlnMagMat10": 0.02, "rlnMagMat11": 0.97}
SETS = {
    "plain": [GRID, GRID],
    "magnified": [GRID | MATRIX, GRID | MATRIX],
    "two_grids": [GRID, {"rlnImageSize": 64, "rlnImagePixelSize": 3.3}],
}
# Six lumps of Gaussians, within about 60 Å of the centre.
RANDOM = np.random.default_rng(3)
ATOMS = (RANDOM.uniform(-30, 30, (6, 1, 3)) + RANDOM.uniform(-15, 15, (6, 30, 3))).reshape(-1, 3)
ATOMS -= ATOMS.mean(0)


def rotations(angles_deg):
    return Rotation.from_euler("ZYZ", np.array(angles_deg), degrees=True)


def density():
    axis = (np.arange(BOX) - BOX // 2) * PIXEL_A
    x, y, z = np.exp(-((axis - ATOMS.T[..., None]) ** 2) / (2 * SIGMA_A**2))
    return np.einsum("nz,ny,nx->zyx", z, y, x)


def images(group, rows, ctf, random):
    """The middle of a field twice as wide, so that no fringe wraps round. Per Å²."""
    box, pixel_A = group["rlnImageSize"], group["rlnImagePixelSize"]
    matrix = np.array(
        [[group.get(f"rlnMagMat{i}{j}", i == j) for j in (0, 1)] for i in (0, 1)], "f"
    )
    k = np.fft.fftfreq(2 * box, pixel_A)
    q = matrix @ np.reshape(np.meshgrid(k, k), (2, -1))
    angles, origins = (np.stack([rows[n] for n in labels], -1) for labels in (ANGLES, ORIGINS))
    seen = (ATOMS @ rotations(angles).as_matrix())[..., :2] @ matrix - origins[:, None]
    across, down = (np.exp(-2j * np.pi * seen[..., axis, None] * k) for axis in (0, 1))
    blur = np.exp(-2 * (np.pi * SIGMA_A) ** 2 * (q**2).sum(0)) / pixel_A**2
    terms = down.mT @ across * (ctf(rows, *q) * blur).reshape(-1, 2 * box, 2 * box)
    middle = slice(box // 2, box // 2 + box)
    signal = np.fft.fftshift(np.fft.ifft2(terms).real, (1, 2))[:, middle, middle]
    return signal + random.normal(0, NOISE / pixel_A, signal.shape)


@pytest.mark.long
def test_a_matrix_or_a_second_grid_costs_no_resolution(context, tmp_path, write_set, blobs):
    write_map(tmp_path / "true.mrc", density(), PIXEL_A)
    found = {}
    for name, groups in SETS.items():
        random = np.random.default_rng(0)

        def make(group, rows, random=random):
            return images(group, rows, blobs.ctf, random)

        star, _ = write_set(name, groups, COUNT // 2, make, defocus_A=(6000, 12000))
        true = read_particles(star, tmp_path)
        true.write(tmp_path / "lost.star", dict.fromkeys((*ANGLES, *ORIGINS)))
        case = {"particles": tmp_path / "lost.star", "reference": tmp_path / "true.mrc"}
        case |= {"project": tmp_path, "particle_diameter_A": 160, "initial_low_pass_A": 30}
        folder = tmp_path / name
        summary = hpcsim.run({"job": "cryoem.refine", **case}, output=folder, quiet=True)
        ours = read_particles(folder / "run_data.star", tmp_path)
        turns = rotations(ours.angles_deg) * rotations(true.angles_deg).inv()
        maps = density(), read_map(folder / "run_class001.mrc").values
        curve = fsc(*(context.xp.asarray(each, "float32") for each in maps))
        found[name] = (
            round(BOX * PIXEL_A / summary["results"]["resolution_A"]),
            last_shell_above(curve, 0.5),
            float(np.degrees(np.median(turns.magnitude()))),
        )
    print("The shells of the half maps and against the truth, and the error in degrees:", found)
    halves, truth, error = found["plain"]
    assert 12 <= truth < BOX // 2 - 1 and error < 4, "The set must be limited by its noise."
    for each in found.values():
        assert each[0] >= halves - 1 and each[1] >= truth - 1 and each[2] < 1.2 * error, found
