"""Kernel Tuner's simulation mode on a table of tuner.py: `python kernel_tuner_replay.py N < TABLE`.

TABLE is a JSON list of schedules, each with its seconds. Prints, as JSON, each strategy's median
over 20 seeds of the least time found in N timings.
"""

import contextlib
import copy
import json
import math
import random
import statistics
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import kernel_tuner
import numpy as np
from kernel_tuner.searchspace import Searchspace

# greedy_ils is left out, since for some seeds it never ends.
STRATEGIES = (
    *("bayes_opt", "genetic_algorithm", "dual_annealing", "simulated_annealing"),
    *("pso", "diff_evo", "hybrid_vndx", "adaptive_tabu_greywolf", "random_sample"),
)
# What a table's rows leave out.
USUAL = {"width": 1, "depth": 1, "block": [128, 1], "flat": True, "rows": 1, "steps": 1}


def rounded(schedule):
    """Blocks and depths are fitted to the grid. With each size as a value of its own, nearly all
    of a point's neighbours would be outside the space, which would hinder the strategies."""
    settings = USUAL | schedule
    columns, rows = settings.pop("block")
    settings["columns"], settings["threads"] = (
        round(math.log2(n)) for n in (columns, columns * rows)
    )
    if settings.get("shared"):
        settings |= {"depth": 1, "resident": 0}
    settings.pop("tile", None)
    return settings


table, timings = json.load(sys.stdin), int(sys.argv[1])
rows, alike = [], Counter()
for schedule, seconds in sorted(table, key=lambda row: (row[0].get("depth", 1), str(row[0]))):
    settings = rounded(schedule)
    key = frozenset(each for each in settings.items() if each[1])
    rows.append((settings | {"variant": alike[key]}, seconds))
    alike[key] += 1
values = {name: sorted({int(s.get(name, 0)) for s, _ in rows}) for row, _ in rows for name in row}
parameters = {name: each for name, each in values.items() if len(each) > 1}
times = {tuple(int(row.get(name, 0)) for name in parameters): seconds for row, seconds in rows}
assert len(times) == len(rows)
cache = {
    "device_name": "GPU",
    "kernel_name": "kernel",
    "problem_size": 1,
    "tune_params_keys": list(parameters),
    "tune_params": parameters,
    "objective": "time",
    "cache": {
        ",".join(map(str, key)): {**dict(zip(parameters, key)), "time": 1e3 * times[key]}
        for key in sorted(times)
    },
}


def is_in_table(*settings):
    if isinstance(settings[0], dict):
        settings = [settings[0][name] for name in parameters]
    return tuple(settings) in times


def least(strategy, seed, path):
    random.seed(seed)
    np.random.seed(seed)
    options = {"max_fevals": timings}
    if strategy == "bayes_opt":  # Its first sample, of 20, would use up a small budget.
        options["popsize"] = max(2, min(20, timings // 3))
    results, _ = kernel_tuner.tune_kernel(
        *("kernel", "__global__ void kernel() {}", 1, [], parameters),
        restrictions=is_in_table,
        strategy=strategy,
        strategy_options=options,
        cache=path,
        simulation_mode=True,
        quiet=True,
    )
    keys = dict.fromkeys(tuple(each[name] for name in parameters) for each in results)
    return min([times[key] for key in keys if key in times][:timings], default=max(times.values()))


def built_once(*arguments, **options):
    """Kernel Tuner would try every combination of settings again for each seed."""
    if not space:
        space.append(build(*arguments, **options))
    return copy.deepcopy(space[0])


space, build = [], Searchspace._Searchspace__build_searchspace
Searchspace._Searchspace__build_searchspace = built_once
warnings.simplefilter("ignore")
with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
    (path := Path(folder, "cache.json")).write_text(json.dumps(cache))
    medians = {
        strategy: statistics.median(least(strategy, seed, str(path)) for seed in range(20))
        for strategy in STRATEGIES
    }
print(json.dumps(medians))
