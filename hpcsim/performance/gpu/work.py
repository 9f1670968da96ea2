"""What a launch asks of a GPU, counted by warp, block and wave."""

from dataclasses import dataclass, field

import numpy as np

from hpcsim.kernels.pipeline import Moves
from hpcsim.performance.gpu.instructions import Mix

WARP, SECTOR, LINE = 32, 32, 128
SCHEDULERS = 4


@dataclass
class Use:
    """The bytes of some arrays that cross between L2 and DRAM, were L2 empty at the start."""

    read: float = 0
    written: float = 0
    distinct: float = 0
    scattered: float = 0
    """Further reads, in no order, which hit only what L2 happens to hold."""
    slot: int = 0
    """Of the array's address, by which swaps are followed. No array has the first."""
    at_once: float = 0
    """The part of `distinct` that one wave of blocks reaches."""


@dataclass
class Work:
    """Sums over the launch, unless they say otherwise."""

    blocks: int
    registers: int = 0
    """Of a thread."""
    shared_bytes: int = 0
    """Of a block."""
    warps: int = 1
    """Of a block."""
    width: int = 1
    marches: int = 0
    """The steps that a block makes as it marches through the planes, if it does."""
    double: bool = False
    reduces: bool = False
    folds: int = 0
    """The launches that finish its reductions."""
    folding_blocks: int = 0
    loops: bool = False
    fenced: bool = False
    """Its special functions branch, as `Outline.fences` says."""
    mix: Mix = field(default_factory=lambda: np.zeros(5))
    """Instructions of warps."""
    flops: float = 0
    l1_cycles: float = 0
    l1_lines: float = 0
    """That each instruction looks up."""
    l1_bytes: float = 0
    l2_read: float = 0
    l2_again: float = 0
    """More, were L1 to keep nothing from one of a thread's points for the next."""
    l2_written: float = 0
    l2_requests: float = 0
    """To read some sectors of one line."""
    l2_stores: float = 0
    """Requests to write."""
    partial_sectors: float = 0
    """That a store does not fill."""
    unread_sectors: float = 0
    """Those among them of a field that the launch does not read."""
    atomic_sectors: float = 0
    atomic_lines: float = 0
    atomic_repeats: float = 0
    """How often an instruction returns to a sector, since its lanes share a word there."""
    crowded_lines: float = 1
    """Over which the updates of a wave of blocks are spread."""
    contended: float = 0
    """The atomics on the busiest word."""
    spread: float = 0
    """The standard deviation of the blocks' instructions, over their mean."""
    loop_bytes: float = 0
    """Of the lines that a block's fetches touch, and which it may come back to."""
    waits: float = 0
    """How often, in a mean block, the slowest warp must wait for memory."""
    far: float = 1
    """The share of the fetches that miss L1."""
    serial: float = 0
    """The slowest warp's instructions."""
    longest: tuple[float, float] = (0, 0)
    """The waits and the instructions of the warp with the longest loop."""
    spilled: float = 0
    """Words that warps store and load again, for want of registers."""
    pressure: float = 0
    """The registers that a marching thread would like, over those that it may have."""
    shared_accesses: float = 0
    """Of warps, to shared memory."""
    code: float = 0
    """The instructions that a thread runs through before it repeats any."""
    moves: Moves = ()
    """Of the fields' memory, between this launch and the next."""
    uses: list[Use] = field(default_factory=list)
    gathered: set[tuple[int, int]] | None = None
    """The slots and components that are looked up by index, if the arrays have been read."""
    slab_bytes: float = 0
    """That a stencil touches before its next slab of planes reads some of them again."""
    reread: float = 0
    """By those next slabs."""

    def store(self, size: float, sectors: float, lines: float, unread: bool = False) -> None:
        """L1 passes each instruction's stores on as they come."""
        self.l2_written += SECTOR * sectors
        self.l2_stores += lines
        partial = min(sectors, 2 * max(0, sectors - size / SECTOR))
        self.partial_sectors += partial
        self.unread_sectors += partial * unread
