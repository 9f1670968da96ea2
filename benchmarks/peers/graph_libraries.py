"""The graph algorithms in other libraries, for `graph.py`.

Each function gives, by algorithm, a call to time and a test of its answer against hpcsim's.
PageRank's call gives the iterations that it made.
"""

import numpy as np

ITERATIONS = 20


def _edges(adjacency):
    sources = np.repeat(np.arange(adjacency.vertices), np.diff(adjacency.starts))
    once = sources < adjacency.targets
    return sources[once], adjacency.targets[once].astype(np.int64), adjacency.weights[once]


def _same_where_reached(theirs, ours):
    return np.array_equal(np.minimum(theirs, 2**30), np.minimum(ours, 2**30))


def _unchecked(theirs, ours):
    return True


def with_networkit(adjacency, source, threads):
    import networkit as nk

    nk.setNumberOfThreads(threads)
    sources, targets, weights = _edges(adjacency)
    graph = nk.GraphFromCoo((weights.astype(float), (sources, targets)), adjacency.vertices, True)
    plain = nk.graphtools.toUnweighted(graph)
    plain.indexEdges()

    def pagerank():
        ranks = nk.centrality.PageRank(plain, tol=0)
        ranks.maxIterations = ITERATIONS
        return ranks.run().numberOfIterations()

    def distances(theirs, ours):
        return _same_where_reached(theirs.getDistances(), ours)

    return {
        "bfs": (lambda: nk.distance.BFS(plain, source, False).run(), distances),
        "sssp": (lambda: nk.distance.Dijkstra(graph, source, False).run(), distances),
        "pagerank": (pagerank, _unchecked),
        "kcore": (
            lambda: nk.centrality.CoreDecomposition(plain).run(),
            lambda theirs, ours: np.array_equal(theirs.scores(), ours),
        ),
        "components": (
            lambda: nk.components.ParallelConnectedComponents(plain).run(),
            lambda theirs, ours: theirs.numberOfComponents() == len(np.unique(ours)),
        ),
        "triangles": (
            lambda: nk.sparsification.TriangleEdgeScore(plain).run(),
            lambda theirs, ours: sum(theirs.scores()) == ours.sum(),
        ),
    }


def with_igraph(adjacency, source, threads):
    """It has no PageRank of a fixed number of iterations. Its triangles are a total alone."""
    import igraph

    sources, targets, weights = _edges(adjacency)
    graph = igraph.Graph(adjacency.vertices, np.column_stack([sources, targets]))
    graph.es["weight"] = weights.tolist()
    degrees = np.diff(adjacency.starts)
    return {
        "bfs": (lambda: graph.distances(source)[0], _same_where_reached),
        "sssp": (lambda: graph.distances(source, weights="weight")[0], _same_where_reached),
        "kcore": (graph.coreness, np.array_equal),
        "components": (
            graph.connected_components,
            lambda theirs, ours: len(theirs) == len(np.unique(ours)),
        ),
        "triangles": (
            lambda: graph.transitivity_undirected("zero"),
            lambda theirs, ours: np.isclose(
                theirs * (degrees * (degrees - 1) / 2).sum(), ours.sum()
            ),
        ),
    }


def with_graphblas(adjacency, source, threads):
    """The usual formulations, in single precision. Its triangles are a total alone."""
    import graphblas as gb
    from graphblas import binary, monoid, semiring

    gb.ss.config["nthreads"], count = threads, adjacency.vertices
    matrix = gb.Matrix.from_csr(adjacency.starts, adjacency.targets, adjacency.weights, ncols=count)
    pattern = gb.unary.one[bool](matrix).new()
    degrees = np.diff(adjacency.starts)
    order = np.argsort(-degrees, kind="stable")
    by_degree = pattern[order, order].new()

    def bfs():
        hops, front, depth = gb.Vector("int32", count), gb.Vector(bool, count), 0
        front[source] = True
        while front.nvals:
            hops(front.S)[:] = depth
            pulls = front.nvals > count // 50
            product = pattern.mxv if pulls else lambda vector, ring: vector.vxm(pattern, ring)
            front(~hops.S, replace=True) << product(front, semiring.any_pair[bool])
            depth += 1
        return hops

    def sssp():
        distances = gb.Vector.from_dense(np.full(count, np.inf, np.float32))
        front = gb.Vector.from_coo([source], [0], "float32", size=count)
        while front.nvals:
            distances(binary.min) << front
            found = front.vxm(matrix, semiring.min_plus).new()
            front = found.dup(mask=binary.lt(found & distances).new().V)
        return distances

    def pagerank():
        shares = gb.Vector.from_dense((0.85 / degrees.clip(1)).astype(np.float32))
        scores = gb.Vector.from_dense(np.full(count, 1 / count, np.float32))
        for _ in range(ITERATIONS):
            sent = (scores * shares).new()
            scores[:] = 0.15 / count
            scores(binary.plus) << pattern.mxv(sent, semiring.plus_second["float32"])
        scores.wait()
        return ITERATIONS

    def triangles():
        lower = gb.select.tril(by_degree, -1).new()
        closed = lower.mxm(lower.T, semiring.plus_pair["int64"]).new(mask=lower.S)
        return closed.reduce_scalar(monoid.plus, allow_empty=False).value

    def distances(theirs, ours):
        return _same_where_reached(theirs.to_dense(2**30), ours)

    return {
        "bfs": (bfs, distances),
        "pagerank": (pagerank, _unchecked),
        "triangles": (triangles, lambda theirs, ours: 3 * theirs == ours.sum()),
        "sssp": (sssp, distances),
    }
