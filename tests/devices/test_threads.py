"""Kernels run on a team of threads, with or without an OpenMP library."""

import numpy as np
import pytest

import hpcsim
from hpcsim.devices import openmp


@pytest.mark.parametrize("library", [True, False], ids=["OpenMP", "Python"])
@pytest.mark.parametrize("threads", [2, 5])
def test_a_team_visits_every_index_once(monkeypatch, library, threads):
    @hpcsim.range_kernel
    def visit(i, visits, total):
        hpcsim.atomic_add(visits, i, 1)
        total.add(i)

    if not library:
        monkeypatch.setattr(openmp, "runtime", lambda: None)
    elif not openmp.runtime():
        pytest.skip("this machine has no OpenMP library")
    monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
    context = hpcsim.Context("cpu")
    for count in (1, 1025, 50_001):
        visits, total = np.zeros(count, "int32"), hpcsim.Sum(context)
        visit(count, visits, total)
        assert (visits == 1).all()
        assert total.value == count * (count - 1) // 2
