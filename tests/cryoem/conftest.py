"""Particles whose images follow from formulas alone, and RELION's programs."""

import functools
import json
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from hpcsim_cryoem.formats.mrc import read_map, read_stack, write_map, write_stack
from hpcsim_cryoem.formats.particles import ANGLES, ORIGINS
from hpcsim_cryoem.formats.star import read_star, write_star
from scipy.spatial.transform import Rotation

import hpcsim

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


def _write_set(folder, name, groups, count, make=None, defocus_A=(3000, 6000), **columns):
    """Write a STAR file and stacks. Each group is a mapping of optics labels, with `count` rows.

    `make(group, rows)` gives a group's images, by default white noise. The rows are seeded, and
    `columns` replace them. Gives the file and the rows.
    """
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
        write_stack(folder / f"{name}{n}.mrcs", images, group["rlnImagePixelSize"])
    numbers = range(1, len(groups) + 1)
    optics = {
        "rlnOpticsGroupName": [f"group{n}" for n in numbers],
        "rlnOpticsGroup": list(numbers),
        "rlnImageDimensionality": 2,
        **{label: [each[label] for each in groups] for label in groups[0]},
    }
    write_star(folder / f"{name}.star", {"optics": optics, "particles": rows})
    return folder / f"{name}.star", rows


@pytest.fixture
def write_set(tmp_path):
    return functools.partial(_write_set, tmp_path)


@pytest.fixture(scope="session")
def blobs():
    """A molecule of 12 Gaussians within 45 Å of the centre, whose transform is known."""
    centres = np.random.default_rng(2).uniform(-26, 26, (12, 3))
    molecule = _gaussians(centres)
    molecule.with_domain = _gaussians(np.vstack([centres, [[-25, 20, -10], [-22, 24, -4]]]))
    return molecule


def _gaussians(centres, sigma_A=6):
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


GRID = {"rlnImageSize": 24, "rlnImagePixelSize": 5.0}

# Few poses and shifts, so that an iteration takes a fraction of a second.
_QUICK = {"particle_diameter_A": 110, "offset_range_px": 2, "max_significant": 16}
_FROM_MAP = {"healpix_order": 1, "initial_low_pass_A": 30}
_CASES = {
    "class2d": _QUICK | {"classes": 6, "iterations": 4, "psi_step_deg": 20},
    "class3d": _QUICK | _FROM_MAP | {"classes": 2, "iterations": 4},
    "refine": _QUICK | _FROM_MAP | {"auto_local_healpix_order": 2},
    "abinitio": _QUICK | {"iterations": 4},
}


def _remove_poses(source, target):
    blocks = read_star(source)
    table = blocks["particles"]
    kept = {k: table.text(k) for k in table.columns if k not in (*ANGLES, *ORIGINS)}
    write_star(target, {**blocks, "particles": kept})
    return np.stack([table.numbers(label) for label in ANGLES], 1)


@pytest.fixture
def real_particles(reference_data, tmp_path):
    """The keys of β-galactosidase without its poses, and those poses."""
    folder = reference_data / "cryoem/betagal"
    angles = _remove_poses(folder / "particles.star", tmp_path / "real.star")
    keys = {"particles": str(tmp_path / "real.star"), "project": str(folder)}
    return keys, Rotation.from_euler("ZYZ", angles, degrees=True).inv().as_matrix()


class Study:
    """A folder with the molecule's map `ref.mrc`, and sets of its noisy images."""

    def __init__(self, folder, blobs):
        self.folder, self._blobs = folder, blobs
        write_map(folder / "ref.mrc", 1000 * blobs.density(24, 5), 5)

    def write(self, name="a", groups=(GRID,), count=240, noise=2, change=None, **columns):
        """Gives the rows, with the true poses. `change(images, rows)` acts before the noise."""
        random = np.random.default_rng(7)

        def make(group, rows):
            images = 4000 * self._blobs.images(group, rows)
            images = change(images, rows) if change else images
            return images + noise * random.normal(size=images.shape)

        return _write_set(self.folder, name, groups, count, make, (15000, 30000), **columns)[1]

    def without_poses(self, name):
        _remove_poses(self.folder / f"{name}.star", self.folder / f"{name}.star")

    def case(self, job, particles="a.star", **keys):
        keys = {"particles": particles, "project": "."} | _CASES[job] | keys
        if "initial_low_pass_A" in keys:
            keys.setdefault("reference", "ref.mrc")
        paths = {"particles", "project", "reference", "solvent_mask"} & set(keys)
        return {"job": f"cryoem.{job}", **keys, **{k: str(self.folder / keys[k]) for k in paths}}

    def run(self, job, output=None, options=None, **keys):
        output = self.folder / (output or job)
        hpcsim.run(self.case(job, **keys), output=output, quiet=True, **(options or {}))
        return self.outcome(output)

    def outcome(self, output):
        return Outcome(self.folder / output)


class Outcome:
    """What an iterative job has left, as read from its files."""

    def __init__(self, folder):
        self.folder = folder
        self.results = json.loads((folder / "summary.json").read_text())["results"]
        self.root = "run" if "fsc" in self.results else f"run_it{self.results['iterations']:03}"
        self.data, self.model = (read_star(self.path(f"{n}.star")) for n in ("data", "model"))
        self.rows = self.data["particles"]
        self.classes = self.rows.integers("rlnClassNumber")
        self.origins_A = np.stack([self.rows.numbers(label) for label in ORIGINS], 1)
        self.angles = {label: self.rows.numbers(label) for label in ANGLES}
        if self.path("classes.mrcs").exists():
            self.maps = read_stack(self.path("classes.mrcs"))
        else:
            paths = sorted(folder.glob(f"{self.root}_class???.mrc"))
            self.maps = np.array([read_map(path).values for path in paths])

    def path(self, ending):
        return self.folder / f"{self.root}_{ending}"

    def degrees_from(self, rows):
        first, second = (
            Rotation.from_euler("ZYZ", np.stack([each[k] for k in ANGLES], 1), degrees=True)
            for each in (self.angles, rows)
        )
        return np.degrees((first.inv() * second).magnitude())

    def assert_like(self, other):
        """Sums in another order differ by 1e-7, which now and then changes a pose that is drawn.
        Later iterations spread that, and move some particles to a neighbouring pose."""
        assert self.results["iterations"] == other.results["iterations"]
        difference = np.linalg.norm(self.maps - other.maps) / np.linalg.norm(other.maps)
        turned, step = self.degrees_from(other.angles), other.results["history"]["step_deg"][-1]
        near = (turned < 2 * step) & (self.classes == other.classes)
        near &= abs(self.origins_A - other.origins_A).max(1) < 2.5
        print(
            f"The maps differ by {difference:.1e}, and {(turned > 0.01).mean():.1%} of the poses."
        )
        # `abinitio` starts with no map, so hardly any pose is certain and nearly all are drawn.
        blind = (self.folder / "initial_model.mrc").exists()
        assert difference < (0.1 if blind else 0.02)
        assert np.median(turned) < 0.01
        assert near.mean() >= (0.75 if blind else 0.95)


@pytest.fixture(scope="session")
def new_study(tmp_path_factory, blobs):
    """For runs that several tests share."""
    return lambda: Study(tmp_path_factory.mktemp("study"), blobs)


@pytest.fixture
def study(context, tmp_path, blobs):
    return Study(tmp_path, blobs)
