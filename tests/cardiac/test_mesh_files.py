"""Meshes as VTK, meshio and people write them, and the job that describes them."""

import json
import struct
from dataclasses import replace

import meshio
import numpy as np
import pytest
import vtk
from hpcsim_cardiac.formats.numbers import WORD, parse
from hpcsim_cardiac.formats.opencarp import read_elements, read_node_values, read_vertices
from hpcsim_cardiac.geometry.box_mesh import box_mesh
from hpcsim_cardiac.geometry.mesh_reading import read_mesh
from hpcsim_cardiac.geometry.mesh_writing import write_opencarp
from vtk.util.numpy_support import vtk_to_numpy

import hpcsim

POINTS = "5\n0 0 0\n1000 0 0\n0 1000 0\n0 0 1000\n1000 1000 1000\n"
ELEMENTS = "2\nTt 0 1 2 3 1\nTt 1 2 3 4 2\n"


def sample(size=(2, 1, 1)):
    mesh = box_mesh(size, 0.5)
    tags = np.arange(len(mesh.tags), dtype=np.int32) % 3
    return replace(mesh, tags=tags, node_data={"wall depth": mesh.points_mm[:, 0] / 4})


def write_vtu(path, mesh):
    ((corners, cells),) = mesh.cells.items()
    arrays = {name: getattr(mesh, name) for name in ("tags", "fibres", "sheets")}
    by_cell = {name: [values] for name, values in arrays.items() if values is not None}
    blocks = {{3: "triangle", 4: "tetra"}[corners]: cells}
    meshio.write_points_cells(path, mesh.points_mm, blocks, dict(mesh.node_data), by_cell)


def assert_same(got, mesh):
    np.testing.assert_allclose(got.points_mm, mesh.points_mm, atol=1e-12)
    np.testing.assert_equal(dict(got.cells), dict(mesh.cells))
    for name in ("tags", "fibres", "sheets"):
        np.testing.assert_array_equal(getattr(got, name), getattr(mesh, name))


def through_vtk(path):
    reader = vtk.vtkXMLUnstructuredGridReader()
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


@pytest.fixture
def files(tmp_path):
    """Write files of one stem, by their suffixes."""

    def write(**texts):
        for suffix, text in texts.items():
            (tmp_path / f"heart.{suffix}").write_bytes(text.encode())
        return tmp_path / "heart"

    return write


def test_numbers_are_read_as_python_reads_them():
    random = np.random.default_rng(0)
    numbers = random.normal(size=3000) * 10.0 ** random.integers(-12, 12, 3000)
    styles = ["%.17g", "%f", "%+.5E", "%d", "%.30f", "%.0f."]
    words = [styles[k % 6] % each for k, each in enumerate(numbers)]
    gaps = random.choice([" ", "\t ", "\n", " \r\n", "\n\n"], len(words))
    text = "".join(gap + each for gap, each in zip(gaps, words))
    values, ends = parse(text.encode())
    np.testing.assert_allclose(values, list(map(float, words)), rtol=5e-16)
    assert ends.tolist() == np.cumsum([len(line.split()) for line in text.split("\n")]).tolist()
    assert parse(b"1.2345678901234567e-300 1e-999")[0] == pytest.approx(
        [1.2345679e-300, 0], abs=0, rel=1e-6
    )
    assert (parse(b"1,5 - . 1e 1.2.3 nan 1e999 0x1 1-2")[0] >= WORD).all()


def test_an_opencarp_mesh_is_found_by_its_stem_or_any_of_its_files(tmp_path):
    write_opencarp(tmp_path / "a.b", mesh := sample())
    for suffix in ("", ".pts", ".elem", ".lon"):
        assert_same(read_mesh(tmp_path / f"a.b{suffix}"), mesh)


def test_opencarp_files_as_they_come(files):
    elements = "\ufeff4\r\nTr 0 1 2 9\r\nTt 0 1 2 3 4.0\r\n\r\nLN 3 4\r\n  Tr 1 2 4 5 # atrium"
    mesh = read_mesh(files(pts=POINTS, elem=elements, lon="1 0 0\n0 -3 4\n0 0 0\n2 0 0\n\n"))
    assert {k: v.tolist() for k, v in mesh.cells.items()} == {
        4: [[0, 1, 2, 3]], 3: [[1, 2, 4]], 2: [[3, 4]],
    }  # fmt: skip
    assert mesh.parents.tolist() == [1, 3, 2] and mesh.tags.tolist() == [4, 5, 0]
    np.testing.assert_allclose(mesh.fibres, [[0, -0.6, 0.8], [1, 0, 0], [0, 0, 0]])


def test_fibres_by_node_are_averaged_whatever_their_sense(files):
    lon = "2\n" + "1 0 0 1 1 0\n-1 0 0 1 1 0\n" * 2 + "1 0 0 1 1 0\n"
    mesh = read_mesh(files(pts=POINTS, elem=ELEMENTS, lon=lon))
    np.testing.assert_allclose(abs(np.c_[mesh.fibres, mesh.sheets]), [[1, 0, 0, 0, 1, 0]] * 2)


XML = [
    {"DataMode": 0},
    {"DataMode": 1},
    {"DataMode": 1, "CompressorType": 0},
    {"DataMode": 2, "BlockSize": 64, "ByteOrder": 0},
    {"DataMode": 2, "CompressorType": 0, "HeaderType": 64},
    {"DataMode": 2, "CompressorType": 0, "EncodeAppendedData": 0, "HeaderType": 64},
    {"DataMode": 2, "CompressorType": 3, "EncodeAppendedData": 0, "HeaderType": 64},
]
LEGACY = [{"FileType": kind, "FileVersion": version} for kind in (1, 2) for version in (42, 51)]


@pytest.mark.parametrize("surface", [False, True])
@pytest.mark.parametrize("options", XML + LEGACY, ids=str)
def test_every_encoding_that_vtk_writes(tmp_path, options, surface):
    write_vtu(tmp_path / "own.vtu", mesh := sample((2, 1) if surface else (2, 1, 1)))
    assert_same(read_mesh(tmp_path / "own.vtu", "mm"), mesh)
    data = through_vtk(tmp_path / "own.vtu")
    data.GetCellData().SetActiveScalars("tags")
    data.GetCellData().SetActiveVectors("fibres")
    data.GetCellData().GetArray("sheets").GetRange(-1)  # Adds metadata.
    if surface:
        convert = vtk.vtkGeometryFilter()
        convert.SetInputData(data)
        convert.MergingOff()
        convert.Update()
        data = convert.GetOutput()
        mesh = replace(mesh, points_mm=vtk_to_numpy(data.GetPoints().GetData()))
    kind = "PolyData" if surface else "UnstructuredGrid"
    writer = getattr(vtk, f"vtk{'XML' * (options in XML)}{kind}Writer")()
    path = tmp_path / ("a.vtk" if options in LEGACY else "a.vtp" if surface else "a.vtu")
    for name, value in {**options, "FileName": str(path), "InputData": data}.items():
        getattr(writer, f"Set{name}")(value)
    writer.Write()
    assert_same(got := read_mesh(path, "mm"), mesh)
    np.testing.assert_array_equal(got.node_data["wall depth"], got.points_mm[:, 0] / 4)
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(hpcsim.InputError, match="cut short"):
        read_mesh(path, "mm")


@pytest.mark.parametrize("kind", [12, 13, 14, 24, 25, 26, 9, 22, 21])
def test_other_shapes_are_split_without_gaps(tmp_path, kind):
    source, writer = vtk.vtkCellTypeSource(), vtk.vtkXMLUnstructuredGridWriter()
    source.SetCellType(kind)
    source.SetBlocksDimensions(3, 2, 2)
    source.Update()
    grid = source.GetOutput()
    # Numbered at random, so that faces are cut both ways.
    order = np.random.default_rng(0).permutation(grid.GetNumberOfPoints())
    nodes = vtk_to_numpy(grid.GetCells().GetConnectivityArray())
    points = vtk_to_numpy(grid.GetPoints().GetData())
    nodes[:], points[order] = order[nodes], points.copy()
    writer.SetFileName(str(tmp_path / "a.vtu"))
    writer.SetInputData(grid)
    writer.Write()
    mesh = read_mesh(tmp_path / "a.vtu", "mm")
    volume, faces = {9: (6, 12), 22: (6, 12), 21: (0.03, 0)}.get(kind, (12, 64))
    assert mesh.volumes_mm3.sum() == pytest.approx(volume)
    ends = mesh.points_mm[mesh.faces()]
    area = np.linalg.norm(np.cross(ends[:, 1] - ends[:, 0], ends[:, 2] - ends[:, 0]), axis=1) / 2
    assert area.sum() == pytest.approx(faces / 2)
    assert len(set(mesh.parents)) == mesh.file_elements == grid.GetNumberOfCells()


def test_polylines_and_polygons_become_lines_and_triangles(files):
    text = (
        "# vtk DataFile Version 3.0\n\nASCII\nDATASET POLYDATA\nPOINTS 6 float\n"
        "0 0 0 1 0 0 1 1 0 0 1 0 0 3 0 0 6 0\nPOLYGONS 1 5\n4 0 1 2 3\nLINES 1 4\n3 3 4 5\n"
        "CELL_DATA 2\nSCALARS Region int\nLOOKUP_TABLE default\n7 8"
    )
    mesh = read_mesh(files(vtk=text).with_suffix(".vtk"), "mm")
    assert mesh.tags.tolist() == [8, 8, 7, 7]
    np.testing.assert_allclose(mesh.volumes_mm3, [0.5, 0.5, 0.02, 0.03])


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("version", ["2.2", "4.1"])
def test_gmsh_files_lose_their_boundary_and_curves(tmp_path, version, binary):
    mesh = sample()
    cells = [("line", mesh.edges()[:3]), ("triangle", mesh.faces()), ("tetra", mesh.cells[4])]
    tags = [np.full(len(each), 5 + k) for k, (_, each) in enumerate(cells)]
    entities = np.tile([3, 7], (len(mesh.points_mm), 1))
    entities[:2] = [[1, 5], [2, 6]]
    data = {"gmsh:physical": tags, "gmsh:geometrical": tags}
    theirs = meshio.Mesh(mesh.points_mm, cells, {"gmsh:dim_tags": entities}, data)
    meshio.gmsh.write(tmp_path / "a.msh", theirs, version, binary)
    got = read_mesh(tmp_path / "a.msh", "cm")
    assert list(got.cells) == [4] and set(got.tags) == {7}
    np.testing.assert_allclose(got.points_mm[got.cells[4]], 10 * mesh.points_mm[mesh.cells[4]])


def test_a_gmsh_element_in_two_groups_counts_once(files):
    text = (
        "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$Nodes\n3\n1 0 0 0\n2 1 0 0\n5 0 1 0\n$EndNodes\n"
        "$Elements\n2\n1 2 2 7 1 1 2 5\n2 2 2 8 1 1 2 5\n$EndElements\n"
    )
    assert read_mesh(files(msh=text).with_suffix(".msh"), "mm").tags.tolist() == [7]
    for node in (3, 6):
        with pytest.raises(hpcsim.InputError, match=r"heart.msh: .*out of range"):
            read_mesh(files(msh=text.replace("2 5", f"2 {node}")).with_suffix(".msh"), "mm")


# As Gmsh 5 writes it: a volume in two groups, with a point embedded, beside a surface in none.
GMSH = """$MeshFormat\n4.2 0 8\n$EndMeshFormat
$Entities\n1 0 1 1\n9 0 0 0 0\n1 0 0 0 1 1 0 0 0 0\n1 0 0 0 1 1 1 2 5 9 1 1 1 0 9\n$EndEntities
$Nodes\n2 5 1 2000000000\n2 1 1 1\n2000000000\n1 1 1 .5 .5\n3 1 0 4\n4\n3\n2\n1
0 0 1\n0 1 0\n1 0 0\n0 0 0\n$EndNodes
$Elements\n2 3 1 30\n2 1 2 1\n1 1 2 3\n3 1 4 2\n20 1 2 3 4\n30 2 3 4 2000000000\n$EndElements
$ElementData\n1\n"fibres"\n1\n0\n3\n0\n3\n2\n1 2 20 30\n2\n30\n20\n0 0 1\n0 1 0\n$EndElementData
"""


def test_gmsh_numbers_may_have_any_order_and_gaps(files):
    mesh = read_mesh(files(msh=GMSH).with_suffix(".msh"), "mm")
    assert mesh.cells[4].tolist() == [[4, 3, 2, 1], [3, 2, 1, 0]] and mesh.tags.tolist() == [5, 5]
    assert mesh.points_mm[0].tolist() == [1, 1, 1]
    assert mesh.fibres.tolist() == [[0, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("4.2 0", "4 0", "save it as version 4.2, 4.1 or 2.2"),
        ("20 1 2", "20 0 2", "node 0 is out of range"),
        ("20 1 2", "20 2", "Elements holds less than its counts"),
        ("\n4\n3\n", "\n3\n3\n", "two nodes have the number 3"),
        ("\n2\n30\n20\n0 0 1", "\n1\n20", "the fibre or sheet of element 3 is not finite"),
        ("Entities", "PartitionedEntities", "without its partitions"),
    ],
)
def test_a_bad_gmsh_file_is_refused_with_the_cause(files, old, new, message):
    with pytest.raises(hpcsim.InputError, match=f"heart.msh: .*{message}"):
        read_mesh(files(msh=GMSH.replace(old, new)).with_suffix(".msh"), "mm")


def test_binary_gmsh_elements_may_each_have_a_header(tmp_path):
    nodes = b"".join(struct.pack("<i3d", n + 1, *row) for n, row in enumerate(np.eye(4, 3)))
    rows = [2, 1, 1, 1, 7, 1, 2, 3], [2, 1, 1, 2, 8, 1, 2, 4], [1, 1, 0, 3, 3, 4]
    (tmp_path / "a.msh").write_bytes(
        b"$MeshFormat\n2.2 1 8\n\1\0\0\0\n$EndMeshFormat\n$Nodes\n4\n%s\n$EndNodes\n"
        b"$Elements\n3\n%s\n$EndElements\n" % (nodes, np.concatenate(rows).astype("<i4").tobytes())
    )
    mesh = read_mesh(tmp_path / "a.msh", "mm")
    assert mesh.cells[3].tolist() == [[0, 1, 2], [0, 1, 3]] and mesh.tags.tolist() == [7, 8, 0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "int\nLOOKUP_TABLE default\n7",
            "unsigned_char\nLOOKUP_TABLE default\n300",
            "fit its type",
        ),
        ("4 0 1 2 3", "4 0 1 2 4294967299", "fit its type"),
        ("TYPES 1\n10", "TYPES 1\n5", "triangle has a wrong number of nodes"),
    ],
)
def test_vtk_numbers_are_not_cut_to_fit(files, old, new, message):
    text = (
        "# vtk DataFile Version 3.0\nASCII\nDATASET UNSTRUCTURED_GRID\nPOINTS 4 float\n"
        "0 0 0 1 0 0 0 1 0 0 0 1\nCELLS 1 5\n4 0 1 2 3\nCELL_TYPES 1\n10\n"
        "CELL_DATA 1\nSCALARS Region int\nLOOKUP_TABLE default\n7"
    )
    assert read_mesh(files(vtk=text).with_suffix(".vtk"), "mm").tags.tolist() == [7]
    with pytest.raises(hpcsim.InputError, match=message):
        read_mesh(files(vtk=text.replace(old, new)).with_suffix(".vtk"), "mm")


def test_a_tetgen_mesh_may_count_from_one(files):
    nodes = "# nodes\n4 3 0 1\n1 0 0 0 1\n2 1 0 0 1\n3 0 1 0 1\n4 0 0 1 0\n"
    stem = files(node=nodes, ele="1 4 1\n1 1 2 3 4 6\n# by tetgen\n", axi="1\n0 2 0\n")
    mesh = read_mesh(stem, "mm")
    assert mesh.cells[4].tolist() == [[0, 1, 2, 3]] and mesh.tags.tolist() == [6]
    assert mesh.fibres.tolist() == [[0, 1, 0]] and mesh.sheets is None


def test_arrays_are_named_by_hand_where_their_names_leave_doubt(tmp_path):
    mesh = replace(sample(), fibres=None, sheets=None)
    x, y = (np.tile(row, (len(mesh.points_mm), 1)) for row in np.eye(2, 3))
    data = {"fiber_endo": x, "fiber_epi": y, "zone": (mesh.points_mm[:, 0] > 1.2).astype("u1")}
    write_vtu(path := tmp_path / "a.vtu", replace(mesh, node_data=data))
    with pytest.raises(hpcsim.InputError, match="any of fiber_endo, fiber_epi"):
        read_mesh(path, "mm")
    with pytest.raises(hpcsim.InputError, match=r"called 'f'.*are: tags, fiber_endo"):
        read_mesh(path, "mm", "f")
    got = read_mesh(path, "mm", "fiber_epi", tags="zone")
    assert (got.fibres == [0, 1, 0]).all()
    np.testing.assert_array_equal(got.tags, got.centres_mm()[:, 0] > 1.3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pts": POINTS.replace("1000", "10")}, r"heart.elem: the mesh's unit is not stated"),
        ({"lon": "1\n1 0 0\n"}, r"heart.lon: it holds 1 fibres, but the mesh has 2 elements"),
        ({"lon": "1 0 0\nnan 0 0\n"}, r"heart.lon, line 2 .*finite"),
        ({"elem": ELEMENTS.replace("3 4", "3 5")}, r"heart.elem: element 1 has node 5.*range"),
        ({"elem": ELEMENTS.replace("t 0", "t -1")}, r"heart.elem: element 0 has node -1"),
        ({"elem": ELEMENTS.replace("3 4", "3 3")}, r"heart.elem: degenerate.*: 1 \(1 in all"),
        ({"pts": POINTS.replace("0 0 1000", "9 9 0")}, r"heart.elem: degenerate.*: 0 \("),
        ({"elem": ELEMENTS.replace("3 4", "3 3.5")}, r"heart.elem: node numbers must be whole"),
        ({"elem": ELEMENTS.replace("3 4", "3 x")}, r"heart.elem, line 3 .*only numbers"),
        ({"elem": ELEMENTS.replace(" 4 2", "")}, r"heart.elem, line 3 .*4 nodes and a tag"),
        ({"elem": "1\nHx 0 1 2 3 4 0 1 2\n"}, r"heart.elem, line 2 .*hexahedra"),
        ({"elem": "0\n"}, r"heart.elem: it holds no"),
        ({"pts": POINTS[:-15]}, r"heart.pts, line 1 .*5 nodes are promised, but 4 follow"),
        ({"pts": POINTS.replace("0 0 0", "0,5 0 0", 1)}, r"heart.pts, line 2 \('0,5 0 0'\)"),
        ({"pts": ""}, r"heart.pts: the file is empty"),
    ],
)
def test_a_bad_mesh_is_refused_with_its_file_and_the_cause(files, changes, message):
    with pytest.raises(hpcsim.InputError, match=message):
        read_mesh(files(**{"pts": POINTS, "elem": ELEMENTS} | changes))


def test_lists_and_values_by_node(files):
    def read(reader, text):
        return reader(files(txt=text).with_suffix(".txt"), 4).tolist()

    for text in ("2\nintra\n3\n1\n", "# apex\n2\nextra\n3\n1", "2\n3\n1\n", "3\n1\n"):
        assert read(read_vertices, text) == read(read_elements, text) == [3, 1]
    for text in ("1\n2\n.5\n4\n", "4\n1\n2\n.5\n4\n"):
        assert read(read_node_values, text) == [1, 2, 0.5, 4]
    np.testing.assert_equal(
        read(read_node_values, "2\nintra\n3 .5\n0 2\n"), [2, np.nan, np.nan, 0.5]
    )
    for reader, text, message in [
        (read_vertices, "1\nintra\n4\n", "line 3 .*out of range"),
        (read_vertices, "3\nintra\n1\n", "3 nodes are promised"),
        (read_node_values, "1 2\n3 4\n1 5\n", "line 1 .*another value"),
        (read_elements, "1\n3\n", "may be a count"),
        (read_node_values, "1\n2\n", "2 values, but the mesh has 4 nodes"),
    ]:
        with pytest.raises(hpcsim.InputError, match=message):
            read(reader, text)


@pytest.mark.parametrize(
    ("name", "unit", "fibres", "counts", "size"),
    [
        ("atrium_opencarp/Fibre_Labarthe", None, None, (15761, 15761, 31174), None),
        ("ventricle_vtu/fibersLong.vtu", "mm", None, (9385, 9385, 43072), [20, 20, 25]),
        ("biventricle_surface/heart.vtp", "mm", None, (24991, 24991, 49978), None),
        (
            "ellipsoid_tetgen/ellipsoid_8225_elements_quad.node", "cm",
            "ellipsoid_8225_elements.ortho", (12970, 1840, 8225), [8, 10, 10],
        ),
    ],
)  # fmt: skip
def test_real_meshes_match_their_descriptions(reference_data, name, unit, fibres, counts, size):
    path = reference_data / "cardiac/meshes" / name
    mesh = read_mesh(path, unit, fibres and path.with_name(fibres))
    assert (len(mesh.points_mm), mesh.used.sum(), len(mesh.tags)) == counts
    if size:
        np.testing.assert_allclose(np.ptp(mesh.points_mm, axis=0), size, rtol=0.01)
    if path.suffix == ".vtp":
        enclosed = abs(np.linalg.det(mesh.points_mm[mesh.faces()]).sum()) / 6
        assert enclosed == pytest.approx(144_800, rel=1e-3)
        assert set(mesh.node_data["class"]) == {1, 2, 3, 4}
    elif path.suffix == ".vtu":
        theirs = vtk_to_numpy(through_vtk(path).GetCellData().GetArray("FIB_DIR"))
        np.testing.assert_allclose(mesh.fibres, theirs, atol=1e-6)
    else:
        text = path.with_name(fibres or f"{path.name}.lon")
        theirs = np.loadtxt(text, skiprows=bool(fibres) + 0)
        np.testing.assert_allclose(mesh.fibres, theirs[:, :3], atol=1e-5)


@pytest.mark.parametrize(("flag", "ranks"), [("--mesh-unit", None), ("--mesh_unit", 2)])
def test_the_job_reports_a_mesh(command, tmp_path, flag, ranks):
    write_opencarp(tmp_path / "box", sample())
    flags = "--mesh", "box", flag, "um", "--refine", "1", "--output", "out"
    done = command("cardiac", "mesh", *flags, ranks=ranks)
    assert done.returncode == 0, done.stderr
    results = json.loads((tmp_path / "out/summary.json").read_text())["results"]
    assert (results["nodes"], results["elements"], results["size_mm"]) == (45, 96, [2, 1, 1])
    assert results["volume_mm3"] == pytest.approx(2) and results["edge_mm"]["least"] == 0.5
    assert results["quality"]["least"] == pytest.approx(0.5)
    assert results["tags"] == {"0": 32, "1": 32, "2": 32} and results["fibres"]
    assert results["parts"] == 1
    assert results["refined"] == {"nodes": 225, "elements": 768}
