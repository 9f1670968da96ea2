"""Time and judge the cryo-EM jobs on simulated particles: `python cryoem.py DEVICE [JOB]...`.

The map is 150,000 points in a box 325 Å wide, blurred with B = 100 Å². They are drawn from `--map`
(5 Å a voxel) or from the phantom. `class3d` gets a mixture in which half of the particles lack the
points beyond x = 60 Å. Each job is a command, timed from its start to its end, with its files.
With `--sym`, the points of one asymmetric unit are copied to the others.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from hpcsim_cryoem.formats.mrc import read_map, write_map
from hpcsim_cryoem.formats.particles import read_particles
from hpcsim_cryoem.imaging.poses import degrees_between, matrices_of
from hpcsim_cryoem.imaging.symmetry import point_group
from hpcsim_cryoem.refinement.phases import PHASES
from hpcsim_cryoem.simulation.particles import Recipe, simulate_set
from hpcsim_cryoem.simulation.phantom import phantom_points
from hpcsim_cryoem.simulation.points import blur_points, draw_points

import hpcsim

WIDTH_A = 325
SHARED = (
    "--ctf --pad 2 --particle_diameter 290 --flatten_solvent --zero_mask --norm --scale "
    "--oversampling 1 --offset_range 5 --offset_step 2"
)
FROM_MAP = "--ini_high 40 --healpix_order 2 --sym C1 --firstiter_cc"
FLAGS = {
    "class2d": f"--i single/bare.star {SHARED} --K 50 --tau2_fudge 2 --psi_step 12",
    "class3d": f"--i mixed/bare.star {SHARED} --ref map.mrc {FROM_MAP} --K 4 --tau2_fudge 4",
    "refine": f"--i single/bare.star {SHARED} --ref map.mrc {FROM_MAP}",
}
TRUTH = "rlnAngleRot rlnAngleTilt rlnAnglePsi rlnOriginXAngst rlnOriginYAngst rlnClassNumber"


def simulate(options, names=("single", "mixed"), symmetry="C1"):
    points = phantom_points(250)
    if options.map:
        points = draw_points(read_map(options.map).values, 5, 150_000, 0)
    group, pixel_A = point_group(symmetry), WIDTH_A / options.box
    unit = points[(points @ (group @ [0.9, 0.3, 0.2]).T).argmax(1) == 0]
    parts = [np.concatenate(each @ group) for each in (unit, unit[unit[:, 0] <= 60])]
    maps = [
        blur_points(each, options.box, pixel_A, 100) for each in parts[: 1 + ("mixed" in names)]
    ]
    write_map(Path("map.mrc"), maps[0], pixel_A)
    recipe = Recipe(count=options.count, snr=options.snr)
    for name in names:
        star = simulate_set(Path(name), maps[: 1 + (name == "mixed")], pixel_A, recipe)
        read_particles(star).write(Path(name, "bare.star"), dict.fromkeys(TRUTH.split()))


def run(options, job, flags, output=None):
    output = Path(output or job)
    command = [sys.executable, "-m", "hpcsim", "cryoem", job, *flags.split()]
    command += ["--device", options.device, "--output", output, "--overwrite"]
    if options.ranks > 1:
        command = ["mpirun", "-n", str(options.ranks), *command]
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=None if options.verbose else subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    summary = json.loads((output / "summary.json").read_text())
    results, line = summary["results"], f"{job}: {seconds:.1f} s"
    if history := results.get("history"):
        each = history["seconds"]
        line += (
            f", {len(each)} iterations of {np.median(each):.2f} s (the slowest {max(each):.2f} s)"
        )
        phases = {name: history[f"{name}_seconds"] for name in PHASES}
        for n in range(len(each) * options.verbose):
            print(f"  {n + 1}:", ", ".join(f"{name} {s[n]:.3f}" for name, s in phases.items()))
        spent = {"set-up": summary["seconds"]["setup"], **{k: sum(s) for k, s in phases.items()}}
        spent["waiting for files"] = summary["seconds"]["output"]
        print("  seconds:", ", ".join(f"{name} {each:.2f}" for name, each in spent.items()))
    if plain := results.get("plain_reduction_bytes"):
        sent = np.array(history["sent_bytes"]) / plain
        line += f", {sent.mean():.0%} of a plain reduction's bytes (at most {sent.max():.0%})"
    return results, f"{line}; {results['resolution_A']:.2f} Å"


def pose_error(found, aligned, symmetry="C1"):
    """The median, after the rotation and the hand that fit best if the map has its own frame."""
    true, found = (
        matrices_of(read_particles(Path(each)).angles_deg)
        for each in ("single/particles.star", found)
    )
    if aligned:
        return np.median(degrees_between(true, found, point_group(symmetry)))
    errors = []
    for mirror in (np.eye(3), np.diag([1, 1, -1])):
        poses = mirror @ found @ mirror
        u, _, v = np.linalg.svd((true.transpose(0, 2, 1) @ poses).sum(0))
        turn = u @ np.diag([1, 1, np.linalg.det(u @ v)]) @ v
        errors.append(np.median(degrees_between(true @ turn, poses)))
    return min(errors)


def sorted_right(found):
    """The share of the particles that are of the state which most of their class has."""
    true, found = (read_particles(Path(each)).classes for each in ("mixed/particles.star", found))
    return sum(np.bincount(true[found == k]).max() for k in np.unique(found)) / len(true)


def view_spread(found):
    """The median angle from a particle's true direction of view to the mean one of its class."""
    views = matrices_of(read_particles(Path("single/particles.star")).angles_deg)[:, 2]
    classes, cosines = read_particles(Path(found)).classes, []
    for own in (views[classes == k] for k in np.unique(classes)):
        cosines.extend(abs(own @ np.linalg.eigh(own.T @ own)[1][:, -1]))
    return np.degrees(np.arccos(min(np.median(cosines), 1)))


def flags_of(options, job):
    words = FLAGS[job].replace("C1", options.sym).split()
    for name in filter(words.__contains__, options.flags.split()):
        if name.startswith("--"):
            place = words.index(name)
            del words[place : place + 1 + (not [*words, "--"][place + 1].startswith("--"))]
    return " ".join([*words, options.flags])


def measure(options, job):
    if job == "abinitio":
        for seed in range(options.seeds):
            flags = f"--i single/bare.star --particle_diameter 290 --random_seed {seed}"
            print(f"seed {seed}, {run(options, job, flags)[1]}")
            flags = FLAGS["refine"].replace("map.mrc", "abinitio/initial_model.mrc")
            line = run(options, "refine", flags, "second")[1]
            print(f"  {line}, pose error {pose_error('second/run_data.star', False):.2f}°")
    elif job == "reconstruct":
        print(
            f"true poses, {run(options, job, f'--i single/particles.star --sym {options.sym}')[1]}"
        )
    elif job == "refine":
        line = run(options, job, flags_of(options, job))[1]
        print(f"{line}, pose error {pose_error('refine/run_data.star', True, options.sym):.2f}°")
    else:
        results, line = run(options, job, f"{flags_of(options, job)} --iter {options.iterations}")
        found = f"{job}/run_it{options.iterations:03}_data.star"
        if job == "class3d":
            line += f", {sorted_right(found):.1%} sorted right"
        else:
            line += f", views within {view_spread(found):.2f}° of their class's"
        print(f"{line}, log-likelihood {results['history']['log_likelihood'][-1]:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "gpu"])
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(FLAGS)}, reconstruct and abinitio")
    parser.add_argument("--map", type=lambda name: Path(name).absolute())
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--box", type=int, default=128)
    parser.add_argument("--snr", type=float, default=1 / 20)
    parser.add_argument("--iterations", type=int, default=25, help="of the classifications")
    parser.add_argument("--seeds", type=int, default=5, help="of abinitio")
    parser.add_argument("--sym", default="C1")
    parser.add_argument("--flags", default="", help="of the jobs, as in --flags='--K 8'")
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--folder", type=Path, help="keep the files here, and reuse the particles")
    parser.add_argument("--prepare", action="store_true", help="only make the particles")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as scratch:
        (options.folder or Path(scratch)).mkdir(exist_ok=True)
        os.chdir(options.folder or scratch)
        jobs = options.jobs or [*FLAGS, "reconstruct", "abinitio"]
        names = {"mixed" if job == "class3d" else "single" for job in jobs}
        if missing := [name for name in names if not Path(name, "bare.star").exists()]:
            with hpcsim.Context(options.device).as_default():
                simulate(options, missing, options.sym)
        for job in [] if options.prepare else jobs:
            measure(options, job)


if __name__ == "__main__":
    main()
