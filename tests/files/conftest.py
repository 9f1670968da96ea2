"""A small file of each kind that hpcsim reads, written by other programs where there are any."""

import bz2
import dataclasses
import functools
import gzip
import io
import lzma
import resource
import signal
import warnings
from collections.abc import Callable
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import gemmi
import meshio
import mrcfile
import nibabel
import numpy as np
import psutil
import pytest
import tifffile
from hpcsim_cardiac.cells import files as cell_files
from hpcsim_cardiac.cells.equations import ModelError
from hpcsim_cardiac.formats.label_images import read_label_image
from hpcsim_cardiac.formats.opencarp import read_node_values, read_vertices
from hpcsim_cardiac.geometry.mesh_reading import read_mesh
from hpcsim_cardiac.single.population import factors_of
from hpcsim_cardiac.single.settings import Population
from hpcsim_cryoem.formats.atoms import read_atoms
from hpcsim_cryoem.formats.coordinates import places_in, read_coordinates
from hpcsim_cryoem.formats.micrographs import read_micrographs
from hpcsim_cryoem.formats.movies import open_movie
from hpcsim_cryoem.formats.mrc import read_map
from hpcsim_cryoem.formats.particles import read_particles
from hpcsim_cryoem.motion.camera import read_defects
from hpcsim_graph.formats.cells import Weighing
from hpcsim_graph.formats.files import open_graph
from hpcsim_graph.formats.reading import Reading
from vtkmodules import vtkCommonDataModel, vtkIOXML
from vtkmodules.util.numpy_support import numpy_to_vtk

import hpcsim
from hpcsim.jobs.case import load_case
from hpcsim.performance.profile_file import read_profile
from hpcsim.studies.site import load_site


@dataclasses.dataclass(frozen=True)
class Sample:
    name: str
    reader: Callable
    content: str | bytes | Callable[[Path], object]
    """Or what writes it."""
    traits: str = ""
    """text: an editor may save it. counted: it states how many lines it has. closed: its end shows.
    summed: a checksum covers its values."""
    beside: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def all_traits(self):
        return self.traits + " unpacked" * ("summed" not in self.traits)

    def written(self, folder):
        for name, text in self.beside.items():
            (folder / name).write_text(text)
        path = folder / self.name
        if callable(self.content):
            self.content(path)
        else:
            path.write_bytes(
                self.content.encode() if isinstance(self.content, str) else self.content
            )
        return path


def mesh(path):
    found = read_mesh(path, "mm")
    return found.points_mm, dict(found.cells), found.tags, found.fibres


def image(path):
    found = read_label_image(path)
    return np.array(found.labels), found.origin, found.steps


def particles(path):
    found = read_particles(path)
    names = found.images.stacks, found.images.number
    return *names, found.ctf, found.angles_deg, found.origins_A, found.half, found.optics


def micrographs(path):
    found = read_micrographs(path)
    return found.names, found.optics, found.group


def movie(path):
    found = open_movie(path)
    return found.read(np.empty(found.shape, found.dtype))


def graph(path):
    edges = open_graph(path, Reading(directed=True), Weighing()).read()
    return edges.names.tolist(), edges.sources, edges.targets, edges.weights


def cell(path):
    try:
        return cell_files.parse(path)[0].code()
    except ModelError as error:
        raise hpcsim.InputError(f"{path}: {error}") from None


def as_tuple(reader):
    return lambda path: dataclasses.astuple(reader(path))


POINTS = np.array([[0, 0, 0], [1.5, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1.25]])
CARP = {
    "a.pts": "5\n0 0 0\n1.5 0 0\n0 1 0\n0 0 1\n1 1 1.25\n",
    "a.elem": "3\nTt 0 1 2 3 1\nTt 1 2 3 4 2\nLn 0 4 7\n",
    "a.lon": "1\n0 1 0\n0.6 0.8 0\n0 0 1\n",
}
TETGEN = {
    "a.node": "5 3 0 0\n1 0 0 0\n2 1.5 0 0\n3 0 1 0\n4 0 0 1\n5 1 1 1.25\n",
    "a.ele": "2 4 1\n1 1 2 3 4 6\n2 2 3 4 5 7\n",
}
SURFACE = (
    "# vtk DataFile Version 3.0\nA title\nASCII\nDATASET POLYDATA\nPOINTS 6 float\n"
    "0 0 0 1 0 0 1 1 0\n0 1 0 0 3 0 0 6 0\nPOLYGONS 1 5\n4 0 1 2 3\nLINES 1 4\n3 3 4 5\n"
    "CELL_DATA 2\nSCALARS Region int\nLOOKUP_TABLE default\n7 8\n"
)
LABELS = np.arange(24, dtype="<i2").reshape(2, 3, 4)
NRRD = b"NRRD0004\ntype: short\nsizes: 4 3 2\nendian: little\nspacings: 1 1 2\nencoding: "
META = "Offset = 1 2 3\nElementSpacing = 1 1 2\nDimSize = 4 3 2\nElementType = MET_"
OPTICS = (
    "data_optics\nloop_\n_rlnOpticsGroup #1\n_rlnImagePixelSize #2\n_rlnImageSize #3\n"
    "_rlnVoltage #4\n_rlnSphericalAberration #5\n_rlnAmplitudeContrast #6\n_rlnOddZernike #7\n"
    "1 1.5 8 300 2.7 0.1 [0,1]\n2 1.25 8 200 2 0.07 [2,0]\n\n"
)
PARTICLES = OPTICS + (
    "data_particles\nloop_\n_rlnImageName\n_rlnOpticsGroup\n_rlnDefocusU\n_rlnAngleRot\n"
    "_rlnRandomSubset\n01@a.mrcs 1 10001 -3 1\n'2@é b.mrcs' 2 1e4 7.5 2\n"
)
OLD_PARTICLES = (
    "data_\nloop_\n_rlnImageName\n_rlnMagnification\n_rlnDetectorPixelSize\n_rlnImageSize\n"
    "_rlnOriginX\n_rlnOriginY\n1@a.mrcs 10000 1.5 8 1 2\n2@a.mrcs 20000 1.5 8 3 4\n"
)
MICROGRAPHS = OPTICS.replace("ImagePixel", "MicrographPixel") + (
    "data_micrographs\nloop_\n_rlnMicrographName\n_rlnOpticsGroup\nM/a.mrc 1\nM/b.mrc 2\n"
)
PDB = "".join(
    f"ATOM      {n}  CA  GLY A   {n}       {n}.500   2.000   3.000  1.00 10.00           C\n"
    for n in (1, 2)
)
MMT = (
    "[[model]]\nc.V = -80\n\n[c]\nt = 0 bind time\ndot(V) = -(V + 70) / 3\n"
    "    label membrane_potential\n"
)
CELLML = """<?xml version="1.0"?>
<model name="m" xmlns="http://www.cellml.org/cellml/1.1#"
 xmlns:xlink="http://www.w3.org/1999/xlink">
<import xlink:href="part.xml"><component name="mine" component_ref="c"/>
<units name="u" units_ref="ms"/></import>
</model>
"""
PART = """<model name="p" xmlns="http://www.cellml.org/cellml/1.1#">
<units name="ms"><unit units="second" prefix="milli"/></units>
<component name="c"><variable name="t" units="ms"/>
<variable name="V" units="volt" initial_value="1"/>
<math xmlns="http://www.w3.org/1998/Math/MathML">
<apply><eq/><apply><diff/><bvar><ci>t</ci></bvar><ci>V</ci></apply><ci>V</ci></apply></math>
</component></model>
"""
EDGES = "1 2 0.5\n2 3 4\n3 1 1\n1 4 2\n"
MATRIX = "%%MatrixMarket matrix coordinate real symmetric\n% A note\n3 3 2\n2 1 1\n3 2 .5\n"


def by_meshio(writer, **options):
    def write(path):
        data = {"fibres": [np.array([[0, 1.0, 0], [0.6, 0.8, 0]])]}
        names = ("gmsh:physical", "gmsh:geometrical") if writer is meshio.gmsh else ("tags",)
        data |= {name: [np.array([5, 5], np.int32)] for name in names}
        entities = {"gmsh:dim_tags": np.tile([3, 5], (5, 1))} if writer is meshio.gmsh else {}
        cells = [("tetra", np.array([[0, 1, 2, 3], [1, 2, 3, 4]]))]
        with np.printoptions(legacy="1.25"):  # It writes a number's repr.
            writer.write(path, meshio.Mesh(POINTS, cells, entities, data), **options)

    return write


def by_vtk(**options):
    def write(path):
        if path.suffix == ".vti":
            data, writer = vtkCommonDataModel.vtkImageData(), vtkIOXML.vtkXMLImageDataWriter()
            data.SetDimensions(LABELS.shape[::-1])
            data.GetPointData().SetScalars(numpy_to_vtk(LABELS.ravel()))
        else:
            by_meshio(meshio.vtu)(path)
            (reader := vtkIOXML.vtkXMLUnstructuredGridReader()).SetFileName(str(path))
            reader.Update()
            data, writer = reader.GetOutput(), vtkIOXML.vtkXMLUnstructuredGridWriter()
        for name, value in {**options, "FileName": str(path), "InputData": data}.items():
            getattr(writer, f"Set{name}")(value)
        writer.Write()

    return write


def nifti(path):
    nibabel.save(nibabel.Nifti1Image(LABELS.T, np.diag([1, 1, 2, 1.0])), path)


def mrc(path):
    compression = "gzip" if path.suffix == ".gz" else None
    with mrcfile.new(path, LABELS, compression=compression) as file:
        file.voxel_size, file.header.label = 1.5, b""


def tiff(path):
    frames = np.arange(72, dtype="u1").reshape(2, 6, 6)
    tifffile.imwrite(path, frames, photometric="minisblack", compression="lzw", metadata=None)


def saved(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


CRYOSPARC = np.array(
    [(7, b">a.mrc", 0, (8, 8), 1.5, -1, (0.1, 0.2, 0.3), (1, 2), 0)] * 2,
    [
        ("uid", "u8"), ("blob/path", "S8"), ("blob/idx", "u4"), ("blob/shape", "u4", 2),
        ("blob/psize_A", "f4"), ("blob/sign", "f4"), ("alignments3D/pose", "f4", 3),
        ("alignments3D/shift", "f4", 2), ("alignments3D/split", "u4"),
    ],
)  # fmt: skip


def coordinates(path):
    table = read_coordinates(path)
    return places_in(table) if len(table) else []


SAMPLES = [
    Sample(
        "case.toml",
        lambda path: load_case(path).settings,
        (Path(__file__).parents[1] / "jobs/cable.toml").read_text(),
        "text",
    ),
    Sample(
        "site.toml",
        lambda path: load_site(str(path), {}),
        'time = "1:30:00"\nmodules = ["cuda/13"]\nlauncher = "srun -u"\n'
        'cores_per_node = 8\nmemory = "2G"\n',
        "text",
    ),
    Sample(
        "profile.toml",
        read_profile,
        (files("hpcsim.performance") / "profiles/h100.toml").read_text("utf-8"),
        "text",
    ),
    *(Sample(name, mesh, text, "text counted", CARP) for name, text in CARP.items()),
    *(Sample(name, mesh, text, "text counted", TETGEN) for name, text in TETGEN.items()),
    Sample("a.vtx", lambda path: read_vertices(path, 5), "2\nintra\n3\n1\n", "text"),
    Sample(
        "a.adj", lambda path: read_node_values(path, 5), "2\nintra\n3 .5\n0 2\n", "text counted"
    ),
    Sample("surface.vtk", mesh, SURFACE, "text"),
    Sample("text.vtk", mesh, by_meshio(meshio.vtk, binary=False), "text"),
    Sample("binary.vtk", mesh, by_meshio(meshio.vtk, fmt_version="4.2")),
    Sample("text.vtu", mesh, by_vtk(DataMode=0), "text counted closed"),
    Sample("base64.vtu", mesh, by_vtk(DataMode=1, CompressorType=0), "text closed"),
    Sample("zlib.vtu", mesh, by_vtk(DataMode=2), "text closed"),
    Sample(
        "lzma.vtu", mesh, by_vtk(CompressorType=3, EncodeAppendedData=0, HeaderType=64), "closed"
    ),
    *(
        Sample(
            f"{kind}{version[0]}.msh",
            mesh,
            by_meshio(meshio.gmsh, fmt_version=version, binary=kind == "binary"),
            "text counted" * (kind == "text"),
        )
        for version in ("2.2", "4.1")
        for kind in ("text", "binary")
    ),
    Sample("a.nii", image, nifti, "closed"),
    Sample("a.nii.gz", image, nifti, "closed summed"),
    Sample("raw.nrrd", image, NRRD + b"raw\n\n" + LABELS.tobytes(), "closed"),
    Sample(
        "gzip.nrrd", image, NRRD + b"gzip\n\n" + gzip.compress(LABELS.tobytes(), mtime=0), "closed"
    ),
    Sample(
        "a.mha",
        image,
        f"{META}SHORT\nElementDataFile = LOCAL\n".encode() + LABELS.tobytes(),
        "closed",
    ),
    Sample(
        "a.mhd",
        image,
        f"{META}UCHAR\nElementDataFile = é b.raw\n",
        "text closed",
        {"é b.raw": "ab" * 12},
    ),
    Sample("a.vti", image, by_vtk(), "text closed"),
    Sample("a.npy", image, saved(LABELS), "closed"),
    Sample("a.mmt", cell, MMT, "text"),
    Sample("a.cellml", cell, CELLML, "text closed", {"part.xml": PART}),
    Sample(
        "members.csv",
        lambda path: factors_of(Population(file=path)),
        "ina.g,ik.g\n1.5,2\n0.5,1\n",
        "text",
    ),
    Sample("particles.star", particles, PARTICLES, "text"),
    Sample("old.star", particles, OLD_PARTICLES, "text"),
    Sample("micrographs.star", micrographs, MICROGRAPHS, "text"),
    Sample(
        "picks.star",
        coordinates,
        "data_\nloop_\n_rlnCoordinateX\n_rlnCoordinateY\n1.5 2\n30 40\n",
        "text",
    ),
    Sample("picks.box", coordinates, "10 20 8 8\n30 40 8 8\n", "text"),
    Sample("picks.csv", coordinates, "x,y,score\n1.5,2,9\n30,40,8\n", "text"),
    Sample("defects.txt", lambda path: read_defects(path, (9, 9)), "1 2 3 1\n0 5 1 4\n", "text"),
    Sample("a.cs", particles, saved(CRYOSPARC), "closed"),
    Sample("a.mrc", as_tuple(read_map), mrc, "closed"),
    Sample("a.mrc.gz", as_tuple(read_map), mrc, "closed summed"),
    Sample("a.mrcs", movie, mrc, "closed"),
    Sample("a.tif", movie, tiff, "closed"),
    Sample("a.pdb", as_tuple(read_atoms), PDB, "text"),
    Sample(
        "a.cif",
        as_tuple(read_atoms),
        gemmi.read_pdb_string(PDB).make_mmcif_document().as_string(),
        "text",
    ),
    Sample("edges.txt", graph, EDGES, "text"),
    Sample("edges.csv", graph, 'from,to,weight\na,"b, c",1\n"b, c",é,2.5\né,a,3\n', "text"),
    Sample("edges.e", graph, EDGES, "text", {"edges.v": "1\n2\n3\n4\n9\n"}),
    Sample("a.adjlist", graph, "1 2 3\n2 3\n3\n4 1\n", "text"),
    Sample("a.mtx", graph, MATRIX, "text counted"),
    Sample(
        "dense.mtx", graph, "%%MatrixMarket matrix array real general\n2 2\n1\n2\n3\n4\n", "text"
    ),
    Sample("edges.txt.gz", graph, gzip.compress(EDGES.encode(), mtime=0), "closed summed"),
    Sample("edges.txt.bz2", graph, bz2.compress(EDGES.encode()), "closed summed"),
    Sample("edges.txt.xz", graph, lzma.compress(EDGES.encode()), "closed summed"),
]


def pytest_generate_tests(metafunc):
    """A test that takes `sample` gets each, and with `TRAIT_sample` those of the trait."""
    for name in metafunc.fixturenames:
        if name.endswith("sample"):
            chosen = [each for each in SAMPLES if name.rpartition("_")[0] in each.all_traits]
            metafunc.parametrize(name, chosen, ids=[each.name for each in chosen])


@contextmanager
def _capped(megabytes=512, seconds=5):
    """A reader that runs away fails its test, and does not stall or exhaust the machine."""

    def stop(*_):
        pytest.fail(f"it has taken {seconds} s of CPU time")

    limits = resource.getrlimit(resource.RLIMIT_DATA)
    cap = psutil.Process().memory_info().data + (megabytes << 20)
    if limits[0] != resource.RLIM_INFINITY:
        cap = min(cap, limits[0])
    handler = signal.signal(signal.SIGPROF, stop)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_DATA, limits)
        signal.signal(signal.SIGPROF, handler)


@pytest.fixture
def capped():
    return _capped


@pytest.fixture(scope="session")
def sample_named(tmp_path_factory):
    """Its reader has read it, so that nothing is left to compile."""

    @functools.cache
    def find(name):
        sample = next(each for each in SAMPLES if each.name == name)
        sample.reader(sample.written(tmp_path_factory.mktemp("sample")))
        return sample

    return find
