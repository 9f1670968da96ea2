"""A network: a graph's edges, renumbered, transposed and shared among the ranks."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from hpcsim.devices.device import HostArray
from hpcsim.errors import InputError
from hpcsim.kernels.form import Reach
from hpcsim.parallel.context import Context, default_context
from hpcsim.parallel.field import Field
from hpcsim.parallel.index_layout import IndexLayout
from hpcsim.sparse.network.edges import Rows, moved_to_host, placed, transposed

ANY_ITEM: Reach = frozenset({(0, None)})
"""What an exchange is told of a field whose ghosts are all wanted."""

# Vertices with no more edges than this keep their order, and so whatever locality it has.
_FEW_EDGES = 8

# For each vertex, a device holds its id, its degree and a mark; and an outbox and two fields of
# reals. A program's lists lie there too if all the edges do, and else on the host.
_VERTEX_BYTES, _VERTEX_REALS, _LIST_BYTES = 12, 4, 20


class Edges(NamedTuple):
    """The same edges, by their sources and by their targets."""

    push: Rows
    pull: Rows


class Network:
    """Collective. The edges out of vertex v lead to `targets[starts[v]:starts[v + 1]]`.

    Only rank 0's arrays are used. In a `symmetric` network each edge is given in both directions,
    with the same weight. What does not fit within `gpu_memory_bytes` stays in the host's memory.
    That cap also counts the network `beside`, whose edges give way if both do not fit.
    """

    MOST_VERTICES = 2**31 - 1

    def __init__(
        self,
        starts: npt.ArrayLike | None,
        targets: npt.ArrayLike | None,
        weights: npt.ArrayLike | None = None,
        *,
        symmetric: bool = False,
        gpu_memory_bytes: int | None = None,
        context: Context | None = None,
        beside: "Network | None" = None,
    ) -> None:
        self.context = context = context or default_context()
        if gpu_memory_bytes is not None and not gpu_memory_bytes > 0:
            raise InputError(f"the GPU's memory must be capped above 0, not at {gpu_memory_bytes}")
        self.symmetric, self._most_bytes = symmetric, gpu_memory_bytes
        self._earlier: list[Network] = [*beside._earlier, beside] if beside else []
        self._vertex_bytes = self._edge_bytes = 0
        self.given: Rows | None = None
        """On rank 0 of several: the whole, for work that cannot be shared by messages."""
        parcels: list[Any] = [None] * context.size

        def cut() -> tuple[int, int]:
            whole = _checked(starts, targets, weights)
            parcels[:] = _parcels(whole, symmetric, context.size)
            self.given = whole if context.size > 1 else None
            return len(whole.starts) - 1, whole.entries

        self.vertices, self.entries = context.once(cut)
        first, degrees, inward = context.alltoall(parcels)[0]
        parcels.clear()
        order = _order(np.diff(inward.starts) if symmetric else np.diff(inward.starts) + degrees)
        ghosts = np.empty(0, np.int64)
        if context.size > 1:
            foreign = np.zeros(self.vertices, bool)
            foreign[inward.ends] = True
            foreign[first : first + len(order)] = False
            ghosts = np.flatnonzero(foreign)
        self.layout = IndexLayout(first + order, ghosts, context)
        self.owned, self.held = len(order), len(order) + len(ghosts)
        """This rank's vertices, and those with its ghosts."""
        push = transposed(inward, self.vertices, order, self.layout.ids)
        parts = [push] if symmetric else [push, transposed(push, self.owned)]
        if context.size > 1:
            push = transposed(inward, self.vertices, order, ghosts)
            push = push._replace(starts=np.pad(push.starts, (self.owned, 0)))
            parts += [push, transposed(push, self.owned)]
        del inward, push
        self.longest = max(int(np.diff(rows.starts).max(initial=0)) for rows in parts)
        self.gpu_share = self._share_that_fits(parts)
        """Of this rank's edges, which lie in its device's memory."""
        parts = [placed(rows, context.device, self.gpu_share) for rows in parts]
        self.inner = Edges(parts[0], parts[0 if symmetric else 1])
        """Between this rank's vertices."""
        self.outer = Edges(*parts[-2:]) if context.size > 1 else None
        """From ghosts to this rank's vertices."""
        self.ids = self.field(lambda ids: ids, np.int32)
        self.degrees = self.field(lambda ids: degrees[ids - first], np.int32)
        self.kept: dict[Any, Any] = {}
        """Memory that its programs use again."""

    def field(
        self, initial: Any = 0, dtype: npt.DTypeLike | None = None, components: int | None = None
    ) -> Field:
        """From a number, an array of the whole, or a function of an array of vertex numbers."""
        return self.layout.field(initial, dtype, components)

    def whole(self) -> "Network":
        """Collective. All of it, without weights, on this rank alone."""
        if self.context.size > 1 and "whole" not in self.kept:
            arrays = self.context.once(lambda: self.given[:2])  # type: ignore[index]
            self.kept["whole"] = Network(
                *arrays,
                symmetric=self.symmetric,
                gpu_memory_bytes=self._most_bytes,
                context=self.context.split(self.context.rank),
                beside=self,
            )
        return self.kept.get("whole", self)

    @property
    def gpu_bytes(self) -> int:
        """What it takes of this rank's GPU while a program runs."""
        return self._vertex_bytes + self._edge_bytes

    def _room(self) -> int:
        allowed = (self._most_bytes or 2**62) - sum(each.gpu_bytes for each in self._earlier)
        return min(int(0.95 * self.context.free_bytes()), allowed)

    def _share_that_fits(self, parts: list[Rows]) -> float:
        context, share, problem = self.context, 1.0, ""
        allgather = [*self._earlier, self][0].context.allgather
        if context.device.arranged_for == "gpu":
            entries = sum(rows.entries for rows in parts)
            starts = sum(4 if rows.entries < 2**31 else 8 for rows in parts)
            fixed = (_VERTEX_BYTES + _VERTEX_REALS * context.dtype.itemsize + starts) * self.held
            edges, lists = entries * parts[0].entry_bytes, _LIST_BYTES * self.held + entries // 6
            for each in self._earlier:
                if any(allgather(fixed + edges + lists > self._room())):
                    each._give_way()
            if fixed + edges + lists > (room := self._room()):
                share, lists = min(0.99, (room - fixed) / max(1, edges)), 0
            self._vertex_bytes, self._edge_bytes = fixed, int(share * edges) + lists
            if share < 0:
                others = sum(each.gpu_bytes for each in self._earlier)
                problem = (
                    f"the graph's vertices alone need {fixed + others:,} bytes on the GPU, which "
                    f"has room for {room + others:,}: allow it more, or use more ranks or the CPU"
                )
        if problem := max(allgather(problem)):
            raise InputError(problem)
        return share

    def _give_way(self) -> None:
        """Move all its edges to the host's memory."""
        move = partial(moved_to_host, device=self.context.device)
        self.kept = {key: each for key, each in self.kept.items() if key == "whole"}
        push = move(self.inner.push)
        self.inner = Edges(push, push if self.symmetric else move(self.inner.pull))
        self.outer = Edges(*map(move, self.outer)) if self.outer else None
        self.gpu_share, self._edge_bytes = 0.0, 0


def _checked(starts: Any, targets: Any, weights: Any) -> Rows:
    starts, targets = np.asarray(starts), np.asarray(targets)
    for name, array in (("starts", starts), ("targets", targets)):
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise InputError(f"a network's {name} must be a list of integers")
    starts = np.ascontiguousarray(starts, np.int64)
    vertices = len(starts) - 1
    if not 0 <= vertices <= Network.MOST_VERTICES:
        raise InputError(
            f"a network has 0 to {Network.MOST_VERTICES:,} vertices, and one more start"
        )
    if starts[0] or starts[-1] != len(targets) or (starts[1:] < starts[:-1]).any():
        raise InputError(f"the starts must rise from 0 to {len(targets)}, the count of targets")
    if targets.size and not 0 <= targets.min() <= targets.max() < vertices:
        raise InputError(f"the targets must lie from 0 to {vertices - 1}")
    if weights is not None:
        weights = np.asarray(weights)
        if weights.shape != targets.shape or weights.dtype.kind not in "biuf":
            raise InputError(f"the weights must be {len(targets)} real numbers, as the targets are")
        weights = np.ascontiguousarray(weights, "f4" if weights.dtype == np.float32 else "f8")
    return Rows(starts, np.ascontiguousarray(targets, np.int32), weights)


def _parcels(whole: Rows, symmetric: bool, ranks: int) -> list[tuple[int, HostArray, Rows]]:
    """For each rank: the first of its consecutive vertices, their degrees and their in-edges."""
    vertices, degrees = len(whole.starts) - 1, np.diff(whole.starts)
    inward = whole if symmetric else transposed(whole, vertices)
    work = inward.starts + 4 * np.arange(vertices + 1)
    cuts = np.searchsorted(work, np.arange(ranks + 1) * work[-1] // ranks).tolist()
    parcels = []
    for first, stop in pairwise(cuts):
        starts = inward.starts[first : stop + 1]
        own = slice(starts[0], starts[-1])
        weights = None if inward.weights is None else inward.weights[own]
        rows = Rows(starts - starts[0], inward.ends[own], weights)
        parcels.append((first, degrees[first:stop], rows))
    return parcels


def _order(degrees: HostArray) -> HostArray:
    """By falling degree, so that the vertices which most edges lead to share the caches."""
    keys = np.where(degrees > _FEW_EDGES, degrees, np.minimum(degrees, 1))
    if keys.max(initial=0) < 2**16:
        return np.argsort((~keys).astype(np.uint16), kind="stable")  # By radix.
    order = _order(np.minimum(degrees, 2**16 - 1))
    hubs = order[: np.count_nonzero(keys >= 2**16 - 1)]
    hubs[:] = hubs[np.argsort(-degrees[hubs], kind="stable")]
    return order
