"""Fourier transforms of a device's arrays, with NumPy's meaning.

Single precision stays single, results are C-contiguous, and inputs are never changed.
"""

from collections.abc import Sequence

from hpcsim.devices.device import Array, Transform
from hpcsim.errors import InputError
from hpcsim.parallel.context import Context
from hpcsim.parallel.dense import device_for

Counts = Sequence[int] | None


def rfftn(
    a: Array, s: Counts = None, axes: Counts = None, *, context: Context | None = None
) -> Array:
    """Of real values, cut or padded with zeros to `s`. The last of `axes` keeps half its terms."""
    return _transform("rfftn", a, s, axes, context)


def irfftn(
    a: Array, s: Counts = None, axes: Counts = None, *, context: Context | None = None
) -> Array:
    """The inverse of `rfftn`. `s` is the result's shape along `axes`, which an odd one needs."""
    return _transform("irfftn", a, s, axes, context)


def fftn(
    a: Array, s: Counts = None, axes: Counts = None, *, context: Context | None = None
) -> Array:
    """Of real or complex values, cut or padded with zeros to `s`."""
    return _transform("fftn", a, s, axes, context)


def ifftn(
    a: Array, s: Counts = None, axes: Counts = None, *, context: Context | None = None
) -> Array:
    """The inverse of `fftn`."""
    return _transform("ifftn", a, s, axes, context)


def _transform(
    name: Transform, a: Array, s: Counts, axes: Counts, context: Context | None
) -> Array:
    kinds = ("float32", "float64") + ("complex64", "complex128") * (name != "rfftn")
    device = device_for(f"fft.{name}", [a], kinds, context)
    given = tuple(range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes)
    along = tuple(int(axis) % a.ndim for axis in given if -a.ndim <= axis < a.ndim)
    if not given or len(set(along)) < len(given):
        raise InputError(f"fft.{name}: {given} are not distinct axes of the shape {a.shape}")
    lengths = [a.shape[axis] for axis in along] if s is None else [int(n) for n in s]
    if name == "irfftn" and s is None:
        lengths[-1] = 2 * (lengths[-1] - 1)
    if len(lengths) != len(along) or min(lengths) < 1:
        raise InputError(f"fft.{name}: the axes {given} cannot take the lengths {tuple(lengths)}")
    if a.size == 0:  # cuFFT has no plan for an empty batch.
        shape = dict(enumerate(a.shape)) | dict(zip(along, lengths))
        if name == "rfftn":
            shape[along[-1]] = lengths[-1] // 2 + 1
        kind = a.dtype.char.lower() if name == "irfftn" else a.dtype.char.upper()
        return device.xp.zeros(tuple(shape.values()), kind)
    return device.xp.ascontiguousarray(device.fft(name, a, tuple(lengths), along))
