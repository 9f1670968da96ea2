"""Stencils. Each stays finite however often it is repeated."""

import math

import numpy as np

import hpcsim
from kernels.noise import random_field
from kernels.ranges import recorded
from kernels.stencils import CUBE, FACES, SIDES, cube, square, swapping

CORNERS = (-1, -1), (-1, 1), (1, -1), (1, 1)
EDGES = tuple(at for at in CUBE if sum(map(abs, at)) == 2)


@hpcsim.stencil
def _burgers(new, old, rate):
    flux = (old[1] ** 2 - old[-1] ** 2) / 4
    new[0] = old[0] - rate * flux + 0.2 * (old[1] - 2 * old[0] + old[-1])


def burgers(count):
    return swapping(_burgers, hpcsim.Grid(count, periodic=True), 0.2)


@hpcsim.stencil
def _live(new, old):
    near = sum([old[at] for at in SIDES + CORNERS])
    new[0, 0] = 1 if near == 3 or (near == 2 and old[0, 0] == 1) else 0


def life(side):
    return swapping(_live, square(side, periodic=True), low=0, high=2, dtype="int32")


@hpcsim.stencil
def _sobel(edges, image):
    down = sum([(2 - abs(j)) * (image[1, j] - image[-1, j]) for j in (-1, 0, 1)])
    along = sum([(2 - abs(i)) * (image[i, 1] - image[i, -1]) for i in (-1, 0, 1)])
    edges[0, 0] = math.sqrt(down * down + along * along)


def sobel(side):
    grid = square(side)
    return recorded(_sobel, grid.field(), random_field(grid))


@hpcsim.stencil
def _separate(new, old, dt):
    u = old[0, 0, 0]
    new[0, 0, 0] = u + dt * (sum([old[at] for at in FACES]) - 6 * u + u - u**3)


def allen_cahn(side):
    return swapping(_separate, cube(side, periodic=True), 0.05)


@hpcsim.stencil
def _pattern(new, old, dt, drive):
    u, near = old[0, 0], sum([old[at] for at in SIDES])
    far = sum([old[2 * i, 2 * j] for i, j in SIDES])
    biharmonic = 20 * u - 8 * near + 2 * sum([old[at] for at in CORNERS]) + far
    new[0, 0] = u + dt * ((drive - 1) * u - 2 * (near - 4 * u) - biharmonic - u**3)


def swift_hohenberg(side):
    return swapping(_pattern, square(side, periodic=True, halo=2), 0.01, 0.3)


@hpcsim.stencil
def _diverge(out, v, scale):
    change = v[1, 0, 0][0] - v[-1, 0, 0][0] + v[0, 1, 0][1] - v[0, -1, 0][1]
    out[0, 0, 0] = scale * (change + v[0, 0, 1][2] - v[0, 0, -1][2])


def divergence(side):
    grid = cube(side)
    return recorded(_diverge, grid.field(), random_field(grid, components=3), 0.5)


@hpcsim.stencil
def _compact(new, old, source):
    near = 2 * sum([old[at] for at in FACES]) + sum([old[at] for at in EDGES])
    new[0, 0, 0] = (near + 6 * source[0, 0, 0]) / 24


def poisson_19_double(side):
    grid = cube(side, boundaries=hpcsim.Fixed(0))
    return swapping(_compact, grid, random_field(grid, dtype="float64"), dtype="float64")


@hpcsim.stencil
def _carry(new, old, wind, dt):
    here, change = old[0, 0, 0], 0.0
    for speed, (i, j, k) in zip(wind[0, 0, 0], FACES[1::2]):
        change += speed * (here - old[-i, -j, -k] if speed > 0 else old[i, j, k] - here)
    new[0, 0, 0] = here - dt * change


def upwind(side):
    grid = cube(side, periodic=True)
    return swapping(_carry, grid, random_field(grid, -1, 1, components=3), 0.1)


@hpcsim.stencil
def _denoise(new, old, sharpness):
    slopes = [old[at] - old[0, 0] for at in SIDES]
    new[0, 0] = old[0, 0] + 0.2 * sum([d * math.exp(-sharpness * d * d) for d in slopes])


def perona_malik(side):
    return swapping(_denoise, square(side), 20.0)


@hpcsim.stencil
def _steepest(height, largest):
    largest.add((height[1, 0] - height[-1, 0]) ** 2 + (height[0, 1] - height[0, -1]) ** 2)


def steepest(side):
    return recorded(_steepest, random_field(square(side)), hpcsim.Max())


@hpcsim.stencil
def _excite(new, old, dt):
    v, w = old[0, 0]
    spread = sum([old[at][0] for at in SIDES]) - 4 * v
    new[0, 0] = v + dt * (spread + v - v**3 / 3 - w), w + dt * 0.08 * (v + 0.7 - 0.8 * w)


def fitzhugh_nagumo(side):
    """On a disc."""
    radii = sum(each**2 for each in np.ix_(*[np.linspace(-1, 1, side, dtype="float32")] * 2))
    return swapping(_excite, hpcsim.MaskedGrid(radii < 1), 0.05, components=2)
