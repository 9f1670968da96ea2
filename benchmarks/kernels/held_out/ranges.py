"""Range kernels: streams, pairs, gathers, atomics and loops."""

import cmath
import math

import numpy as np

import hpcsim
from kernels.noise import random_array
from kernels.ranges import recorded


@hpcsim.range_kernel
def _adam(i, weights, means, squares, slopes, rate):
    mean = 0.9 * means[i] + 0.1 * slopes[i]
    square = 0.999 * squares[i] + 0.001 * slopes[i] ** 2
    means[i], squares[i] = mean, square
    weights[i] -= rate * mean / (math.sqrt(square) + 1e-8)


def adam(count):
    return recorded(_adam, count, *(random_array(count) for _ in range(4)), 1e-3)


@hpcsim.range_kernel
def _shift(at, out, spectra, shifts):
    row, column = at
    out[row, column] = spectra[row, column] * cmath.exp(1j * shifts[row] * column)


def shifts(rows):
    """Each spectrum of 2,048 frequencies gets its own ramp of phase."""
    out, spectra = (random_array((rows, 4096)).view("complex64") for _ in range(2))
    return recorded(_shift, out.shape, out, spectra, random_array(rows, 0, 0.01))


@hpcsim.range_kernel
def _combine(at, out, weights, modes):
    row, column = at
    total = 0.0
    for k in range(len(modes)):
        total += weights[row, k] * modes[k, column]
    out[row, column] = total


def low_rank(side):
    """A product of matrices, of rank 12."""
    shape = side, side
    factors = random_array((side, 12)), random_array((12, side))
    return recorded(_combine, shape, random_array(shape), *factors)


@hpcsim.range_kernel
def _bin(at, out, image):
    row, column = at
    pixels = [image[2 * row + i, 2 * column + j] for i in (0, 1) for j in (0, 1)]
    out[row, column] = sum(pixels) / 4


def binning(side):
    return recorded(_bin, (side, side), random_array((side, side)), random_array((2 * side,) * 2))


@hpcsim.range_kernel
def _pairs(i, energies, places, neighbours):
    total = 0.0
    for n in range(len(neighbours)):
        j = neighbours[n, i]
        sixth = 1 / (0.5 + sum([(places[i, a] - places[j, a]) ** 2 for a in range(3)])) ** 3
        total += 4 * sixth * (sixth - 1)
    energies[i] = total


def lennard_jones(count):
    """Each atom lists 12 others, whose numbers are within 200 of its own."""
    steps = np.random.default_rng(0).integers(-200, 200, (12, count), np.int32)
    steps += np.arange(count, dtype=np.int32)
    neighbours = hpcsim.default_context().xp.asarray(steps.clip(0, count - 1))
    return recorded(_pairs, count, random_array(count), random_array((count, 3)), neighbours)


@hpcsim.range_kernel
def _bisect(i, found, xs, edges):
    low, high = 0, len(edges)
    while low < high:
        middle = (low + high) >> 1
        if edges[middle] < xs[i]:
            low = middle + 1
        else:
            high = middle
    found[i] = low


def bisection(count):
    edges = hpcsim.default_context().xp.asarray(np.linspace(0, 1, 1000, dtype="float32") ** 2)
    found = random_array(count, dtype="int32")
    return recorded(_bisect, count, found, random_array(count, 0, 1), edges)


@hpcsim.range_kernel
def _kepler(i, anomalies, means, eccentricities):
    x, e, change = means[i], eccentricities[i], 1.0
    while abs(change) > 1e-4:
        change = (x - e * math.sin(x) - means[i]) / (1 - e * math.cos(x))
        x -= change
    anomalies[i] = x


def kepler(count):
    """His equation, by Newton's method."""
    given = random_array(count, 0, 3), random_array(count, 0, 0.6)
    return recorded(_kepler, count, random_array(count), *given)


@hpcsim.range_kernel
def _project(at, sinogram, image, cosine, sine):
    row, column = at
    sinogram[int(row * cosine + column * sine)] += image[row, column]


def projection(side):
    """An image is summed along slanting lines."""
    shape = side, side
    return recorded(_project, shape, random_array(2 * side), random_array(shape), 0.6, 0.8)
