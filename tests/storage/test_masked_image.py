"""VTK's own reader finds the points of a masked grid in their places, and NaN between them."""

import numpy as np
import pytest

import hpcsim
from hpcsim.parallel import redistribute

vtk_to_numpy = pytest.importorskip("vtkmodules.util.numpy_support").vtk_to_numpy
vtkHDFReader = pytest.importorskip("vtkmodules.vtkIOHDF").vtkHDFReader


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("shape", "axes"), [((9, 6, 7), "zyx"), ((9, 6, 7), "yxz"), ((9, 11), "xy"), ((40,), "x")]
)
def test_each_voxel_is_in_its_place(context, mpi_tmp_path, monkeypatch, shape, axes):
    monkeypatch.setattr(redistribute, "SLAB_BYTES", 96)  # Some slabs then hold no point.
    mask = np.random.default_rng(0).random(shape) < 0.6
    mask[2:6] = False
    spacing, origin = np.array([0.5, 2, 3])[: len(shape)], np.array([1, -2, 7])[: len(shape)]
    grid = hpcsim.MaskedGrid(mask, spacing=spacing, origin=origin, axes=axes)
    places = np.zeros((mask.sum(), 3))
    places[:, ["xyz".index(axis) for axis in axes]] = origin + spacing * np.argwhere(mask)
    large = 2**24 + np.arange(mask.sum(), dtype=np.int32)
    fields = {"place": grid.field(places, components=3), "large": grid.field(large)}
    hpcsim.Output(mpi_tmp_path, None, context).write_fields("a.vtkhdf", fields)
    reader = vtkHDFReader()
    reader.SetFileName(str(mpi_tmp_path / "a.vtkhdf"))
    reader.Update()
    image = reader.GetOutput()
    place, found = (vtk_to_numpy(image.GetPointData().GetArray(name)) for name in fields)
    inside = ~np.isnan(found)
    assert found.size == mask.size and np.isnan(place[~inside]).all()
    assert np.array_equal(place[inside], [image.GetPoint(n) for n in np.flatnonzero(inside)])
    assert np.array_equal(place[inside], places[found[inside].astype(int) - 2**24])
    samples = hpcsim.Sampler(fields["large"], [len(large) - 1, 0, 5])
    samples.take()
    if (taken := samples.gather()) is not None:
        assert np.array_equal(taken[:, 0], large[[-1, 0, 5]])
