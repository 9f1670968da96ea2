"""The time and the energy of a launch on a GPU, from its work."""

import math

from hpcsim.kernels.schedule import FOLDING, Schedule
from hpcsim.performance.gpu.counts import work_of
from hpcsim.performance.gpu.dram import dram_traffic
from hpcsim.performance.gpu.instructions import ISSUED, REAL
from hpcsim.performance.gpu.registers import resident_blocks
from hpcsim.performance.gpu.timing import Timing
from hpcsim.performance.gpu.work import SECTOR, WARP, Work
from hpcsim.performance.profile import GpuProfile, Profile
from hpcsim.performance.workload import Cost, Workload


def gpu_cost(workload: Workload, schedule: Schedule, profile: Profile) -> Cost:
    gpu = profile.processor
    assert isinstance(gpu, GpuProfile)
    if not workload.box.points:
        return Cost(gpu.graph_launch_s, dict.fromkeys(("L1", "L2", "DRAM"), 0), {"launch": 0}, 0)
    timing = timing_of(workload, schedule, gpu)
    work, dram, seconds = timing.work, timing.dram, timing.seconds()
    moved = {
        "L1": work.l1_bytes,
        "L2": timing.l2_read + work.l2_written,
        "DRAM": dram.read + dram.written,
    }
    steps = schedule.steps
    return Cost(
        float(seconds / steps),
        {level: float(each / steps) for level, each in moved.items()},
        {name: float(each / steps) for name, each in timing.limits.items()},
        float(work.flops / steps),
        float(_joules(work, moved, seconds, gpu) / steps),
    )


def timing_of(workload: Workload, schedule: Schedule, gpu: GpuProfile) -> Timing:
    work = work_of(workload, schedule, gpu)
    folding = folds(work.blocks if workload.program.totals else 1)
    work.folds, work.folding_blocks = len(folding), sum(folding)
    resident = max(1, resident_blocks(schedule.threads, work.registers, work.shared_bytes, gpu))
    dram = dram_traffic(workload, work, min(1, resident * gpu.multiprocessors / work.blocks), gpu)
    return Timing(work, dram, resident, gpu)


def folds(partials: int) -> list[int]:
    """The blocks of each launch that it takes to bring so many partial results down to one."""
    blocks = math.ceil(partials / FOLDING.threads)
    return [blocks, *folds(blocks)] if partials > 1 else []


def _joules(work: Work, moved: dict[str, float], seconds: float, gpu: GpuProfile) -> float:
    """Any instruction but one of double precision costs what a single-precision one does."""
    power, doubles = gpu.power, work.double * work.mix[REAL]
    joules = power.busy_watts * seconds + power.l1_joules_per_byte * moved["L1"]
    joules += power.l2_joules_per_byte * (moved["L2"] + 2 * SECTOR * work.atomic_sectors)
    joules += power.dram_joules_per_byte * moved["DRAM"]
    joules += WARP * (
        doubles * power.fp64_joules + (work.mix[ISSUED] - doubles) * power.fp32_joules
    )
    return min(joules, power.limit_watts * seconds)
