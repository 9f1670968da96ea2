"""Time the cryo-EM jobs and RELION's on the same CPU cores: `python cryoem_relion.py [JOB]...`.

Both get the particles and flags of `cryoem.py`, and run the same iterations. Times are of the whole
commands. RELION holds the images in memory, and uses `--cpu` if it was built with that. Its
`refine` needs MPI, with a leader and a rank for each half set.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cryoem import FLAGS, simulate

import hpcsim


def seconds_of(command, limit):
    """None if it takes longer than the limit."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            if process.wait(limit):
                sys.exit(f"{command[0]} failed")
        except subprocess.TimeoutExpired:
            process.terminate()
            return None
    return time.perf_counter() - start


def relion_command(job, options):
    cores = len(os.sched_getaffinity(0))
    usage = subprocess.run(["relion_refine"], capture_output=True, text=True, check=False).stdout
    flags = [*FLAGS[job].split(), "--o", f"relion/{job}", "--preread_images", "--pool", "30"]
    flags += ["--dont_combine_weights_via_disc", *["--cpu"] * ("--cpu " in usage)]
    if job != "refine":
        return ["relion_refine", *flags, "--iter", str(options.iterations), "--j", str(cores)]
    flags += ["--auto_refine", "--split_random_halves", "--low_resol_join_halves", "40"]
    flags += ["--auto_iter_max", str(options.iterations), "--j", str(max(1, cores // 2))]
    return [*options.mpirun.split(), "-n", "3", "relion_refine_mpi", *flags]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(FLAGS)}")
    parser.add_argument("--map", type=lambda name: Path(name).absolute())
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--box", type=int, default=128)
    parser.add_argument("--iterations", type=int, default=3)
    parser.add_argument("--limit", type=float, help="seconds after which RELION is stopped")
    parser.add_argument("--mpirun", default="mpirun --oversubscribe --bind-to none")
    parser.add_argument("--snr", type=float, default=1 / 20)
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("relion").mkdir()
        with hpcsim.Context("cpu").as_default():
            simulate(options)
        for job in options.jobs or FLAGS:
            command = [sys.executable, "-m", "hpcsim", "cryoem", job, *FLAGS[job].split()]
            command += ["--auto_iter_max" if job == "refine" else "--iter", str(options.iterations)]
            ours = seconds_of([*command, "--device", "cpu", "--output", job], None)
            print(f"{job}: hpcsim {ours:.1f} s", end=", ", flush=True)
            theirs = seconds_of(relion_command(job, options), options.limit)
            bound, theirs = ("", theirs) if theirs else ("over ", options.limit)
            print(f"RELION {bound}{theirs:.1f} s: {bound}{theirs / ours:.1f} times", flush=True)


if __name__ == "__main__":
    main()
