"""The constants of the timing, fitted once to kernels on an H100: see docs/model.md.

Each scales a figure of the profile or counts cycles, so that they carry over to other profiles.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fitted:
    # Empty launches in a graph: for a launch, more if it wakes every multiprocessor, and for a
    # fold. The share of the first blocks' start that nothing hides. Cycles to fetch an instruction.
    launch: float = 1.15
    woken: float = 0.225
    fold: float = 1.83
    first_wave: float = 0.22
    fetch_cycles: float = 0.134

    # DRAM, in the times of streamed bytes: a byte read or copied, more for one read in no order,
    # and for one of a sector that is read to be filled; a warp's spilled word. How far hits and
    # misses come apart in time.
    dram: float = 0.9763
    dram_copy: float = 1.001
    scattered: float = 0.521
    filled: float = 0.673
    dram_spill: float = 179
    phases: float = 0.914

    # L2, in the times of streamed bytes: a byte read, a request to read, a byte written, a request
    # to write, a sector that is only part filled, and a warp's spilled word.
    l2_read: float = 0.633
    l2_request: float = 40.2
    l2_written: float = 0.119
    l2_store: float = 48
    l2_partial: float = 22.9
    l2_spill: float = 154

    # L1, in cycles: a pass over the banks, one of a marching block, a line looked up, a miss, a
    # line filled, and a store.
    l1_data: float = 0.812
    l1_shared: float = 0.925
    l1_tag: float = 0.331
    l1_miss: float = 0.19
    l1_fill: float = 1.01
    l1_store: float = 2.86

    # Where the loops of the resident blocks touch so many times L1's size, they lose half of this
    # share of their hits.
    l1s: float = 1.17
    thrashed: float = 0.314

    # Over the profile's times: any instruction, one of logic, one of double precision, a special
    # function, a sector's atomic update, and one that waits for the last on its line.
    issue: float = 1.03
    march_issue: float = 0.843
    logic: float = 1.09
    double: float = 1.28
    special: float = 0.989
    atomic: float = 0.999
    atomic_line: float = 0.09
    atomic_repeat: float = 2.6
    crowded: float = 0.806
    crowded_repeat: float = 0.99
    by_lines: float = 0.737
    in_core: float = 3.72
    in_pipes: float = 4.66
    in_l2: float = 1.4
    pressure: float = 0.821
    l1_pressed: float = 1.06
    l1_access: float = 0.282
    contended: float = 1.58

    # Code of so many instructions misses its caches half of the time. A miss takes more slots of
    # issue, and stalls its warp for some cycles.
    cached_instructions: float = 7700
    uncached_issue: float = 0.843
    uncached_stall: float = 3.2

    # A lone block's cycles: to start, more for each warp, for an instruction, and more for one of
    # double precision, in a reduction, for a spill, or for a function that branches. If it marches:
    # for such a function, for an instruction, and for each step of a turn.
    start_cycles: float = 31.2
    warp_cycles: float = 16.1
    cycles: float = 2.35
    double_stall: float = 1.82
    reduction_stall: float = 0.451
    spill_stall: float = 24.8
    fence_stall: float = 43.8
    rubbish_stall: float = 88.2
    march_cycles: float = 1.15
    step_cycles: float = 51.1

    # A wait, over L2's latency and over DRAM's further one. Then over that: a block's later waits,
    # and one for a plane that was asked for a turn ago. One that hits L1 is over L1's latency.
    l2_wait: float = 1.36
    dram_wait: float = 1.363
    later_wait: float = 0.694
    near_wait: float = 0.202
    march_wait: float = 0.552

    # The warp with the longest loop: a wait over L2's latency, and an instruction's cycles. The
    # standard deviations by which the busiest multiprocessor's work passes the mean.
    loop_wait: float = 1.07
    loop_cycles: float = 3.76
    spread: float = 1.64

    # The independent customers of a queue grow as these powers of the resident blocks, of their
    # warps and of a thread's width, and are fewer behind a barrier. Each resource sees some least
    # number, and a share.
    by_blocks: float = 0.847
    by_warps: float = 0.625
    by_width: float = 0.674
    in_step: float = 0.0746
    least: float = 2.86
    at_dram: float = 0.329
    at_l2: float = 0.481
    at_core: float = 0.683

    # The odds that a customer of the first wave is not independent, and the share that are in a
    # lone block with a reduction.
    together: float = 4.63
    reducing: float = 0.503

    # The share of a block's life that no other hides, at the ends of a launch. The power with which
    # the queues' time meets the limits of starting blocks and of the longest loop.
    bare: float = 0.12
    sharp: float = 20.6


FIT = Fitted()
