"""Kernels for one point of any layout, which use their fields at that point alone."""

import functools
from collections.abc import Callable
from typing import Any, overload

from hpcsim.parallel.field import Field
from hpcsim.parallel.index_layout import IndexLayout
from hpcsim.steps.kernel import Decorator, Kernel
from hpcsim.steps.launch import Launch


class PointKernel(Kernel):
    """A range kernel on an index layout, and on a grid a stencil that is given the offset zero."""

    def __init__(self, function: Callable[..., None], approximate: bool) -> None:
        super().__init__(function, stencil=False, approximate=approximate)
        _, *passed = self._signature.parameters.values()
        self._signature = self._signature.replace(parameters=passed)

    def _launch(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Launch:
        arguments = self._positional(arguments, keywords)
        layouts = {each.layout for each in arguments if isinstance(each, Field)}
        if len(layouts) != 1:
            raise self.error("a point kernel takes one or more fields, all on the same layout")
        (layout,) = layouts
        return Launch(self, layout, not isinstance(layout, IndexLayout), arguments, layout.context)


@overload
def point_kernel(function: Callable[..., None], /, *, approximate: bool = ...) -> Kernel: ...
@overload
def point_kernel(*, approximate: bool = ...) -> Decorator: ...
def point_kernel(function: Any = None, /, *, approximate: bool = False) -> Kernel | Decorator:
    """A kernel for one point, its first parameter, of whichever layout its fields have.

    A call leaves that parameter out.
    """
    make = functools.partial(PointKernel, approximate=approximate)
    return make if function is None else make(function)
