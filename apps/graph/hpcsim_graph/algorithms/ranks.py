"""PageRank, as LDBC Graphalytics defines it: without weights, and with dangling scores spread."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import hpcsim
from hpcsim_graph.algorithms.graph import Graph


@dataclass(frozen=True)
class Ranks:
    scores: hpcsim.Field
    """They sum to 1."""
    iterations: int


def _rank(
    vertex: int,
    total: float,
    round_number: int,
    scores: Any,
    degrees: Any,
    dangling: hpcsim.Sum,
    change: hpcsim.Sum,
    damping: float,
    even: float,
) -> float:
    degree, score = degrees[vertex], even
    if round_number:
        score = (1 - damping) * even + damping * (total + dangling.value * even)
    change.add(abs(score - scores[vertex]))
    scores[vertex] = score
    dangling.add(0.0 if degree else score)
    return score / degree if degree else 0.0


def _has_settled(change: hpcsim.Sum, tolerance: float) -> bool:
    return change.value < tolerance


_POWER_ITERATION = hpcsim.VertexProgram(combine="sum", apply=_rank, until=_has_settled, dense=True)


def pagerank(
    graph: Graph, damping: float = 0.85, iterations: int | None = None, tolerance: float = 1e-6
) -> Ranks:
    """So many iterations, or else until the scores change by less than `tolerance` in all."""
    if not 0 <= damping < 1:
        raise hpcsim.InputError(f"the damping must be at least 0 and less than 1, not {damping}")
    if not 0 < tolerance < math.inf:
        raise hpcsim.InputError(f"the tolerance must be positive, not {tolerance}")
    if iterations is not None and not (isinstance(iterations, Integral) and iterations >= 0):
        raise hpcsim.InputError(f"the iterations must be a count, not {iterations!r}")
    # The change shrinks by the damping each time. What is left after so many is rounding.
    enough = 1 + math.ceil(math.log(tolerance, damping) - math.log(2, damping)) if damping else 1
    network, context = graph.network, graph.context
    scores = network.field()
    count = _POWER_ITERATION(
        network,
        network.field(),
        rounds=max(1, enough) if iterations is None else iterations,
        scores=scores,
        degrees=network.degrees,
        dangling=hpcsim.Sum(context),
        change=hpcsim.Sum(context),
        damping=float(damping),
        even=1 / max(1, graph.vertices),
        tolerance=float(tolerance) if iterations is None else 0.0,
    )
    return Ranks(scores, count)
