"""The tuner beside an exhaustive search, and beside Kernel Tuner at the same number of timings.

`python model.py measure TABLE --every --kernels KERNEL... --sizes large` times every schedule.
`python tuner.py replay` runs the tuner's search on that table, under the model as it is now. With
`--peer PYTHON`, an interpreter that has Kernel Tuner, that searches it too.
`python tuner.py live KERNEL...` calls `hpcsim.tune` itself.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from comparing import records_of, schedule_from
from kernels import CASES
from measuring import differences

import hpcsim
from hpcsim.performance.choice import first_choice, space
from hpcsim.performance.cost import cost
from hpcsim.performance.machines import load_profile
from hpcsim.performance.search import Search

HERE = Path(__file__).parent


def predictions(case, schedules, profile):
    """Their seconds in the tuner's order, and the schedules that the tuner has today."""
    record, number = CASES[case]
    with hpcsim.Context("cpu").as_default():
        step = record(number)
        most_steps = step.most_steps(profile.target)
        workload = step.launches[0].workload(profile.target)
    default = first_choice(workload, profile, most_steps)
    seconds = {each: cost(workload, each, profile).seconds for each in schedules}
    # The table's order must not settle the model's ties.
    order = sorted(seconds, key=lambda each: (each != default, seconds[each], repr(each)))
    return {each: seconds[each] for each in order}, space(workload, profile, most_steps)


def search_table(measured, predicted):
    search = Search(predicted)
    while proposed := search.proposals():
        search.note(proposed[0], measured[proposed[0]])
    return search.seconds


def peer_medians(python, measured, timings):
    rows = json.dumps([(differences(each), seconds) for each, seconds in measured.items()])
    command = [python, HERE / "peers/kernel_tuner_replay.py", str(timings)]
    done = subprocess.run(command, check=True, input=rows, text=True, stdout=subprocess.PIPE)
    return dict(sorted(json.loads(done.stdout).items(), key=lambda pair: pair[1]))


def replay(options):
    profile = load_profile(options.profile)
    print("Times are above the least in the table.")
    for case, records in records_of(options.table).items():
        if options.kernels and case[0] not in options.kernels:
            continue
        measured = {schedule_from(each["schedules"][0]): each["seconds"] for each in records}
        predicted, today = predictions(case, measured, profile)
        timed, least = search_table(measured, predicted), min(measured.values())
        found = {"first": measured[next(iter(predicted))], "tuned": min(timed.values())}
        if options.peer:
            found |= peer_medians(options.peer, measured, len(timed))
        print(
            f"{case[0]}: {len(timed)} of {len(measured)} timed, least {least * 1e6:.1f} µs; the "
            f"table has {len(measured.keys() & today)} of today's {len(today)} schedules"
        )
        print("   ", ", ".join(f"{key} {time / least - 1:.1%}" for key, time in found.items()))


def live(name):
    record, number = CASES[name, "large"]
    step, start = record(number), time.perf_counter()
    with tempfile.TemporaryDirectory() as os.environ["HPCSIM_TUNED_DIR"]:
        print(*hpcsim.tune(step), f"in {time.perf_counter() - start:.1f} s", sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["replay", "live"])
    parser.add_argument("kernels", nargs="*", metavar="KERNEL")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--table", type=Path, default=HERE / "tables/tuner.jsonl.gz")
    parser.add_argument("--profile", default="h100")
    parser.add_argument("--peer")
    options = parser.parse_args()
    if options.action == "replay":
        return replay(options)
    with hpcsim.Context(options.device).as_default():
        for name in options.kernels:
            live(name)


if __name__ == "__main__":
    main()
