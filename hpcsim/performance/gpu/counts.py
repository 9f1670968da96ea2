"""All the work of a launch under a schedule."""

import math
from dataclasses import replace

from hpcsim.kernels.schedule import Schedule
from hpcsim.performance.gpu.geometry import Geometry
from hpcsim.performance.gpu.guessed import guessed_work
from hpcsim.performance.gpu.instructions import ISSUED, instructions
from hpcsim.performance.gpu.marching import SPARE_REGISTERS, marching_work
from hpcsim.performance.gpu.outline import outline_of
from hpcsim.performance.gpu.registers import allowed, registers, spilled
from hpcsim.performance.gpu.sampled import sampled_work
from hpcsim.performance.gpu.streams import add_streams
from hpcsim.performance.gpu.work import LINE, WARP, Work
from hpcsim.performance.profile import GpuProfile
from hpcsim.performance.workload import Workload

# Of a warp's part in a reduction. They pass through L1.
_SHUFFLES = 12

# A later batch of a stencil's loads finds most of its lines in L1, and waits this much as long.
_LATER_BATCH = 0.3


def work_of(workload: Workload, schedule: Schedule, gpu: GpuProfile) -> Work:
    work = (_shared if schedule.shared else _plain)(workload, schedule, gpu)
    work.fenced = outline_of(workload.program).fences > 0
    work.loops = bool(workload.program.operations["loop"])
    work.warps, work.width = math.ceil(schedule.threads / WARP), schedule.width
    work.double, work.reduces = workload.program.real == "float64", bool(workload.program.totals)
    return work


def _shared(workload: Workload, schedule: Schedule, gpu: GpuProfile) -> Work:
    plain, most = Geometry(Schedule(), workload.box), allowed(schedule, gpu)
    point = _body(workload, plain, gpu)
    point.mix, point.flops = point.mix / plain.warps, point.flops / workload.box.points
    work = marching_work(workload, schedule, point)
    _spill(work, spilled(work.registers, most) * work.blocks * work.waits * schedule.threads / WARP)
    work.pressure = work.registers / most
    work.registers = min(work.registers + SPARE_REGISTERS, most)
    return work


def _plain(workload: Workload, schedule: Schedule, gpu: GpuProfile) -> Work:
    outline, geometry = outline_of(workload.program), Geometry(schedule, workload.box)
    work, held = _body(workload, geometry, gpu), registers(outline, schedule, gpu)
    add_streams(work, outline, workload.frame, geometry)
    totals, warps = workload.program.totals, work.blocks * schedule.threads / WARP
    own = instructions(
        thread=1,
        report=bool(workload.program.faults) * schedule.width * schedule.depth,
        reduction=len(totals),
        extreme=sum(each.operation != "sum" for each in totals),
    )
    saved = outline.saved((schedule.depth, 1, schedule.width))
    work.mix += own * warps - saved * geometry.warps
    work.serial += own[ISSUED] - saved[ISSUED]
    work.l1_cycles += _SHUFFLES * len(totals) * warps
    body = sum(block.mix[ISSUED] for block in outline.blocks.values())
    work.code, work.registers = body * schedule.width * schedule.depth, held.used
    if workload.program.operations["loop"]:
        work.waits *= held.fetch_batches
        work.longest = work.longest[0] * held.fetch_batches, work.longest[1]
    else:  # Its blocks are much alike.
        work.longest, work.spread = (0, 0), 0
    if any(stream.offsets for stream in outline.streams):  # The first fetches go with the loads.
        work.waits = max(1, work.waits) + _LATER_BATCH * (held.batches - 1)
    _spill(work, held.spilled * geometry.warps)
    return work


def _body(workload: Workload, geometry: Geometry, gpu: GpuProfile) -> Work:
    """The kernel's own statements, without its streams."""
    program, schedule, outline = workload.program, geometry.schedule, outline_of(workload.program)
    if outline.regular or not workload.slots:
        return guessed_work(program, geometry)
    if "optimised" not in workload.memo:
        workload.memo["optimised"] = replace(workload, program=replace(program, body=outline.body))
    work = sampled_work(workload.memo["optimised"], outline, schedule, gpu)
    work.blocks, work.serial = geometry.blocks, work.serial * schedule.depth
    work.waits *= schedule.depth
    return work


def _spill(work: Work, words: float) -> None:
    """Those of all warps. Each is stored once and loaded once, and the store passes on to L2."""
    work.spilled = words
    work.mix[ISSUED] += words
    work.l1_cycles += 2 * words
    work.l1_bytes += 2 * words * LINE
    work.l2_written += words * LINE
