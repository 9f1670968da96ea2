"""The graph algorithms: `python graph.py DEVICE [GRAPH...] [--peers NAME,...] [--cap SHARE]`.

A graph is `rmat:SCALE`, `grid:SIDE` or `nearby:SCALE`. All are undirected, with weights from 1 to
64, and searches start at a vertex of highest degree. A time is the median of warm calls from
Python, until the answer is complete on the device. PageRank's is for one of 20 iterations.
"""

import argparse
import dataclasses
import functools
import statistics
import time

import numpy as np
from hpcsim_graph import algorithms
from hpcsim_graph.adjacency import Adjacency
from hpcsim_graph.rmat import rmat

import hpcsim

ITERATIONS = 20

# Milliseconds on an H100: the faster of v2.1.0 and 01f125c8, with the best load balancer tried.
GUNROCK = {
    "rmat:21": {"bfs": 2.56, "sssp": 7.30, "pagerank": 1.43, "triangles": 1241, "kcore": 514},
    "grid:2048": {"bfs": 228, "sssp": 353, "pagerank": 0.43, "triangles": 0.64, "kcore": 226},
}


def weighted(vertices, sources, targets):
    weights = np.random.default_rng(0).integers(1, 65, len(sources)).astype(np.float32)
    return Adjacency.from_edges(vertices, sources, targets, weights)


def grid(side):
    at = np.arange(side * side).reshape(side, side)
    sources = np.concatenate([at[1:].ravel(), at[:, 1:].ravel()])
    return weighted(side**2, sources, np.concatenate([at[:-1].ravel(), at[:, :-1].ravel()]))


def nearby(scale):
    """Random points in a square, in no order. Each is joined to some 13 that are near it."""
    from scipy.spatial import KDTree

    points = np.random.default_rng(1).random((1 << scale, 2))
    pairs = KDTree(points).query_pairs((13 / np.pi / len(points)) ** 0.5, output_type="ndarray")
    return weighted(len(points), *pairs.T)


def make(name):
    kind, size = name.split(":")
    return {"rmat": rmat, "grid": grid, "nearby": nearby}[kind](int(size))


def calls(graph, source):
    return {
        "bfs": functools.partial(algorithms.bfs, graph, source),
        "sssp": functools.partial(algorithms.sssp, graph, source),
        "pagerank": lambda: algorithms.pagerank(graph, iterations=ITERATIONS).scores,
        "triangles": functools.partial(algorithms.triangles, graph),
        "kcore": functools.partial(algorithms.kcore, graph),
        "components": functools.partial(algorithms.components, graph),
    }


def timed(name, call, wait=lambda: None, seconds=0.3):
    """Milliseconds, and the answer. The first call counts only if there is no time for another."""
    times = []
    while len(times) < 2 or (len(times) < 10 and sum(times[1:]) < seconds):
        wait()
        start = time.perf_counter()
        answer = call()
        wait()
        times.append(time.perf_counter() - start)
        if not seconds and times[0] > 0.3:
            break
    each = 1e3 * statistics.median(times[1:] or times)
    return each / (ITERATIONS if name == "pagerank" else 1), answer


def measure(name, context, options):
    """Gives the ratios to Gunrock."""
    if options.cap:
        return measure_capped(name, context, options.cap)
    adjacency = None if context.rank else make(name)
    source = context.once(lambda: int(np.diff(adjacency.starts).argmax()))
    milliseconds, graph = timed("", lambda: algorithms.Graph(adjacency, context), seconds=0)
    say = functools.partial(print, flush=True) if context.rank == 0 else lambda _: None
    say(f"{name}: {graph.edges:,} edges, prepared in {milliseconds / 1e3:.2f} s")
    own, answers, ratios = {}, {}, []
    for algorithm, call in calls(graph, source).items():
        seconds = 0.3 if context.size == 1 else 1e-9  # All ranks must make as many calls.
        own[algorithm], answer = timed(algorithm, call, context.synchronize, seconds)
        answers[algorithm], line = answer.gather(), f"  {algorithm:11}{own[algorithm]:10.3f} ms"
        if context.device.asynchronous and algorithm in GUNROCK.get(name, {}):
            ratios.append(GUNROCK[name][algorithm] / own[algorithm])
            line += f"{ratios[-1]:7.1f} times Gunrock"
        say(line)
    for peer in options.peers.split(",") if options.peers else ():
        from peers import graph_libraries

        theirs = getattr(graph_libraries, f"with_{peer}")(adjacency, source, context.threads)
        for algorithm, (call, agrees) in theirs.items():
            milliseconds, answer = timed(algorithm, call, seconds=0)
            if algorithm == "pagerank":
                milliseconds *= ITERATIONS / answer
            verdict = "" if agrees(answer, answers[algorithm]) else ", and DIFFERS"
            ratio = milliseconds / own[algorithm]
            say(f"  {peer} {algorithm:11}{milliseconds:10.1f} ms, {ratio:.1f} times ours{verdict}")
    return ratios


def measure_capped(name, context, share):
    """PageRank without weights, when the GPU may hold only a share of the graph's bytes."""
    adjacency = dataclasses.replace(make(name), weights=None)
    cap = int(share * (adjacency.starts.nbytes + adjacency.targets.nbytes))
    found = []
    for where, most in ((context, cap), (hpcsim.Context("cpu"), None)):
        graph = algorithms.Graph(adjacency, where, most)
        milliseconds, scores = timed("pagerank", calls(graph, 0)["pagerank"], where.synchronize)
        found.append(scores.gather())
        held = f"{graph.network.gpu_share:.0%} of the edges in {cap / 1e6:.0f} MB"
        print(f"{name}, {held if most else 'CPU alone'}: {milliseconds:.2f} ms", flush=True)
    print(f"  the scores differ by at most {np.abs(found[0] / found[1] - 1).max():.1e}, relative")
    return []


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    parser.add_argument("graphs", nargs="*", default=list(GUNROCK))
    parser.add_argument("--peers", help="of networkit, igraph and graphblas")
    parser.add_argument("--cap", type=float, help="the share of the graph that the GPU may hold")
    options = parser.parse_args()
    context = hpcsim.Context(options.device)
    ratios = [each for name in options.graphs for each in measure(name, context, options)]
    if ratios and context.rank == 0:
        print(f"{statistics.geometric_mean(ratios):.1f} times Gunrock in the geometric mean")
