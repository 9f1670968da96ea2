"""Functions that a kernel calls, and values that it takes from around it."""

import collections
import linecache
import types

import numpy as np
import pytest

import hpcsim

N = np.arange(-5, 20)
GAIN = 2
HALF = np.float32(0.5)
Spring = collections.namedtuple("Spring", "stiffness rest")


def affine(x, slope=HALF, *, shift=None):
    return x * slope if shift is None else x * slope + shift


def apply_twice(function, *arguments):
    return function(function(*arguments))


def test_helpers_take_defaults_keywords_and_functions(agrees_with_python):
    def calls(n):
        return (
            affine(n),
            affine(n, 3),
            affine(shift=n, x=2),
            affine(*(n, n)),
            apply_twice(affine, n, 4),
        )

    agrees_with_python(calls, N)


def test_closures_and_attributes_are_constants(agrees_with_python):
    spring, settings = Spring(np.float64(2.5), 3), types.SimpleNamespace(linear=False, order=3)

    def power(x, order):
        return 1 if order == 0 else x * power(x, order - 1)

    def force(n):
        return spring.stiffness * (n if settings.linear else power(n - spring[1], settings.order))

    agrees_with_python(force, N)


def test_generators_run_over_tuples_and_ranges(agrees_with_python):
    weights = (1, -2, 0.5)

    def generated(n):
        k = n + 1
        terms = tuple(n * k for k in range(3))
        return (
            sum(w * t for w, t in zip(weights, terms)),
            sum((j * w + n for j, w in enumerate(weights) if j != 1 for _ in range(2)), k),
            max(t - k for t in terms[1:]),
            len(terms),
        )

    agrees_with_python(generated, N)


def first_of(context, kernel):
    out = context.xp.zeros(1, "float32")
    kernel(1, out)
    return context.to_host(out)[0]


def test_a_changed_global_closure_or_attribute_is_picked_up(context, monkeypatch):
    offset, settings = 10, types.SimpleNamespace(scale=1)

    @hpcsim.range_kernel
    def fill(i, out):
        out[i] = (GAIN + offset) * settings.scale

    assert first_of(context, fill) == 12
    monkeypatch.setitem(globals(), "GAIN", 3)
    assert first_of(context, fill) == 13
    offset = 0.5
    assert first_of(context, fill) == 3.5
    settings.scale = 2
    assert first_of(context, fill) == 7


def test_a_replaced_helper_body_or_default_is_picked_up(context):
    def level(x=1):
        return x

    def doubled(x=1):
        return 2 * x

    @hpcsim.range_kernel
    def fill(i, out):
        out[i] = helper()

    helper = level
    assert first_of(context, fill) == 1
    level.__code__ = doubled.__code__
    assert first_of(context, fill) == 2
    level.__defaults__ = (6,)
    assert first_of(context, fill) == 12
    helper = doubled
    assert first_of(context, fill) == 2


def test_generated_source_outlives_the_line_cache(evaluate):
    helper = hpcsim.function_from_source("def shifted(n):\n    return n + by\n", {"by": 4})
    linecache.clearcache()
    np.testing.assert_array_equal(evaluate(helper, N), N + 4)


@pytest.mark.parametrize(
    "source",
    ["def f(x:", "x = 1", "def f(x=1): pass", "def f(*, x=1): pass", "@g\ndef f(x): pass", ""],
)
def test_generated_source_must_be_one_plain_def(source):
    with pytest.raises(hpcsim.KernelError, match="generated source"):
        hpcsim.function_from_source(source)


def test_the_source_for_either_device_can_be_shown_without_running(context):
    @hpcsim.range_kernel
    def fill(i, out):
        out[i] = 1.5

    out = context.xp.zeros(4, "float32")
    assert "__global__" in fill.source(4, out, device="gpu")
    assert "define void @kernel" in fill.source(4, out, device="cpu")
    assert ("__global__" in fill.source(4, out)) == (context.device.target.kind == "gpu")
    assert not context.to_host(out).any()
