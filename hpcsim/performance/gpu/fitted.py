"""The constants of the timing, fitted once to kernels on an H100: see docs/model.md.

Each scales a figure of the profile or counts cycles, so that they carry over to other profiles.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fitted:
    # Empty launches in a graph: for a launch, more if it wakes every multiprocessor, and for a
    # fold. The share of the first blocks' start that nothing hides. Cycles to fetch an instruction.
    launch: float = 1.18
    woken: float = 0.22
    fold: float = 1.81
    first_wave: float = 0.235
    fetch_cycles: float = 0.142

    # DRAM, in the times of streamed bytes: a byte read or copied, more for one read in no order,
    # and for one of a sector that is read to be filled; a warp's spilled word. How far hits and
    # misses come apart in time.
    dram: float = 0.9909
    dram_copy: float = 1.01
    scattered: float = 0.502
    filled: float = 0.642
    dram_spill: float = 185
    phases: float = 0.863

    # L2, in the times of streamed bytes: a byte read, a request to read, a byte written, a request
    # to write, a sector that is only part filled, and a warp's spilled word.
    l2_read: float = 0.632
    l2_request: float = 41.7
    l2_written: float = 0.117
    l2_store: float = 49.5
    l2_partial: float = 27.1
    l2_spill: float = 158

    # L1, in cycles: a pass over the banks, one of a marching block, a line looked up, a miss, a
    # line filled, and a store.
    l1_data: float = 0.778
    l1_shared: float = 0.968
    l1_tag: float = 0.32
    l1_miss: float = 0.201
    l1_fill: float = 0.946
    l1_store: float = 3.01

    # Where the loops of the resident blocks touch so many times L1's size, they lose half of this
    # share of their hits.
    l1s: float = 1.17
    thrashed: float = 0.303

    # Over the profile's times: any instruction, one of logic, one of double precision, a special
    # function, a sector's atomic update, and one that waits for the last on its line.
    issue: float = 1.04
    logic: float = 1.15
    double: float = 1.37
    special: float = 0.75
    atomic: float = 1.07
    atomic_line: float = 0.1
    atomic_repeat: float = 1
    crowded: float = 1.8
    crowded_repeat: float = 1
    by_lines: float = 0.97
    in_core: float = 3
    in_pipes: float = 6
    in_l2: float = 1.5
    pressure: float = 0.85
    l1_pressed: float = 1
    l1_access: float = 0.3
    contended: float = 1.58

    # Code of so many instructions misses its caches half of the time. A miss takes more slots of
    # issue, and stalls its warp for some cycles.
    cached_instructions: float = 6930
    uncached_issue: float = 0.834
    uncached_stall: float = 3.08

    # A lone block's cycles: to start, more for each warp, for an instruction, and more for one of
    # double precision, in a reduction, for a spill, or for a function that branches. If it marches:
    # for such a function, for an instruction, and for each step of a turn.
    start_cycles: float = 31.1
    warp_cycles: float = 14
    cycles: float = 2.34
    double_stall: float = 1.78
    reduction_stall: float = 0.463
    spill_stall: float = 26.8
    fence_stall: float = 48.2
    rubbish_stall: float = 86.9
    march_cycles: float = 1.13
    step_cycles: float = 57.2

    # A wait, over L2's latency and over DRAM's further one. Then over that: a block's later waits,
    # and one for a plane that was asked for a turn ago. One that hits L1 is over L1's latency.
    l2_wait: float = 1.24
    dram_wait: float = 1.512
    later_wait: float = 0.838
    near_wait: float = 0.201
    march_wait: float = 0.604

    # The warp with the longest loop: a wait over L2's latency, and an instruction's cycles. The
    # standard deviations by which the busiest multiprocessor's work passes the mean.
    loop_wait: float = 1.08
    loop_cycles: float = 3.63
    spread: float = 1.44

    # The independent customers of a queue grow as these powers of the resident blocks, of their
    # warps and of a thread's width, and are fewer behind a barrier. Each resource sees some least
    # number, and a share.
    by_blocks: float = 0.897
    by_warps: float = 0.625
    by_width: float = 0.625
    in_step: float = 0.0787
    least: float = 3.55
    at_dram: float = 0.331
    at_l2: float = 0.504
    at_core: float = 0.64

    # The odds that a customer of the first wave is not independent, and the share that are in a
    # lone block with a reduction.
    together: float = 5.34
    reducing: float = 0.474

    # The share of a block's life that no other hides, at the ends of a launch. The power with which
    # the queues' time meets the limits of starting blocks and of the longest loop.
    bare: float = 0.121
    sharp: float = 22.5


FIT = Fitted()
