"""`given.py NAME...`: make a reader's files, or run a block of the manual in its surroundings."""

import csv
import gzip
import shutil
import sys
import tempfile
import tomllib
from importlib import resources
from pathlib import Path

import numpy as np
from pydantic import PositiveFloat

import hpcsim
from hpcsim.examples import diffusion


def run(job, output, **settings):
    return hpcsim.run({"job": job, **settings}, output=output, quiet=True)["results"]


def slab():
    text = (resources.files("hpcsim_cardiac") / "examples/niederer.toml").read_text()
    Path("slab.toml").write_text(text.replace("spacing_mm = 0.2", "spacing_mm = 0.5"))


def heart():
    """A few mm of tissue, whose far end has the tag 4."""
    import meshio
    import myokit.formats
    from hpcsim_cardiac.geometry.box_mesh import box_mesh
    from hpcsim_cardiac.geometry.mesh_writing import write_opencarp

    mesh = box_mesh([3, 1, 0.5], 0.25)
    mesh.tags[mesh.points_mm[mesh.cells[4], 0].mean(1) > 2.5] = 4
    write_opencarp(Path("heart"), mesh)
    by_cell = {name: [getattr(mesh, name)] for name in ("tags", "fibres", "sheets")}
    meshio.write_points_cells("heart.vtu", mesh.points_mm, {"tetra": mesh.cells[4]}, {}, by_cell)
    apex = np.flatnonzero(mesh.points_mm[:, 0] < 1)
    np.savetxt("apex.vtx", apex, "%d", header=f"{len(apex)}\nintra", comments="")
    model = myokit.load_model(resources.files("hpcsim_cardiac") / "cells/ohara_rudy_2011.mmt")
    myokit.formats.exporter("cellml").model("ohara_rudy.cellml", model)


def s1_and_s2():
    case = """job = "cardiac.tissue"
        geometry = {{ size_mm = [5], spacing_mm = 0.25 }}
        tissue.conductivity_S_per_m = 0.13
        stimulus.{} = {{ box_mm = [[0], [1]], duration_ms = 2, current_uA_per_cm2 = 60 }}
        {}
    """
    Path("s1.toml").write_text(case.format("s1", "time.end_ms = 2000"))
    start = 'time.end_ms = 60\ninitial.state = "paced/state_2000ms.h5"'
    Path("s2.toml").write_text(case.format("s2", start))


def particles():
    run("cryoem.simulate", "Extract/job009", count=200, box_px=24, snr=0.5)
    shutil.copy("Extract/job009/true_map.mrc", "reference.mrc")


def short_stack():
    run("cryoem.simulate", "Movies", count=212, box_px=16)
    Path("Movies/a.mrcs").write_bytes(Path("Movies/particles.mrcs").read_bytes()[:3500])
    star = Path("Movies/particles.star").read_text()
    Path("particles.star").write_text(star.replace("particles.mrcs", "a.mrcs"))


def movies():
    import mrcfile
    import tifffile

    run("cryoem.simulate", "Import/job001", movies=1, frames=8, width_px=512, pixel_size_A=2)
    shutil.copytree("Import/job001/Movies", "Movies")
    shutil.copy("Import/job001/gain.mrc", "Movies")
    # A TIFF's rows are read from the last, so this one needs a flip.
    tifffile.imwrite("gain.tif", mrcfile.read("Movies/gain.mrc"))


def edge_lists():
    Path("wiki-Vote.txt").write_text("# FromNodeId\tToNodeId\n30\t1412\n30\t3352\n3352\t30\n")
    Path("flights.csv.gz").write_bytes(gzip.compress(b"from,to,km\nATL,JFK,1222\nJFK,BOS,300\n"))


def rotor_in_the_window():
    with open("window/results.csv") as file:
        rows = [(row["results.beats"], row["results.sustained"]) for row in csv.DictReader(file)]
    assert rows == [("1", "false"), ("6", "true"), ("2", "false")], rows


def fragment(**names):
    """Run the block, with these names and the usual imports. Gives all its names."""
    path = max(Path().glob("block.*"), key=lambda each: each.stat().st_mtime_ns)
    names |= {"hpcsim": hpcsim, "np": np, "Path": Path, "tempfile": tempfile, "__name__": __name__}
    exec(path.read_text(), names)
    return names


class Case(hpcsim.Settings):
    steps: int = 20
    square: float = 2
    texts: tuple[Path, ...] = ()
    scratch_dir: Path = Path()


def estimate(settings):
    return hpcsim.Estimate(size="little", steps=len(settings.texts) or settings.steps)


SETUPS = []
job = hpcsim.Job(Case, estimate, lambda *given: sys.modules["__main__"].SETUPS[-1](*given))


def run_setup(setup, **settings):
    SETUPS.append(setup)
    return run(f"{__file__}:job", tempfile.mkdtemp(dir="."), **settings)


def run_once(set_up=dict, write=lambda context, output: {}):
    def setup(settings, context):
        found = set_up(settings=settings)
        return hpcsim.Simulation.once(lambda: None, lambda output: found | write(context, output))

    return run_setup(setup, steps=1)


def with_hpcsim():
    fragment()


def remembering():
    def set_up(settings):
        return {"mV": fragment(cell=-60, measure_threshold=float)["threshold"]}

    assert run_once(set_up) == {"mV": -60}


def naming_a_job():
    parts = {name: getattr(diffusion, name) for name in ("Diffusion", "estimate", "setup")}
    assert fragment(**parts)["diffusion"].extendable == diffusion.diffusion.extendable


def settings():
    heat = fragment(PositiveFloat=PositiveFloat)["Heat"]
    assert heat.model_validate_json('{"time": {"end_s": 2}}').time.end_s == 2


def iterations():
    assert abs(run_setup(fragment()["setup"])["root"][0] - 2**0.5) < 1e-9


def items():
    Path("letters.txt").write_text("b\na\n")
    assert run_setup(fragment()["setup"], texts=[str(Path.cwd() / "letters.txt")]) == {"lines": 2}
    assert [path.read_text() for path in Path().glob("*/sorted/letters.txt")] == ["a\nb\n"]


def closing():
    def set_up(settings):
        scratch = fragment(settings=settings)["scratch"]
        assert Path(scratch).is_dir()
        return {"scratch": scratch}

    assert not Path(run_once(set_up)["scratch"]).exists()


def writing():
    def write(context, output):
        fragment(context=context, output=output)
        return {"notes": output.path("notes.txt").read_text()}

    assert run_once(lambda settings: {}, write) == {"notes": "Converged.\n"}


def growing():
    names = fragment(Heat=diffusion.Diffusion, estimate=diffusion.estimate, setup=diffusion.setup)
    assert names["heat"].grow(diffusion.Diffusion(points=10), 8) == {"points": 20}


def part_of_a_profile():
    part = tomllib.loads(Path("block.toml").read_text())
    shipped = resources.files("hpcsim") / "performance/profiles/h100.toml"
    whole = tomllib.loads(shipped.read_text())
    assert part.keys() <= whole.keys()
    assert part["network"]["between_hosts"].items() <= whole["network"]["between_hosts"].items()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
