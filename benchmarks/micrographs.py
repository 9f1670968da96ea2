"""Time and judge `ctf`, `pick` and `extract`: `python micrographs.py DEVICE [PART]...`.

The micrographs are simulated, at 40 e/Å², and the particle is the phantom, 130 Å across. `memory`
times the functions on one that is on the device. The other parts time whole commands, with their
files. With `--relion` its programs do the same work, as one process on each core.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, chdir
from pathlib import Path

import numpy as np
from hpcsim_cryoem.formats.coordinates import places_in, read_coordinates
from hpcsim_cryoem.formats.micrographs import MICROGRAPH, read_micrographs
from hpcsim_cryoem.formats.mrc import read_map, write_map
from hpcsim_cryoem.formats.star import read_star
from hpcsim_cryoem.preprocess.blobs import pick_blobs
from hpcsim_cryoem.preprocess.defocus import Search
from hpcsim_cryoem.preprocess.micrograph import read_micrograph
from hpcsim_cryoem.preprocess.peaks import Rules
from hpcsim_cryoem.preprocess.ring_quality import find_ctf
from scipy.spatial import KDTree

import hpcsim

DIAMETER_A, LISTED = 130, "sim/true_micrographs.star"
BLOBS = f"--LoG --LoG_diam_min {0.7 * DIAMETER_A:g} --LoG_diam_max {DIAMETER_A}"
TEMPLATES = f"--ref sim/reference.mrc --healpix_order 0 --ang 10 --particle_diameter {DIAMETER_A}"
CUT = "--extract --extract_size 256 --scale 64 --norm --bg_radius 24 --invert_contrast"
PARTS = ("memory", "ctf", "pick", "extract", "templates")


def ours(options, job, flags, output):
    command = [sys.executable, "-m", "hpcsim", "cryoem", job, *flags.split(), "--output", output]
    start = time.perf_counter()
    subprocess.run(
        [*command, "--device", options.device, "--overwrite"], check=True, stdout=subprocess.DEVNULL
    )
    seconds = time.perf_counter() - start
    solving = json.loads(Path(output, "summary.json").read_text())["seconds"]["solve"]
    return f"{seconds:.2f} s, of which {solving:.2f} s on the micrographs"


def theirs(program, flags):
    series = read_micrographs(Path(LISTED))
    cores = min(len(os.sched_getaffinity(0)), len(series))
    for n in range(cores):
        series.take(np.arange(n, len(series), cores)).write(Path(f"part{n}.star"))
        Path(f"relion_templates/{n}").mkdir(parents=True, exist_ok=True)
    start = time.perf_counter()
    running = [
        subprocess.Popen(
            [program, "--i", f"part{n}.star", *flags.format(n=n).split()],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        for n in range(cores)
    ]
    failed = sum(each.wait() != 0 for each in running)
    return f"{time.perf_counter() - start:.2f} s on {cores} cores" + ", FAILED" * bool(failed)


def judge_picks(folder):
    """A pick is right within a quarter of the diameter."""
    truth = read_star(Path("sim/true_particles.star"))["particles"]
    names, right, count = np.array(truth.text(MICROGRAPH)), 0, 0
    reach = DIAMETER_A / 4 / read_micrographs(Path(LISTED)).optics[0].pixel_A
    for path in Path(folder).rglob("movie_*_autopick.star"):
        own = names == f"sim/Truth/{path.name.removesuffix('_autopick.star')}.mrc"
        places = places_in(read_coordinates(path))
        right += (KDTree(places).query(places_in(truth)[own])[0] < reach).sum()
        count += len(places)
    return f"recall {right / len(names):.1%}, precision {right / max(count, 1):.1%}"


def judge_ctf():
    true, found = (read_micrographs(Path(p)).table for p in (LISTED, "ctf/micrographs_ctf.star"))
    mean = [each.numbers("rlnDefocusU") + each.numbers("rlnDefocusV") for each in (true, found)]
    turn = (found.numbers("rlnDefocusAngle") - true.numbers("rlnDefocusAngle") + 90) % 180 - 90
    return f"at worst {abs(mean[1] / mean[0] - 1).max():.2%} and {abs(turn).max():.1f}° off"


def in_memory(options):
    with (context := hpcsim.Context(options.device)).as_default():
        series = read_micrographs(Path(LISTED))
        image, optics = read_micrograph(series.paths[0]), series.optics[0]
        rules = Rules(0.7 * DIAMETER_A, DIAMETER_A)
        for name, work in (
            ("CTF", lambda: find_ctf(image, optics, Search())),
            ("picking", lambda: pick_blobs(image, optics.pixel_A, rules)),
        ):
            times = []
            for _ in range(8):
                start = time.perf_counter()
                work()
                context.synchronize()
                times.append(time.perf_counter() - start)
            print(f"{name} in memory: {1e3 * statistics.median(times):.1f} ms", flush=True)


def measure(options):
    if not Path(LISTED).exists():
        sizes = f"--movies {options.count} --width_px {options.width} --angpix 1 --box_px 192"
        dose = "--frames 1 --dose_per_frame 40 --astigmatism_um 0.1 --movie_format mrc"
        ours(options, "simulate", f"{sizes} {dose}", "sim")
        # RELION needs it on the grey scale of normalised particles: 2 V at 300 kV and 40 e/Å².
        density = read_map(Path("sim/true_map.mrc")).values
        volts = 2 * density / density[density > 0.2 * density.max()].mean()
        write_map(Path("sim/reference.mrc"), volts * 2 * 6.5e-4 * 40**0.5, 1)
    for part in options.parts:
        if part == "memory":
            in_memory(options)
        elif part == "ctf":
            print("ctf:", ours(options, "ctf", f"--i {LISTED}", part), judge_ctf(), flush=True)
        elif part == "extract":
            flags = f"{CUT} --coord_suffix _autopick.star --coord_dir pick/"
            print("extract:", ours(options, part, f"--i {LISTED} {flags}", part), flush=True)
            if options.relion:
                flags += " --part_dir relion_extract/ --part_star relion_extract{n}.star"
                print("relion_preprocess:", theirs("relion_preprocess", flags), flush=True)
        else:
            flags = BLOBS if part == "pick" else TEMPLATES
            took = ours(options, "pick", f"--i {LISTED} {flags}", part)
            print(f"{part}: {took}, {judge_picks(part)}", flush=True)
            if options.relion:
                more = "--angpix_ref 1 --invert --ctf --threshold 0.05 --min_distance 90"
                flags += f" {more * (part != 'pick')} --shrink 0 --lowpass 20"
                flags += f" --odir relion_{part}/{{n}}/"
                took = theirs("relion_autopick", flags)
                print(f"relion_autopick: {took}, {judge_picks(f'relion_{part}')}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=("cpu", "gpu"))
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--count", type=int, default=24, help="of micrographs")
    parser.add_argument("--width", type=int, default=4096, help="in pixels of 1 Å")
    parser.add_argument("--relion", action="store_true")
    parser.add_argument("--folder", type=Path, help="keeps the micrographs for another run")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = options.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(chdir(folder))
        measure(options)


if __name__ == "__main__":
    main()
