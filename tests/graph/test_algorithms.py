"""Each algorithm agrees with SciPy or NetworkX, on graphs that take all the engine's paths."""

import dataclasses
import functools

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from hpcsim_graph import algorithms
from hpcsim_graph.adjacency import Adjacency
from hpcsim_graph.algorithms import Graph
from hpcsim_graph.rmat import rmat
from scipy.sparse import csgraph

import hpcsim
from hpcsim.kernels.team.reading import Group, Known, read_team
from hpcsim.sparse.network import rules, triangles
from hpcsim.steps import team


def drawn(vertices, sources, targets, directed=False):
    weights = np.random.default_rng(0).integers(0, 64, len(sources)).astype(np.float32) / 4
    ends = (np.array(each, int) for each in (sources, targets))
    return Adjacency.from_edges(vertices, *ends, weights, directed=directed)


def lattice(side):
    at = np.arange(side * side).reshape(side, side)
    return drawn(side**2, [*at[1:].flat, *at[:, 1:].flat], [*at[:-1].flat, *at[:, :-1].flat])


def islands():
    """A wheel, a clique, a path and some vertices with no edge, in scrambled order."""
    rim, (left, right) = np.arange(1, 1500), np.triu_indices(70, 1)
    sources = np.concatenate([0 * rim, rim, 3000 + left, np.arange(3100, 3400)])
    targets = np.concatenate([rim, rim % 1499 + 1, 3000 + right, np.arange(3101, 3401)])
    names = np.random.default_rng(1).permutation(3500)
    return drawn(3500, names[sources], names[targets])


GRAPHS = {
    "rmat": lambda: rmat(11),
    "directed": lambda: rmat(11, directed=True),
    "lattice": lambda: lattice(30),
    "islands": islands,
    "one edge": lambda: drawn(2, [1], [0], directed=True),
    "no edge": lambda: drawn(1, [], []),
}


@functools.cache
def prepared(name, context):
    adjacency = GRAPHS[name]()
    return adjacency, Graph(None if context.rank else adjacency, context)


@pytest.fixture(params=GRAPHS)
def case(request, context):
    return prepared(request.param, context)


def matrix_of(adjacency):
    parts = adjacency.weights.astype(float), adjacency.targets, adjacency.starts
    return scipy.sparse.csr_array(parts, (adjacency.vertices,) * 2)


def pattern_of(adjacency):
    edges = matrix_of(adjacency)
    edges.data[:] = 1
    return edges


def simple(adjacency):
    return pattern_of(adjacency).maximum(pattern_of(adjacency).T)


def assert_gathers(field, expected, **tolerance):
    if (found := field.gather()) is not None:
        np.testing.assert_allclose(found, expected, **{"rtol": 0} | tolerance)


def sources_of(adjacency):
    return int(np.diff(adjacency.starts).argmax()), adjacency.vertices - 1


@pytest.mark.mpi
def test_bfs_counts_the_fewest_hops(case):
    adjacency, graph = case
    for source in sources_of(adjacency):
        hops = csgraph.dijkstra(matrix_of(adjacency), indices=source, unweighted=True)
        assert_gathers(algorithms.bfs(graph, source), hops.clip(max=algorithms.UNREACHED))


@pytest.mark.mpi
def test_sssp_finds_the_lightest_paths(case):
    adjacency, graph = case
    for source in sources_of(adjacency):
        distances = csgraph.dijkstra(matrix_of(adjacency), indices=source)
        assert_gathers(algorithms.sssp(graph, source), distances)


@pytest.mark.mpi
def test_pagerank_reaches_the_stationary_scores(case):
    adjacency, graph = case
    ranks = algorithms.pagerank(graph, tolerance=1e-8)
    peer = nx.from_scipy_sparse_array(pattern_of(adjacency), create_using=nx.DiGraph)
    assert_gathers(ranks.scores, [*nx.pagerank(peer, tol=1e-14, max_iter=300).values()], rtol=1e-4)
    assert algorithms.pagerank(graph, tolerance=1e-3).iterations < 48


@pytest.mark.mpi
def test_pagerank_makes_the_iterations_that_are_asked_for(context):
    adjacency, graph = prepared("directed", context)
    edges, degrees = pattern_of(adjacency), np.diff(adjacency.starts)
    scores = np.full(adjacency.vertices, 1 / adjacency.vertices)
    for count in range(4):
        ranks = algorithms.pagerank(graph, 0.7, count)
        assert ranks.iterations == count
        assert_gathers(ranks.scores, scores, rtol=1e-5)
        spread = (0.3 + 0.7 * scores[degrees == 0].sum()) / adjacency.vertices
        scores = spread + 0.7 * (edges.T @ (scores / degrees.clip(1)))


@pytest.mark.mpi
def test_components_are_named_by_their_least_vertex(case):
    adjacency, graph = case
    _, groups = csgraph.connected_components(matrix_of(adjacency), directed=False)
    assert_gathers(algorithms.components(graph), np.unique(groups, return_index=True)[1][groups])


@pytest.mark.mpi
def test_triangles_are_counted_at_each_vertex(case):
    adjacency, graph = case
    edges = simple(adjacency)
    assert_gathers(algorithms.triangles(graph), (edges @ edges * edges).sum(axis=1) / 2)


@pytest.mark.mpi
def test_kcore_gives_the_core_numbers(case):
    adjacency, graph = case
    assert_gathers(
        algorithms.kcore(graph),
        [*nx.core_number(nx.from_scipy_sparse_array(simple(adjacency))).values()],
    )


def test_the_score_of_a_hub_of_millions_keeps_its_digits(context):
    leaves = np.arange(1, 3_000_001, dtype=np.int32)
    starts = np.append(0, len(leaves) + np.arange(len(leaves) + 1))
    star = Graph(Adjacency(starts, np.append(leaves, 0 * leaves), None, directed=False))
    hub = even = 1 / star.vertices
    for _ in range(20):
        hub = 0.15 * even + 0.85 * (1 - hub)
    assert algorithms.pagerank(star, iterations=20).scores.gather()[0] == pytest.approx(hub, 4e-5)


def test_hubs_outside_the_largest_component_join_all_their_edges(context):
    """Each leaf's first two edges lead to a pair of its own, so only a hub's row joins them."""
    leaves = 4 + 3 * np.arange(3000)
    hubs = np.arange(3000) % 4
    sources, targets = [*leaves, *leaves, *hubs], [*leaves + 1, *leaves + 2, *leaves]
    graph = Graph(drawn(9004, sources, targets, directed=True))
    assert_gathers(algorithms.components(graph), [0, 1, 2, 3, *hubs.repeat(3)])


def test_lists_have_room_for_any_algorithm_after_any_other(context):
    clique = Graph(drawn(1100, *np.triu_indices(1100, 1)))
    assert_gathers(algorithms.pagerank(clique).scores, 1 / 1100, rtol=1e-4)
    assert_gathers(algorithms.kcore(clique), 1099)


@pytest.mark.parametrize("weight", [np.float32(2.0**126), np.float64(5e-324)])
def test_sssp_takes_the_most_extreme_weights(weight):
    graph = Graph(Adjacency.from_edges(3, [0, 1, 0], [1, 2, 2], np.array([1, 1, 3], "i1") * weight))
    assert_gathers(algorithms.sssp(graph, 0), [0, weight, 2 * weight])


@pytest.mark.mpi
def test_the_networks_of_one_graph_share_one_cap(context, monkeypatch):
    monkeypatch.setattr(context.device, "stands_for", "gpu")
    adjacency, edges = GRAPHS["directed"](), simple(GRAPHS["directed"]())
    cap = 120 * adjacency.vertices + 4 * adjacency.edges
    graph = Graph(adjacency, context, cap)
    hops = algorithms.bfs(graph, 5).gather()
    assert_gathers(algorithms.triangles(graph), (edges @ edges * edges).sum(axis=1) / 2)
    networks = {graph.network, graph.undirected, graph.undirected.whole()}
    rows = {id(r): r for each in networks for r in (*each.inner, *(each.outer or ()))}.values()
    held = sum(r.starts.nbytes + len(r.ends) * r.entry_bytes for r in rows)
    assert cap / 2 < held + 28 * sum(each.held for each in networks) <= cap
    assert_gathers(algorithms.bfs(graph, 5), hops)


def test_what_has_no_answer_is_refused():
    graph = Graph(Adjacency.from_edges(3, [0, 1], [1, 2], [1.0, -2.0]))
    with pytest.raises(hpcsim.InputError, match="one is -2"):
        algorithms.sssp(graph, 0)
    for source in (-1, 3, 0.5):
        with pytest.raises(hpcsim.InputError, match="not among the graph's 3 vertices"):
            algorithms.bfs(graph, source)
    with pytest.raises(hpcsim.InputError, match="damping"):
        algorithms.pagerank(graph, 1.0)


@hpcsim.range_kernel
def join_around(vertex, targets, vertices, reach):
    for number in range(2 * reach):
        other = vertex - reach + number + (number >= reach)
        targets[2 * reach * vertex + number] = other & (vertices - 1)


@pytest.mark.long
def test_more_entries_than_32_bits_count(context):
    """A ring, with each vertex joined to those within a reach. It takes 18 GB on the host."""
    vertices, reach = 2**21, 520
    if hpcsim.host_memory() < 40e9:
        pytest.skip("the host has less than 40 GB")
    targets = np.empty(2 * reach * vertices, np.int32)
    hpcsim.run_on_host(join_around, vertices, targets, vertices, reach)
    graph = Graph(Adjacency(2 * reach * np.arange(vertices + 1), targets, None, directed=False))
    assert graph.network.entries > 2**31
    apart = np.minimum(np.arange(vertices), vertices - np.arange(vertices))
    assert_gathers(algorithms.bfs(graph, 0), -(-apart // reach))
    assert_gathers(algorithms.pagerank(graph, iterations=2).scores, 1 / vertices, rtol=1e-4)
    assert_gathers(algorithms.components(graph), 0)
    assert_gathers(algorithms.kcore(graph), 2 * reach)


def for_a_gpu(of):
    """The types of a team kernel's arguments, with what a GPU would have compiled in."""
    if isinstance(of, Group):
        return Group(tuple(map(for_a_gpu, of.items)), of.named)
    value = getattr(of, "value", None)
    if isinstance(value, rules.Rules):
        return Known(dataclasses.replace(value, tuning=rules.tuning_for("gpu", value.dense, True)))
    swaps = {team.Team(): team.GPU_TEAM, triangles.TUNINGS["cpu"]: triangles.TUNINGS["gpu"]}
    return Known(swaps.get(value, value)) if isinstance(of, Known) else of


def test_each_algorithm_gets_through_nvrtc(monkeypatch):
    nvrtc, cubins = pytest.importorskip("hpcsim.devices.nvrtc"), []
    graph = Graph(rmat(6), hpcsim.host_context())

    def read_twice(function, types, real, device):
        program, _ = read_team(function, for_a_gpu(types), real, "gpu")
        cubins.append(nvrtc.compile_cuda(team.emit_cuda_team(program, 1024, 1), "90"))
        return read_team(function, types, real, device)

    monkeypatch.setattr(team, "_compiled", {})
    monkeypatch.setattr(team, "read_team", read_twice)
    algorithms.bfs(graph, 0), algorithms.sssp(graph, 0), algorithms.pagerank(graph)
    algorithms.components(graph), algorithms.triangles(graph), algorithms.kcore(graph)
    assert len(set(cubins)) == 6
