"""How cryo-EM's iterations scale over ranks.

    python cryoem_scaling.py cpu JOB --ranks 1,2,4,8,16    measures ranks of one thread
    python cryoem_scaling.py project SUMMARY.json          projects a run on one GPU to 2 to 64

A projection shares out the phases of each iteration as the ranks do, and adds the messages at the
speeds that the profile `h100` assumes. `cpu` prints the same projection beside what it measures.
"""

import argparse
import json
import math
import os
import tempfile
import tomllib
from pathlib import Path

import cryoem
import numpy as np
from hpcsim_cryoem.refinement.expectation import PARTICLE
from hpcsim_cryoem.refinement.phases import PHASES

import hpcsim

PROFILE = Path(hpcsim.__file__).parent / "performance/profiles/h100.toml"

# Of `refine`'s phase `maps`: comparing the halves, which one rank does.
COMPARING = 0.3

# Ranks have equal shares of the particles, but the particles are not equally hard.
IMBALANCE = 0.03

# Sums reach this many shells past the resolution.
HEADROOM = 10


def projected(summary, ranks):
    """The seconds of each iteration, from those on one rank."""
    results, settings = summary["results"], summary["settings"]
    history = {name: np.array(each) for name, each in results["history"].items()}
    if ranks == 1:
        return history["seconds"]
    network = tomllib.loads(PROFILE.read_text())["network"]
    on_gpus, count, box = summary["device"] == "gpu", results["particles"], results["box_px"]
    near = network["between_gpus" if on_gpus else "within_host"]["bytes_per_s"]
    far, per_host = network["between_hosts"]["bytes_per_s"], network["devices_per_host"]
    hosts = math.ceil(ranks / per_host) if on_gpus else 1
    halves, axes = 1 + ("fsc" in results), 2 if summary["job"].endswith("2d") else 3
    maps = halves * settings["classes"]

    def seconds(*names):
        return sum(history[f"{name}_seconds"] for name in names)

    particles = seconds("images", "search", "sums") * (1 + IMBALANCE) / ranks
    alone = COMPARING * (halves == 2)
    making = seconds("maps") * (alone + (1 - alone) * math.ceil(maps / ranks) / maps)
    shells = box * results["pixel_size_A"] / history["resolution_A"] + HEADROOM
    radius = settings["pad"] * (np.minimum(shells, box / 2) + 1.5)
    ball = 12 * math.pi * (2 / 3 * radius**3 if axes == 3 else radius**2 / 2)
    # In each round of the trees, a rank sends or gets its share of the classes.
    rounds = [math.ceil(math.log2(max(n, 1))) for n in (ranks / max(hosts, halves), hosts / halves)]
    loads = [math.ceil(settings["classes"] / 2 ** (n + 1)) for n in range(sum(rounds))]
    sums = ball * (sum(loads[: rounds[0]]) / near + sum(loads[rounds[0] :]) / far)
    back = 4 * box**axes * (maps + halves - 1) / (far if hosts > 1 else near)
    table = count * PARTICLE.itemsize / network["within_host"]["bytes_per_s"]
    return particles + seconds("references", "exchange", "model") + making + sums + back + table


def with_more_particles(summary, times):
    """The phases that grow with them take so many times as long."""
    results, history = summary["results"], summary["results"]["history"]
    before = sum(history["seconds"])
    for name in ("images", "search", "sums", "exchange", "model"):
        history[f"{name}_seconds"] = times * np.array(history[f"{name}_seconds"])
    history["seconds"] = sum(np.array(history[f"{name}_seconds"]) for name in PHASES)
    summary["seconds"]["total"] += sum(history["seconds"]) - before
    results["particles"] *= times
    return summary


def project(summary):
    once, iterations = projected(summary, 1).sum(), summary["results"]["iterations"]
    # Nothing of the set-up or of the files is taken to gain from more ranks.
    besides, files = summary["seconds"]["total"] - once, summary["written_behind_seconds"]
    print("Projected, not measured:\nGPUs, iterations (s), efficiency, whole run (s), efficiency")
    for ranks in (1, 2, 4, 8, 16, 32, 64):
        each = projected(summary, ranks)
        waits = np.maximum(files / iterations - each, 0).sum()
        waits -= np.maximum(files / iterations - projected(summary, 1), 0).sum()
        whole = besides + each.sum() + waits
        shares = once / each.sum() / ranks, (besides + once) / whole / ranks
        print(f"{ranks}, {each.sum():.1f}, {shares[0]:.0%}, {whole:.1f}, {shares[1]:.0%}")


def measure(options):
    os.environ["OMP_NUM_THREADS"] = "1"
    job, alone = options.what, None
    name = "mixed" if job == "class3d" else "single"
    if not Path(name, "bare.star").exists():
        cryoem.simulate(options, [name])
    limit = "auto_iter_max" if job == "refine" else "iter"
    for ranks in options.counts:
        options.ranks = ranks
        line = cryoem.run(options, job, f"{cryoem.FLAGS[job]} --{limit} {options.iterations}")[1]
        summary = json.loads(Path(job, "summary.json").read_text())
        alone = alone or summary
        seconds, once = sum(summary["results"]["history"]["seconds"]), projected(alone, 1).sum()
        print(
            f"{options.ranks} ranks: {seconds:.2f} s, an efficiency of "
            f"{once / seconds / options.ranks:.0%} (projected "
            f"{once / projected(alone, options.ranks).sum() / options.ranks:.0%}); {line}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "project"])
    parser.add_argument("what", help="a job, or a summary.json")
    parser.add_argument("--ranks", default="1,2,4,8,16", help="from 1 on")
    parser.add_argument("--times", type=int, default=1, help="as many particles, to project")
    parser.add_argument("--map", type=lambda name: Path(name).absolute())
    parser.add_argument("--count", type=int, default=4000)
    parser.add_argument("--box", type=int, default=64)
    parser.add_argument("--iterations", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keep the files here, and reuse the particles")
    parser.set_defaults(snr=1 / 20, verbose=False)
    options = parser.parse_args()
    if options.device == "project":
        project(with_more_particles(json.loads(Path(options.what).read_text()), options.times))
        return
    options.counts = [int(each) for each in options.ranks.split(",")]
    with tempfile.TemporaryDirectory() as scratch:
        (options.folder or Path(scratch)).mkdir(exist_ok=True)
        os.chdir(options.folder or scratch)
        measure(options)


if __name__ == "__main__":
    main()
