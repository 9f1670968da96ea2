"""Fit the constants of a GPU's timing to the measured kernels that are not held out.

    python fitting.py [--folds 4]

Prints them as `hpcsim/performance/gpu/fitted.py` has them. `--folds` first gives the errors of
kernels that are left out of the fit in turn. Each fit starts from the present constants and leans
towards them, so that flatters the kernels from which those came.
"""

import argparse
import dataclasses
import functools
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from comparing import records_of, schedule_from, workloads_of
from kernels import FITTED
from scipy.optimize import least_squares

from hpcsim.performance.gpu import timing
from hpcsim.performance.gpu.cost import timing_of
from hpcsim.performance.gpu.dram import Dram
from hpcsim.performance.gpu.fitted import FIT
from hpcsim.performance.machines import load_profile

_TABLES = Path(__file__).with_name("tables")

# What it costs to change a constant e times, as a mean error.
_LEANING = 0.001

# Schedules within so many times a case's least time weigh more, and its default more again.
_GOOD = 1.15

_PRESENT = np.log(dataclasses.astuple(FIT))


class _Marches(np.ndarray):
    """The timing asks whether launches march, and all of these do."""

    def __bool__(self):
        return True


def _stacked(launches):
    """The arguments of one `Timing` for them all, with an array in the place of each number."""
    works = [each.work for each in launches]
    names = set(vars(works[0])) - {"uses", "moves", "gathered"}
    work = {name: np.array([getattr(each, name) for each in works], float).T for name in names}
    work["marches"] = work["marches"].view(_Marches) if works[0].marches else 0
    dram, resident = (np.array([getattr(e, n) for e in launches]) for n in ("dram", "resident"))
    return SimpleNamespace(**work), Dram(*dram.T), resident, launches[0].gpu


def _measured():
    for file, profile in (("h100", "h100"), ("h200", _TABLES / "h200.toml")):
        for case, records in records_of(_TABLES / f"{file}.jsonl.gz").items():
            if case[0] in FITTED:
                yield load_profile(profile), case, records


class Table:
    """The timed records, and all their launches' work."""

    def __init__(self):
        rows, launches = [], defaultdict(list)
        for profile, case, records in _measured():
            workloads, timed = workloads_of(case, profile.target), []
            for record in (each for each in records if "seconds" in each):
                for workload, each in zip(workloads, map(schedule_from, record["schedules"])):
                    found = timing_of(workload, each, profile.processor)
                    row = len(rows) + len(timed)
                    launches[profile.name, each.shared].append((row, each.steps, found))
                timed.append((record["seconds"], record["default"]))
            seconds, default = np.transpose(timed)
            good = seconds < _GOOD * seconds.min()
            weights = 1 / max(8, len(timed)) + good / good.sum() / 2
            weights += default / max(1, default.sum()) / 2
            rows += zip([case[0]] * len(timed), seconds, default > 0, weights)
        self.kernels, self.seconds, self.default, self.weights = map(np.array, zip(*rows))
        groups = (zip(*each) for each in launches.values())
        self._groups = [(rows, np.array(steps), _stacked(found)) for rows, steps, found in groups]

    def predicted(self, logarithms):
        with mock.patch.multiple(
            timing,
            create=True,
            FIT=type(FIT)(*np.exp(logarithms)),
            math=np,
            min=lambda *arrays: functools.reduce(np.minimum, arrays),
            max=lambda *arrays: functools.reduce(np.maximum, arrays),
        ):
            return sum(
                np.bincount(rows, timing.Timing(*stacked).seconds() / steps, self.seconds.size)
                for rows, steps, stacked in self._groups
            )

    def fit(self, chosen):
        """The logarithms of the constants with the least mean error, rounded off below 1%."""
        weights = self.weights[chosen] / self.weights[chosen].sum()

        def residuals(logarithms):
            errors = np.log(self.predicted(logarithms) / self.seconds)[chosen]
            rooted = errors * np.sqrt(weights / (np.hypot(errors, 0.01) + 0.01))
            return np.append(rooted, _LEANING**0.5 * (logarithms - _PRESENT))

        return least_squares(residuals, _PRESENT, ftol=3e-4, max_nfev=30).x

    def errors(self, predicted):
        errors = np.abs(predicted / self.seconds - 1)
        return f"{errors[self.default].mean():.1%} with defaults, {errors.mean():.1%} over all"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--folds", type=int, default=0)
    options = parser.parse_args()
    table = Table()
    print("Now:", table.errors(table.predicted(_PRESENT)))
    if options.folds:
        names, predicted = np.unique(table.kernels), np.zeros(table.seconds.size)
        for fold in range(options.folds):
            out = np.isin(table.kernels, names[fold :: options.folds])
            predicted[out] = table.predicted(table.fit(~out))[out]
        print("Left out:", table.errors(predicted))
    found = table.fit(table.seconds > 0)
    print("Fitted:", table.errors(table.predicted(found)))
    for name, value in zip(vars(FIT), np.exp(found)):
        print(f"    {name}: float = {value:.4g}")


if __name__ == "__main__":
    main()
