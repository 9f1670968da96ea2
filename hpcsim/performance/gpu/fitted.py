"""The constants of the timing, fitted once to kernels on an H100: see docs/model.md.

Each scales a figure of the profile or counts cycles, so that they carry over to other profiles.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fitted:
    # Empty launches in a graph: for a launch, more if it wakes every multiprocessor, and for a
    # fold. The share of the first blocks' start that nothing hides. Cycles to fetch an instruction.
    launch: float = 1.16
    woken: float = 0.249
    fold: float = 1.72
    first_wave: float = 0.262
    fetch_cycles: float = 0.213

    # DRAM, in the times of streamed bytes: a byte read or copied, more for one read in no order,
    # and for one of a sector that is read to be filled; a warp's spilled word. How far hits and
    # misses come apart in time.
    dram: float = 0.948
    dram_copy: float = 1.0127
    scattered: float = 0.573
    filled: float = 0.588
    dram_spill: float = 190
    phases: float = 0.859

    # L2, in the times of streamed bytes: a byte read, a request to read, a byte written, a request
    # to write, a sector that is only part filled, and a warp's spilled word.
    l2_read: float = 0.661
    l2_request: float = 41.1
    l2_written: float = 0.108
    l2_store: float = 41.9
    l2_partial: float = 32.7
    l2_spill: float = 150

    # L1, in cycles: a pass over the banks, one of a marching block, a line looked up, a miss, a
    # line filled, and a store.
    l1_data: float = 0.734
    l1_shared: float = 0.769
    l1_tag: float = 0.314
    l1_miss: float = 0.29
    l1_fill: float = 1
    l1_store: float = 3.26

    # Where the loops of the resident blocks touch so many times L1's size, they lose half of this
    # share of their hits.
    l1s: float = 1.76
    thrashed: float = 0.514

    # Over the profile's times: any instruction, one of logic, one of double precision, a special
    # function, a sector's atomic update, and one that waits for the last on its line.
    issue: float = 1.03
    logic: float = 1
    double: float = 1.41
    special: float = 0.722
    atomic: float = 1.08
    contended: float = 1.85

    # Code of so many instructions misses its caches half of the time. A miss takes more slots of
    # issue, and stalls its warp for some cycles.
    cached_instructions: float = 7650
    uncached_issue: float = 0.804
    uncached_stall: float = 3.33

    # A lone block's cycles: to start, more for each warp, for an instruction, and more for one of
    # double precision, in a reduction, for a spill, or for a function that branches. If it marches:
    # for such a function, for an instruction, and for each step of a turn.
    start_cycles: float = 33.7
    warp_cycles: float = 12.5
    cycles: float = 1.92
    double_stall: float = 1.79
    reduction_stall: float = 0.478
    spill_stall: float = 24.4
    fence_stall: float = 33.8
    rubbish_stall: float = 76.1
    march_cycles: float = 1.25
    step_cycles: float = 92.3

    # A wait, over L2's latency and over DRAM's further one. Then over that: a block's later waits,
    # and one for a plane that was asked for a turn ago. One that hits L1 is over L1's latency.
    l2_wait: float = 1.47
    dram_wait: float = 1.71
    later_wait: float = 0.678
    near_wait: float = 0.195
    march_wait: float = 0.404

    # The warp with the longest loop: a wait over L2's latency, and an instruction's cycles. The
    # standard deviations by which the busiest multiprocessor's work passes the mean.
    loop_wait: float = 0.48
    loop_cycles: float = 3.67
    spread: float = 1.48

    # The independent customers of a queue grow as these powers of the resident blocks, of their
    # warps and of a thread's width, and are fewer behind a barrier. Each resource sees some least
    # number, and a share.
    by_blocks: float = 0.928
    by_warps: float = 0.609
    by_width: float = 0.677
    in_step: float = 0.0639
    least: float = 2.85
    at_dram: float = 0.414
    at_l2: float = 0.521
    at_core: float = 0.509

    # The odds that a customer of the first wave is not independent, and the share that are in a
    # lone block with a reduction.
    together: float = 4.17
    reducing: float = 0.449

    # The share of a block's life that no other hides, at the ends of a launch. The power with which
    # the queues' time meets the limits of starting blocks and of the longest loop.
    bare: float = 0.0956
    sharp: float = 24.3


FIT = Fitted()
