"""Lists of edges become simple graphs in compressed rows, and RMAT draws the graphs it should."""

import numpy as np
import pytest
from hpcsim_graph import adjacency
from hpcsim_graph.adjacency import Adjacency
from hpcsim_graph.rmat import rmat

import hpcsim


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("vertices", "count"), [(0, 0), (4, 0), (1, 5), (3, 500), (60, 900)])
def test_rows_are_sorted_and_keep_the_least_weight(
    monkeypatch, vertices, count, weighted, directed
):
    monkeypatch.setattr(adjacency, "PIECE", 64)
    random = np.random.default_rng(count)
    sources, targets = random.integers(0, max(vertices, 1), (2, count))
    weights = random.normal(size=count)
    least = {}
    for source, target, weight in zip(sources, targets, weights):
        for pair in [(source, target)] if directed else [(source, target), (target, source)]:
            if source != target:
                least[pair] = min(weight, least.get(pair, np.inf))

    graph = Adjacency.from_edges(
        vertices, sources, targets, weights if weighted else None, directed=directed
    )

    rows = np.repeat(np.arange(vertices), np.diff(graph.starts))
    assert list(zip(rows, graph.targets)) == sorted(least)
    assert graph.edges == len(least) // (1 if directed else 2)
    if weighted:
        assert graph.weights.tolist() == [least[pair] for pair in sorted(least)]


@pytest.mark.parametrize("ends", [([0], [3]), ([-1], [0]), ([0.5], [1]), ([0, 1], [1])])
def test_ends_that_are_no_vertices_are_refused(ends):
    with pytest.raises(hpcsim.InputError, match="edges"):
        Adjacency.from_edges(3, *ends)


def test_rmat_follows_its_seed():
    first, again, other = rmat(8, seed=3), rmat(8, seed=3, weighted=False), rmat(8, seed=4)
    assert np.array_equal(first.targets, again.targets)
    assert not np.array_equal(first.starts, other.starts)
    assert set(first.weights) == set(range(1, 65))


def test_rmat_has_as_many_distinct_edges_as_its_probabilities_give():
    scale, chances = 10, np.ones((1, 1))
    for _ in range(scale):
        chances = np.kron(chances, [[0.57, 0.19], [0.19, 0.05]])
    np.fill_diagonal(chances, 0)
    present = 1 - (1 - chances) ** (16 << scale)
    graph = rmat(scale, directed=True)
    assert graph.edges == pytest.approx(present.sum(), rel=0.02)
    assert np.diff(graph.starts).max() == pytest.approx(present[0].sum(), rel=0.1)
    assert np.diff(graph.starts).argmax() != 0
