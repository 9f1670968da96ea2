"""Copy the items of a field to a field of another layout, wherever their owners are."""

import math
from typing import Any

import numpy as np

from hpcsim.devices.device import HostArray
from hpcsim.errors import InputError
from hpcsim.kernels.form import RowEnds
from hpcsim.parallel.field import Field
from hpcsim.parallel.index_layout import IndexLayout
from hpcsim.steps.point_kernel import point_kernel
from hpcsim.steps.window import Window, scratch


@scratch
@point_kernel
def _show(at: Any, window: Any, places: Any, source: Any) -> None:
    window[places[at]] = source[at]


@point_kernel
def _take(at: Any, target: Any, places: Any, window: Any) -> None:
    target[at] = window[places[at]]


class Remap:
    """Collective. A call sets item n of `target` to item `numbers[n]` of `source`, or to 0 for -1.

    Rank 0 gives `numbers`. Items count by their ids, and on a grid in C order.
    """

    def __init__(self, target: Field, source: Field, numbers: Any) -> None:
        context, count = source.context, math.prod(source.shape)
        if target.components or source.components:
            raise InputError("a remap takes fields without components")
        context.once(_check, numbers, math.prod(target.shape), count)
        layout = target.layout
        whole = None if context.rank else np.reshape(numbers, layout.shape)
        own, wanted = _numbers(source), context.deal(whole, layout.select(())[2])
        order = np.argsort(own, axis=None)
        held = np.append(own.ravel()[order], count)
        found = np.searchsorted(held, wanted)
        near = held[found] == wanted
        ghosts = np.unique(wanted[~near & (wanted >= 0)])
        # The last item of the window stays 0.
        far = own.size + np.where(wanted < 0, ghosts.size, np.searchsorted(ghosts, wanted))
        places = np.where(near, np.append(order, 0)[found], far)
        transfers = IndexLayout(own, ghosts, context).transfers(frozenset(), RowEnds())
        self._window = Window(own.size + ghosts.size + 1, source.dtype, transfers, context)
        self._source = _holding(np.arange(own.size).reshape(own.shape), source), source
        self._target = target, _holding(places, target)

    def __call__(self) -> None:
        """Collective. This can be recorded."""
        _show(self._window.array, *self._source)
        self._window.share()
        _take(*self._target, self._window.array)


def _check(given: Any, size: int, count: int) -> None:
    numbers = np.ravel(given)
    whole = numbers.dtype.kind in "iu" and numbers.size == size
    if not (whole and -1 <= numbers.min() <= numbers.max() < count < 2**31):
        raise InputError(
            f"a remap needs a number from -1 to {count - 1} for each of the target's {size} items, "
            "and a source of fewer than 2**31"
        )


def _numbers(field: Field) -> HostArray:
    """Of this rank's items, in the shape of its block."""
    layout: Any = field.layout
    if isinstance(layout, IndexLayout):
        return layout.ids
    spans = (np.arange(each.start, each.stop) for each in layout.block)
    return np.asarray(np.ravel_multi_index(np.ix_(*spans), layout.shape))


def _holding(values: HostArray, like: Field) -> Field:
    layout: Any = like.layout
    field: Field = layout.field(dtype=np.int32)
    with field.edit() as view:
        view[...] = like.context.xp.asarray(values)
    return field
