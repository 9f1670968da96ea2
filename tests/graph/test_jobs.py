"""The jobs and the Python interface answer by the vertices' own names, on any ranks."""

import csv
import json
import os
import re
from pathlib import Path

import hpcsim_graph
import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hpcsim_graph.jobs import analyses

import hpcsim
from hpcsim.jobs.schema import settings_of

PAGE = Path(__file__).parents[2] / "docs" / "graph.md"


def published(name):
    """The rows of a table among the reference data, as parameters."""
    path = Path(os.environ.get("HPCSIM_REFERENCE_DATA", "none"), "graph", name)
    rows = csv.DictReader(path.read_text().splitlines()) if path.exists() else []
    return [pytest.param(row, id=row.get("file") or row["expected"]) for row in rows]


@pytest.fixture
def folder(context, tmp_path):
    return context.allgather(tmp_path)[0]


@pytest.fixture
def run(context, folder):
    """Gives the results, and the text of each vertex's value."""

    def run(job, **keys):
        case, output = {"job": f"graph.{job}", **keys}, folder / "run"
        summary = hpcsim.run(case, output=output, overwrite=True, quiet=True, context=context)
        table = context.once((output / "vertices.csv").read_text)
        return summary["results"], dict(list(csv.reader(table.splitlines()))[1:])

    return run


@pytest.fixture
def club(context, folder):
    """The karate club and a pair apart, under names that only look like numbers, and its file."""
    graph = nx.relabel_nodes(nx.karate_club_graph(), "{:03}".format)
    graph.add_edge("NA", "nan", weight=0.5)
    rows = "".join(f"{a},{b},{weight}\n" for a, b, weight in graph.edges(data="weight"))
    context.once((folder / "club.csv").write_text, f"from,to,weight\n{rows}")
    return graph, {"graph": folder / "club.csv", "text_names": True}


def as_numbers(table):
    return {name: float(value) for name, value in table.items()}


@pytest.mark.mpi
def test_searches_agree_with_networkx(run, club):
    graph, file = club
    results, table = run("bfs", source="016", **file)
    assert results == {"vertices": 36, "edges": 79, "depth": 5, "reached": 34}
    assert as_numbers(table) == {**nx.shortest_path_length(graph, "016"), "NA": -1, "nan": -1}
    results, table = run("sssp", source="016", **file)
    lengths = nx.shortest_path_length(graph, "016", weight="weight")
    assert (results["depth"], results["reached"]) == (max(lengths.values()), 34)
    assert as_numbers(table) == {**lengths, "NA": np.inf, "nan": np.inf}


@pytest.mark.mpi
def test_whole_distances_are_exact_past_single_precision(run, context, folder):
    context.once((folder / "road").write_text, f"1 2 {2**24}\n2 3 1\n3 4 1\n5 6 1\n")
    exact = [0, 2**24, 2**24 + 1, 2**24 + 2, np.inf, np.inf]
    results, table = run("sssp", graph=folder / "road", source=1)
    assert results["depth"] == 2**24 + 2 and list(as_numbers(table).values()) == exact
    found = hpcsim_graph.load(folder / "road").sssp(1)
    assert found is None or found.tolist() == exact


@pytest.mark.mpi
def test_ranks_and_counts_agree_with_networkx(run, club):
    graph, file = club
    results, table = run("pagerank", **file)
    scores = nx.pagerank(graph, weight=None, tol=1e-12, max_iter=500)
    assert as_numbers(table) == pytest.approx(scores, rel=1e-4)
    assert (results["top_vertex"], results["top_score"]) == (
        "033",
        pytest.approx(scores["033"], 1e-4),
    )
    results, table = run("components", **file)
    assert (results["components"], results["largest_component"]) == (2, 34)
    assert table == {name: min(part) for part in nx.connected_components(graph) for name in part}
    results, table = run("triangles", **file)
    assert (results["triangles"], as_numbers(table)) == (45, nx.triangles(graph))
    results, table = run("kcore", **file)
    assert (results["max_core"], as_numbers(table)) == (4, nx.core_number(graph))


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("text", "source", "message"),
    [
        ("1 2 1\n2 3 1\n", 4, "no vertex 4 for a source"),
        ("1 2 1\n2 3 1\n", None, "source is missing"),
        ("1 2 1\n" * 300 + "2 3 -1\n", 1, "line 301 .*negative"),
        ("1 2 1\n" * 300 + "2\n", 1, "line 301 .*1 field"),
        ("%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 2\n", 1, "square"),
        (f"%%MatrixMarket matrix coordinate pattern general\n2 2 {10**18}\n1 2\n", 1, "cannot"),
    ],
    ids=["absent", "unset", "negative", "malformed", "oblong", "impossible"],
)
def test_every_rank_refuses_bad_input(run, context, folder, text, source, message):
    context.once((folder / "bad").write_text, text)
    with pytest.raises(hpcsim.InputError, match=message):
        run("sssp", graph=folder / "bad", **({"source": source} if source else {}))


@pytest.mark.mpi
@pytest.mark.parametrize("case", published("graphalytics/parameters.csv"))
def test_graphalytics_cases_pass(run, reference_data, case):
    home = reference_data / "graph" / "graphalytics"
    job = {"pr": "pagerank", "wcc": "components"}.get(case["algorithm"], case["algorithm"])
    keys = {key: json.loads(case[key]) for key in ("source", "damping", "iterations") if case[key]}
    directed = case["directed"] == "true"
    _, table = run(
        job, graph=home / case["input"], format=case["format"], directed=directed, **keys
    )
    expected = (home / case["expected"]).read_text().replace(str(2**63 - 1), "-1")
    expected = dict(line.split() for line in expected.splitlines())
    assert as_numbers(table) == pytest.approx(as_numbers(expected), rel=1e-4)


@pytest.mark.mpi
@pytest.mark.parametrize("row", published("answers.csv"))
def test_real_files_give_their_published_answers(run, reference_data, row):
    file = {"graph": reference_data / "graph" / row["file"]}
    if row["explicit_zeros"] == "dropped":
        file["zeros"] = "drop"
    found = run("bfs", source=row["bfs_source"], **file)[0]
    found = {f"bfs_{key}": value for key, value in found.items()}
    for job in ("components", "triangles", "kcore", "pagerank"):
        found |= run(job, **file)[0]
    counts = (
        "vertices",
        "edges",
        "components",
        "triangles",
        "max_core",
        "bfs_depth",
        "bfs_reached",
    )
    assert {key: found[key] for key in counts} == {key: int(row[key]) for key in counts}
    assert found["top_score"] == pytest.approx(float(row["pagerank_top_score"]), rel=1e-4)
    if row["pagerank_top_ties"] == "1":
        assert str(found["top_vertex"]) == row["pagerank_top_vertex"]


@pytest.mark.mpi
def test_networkx_graphs_keep_their_nodes_directions_and_least_weights(context):
    graph = nx.MultiDiGraph([((0, 1), "b", {"km": 5}), ((0, 1), "b", {"km": 2}), ("b", 7), (8, 7)])
    network = hpcsim_graph.load(None if context.rank else graph, weight="km")
    distances = network.by_name(network.sssp((0, 1)))
    assert distances == (None if context.rank else {(0, 1): 0, "b": 2, 7: 3, 8: np.inf})
    network = hpcsim_graph.load(graph, directed=False)
    hops, parts = network.by_name(network.bfs(8)), network.by_name(network.components())
    if context.rank == 0:
        assert hops == {8: 0, 7: 1, "b": 2, (0, 1): 3}
        assert parts == dict.fromkeys(graph, (0, 1))


@pytest.mark.mpi
def test_a_sparse_matrix_s_stored_zeros_are_edges_and_a_dense_one_s_are_not(context):
    matrix = scipy.sparse.coo_array(([0.0, 4.0, 1.5], ([0, 1, 1], [1, 2, 2])), (4, 4))
    stored = hpcsim_graph.load(matrix, directed=True).sssp(0)
    dense = hpcsim_graph.load(matrix.toarray()).bfs(2)
    if context.rank == 0:
        assert stored.tolist() == [0, 0, 1.5, np.inf] and dense.tolist() == [-1, 1, 0, -1]


def test_a_dense_array_s_zeros_are_edges_when_kept():
    matrix = np.array([[0, 0, 5], [9, 0, 2], [9, 9, 0]])
    assert hpcsim_graph.load(matrix, directed=True, zeros="keep").sssp(0).tolist() == [0, 0, 2]


def test_the_least_tolerance_gives_the_settled_scores():
    scores = hpcsim_graph.load(nx.cycle_graph(4)).pagerank(tolerance=5e-324)
    assert scores == pytest.approx([0.25] * 4)


@pytest.mark.parametrize(
    ("graph", "keys", "message"),
    [
        (scipy.sparse.eye_array(2), {"zeros": "keep"}, "pads with zeros"),
        (scipy.sparse.eye_array(2, 3), {}, "square"),
        (np.eye(2, dtype=complex), {}, "real"),
        (nx.Graph([(1, 2, {"weight": "far"})]), {}, "not a number"),
        (nx.Graph([(1, 2, {"km": 3})]), {"weight": "kn"}, "no edge has"),
        (nx.Graph([(1, 2)]), {"header": True}, "does not apply"),
        ("a.csv", {"weight": "km"}, "columns="),
        ([(1, 2)], {}, "not a list"),
        ("a.csv", {"heder": True}, "heder"),
    ],
)
def test_what_is_no_graph_is_refused(graph, keys, message):
    with pytest.raises(hpcsim.InputError, match=message):
        hpcsim_graph.load(graph, **keys)


@pytest.mark.mpi
def test_a_file_with_doubtful_weights_is_refused_only_for_shortest_paths(context, folder):
    context.once((folder / "roads.csv").write_text, "from,to,lanes,km\n1,2,2,7\n2,3,4,1\n")
    network = hpcsim_graph.load(folder / "roads.csv")
    assert network.by_name(network.bfs(1)) == (None if context.rank else {1: 0, 2: 1, 3: 2})
    with pytest.raises(hpcsim.InputError, match="lanes or km"):
        network.sssp(1)


def test_the_command_takes_names_as_typed(command, tmp_path):
    (tmp_path / "g.csv").write_text("x,y\n1e3,true\ntrue,010\n")
    flags = "--graph g.csv --source 1e3 --header --directed --output out"
    done = command("graph", "bfs", *flags.split())
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out/vertices.csv").read_text() == "vertex,depth\n010,2\n1e3,0\ntrue,1\n"


@pytest.mark.mpi
def test_the_example_is_the_graph_that_the_job_rmat_writes(context, folder):
    options = {"quiet": True, "context": context}
    hpcsim.run({"job": "graph.rmat", "scale": 7, "seed": 5}, output=folder / "a", **options)
    found = hpcsim.run("pagerank", {"rmat": 7, "seed": 5}, output=folder / "b", **options)[
        "results"
    ]
    graph = nx.Graph(scipy.io.mmread(folder / "a" / "graph.mtx"))
    scores = nx.pagerank(graph, weight=None, tol=1e-12)
    assert (found["edges"], found["top_vertex"]) == (len(graph.edges), max(scores, key=scores.get))


def test_the_manual_names_every_setting():
    models = (analyses.Bfs, analyses.Pagerank)
    keys = {key for model in models for key, _ in settings_of(model)}
    assert keys <= set(re.findall(r"--(\w+)", PAGE.read_text("utf-8")))
