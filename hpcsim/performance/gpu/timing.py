"""The time of a launch, from its work: blocks that take turns at the GPU's resources."""

import math
from dataclasses import dataclass

from hpcsim.performance.gpu.dram import Dram
from hpcsim.performance.gpu.fitted import FIT
from hpcsim.performance.gpu.instructions import ISSUED, LOGIC, REAL, SPECIAL
from hpcsim.performance.gpu.work import LINE, SCHEDULERS, SECTOR, WARP, Work
from hpcsim.performance.profile import GpuProfile

_NEWTON_STEPS = 6

# An H200 starts empty kernels a third sooner than an H100, but not those that do any work.
_LEAST_LAUNCH_CYCLES = 1570


def softly(power: float, *seconds: float) -> float:
    """The greatest, and a little more if others come near it."""
    return sum((1e6 * each) ** power for each in seconds) ** (1 / power) / 1e6


def queued(waiting: float, *resources: tuple[float, float]) -> float:
    """The time of a closed queueing network, by Schweitzer's approximation.

    `waiting` is spent in no queue. Each resource has its busy time, and the number of independent
    customers that it sees. With one, the times add up. With many, the greatest alone counts.
    """
    seconds = waiting
    for busy, _ in resources:
        seconds = max(seconds, busy)
    for _ in range(_NEWTON_STEPS):
        share, slope = waiting / seconds, waiting / seconds**2
        for busy, customers in resources:
            room = customers * (seconds - busy) + busy
            share, slope = share + busy / room, slope + busy * customers / room**2
        seconds = seconds + share * (share - 1) / slope
    return seconds


@dataclass
class Timing:
    """`resident` blocks fit a multiprocessor."""

    work: Work
    dram: Dram
    resident: int
    gpu: GpuProfile

    def __post_init__(self) -> None:
        work, gpu = self.work, self.gpu
        turns = math.ceil(work.blocks / gpu.multiprocessors)
        self._at_once = min(turns, self.resident)
        self._waves = math.ceil(turns / self._at_once)
        # The launch lasts as long as its busiest multiprocessor.
        busiest = turns + FIT.spread * work.spread * self._at_once**0.5
        self._uneven = busiest * gpu.multiprocessors / work.blocks
        self._uncached = 1 - 1 / (1 + (work.code / FIT.cached_instructions) ** 3)
        crowding = self._at_once * work.loop_bytes / gpu.l1.size_bytes / FIT.l1s
        lost = work.loops * FIT.thrashed * (1 - 1 / (1 + crowding**4))
        self._requests = work.l2_requests + lost * max(0, work.l1_lines - work.l2_requests)
        again = work.l2_again * (1 - 1 / (1 + (crowding / FIT.between_points) ** 4))
        self._requests = self._requests * (1 + again / max(1, work.l2_read))
        self.l2_read = work.l2_read + again
        self.limits = {
            "DRAM": self._dram(self.dram.read, self.dram.written, self.dram.missed),
            "L2": self._l2(),
            "L1": self._l1(),
            "arithmetic": self._arithmetic(),
            "atomics": self._atomics(),
            "latency": max(self._waves * self._life(self.dram.missed), self._longest()),
            "blocks": work.blocks / gpu.blocks_per_s,
            "launch": self._launch(),
        }
        """The seconds that each alone would take."""

    def seconds(self) -> float:
        """A sweep that turns back first meets what L2 holds, and only then needs DRAM."""
        dram, limits, gpu = self.dram, self.limits, self.gpu
        late, apart = min(max(dram.missed, 1e-6), 1 - 1e-6), FIT.phases * dram.turning
        streamed = dram.read - dram.scattered
        written = dram.written + apart * (min(dram.stored, dram.written / late) - dram.written)
        early_written = max(0, dram.written - late * written) / (1 - late)
        early = self._phase(dram.read - apart * streamed, early_written, late * (1 - apart))
        then = self._phase(
            dram.read + apart * streamed * (1 / late - 1), written, late + apart * (1 - late)
        )
        first_wave = min(self.work.blocks, gpu.multiprocessors * self.resident) / gpu.blocks_per_s
        busy = (1 - late) * early + late * then + FIT.first_wave * first_wave
        return limits["launch"] + softly(FIT.sharp, busy, limits["blocks"], self._longest())

    def _phase(self, read: float, written: float, missed: float) -> float:
        """The launch's time, were all of it like this phase."""
        work, limits, life = self.work, self.limits, self._life(missed)
        # Nothing hides the start of the first blocks and the end of the last.
        bare = FIT.bare * (min(1, 2 / work.waits) if work.marches else 1)
        customers = self._at_once**FIT.by_blocks * work.warps**FIT.by_warps
        customers = customers * work.width**FIT.by_width * (FIT.in_step if work.marches else 1)
        # The blocks of a first wave load together and then store together, and so do the warps of
        # a block that waits for its reduction.
        free = 1 if work.marches else 1 - FIT.together / (1 + FIT.together) / self._waves**0.5
        free = free * FIT.reducing ** (work.reduces / self._at_once)
        busy = (
            (self._dram(read, written, missed), FIT.at_dram),
            (softly(4, limits["L2"], limits["atomics"]), FIT.at_l2),
            (softly(FIT.in_core, limits["L1"], limits["arithmetic"]), FIT.at_core),
        )
        queues = ((each, 1 + free * (FIT.least + share * customers)) for each, share in busy)
        return bare * life + queued(max(0, self._waves - bare) * life, *queues)

    def _dram(self, read: float, written: float, missed: float) -> float:
        """A sector that a store only part fills must be read first."""
        level, work = self.gpu.dram, self.work
        read = read + FIT.scattered * self.dram.scattered
        further = FIT.filled * SECTOR * work.unread_sectors + FIT.dram_spill * work.spilled
        read = read + missed * further
        # Turning between reads and writes is what makes a copy slower than either.
        reading, copying = FIT.dram / level.read_bytes_per_s, FIT.dram_copy / level.copy_bytes_per_s
        return read * reading + written * max(2 * copying - reading, 1 / level.write_bytes_per_s)

    def _l2(self) -> float:
        work, level = self.work, self.gpu.l2
        read = FIT.l2_read * self.l2_read + FIT.l2_request * self._requests
        written = FIT.l2_written * work.l2_written + FIT.l2_store * work.l2_stores
        written += FIT.l2_partial * work.partial_sectors + FIT.l2_spill * work.spilled
        return softly(FIT.in_l2, read / level.read_bytes_per_s, written / level.write_bytes_per_s)

    def _atomics(self) -> float:
        """Updates of one line wait for each other, and those of a few lines have few slices."""
        work, rates = self.work, self.gpu.rates
        spread = FIT.atomic * work.atomic_sectors + FIT.atomic_repeat * work.atomic_repeats
        spread = spread + FIT.atomic_line * work.atomic_lines
        crowded = FIT.crowded * work.atomic_sectors + FIT.crowded_repeat * work.atomic_repeats
        in_turn = max(FIT.contended * work.contended, crowded / work.crowded_lines**FIT.by_lines)
        return softly(
            3, spread / rates.scattered_atomic_per_s, in_turn / rates.contended_atomic_per_s
        )

    def _l1(self) -> float:
        work = self.work
        each = FIT.l1_shared if work.marches else FIT.l1_data
        cycles = max(each * work.l1_cycles, FIT.l1_tag * work.l1_lines)
        cycles += FIT.l1_miss * self._requests + FIT.l1_store * work.l2_stores
        cycles += FIT.l1_fill * self.l2_read / LINE
        if work.marches:  # Near its limit of registers, a thread loads some again in each turn.
            short = max(0, work.pressure - FIT.pressure) * work.registers
            cycles += FIT.l1_pressed * short * work.blocks * work.warps * work.waits
            cycles += FIT.l1_access * work.shared_accesses
        return self._uneven * cycles * LINE / self.gpu.l1.read_bytes_per_s

    def _arithmetic(self) -> float:
        mix, rates = self.work.mix, self.gpu.rates
        each = FIT.march_issue if self.work.marches else FIT.issue
        issued = each * mix[ISSUED] * (1 + FIT.uncached_issue * self._uncached)
        pipes = softly(
            FIT.in_pipes,
            issued / rates.fp32_per_s,
            FIT.logic * mix[LOGIC] / rates.integer_per_s,
            FIT.double * self.work.double * mix[REAL] / rates.fp64_per_s,
            FIT.special * mix[SPECIAL] / rates.special_per_s,
        )
        # A marching block stays for long, and its warps may not divide evenly among the schedulers.
        held = self._at_once * self.work.warps / SCHEDULERS
        return self._uneven * WARP * pipes * (math.ceil(held) / held if self.work.marches else 1)

    def _life(self, missed: float) -> float:
        """Of a block that has the GPU to itself."""
        work, gpu = self.work, self.gpu
        wait = FIT.l2_wait * gpu.l2.latency_s
        wait += FIT.dram_wait * missed * (gpu.dram.latency_s - gpu.l2.latency_s)
        stalls = FIT.double_stall * work.double * work.mix[REAL] / work.mix[ISSUED]
        stalls += FIT.uncached_stall * self._uncached + FIT.reduction_stall * work.reduces
        # The points of a march's margin divide rubbish, and so take the slow branch.
        fence = FIT.rubbish_stall if work.marches else FIT.fence_stall
        rare = FIT.spill_stall * work.spilled + fence * work.fenced * work.mix[SPECIAL]
        stalls += rare / work.mix[ISSUED]
        start = (FIT.start_cycles + FIT.warp_cycles * work.warps) / gpu.clock_hz
        if work.marches:  # Each plane is loaded while the one before it is worked on.
            cycles = (FIT.march_cycles + stalls) * work.serial
            cycles += FIT.step_cycles * work.marches * work.waits
            loading = FIT.march_wait * work.waits * wait
            return start + wait + softly(2, loading, cycles / gpu.clock_hz)
        later = FIT.later_wait * work.far * wait + FIT.near_wait * gpu.l1.latency_s
        waiting = min(1, work.waits) * wait + max(0, work.waits - 1) * later
        return start + waiting + (FIT.cycles + stalls) * work.serial / gpu.clock_hz

    def _longest(self) -> float:
        """The warp with the longest loop."""
        (waits, instructions), gpu = self.work.longest, self.gpu
        waiting = FIT.loop_wait * waits * gpu.l2.latency_s
        return waiting + FIT.loop_cycles * instructions / gpu.clock_hz

    def _launch(self) -> float:
        """With its folds and its code's first fetch. Waking all multiprocessors takes more."""
        work, gpu = self.work, self.gpu
        woken = min(1, work.blocks / gpu.multiprocessors) ** 2
        fetched = FIT.fetch_cycles * work.code / gpu.clock_hz
        launches = FIT.launch + FIT.woken * woken + FIT.fold * work.folds
        each = max(gpu.graph_launch_s, _LEAST_LAUNCH_CYCLES / gpu.clock_hz)
        return launches * each + fetched + work.folding_blocks / gpu.blocks_per_s
