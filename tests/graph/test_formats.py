"""Files as programs and people write them give the right graph, or say why they cannot."""

import bz2
import csv
import gzip
import io
import lzma
import random

import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hpcsim_graph.formats import lines
from hpcsim_graph.formats.cells import Weighing
from hpcsim_graph.formats.files import open_graph
from hpcsim_graph.formats.reading import Reading
from hpcsim_graph.formats.writing import write_columns, write_matrix_market
from hpcsim_graph.named import Named
from hpcsim_graph.rmat import rmat

import hpcsim

MTX = "%%MatrixMarket matrix "
PATH = {(1, 2): 1, (2, 3): 1}
WEIGHTED = {(1, 2): 0.5, (2, 3): 4}
LETTERS = {("a", "b"): 1, ("b", "c"): 1}
TAGGED = {("#a", "b"): 1, ("b", "c"): 1}
THOUSANDS = {(1, 2): 1200, (2, 3): 12.5}
RING = "".join(f"{n} {n + 1}\n" for n in range(300))


@pytest.fixture
def read(tmp_path):
    """Gives the names, and each directed edge's weight."""

    def read(text, name="graph.txt", lengths=False, wanted=True, **keys):
        path = tmp_path / name
        if text is not None:
            path.write_bytes(text.encode() if isinstance(text, str) else text)
        edges = open_graph(path, Reading(directed=True, **keys), Weighing(wanted, lengths)).read()
        graph, names = Named.from_edges(edges, True).adjacency, edges.names
        sources = np.repeat(names, np.diff(graph.starts)).tolist()
        weights = np.ones(graph.edges) if graph.weights is None else graph.weights
        return names.tolist(), dict(zip(zip(sources, names[graph.targets].tolist()), weights))

    return read


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("# From\tTo\r\n1\t2\r\n\r\n2\t3", PATH),
        (b"\xef\xbb\xbf% caf\xe9\n 1  2 \r2\t3\t\r\x1a", PATH),
        ("1 2 # first\n\t# none\n2 3\n2 2\n", PATH),
        ("1.0,2\n2.000000000000000000e+00,3.\n", PATH),
        ("left right\n1 2\n2 3\n", PATH),
        ("source,target\n1,2\nsource,target\n2,3\n,\n", PATH),
        ("My graph,\n,\nFrom,To\n1,2\n2,3\n", PATH),
        ("1,2,\n2,3,\n", PATH),
        ("u,v,start,end\n1,2,7,8\n2,3,8,9\n", PATH),
        ("id,start,end,year\n7,1,2,1999\n8,2,3,2001\n", PATH),
        ("1 | 2\n2 | 3\n", PATH),
        ('"1"\t"2"\n"2"\t"3"\n', PATH),
        ("1 2 2020-01-01\n2 3 2020-01-02\n", PATH),
        (",0,1\n0,1,2\n1,2,3\n", PATH),
        ('"a" "b"\n"1" 1 2\n"2" 2 3\n', PATH),
        ("% asym posweighted\n% 3 3 3\n1 2\t.5 99\n2 3\t+4 98\n1 2\t7 97\n", WEIGHTED),
        ("1;2;0,5\n2;3;4\n", WEIGHTED),
        ("a;b;km\n1;2;0,5\n2;3;4,0\n", WEIGHTED),
        ("1\t2\t0,5\n2\t3\t4D0\n", WEIGHTED),
        ('Target,Source,Type,Id,Label,Weight\n2,1,D,0,"x, y",0.5\n3,2,D,1,,4\n', WEIGHTED),
        ("\tu\tv\tw\tnote\n0\t1\t2\t0.5\t\n1\t2\t3\t4\ta b\n", WEIGHTED),
        ("1 2 {'weight': np.float64(0.5), 'a': 1}\n2 3 {'a': 'b', 'weight': 4}\n", WEIGHTED),
        ("a b {}\nb c {}\n", LETTERS),
        ("a,b\nb,c\n", LETTERS),
        ('node1, node2\n"a", "b"\nb, c\n', LETTERS),
        ("x,y,count\na,b,1\nb,c,1\n", LETTERS),
        ("New York\tRio, RJ\nRio, RJ\tNA\n", {("New York", "Rio, RJ"): 1, ("Rio, RJ", "NA"): 1}),
        ("001 1\n1 01\n", {("001", "1"): 1, ("1", "01"): 1}),
        ("0x10 16\n0x10 -0\n", {("0x10", "16"): 1, ("0x10", "-0"): 1}),
        ("1 tea\n2 tea\n", {("1", "tea"): 1, ("2", "tea"): 1}),
        ("from,to\n99999,1e+05\n100000,1.2e+07\n", {(99999, 10**5): 1, (10**5, 12 * 10**6): 1}),
        ("weight,a,b\n.5,1,2\n4,2,3\n", WEIGHTED),
        ("id,friend,weight\n1,2,.5\n2,3,4\n", WEIGHTED),
        ("u,v,key,metres,road\n1,2,0,.5,A1\n2,3,0,4,A2\n", WEIGHTED),
        ("from,to,cost,weight\n1,2,9,.5\n2,3,9,4\n", WEIGHTED),
        ("from,to,edge_id\n1,2,7\n2,3,8\n", PATH),
        ("trip_id,from_station_id,to_station_id\n7,1,2\n8,2,3\n", PATH),
        ("timestamp,src_ip,dst_ip,bytes\n99,1,2,.5\n99,2,3,4\n", WEIGHTED),
        ("block_number,from_address,to_address\n9,a,b\n9,b,c\n", LETTERS),
        ("year,from_city,to_city,km\n2020,1,2,.5\n2020,2,3,4\n", WEIGHTED),
        ("to_city,from_city,km\n2,1,.5\n3,2,4\n", WEIGHTED),
        ("cityTo,cityFrom\nb,a\nc,b\n", LETTERS),
        ("start,end,from_stop,to_stop\n6,7,a,b\n8,9,b,c\n", LETTERS),
        ("starttime,endtime,start_p_id,start_p,end_p_id,end_p\n6,7,1,a,2,b\n", {(1, 2): 1}),
        ("u,v,valid_from,valid_to,source_type,target_type\na,b,6,7,x,y\nb,c,8,9,y,x\n", LETTERS),
        ("employee_id,manager_id,km\n1,2,.5\n2,3,4\n", WEIGHTED),
        (
            "src_a,dst_a\nsrc_b,dst_b\nsrc_b,dst_a\n",
            {(f"src_{s}", f"dst_{t}"): 1 for s, t in ("aa", "bb", "ba")},
        ),
        ('from,to\na,b\n"from","to"\nb,c\n', LETTERS),
        ("0,1,2\na,b,1\nb,c,1\n", LETTERS),
        ("0,1\na,b\nb,c\n", LETTERS),
        ("#FromNodeId ToNodeId\na b\nb c\n", LETTERS),
        ("#source,target\na,b\nb,c\n", LETTERS),
        ("#my graph\n1 2\n#2 9\n2 3\n", PATH),
        ("#Drug\tGene\nD1\tP1\nD1\tP2\n", {("D1", "P1"): 1, ("D1", "P2"): 1}),
        ("1 2 {'length': 0.5, 'lanes': 2}\n2 3 {'length': 4}\n", WEIGHTED),
        ("1,2,{'a': 1, 'weight': 0.5}\n2,3,{'weight': 4}\n", WEIGHTED),
        ("Le Mans\tPau\t{'weight': 4}\n", {("Le Mans", "Pau"): 4}),
        ("1;2;1.125\n2;3;0.5\n", {(1, 2): 1.125, (2, 3): 0.5}),
        ("1;2;1,125\n2;3;4\n", {(1, 2): 1.125, (2, 3): 4}),
        (f"{2**63 - 1} {-(2**63)}\n{2**53 + 1} 0", {(2**63 - 1, -(2**63)): 1, (2**53 + 1, 0): 1}),
        (f"{2**64} {2**64 + 1}\n", {(str(2**64), str(2**64 + 1)): 1}),
        (MTX + "coordinate real general\n3 3 2\n\n% x\n1 2 .5\n2 3 4e0\n", WEIGHTED),
        ("%MatrixMarket MATRIX coordinate pattern general\n3 3 2\n1 2 9\n2 3 9\n", PATH),
        (MTX + "coordinate pattern general\n%3 3 2\n1 2\n2 3\n", PATH),
        (MTX + "coordinate real symmetric\n2 2 1\n2 1 0\n", {(1, 2): 0, (2, 1): 0}),
        (MTX + "coordinate complex hermitian\n2 2 1\n2 1 3 4\n", {(1, 2): 1, (2, 1): 1}),
        (MTX + "coordinate real general\n2 2 0\n", {}),
    ],
)
def test_a_file_needs_no_flag(read, text, edges):
    assert read(text)[1] == edges


@pytest.mark.parametrize(
    ("text", "flag", "keys", "edges"),
    [
        ("x,y\na,b\nb,c\n", "--header", {"header": True}, LETTERS),
        ("x,y\na,b\nx,y\nb,c\n", "--header", {"header": True}, LETTERS),
        ("a,b\nc,d\n", "--header", {"header": False}, {("a", "b"): 1, ("c", "d"): 1}),
        ("from to\nto be\n", "--header", {"header": False}, {("from", "to"): 1, ("to", "be"): 1}),
        ("3 4\n1 2\n2 3\n1 2\n2 3\n", "--header", {"header": True}, PATH),
        ("1 2\n2 3\n3\n", "--format", {"format": "adjacency"}, PATH),
        (
            "1 2 3\n2 3 1\n3 1 2\n",
            "--format",
            {"format": "edges"},
            {(1, 2): 3, (2, 3): 1, (3, 1): 2},
        ),
        ("% bip unweighted\n1 2\n2 3\n", "--format", {"format": "edges"}, PATH),
        ("a,b;c\nc,d;a\n", "--separator", {"separator": ","}, None),
        (MTX + "array real general\n2 2\n0\n0\n5\n0\n", "--zeros", {"zeros": "drop"}, {(1, 2): 5}),
        (RING + "7 x\n", "line 301.*--text_names", {"text_names": True}, None),
        ("1 2\n2 3\nfoo bar\n3 4\n", "line 3.*--text_names", {"text_names": True}, None),
        ("from,to\n1,2\n2,NA\n", "line 3.*--text_names", {"text_names": True}, None),
        ("id,u,v\n7,1,2\n8,2,3\n", "--columns", {"columns": "u,v"}, PATH),
        ("km,from,to\n.5,1,2\n4,2,3\n", "in km.*--columns 2,3", {"columns": "2,3,1"}, WEIGHTED),
        ("a,b,lanes,km\n1,2,2,.5\n2,3,2,4\n", "lanes or km", {"columns": "a,b,km"}, WEIGHTED),
        ("a,b,cost,length\n1,2,2,.5\n2,3,2,4\n", "cost or length", {"columns": "a,b"}, PATH),
        ("date,caller,callee\n1,a,b\n1,b,c\n", "'date'.*--columns", {"columns": "2,3"}, LETTERS),
        ("on,u,v\n2020-01-31,a,b\n2020-01-31,b,c\n", "'on'", {"columns": "u,v"}, LETTERS),
        ("trip_id,u,v\n1,1,2\n2,2,3\n", "--columns", {"columns": "u,v"}, PATH),
        ("line,u,v\nx,1,2\nz,2,3\n", "--columns", {"columns": "u,v"}, PATH),
        ("u,v,from_cell,to_cell\n1,2,7,8\n2,3,7,9\n", "one pair", {"columns": "u,v"}, PATH),
        ("t,src_port,dst_port,src_ip,dst_ip\n0,7,8,1,2\n", "one pair", {"columns": "4,5"}, None),
        ("# id,source,target\n7,1,2\n8,2,3\n", "--columns 2,3", {"columns": "2,3"}, PATH),
        ("0,1,2\na,b,x\nb,c,y\n", "--columns 1,2", {"columns": "1,2"}, LETTERS),
        ("from,to,cost\n1,2,$5\n2,3,$6\n", "--columns 1,2", {"columns": "1,2"}, PATH),
        ("1 2 {'km': 0.5}\n2 3 {'km': 4}\n", "km.*--columns", {"columns": "1,2,km"}, WEIGHTED),
        ("1 2 {'weight': -1}\n2 3 {'weight': 4}\n", "negative", {"columns": "1,2"}, PATH),
        ("#a,b\nb,c\n", "line 1 .*--marked", {"marked": "names", "header": False}, TAGGED),
        ("# x\n#a b {}\nb c {}\n", "line 2 .*--marked", {"marked": "names"}, TAGGED),
        ("#my graph\na b\nb c\n", "line 1 .*--marked", {"marked": "comments"}, LETTERS),
        ("from,to\n#1,b\n", "line 2 .*--marked", {"marked": "names"}, {("#1", "b"): 1}),
        ("no,from,to\n#7,1,2\nA8,2,3\n", "line 2 .*--marked", {"marked": "names"}, PATH),
        ("1;2;1.200\n2;3;12,5\n", "line 1 .*--decimal", {"decimal": "comma"}, THOUSANDS),
        ("1\t2\t1.200\n2\t3\t12,5\n", "line 1 .*--decimal", {"decimal": "comma"}, THOUSANDS),
        ("1;2;1,200\n2;3;12.5\n", "line 1 .*--decimal", {"decimal": "point"}, THOUSANDS),
        ("a;b;km\n1;2;1.050,5\n", "line 2 .*--decimal", {"decimal": "comma"}, {(1, 2): 1050.5}),
        ("1;2;1.125\n", "line 1 .*--decimal", {"decimal": "point"}, {(1, 2): 1.125}),
        ("1 -- 2\n2 -- 3\n", "--columns 1,3", {"columns": "1,3"}, PATH),
        ("a likes b\nb knows c\n", "--columns", {"columns": "1,3"}, LETTERS),
        ("1,2,a,.5\n2,3,b,4\n", "--columns", {"columns": "1,2,4"}, WEIGHTED),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(read, text, flag, keys, edges):
    with pytest.raises(hpcsim.InputError, match=flag):
        read(text, lengths=True)
    if edges is not None:
        assert read(text, lengths=True, **keys)[1] == edges


def test_words_among_numbers_are_read_when_meant(read):
    assert ("7", "x") in read(RING + "7 x\n", text_names=True)[1]
    with pytest.raises(hpcsim.InputError, match=r"line 3 .*--text_names"):
        read("1 2 3\n# c\nx 1\n3 1 2\n", "graph.adj")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("source,target\n", "no edges"),
        ("# c\n\n" + RING + "7\n", "line 303 .*1 field"),
        (RING.replace("\n", "\r\n") + "1 2 3", "line 301 .*3 fields"),
        (RING.replace(" ", ",") + '"1,1",2,3', "line 301 .*3 fields"),
        ("1 2 x\n2 3 1\n3 4 1\n", "line 1 .*not a number"),
        ("1 2 1\n2 3 -1e-9\n", "line 2 .*negative"),
        ("1,2,1\n2,3,\n", "line 2 .*missing"),
        ("1 2 1\n2 3 inf\n", "line 2 .*not finite"),
        ("1\t2\t1\n2\t3\t1,500\n", "line 2 .*thousands"),
        ("1,2\n,3\n", "line 2 .*no name"),
        ("1,2\n#N/A,3\n", "line 2 .*spreadsheet"),
        ('a,b\n"b,c\nc,d"\n', "line 2 .*quot"),
        ("from,to\na,b\n#tag,b\n", "line 3 .*comment"),
        (b"a b\nb caf\xe9\n", "line 2 .*UTF-8"),
        ("1 2\n".encode("utf-16"), "UTF-16"),
        (gzip.compress(b"1 2\n", mtime=0), r"\.gz"),
        ("0,1,1\n1,0,0\n1,0,0\n", "dense matrix"),
        (",a,b,c\na,0,1,1\nb,1,0,0\nc,1,0,0\n", "dense matrix"),
        ("c road\np sp 2 1\na 1 2 3\n", "DIMACS"),
        ("5 5 3\n1 2 1\n2 3 1\n3 1 1\n", "line 1 .*banner"),
        ("1\t2\n2\t1,3\n", "line 2 .*several neighbours"),
        ("graph [\n node [\n", "GML"),
        (MTX + "coordinate real\n2 2 0\n", "line 1.*banner"),
        (MTX + "coordinate pattern general\n2 3 1\n1 2\n", "line 2 .*square"),
        (MTX + "coordinate pattern general\n2 2 -1\n1 2\n", "line 2 .*numbers of"),
        (MTX + f"coordinate pattern general\n{10**12} {10**12} 1\n1 2\n", "line 2 .*vertices"),
        (MTX + f"coordinate pattern general\n9 9 {10**15}\n1 2\n", "line 2 .*cannot hold"),
        (MTX + "array real general\n99999 99999\n1\n", "line 2 .*cannot hold"),
        (MTX + "coordinate pattern general\n2 2 2\n1 2\n", "states 2 entries.*cut short"),
        (MTX + "coordinate pattern general\n2 2 1\n1 2\n2 1\n", "the file has 2"),
        (MTX + "coordinate pattern general\n2 2 2\n1 2\n0 1\n", "line 4 .*from 1 to 2"),
        (MTX + "coordinate pattern general\n2 2 2\n1 2\n1 x\n", "line 4 .*from 1 to 2"),
        (MTX + "coordinate real skew-symmetric\n2 2 1\n2 1 3\n", "line 3 .*negative"),
        (MTX + "coordinate complex general\n2 2 1\n2 1 3 4\n", "complex"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(read, monkeypatch, text, message):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 201)
    with pytest.raises(hpcsim.InputError, match=message):
        read(text, lengths=True)


def test_a_size_beyond_the_memory_is_refused_from_the_header(read, monkeypatch):
    monkeypatch.setattr("hpcsim.devices.limits.host_memory", lambda: 128 << 30)
    with pytest.raises(hpcsim.InputError, match=r"2,000,000,000 vertices.*memory"):
        read(MTX + "coordinate pattern general\n2000000000 2000000000 1\n1 2\n")


def test_weights_may_be_missing_or_negative_where_they_are_not_used(read):
    assert read("1,2,-1\n2,3,NA\n", wanted=False)[1] == PATH
    assert read("1;2;1.200\n2;3;12,5\n", wanted=False)[1] == PATH
    assert read("from,to,cost\n1,2,$5\n2,3,6\n", wanted=False)[1] == PATH
    assert read("from,to,cost\n1,2,$5\n2,3,$6\n")[1] == PATH


def test_a_flag_that_does_not_fit_the_weights_is_refused(read):
    with pytest.raises(hpcsim.InputError, match="no edge has the attribute 'kn'"):
        read("1 2 {'km': 3}\n", columns="1,2,kn")
    with pytest.raises(hpcsim.InputError, match=r"line 2 .*no thousands"):
        read("1;2;1.050,5\n2;3;12.5\n", decimal="comma")


@pytest.mark.parametrize(
    ("listed", "edges", "names"),
    [
        ("iata,name\na,A\nb,B\nc,C\n", "a,b\nb,a\n", ["a", "b", "c"]),
        ("city,people\na,9\nb,8\n", "a,b\nb,a\n", ["a", "b"]),
        ("station_id\n1\n2\n3\n", "1 2\n", [1, 2, 3]),
        ("id\na\nb\n", "a b\nb a\n", ["a", "b"]),
        ("0\na\nb\n", "a b\nb a\n", ["a", "b"]),
        ("name\nb\n", "name,b\nb,name\n", ["b", "name"]),
    ],
)
def test_a_heading_of_the_vertices_is_no_vertex(read, tmp_path, listed, edges, names):
    (tmp_path / "nodes.csv").write_text(listed)
    assert read(edges, header=False, vertices=tmp_path / "nodes.csv")[0] == names


def test_a_first_vertex_with_no_edge_may_be_a_heading(read, tmp_path):
    (path := tmp_path / "nodes.txt").write_text("city\na\nb\nc\n")
    with pytest.raises(hpcsim.InputError, match=r"nodes\.txt, line 1 .*--vertices_header"):
        read("a b\nb c\n", vertices=path)
    assert read(None, vertices=path, vertices_header=True)[0] == ["a", "b", "c"]
    assert read(None, vertices=path, vertices_header=False)[0] == ["a", "b", "c", "city"]


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma)])
def test_a_compressed_file_is_read_whole_or_not_at_all(read, suffix, module):
    packed = module.compress(b"1 2\n") + module.compress(b"2 3\n")
    assert read(packed, f"graph.txt{suffix}")[1] == PATH
    with pytest.raises(hpcsim.InputError, match="cannot be read"):
        read(packed[:-9], f"graph.txt{suffix}")


def test_vertices_without_edges_come_from_a_file_or_a_count(read, tmp_path):
    (tmp_path / "graph.v").write_text("9\n1\n2\n3")
    (tmp_path / "nodes.csv").write_text('Id,Label\na,"A, a"\nb,\nc,C\nd,D\n')
    assert read("1 2\n2 3\n", "graph.e") == ([1, 2, 3, 9], PATH)
    assert read("a,b\nb,c\n", vertices=tmp_path / "nodes.csv") == (list("abcd"), LETTERS)
    assert read("0 2\n", vertices=4) == ([0, 1, 2, 3], {(0, 2): 1})
    assert read("4 2\n", vertices=4) == ([1, 2, 3, 4], {(4, 2): 1})
    with pytest.raises(hpcsim.InputError, match=r"vertex 4, which .*graph\.v does not list"):
        read("1 4\n", "graph.e")
    with pytest.raises(hpcsim.InputError, match="both 0 to 3 and 1 to 4"):
        read("1 2\n", vertices=4)


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("dense", [False, True])
def test_matrices_are_those_that_scipy_wrote(read, tmp_path, symmetry, dense):
    matrix = np.random.default_rng(1).normal(size=(7, 7))
    matrix[matrix > 0.5] = 0
    matrix += {"general": 0, "symmetric": 1, "skew-symmetric": -1}[symmetry] * matrix.T
    stored = matrix if dense else scipy.sparse.coo_array(matrix)
    scipy.io.mmwrite(tmp_path / "a.mtx", stored, symmetry=symmetry)
    expected = {(i + 1, j + 1): matrix[i, j] for i, j in zip(*matrix.nonzero()) if i != j}
    assert read(None, "a.mtx", zeros="drop") == (list(range(1, 8)), pytest.approx(expected))


def test_networkx_files_are_read(read, tmp_path):
    graph = nx.DiGraph(nx.karate_club_graph())
    nx.write_edgelist(graph, tmp_path / "a.txt")
    nx.write_adjlist(graph, tmp_path / "a.adjlist")
    assert read(None, "a.txt")[1] == nx.get_edge_attributes(graph, "weight")
    assert read(None, "a.adjlist")[1] == dict.fromkeys(graph.edges, 1)


@pytest.mark.parametrize("seed", range(40))
def test_any_table_gives_its_edges_however_it_is_cut_into_blocks(read, monkeypatch, seed):
    draw = random.Random(seed)
    monkeypatch.setattr(lines, "BLOCK_BYTES", draw.randint(100, 900))
    pool = [
        lambda: draw.randrange(-5, 40),
        lambda: draw.randrange(-(2**63), 2**63),
        lambda: f"0{draw.randrange(99)}",
        lambda: "v" + "".join(draw.choices('ab,;" é=#', k=3)) + "z",
    ][seed % 4]
    names = [pool() for _ in range(30)]
    rows = [(*draw.choices(names, k=2), draw.random()) for _ in range(120)]
    text = io.StringIO()
    ending, delimiter = draw.choice(["\n", "\r\n", "\r"]), draw.choice(",;\t|")
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending, quoting=draw.randrange(3))
    writer.writerows([("source", "target", "weight")] * draw.randrange(2) + rows)
    least = {}
    for source, target, weight in rows:
        if source != target:
            least[source, target] = min(weight, least.get((source, target), 1))
    found, edges = read(text.getvalue())
    assert edges == least and sorted(found) == sorted({name for row in rows for name in row[:2]})


def damaged(draw):
    text = bytearray(
        draw.choice(
            [
                b"from,to,weight\na,b,1\nb,c,2.5\n",
                b'"","x","y"\n"1",1,2\n"2",2,3\n',
                b"# c\n1\t2\n2\t3\n3\t1\n",
                b"1 2 {'weight': 3}\n2 3 {}\n",
                b"1;2;0,5\n2;3;1\n3;4;1\n",
                MTX.encode() + b"coordinate real symmetric\n3 3 2\n2 1 1\n3 2 .5\n",
                MTX.encode() + b"array real general\n2 2\n1\n2\n3\n4\n",
            ]
        )
    )
    for _ in range(draw.randint(1, 4)):
        at = draw.randrange(len(text) + 1)
        text[at : at + draw.choice([0, 1, 1, 5])] = draw.choices(
            b'\n\r\t ,;|"#%-.e019a\xff\x0b\x00', k=draw.randrange(3)
        )
    return bytes(text)


def test_a_damaged_file_is_read_or_refused_in_words(read):
    draw, refused = random.Random(0), 0
    for _ in range(300):
        try:
            read(damaged(draw), lengths=True)
        except hpcsim.InputError as error:
            assert "graph.txt" in str(error)
            refused += 1
    assert 100 < refused < 280


def test_a_table_keeps_names_and_bits_and_runs_no_formula(tmp_path):
    names = ["007", "-1", "@ann", 'a,"b"', "é", "=1+1", "+cmd|x"]
    values = np.array([0.1, np.inf, 1e-30, 3, 1 / 3, 0, 2**24 + 2], np.float32)
    write_columns(tmp_path / "t.csv", {"vertex": np.array(names, object), "value": values})
    header, *rows = csv.reader((tmp_path / "t.csv").read_text("utf-8").splitlines())
    assert header == ["vertex", "value"]
    assert [name for name, _ in rows] == [*names[:5], "'=1+1", "'+cmd|x"]
    assert np.array_equal([np.float32(value) for _, value in rows], values)


@pytest.mark.parametrize("directed", [False, True])
def test_scipy_reads_a_written_graph(tmp_path, directed):
    graph = rmat(6, directed=directed)
    write_matrix_market(tmp_path / "a.mtx", graph)
    expected = scipy.sparse.csr_array((graph.weights, graph.targets, graph.starts), (64, 64))
    assert np.array_equal(scipy.io.mmread(tmp_path / "a.mtx").toarray(), expected.toarray())
