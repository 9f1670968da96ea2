"""The constants of the timing, fitted to kernels on an H100 and an H200 by benchmarks/fitting.py.

Each scales a figure of the profile or counts cycles, so that they carry over to other profiles.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fitted:
    # Empty launches in a graph: for a launch, more if it wakes every multiprocessor, and for a
    # fold. The share of the first blocks' start that nothing hides. Cycles to fetch an instruction.
    launch: float = 1.15
    woken: float = 0.208
    fold: float = 1.83
    first_wave: float = 0.197
    fetch_cycles: float = 0.126

    # DRAM, in the times of streamed bytes: a byte read or copied, more for one read in no order,
    # and for one of a sector that is read to be filled; a warp's spilled word. How far hits and
    # misses come apart in time.
    dram: float = 0.9369
    dram_copy: float = 0.999
    scattered: float = 0.554
    filled: float = 0.699
    dram_spill: float = 190
    phases: float = 0.917

    # L2, in the times of streamed bytes: a byte read, a request to read, a byte written, a request
    # to write, a sector that is only part filled, and a warp's spilled word.
    l2_read: float = 0.715
    l2_request: float = 36.9
    l2_written: float = 0.13
    l2_store: float = 48.1
    l2_partial: float = 21.7
    l2_spill: float = 147

    # L1, in cycles: a pass over the banks, a line looked up, a miss, a line filled, and a store.
    l1_data: float = 0.819
    l1_tag: float = 0.331
    l1_miss: float = 0.169
    l1_fill: float = 1.2
    l1_store: float = 2.8

    # For a marching block: a pass, more for an access to shared memory, and a register past this
    # share of those that a thread may have.
    l1_shared: float = 0.903
    l1_access: float = 0.262
    l1_pressed: float = 1.13
    pressure: float = 0.829

    # Where the resident blocks touch so many times L1's size, their loops lose half of this share
    # of their hits. At so many times more, half is lost between a thread's points.
    l1s: float = 1.43
    thrashed: float = 0.255
    between_points: float = 1.16

    # Over the profile's times: any instruction, one of a marching block, one of logic, one of
    # double precision, and a special function.
    issue: float = 1.03
    march_issue: float = 0.86
    logic: float = 1.02
    double: float = 1.22
    special: float = 1.06

    # Over that of a scattered atomic update: a sector, a line, and a return to a sector. Over that
    # of one on a lone word: the same; and a sector and a return, over this power of the lines.
    atomic: float = 0.974
    atomic_line: float = 0.0881
    atomic_repeat: float = 2.91
    contended: float = 1.58
    crowded: float = 0.674
    crowded_repeat: float = 0.918
    by_lines: float = 0.681

    # The powers with which times meet: of the pipes, of those and L1, and of L2's reads and writes.
    in_pipes: float = 3.89
    in_core: float = 4.56
    in_l2: float = 1.41

    # Code of so many instructions misses its caches half of the time. A miss takes more slots of
    # issue, and stalls its warp for some cycles.
    cached_instructions: float = 8410
    uncached_issue: float = 0.858
    uncached_stall: float = 3.62

    # A lone block's cycles: to start, more for each warp, for an instruction, and more for one of
    # double precision, in a reduction, for a spill, or for a function that branches. If it marches:
    # for such a function, for an instruction, and for each step of a turn.
    start_cycles: float = 30.8
    warp_cycles: float = 16.4
    cycles: float = 2.17
    double_stall: float = 1.94
    reduction_stall: float = 0.432
    spill_stall: float = 22.5
    fence_stall: float = 38.6
    rubbish_stall: float = 86.7
    march_cycles: float = 1.15
    step_cycles: float = 46.6

    # A wait, over L2's latency and over DRAM's further one. Then over that: a block's later waits,
    # and one for a plane that was asked for a turn ago. One that hits L1 is over L1's latency.
    l2_wait: float = 1.51
    dram_wait: float = 1.311
    later_wait: float = 0.602
    near_wait: float = 0.204
    march_wait: float = 0.495

    # The warp with the longest loop: a wait over L2's latency, and an instruction's cycles. The
    # standard deviations by which the busiest multiprocessor's work passes the mean.
    loop_wait: float = 1.06
    loop_cycles: float = 3.83
    spread: float = 1.73

    # The independent customers of a queue grow as these powers of the resident blocks, of their
    # warps and of a thread's width, and are fewer behind a barrier. Each resource sees some least
    # number, and a share.
    by_blocks: float = 0.822
    by_warps: float = 0.623
    by_width: float = 0.736
    in_step: float = 0.0689
    least: float = 2.49
    at_dram: float = 0.339
    at_l2: float = 0.446
    at_core: float = 0.684

    # The odds that a customer of the first wave is not independent, and the share that are in a
    # lone block with a reduction.
    together: float = 4.31
    reducing: float = 0.553

    # The share of a block's life that no other hides, at the ends of a launch. The power with which
    # the queues' time meets the limits of starting blocks and of the longest loop.
    bare: float = 0.118
    sharp: float = 17.3


FIT = Fitted()
