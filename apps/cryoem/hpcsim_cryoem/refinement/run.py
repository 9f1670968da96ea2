"""What the iterations of every job are made of: a pass over the particles, and what it teaches."""

from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.alignment.sampling import Sampling
from hpcsim_cryoem.alignment.search import Priors, Search
from hpcsim_cryoem.alignment.sharpness import sharpness_of
from hpcsim_cryoem.imaging.circle import EDGE_PX
from hpcsim_cryoem.imaging.halves import half_sets
from hpcsim_cryoem.imaging.images import Images
from hpcsim_cryoem.imaging.slices import Spectrum
from hpcsim_cryoem.imaging.symmetry import point_group
from hpcsim_cryoem.maps.inputs import load_mask
from hpcsim_cryoem.maps.masks import soft_sphere
from hpcsim_cryoem.reconstruction.folded import Folded
from hpcsim_cryoem.reconstruction.sharing import Sharing
from hpcsim_cryoem.reconstruction.sums import Sums
from hpcsim_cryoem.refinement import maximisation
from hpcsim_cryoem.refinement.expectation import Expectation, Totals
from hpcsim_cryoem.refinement.model import HISTORY, Model
from hpcsim_cryoem.refinement.phases import Phases
from hpcsim_cryoem.refinement.sizing import Problem

# In temporary arrays: what a lane holds at once, and what the slices of a global search may take.
_LANE_ARRAYS, _SLICE_ARRAYS = 4, 2
_LEAST_SLICE_BYTES = 1 << 29


class Run:
    """Making one is collective, as are its methods. `batches` are options of `Images`."""

    def __init__(self, problem: Problem, context: hpcsim.Context, **batches: int) -> None:
        self.problem, self.context, self.particles = problem, context, problem.particles
        self.settings = settings = problem.settings
        self.dimensions, self.group = problem.sampling.dimensions, point_group(problem.symmetry)
        self.half = np.zeros(len(self.particles), np.int32)
        if problem.halves == 2:
            self.half = half_sets(self.particles, settings.seed) - 1
            if self.half.min() == self.half.max():
                raise hpcsim.InputError(
                    f"{self.particles.path}: rlnRandomSubset puts all particles in one half set: "
                    "remove that column to have them drawn again"
                )
        self.model = Model(self.particles, problem.halves, settings.classes, self.dimensions)
        self.box, self.pixel_A = self.particles.optics[0].box, self.particles.optics[0].pixel_A
        self.radius_px = settings.particle_diameter_A / self.pixel_A / 2
        self.sphere = soft_sphere(self.box, self.dimensions, self.radius_px, EDGE_PX)
        self.mask = self.sphere if settings.flatten_solvent else context.xp.ones_like(self.sphere)
        if settings.solvent_mask:
            mask = context.once(load_mask, settings.solvent_mask, self.box, self.pixel_A)
            self.mask = context.xp.asarray(mask)
        wanted = max(_SLICE_ARRAYS * context.working_bytes, _LEAST_SLICE_BYTES)
        spare = context.free_bytes() - problem.least_bytes
        self._slice_bytes = min(wanted, max(spare, 0) // 2)
        self._portions = problem.mini_batches.deal(len(self.half), self.random(0, b"portions"))
        images = Images(
            self.particles,
            settings,
            context,
            ctf=settings.ctf,
            phase_flipped=settings.ctf_phase_flipped,
            intact_first_peak=settings.ctf_intact_first_peak,
            parts=self.half,
            portions=self._portions if problem.mini_batches.portions > 1 else None,
            lane_bytes=problem.lane_bytes + _LANE_ARRAYS * context.working_bytes,
            summed_bytes=problem.sum_bytes,
            reserved_bytes=problem.shared_bytes + self._slice_bytes,
            **batches,  # type: ignore[arg-type]
        )
        self.images = hpcsim.closing(closing(images))
        self.sharing = hpcsim.closing(closing(Sharing(context)))
        self._phases, self._moved_bytes = Phases(), 0

    def shell_of(self, resolution_A: float) -> float:
        """0 Å is the last shell."""
        return min(self.box * self.pixel_A / max(resolution_A, 1e-9), self.box // 2)

    def resolution_of(self, shell: int) -> float:
        return self.box * self.pixel_A / max(shell, 1)

    def random(self, iteration: int, purpose: bytes) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, iteration, *purpose])

    def deal(self) -> Array:
        """A class for each particle, by lot and in equal numbers."""
        return self.random(0, b"classes").permutation(len(self.half)) % self.settings.classes

    def batches_of(self, iteration: int) -> list[int]:
        """Those of its mini-batch, or all."""
        portions = self._portions[[rows[0] for rows in self.images.rows]]
        taken = self.problem.mini_batches.taken(iteration)
        return np.flatnonzero(np.isin(portions, taken)).tolist()

    def first_pass(self, shell: int, batches: Sequence[int] | None = None) -> Totals:
        """Read the images, take all that is in them for noise, and sum them as they lie."""
        blank = self.context.xp.zeros_like(self.model.maps[:, :1])
        sampling = Sampling(self.dimensions)
        totals = self.expect(0, sampling, shell, 1, blank, dealt=self.deal(), batches=batches)
        if not np.isfinite(totals.residuals).all():
            raise hpcsim.InputError(
                f"{self.particles.path}: its images have values so large that their squares "
                "overflow single precision: is a stack damaged, or not normalised?"
            )
        maximisation.update_noise(self.model, totals, self.half, self.particles)
        if not self.model.noise[:, np.unique(self.particles.group)].any():
            raise hpcsim.InputError(f"{self.particles.path}: all of its images are blank")
        return totals

    def expect(
        self,
        iteration: int,
        sampling: Sampling,
        shell: int,
        aligned_shell: int,
        maps: Array | None = None,
        *,
        any_scale: bool = False,
        dealt: Array | None = None,
        batches: Sequence[int] | None = None,
    ) -> Totals:
        """Search up to `aligned_shell` against `maps` or the model's, and sum up to `shell`."""
        self._phases, self._moved_bytes = Phases(), self.context.moved_bytes
        model, settings = self.model, self.settings
        shell = min(shell, self.box // 2)
        limit = self.shell_of(settings.strict_highres_exp_A or 0)
        aligned_shell = max(1, min(aligned_shell, shell, round(limit)))
        maps = model.maps if maps is None else maps
        shares = model.shares if maps.shape == model.maps.shape else np.ones((len(maps), 1))
        searches = []
        for half, each in enumerate(maps):
            spectrum = Spectrum(each, aligned_shell, settings.pad)
            losses, grid = None, self.random(iteration, b"grid")
            if not any_scale:
                sharpness = self.context.once(sharpness_of, spectrum, model.powers[half])
                losses = np.average(sharpness.losses, 0, shares[half])
                model.accuracy[half] = sharpness.accuracy
            width = self.box / 2 / self.radius_px
            levels = sampling.levels(self.group, aligned_shell, width, grid, losses)
            priors = Priors(shares[half], model.offset_sigma_px[half], any_scale)
            limits = settings.max_significant, self._slice_bytes // len(maps)
            searches.append(Search(spectrum, levels, sampling.sigma_deg is None, priors, *limits))
        radius_px = self.radius_px if settings.zero_mask else None
        lots = self.random(iteration, b"lots").random(len(self.half))
        given = self.images, model, self.half, self.group, searches, radius_px, shell
        expectation = Expectation(*given, lots, dealt, batches)
        self._phases.end("references")
        totals = expectation.run(self._phases)
        model.powers[:] = totals.powers / np.bincount(self.half[totals.rows])[:, None]
        return totals

    def learn(self, totals: Totals, scaled: bool, rate: float = 1) -> dict[str, float]:
        """All but the maps. `scaled` says whether the references had the images' grey scale, and
        `rate` is the weight of this pass against those before it. Gives entries of `HISTORY`."""
        model, half, settings = self.model, self.half, self.settings
        changes = maximisation.update_poses(model, totals, half)
        maximisation.update_shares(model, totals, rate)
        if scaled:
            maximisation.update_noise(model, totals, half, self.particles, rate)
        if scaled and rate == 1:
            if settings.norm:
                maximisation.update_norms(model, totals, half)
            if settings.scale and len(totals.rows) == len(half):
                maximisation.update_scales(model, totals, half, self.particles)
        self._phases.end("model")
        return changes

    def make_classes(self, sums: Sums, make: Callable[[slice, Folded], None]) -> None:
        """The ranks share out the classes. `make` sets some classes' maps and ratios in the model,
        from their sums over all ranks."""
        context, model, count = self.context, self.model, self.settings.classes
        at_once = max(1, context.working_bytes // (8 * self.problem.voxels))
        cuts = min(count, -(-count // (at_once * context.size)) * context.size)
        slices = [slice(count * n // cuts, count * (n + 1) // cuts) for n in range(cuts)]
        parts = [sums.part(each) for each in slices]
        owners = [n % context.size for n in range(cuts)]
        self.sharing.add_up(parts, owners, lambda n: make(slices[n], parts[n].folded(self.group)))
        for classes, owner in zip(slices, owners):
            context.broadcast(model.maps[0, classes], owner)
            model.ratios[0, classes] *= owner == context.rank
        context.sum(model.ratios)

    def note(
        self, iteration: int, shell: int, sampling: Sampling, changes: dict[str, float]
    ) -> str:
        """End an iteration whose maps reach `shell`. Gives its line for the log."""
        self._phases.end("maps")
        seconds = self.context.once(lambda: self._phases.seconds)
        noted = {
            **changes,
            "resolution_A": self.resolution_of(shell),
            "step_deg": sampling.fine_step_deg * (sampling.sigma_deg != 0),
            "seconds": sum(seconds.values()),
            **{f"{name}_seconds": each for name, each in seconds.items()},
            "sent_bytes": self.context.moved_bytes - self._moved_bytes,
        }
        self.model.history[iteration] = [noted[name] for name in HISTORY]
        parts = [f"{noted['resolution_A']:.3g} Å"]
        if sampling.sigma_deg != 0:
            kind = "global" if sampling.sigma_deg is None else "local"
            parts += [
                f"{kind} search at {noted['step_deg']:.3g}°",
                f"poses moved {noted['turned_deg']:.2f}° and {noted['moved_px']:.2f} px",
            ]
        if self.settings.classes > 1:
            parts.append(f"{noted['reassigned']:.1%} changed class")
        return ", ".join(parts)
