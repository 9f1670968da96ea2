"""VTK's own reader finds a mesh's points, cells and fields as they were given."""

import numpy as np
import pytest

import hpcsim

vtk_to_numpy = pytest.importorskip("vtkmodules.util.numpy_support").vtk_to_numpy
vtkHDFReader = pytest.importorskip("vtkmodules.vtkIOHDF").vtkHDFReader
vtk = pytest.importorskip("vtkmodules.vtkCommonDataModel")


@pytest.mark.mpi
@pytest.mark.parametrize("kinds", [(4, 2, 3), (3,), ()])
def test_fields_of_a_mesh_are_in_the_order_of_its_ids(context, mpi_tmp_path, kinds):
    random = np.random.default_rng(0)
    points, values = random.random((50, 3)), random.random((50, 3), np.float32)
    cells = {n: random.integers(0, 50, (5 + n, n), np.uint64) for n in kinds}
    layout = hpcsim.IndexLayout(random.permutation(50)[context.rank :: context.size])
    fields = {"v": layout.field(values, components=3), "id": layout.field(np.arange(50))}
    given = None if context.rank else hpcsim.Cells(points, cells)
    hpcsim.Output(mpi_tmp_path, None, context).write_fields("a.vtkhdf", fields, cells=given)
    reader = vtkHDFReader()
    reader.SetFileName(str(mpi_tmp_path / "a.vtkhdf"))
    reader.Update()
    mesh = reader.GetOutput()
    assert np.array_equal(vtk_to_numpy(mesh.GetPoints().GetData()), points)
    assert np.array_equal(vtk_to_numpy(mesh.GetPointData().GetArray("v")), values)
    assert np.array_equal(vtk_to_numpy(mesh.GetPointData().GetArray("id")), np.arange(50))
    types = {2: vtk.VTK_LINE, 3: vtk.VTK_TRIANGLE, 4: vtk.VTK_TETRA}
    found = [
        (cell.GetCellType(), [cell.GetPointId(k) for k in range(cell.GetNumberOfPoints())])
        for cell in map(mesh.GetCell, range(mesh.GetNumberOfCells()))
    ]
    assert found == [(types[n], row) for n in kinds for row in cells[n].tolist()]


@pytest.mark.mpi
def test_cells_that_are_missing_or_of_another_mesh_are_refused(context, mpi_tmp_path):
    field = hpcsim.IndexLayout(np.arange(8)[context.rank :: context.size]).field()
    output = hpcsim.Output(mpi_tmp_path, None, context)
    with pytest.raises(hpcsim.Error, match="need cells="):
        output.write_fields("a.vtkhdf", {"u": field})
    with pytest.raises(hpcsim.Error, match="8 items, but the cells 7 points"):
        output.write_fields("a.vtkhdf", {"u": field}, hpcsim.Cells(np.zeros((7, 3)), {}))


@pytest.mark.parametrize(
    ("axes", "cells", "message"),
    [
        (2, {}, "rows of x, y and z"),
        (3, {3: [[0, 1]]}, "rows of 2, 3 or 4"),
        (3, {2: [[0.0, 1.0]]}, "whole ids"),
        (3, {2: [[0, 4]]}, "but there are 4"),
    ],
)
def test_cells_that_vtk_would_misread_are_refused(axes, cells, message):
    with pytest.raises(hpcsim.InputError, match=message):
        hpcsim.Cells(np.zeros((4, axes)), cells)
