"""Compare multi-rate steps with fixed ones: `python multirate.py DEVICE STUDY...`.

`beat` is one of the ventricles, and `paced` three with an S2. `sheet` has an S2 at the edge of
refractoriness, and `sensitivity` changes its fixed steps a little. `cables` has every cell
model, and `fibrillation` keeps tissue full of fronts.
`balance` counts each rank's share of the ventricles' front, and `ranks` times that under mpirun.
"""

import argparse
import itertools
import re
import tempfile
import tomllib
from pathlib import Path
from unittest import mock

import h5py
import hpcsim_cardiac
import numpy as np
from hpcsim_cardiac.cells.library import CELLS
from hpcsim_cardiac.tissue.problem import pose
from hpcsim_cardiac.tissue.rates import balance, stepper
from hpcsim_cardiac.tissue.settings import TissueSettings

import hpcsim

CONDUCTIVITY = {"fibre": 0.3, "sheet": 0.1, "normal": 0.05}

# A node is fast for about so many blocks of 0.5 ms.
FAST_BLOCKS = 20


def run(case, context):
    """Gives the summary and the maps."""
    with tempfile.TemporaryDirectory() as own:
        folder = Path(context.once(lambda: own))
        summary = hpcsim.run(case, output=folder, context=context, quiet=True)

        def read():
            with h5py.File(folder / "activation.vtkhdf", locking=False) as file:
                return {name: each[...] for name, each in file["VTKHDF/PointData"].items()}

        return summary, context.once(read)


def fixed(case, **time):
    return case | {"time": case["time"] | {"tolerance": 0} | time}


def uncrowded():
    """A small tissue would otherwise take plain steps whenever it has a front."""
    return mock.patch.object(stepper, "most_fast_nodes", lambda problem, *_: problem.nodes)


def errors(maps, exact):
    """By node, the worst over all beats: of activation in ms, and of APD90 as a share of it."""
    found = {"activation": 0, "apd": 0}
    for name in maps.keys() | exact.keys():
        if match := re.fullmatch(r"(activation|apd)(_\d+)?_ms", name):
            nothing = np.full_like(exact["activation_ms"], np.nan)
            ours, theirs = maps.get(name, nothing), exact.get(name, nothing)
            off = abs(ours - theirs) / (theirs if match[1] == "apd" else 1)
            off = np.where(np.isnan(ours) == np.isnan(theirs), np.nan_to_num(off), np.inf)
            found[match[1]] = np.maximum(found[match[1]], off)
    return found["activation"], found["apd"]


def within(maps, exact):
    late, long = (np.quantile(each, 0.999, method="higher") for each in errors(maps, exact))
    return f"99.9% within {late:.2f} ms and {long:.2%} of APD90"


def compare(title, case, context, fixed_ms=None, chaotic=False):
    """Fixed steps all cost the same, so `fixed_ms` of them may stand for the rest."""
    summary, maps = run(case, context)
    results, seconds = summary["results"], summary["seconds"]["solve"]
    rates, end_ms = results["rates"], case["time"]["end_ms"]
    print(
        f"{title}: {results['nodes']:,} nodes, {results['beats']} beats, {seconds:.3f} s, "
        f"{rates['cell_updates_share']:.1%} of the cell updates, {rates['plain_share']:.0%} plain"
        + ", sustained"
        * results["sustained"],
        flush=True,
    )
    summary, exact = run(fixed(case, end_ms=fixed_ms or end_ms), context)
    plain = summary["seconds"]["solve"] * end_ms / (fixed_ms or end_ms)
    line = f"  {plain:.3f} s at {results['step_ms']:g} ms, a gain of {plain / seconds:.2f}"
    if not (chaotic or fixed_ms):
        last = exact.get(f"activation_{summary['results']['beats']}_ms", exact["activation_ms"])
        line += f"; {within(maps, exact)}; the last beat reaches {np.isfinite(last).mean():.1%}"
    print(line, flush=True)


def ventricles(spacing_mm, end_ms, **train):
    case = tomllib.loads((hpcsim_cardiac.app.examples / "ventricles.toml").read_text())
    case["geometry"]["spacing_mm"] = spacing_mm
    case["time"], case["output"]["report"] = {"end_ms": end_ms}, False
    for stimulus in case["stimulus"].values():
        stimulus |= train
    return case


def paced(spacing_mm, interval_ms):
    return ventricles(spacing_mm, 2050, period_ms=600, pulses=3, then_after_ms=[interval_ms])


def box(size_mm, spacing_mm, end_ms, tissue=None, **train):
    corners = [[0] * len(size_mm), [2] * len(size_mm)]
    return {
        "job": "cardiac.tissue",
        "geometry": {"size_mm": size_mm, "spacing_mm": spacing_mm},
        "tissue": {"conductivity_S_per_m": CONDUCTIVITY} | (tissue or {}),
        "stimulus": {"s": {"box_mm": corners, "duration_ms": 2, "current_uA_per_cm2": 60} | train},
        "time": {"end_ms": end_ms},
        "output": {"report": False},
    }


def sheet(side_mm, spacing_mm, interval_ms):
    train = {"period_ms": 600, "pulses": 3, "then_after_ms": [interval_ms]}
    return box([side_mm, side_mm / 2], spacing_mm, 2050, box_mm=[[0, 0], [4, 4]], **train)


def sensitivity(side_mm, spacing_mm, interval_ms, context):
    """Where an S2 is blocked in part, fixed steps too answer to the least change."""
    case = sheet(side_mm, spacing_mm, interval_ms)
    exact = run(fixed(case), context)[1]
    for title, other in {
        "several rates": case,
        "steps half as long": fixed(case, step_ms=0.005),
        "the S2 0.05 ms later": fixed(sheet(side_mm, spacing_mm, interval_ms + 0.05)),
    }.items():
        line = f"S2 at {interval_ms:g} ms, {title}: {within(run(other, context)[1], exact)}"
        print(line, flush=True)


def spirals(side_mm, spacing_mm, end_ms, elements=None):
    """Short beats in slow tissue, which stimuli on each other's tails break into rotors."""
    tissue = {"conductivity_S_per_m": 0.04, "scales": {"g_CaL": 0.15, "g_Kr": 4, "g_Ks": 4}}
    case = box([side_mm] * 2, spacing_mm, end_ms, tissue)
    case["geometry"] |= {"elements": elements} if elements else {}
    pulse, random = case["stimulus"].pop("s"), np.random.default_rng(0)
    for number in range(max(16, round(side_mm**2 / 250))):
        corner = random.uniform(0, side_mm - 8, 2)
        place = [corner.tolist(), (corner + 8).tolist()]
        case["stimulus"][f"s{number}"] = pulse | {"box_mm": place, "start_ms": number % 8 * 15}
    return case


def cable(cell):
    tissue = {"cell": cell, "conductivity_S_per_m": 0.1}
    return box([20], 0.2, 2600, tissue, period_ms=800, pulses=3, then_after_ms=[450])


def imbalance(owners, activation_ms):
    """The busiest rank's fast nodes over the mean, each summed over the blocks."""
    reached = np.isfinite(activation_ms)
    owners, blocks = owners[reached], (2 * activation_ms[reached]).astype(int)
    starts = np.zeros((owners.max() + 1, blocks.max() + 1))
    np.add.at(starts, (owners, blocks), 1)
    fast = np.array([np.convolve(each, np.ones(FAST_BLOCKS)) for each in starts])
    return fast.max(axis=0).sum() / fast.mean(axis=0).sum()


def count_balance(case, maps):
    _, substrate = pose(TissueSettings(**{k: v for k, v in case.items() if k != "job"}))
    mask = substrate.shape.anatomy.mask
    times = maps["activation_ms"].reshape(mask.shape)[mask]
    for ranks in (2, 4, 8, 32):
        for pieces in (1, 16, 64):
            owners = hpcsim.partition_mask(mask, ranks, substrate.work, pieces)
            print(f"{ranks} ranks of {pieces} pieces: {imbalance(owners, times):.2f}", flush=True)


def time_ranks(case, context, choices=(balance._MOST_PIECES, 1)):
    for most in choices:
        with mock.patch.object(balance, "_MOST_PIECES", most):
            summary, _ = run(case, context)
        if not context.rank:
            print(f"up to {most} pieces:", summary["seconds"], summary.get("parallel"), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "gpu"])
    studies = [
        "beat",
        "paced",
        "sheet",
        "sensitivity",
        "cables",
        "fibrillation",
        "balance",
        "ranks",
    ]
    parser.add_argument("studies", nargs="+", choices=studies)
    parser.add_argument("--spacing-mm", type=float, default=0.4)
    parser.add_argument("--sides-mm", type=float, nargs="+", default=[60], help="of sheets")
    parser.add_argument("--intervals-ms", type=float, nargs="+", default=[330], help="of the S2")
    parser.add_argument("--elements", choices=["voxels", "tetrahedra"], help="in fibrillation")
    parser.add_argument(
        "--tolerances", type=float, nargs="+", default=[0.002], help="less crowds fibrillation"
    )
    parser.add_argument("--cells", nargs="*", default=list(CELLS), help="names or files")
    parser.add_argument("--fixed-ms", type=float, help="time only so much of the fixed steps")
    options = parser.parse_args()
    context, h, asked = hpcsim.Context(options.device), options.spacing_mm, options.studies
    if "beat" in asked:
        compare("beat", ventricles(h, 1000), context, options.fixed_ms)
    for interval in options.intervals_ms if "paced" in asked else ():
        compare(f"paced, S2 at {interval:g} ms", paced(h, interval), context)
    with uncrowded():
        for side, interval in itertools.product(options.sides_mm, options.intervals_ms):
            if "sheet" in asked:
                compare(f"sheet, S2 at {interval:g} ms", sheet(side, h, interval), context)
            if "sensitivity" in asked:
                sensitivity(side, h, interval, context)
        for cell in options.cells if "cables" in asked else ():
            compare(Path(cell).stem, cable(cell), context)
    for side, tolerance in itertools.product(options.sides_mm, options.tolerances):
        if "fibrillation" in asked:
            case = spirals(side, h, 400, options.elements)
            case["time"]["tolerance"] = tolerance
            compare(f"fibrillation at {tolerance:g}", case, context, options.fixed_ms, chaotic=True)
    if "balance" in asked:
        count_balance(case := ventricles(h, 120), run(case, context)[1])
    if "ranks" in asked:
        time_ranks(ventricles(h, 60), context)


if __name__ == "__main__":
    main()
