"""The oversampled Fourier grid on which maps are sliced and summed, and the way to and from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import hpcsim
from hpcsim import Array


class Steps(NamedTuple):
    """A lattice as a kernel sees it, within a flat array of one for each class."""

    pad: float
    centre: int
    size: int
    strides: tuple[int, ...]
    """Along y, and along z if there is one."""


@dataclass(frozen=True)
class Lattice:
    """The half x >= 0 of the transform of a map that is padded `pad` times, up to `shell`."""

    box: int
    dimensions: int
    shell: int
    pad: int = 2

    @property
    def reach(self) -> int:
        """Far enough for all corners around a term of the last shell."""
        return math.ceil(self.pad * (self.shell + 0.5)) + 1

    @property
    def shape(self) -> tuple[int, ...]:
        return (2 * self.reach + 1,) * (self.dimensions - 1) + (self.reach + 1,)

    @property
    def steps(self) -> Steps:
        strides = tuple(math.prod(self.shape[-axes:]) for axes in range(1, self.dimensions))
        return Steps(float(self.pad), self.reach * sum(strides), math.prod(self.shape), strides)

    def _axis(self, axis: int) -> tuple[Array, Array, Array]:
        """Its frequencies, the phases that move the origin to the centre, and sinc²."""
        length = self.pad * self.box
        k = np.arange(0 if axis == -1 else -self.reach, self.reach + 1)
        phases = np.exp(2j * np.pi * k * (self.box // 2) / length).astype(np.complex64)
        # Linear interpolation on the lattice multiplies the map by this.
        envelope = np.sinc((np.arange(self.box) - self.box // 2) / length).astype(np.float32) ** 2
        return k, phases, envelope

    def transform(self, maps: Array) -> Array:
        """Of a stack of maps. Each axis is cut as soon as it is done, which spares the next."""
        for axis in range(-1, -self.dimensions - 1, -1):
            maps = self._in_pieces(self._forward, maps, axis)
        return maps

    def invert(self, values: Array) -> Array:
        """The stack of maps whose slices were interpolated into `values`."""
        for axis in range(-self.dimensions, 0):
            values = self._in_pieces(self._back, values, axis)
        return values

    def _in_pieces(self, step: Callable[[Array, int], Array], values: Array, axis: int) -> Array:
        """Cut across another axis, so that no padded array is larger than a temporary one."""
        context, across = hpcsim.default_context(), -2 if axis == -3 else -3
        padded = 8 * self.pad * self.box * (values.size // values.shape[axis])
        length = values.shape[across]
        size, after = -(-length // -(-padded // context.working_bytes)), _all(-1 - across)
        if size == length:
            return context.xp.ascontiguousarray(step(values, axis))
        whole = None
        for start in range(0, length, size):
            piece = step(values[..., start : start + size, *after], axis)
            if whole is None:
                shape = list(piece.shape)
                shape[across] = length
                whole = context.xp.empty(shape, piece.dtype)
            whole[..., start : start + size, *after] = piece
        return whole

    def _forward(self, values: Array, axis: int) -> Array:
        xp, length = hpcsim.default_context().xp, self.pad * self.box
        k, phases, envelope = self._axis(axis)
        values = hpcsim.fft.fftn(values * _along(axis, 1 / envelope), (length,), (axis,))
        values = xp.take(values, xp.asarray(k % length), axis)
        values *= _along(axis, phases)
        return values

    def _back(self, values: Array, axis: int) -> Array:
        xp, length = hpcsim.default_context().xp, self.pad * self.box
        k, phases, envelope = self._axis(axis)
        highest, after = min(self.reach, (length - 1) // 2), _all(-1 - axis)
        zero, values = int(-k[0]), values * _along(axis, phases.conj())
        upper = values[..., zero : zero + highest + 1, *after]
        if axis == -1:
            values = hpcsim.fft.irfftn(upper, (length,), (axis,))
        else:
            shape = list(values.shape)
            shape[axis] = length - 2 * highest - 1
            lower = values[..., zero - highest : zero, *after]
            whole = xp.concatenate([upper, xp.zeros(shape, np.complex64), lower], axis)
            values = hpcsim.fft.ifftn(whole, None, (axis,))
        return values[..., : self.box, *after] * _along(axis, 1 / envelope)


def _all(axes: int) -> tuple[slice, ...]:
    return (slice(None),) * axes


def _along(axis: int, factors: Array) -> Array:
    return hpcsim.default_context().xp.asarray(factors).reshape(-1, *[1] * (-1 - axis))
