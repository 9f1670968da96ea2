"""Time and judge the work on simulated movies: `python movies.py DEVICE [PART]...`.

memory  One movie, from a NumPy array through motion, the CTF and picking, and its errors.
files   The jobs motion, ctf and pick on LZW TIFFs, beside tifffile's decoding of them alone.
relion  The job motion beside an installed `relion_run_motioncorr` on the same cores, and the errors
        of both.

The last part times commands, from start to end. The files are in the system's cache.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tifffile
from hpcsim_cryoem.formats.micrographs import MOVIE, read_micrographs
from hpcsim_cryoem.formats.movies import open_movie, read_image
from hpcsim_cryoem.formats.star import read_star
from hpcsim_cryoem.motion.camera import Camera
from hpcsim_cryoem.motion.correction import Treatment, correct
from hpcsim_cryoem.preprocess.blobs import pick_blobs
from hpcsim_cryoem.preprocess.defocus import Search
from hpcsim_cryoem.preprocess.peaks import Rules
from hpcsim_cryoem.preprocess.ring_quality import find_ctf

import hpcsim

CORES = len(os.sched_getaffinity(0))
MOTION = "--i list.star --gainref set/gain.mrc --dose_weighting --dose_per_frame 1 --patch_x 5 --patch_y 5"  # noqa: E501


def job(options, name, flags, output):
    command = [sys.executable, "-m", "hpcsim", "cryoem", name, *flags.split()]
    command += ["--device", options.device, "--output", output, "--overwrite"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def clocks():
    """The time, and the CPU time of the commands that have ended."""
    return np.array([time.perf_counter(), os.times().children_user + os.times().children_system])


def link(count):
    """Write list.star, and give its movies."""
    made = read_micrographs(Path("set/movies.star"), label=MOVIE)
    shutil.rmtree("Movies", ignore_errors=True)
    os.mkdir("Movies")
    names = [f"Movies/{n}.tif" for n in range(count)]
    for n, name in enumerate(names):
        os.symlink(made.paths[n % len(made)], name)
    made.take(np.arange(count) % len(made)).write(Path("list.star"), {MOVIE: names})
    return names


def diameter_A():
    return json.loads(Path("set/summary.json").read_text())["results"]["particle_diameter_A"]


def errors(path, number):
    """Root mean square distances from the truth in pixels: of whole frames, and at 25 places."""

    def columns(table, label):
        return np.stack([table.numbers(label + axis) for axis in "XY"], -1)

    found, true = read_star(path), read_star(Path(f"set/Truth/movie_{number + 1:05}.star"))
    whole, true_whole = (columns(b["global_shift"], "rlnMicrographShift") for b in (found, true))
    frames, local = len(whole), true["local_shift"]
    sides = columns(true["general"], "rlnImageSize")
    u, v = (columns(local, "rlnCoordinate")[::frames] / sides - 0.5).T
    wrong = whole - true_whole - columns(local, "rlnMicrographShift").reshape(-1, frames, 2)
    if "local_motion_model" in found:
        model = found["local_motion_model"].numbers("rlnMotionModelCoeff").reshape(2, 6, 3)
        powers = np.arange(frames)[:, None] ** np.arange(1, 4)
        wrong += np.einsum("rp,fs,drs->pfd", [u**0, u, u * u, v, v * v, u * v], powers, model)
    return [float(np.sqrt((each**2).sum(-1).mean())) for each in (wrong.mean(0), wrong)]


def judge(name, folder, count):
    true = list(Path("set/Truth").glob("*.star"))
    each = [errors(Path(folder, f"Movies/{n}.star"), n) for n in range(count) if n < len(true)]
    whole, everywhere = np.sqrt(np.square(each).mean(0))
    print(f"{name} is off by {whole:.3f} pixels for whole frames, and {everywhere:.3f} at places")


def memory(options):
    context, pool = hpcsim.Context(options.device), ThreadPoolExecutor(CORES)
    series = read_micrographs(Path("set/movies.star"), label=MOVIE)
    movie, optics = open_movie(series.paths[0]), series.optics[0]
    counts = movie.read(np.empty(movie.shape, movie.dtype))
    rules, rounds = Rules(0.7 * diameter_A(), diameter_A()), []
    with context.as_default():
        camera = Camera(read_image(Path("set/gain.mrc")))
        for _ in range(6):
            marks = [time.perf_counter()]
            frames = context.filled(
                movie.shape, movie.dtype, lambda n, out: np.copyto(out, counts[n]), pool.map
            )
            marks.append(time.perf_counter())
            image = correct(frames, camera, Treatment(optics.pixel_A, dose=1)).micrograph
            context.synchronize()
            marks.append(time.perf_counter())
            fit, _ = find_ctf(image, optics, Search())
            context.synchronize()
            marks.append(time.perf_counter())
            picks = pick_blobs(image, optics.pixel_A, rules)
            rounds.append(np.diff([*marks, time.perf_counter()]))
    parts = zip(("copy", "motion", "CTF", "picking"), np.median(rounds[1:], 0))
    print(
        f"From memory: {np.median(np.sum(rounds[1:], 1)):.3f} s a movie "
        f"({', '.join(f'{name} {seconds:.3f}' for name, seconds in parts)}), "
        f"and {sum(rounds[0]):.2f} s the first time"
    )
    true = read_star(Path("set/true_micrographs.star"))["micrographs"]
    defocus_A = (true.numbers("rlnDefocusU") + true.numbers("rlnDefocusV"))[0] / 2
    particles = read_star(Path("set/true_particles.star"))["particles"].text("rlnMicrographName")
    print(
        f"Defocus {fit.mean_A:.0f} Å for {defocus_A:.0f}, "
        f"and {len(picks)} picks for {particles.count(particles[0])} particles"
    )


def decode(name, frames=None, workers=1):
    tifffile.imread(name, key=frames, maxworkers=workers)


def files(options):
    count = options.count or 32
    names, spent = link(count), {}
    decode(names[0], 0)
    start = time.perf_counter()
    decode(names[0], workers=CORES)
    spent["threads"] = time.perf_counter() - start
    with ProcessPoolExecutor(CORES) as pool:
        share = range(min(10, options.frames))
        list(pool.map(decode, names[:1] * CORES, [0] * CORES))
        start = time.perf_counter()
        list(pool.map(decode, names[:1] * CORES, [share] * CORES))
        spent["processes"] = (time.perf_counter() - start) * options.frames / len(share) / CORES
    ways = ", ".join(f"{seconds:.3f} s with {CORES} {way}" for way, seconds in spent.items())
    print(f"tifffile decodes a movie in {ways}")
    listed, so_far = {"micrographs": "motion/corrected_micrographs.star"}, 0
    cases = {
        "motion": {
            "movies": "list.star",
            "gain_reference": "set/gain.mrc",
            "dose_per_frame_e_per_A2": 1,
        },
        "ctf": listed,
        "pick": listed | {"particle_diameter_A": diameter_A()},
    }
    keys = {"context": hpcsim.Context(options.device), "overwrite": True, "quiet": True}
    for name, case in cases.items():
        seconds = hpcsim.run({"job": f"cryoem.{name}", **case}, output=name, **keys)["seconds"]
        so_far += seconds["solve"] / count
        print(
            f"{name}: {seconds['solve']:.2f} s for {count} movies, and {seconds['total']:.2f} s "
            f"in all. So far {so_far:.3f} s a movie: "
            f"{min(spent.values()) / so_far:.0%} of tifffile's rate"
        )
    judge("hpcsim", "motion", count)


def relion(options):
    count = options.count or 2
    link(count)
    start = clocks()
    job(options, "motion", MOTION, "motion")
    ours = clocks() - start
    print(f"hpcsim: {ours[0]:.2f} s for {count} movies on {CORES} cores, {ours[1]:.1f} s of CPU")
    judge("hpcsim", "motion", count)
    shutil.rmtree("relion", ignore_errors=True)
    series, start, running = read_micrographs(Path("list.star"), label=MOVIE), clocks(), []
    for n in range(options.processes):
        series.take(range(n, count, options.processes)).write(Path(f"part{n}.star"))
        flags = MOTION.replace("list.star", f"part{n}.star").split()
        flags += ["--o", "relion/", "--use_own", "--j", str(CORES // options.processes)]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        running.append(subprocess.Popen(["relion_run_motioncorr", *flags], **quiet))
    for each in running:
        each.wait()
    theirs = clocks() - start
    print(
        f"RELION, {options.processes} at once: {theirs[0]:.2f} s, {theirs[1]:.1f} s of CPU: "
        f"{theirs[0] / ours[0]:.1f} and {theirs[1] / ours[1]:.1f} times as much"
    )
    judge("RELION", "relion", count)


PARTS = {"memory": memory, "files": files, "relion": relion}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("device", choices=["cpu", "gpu"])
    parser.add_argument(
        "parts", nargs="*", help=f"of {', '.join(PARTS)}; none only makes the movies"
    )
    parser.add_argument("--width", type=int, default=4096)
    parser.add_argument("--height", type=int)
    parser.add_argument("--frames", type=int, default=40)
    parser.add_argument("--angpix", type=float, default=1)
    parser.add_argument("--distinct", type=int, default=2, help="movies: the rest are links")
    parser.add_argument("--count", type=int, help="movies: by default 32 for files, 2 for relion")
    parser.add_argument("--processes", type=int, default=1, help="of RELION, which share the cores")
    parser.add_argument("--folder", type=Path, help="keep the movies there, for the next run")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        (options.folder or Path(scratch)).mkdir(parents=True, exist_ok=True)
        os.chdir(options.folder or scratch)
        if not Path("set/movies.star").exists():
            flags = (
                f"--movies {options.distinct} --width_px {options.width} --frames {options.frames} "
                f"--height_px {options.height or options.width} --angpix {options.angpix} "
                f"--box_px {2 * round(96 / options.angpix)} --astigmatism_um 0.05"
            )
            job(options, "simulate", flags, "set")
        for part in options.parts:
            PARTS[part](options)


if __name__ == "__main__":
    main()
