"""The constants of the timing, fitted to kernels on an H100 by benchmarks/fitting.py.

Each scales a figure of the profile or counts cycles, so that they carry over to other profiles.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fitted:
    # Empty launches in a graph: for a launch, more if it wakes every multiprocessor, and for a
    # fold. The share of the first blocks' start that nothing hides. Cycles to fetch an instruction.
    launch: float = 1.14
    woken: float = 0.222
    fold: float = 1.83
    first_wave: float = 0.208
    fetch_cycles: float = 0.128

    # DRAM, in the times of streamed bytes: a byte read or copied, more for one read in no order,
    # and for one of a sector that is read to be filled; a warp's spilled word. How far hits and
    # misses come apart in time.
    dram: float = 0.9443
    dram_copy: float = 1.001
    scattered: float = 0.541
    filled: float = 0.686
    dram_spill: float = 187
    phases: float = 0.919

    # L2, in the times of streamed bytes: a byte read, a request to read, a byte written, a request
    # to write, a sector that is only part filled, and a warp's spilled word.
    l2_read: float = 0.696
    l2_request: float = 37.8
    l2_written: float = 0.124
    l2_store: float = 48.4
    l2_partial: float = 22
    l2_spill: float = 151

    # L1, in cycles: a pass over the banks, a line looked up, a miss, a line filled, and a store.
    l1_data: float = 0.821
    l1_tag: float = 0.331
    l1_miss: float = 0.179
    l1_fill: float = 1.12
    l1_store: float = 2.83

    # For a marching block: a pass, more for an access to shared memory, and a register past this
    # share of those that a thread may have.
    l1_shared: float = 0.91
    l1_access: float = 0.271
    l1_pressed: float = 1.1
    pressure: float = 0.824

    # Where the resident blocks touch so many times L1's size, their loops lose half of this share
    # of their hits. At so many times more, half is lost between a thread's points.
    l1s: float = 1.38
    thrashed: float = 0.269
    between_points: float = 1.11

    # Over the profile's times: any instruction, one of a marching block, one of logic, one of
    # double precision, and a special function.
    issue: float = 1.02
    march_issue: float = 0.849
    logic: float = 1.06
    double: float = 1.23
    special: float = 1.06

    # Over that of a scattered atomic update: a sector, a line, and a return to a sector. Over that
    # of one on a lone word: the same; and a sector and a return, over this power of the lines.
    atomic: float = 0.979
    atomic_line: float = 0.0887
    atomic_repeat: float = 2.86
    contended: float = 1.58
    crowded: float = 0.692
    crowded_repeat: float = 0.939
    by_lines: float = 0.688

    # The powers with which times meet: of the pipes, of those and L1, and of L2's reads and writes.
    in_pipes: float = 4.16
    in_core: float = 4.24
    in_l2: float = 1.4

    # Code of so many instructions misses its caches half of the time. A miss takes more slots of
    # issue, and stalls its warp for some cycles.
    cached_instructions: float = 8190
    uncached_issue: float = 0.848
    uncached_stall: float = 3.35

    # A lone block's cycles: to start, more for each warp, for an instruction, and more for one of
    # double precision, in a reduction, for a spill, or for a function that branches. If it marches:
    # for such a function, for an instruction, and for each step of a turn.
    start_cycles: float = 31
    warp_cycles: float = 16.7
    cycles: float = 2.37
    double_stall: float = 1.85
    reduction_stall: float = 0.441
    spill_stall: float = 23.5
    fence_stall: float = 43.8
    rubbish_stall: float = 87.5
    march_cycles: float = 1.16
    step_cycles: float = 48.3

    # A wait, over L2's latency and over DRAM's further one. Then over that: a block's later waits,
    # and one for a plane that was asked for a turn ago. One that hits L1 is over L1's latency.
    l2_wait: float = 1.43
    dram_wait: float = 1.331
    later_wait: float = 0.637
    near_wait: float = 0.203
    march_wait: float = 0.517

    # The warp with the longest loop: a wait over L2's latency, and an instruction's cycles. The
    # standard deviations by which the busiest multiprocessor's work passes the mean.
    loop_wait: float = 1.07
    loop_cycles: float = 3.78
    spread: float = 1.75

    # The independent customers of a queue grow as these powers of the resident blocks, of their
    # warps and of a thread's width, and are fewer behind a barrier. Each resource sees some least
    # number, and a share.
    by_blocks: float = 0.831
    by_warps: float = 0.629
    by_width: float = 0.756
    in_step: float = 0.0707
    least: float = 2.59
    at_dram: float = 0.337
    at_l2: float = 0.469
    at_core: float = 0.695

    # The odds that a customer of the first wave is not independent, and the share that are in a
    # lone block with a reduction.
    together: float = 4.37
    reducing: float = 0.528

    # The share of a block's life that no other hides, at the ends of a launch. The power with which
    # the queues' time meets the limits of starting blocks and of the longest loop.
    bare: float = 0.119
    sharp: float = 19.1


FIT = Fitted()
