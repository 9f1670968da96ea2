"""Time a graph's way from a text file to an answer, beside other readers of the same file.

python benchmarks/graph_loading.py FOLDER [--edges 100e6] [--kinds snap,csv] [--make-only]

The files are made in FOLDER, and kept. Each edge's ends are drawn from a power law, in no order.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import scipy.sparse
from hpcsim_graph.formats.lines import bytes_of

from hpcsim import chunks, in_threads

# Each kind's file, and the job that is run on it.
KINDS = {
    "snap": ("snap.txt", ["components"]),
    "csv": ("weighted.csv", ["sssp", "--source", "0"]),
    "text": ("text.csv", ["pagerank"]),
    "gzip": ("snap.txt.gz", ["bfs", "--source", "0"]),
    "mtx": ("matrix.mtx", ["kcore"]),
    "hashes": ("hashes.txt", ["components"]),
}


def make(path, kind, edges):
    vertices = max(edges // 16, 2)
    names = np.random.default_rng(0).permutation(vertices)
    names[[0, names.argmin()]] = 0, names[0]

    def block(piece):
        random, count = np.random.default_rng(piece.start), piece.stop - piece.start
        ends = names[(vertices * random.random((2, count)) ** 2.5).astype(np.int64)]
        ends = ends * 0x1E3779B97F4A7C15 if kind == "hashes" else ends + (kind == "mtx")
        cells = [pa.array(each).cast(pa.string()) for each in ends]
        if kind == "text":
            cells = [pc.binary_join_element_wise("u", each, "") for each in cells]
        if kind == "csv":
            cells.append(pa.array(random.integers(1, 1000, count) / 10).cast(pa.string()))
        lines = pc.binary_join_element_wise(*cells, "," if path.suffix == ".csv" else "\t")
        text = bytes_of(pc.binary_join_element_wise(lines, "", "\n")).tobytes()
        return gzip.compress(text, 1) if kind == "gzip" else text

    heading = {
        "csv": "source,target,weight\n",
        "text": "source,target\n",
        "mtx": f"%%MatrixMarket matrix coordinate pattern general\n{vertices} {vertices} {edges}\n",
    }.get(kind, "")
    unfinished = path.with_name("unfinished")
    with unfinished.open("wb") as file:
        file.write(heading.encode())
        file.writelines(in_threads(block, chunks(edges, 1 << 19)))
    unfinished.rename(path)


def command(path, job, device):
    """The wall time, and the summary."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        flags = ["--graph", path, "--device", device, "--output", folder]
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "hpcsim", "graph", *job, *flags],
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return time.perf_counter() - start, json.loads(Path(folder, "summary.json").read_text())


def arrow_and_scipy(path):
    """The fastest usual way to the same simple graph, for names that are small integers."""
    start = time.perf_counter()
    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(column_names=["from", "to"]),
        pyarrow.csv.ParseOptions(delimiter="\t"),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(["from", "to"], pa.int32())),
    )
    ends = tuple(column.to_numpy() for column in table.columns)
    size = max(each.max() for each in ends) + 1
    matrix = scipy.sparse.csr_array((np.ones(len(table), bool), ends), (size, size))
    matrix = matrix + matrix.T
    return time.perf_counter() - start, (matrix.nnz - matrix.diagonal().sum()) // 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--edges", type=float, default=100e6)
    parser.add_argument("--kinds", default=",".join([*KINDS, "peer"]))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--make-only", action="store_true")
    options = parser.parse_args()
    folder = options.folder / str(int(options.edges))
    folder.mkdir(parents=True, exist_ok=True)
    for name in options.kinds.split(","):
        kind = "snap" if name == "peer" else name
        path, job = folder / KINDS[kind][0], KINDS[kind][1]
        if not path.exists():
            make(path, kind, int(options.edges))
        if options.make_only:
            continue
        if name == "peer":
            seconds, edges = arrow_and_scipy(path)
            print(f"Arrow and SciPy, to a matrix alone: {seconds:.1f} s, {edges:,} edges")
            continue
        seconds, summary = command(path, job, options.device)
        parts = ", ".join(f"{key} {each:.1f}" for key, each in summary["seconds"].items())
        print(
            f"{kind}, {path.stat().st_size / 1e9:.2f} GB, {job[0]}: {seconds:.1f} s ({parts}) on "
            f"{summary['threads']} threads, {summary['results']['edges']:,} edges",
            flush=True,
        )


if __name__ == "__main__":
    main()
