"""Check the model against measurements of many kernels, at several sizes and under many schedules.

    python model.py measure FILE --device gpu     time them, and append to FILE
    python model.py count FILE                    append their bytes, from Nsight Compute
    python model.py compare FILE --profile h100   print the errors; this needs no GPU

FILE holds a JSON object on each line. `tables/h100.jsonl.gz` is one, compressed. On a GPU, setting
all the cases up takes over half a minute, which counts towards `--seconds`.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import measuring
from comparing import compare
from kernels import CASES, SIZES

from hpcsim.performance.machines import load_profile


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, names = parser.add_argument, list(dict.fromkeys(name for name, _ in CASES))
    add("action", choices=["measure", "count", "compare"])
    add("file", type=Path)
    add("--device", choices=["cpu", "gpu"], default="gpu")
    add("--profile", default="h100", help="to compare with")
    add("--kernels", nargs="+", choices=names, default=names, metavar="NAME")
    add("--sizes", nargs="+", choices=SIZES, default=SIZES)
    add("--schedules", type=int, default=12, help="for each case, the default included")
    add("--every", action="store_true", help="all of the tuner's schedules that FILE lacks")
    add("--energy", action="store_true", help="also that of the large cases' defaults")
    add("--each", action="store_true", help="print every comparison")
    add("--workers", type=int, help="default: 8 for a GPU, and 1 for a CPU")
    add("--seconds", type=float, default=3600, help="after which nothing more is measured")
    add("--seed", type=int, default=0, help="of the schedules that are drawn")
    add("--profiled", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.workers = options.workers or (8 if options.device == "gpu" else 1)
    return options


def main():
    options = parse()
    cases = [case for case in CASES if case[0] in options.kernels and case[1] in options.sizes]
    if options.action == "measure":
        measuring.measure(cases, options)
    elif options.action == "compare":
        compare(cases, options.file, load_profile(options.profile), options.each)
    else:
        with tempfile.TemporaryDirectory() as folder:
            trials = Path(folder, "trials.jsonl")
            command = [sys.executable, __file__, "measure", trials, *sys.argv[3:], "--profiled"]
            measuring.count(command, trials, options.file)


if __name__ == "__main__":
    main()
