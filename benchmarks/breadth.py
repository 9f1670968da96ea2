"""Time every job as users start it, with imports, set-up and files, and print a Markdown table.

python benchmarks/breadth.py DEVICE [--jobs 'graph.*,cryoem.ctf'] [--sizes small] [--tenfold]
python benchmarks/breadth.py DEVICE --start-up

The inputs are made in `--folder`, and kept. Their sizes, shapes and seeds are those of no example
and no other benchmark. A run that had to compile is made again, except in the column `first`,
which starts from an empty cache. Memory is the peak of the largest process, on the host.
"""

import argparse
import fnmatch
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HPCSIM = [sys.executable, "-m", "hpcsim"]
SCRIPT = """
import json, sys, hpcsim
hpcsim.run({"job": sys.argv[1]}, json.loads(sys.argv[2]), output=sys.argv[3])
"""
INTERFACES = {
    "first": "First run",
    "command": "Command",
    "python": "Python",
    "mpirun": "`mpirun -n 2`",
}

# How many times the small input's nodes, particles, movies or edges; and the pixels of a box.
SIZES = {"small": (1, 44), "large": (12, 72)}


def cases(times, box):
    """By name: the input in words, and the settings. A `Path` starts with the name of its maker."""
    wall, edges = Path(f"wall-{9000 * times}.vtk"), Path(f"towns-{300_000 * times}.csv")
    count, movies, side = 350 * times, 2 * times, round(9 * times**0.5, 1)

    def tissue(end_ms):
        return {
            "tissue.cell": "courtemanche_1998",
            "stimulus.a.sphere_mm.centre": [0, 0, 0],
            "stimulus.a.sphere_mm.radius": 1.6,
            "stimulus.a.duration_ms": 2,
            "stimulus.a.current_uA_per_cm2": 60,
            "time.end_ms": end_ms,
        }

    def conducts(key, fibre, sheet):
        return {f"tissue.{key}_S_per_m.fibre": fibre, f"tissue.{key}_S_per_m.sheet": sheet}

    slab = {"geometry.size_mm": [side, side, 2.1], "geometry.spacing_mm": 0.3}
    mesh = {"geometry.mesh": wall, "geometry.mesh_unit": "mm", "tissue.grid_correction": True}
    mono = conducts("conductivity", 0.19, 0.05)
    both = conducts("intracellular", 0.27, 0.07) | conducts("extracellular", 0.5, 0.2)
    slab_text, wall_text = f"{side:g} × {side:g} × 2.1 mm", f"{9000 * times:,} nodes"

    stack = f"{count:,} particles of {box} px"
    molecule = {"seed": 5, "phantom_seed": 3}
    particles = {"particles": Path("cryoem.simulate/particles.star")}
    aligned = {**particles, "particle_diameter_A": 220}
    truth = Path("cryoem.simulate/true_map.mrc")
    searched = {**aligned, "reference": truth, "initial_low_pass_A": 40}
    filmed, dose = f"{movies} movies of 14 × 900 × 1,100 px", {"dose_per_frame_e_per_A2": 2.5}
    micrographs = {"micrographs": Path("cryoem.ctf/micrographs_ctf.star")}
    map_px = 2 * round(41 * times ** (1 / 3))
    graph, graph_text = {"graph": edges}, f"{300_000 * times:,} edges"
    return {
        "cardiac.tissue box": (f"{slab_text}, 60 ms", tissue(60) | slab | mono),
        "cardiac.tissue mesh": (f"{wall_text}, 60 ms", tissue(60) | mesh | mono),
        "cardiac.tissue bidomain": (
            f"{slab_text}, 15 ms",
            tissue(15) | slab | both | {"tissue.equations": "bidomain"},
        ),
        "cardiac.cell": (
            f"{50 * times} cells, 3 beats",
            {
                "cell": "courtemanche_1998",
                "pacing.beats": 3,
                "population.members": 50 * times,
                'population.scales."ikr.g_Kr"': [0.6, 1.4],
            },
        ),
        "cardiac.mesh": (wall_text, {"mesh": wall, "mesh_unit": "mm"}),
        "cryoem.simulate": (stack, {"count": count, "box_px": box, "snr": 0.15, **molecule}),
        "cryoem.inspect": (stack, particles),
        "cryoem.reconstruct": (stack, particles),
        "cryoem.class2d": (f"{stack}, 6 passes", {**aligned, "classes": 7, "iterations": 6}),
        "cryoem.select": (
            stack,
            {"particles": Path("cryoem.class2d/run_it006_data.star"), "min_fraction": 0.1},
        ),
        "cryoem.abinitio": (f"{stack}, 30 batches", {**aligned, "iterations": 30}),
        "cryoem.class3d": (f"{stack}, 3 passes", {**searched, "classes": 2, "iterations": 3}),
        "cryoem.refine": (f"{stack}, 4 passes", {**searched, "iterations": 4}),
        "cryoem.ctf-refine": (stack, {**aligned, "reference": truth}),
        "cryoem.demo": (f"{stack}, 3 passes", {"count": count, "box_px": box, "iterations": 3}),
        "cryoem.simulate movies": (
            filmed,
            {"movies": movies, "frames": 14, "width_px": 1100, "height_px": 900}
            | {"pixel_size_A": 1.7, "box_px": 100, **dose, **molecule},
        ),
        "cryoem.motion": (
            filmed,
            {
                "movies": Path("cryoem.simulate-movies/movies.star"),
                "gain_reference": Path("cryoem.simulate-movies/gain.mrc"),
                **dose,
            },
        ),
        "cryoem.ctf": (
            f"{movies} micrographs",
            {"micrographs": Path("cryoem.motion/corrected_micrographs.star")},
        ),
        "cryoem.pick": (f"{movies} micrographs", {**micrographs, "particle_diameter_A": 150}),
        "cryoem.extract": (
            f"{movies} micrographs",
            {**micrographs, "coordinates": Path("cryoem.pick/autopick.star"), "box_px": 120},
        ),
        "cryoem.simulate wide": (None, {"count": 200, "box_px": map_px, "snr": 1, **molecule}),
        "cryoem.reconstruct wide": (
            None,
            {"particles": Path("cryoem.simulate-wide/particles.star"), "pad": 1},
        ),
        "cryoem.mask": (f"{map_px}³ voxels", {"map": Path("cryoem.simulate-wide/true_map.mrc")}),
        "cryoem.postprocess": (
            f"{map_px}³ voxels",
            {
                "half_map": Path("cryoem.reconstruct-wide/half1.mrc"),
                "mask": Path("cryoem.mask/mask.mrc"),
                "b_factor_A2": -60,
            },
        ),
        "graph.bfs": (graph_text, {**graph, "source": 7}),
        "graph.sssp": (graph_text, {**graph, "source": 7}),
        **{
            f"graph.{job}": (graph_text, graph)
            for job in ("pagerank", "components", "triangles", "kcore")
        },
        "graph.rmat": (f"{(19 * times) << 14:,} edges", {"scale": 14, "edge_factor": 19 * times}),
    }


def make_wall(path, nodes):
    """Half a tube of uneven tetrahedra, with fibres round it and its nodes in no order."""
    import numpy as np
    from hpcsim_cardiac.geometry.box_mesh import box_mesh

    random, side = np.random.default_rng(5), 0.35 * ((nodes / 8) ** 0.5 - 1)
    box = box_mesh([side, side, 7 * 0.35], 0.35)
    x, y, z = (box.points_mm + random.uniform(-0.05, 0.05, box.points_mm.shape)).T
    radius = side / np.pi + z
    angle = x / (side / np.pi + 1.2)
    points = np.column_stack([radius * np.sin(angle), y, radius * np.cos(angle) - side / np.pi])
    turn, order = angle[box.cells[4][:, 0]], random.permutation(len(points))
    fibres = np.column_stack([np.cos(turn), 0 * turn, -np.sin(turn)])
    cells, count = np.argsort(order)[box.cells[4]], len(fibres)
    parts = {
        f"POINTS {len(points)} double": points[order].astype(">f8"),
        f"CELLS {count} {5 * count}": np.insert(cells, 0, 4, axis=1).astype(">i4"),
        f"CELL_TYPES {count}": np.full(count, 10, ">i4"),
        f"CELL_DATA {count}\nVECTORS fibres double": fibres.astype(">f8"),
    }
    with open(path, "wb") as file:
        file.write(b"# vtk DataFile Version 3.0\nwall\nBINARY\nDATASET UNSTRUCTURED_GRID\n")
        for heading, values in parts.items():
            file.write(f"{heading}\n".encode() + values.tobytes() + b"\n")


def make_towns(path, edges):
    """A small world: most edges join near neighbours on a ring, and one in 200 goes anywhere."""
    import numpy as np
    import pyarrow.csv

    random, vertices = np.random.default_rng(5), edges // 7
    start = np.arange(edges) % vertices
    far = random.random(edges) < 0.005
    hop = np.where(far, random.integers(1, vertices, edges), random.geometric(0.1, edges))
    names, lengths = random.permutation(vertices), random.integers(1, 500, edges) / 10
    table = {"from": names[start], "to": names[(start + hop) % vertices], "weight": lengths}
    pyarrow.csv.write_csv(pyarrow.table(table), path)


def measure(words, folder, **variables):
    """Seconds by the clock and of the processor, and peak bytes."""
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        child = subprocess.Popen(
            words, cwd=folder, env=os.environ | variables, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode, wall = os.waitstatus_to_exitcode(status), time.perf_counter() - start
        if child.returncode:
            log.seek(0)
            raise ChildProcessError(f"{' '.join(words)}:\n{log.read()[-2000:]}")
    return {"wall": wall, "cpu": usage.ru_utime + usage.ru_stime, "bytes": usage.ru_maxrss << 10}


def command(interface, name, settings, output):
    job = name.split()[0]
    if interface == "python":
        return [sys.executable, "-c", SCRIPT, job, json.dumps(settings, default=str), output]
    changes = [f"--set={key}={json.dumps(value, default=str)}" for key, value in settings.items()]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    launcher = [shutil.which("mpirun", path=path), "-n", "2"] if interface == "mpirun" else []
    return [*launcher, *HPCSIM, *job.split("."), *changes, "--output", output]


def make_inputs(name, table, folder):
    """In processes of their own, since a child's peak memory starts from its parent's."""
    for path in (each for each in table[name][1].values() if isinstance(each, Path)):
        if len(path.parts) == 1:
            if not (folder / path).exists():
                measure([sys.executable, os.path.abspath(__file__), "make", str(path)], folder)
        elif not (done := folder / path.parent / "made").exists():
            maker = next(each for each in table if each.replace(" ", "-") == path.parent.name)
            make_inputs(maker, table, folder)
            words = command("command", maker, table[maker][1], path.parent.name)
            measure([*words, "--overwrite"], folder)
            done.touch()


def time_job(interface, name, settings, folder):
    cache = Path(os.environ["HPCSIM_CACHE_DIR"])

    def run(own_cache):
        with tempfile.TemporaryDirectory(dir=folder) as output:
            variables = {"HPCSIM_CACHE_DIR": str(own_cache), "CUPY_CACHE_DIR": f"{own_cache}/cupy"}
            figures = measure(command(interface, name, settings, output), folder, **variables)
            summary = json.loads(Path(output, "summary.json").read_text("utf-8"))
        return figures | {"solve": summary["seconds"]["solve"]}

    if interface == "first":
        with tempfile.TemporaryDirectory() as empty:
            figures = run(empty)
            shutil.copytree(empty, cache, dirs_exist_ok=True)
        return figures
    before, figures = set(cache.rglob("*")), run(cache)
    return figures if set(cache.rglob("*")) == before else run(cache)


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def time_jobs(options):
    """Gives how many failed."""
    headings = [f"{INTERFACES[each]}, s" for each in options.interfaces]
    headings = ["Job", "Input", *headings, "Solve alone, s", "Peak, MB"]
    row(*headings)
    row(*["---"] * len(headings))
    failed = 0
    for size in options.sizes:
        times, box = SIZES[size]
        times *= 10 if options.tenfold else 1
        table, folder = cases(times, box), options.folder / f"{size}-{times}"
        folder.mkdir(parents=True, exist_ok=True)
        for name, (text, settings) in table.items():
            job = name.split()[0]
            if not text or not any(
                fnmatch.fnmatch(n, p) for p in options.jobs for n in (name, job)
            ):
                continue
            label = name.replace(job, f"`{job}`")
            try:
                make_inputs(name, table, folder)
                runs = {each: time_job(each, name, settings, folder) for each in options.interfaces}
            except ChildProcessError as error:
                print(error, file=sys.stderr)
                row(label, text, "failed")
                failed += 1
                continue
            usual = runs.get("command") or runs[options.interfaces[-1]]
            seconds = [f"{each[options.clock]:.1f}" for each in runs.values()]
            row(label, text, *seconds, f"{usual['solve']:.2f}", f"{usual['bytes'] / 1e6:,.0f}")
    return failed


def time_start_up(options):
    """The best of three, for the help of each app and job, and `check` of each example."""
    jobs = dict.fromkeys(name.split()[0] for name in cases(*SIZES["small"]))
    apps = dict.fromkeys(job.split(".")[0] for job in jobs)
    listed = subprocess.check_output([*HPCSIM, "examples"], text=True).splitlines()
    examples = [name for line in listed if not (name := line.split()[0]).endswith(".py")]
    row("Command", "Seconds")
    row("---", "---")
    for words in (
        *([*each.replace(".", " ").split(), "--help"] for each in ("", *apps, *jobs)),
        *(["check", each] for each in examples),
    ):
        best = min(measure([*HPCSIM, *words], options.folder)[options.clock] for _ in range(3))
        row(f"`hpcsim {' '.join(words)}`", f"{best:.2f}")


def among(choices):
    def parse(text):
        if not set(text.split(",")) <= set(choices):
            raise argparse.ArgumentTypeError(f"choose from {','.join(choices)}")
        return text.split(",")

    return {"type": parse, "default": list(choices), "metavar": ",".join(choices)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("device", choices=["cpu", "gpu"])
    parser.add_argument("--jobs", type=lambda text: text.split(","), default=["*"])
    parser.add_argument("--sizes", **among(SIZES))
    parser.add_argument("--interfaces", **among(INTERFACES))
    parser.add_argument("--tenfold", action="store_true", help="ten times each size")
    parser.add_argument("--folder", type=Path, default=Path("results/breadth"))
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall")
    parser.add_argument("--start-up", action="store_true", help="time --help and check instead")
    options = parser.parse_args()
    options.folder = options.folder.absolute()
    (cache := options.folder / "cache").mkdir(parents=True, exist_ok=True)
    os.environ.update(HPCSIM_DEVICE=options.device, HPCSIM_CACHE_DIR=str(cache))
    return bool(time_start_up(options) if options.start_up else time_jobs(options))


if __name__ == "__main__":
    if sys.argv[1:2] == ["make"]:
        made = Path(sys.argv[2])
        kind, amount = made.stem.split("-")
        {"wall": make_wall, "towns": make_towns}[kind]("unfinished", int(amount))
        Path("unfinished").replace(made)
    else:
        sys.exit(main())
