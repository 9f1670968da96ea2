"""Check what an iterative job is given, and say how much memory it takes."""

import math
from dataclasses import dataclass

import hpcsim
from hpcsim_cryoem.alignment.sampling import Sampling
from hpcsim_cryoem.alignment.search import LEAST_PARTICLES
from hpcsim_cryoem.formats.particles import Particles, read_particles
from hpcsim_cryoem.formats.stacks import Stacks
from hpcsim_cryoem.imaging.images import require_ctf
from hpcsim_cryoem.imaging.lattice import Lattice
from hpcsim_cryoem.imaging.symmetry import point_group
from hpcsim_cryoem.imaging.terms import terms_of
from hpcsim_cryoem.jobs.settings import Class2D, Iterative, Iterative3D
from hpcsim_cryoem.refinement.expectation import PARTICLE
from hpcsim_cryoem.refinement.mini_batches import MiniBatches, mini_batches

# Both are several times what a search of a day's length has.
MOST_POSES = 10_000_000
MOST_SHIFTS = 20_000

_LEAST_BOX = 8

# Half maps, their masks and their transforms, while they are compared.
_MAPS_AT_ONCE = 12

# Of a pose among `Candidates`, and of its two entries in a table of scores.
_POSE_BYTES, _SCORE_BYTES = 56, 8


@dataclass(frozen=True)
class Problem:
    """`sampling` is the widest that the job may come to, and of the kind that it starts with."""

    settings: Iterative
    sampling: Sampling
    halves: int = 1

    @property
    def particles(self) -> Particles:
        settings = self.settings
        return read_particles(settings.particles, settings.project, settings.pixel_size_A)

    @property
    def symmetry(self) -> str:
        return self.settings.symmetry if isinstance(self.settings, Iterative3D) else "C1"

    @property
    def mini_batches(self) -> MiniBatches:
        settings = self.settings
        wanted = isinstance(settings, Class2D) and settings.mini_batches
        return mini_batches(len(self.particles) * wanted, settings.classes, settings.iterations)

    @property
    def voxels(self) -> int:
        """Of one lattice at the full resolution."""
        box = self.particles.optics[0].box
        return Lattice(box, self.sampling.dimensions, box // 2, self.settings.pad).steps.size

    @property
    def lane_bytes(self) -> int:
        """For the fewest particles that it searches at once."""
        poses, is_global = self._coarse_poses, self.sampling.sigma_deg is None
        coarse = poses * (
            LEAST_PARTICLES * _SCORE_BYTES if is_global else _POSE_BYTES + _SCORE_BYTES
        )
        children = 8 if self.sampling.dimensions == 3 else 2
        fine = min(poses, self.settings.max_significant) * children * (_POSE_BYTES + _SCORE_BYTES)
        return coarse + fine

    @property
    def shared_bytes(self) -> int:
        """For the references, the coarse poses, and the shifts' phases: coarse, and twice fine."""
        terms = len(terms_of(self.particles.optics[0].box))
        grids = 2 * _POSE_BYTES * self._coarse_poses + 20 * terms * self.sampling.fine_shifts
        return self._reference_bytes + self.halves * grids

    @property
    def least_bytes(self) -> int:
        return self.lane_bytes + self.sum_bytes + self.shared_bytes

    @property
    def sum_bytes(self) -> int:
        return 12 * self.voxels * self.halves * self.settings.classes

    @property
    def _reference_bytes(self) -> int:
        """For their transforms and the making of one; or later, to make a map from its sums."""
        points = self.particles.optics[0].box ** self.sampling.dimensions
        transforms = 8 * self.voxels * (self.halves * self.settings.classes + 1)
        return max(transforms, 16 * self.voxels + _MAPS_AT_ONCE * 4 * points)

    @property
    def _coarse_poses(self) -> int:
        return self.settings.classes * self.sampling.coarse_poses(len(point_group(self.symmetry)))

    def estimate(self) -> hpcsim.Estimate:
        self._check()
        particles, classes = self.particles, self.halves * self.settings.classes
        grid, lattices = particles.optics[0], self.sum_bytes + self._reference_bytes
        return hpcsim.Estimate(
            steps=self.settings.iterations,
            size=f"{len(particles):,} particles of {grid.box} pixels at {grid.pixel_A:g} Å",
            other_reals={
                "the references and their sums": lattices // 4,
                "the poses and shifts to try": (self.least_bytes - lattices) // 4,
                "the maps": 3 * classes * grid.box**self.sampling.dimensions,
                "the particles' poses": 2 * len(particles) * PARTICLE.itemsize,
            },
        )

    def _check(self) -> None:
        settings, particles, sampling = self.settings, self.particles, self.sampling
        grid, path = particles.optics[0], particles.path
        if settings.ctf:
            require_ctf(particles)
        if grid.box < _LEAST_BOX:
            raise hpcsim.InputError(f"{path}: a box of {grid.box} pixels is too small to align")
        if not 4 <= (diameter_px := settings.particle_diameter_A / grid.pixel_A) <= grid.box + 0.5:
            raise hpcsim.InputError(
                f"particle_diameter_A (--particle_diameter) is {settings.particle_diameter_A:g} Å, "
                f"or {diameter_px:.3g} pixels, but the images of {path} are "
                f"{grid.box * grid.pixel_A:.4g} Å wide: give a little more than the particle's "
                "longest side, and no more than the box"
            )
        if len(particles) < (least := max(settings.classes, self.halves)):
            raise hpcsim.InputError(
                f"{path} has {len(particles)} particles, too few to share among {least} "
                + ("classes" if self.halves == 1 else "half sets")
            )
        if sampling.sigma_deg is not None:
            angles = ("rlnAngleRot", "rlnAngleTilt") * (sampling.dimensions == 3)
            if absent := [label for label in (*angles, "rlnAnglePsi") if not particles.has(label)]:
                raise hpcsim.InputError(
                    f"{path} has no column {absent[0]}, and the search starts from each particle's "
                    "own pose: align the particles first, or ask for a global search"
                )
        if (poses := self._coarse_poses) > MOST_POSES // (1 if sampling.sigma_deg is None else 10):
            raise hpcsim.InputError(
                f"each particle would try {poses:,} poses, and the limit is {MOST_POSES:,} in a "
                "global search and a tenth of that in a local one: take a coarser angular step, "
                "fewer classes, or a narrower local search (--sigma_ang)"
                + ", or start the local ones sooner (--auto_local_healpix_order)"
                * (self.halves == 2)
            )
        if sampling.fine_shifts > MOST_SHIFTS or sampling.offset_range_px > grid.box / 2:
            raise hpcsim.InputError(
                f"each pose would try {sampling.fine_shifts:,} shifts of up to "
                f"{math.ceil(sampling.offset_range_px)} pixels, and the limits are {MOST_SHIFTS:,} "
                "and half the box: lower --offset_range, or raise --offset_step"
            )
        Stacks(particles, settings.project).check()
