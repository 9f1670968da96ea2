"""Conjugate gradients beside CuPy's, or SciPy's on a CPU: `python cg.py DEVICE`.

Each solves the same system to 1e-5 in single precision, and the whole solve's time is divided by
its iterations. The matrix joins each node of a cube to 14 others, as tetrahedra do.
"""

import sys
import time

import numpy as np
import scipy.sparse

import hpcsim

context = hpcsim.Context(sys.argv[1])
xp, on_gpu = context.xp, context.xp is not np
if on_gpu:
    from cupyx.scipy.sparse import csr_matrix, linalg
else:
    from scipy.sparse import csr_matrix, linalg


def system(n):
    random = np.random.default_rng(0)
    steps = [1, n, n + 1, n * n, n * n + 1, n * n + n, n * n + n + 1]
    links = [-random.uniform(0.5, 1.5, n**3 - step).astype(np.float32) for step in steps]
    off = scipy.sparse.diags(links * 2, steps + [-step for step in steps], format="csr")
    matrix = off + scipy.sparse.diags(np.float32(0.01) - off @ np.ones(n**3, np.float32))
    return matrix.tocsr(), random.normal(size=n**3).astype(np.float32)


def best_seconds(solve):
    times = []
    for _ in range(3 if on_gpu else 1):
        context.synchronize()
        start = time.perf_counter()
        solve()
        context.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def ours(A, b, jacobi):
    solver = hpcsim.ConjugateGradients(A, preconditioner="jacobi" if jacobi else None)
    x, b = A.field(), A.field(b)

    def solve():
        x.fill(0)
        return solver.solve(x, b, 1e-5)

    return solve().iterations, best_seconds(solve), x.gather()


def theirs(A, diagonal, b, jacobi):
    inverse, b, steps = xp.asarray(1 / diagonal), xp.asarray(b), []
    M = linalg.LinearOperator(A.shape, lambda r: inverse * r, dtype=b.dtype) if jacobi else None
    x, _ = linalg.cg(A, b, M=M, callback=lambda x: steps.append(None))
    return len(steps), best_seconds(lambda: linalg.cg(A, b, M=M)), context.to_host(x)


peer = "CuPy" if on_gpu else "SciPy"
print(f"{context.device.name}: iterations, µs an iteration, true residual")
for n in (32, 126 if on_gpu else 64):
    matrix, b = system(n)
    A, peers_A = hpcsim.SparseMatrix(matrix, context=context), csr_matrix(matrix)
    for jacobi in (False, True):
        runs = {"hpcsim": ours(A, b, jacobi), peer: theirs(peers_A, matrix.diagonal(), b, jacobi)}
        line, paces = f"{n**3:>9,} rows, {'Jacobi' if jacobi else 'plain '}", []
        for name, (iterations, seconds, x) in runs.items():
            residual = np.linalg.norm(b - matrix @ x.astype(float)) / np.linalg.norm(b)
            paces.append(1e6 * seconds / iterations)
            line += f"  {name} {iterations:4} {paces[-1]:8.1f} {residual:.1e}"
        print(f"{line}  {paces[1] / paces[0]:.2f} times as fast", flush=True)
