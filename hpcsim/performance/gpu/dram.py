"""What crosses between L2 and DRAM in each of a long run of equal launches."""

from typing import NamedTuple

from hpcsim.performance.gpu.work import Work
from hpcsim.performance.profile import GpuProfile
from hpcsim.performance.workload import Workload

# Shares of L2's size, from Nsight Compute's counts: what one launch leaves there for the next; what
# it holds of a table that all multiprocessors read, and so both of its halves; and what may wait
# there to be written back.
_KEPT, _TABLE, _DIRTY = 0.545, 0.41, 0.45

# Data that is visited in the same order each time is all lost at this many times the room.
_LOST, _DIRTY_LOST = 2.25, 2.45

# A field that one launch writes and the next reads outlasts the others by this much.
_HANDED_ON = 1.17


class Dram(NamedTuple):
    read: float
    written: float
    scattered: float
    """The part of `read` that comes in no order."""
    missed: float
    """The share of the streamed reads that L2 does not hold."""
    stored: float
    """What `written` would be without L2."""
    turning: float
    """From 0 to 1, how far the launch begins with the data that the last one ended on."""


def dram_traffic(workload: Workload, work: Work, wave: float, gpu: GpuProfile) -> Dram:
    """`wave` is the share of the blocks that run at once."""
    size = gpu.l2.size_bytes
    tables = [use for use in work.uses if use.scattered]
    streams = [use for use in work.uses if not use.scattered]
    # A table is used again sooner than anything else, so it has the first claim.
    table = sum(use.distinct for use in tables)
    held = min(1, _TABLE * size / max(1, table))
    scattered = (1 - held) * sum(use.read + use.scattered for use in tables)
    written = (1 - held) * sum(use.written + use.scattered for use in tables if use.written)
    room = _KEPT * size * max(0, 1 - table / (_TABLE * size))

    footprint = sum(use.distinct for use in streams) + workload.beside_bytes
    # A sweep begins with what the last one ended on, unless all its blocks run at once.
    turning = workload.alternates * max(0, 1 - (wave * footprint / (_LOST * _KEPT * size)) ** 2)
    turning *= max(0, 1 - workload.beside_bytes / (_KEPT * size))
    kept = _kept(footprint, room, _LOST, turning)
    # Where each field's memory is found in the next launch.
    heirs = {old: new for new, old in work.moves or workload.moves}
    reading = {use.slot for use in streams if use.read}
    writing = {use.slot for use in streams if use.written}
    read = sum(use.read for use in streams)
    saved = kept * sum(
        (use.read or _HANDED_ON * use.written)
        for use in streams
        if heirs.get(use.slot, use.slot) in reading
    )
    # A write is saved if the next write finds its line still waiting.
    stored = sum(use.written for use in streams)
    dirty = sum(u.distinct for u in streams if u.written or heirs.get(u.slot) in writing)
    for use in streams:
        if heirs.get(use.slot, use.slot) in writing:
            waits = min(kept, _kept(stored, _DIRTY * size, _DIRTY_LOST, turning))
        else:
            waits = min(
                _kept(footprint, room, _LOST, 0), _kept(dirty, _DIRTY * size, _DIRTY_LOST, 0)
            )
        written += use.written * (1 - waits)
    missed = max(0, 1 - saved / read) if read else 0
    again = work.reread * (1 - _kept(work.slab_bytes, _KEPT * size, _LOST, 0))
    # A thread comes back for its next point when a whole wave has been through its first.
    at_once = sum(use.at_once for use in work.uses)
    again += missed * work.l2_again * (1 - _kept(at_once, _KEPT * size, _LOST, 0))
    return Dram(missed * read + again + scattered, written, scattered, missed, stored, turning)


def _kept(size: float, room: float, lost: float, turning: float) -> float:
    """The share of some data that L2 still holds when its turn comes again."""
    if size <= room:
        return 1
    in_order = max(0, (lost - size / max(1, room)) / (lost - 1)) ** 2.2
    return in_order + turning * max(0, room / size - in_order)
