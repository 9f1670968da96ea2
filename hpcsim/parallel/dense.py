"""Matrix products and the largest items of rows, on either device."""

from collections.abc import Sequence
from numbers import Integral

from hpcsim.devices.device import Array, Device
from hpcsim.errors import InputError
from hpcsim.parallel.context import Context, default_context
from hpcsim.parallel.recording import refuse_while_recording

# cuBLAS and the indices of `top_k` count in 32 bits.
_LONGEST = 2**31 - 1


def matmul(
    a: Array,
    b: Array,
    *,
    out: Array | None = None,
    rough: bool = False,
    context: Context | None = None,
) -> Array:
    """`a @ b` for matrices of float32. Transposed views and slices of rows or columns are free.

    `rough` lets tensor cores round the inputs to 11 significant bits. Sums stay in float32.
    """
    device = device_for("matmul", [a, b] if out is None else [a, b, out], ["float32"], context)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise InputError(f"matmul takes (m, k) and (k, n) matrices, not {a.shape} and {b.shape}")
    _check_lengths("matmul", *a.shape, *b.shape)
    shape = a.shape[0], b.shape[1]
    if out is None:
        out = device.xp.empty(shape, "float32")
    elif out.shape != shape:
        raise InputError(f"matmul: out has the shape {out.shape}, but the product has {shape}")
    if a.size and b.size:
        device.matmul(a, b, out, rough)
    else:
        out.fill(0)
    return out


def top_k(values: Array, k: int, *, context: Context | None = None) -> tuple[Array, Array]:
    """Each row's `k` largest float32 values, largest first, and their columns as int32.

    Both have the shape (rows, min(k, columns)). Ties go to the lower column. NaN counts as the
    largest value, so that it is not hidden.
    """
    device = device_for("top_k", [values], ["float32"], context)
    if values.ndim != 2:
        raise InputError(f"top_k takes rows and columns, not the shape {values.shape}")
    if not isinstance(k, Integral) or k < 0:
        raise InputError(f"top_k: k must be a whole number, 0 or more, not {k!r}")
    _check_lengths("top_k", *values.shape)
    shape = len(values), min(int(k), values.shape[1])
    largest, columns = device.xp.empty(shape, "float32"), device.xp.empty(shape, "int32")
    if largest.size:
        device.top_k(values, largest, columns)
    return largest, columns


def device_for(
    name: str, arrays: Sequence[Array], kinds: Sequence[str], context: Context | None
) -> Device:
    """The device on which the function `name` runs, once its arrays are checked."""
    refuse_while_recording(name)
    device = (context or default_context()).device
    for array in arrays:
        if not isinstance(array, device.xp.ndarray):
            raise InputError(
                f"{name} takes arrays of {device.xp.__name__}, not a {type(array).__module__}."
                f"{type(array).__name__}: pass context.xp.asarray(...)"
            )
        if array.dtype not in kinds:
            raise InputError(f"{name} takes {' or '.join(kinds)}, not {array.dtype}")
    return device


def _check_lengths(name: str, *lengths: int) -> None:
    if max(lengths) > _LONGEST:
        raise InputError(f"{name} takes at most {_LONGEST:,} rows or columns, not {max(lengths):,}")
