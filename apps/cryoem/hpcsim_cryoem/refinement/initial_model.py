"""Find a map from nothing, by stochastic steps on mini-batches (after Punjani et al. 2017).

Each step blends a mini-batch's own map into the model, at a resolution that rises as the run goes
on. The noise of small batches shakes the model out of poor optima, and density is kept positive.
"""

import dataclasses

import numpy as np

from hpcsim import Array
from hpcsim_cryoem.alignment.sampling import Sampling
from hpcsim_cryoem.imaging.poses import random_poses
from hpcsim_cryoem.maps.filters import low_pass
from hpcsim_cryoem.reconstruction.folded import Folded
from hpcsim_cryoem.refinement.run import Run

BATCH_ROWS = 100
"""A mini-batch is several batches of at most so many particles."""

# At these shares of the run: waves across the particle, particles a class, and the weight of
# a step.
_COURSE = {
    "at": (0, 0.3, 0.8, 1),
    "waves": (4, 6, 12, 14),
    "particles": (200, 200, 400, 1000),
    "rate": (0.5, 0.5, 0.4, 0.2),
}


class InitialModel:
    def __init__(self, run: Run) -> None:
        self.run, self.sampling = run, run.problem.sampling
        run.first_pass(1)
        run.model.matrices[:] = random_poses(run.random(0, b"poses"), len(run.half))

    def _planned(self, name: str, number: int) -> float:
        share = number / self.run.settings.iterations
        return float(np.interp(share, _COURSE["at"], _COURSE[name]))

    def _batches(self, number: int) -> Array:
        run = self.run
        order = run.random(number, b"batches").permutation(len(run.images.rows))
        sizes = np.cumsum([len(run.images.rows[n]) for n in order])
        wanted = self._planned("particles", number) * run.settings.classes
        return np.sort(order[: np.searchsorted(sizes, wanted) + 1]).tolist()

    def iterate(self, number: int) -> str:
        run, model = self.run, self.run.model
        waves = self._planned("waves", number)
        cutoff = min(waves * run.box / 2 / run.radius_px, run.box // 2 - 1)
        shell, batches = int(cutoff) + 1, self._batches(number)
        self.sampling = self._sampling(waves)
        if number == 1:
            blank = run.context.xp.zeros_like(model.maps[:, :1])
            totals = run.expect(1, Sampling(3), shell, 1, blank, dealt=run.deal(), batches=batches)
        else:
            totals = run.expect(number, self.sampling, shell, shell, batches=batches)
        rate = 1 if number == 1 else self._planned("rate", number)
        changes = run.learn(totals, scaled=number > 1, rate=rate / 4)

        def make(classes: slice, folded: Folded) -> None:
            own = low_pass(folded.maps(np.full(shell + 1, 20.0)), cutoff, 3)
            maps = (1 - rate) * model.maps[0, classes] + rate * own * run.mask
            model.maps[0, classes] = run.context.xp.maximum(maps, 0)

        run.make_classes(totals.sums[0], make)
        model.ratios[:] = np.arange(model.ratios.shape[2]) <= cutoff
        return run.note(number, int(cutoff), self.sampling, changes)

    def _sampling(self, waves: float) -> Sampling:
        """The user's, or a finer one once its steps move the rim by half of the shortest wave."""
        sampling = self.run.problem.sampling
        while np.radians(sampling.fine_step_deg) * waves > 2 and sampling.step_deg > 15:
            sampling = dataclasses.replace(sampling, step_deg=sampling.step_deg / 2)
        return sampling
