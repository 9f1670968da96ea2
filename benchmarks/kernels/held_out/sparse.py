"""Sparse rows, each in the format that its matrix gets by default."""

import numpy as np
import scipy.sparse
from matrices import rmat

import hpcsim
from kernels.noise import random_field
from kernels.ranges import recorded
from kernels.sparse import swapping, term


def _lattice(shape, steps):
    """Entries on some diagonals, and the coordinates of the rows."""
    size, offsets = int(np.prod(shape)), sorted({way * step for step in steps for way in (-1, 1)})
    values = [1 / len(offsets)] * len(offsets)
    entries = scipy.sparse.diags_array(values, offsets=offsets, shape=(size, size), format="csr")
    return entries, np.indices(shape, np.float32).reshape(len(shape), -1).T


def _share(row, column, value, old, shares):
    return old[column] * shares[column]


@hpcsim.sparse_rows(_share)
def _rank(row, total, new, old, shares):
    new[row] = 0.15 + 0.85 * total


def page_rank(scale):
    matrix = hpcsim.SparseMatrix(rmat(scale)[0])
    return swapping(_rank, matrix, random_field(matrix, 1e-5, 2e-5))


@hpcsim.sparse_rows(term)
def _curvature(row, total, new, old, energy):
    new[row] = total
    energy.add(total * old[row])


def curvature_double(side):
    """The product and the dot product of conjugate gradients, with five entries a row."""
    entries, points = _lattice((side, side), (0, 1, side))
    matrix = hpcsim.SparseMatrix(entries, coordinates=points, dtype="float64")
    return recorded(_curvature, matrix, matrix.field(), random_field(matrix), hpcsim.Sum())


def _flow(row, column, value, old):
    return value * (old[column] - old[row])


@hpcsim.sparse_rows(_flow)
def _conduct(row, total, new, old, dt):
    new[row] = old[row] + dt * total


def hexahedra(side):
    """Heat on a mesh with 27 entries a row."""
    steps = [(i * side + j) * side + k for i in (0, 1) for j in (-1, 0, 1) for k in (-1, 0, 1)]
    entries, points = _lattice((side,) * 3, steps)
    return swapping(_conduct, hpcsim.SparseMatrix(entries, coordinates=points), 0.1)
