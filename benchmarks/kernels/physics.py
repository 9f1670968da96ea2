"""Stencils with limiters, roots, branches, small integers and reductions. Each stays finite."""

import math

import numpy as np

import hpcsim
from kernels.noise import random_field
from kernels.ranges import recorded
from kernels.stencils import FACES, SIDES, cube, square, swapping


@hpcsim.stencil
def _disperse(new, old, rate):
    third = old[2] - 2 * old[1] + 2 * old[-1] - old[-2]
    new[0] = (old[-1] + 2 * old[0] + old[1]) / 4 - rate * (old[0] * (old[1] - old[-1]) + third)


def solitons_double(count):
    return swapping(_disperse, hpcsim.Grid(count, periodic=True, halo=2), 0.001, dtype="float64")


@hpcsim.stencil
def _erode(out, image):
    out[0, 0] = min([image[at] for at in (*SIDES, (0, 0))])


def erosion(side):
    grid = square(side)
    return recorded(_erode, *(random_field(grid, 0, 255, dtype="uint8") for _ in range(2)))


@hpcsim.stencil
def _relax_red(new, old, source):
    i, j, k = hpcsim.index()
    if (i + j + k) % 2 == 0:
        new[0, 0, 0] = (sum([old[at] for at in FACES]) + source[0, 0, 0]) * (1 / 6)
    else:
        new[0, 0, 0] = old[0, 0, 0]


def red_black(side):
    grid = cube(side, boundaries=hpcsim.Fixed(0))
    return swapping(_relax_red, grid, random_field(grid))


@hpcsim.stencil
def _push(velocity, pressure, dt):
    slopes = [pressure[at] - pressure[0, 0, 0] for at in FACES[1::2]]
    velocity[0, 0, 0] = [v - dt * slope for v, slope in zip(velocity[0, 0, 0], slopes)]


def gradient(side):
    grid = cube(side)
    return recorded(_push, random_field(grid, components=3), random_field(grid), 1e-6)


@hpcsim.stencil
def _arrive(new, old, slowness):
    a, b, s = min(old[-1, 0], old[1, 0]), min(old[0, -1], old[0, 1]), slowness[0, 0]
    time = min(a, b) + s
    if abs(a - b) < s:
        time = (a + b + math.sqrt(2 * s * s - (a - b) ** 2)) / 2
    new[0, 0] = min(old[0, 0], time)


def eikonal(side):
    grid = square(side)
    return swapping(_arrive, grid, random_field(grid, 0.5, 0.7), low=0, high=1)


@hpcsim.stencil
def _shrink(new, old, dt):
    x, y = (old[1, 0] - old[-1, 0]) / 2, (old[0, 1] - old[0, -1]) / 2
    xx, yy = old[1, 0] - 2 * old[0, 0] + old[-1, 0], old[0, 1] - 2 * old[0, 0] + old[0, -1]
    xy = (old[1, 1] - old[1, -1] - old[-1, 1] + old[-1, -1]) / 4
    bend = (xx * y * y - 2 * x * y * xy + yy * x * x) / (x * x + y * y + 1e-3)
    new[0, 0] = old[0, 0] + dt * bend


def level_set(side):
    return swapping(_shrink, square(side, periodic=True), 0.001)


def _slope(v, i, j, n):
    return 9 / 8 * (v[i, j][n] - v[0, 0][n]) - (v[2 * i, 2 * j][n] - v[-i, -j][n]) * (1 / 24)


@hpcsim.stencil
def _strain(stress, v, lame, dt):
    (first, shear), xx, yy = lame[0, 0], _slope(v, 1, 0, 0), _slope(v, 0, 1, 1)
    swelling = first * (xx + yy)
    rates = swelling + 2 * shear * xx, swelling + 2 * shear * yy
    rates += (shear * (_slope(v, 0, 1, 0) + _slope(v, 1, 0, 1)),)
    stress[0, 0] = [each + dt * rate for each, rate in zip(stress[0, 0], rates)]


def elastic(side):
    grid = square(side, halo=2, boundaries=hpcsim.Fixed(0))
    return recorded(_strain, *(random_field(grid, components=n) for n in (3, 2, 2)), 1e-6)


def _gas(state, axis):
    """Its fluxes, and the speed of its fastest wave."""
    density, momenta, energy = state[0], state[1:3], state[3]
    volume = 1 / density
    speed = momenta[axis] * volume
    pressure = 0.4 * abs(energy - sum([m * m for m in momenta]) * volume / 2)
    pushed = [speed * m + pressure * (n == axis) for n, m in enumerate(momenta)]
    fluxes = (momenta[axis], pushed[0], pushed[1], speed * (energy + pressure))
    return fluxes, abs(speed) + math.sqrt(1.4 * pressure * volume)


@hpcsim.stencil
def _rusanov(new, old, rate):
    own = result = old[0, 0]
    for n, at in enumerate(SIDES):
        fluxes, fastest = _gas(old[at], n // 2)
        parts = zip(result, fluxes, old[at], own)
        result = [r - rate * (sum(at) * f - fastest * (q - p)) for r, f, q, p in parts]
    new[0, 0] = result


def euler_double(side):
    return swapping(_rusanov, square(side, periodic=True), 0.01, components=4, dtype="float64")


@hpcsim.stencil
def _burn(new, old, fuel, dt):
    heat = old[0, 0, 0]
    burnt = dt * fuel[0, 0, 0] * math.exp(-8 / heat)
    fuel[0, 0, 0] -= burnt
    new[0, 0, 0] = heat + dt * (sum([old[at] for at in FACES]) - 6 * heat) + burnt


def flame(side):
    grid = cube(side)
    return swapping(_burn, grid, random_field(grid), 0.01)


def _limited(a, b, c):
    """The value past b, with the minmod slope."""
    return b + (max(0, min(b - a, c - b)) + min(0, max(b - a, c - b))) / 2


@hpcsim.stencil
def _transport(new, old, courant):
    change = 0.0
    for i, j in SIDES[1::2]:
        line = [old[i * r, j * r] for r in range(-2, 2)]
        change += _limited(*line[1:]) - _limited(*line[:3])
    new[0, 0] = old[0, 0] - courant * change


def minmod(side):
    return swapping(_transport, square(side, periodic=True, halo=2), 0.1)


@hpcsim.point_kernel
def _moments(at, u, total, squares, least):
    total.add(u[at])
    squares.add(u[at] * u[at])
    least.add(u[at])


def moments(side):
    return recorded(_moments, random_field(cube(side)), hpcsim.Sum(), hpcsim.Sum(), hpcsim.Min())


@hpcsim.stencil
def _seep(new, old, k):
    new[0, 0] = old[0, 0] + 0.1 * sum([(k[at] + k[0, 0]) * (old[at] - old[0, 0]) for at in SIDES])


def porous(side):
    """Between round grains."""
    waves = np.sin(np.arange(side, dtype="float32") / 9)
    grid = hpcsim.MaskedGrid(np.add.outer(waves, waves) < 0.7)
    return swapping(_seep, grid, random_field(grid))


@hpcsim.stencil
def _settle(new, old, change):
    new[0, 0] = mean = sum([old[at] for at in SIDES]) / 4
    change.add(abs(mean - old[0, 0]))


def settling_double(side):
    grid = square(side, boundaries=hpcsim.Fixed(1))
    return swapping(_settle, grid, hpcsim.Max(), dtype="float64")
