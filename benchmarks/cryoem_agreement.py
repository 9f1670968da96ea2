"""How often the search's best pose is an exhaustive search's: `python cryoem_agreement.py JOB ...`.

It runs `hpcsim cryoem JOB ...`. In each iteration, some particles are also scored at every fine
pose and shift, in single precision and with all the terms of the alignment. The best pose has the
largest posterior over all shifts. Levels beyond `--oversampling` are left out. Without `--i`, it
takes the flags of `cryoem.py`, and must run in the `--folder` that has those particles.
"""

import argparse
import itertools
import sys
import threading
from collections import Counter
from unittest import mock

import numpy as np
from cryoem import FLAGS
from hpcsim_cryoem.alignment.scores import pieces, reals, upload
from hpcsim_cryoem.alignment.search import Search

import hpcsim
from hpcsim.cli.main import main as command

# Of the log-posterior: two poses that are nearer than this differ by its rounding alone.
TIE = 1e-6


class Exhaustive:
    def __init__(self, spectrum, levels, is_global, priors):
        self.spectrum, self.is_global, self.priors = spectrum, is_global, priors
        classes = np.flatnonzero(priors.class_shares)
        turns, logs = np.tile(np.eye(3), (len(classes), 1, 1)), np.log(priors.class_shares[classes])
        for level in levels:
            turns = (level.turns @ turns[:, None]).reshape(-1, 3, 3)
            logs = np.add.outer(logs, level.log_priors).ravel()
            classes = np.repeat(classes, len(level.turns))
        self.turns, self.logs, self.classes = upload(turns), upload(logs), upload(classes, "i4")
        self.count, shifts = spectrum.terms.count(levels[-1].shell), levels[-1].shifts_px
        waves = shifts @ spectrum.terms.frequencies[:, : self.count] / spectrum.terms.box
        self.shifts, self.phases = upload(shifts), upload(np.exp(-2j * np.pi * waves), "c8")

    def marginals(self, batch, matrices):
        """By particle and pose. `matrices` has a row for each particle, or one for all."""
        xp, rows, found = hpcsim.default_context().xp, len(batch.data), []
        shifted = reals(batch.data[:, None, : self.count] * self.phases)
        shifted = shifted.reshape(len(matrices), -1, 2 * self.count)
        powers = batch.power[:, : self.count].reshape(len(matrices), -1, self.count)
        offsets = ((batch.origins_px[:, None] + self.shifts) ** 2).sum(2, keepdims=True)
        offsets /= np.float32(2 * self.priors.offset_sigma_px**2)
        pose_bytes = max(8 * self.count * len(matrices), 4 * rows * len(self.shifts))
        for part in pieces(len(self.turns), pose_bytes):
            poses = xp.ascontiguousarray(matrices[:, part]).reshape(-1, 3, 3)
            classes = xp.tile(self.classes[part], len(matrices))
            slices = self.spectrum.project(poses, classes, self.count)
            slices = slices.reshape(len(matrices), -1, self.count)
            cross = (shifted @ reals(slices).swapaxes(1, 2)).reshape(rows, len(self.shifts), -1)
            energy = (powers @ (abs(slices) ** 2).swapaxes(1, 2)).reshape(rows, 1, -1)
            if self.priors.any_scale:
                logs = xp.maximum(cross, 0) ** 2 / (2 * energy + 1e-30) - offsets
            else:
                logs = cross - energy / 2 - offsets
            most = logs.max(1)
            found.append(most + xp.log(xp.exp(logs - most[:, None]).sum(1)))
        return xp.concatenate(found, 1) + self.logs

    def shortfalls(self, batch, posterior):
        """By how much each particle's chosen pose falls short; the best one's score and number."""
        context, found = hpcsim.default_context(), []
        xp, rows = context.xp, len(batch.data)
        chosen = posterior.poses.matrices[posterior.best], posterior.poses.classes[posterior.best]
        for part in pieces(rows, max(self.phases.nbytes, self.turns.nbytes)):
            matrices = self.turns[None]
            if not self.is_global:
                matrices = matrices @ batch.matrices[part, None]
            marginals = self.marginals(batch[part], matrices)
            distances = abs(matrices - chosen[0][part, None]).sum((2, 3))
            places = (distances + 99 * (self.classes != chosen[1][part, None])).argmin(1)
            best = marginals.max(1)
            lacks = best - marginals[xp.arange(len(best)), places]
            found.append(xp.stack([lacks, best, marginals.argmax(1).astype("f4")]))
        return context.to_host(xp.concatenate(found, 1))


class Checker:
    """Stands in for the methods of `Search`."""

    def __init__(self, particles, iterations, halves):
        self.particles, self.iterations, self.halves = particles, iterations, halves
        self.make, self.posterior, self.lock = Search.__init__, Search.posterior, threading.Lock()
        self.searches, self.counts, self.kinds = 0, {}, {}

    def start(self, search, spectrum, levels, is_global, priors, *limits):
        self.make(search, spectrum, levels, is_global, priors, *limits)
        search.check = None
        levels = list(itertools.takewhile(lambda level: not level.recentred, levels))
        if len(levels) == 1 and len(levels[0].turns) == 1:
            return  # A pass with no search.
        iteration, self.searches = self.searches // self.halves + 1, self.searches + 1
        if not self.iterations or iteration in self.iterations:
            plain = Search.__new__(Search)
            self.make(plain, spectrum, levels, is_global, priors, *limits)
            exhaustive = Exhaustive(spectrum, levels, is_global, priors)
            search.check = plain, exhaustive, self.counts.setdefault(iteration, Counter())
            search.left = self.particles // self.halves
            kind = "global" if is_global else "local"
            self.kinds[iteration] = f"{kind}, {len(exhaustive.turns):,} poses"

    def search(self, search, batch):
        if search.check:
            plain, exhaustive, counts = search.check
            with self.lock:
                some = batch[: search.left]
                search.left -= len(some.data)
            if len(some.data):
                lacks, best, _ = exhaustive.shortfalls(some, self.posterior(plain, some))
                with self.lock:
                    counts.update(particles=len(lacks), differ=int((lacks > 0).sum()))
                    counts.update(ties=int(((lacks > 0) & (lacks < TIE * abs(best))).sum()))
        return self.posterior(search, batch)

    def report(self):
        rows = [(f"iteration {n}, {self.kinds[n]}", each) for n, each in self.counts.items()]
        for name, counts in [*rows, ("all", sum(self.counts.values(), Counter()))]:
            print(
                f"{name}: the same for {1 - counts['differ'] / max(1, counts['particles']):.2%} of "
                f"{counts['particles']:,}; {counts['differ']} differ, {counts['ties']} by rounding"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("job", choices=["class2d", "class3d", "refine"])
    parser.add_argument("--checked", type=int, default=2000, help="particles an iteration")
    parser.add_argument("--at", type=int, nargs="*", help="the iterations to check; default all")
    options, flags = parser.parse_known_args()
    if "--i" not in flags:
        flags = [*FLAGS[options.job].split(), "--output", "agreement", "--overwrite", *flags]
    checker = Checker(options.checked, options.at, 2 if options.job == "refine" else 1)
    with (
        mock.patch.object(Search, "__init__", lambda *given: checker.start(*given)),
        mock.patch.object(Search, "posterior", lambda *given: checker.search(*given)),
        mock.patch.object(sys, "argv", ["hpcsim", "cryoem", options.job, *flags]),
    ):
        try:
            command()
        finally:
            checker.report()


if __name__ == "__main__":
    main()
