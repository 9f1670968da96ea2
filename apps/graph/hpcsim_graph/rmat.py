"""Seeded RMAT graphs (Chakrabarti, Zhan and Faloutsos 2004), with Graph500's probabilities."""

from typing import Any

import numpy as np

import hpcsim
from hpcsim_graph.adjacency import Adjacency

PROBABILITIES = (0.57, 0.19, 0.19, 0.05)
LARGEST_SCALE = 30
HEAVIEST = 64

_DRAWS = 32
"""Set aside for each edge: one for each level, and one for its weight."""


def rmat(
    scale: int,
    edge_factor: int = 16,
    seed: int = 1,
    *,
    directed: bool = False,
    weighted: bool = True,
    probabilities: tuple[float, float, float, float] = PROBABILITIES,
) -> Adjacency:
    """2**scale vertices in scrambled order, and `edge_factor` edges drawn for each.

    Weights are whole numbers from 1 to 64. Neither they nor the edges depend on the threads.
    """
    if not 0 <= scale <= LARGEST_SCALE:
        raise hpcsim.InputError(f"the scale must be from 0 to {LARGEST_SCALE}, not {scale}")
    if edge_factor < 1 or seed < 0:
        raise hpcsim.InputError("the edge factor must be positive, and the seed not negative")
    if len(probabilities) != 4 or min(probabilities) < 0 or not abs(sum(probabilities) - 1) < 1e-6:
        raise hpcsim.InputError(f"RMAT needs four probabilities that sum to 1: {probabilities}")
    count = edge_factor << scale
    sources, targets = np.empty(count, np.int32), np.empty(count, np.int32)
    keys = tuple(int(key) >> 1 for key in np.random.SeedSequence(seed).generate_state(4, np.uint64))
    bounds = tuple(round(bound * 2**32) for bound in np.cumsum(probabilities[:3]))
    hpcsim.run_on_host(_draw_ends, count, sources, targets, scale, bounds, keys)
    weights = np.empty(count, np.float32) if weighted else None
    if weighted:
        hpcsim.run_on_host(_draw_weights, count, weights, keys[0])
    return Adjacency.from_edges(1 << scale, sources, targets, weights, directed=directed)


def _random(key: int, edge: int, draw: int) -> int:
    """The upper 32 bits of SplitMix64, without its last stir."""
    bits = hpcsim.random_bits(key, edge * _DRAWS + draw)
    return (bits >> 32 ^ int(bits < 0)) & (1 << 32) - 1


def _scrambled(vertex: int, scale: int, keys: tuple[int, ...]) -> int:
    """A permutation of the numbers of `scale` bits: each of its steps can be undone."""
    for key in keys:
        vertex = (vertex + (key >> 32)) * (key | 1) & (1 << scale) - 1
        vertex ^= vertex >> (scale // 2 + 1)
    return vertex


@hpcsim.range_kernel
def _draw_ends(edge: int, sources: Any, targets: Any, scale: int, bounds: Any, keys: Any) -> None:
    row, column = 0, 0
    for level in range(scale):
        draw = _random(keys[0], edge, level)
        quadrant = int(draw >= bounds[0]) + int(draw >= bounds[1]) + int(draw >= bounds[2])
        row, column = row << 1 | quadrant >> 1, column << 1 | quadrant & 1
    sources[edge] = _scrambled(row, scale, keys[1:])
    targets[edge] = _scrambled(column, scale, keys[1:])


@hpcsim.range_kernel
def _draw_weights(edge: int, weights: Any, key: int) -> None:
    weights[edge] = 1 + _random(key, edge, _DRAWS - 1) % HEAVIEST
