"""What a team kernel may call, beside the kernel language. Only the framework writes such kernels.

A team is some blocks of threads. On a CPU a block is one thread, and so is a group of lanes. The
kernel's own indices are not checked.
"""

from typing import Any

from hpcsim.kernels.intrinsics import _outside


def block() -> int:
    """This thread's block."""
    _outside("block")


def blocks() -> int:
    _outside("blocks")


def place_in_block() -> int:
    _outside("place_in_block")


def barrier(gate: Any) -> None:
    """Wait for the whole team, and see what it wrote. `gate` is an int32 that was once zero."""
    _outside("barrier")


def block_barrier() -> None:
    _outside("block_barrier")


def from_lane(value: Any, lane: int, lanes: int) -> Any:
    """The value in a lane of this group of so many `lanes`, all of which must call."""
    _outside("from_lane")


def any_lane(truth: bool, lanes: int) -> bool:
    _outside("any_lane")


def item(array: Any, index: int, valid: bool) -> Any:
    """Zero where it is not valid. No branch guards it, so a thread's loads travel together."""
    _outside("item")


def as_item(array: Any, value: Any) -> Any:
    """A user's value, which must be of a kind that the array can hold."""
    _outside("as_item")


def fetch_add(array: Any, index: int, value: Any) -> Any:
    """Atomic, as are the next five. Each gives the item as it was."""
    _outside("fetch_add")


def fetch_min(array: Any, index: int, value: Any) -> Any:
    _outside("fetch_min")


def fetch_max(array: Any, index: int, value: Any) -> Any:
    _outside("fetch_max")


def exchange(array: Any, index: int, value: int) -> int:
    """Of an int32."""
    _outside("exchange")


def replace(array: Any, index: int, expected: Any, value: Any) -> Any:
    """Store `value` if the item has the bits of `expected`."""
    _outside("replace")


def claim(array: Any, index: int, count: int) -> int:
    """`fetch_add` of an index that a warp has in common, for the price of one."""
    _outside("claim")


def drain(tally: Any, array: Any, index: int) -> None:
    """Move what the block's threads have added to a `Tally` into a float64. All must call."""
    _outside("drain")


def settle(tally: Any, value: float) -> None:
    """Set what this thread sees as `tally.value`."""
    _outside("settle")


def visit(function: Any, vertex: int | None, given: Any, named: Any, **provided: Any) -> Any:
    """Call a user's function, with checked indices, and with `vertex` as the index that it owns.

    It gets any vertex first, as an index of fields alone, and then those `given`. The rest are
    taken by name from the named tuple or from `provided`. Every field must hold the vertex.
    """
    _outside("visit")
