"""Particles whose images follow from formulas alone, and RELION's programs."""

import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from hpcsim_cryoem.formats.mrc import write_stack
from hpcsim_cryoem.formats.particles import ANGLES, ORIGINS
from hpcsim_cryoem.formats.star import write_star
from scipy.spatial.transform import Rotation

MICROSCOPE = {"rlnVoltage": 300.0, "rlnSphericalAberration": 2.7, "rlnAmplitudeContrast": 0.1}


@pytest.fixture
def relion(tmp_path):
    """Run one of its programs in `tmp_path`."""

    def run(program, *arguments):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
        command = [program, *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr

    return run


@pytest.fixture
def write_set(tmp_path):
    """Write a STAR file and stacks. Each group is a mapping of optics labels, with `count` rows.

    `make(group, rows)` gives a group's images, by default white noise. The rows are seeded, and
    `columns` replace them. Gives the file and the rows.
    """

    def write(name, groups, count, make=None, defocus_A=(3000, 6000), **columns):
        random, total = np.random.default_rng(5), count * len(groups)
        groups = [MICROSCOPE | each for each in groups]
        u = random.uniform(*defocus_A, total)
        rows = {
            "rlnOpticsGroup": 1 + np.arange(total) % len(groups),
            "rlnImageName": [
                f"{1 + row // len(groups)}@{name}{row % len(groups)}.mrcs" for row in range(total)
            ],
            **dict(zip(ANGLES, Rotation.random(total, 1).as_euler("ZYZ", degrees=True).T)),
            **dict(zip(ORIGINS, random.uniform(-3, 3, (2, total)))),
            "rlnDefocusU": u,
            "rlnDefocusV": u * random.uniform(0.8, 1.2, total),
            "rlnDefocusAngle": random.uniform(0, 180, total),
        } | columns
        rows = {k: np.broadcast_to(v, total) for k, v in rows.items() if v is not None}
        for n, group in enumerate(groups):
            own, box = {k: v[n :: len(groups)] for k, v in rows.items()}, group["rlnImageSize"]
            images = make(group, own) if make else random.normal(size=(count, box, box))
            write_stack(tmp_path / f"{name}{n}.mrcs", images, group["rlnImagePixelSize"])
        numbers = range(1, len(groups) + 1)
        optics = {
            "rlnOpticsGroupName": [f"group{n}" for n in numbers],
            "rlnOpticsGroup": list(numbers),
            "rlnImageDimensionality": 2,
            **{label: [each[label] for each in groups] for label in groups[0]},
        }
        write_star(tmp_path / f"{name}.star", {"optics": optics, "particles": rows})
        return tmp_path / f"{name}.star", rows

    return write


@pytest.fixture
def blobs():
    """A molecule of 12 Gaussians within 45 Å of the centre, whose transform is known."""
    centres, sigma_A = np.random.default_rng(2).uniform(-26, 26, (12, 3)), 6

    def slices(rows, qx, qy):
        # The pose turns the axes, so the molecule turns the other way.
        angles = np.stack([rows[label] for label in ANGLES], -1)
        seen = centres @ Rotation.from_euler("ZYZ", angles, degrees=True).as_matrix()
        waves = np.exp(-2j * np.pi * (seen[..., :1] * qx + seen[..., 1:2] * qy)).sum(1)
        return waves * np.exp(-2 * (np.pi * sigma_A) ** 2 * (qx**2 + qy**2))

    def ctf(rows, qx, qy):
        u, v, angle = (rows[f"rlnDefocus{each}"][:, None] for each in ("U", "V", "Angle"))
        defocus = (u + v) / 2 + (u - v) / 2 * np.cos(2 * (np.arctan2(qy, qx) - np.radians(angle)))
        wave, s2 = 0.019687, qx**2 + qy**2
        return np.sin(np.pi * wave * s2 * (defocus - 2.7e7 * wave**2 * s2 / 2) + np.arcsin(0.1))

    def images(group, rows):
        """Per Å², so they do not depend on the pixel size."""
        box, pixel_A = group["rlnImageSize"], group["rlnImagePixelSize"]
        k = np.reshape(np.meshgrid(*[np.fft.fftfreq(box, pixel_A)] * 2), (2, -1))
        q = [[group.get(f"rlnMagMat{i}{j}", i == j) for j in (0, 1)] for i in (0, 1)] @ k
        origins = np.stack([rows[label] for label in ORIGINS], -1)
        terms = slices(rows, *q) * ctf(rows, *q) * np.exp(2j * np.pi * origins @ k) / pixel_A**2
        return np.fft.fftshift(np.fft.ifft2(terms.reshape(-1, box, box)).real, (1, 2))

    def density(box, pixel_A):
        """Its sum along z is on the grey scale of `images`."""
        axis = (np.arange(box) - box // 2) * pixel_A
        x, y, z = np.exp(-((axis - centres.T[..., None]) ** 2) / (2 * sigma_A**2))
        return np.einsum("nz,ny,nx->zyx", z, y, x) * pixel_A / (2 * np.pi * sigma_A**2) ** 1.5

    return SimpleNamespace(slices=slices, ctf=ctf, images=images, density=density)
