"""Fixtures that apply a plain Python function to arrays, through a kernel."""

import functools

import numpy as np
import pytest

import hpcsim
from hpcsim.devices.device import Target


@functools.cache
def _context(name):
    if name != "portable":
        return hpcsim.Context(name)
    context = hpcsim.Context("cpu")
    context.device.target = Target("cpu", vector_bytes=32, avx512=False)
    return context


@pytest.fixture(params=["cpu", "portable", pytest.param("gpu", marks=pytest.mark.gpu)])
def context(request):
    """Each device in turn, and the CPU once more with the code for one that lacks AVX-512."""
    context = _context(request.param)
    with context.as_default():
        yield context


@pytest.fixture
def evaluate(context):
    """`function` of each row of `columns`. A list of `dtypes` asks for a tuple of results."""

    def run(function, *columns, dtypes=None, approximate=False):
        several = isinstance(dtypes, list)
        dtypes = dtypes if several else [dtypes or columns[0].dtype]
        inputs = [f"x{n}" for n in range(len(columns))]
        outputs = [f"y{n}" for n in range(len(dtypes))]
        source = (
            f"def each_row(i, {', '.join(inputs + outputs)}):\n"
            f"    {', '.join(f'{y}[i]' for y in outputs)}{',' * several}"
            f" = function({', '.join(f'{x}[i]' for x in inputs)})\n"
        )
        kernel = hpcsim.range_kernel(
            hpcsim.function_from_source(source, {"function": function}), approximate=approximate
        )
        count = len(columns[0])
        results = [context.xp.zeros(count, dtype) for dtype in dtypes]
        kernel(count, *map(context.xp.asarray, columns), *results)
        results = [context.to_host(each) for each in results]
        return results if several else results[0]

    return run


@pytest.fixture
def agrees_with_python(evaluate):
    """Assert that `function` gives in a double precision kernel what it gives in Python."""

    def check(function, *columns, rtol=0):
        rows = [function(*row) for row in zip(*(column.tolist() for column in columns))]
        several = isinstance(rows[0], tuple)
        expected = [np.array(each) for each in (zip(*rows) if several else [rows])]
        dtypes = ["float64" if each.dtype.kind == "f" else "int64" for each in expected]
        found = evaluate(function, *columns, dtypes=dtypes if several else dtypes[0])
        for number, (ours, theirs) in enumerate(zip(found if several else [found], expected)):
            if rtol and ours.dtype.kind == "f":
                np.testing.assert_allclose(ours, theirs, rtol, err_msg=f"result {number}")
            else:
                np.testing.assert_array_equal(ours, theirs, err_msg=f"result {number}")

    return check
