"""A graph that is ready for any algorithm, on all ranks and their devices."""

import functools
from dataclasses import dataclass

import numpy as np

import hpcsim
from hpcsim_graph.adjacency import Adjacency

_SAMPLED_WEIGHTS = 4096


@dataclass(frozen=True)
class Weights:
    """What a search needs to know of them."""

    least: float = 1.0
    usual: float = 1.0
    """The median of some that are positive and finite."""
    double: bool = False


class Graph:
    """Collective. Only rank 0's adjacency is used.

    The edges that do not fit within `gpu_memory_bytes`, or else in the GPU, stay on the host.
    """

    def __init__(
        self,
        adjacency: Adjacency | None,
        context: hpcsim.Context | None = None,
        gpu_memory_bytes: int | None = None,
    ) -> None:
        self.context = context or hpcsim.default_context()
        self._gpu_memory_bytes = gpu_memory_bytes
        self.vertices, self.edges, self.directed, self.weights = self.context.once(
            _facts, adjacency
        )
        self.network = self._share(adjacency, self.directed)
        self._directed = adjacency if self.directed and not self.context.rank else None

    @functools.cached_property
    def undirected(self) -> hpcsim.Network:
        """Collective when first asked for. An edge joins its ends, whichever way it runs."""
        if not self.directed:
            return self.network
        given, self._directed = self._directed, None
        if given:
            sources = np.repeat(np.arange(given.vertices, dtype=np.int32), np.diff(given.starts))
            given = Adjacency.from_edges(given.vertices, sources, given.targets)
        return self._share(given, directed=False, beside=self.network)

    def _share(
        self, given: Adjacency | None, directed: bool, beside: hpcsim.Network | None = None
    ) -> hpcsim.Network:
        return hpcsim.Network(
            *((given.starts, given.targets, given.weights) if given else (None, None, None)),
            symmetric=not directed,
            gpu_memory_bytes=self._gpu_memory_bytes,
            context=self.context,
            beside=beside,
        )


def _facts(adjacency: Adjacency | None) -> tuple[int, int, bool, Weights]:
    if not isinstance(adjacency, Adjacency):
        raise hpcsim.InputError(
            f"a Graph is made from an Adjacency, not {type(adjacency).__name__}"
        )
    weights, given = Weights(), adjacency.weights
    if given is not None and given.size:
        sample = given[:: 1 + given.size // _SAMPLED_WEIGHTS]
        sample = sample[np.isfinite(sample) & (sample > 0)]
        usual = float(np.sort(sample)[sample.size // 2]) if sample.size else 1.0
        weights = Weights(float(given.min()), usual, given.dtype == np.float64)
    return adjacency.vertices, adjacency.edges, adjacency.directed, weights
