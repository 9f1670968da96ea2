"""Functions that mean something inside a kernel only."""

from typing import Any, NoReturn

from hpcsim.errors import KernelError


def _outside(name: str) -> NoReturn:
    raise KernelError(f"hpcsim.{name} can only be called inside a kernel")


def index() -> tuple[int, ...]:
    """In a stencil, the point's indices in the whole grid."""
    _outside("index")


def atomic_add(array: Any, where: int | tuple[int, ...], value: float) -> Any:
    """Add to `array[where]`, safely among threads, and give the value that it held before."""
    _outside("atomic_add")


def atomic_min(array: Any, where: int | tuple[int, ...], value: int) -> Any:
    """Lower an integer `array[where]` to `value`, safely among threads; give its value before."""
    _outside("atomic_min")


# The rest serve `elementary.py`, and are not public.


def rint(x: float) -> float:
    """The nearest whole number, as a real."""
    _outside("rint")


def floor(x: float) -> float:
    """The whole number at or below x, as a real."""
    _outside("floor")


def scale(x: float, n: float) -> float:
    """x times 2**n, for a whole n within twice the range of exponents."""
    _outside("scale")


def exponent(x: float) -> float:
    """The whole n that puts x / 2**n between sqrt(1/2) and sqrt(2), for a normal x > 0."""
    _outside("exponent")


def fma(a: float, b: float, c: float) -> float:
    """a b + c, rounded once."""
    _outside("fma")


def quotient(a: int, b: int) -> int:
    """a / b rounded towards zero, for b other than 0 and -1."""
    _outside("quotient")


def library(function: Any, x: float) -> float:
    """The device's own version of a function of `math`."""
    _outside("library")


# These serve the loops of sparse matrices, over the framework's own tables.


def unchecked(table: Any, index: int) -> Any:
    """`table[index]`, for an index that is known to lie within it."""
    _outside("unchecked")


def owned(place: int) -> int:
    """`place`, which every field of the kernel is known to own."""
    _outside("owned")


def listed(place: int) -> int:
    """`place`, which every field is known to hold, and to own if the index is an interior one."""
    _outside("listed")


def first_lane(x: int) -> int:
    """The value in a CPU vector's first lane. On a GPU, the thread's own."""
    _outside("first_lane")


def apart(function: Any, *arguments: Any) -> Any:
    """The real that a function without effects gives, rounded alike wherever it is called."""
    _outside("apart")


def row_body(function: Any, *arguments: Any) -> None:
    """Call a row's body, whose size the schedule needs to know."""
    _outside("row_body")
