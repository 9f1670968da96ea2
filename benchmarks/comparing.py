"""Set the model's times, bytes and energy beside measured ones, and the plain roofline's too."""

import gzip
import json
import statistics
from collections import defaultdict
from unittest import mock

from kernels import CASES, UNSEEN

import hpcsim
from hpcsim.performance.cost import cost
from hpcsim.performance.gpu.counts import work_of
from hpcsim.steps.workload import in_turn

# A launch that takes under this share of its data from DRAM lives in L2. Its few bytes are noise.
_RESIDENT = 0.1

_ROWS = (
    "time, default schedules",
    "time, all schedules",
    "the plain roofline's, all schedules",
    "L2 bytes",
    "DRAM bytes",
    "DRAM bytes within L2, of the data's",
    "energy",
)


def records_of(file):
    """By case, what was measured under each schedule. A later line replaces an earlier one."""
    merged = defaultdict(dict)
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt") as lines:
        for record in map(json.loads, lines):
            key = json.dumps(record["schedules"])
            known = merged[record["kernel"], record["size"]].setdefault(key, {})
            known |= record | {"default": record["default"] or known.get("default", False)}
    return {case: list(each.values()) for case, each in merged.items()}


def schedule_from(differences):
    return hpcsim.Schedule(
        **{name: tuple(v) if isinstance(v, list) else v for name, v in differences.items()}
    )


def workloads_of(case, target):
    """From the case as it is set up on this CPU, with any matrix stored as `target` would."""
    record, number = CASES[case]
    with (
        hpcsim.Context("cpu").as_default(),
        mock.patch("hpcsim.sparse.formats._is_batched", lambda _: target.kind == "gpu"),
    ):
        step = record(number)
        step.most_steps(target)  # Which tells a launch of the swaps that follow it.
        return in_turn([each.workload(target) for each in step.launches], [1] * len(step.launches))


def roofline(workloads, gpu):
    """The bytes of one pass over the data, and the seconds that they or the operations take."""
    works = [work_of(each, hpcsim.Schedule(), gpu) for each in workloads]
    size = sum(use.read + use.written for work in works for use in work.uses)
    peak = 2 * (gpu.rates.fp64_per_s if works[0].double else gpu.rates.fp32_per_s)
    return size, max(size / gpu.dram.copy_bytes_per_s, sum(work.flops for work in works) / peak)


def errors_of(workloads, record, profile):
    """By row of the table, each as a share of what was measured."""
    schedules = [schedule_from(each) for each in record["schedules"]]
    costs = [cost(each, schedule, profile) for each, schedule in zip(workloads, schedules)]
    default, every, plain, l2, dram, resident, energy = _ROWS
    on_gpu, errors = profile.target.kind == "gpu", {}
    size, roof = roofline(workloads, profile.processor) if on_gpu else (0, 0)
    if seconds := record.get("seconds"):
        error = sum(each.seconds for each in costs) / seconds - 1
        errors |= dict.fromkeys([default, every] if record["default"] else [every], error)
        errors |= {plain: roof / seconds - 1} if on_gpu else {}
    if "joules" in record:
        errors[energy] = sum(each.joules for each in costs) / record["joules"] - 1
    if "l2_read_bytes" in record:
        counted = record["l2_read_bytes"] + record["l2_write_bytes"]
        errors[l2] = sum(each.bytes["L2"] for each in costs) / counted - 1
        counted, size = (
            record["dram_read_bytes"] + record["dram_write_bytes"],
            size / schedules[0].steps,
        )
        excess = sum(each.bytes["DRAM"] for each in costs) - counted
        errors |= (
            {dram: excess / counted} if counted > _RESIDENT * size else {resident: excess / size}
        )
    return errors


def compare(cases, file, profile, each):
    records, errors = records_of(file), defaultdict(list)
    for case in filter(records.__contains__, cases):
        workloads = workloads_of(case, profile.target)
        for record in records[case]:
            found = errors_of(workloads, record, profile)
            for row, error in found.items():
                errors[row, case[0] in UNSEEN[profile.target.kind]].append(abs(error))
            if each:
                print(*case, *record["schedules"], *(f"| {k} {v:+.1%}" for k, v in found.items()))
    print(f"{'Mean error (of so many)':38}{'fitted':>16}{'held out':>16}")
    for row in _ROWS:
        groups = errors[row, False], errors[row, True]
        cells = [
            f"{statistics.mean(group):.1%} ({len(group)})" if group else "" for group in groups
        ]
        if any(cells):
            print(f"{row:38}{cells[0]:>16}{cells[1]:>16}")
