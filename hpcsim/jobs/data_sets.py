"""Fields of each kind of layout, as the data set that a VTKHDF file holds."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from hpcsim.errors import Error
from hpcsim.grid.grid import Grid
from hpcsim.grid.masked import MaskedGrid
from hpcsim.parallel.context import Context
from hpcsim.parallel.field import Field
from hpcsim.parallel.redistribute import Spread
from hpcsim.storage.cells import Cells, Unstructured
from hpcsim.storage.image import Image
from hpcsim.storage.vtkhdf import DataSet

T = TypeVar("T")


def data_set_of(
    name: str, fields: Mapping[str, Field], cells: Cells | None, context: Context
) -> Callable[[], DataSet]:
    """Collective. What gives views of the fields as they then are, for the file `name`."""
    layouts = {field.layout for field in fields.values()}
    if len(layouts) != 1:
        raise Error(f"{name}: a file takes fields of one layout, not of {len(layouts)}")
    if unfit := [key for key in fields if key in ("", ".") or "/" in key]:
        raise Error(f"{name}: a field's name cannot be {unfit[0]!r}: HDF5 reads it as a path")
    (layout,) = layouts
    if isinstance(layout, Grid):
        return lambda: _image(layout, fields)
    if isinstance(layout, MaskedGrid):
        return _masked_image(layout, fields)
    context.once(_check_cells, name, cells, layout.shape[0])
    return lambda: Unstructured(cells, {key: Spread.of(f, f.local) for key, f in fields.items()})


def _check_cells(name: str, cells: Cells | None, items: int) -> None:
    if not isinstance(cells, Cells):
        raise Error(f"{name}: fields of an IndexLayout need cells=hpcsim.Cells(...) on rank 0")
    if len(cells.points) != items:
        raise Error(
            f"{name}: the fields have {items} items, but the cells {len(cells.points)} points"
        )


def _zyx(axes: str, values: Sequence[T], filler: T) -> tuple[T, ...]:
    return tuple(values[axes.index(axis)] if axis in axes else filler for axis in "zyx")


def _image(grid: Grid, fields: Mapping[str, Field]) -> Image:
    axes, absent = grid.axes, 3 - len(grid.shape)
    order = [axes.index(axis) for axis in "zyx"[absent:]]
    shape, block = _zyx(axes, grid.shape, 1), _zyx(axes, grid.block, slice(0, 1))
    arrays = {
        key: Spread(
            shape + field.shape[len(order) :],
            block,
            field.local.transpose(*order, *range(len(order), len(field.shape)))[(None,) * absent],
        )
        for key, field in fields.items()
    }
    return Image(shape, _zyx(axes, grid.spacing, 1.0), _zyx(axes, grid.origin, 0.0), arrays)


def _masked_image(grid: MaskedGrid, fields: Mapping[str, Field]) -> Callable[[], Image]:
    """With NaN outside the mask, so that whole numbers become reals that hold them."""
    shape = _zyx(grid.axes, grid.mask_shape, 1)
    placed = _zyx(grid.axes, grid.spacing, 1.0), _zyx(grid.axes, grid.origin, 0.0)
    places = np.ravel_multi_index(_zyx(grid.axes, list(grid.voxels.T), 0), shape)

    def spread(field: Field) -> Spread:
        local = field.local.astype(np.result_type(field.dtype, np.float32), copy=False)
        return Spread((math.prod(shape), *field.shape[1:]), (places,), local, np.nan)

    return lambda: Image(shape, *placed, {k: spread(f) for k, f in fields.items()}, flat=True)
