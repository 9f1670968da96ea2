"""Conjugate gradients agree with SciPy and with closed forms, and say so when they fail."""

import numpy as np
import pytest
import scipy.sparse as sparse
import scipy.sparse.linalg as linalg

import hpcsim
from hpcsim.steps.step import Step

pytestmark = pytest.mark.mpi


def laplacian(n, neumann=False):
    line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (n, n)).tolil()
    if neumann:
        line[0, 0] = line[-1, -1] = 1
    return sparse.kronsum(line, line).tocsr()


def noise(shape, dtype=np.float64):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


def whole(field):
    return field.context.allgather(field.gather())[0].astype(np.float64)


def solve(matrix, b, tolerance, preconditioner=None, **options):
    A = hpcsim.SparseMatrix(matrix, dtype=b.dtype)
    x = A.field()
    solver = hpcsim.ConjugateGradients(A, preconditioner=preconditioner)
    return solver.solve(x, A.field(b), tolerance, **options), whole(x)


@hpcsim.stencil
def minus_laplacian(y, x):
    y[0, 0] = 4 * x[0, 0] - x[-1, 0] - x[1, 0] - x[0, -1] - x[0, 1]


@hpcsim.stencil
def with_product(y, x, product):
    value = 4 * x[0, 0] - x[-1, 0] - x[1, 0] - x[0, -1] - x[0, 1]
    y[0, 0] = value
    product.add(x[0, 0] * value)


@hpcsim.stencil
def two_jacobi_sweeps(u, r):
    u[0, 0] = r[0, 0] / 4 + (r[-1, 0] + r[1, 0] + r[0, -1] + r[0, 1]) / 16


@hpcsim.point_kernel
def negate(at, u, r):
    u[at] = -r[at]


@pytest.mark.parametrize("preconditioner", [None, "jacobi"])
def test_a_matrix_takes_the_iterations_that_scipy_does(context, preconditioner):
    scale = sparse.diags(np.exp(noise(900) / 3))
    matrix, b, steps = (scale @ laplacian(30) @ scale).tocsr(), noise(900), []
    inverse = preconditioner and sparse.diags(1 / matrix.diagonal())
    linalg.cg(matrix, b, rtol=1e-9, M=inverse, callback=steps.append)
    result, x = solve(matrix, b, 1e-9, preconditioner)
    assert result.iterations == pytest.approx(len(steps), abs=3)
    assert np.allclose(x, linalg.spsolve(matrix, b), atol=1e-6)
    assert result.residual == pytest.approx(
        np.linalg.norm(b - matrix @ x) / np.linalg.norm(b), 0.01
    )


@pytest.mark.parametrize("size", [1e-25, 1, 1e25])
def test_the_residual_is_the_true_one_in_single_precision_at_any_scale(context, size):
    matrix, b = laplacian(40), np.full(1600, size, np.float32)
    result, x = solve(matrix, b, 5e-5, "jacobi")
    true = np.linalg.norm(b - matrix @ x) / (40 * size)
    assert result.residual <= 5e-5 and true == pytest.approx(result.residual, abs=1e-5)
    with pytest.raises(hpcsim.SolveError, match="rounding in float32 allows no less"):
        solve(matrix, b, 1e-7, "jacobi")


@pytest.mark.parametrize("how", ["plain", "diagonal", "function", "product"])
def test_fixed_walls_belong_to_the_right_hand_side(context, how):
    walls = {"x-": hpcsim.Fixed(0), "x+": hpcsim.Fixed(25)}
    grid = hpcsim.Grid((24, 16), boundaries=walls)
    x = grid.field(noise(grid.shape))
    solver = hpcsim.ConjugateGradients(
        with_product if how == "product" else minus_laplacian,
        x,
        preconditioner={"diagonal": grid.field(4), "function": two_jacobi_sweeps}.get(how),
        adds_product=how == "product",
    )
    assert 10 < solver.solve(x, grid.field(), 1e-11).iterations < 130
    assert np.allclose(whole(x), np.arange(1, 25)[:, None], atol=1e-7)
    assert solver.solve(x, grid.field(), 1e-11).iterations == 0


def test_a_stencil_on_a_masked_grid_solves_the_matrix_of_its_voxels(context):
    mask = noise((20, 20)) < 1
    matrix, b = laplacian(20)[mask.ravel()][:, mask.ravel()], noise(mask.sum(), np.float32)
    grid = hpcsim.MaskedGrid(mask)
    x = grid.field()
    hpcsim.ConjugateGradients(minus_laplacian, x).solve(x, grid.field(b))
    assert np.allclose(whole(x), linalg.spsolve(matrix, b), atol=1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("preconditioner", [None, "jacobi"])
def test_a_singular_system_is_solved_if_it_is_consistent(context, dtype, tolerance, preconditioner):
    matrix = sparse.block_diag([laplacian(30, neumann=True), sparse.csr_matrix((1, 1))]).tocsr()
    b = (matrix @ np.cos(np.arange(901) ** 0.5)).astype(dtype)
    _, x = solve(matrix, b, tolerance, preconditioner)
    assert np.linalg.norm(b - matrix @ x) < 1.1 * tolerance * np.linalg.norm(b)
    with pytest.raises(hpcsim.SolveError, match=r"residual of \S+e-\d\d .* allows no less"):
        solve(matrix, b, tolerance * 1e-6, preconditioner)
    b[:900] += 0.01
    with pytest.raises(hpcsim.SolveError, match="b is not in its range"):
        solve(matrix, b, tolerance, preconditioner)


def test_rounding_outside_a_singular_range_does_not_use_up_the_iterations(context):
    matrix = laplacian(8, neumann=True)
    A = hpcsim.SparseMatrix(matrix, dtype=np.float64)
    solver = hpcsim.ConjugateGradients(A)
    # One or two in a hundred neither converge nor break down, and rounding decides which.
    for phase in range(200 if context.size == 1 else 5):
        b = A.field(matrix @ np.cos(np.arange(64) ** 0.5 + phase))
        with pytest.raises(hpcsim.SolveError, match="allows no less"):
            solver.solve(A.field(), b, 1e-20)


def test_iterations_past_the_end_change_no_bit_and_each_sends_one_message(context, monkeypatch):
    first = solve(laplacian(20), noise(400, np.float32), 1e-5, "jacobi")
    repeat, repeats, messages = Step.repeat, [], []
    monkeypatch.setattr(Step, "repeat", lambda step, _: (repeats.append(150), repeat(step, 150)))
    counted = context.size > 1 and not context.transport.capturable
    if counted:
        send = context.transport.allgather
        monkeypatch.setattr(context.transport, "allgather", lambda *a: messages.append(send(*a)))
    second = solve(laplacian(20), noise(400, np.float32), 1e-5, "jacobi")
    assert first[0] == second[0] and np.array_equal(first[1], second[1])
    assert repeats == [150] and (not counted or 150 <= len(messages) <= 155)


def test_a_double_solution_passes_the_rounding_of_a_single_matrix(context):
    A = hpcsim.SparseMatrix(laplacian(20), dtype=np.float32)
    x = A.field(dtype=np.float64)
    hpcsim.ConjugateGradients(A, x, preconditioner="jacobi").solve(x, A.field(1), 1e-12)
    assert np.allclose(laplacian(20) @ whole(x), 1, rtol=0, atol=1e-10)


def test_a_failure_names_its_cause_and_leaves_x_no_worse(context):
    matrix, b = laplacian(20), noise(400)
    for shifted in (-matrix, matrix - sparse.eye(400)):
        with pytest.raises(hpcsim.SolveError, match=r"not symmetric and positive definite$"):
            solve(shifted, b, 1e-8)
    with pytest.raises(hpcsim.InputError, match="400 of its diagonal entries are negative"):
        solve(-matrix, b, 1e-8, "jacobi")
    with pytest.raises(hpcsim.SolveError, match="preconditioner is not positive definite"):
        solve(matrix, b, 1e-8, negate)
    with pytest.raises(hpcsim.SolveError, match=r"after 7 iterations.*raise max_iterations"):
        solve(matrix, b, 1e-8, max_iterations=7)
    with pytest.raises(hpcsim.SolveError, match="holds NaN"):
        solve(matrix, np.where(b > 2, np.nan, b), 1e-8)
    grid = hpcsim.Grid((12, 12))
    x = grid.field(3.0)
    solver = hpcsim.ConjugateGradients(minus_laplacian, x)
    with pytest.raises(hpcsim.SolveError, match="b must sum to 0"):
        solver.solve(x, grid.field(1 + noise(grid.shape, np.float32)))
    assert (whole(x) == 3).all()
    assert solver.solve(x, grid.field()).iterations == 0 and not whole(x).any()


def test_arguments_that_cannot_work_are_refused(context):
    grid = hpcsim.Grid((8, 8))
    x, b = grid.field(), grid.field()
    solver, make = hpcsim.ConjugateGradients(minus_laplacian, x), hpcsim.ConjugateGradients
    for message, call in {
        "SparseMatrix or a function": lambda: make(laplacian(3)),
        "`like` must be a field": lambda: make(minus_laplacian),
        "SparseMatrix only": lambda: make(minus_laplacian, x, preconditioner="jacobi"),
        "b must be a field": lambda: solver.solve(x, hpcsim.Grid((8, 8)).field()),
        "another field than b": lambda: solver.solve(x, x),
        "kinds of boundary": lambda: solver.solve(grid.field(boundaries=hpcsim.Fixed(0)), b),
        "tolerance above 0": lambda: solver.solve(x, b, 0),
        "cannot be recorded": lambda: hpcsim.record(lambda: solver.solve(x, b)),
    }.items():
        with pytest.raises(hpcsim.InputError, match=message):
            call()
