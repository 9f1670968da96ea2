"""Stencils. Each stays finite however often it is repeated."""

import itertools

import numpy as np

import hpcsim
from hpcsim.steps.watch import Watch
from kernels.noise import random_field

FACES = tuple(tuple(way * (a == axis) for a in range(3)) for axis in range(3) for way in (-1, 1))
SIDES = (-1, 0), (1, 0), (0, -1), (0, 1)
CUBE = tuple(itertools.product((-1, 0, 1), repeat=3))
EIGHTH_ORDER = -205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560
BINOMIAL = 1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16

D3Q19 = tuple((c, (1 / 3, 1 / 18, 1 / 36)[sum(map(abs, c))]) for c in CUBE if sum(map(abs, c)) < 3)
D2Q9 = tuple((c[1:], (4 / 9, 1 / 9, 1 / 36)[sum(map(abs, c))]) for c in CUBE if not c[0])


def swapping(kernel, grid, *arguments, **options):
    """kernel(new, old, ...), and then the two change places."""
    new, old = random_field(grid, **options), random_field(grid, **options)

    def step():
        kernel(new, old, *arguments)
        hpcsim.swap(new, old)

    return hpcsim.record(step)


def square(side, **options):
    return hpcsim.Grid((side, side), **options)


def cube(side, **options):
    return hpcsim.Grid((side,) * 3, **options)


@hpcsim.stencil
def _diffuse(new, old, rate):
    new[0, 0, 0] = old[0, 0, 0] + rate * (sum([old[at] for at in FACES]) - 6 * old[0, 0, 0])


def diffusion(side):
    return swapping(_diffuse, cube(side, periodic=True), 0.1)


def diffusion_double(side):
    return swapping(_diffuse, cube(side), 0.1, dtype="float64")


def diffusion_watched(side):
    """Between fixed walls, and watched for values that are not finite, as a job's is."""
    step = swapping(_diffuse, cube(side, boundaries=hpcsim.Fixed(1)), 0.1)
    clock = hpcsim.Counter()
    for field in step.launches[0].values[:2]:
        Watch(field, clock)
    return step


def masked(side):
    """A thick spherical shell."""
    radii = sum(each**2 for each in np.ix_(*[np.linspace(-1, 1, side, dtype="float32")] * 3))
    return swapping(_diffuse, hpcsim.MaskedGrid((radii < 1) & (radii > 0.4)), 0.01)


@hpcsim.stencil
def _box(new, old):
    new[0, 0, 0] = sum([old[i, j, k] * 0.5 ** (3 + abs(i) + abs(j) + abs(k)) for i, j, k in CUBE])


def box_27(side):
    return swapping(_box, cube(side, periodic=True))


@hpcsim.stencil
def _laplace(new, old):
    new[0, 0] = 0.25 * (old[-1, 0] + old[1, 0] + old[0, -1] + old[0, 1])


def laplace_2d(side):
    return swapping(_laplace, hpcsim.Grid((side, side), boundaries=hpcsim.Fixed(1)))


@hpcsim.stencil
def _blur(new, old):
    total = 0.0
    for i, across in enumerate(BINOMIAL):
        for j, along in enumerate(BINOMIAL):
            total += across * along * old[i - 2, j - 2]
    new[0, 0] = total


def blur_2d(side):
    return swapping(_blur, hpcsim.Grid((side, side), halo=2))


@hpcsim.stencil
def _wave(before, now, speed):
    total = 3 * EIGHTH_ORDER[0] * now[0, 0, 0]
    for r, weight in enumerate(EIGHTH_ORDER[1:]):
        total += weight * sum([now[i * (r + 1), j * (r + 1), k * (r + 1)] for i, j, k in FACES])
    before[0, 0, 0] = 2 * now[0, 0, 0] - before[0, 0, 0] + speed[0, 0, 0] * total


def wave(side):
    grid = cube(side, periodic=True, halo=4)
    return swapping(_wave, grid, random_field(grid, 0.05, 0.1))


def _collide(arrived, lattice, rate):
    density, axes = sum(arrived), range(len(lattice[0][0]))
    u = [sum([f * c[a] for f, (c, _) in zip(arrived, lattice) if c[a]]) / density for a in axes]
    rest = 1 - 1.5 * sum([each * each for each in u])
    along = [3 * sum([u[a] * c[a] for a in axes if c[a]]) for c, _ in lattice]
    return [
        f + rate * (weight * density * (rest + cu + 0.5 * cu * cu) - f)
        for f, cu, (_, weight) in zip(arrived, along, lattice)
    ]


@hpcsim.stencil
def _d3q19(new, old, rate):
    arrived = [old[-c[0], -c[1], -c[2]][q] for q, (c, _) in enumerate(D3Q19)]
    new[0, 0, 0] = _collide(arrived, D3Q19, rate)


@hpcsim.stencil
def _d2q9(new, old, rate):
    new[0, 0] = _collide([old[-c[0], -c[1]][q] for q, (c, _) in enumerate(D2Q9)], D2Q9, rate)


def d3q19(side):
    return swapping(_d3q19, cube(side, periodic=True), 1.0, components=19)


def d2q9(side):
    return swapping(_d2q9, hpcsim.Grid((side, side), periodic=True), 1.0, components=9)


def _face(a, b, c, d, e):
    """Jiang and Shu's fifth-order value between c and d."""
    rough = (
        13 / 12 * (a - 2 * b + c) ** 2 + (a - 4 * b + 3 * c) ** 2 / 4,
        13 / 12 * (b - 2 * c + d) ** 2 + (b - d) ** 2 / 4,
        13 / 12 * (c - 2 * d + e) ** 2 + (3 * c - 4 * d + e) ** 2 / 4,
    )
    weights = [ideal / (1e-6 + each) ** 2 for ideal, each in zip((0.1, 0.6, 0.3), rough)]
    values = 2 * a - 7 * b + 11 * c, -b + 5 * c + 2 * d, 2 * c + 5 * d - e
    return sum([w * v for w, v in zip(weights, values)]) / (6 * sum(weights))


@hpcsim.stencil
def _advect(new, old, courant):
    change = 0.0
    for i, j, k in FACES[1::2]:
        line = [old[i * r, j * r, k * r] for r in range(-3, 3)]
        change += _face(*line[1:]) - _face(*line[:5])
    new[0, 0, 0] = old[0, 0, 0] - courant * change


def weno(side):
    return swapping(_advect, cube(side, periodic=True, halo=3), 0.001)


@hpcsim.stencil
def _residual(u, source, total):
    total.add((source[0, 0, 0] + sum([u[at] for at in FACES]) - 6 * u[0, 0, 0]) ** 2)


def residual(side):
    grid, total = cube(side), hpcsim.Sum()
    u, source = random_field(grid), random_field(grid)
    return hpcsim.record(lambda: _residual(u, source, total))


def _flux(state, axis):
    speed, pressure = state[1 + axis] / state[0], state[0] * state[0] / 2
    return [speed * each + pressure * (n == 1 + axis) for n, each in enumerate(state)]


@hpcsim.stencil
def _flow(new, old, rate):
    sides = old[-1, 0], old[1, 0], old[0, -1], old[0, 1]
    a, b, c, d = [_flux(state, n // 2) for n, state in enumerate(sides)]
    new[0, 0] = [
        sum([state[n] for state in sides]) / 4 - rate * (b[n] - a[n] + d[n] - c[n])
        for n in range(3)
    ]


def shallow_water(side):
    """By Lax and Friedrichs's scheme."""
    return swapping(_flow, hpcsim.Grid((side, side), periodic=True), 0.02, components=3)


@hpcsim.stencil
def _conduct(new, old, k):
    flows = [(k[at] + k[0, 0, 0]) * (old[at] - old[0, 0, 0]) for at in FACES]
    new[0, 0, 0] = old[0, 0, 0] + 0.05 * sum(flows)


def conductivity(side):
    grid = cube(side)
    return swapping(_conduct, grid, random_field(grid))


@hpcsim.stencil
def _react(new, old, feed, kill):
    u, v = old[0, 0]
    du, dv = [old[-1, 0][n] + old[1, 0][n] + old[0, -1][n] + old[0, 1][n] for n in range(2)]
    made = u * v * v
    new[0, 0] = (
        u + 0.1 * (du - 4 * u) + 0.2 * (feed * (1 - u) - made),
        v + 0.05 * (dv - 4 * v) + 0.2 * (made - (feed + kill) * v),
    )


def gray_scott(side):
    return swapping(_react, hpcsim.Grid((side, side), periodic=True), 0.05, 0.05, components=2)


@hpcsim.stencil
def _fourth_order(new, old, rate):
    near = sum([old[at] for at in FACES])
    far = sum([old[2 * i, 2 * j, 2 * k] for i, j, k in FACES])
    new[0, 0, 0] = old[0, 0, 0] + rate * (16 * near - far - 90 * old[0, 0, 0]) / 12


def fourth_order_double(side):
    grid = cube(side, halo=2, boundaries=hpcsim.Fixed(1))
    return swapping(_fourth_order, grid, 0.05, dtype="float64")


@hpcsim.stencil
def _curl(e, h, loss, rate):
    own, x, y, z = h[0, 0, 0], h[-1, 0, 0], h[0, -1, 0], h[0, 0, -1]
    curl = (
        own[2] - y[2] - own[1] + z[1],
        own[0] - z[0] - own[2] + x[2],
        own[1] - x[1] - own[0] + y[0],
    )
    e[0, 0, 0] = [loss[0, 0, 0] * part + rate * turn for part, turn in zip(e[0, 0, 0], curl)]


def maxwell(side):
    """Half a step of Yee's scheme."""
    grid = cube(side, periodic=True)
    e, h = (random_field(grid, components=3) for _ in range(2))
    loss = random_field(grid, 0.5, 0.9)
    return hpcsim.record(lambda: _curl(e, h, loss, 0.3))
