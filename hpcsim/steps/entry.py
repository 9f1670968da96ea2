"""One launch of a step's outline: its work and its halo, on its own layout or a share of that."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from hpcsim.kernels.form import Offset, Reach
from hpcsim.kernels.schedule import Box, Frame
from hpcsim.parallel.exchange import GhostReads
from hpcsim.parallel.field import Field
from hpcsim.parallel.layout import Layout
from hpcsim.performance.scaling import Halo
from hpcsim.performance.workload import Workload
from hpcsim.steps.launch import Launch, radius_of

Shares = Mapping[Layout, Layout]
"""For a layout of the step, what one rank would have of it in another run."""


@dataclass(eq=False)
class Entry:
    launch: Launch
    workload: Workload
    frequency: float
    stale: GhostReads = ()
    """What it reads away from its own points, and the step has written since it was last read."""
    _blocks: dict[tuple[Frame, Box], Workload] = field(default_factory=dict)

    def arguments(self) -> Iterator[tuple[object, Reach, bool]]:
        """Each that the kernel uses, where it reads it, and whether it writes it."""
        for number, access in self.workload.program.accesses.items():
            yield self.launch.values[number], access.reach, access.written

    def shared(self, shares: Shares) -> Workload:
        """A count or a subset is shared out as its first field is, or else as the first layout."""
        over = self.launch.over
        layouts = (value.layout for value in self.launch.values if isinstance(value, Field))
        layout = over if isinstance(over, Layout) else next(itertools.chain(layouts, shares), None)
        if layout is None or layout not in shares or not layout.box.points:
            return self.workload
        frame, box = shares[layout].frame, shares[layout].box
        if layout is not over:
            (_, rows, length), share = self.workload.box.shape, box.points / layout.box.points
            if rows > 1:
                rows = math.ceil(rows * share)
            else:
                length = math.ceil(length * share)
            frame, box = Frame.line(length), Box((0, 0, 0), (1, rows, length))
        # One object for each block, so that its costs are worked out once.
        beside = self.workload.beside_bytes * box.points / max(1, self.workload.box.points)
        shared = replace(self.workload, frame=frame, box=box, beside_bytes=beside)
        return self._blocks.setdefault((frame, box), shared)

    def halo(self, reads: GhostReads, shares: Shares) -> Halo | None:
        incoming: Counter[int] = Counter()
        every_offset: set[Offset | None] = set()
        layout = None
        for read, reach in reads:
            if not (share := shares.get(read.layout, read.layout)).reads_ghosts(radius_of(reach)):
                continue
            for component in {component for component, _ in reach}:
                offsets = frozenset(offset for each, offset in reach if each == component)
                for rank, items in share.traffic(offsets).items():
                    incoming[rank] += items * read.dtype.itemsize
                every_offset |= offsets
            layout = share
        if layout is None:
            return None
        rank, hosts = layout.context.rank, layout.context.hosts
        on_host = sum(size for each, size in incoming.items() if hosts[each] == hosts[rank])
        regions = layout.regions(frozenset(every_offset), 1, False)
        inside = sum(box.points for box in regions.interior) * isinstance(self.launch.over, Layout)
        return Halo(
            own_bytes=incoming[rank],
            near_bytes=on_host - incoming[rank],
            far_bytes=incoming.total() - on_host,
            neighbours=len(incoming),
            interior=inside / max(1, layout.box.points),
            boundary_boxes=len(regions.boundary),
            cuts_rows=bool(layout.frame.column),
        )
