"""Sparse rows, on matrices of finite elements and of graphs."""

import functools
import math

from matrices import rmat, roads, tetrahedra

import hpcsim
from kernels.noise import random_field


def _product(make, format, size):
    entries, points = make(size)
    matrix = hpcsim.SparseMatrix(entries, coordinates=points, format=format)
    x, y = random_field(matrix), matrix.field()
    return hpcsim.record(lambda: matrix.multiply(y, x))


elements_csr, elements_sell = (functools.partial(_product, tetrahedra, f) for f in ("csr", "sell"))
power_law_csr, power_law_sell, power_law_hyb = (
    functools.partial(_product, rmat, format) for format in ("csr", "sell", "hyb")
)


def swapping(kernel, matrix, *arguments):
    new, old = random_field(matrix), random_field(matrix)

    def step():
        kernel(matrix, new, old, *arguments)
        hpcsim.swap(new, old)

    return hpcsim.record(step)


def term(row, column, value, old):
    return value * old[column]


@hpcsim.sparse_rows(term)
def _jacobi(row, total, new, old, source, diagonal):
    new[row] = (source[row] - total) / diagonal[row]


def jacobi_double(side):
    entries, points = tetrahedra(side)
    matrix = hpcsim.SparseMatrix(entries, coordinates=points, dtype="float64")
    return swapping(_jacobi, matrix, random_field(matrix), random_field(matrix, 30, 40))


def _path(row, column, value, old):
    return value + old[column]


@hpcsim.sparse_rows(_path, combine="min")
def _relax(row, total, new, old):
    new[row] = min(old[row], total)


def shortest_paths(vertices):
    """A round of Bellman and Ford's algorithm."""
    return swapping(_relax, hpcsim.SparseMatrix(roads(vertices)[0]))


@hpcsim.sparse_rows(term)
def _defect(row, total, defect, old, source, squares):
    defect[row] = source[row] - total
    squares.add(defect[row] ** 2)


def defect(side):
    entries, points = tetrahedra(side)
    matrix = hpcsim.SparseMatrix(entries, coordinates=points)
    fields, squares = [random_field(matrix) for _ in range(3)], hpcsim.Sum()
    return hpcsim.record(lambda: _defect(matrix, *fields, squares))


def _spring(row, column, value, old):
    return value * math.sin(old[column] - old[row])


@hpcsim.sparse_rows(_spring)
def _turn(row, total, new, old, speeds):
    new[row] = old[row] + 1e-4 * (speeds[row] + total)


def oscillators(vertices):
    """Kuramoto's."""
    matrix = hpcsim.SparseMatrix(roads(vertices)[0])
    return swapping(_turn, matrix, random_field(matrix))
