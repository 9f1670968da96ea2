"""Range kernels with windows, rows and columns, counted and open loops, and crowded atomics."""

import math

import numpy as np

import hpcsim
from kernels.noise import random_array
from kernels.ranges import random_indices, recorded


@hpcsim.range_kernel
def _clamp(i, x, low, high):
    x[i] = min(high, max(low, x[i]))


def clamp(count):
    return recorded(_clamp, count, random_array(count), 0.6, 0.9)


@hpcsim.range_kernel
def _assign(i, labels, points, centres):
    best, least = 0, math.inf
    for n in range(len(centres)):
        distance = sum([(points[i, a] - centres[n, a]) ** 2 for a in range(4)])
        if distance < least:
            best, least = n, distance
    labels[i] = best


def nearest(count):
    """Of 16 centres."""
    labels = random_array(count, dtype="int32")
    return recorded(_assign, count, labels, random_array((count, 4)), random_array((16, 4)))


@hpcsim.range_kernel
def _convolve(i, out, signal, taps):
    total = 0.0
    for k in range(len(taps)):
        total += taps[k] * signal[i + k]
    out[i] = total


def convolution(count):
    arrays = random_array(count), random_array(count + 32), random_array(21)
    return recorded(_convolve, count, *arrays)


@hpcsim.range_kernel
def _norm(i, norms, vectors):
    total = 0.0
    for k in range(vectors.shape[1]):
        total += vectors[i, k] ** 2
    norms[i] = math.sqrt(total)


def row_norms(count):
    """Each thread walks along its own row."""
    return recorded(_norm, count, random_array(count), random_array((count, 10)))


@hpcsim.range_kernel
def _eliminate(at, matrix, factors, pivots):
    row, column = at
    matrix[row, column] -= factors[row] * pivots[column]


def elimination_double(side):
    arrays = [random_array(shape, dtype="float64") for shape in ((side, side), side, side)]
    return recorded(_eliminate, (side, side), *arrays)


@hpcsim.range_kernel
def _enlarge(at, out, image):
    row, column = at
    out[row, column] = image[row // 3, column // 3]


def enlarge(side):
    shape = side, side
    return recorded(_enlarge, shape, random_array(shape), random_array((side // 3 + 1,) * 2))


@hpcsim.range_kernel
def _permute(i, out, given, places):
    out[places[i]] = given[i]


def scatter(count):
    places = random_indices(count, count)
    return recorded(_permute, count, random_array(count), random_array(count), places)


@hpcsim.range_kernel
def _darts(i, hits, throws):
    word, inside = i * 0x2545F4914F6CDD1D, 0
    for _ in range(throws):
        word = word * 0x5851F42D4C957F2D + 1
        x, y = ((word >> 40) & 0xFFFFFF) * 2.0**-24, ((word >> 16) & 0xFFFFFF) * 2.0**-24
        inside += x * x + y * y < 1
    hits.add(inside)


def darts(count):
    return recorded(_darts, count, hpcsim.Sum(), 20)


@hpcsim.range_kernel
def _correlate(at, out, images, reference, sharpness):
    image, term = at
    weight = math.exp(-sharpness * term * term)
    out[image, term] = weight * images[image, term] * reference[term].conjugate()


def correlation(rows):
    """Of spectra with 3,000 terms."""
    out, images = (random_array((rows, 6000)).view("complex64") for _ in range(2))
    return recorded(_correlate, out.shape, out, images, random_array(6000).view("complex64"), 1e-7)


@hpcsim.range_kernel
def _ring(at, sums, image, middle):
    row, column = at
    sums[int(math.sqrt((row - middle) ** 2 + (column - middle) ** 2))] += image[row, column]


def rings(side):
    shape = side, side
    return recorded(_ring, shape, random_array(side), random_array(shape), side / 2)


@hpcsim.range_kernel
def _tally(i, counts, values):
    counts[int(values[i])] += 1


def tally(count):
    """Into 512 bins."""
    return recorded(_tally, count, random_array(512, dtype="int32"), random_array(count, 0, 512))


def wide_tally(count):
    """Into 8,192 bins."""
    return recorded(_tally, count, random_array(8192), random_array(count, 0, 8192))


@hpcsim.range_kernel
def _add_rows(at, sums, table):
    row, column = at
    sums[column] += table[row, column]


def column_sums(side):
    return recorded(_add_rows, (side, side), random_array(side), random_array((side, side)))


@hpcsim.range_kernel
def _gather_charge(i, cells, places, charges):
    cells[int(places[i])] += charges[i]


def sorted_charges(count):
    """Three to a cell, in order."""
    places = hpcsim.default_context().xp.arange(count, dtype="float32") / 3
    return recorded(
        _gather_charge, count, random_array(count // 3 + 2), places, random_array(count)
    )


@hpcsim.range_kernel
def _add_pixel(at, sums, image):
    row, column = at
    sums[row >> 5, column >> 3] += image[row, column]


def patch_sums(side):
    sums = random_array((side // 32 + 1, side // 8 + 1))
    return recorded(_add_pixel, (side, side), sums, random_array((side, side)))


@hpcsim.range_kernel
def _climb(i, roots, parents):
    at = i
    while parents[at] != at:
        at = parents[at]
    roots[i] = at


def roots(count):
    """Of a forest, with a tree for each 256 nodes."""
    nodes = np.arange(count, dtype="int32")
    steps = np.ceil(np.random.default_rng(0).random(count, np.float32) * (nodes % 256))
    parents = hpcsim.default_context().xp.asarray(nodes - steps.astype("int32"))
    return recorded(_climb, count, random_array(count, dtype="int32"), parents)


@hpcsim.range_kernel
def _fall(i, times, speeds, drag):
    height, speed, time = 0.0, speeds[i], 0.0
    while height >= 0:
        speed -= 0.05 * (9.81 + drag * math.exp(-height) * speed * abs(speed))
        height, time = height + 0.05 * speed, time + 0.05
    times[i] = time


def flights(count):
    return recorded(_fall, count, random_array(count), random_array(count, 1, 6), 0.1)


@hpcsim.range_kernel
def _swing(i, angles, speeds, dt):
    angle, speed = angles[i], speeds[i]
    for _ in range(4):
        speed -= dt * math.sin(angle)
        angle += dt * speed
    angles[i], speeds[i] = angle, speed


def pendulums_double(count):
    return recorded(_swing, count, *(random_array(count, dtype="float64") for _ in range(2)), 0.01)


@hpcsim.range_kernel
def _measure(i, areas, corners, places):
    a, b, c = [[places[corners[i, n], axis] for axis in range(3)] for n in range(3)]
    u, v = [q - p for p, q in zip(a, b)], [q - p for p, q in zip(a, c)]
    normal = [u[n - 2] * v[n - 1] - u[n - 1] * v[n - 2] for n in range(3)]
    areas[i] = math.sqrt(sum([each * each for each in normal])) / 2


def triangles(count):
    """Two for each node of a sheet that is 1,000 nodes wide."""
    first, upper = np.divmod(np.arange(count, dtype="int32"), 2)
    corners = np.stack([first, first + 1 + 999 * upper, first + 1001], 1)
    corners = hpcsim.default_context().xp.asarray(corners)
    places = random_array((count // 2 + 1002, 3))
    return recorded(_measure, count, random_array(count), corners, places)


@hpcsim.range_kernel
def _locate(i, longitudes, latitudes, xs, ys, zs):
    longitudes[i] = math.atan2(ys[i], xs[i])
    latitudes[i] = math.acos(zs[i] / math.sqrt(xs[i] ** 2 + ys[i] ** 2 + zs[i] ** 2))


def bearings(count):
    return recorded(_locate, count, *(random_array(count) for _ in range(5)))


@hpcsim.range_kernel
def _decay(i, energies, chances, threshold):
    if chances[i] < threshold:
        energies[i] = 0.5 + 0.5 * energies[i] ** 0.7


def decays(count):
    """One in fifty is chosen."""
    return recorded(_decay, count, random_array(count), random_array(count, 0, 1), 0.02)
