"""Sparse rows, on matrices of finite elements and of graphs."""

import functools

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
