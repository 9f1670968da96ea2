"""Transforms, products and selections, against NumPy in double precision and Python's sort."""

import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import hpcsim

LAYOUTS = {
    "plain": lambda xp, a: xp.asarray(a),
    "transposed": lambda xp, a: xp.asarray(a.T.copy()).T,
    "cut": lambda xp, a: xp.asarray(np.pad(a, 1))[(slice(1, -1),) * a.ndim],
    "cut and transposed": lambda xp, a: LAYOUTS["cut"](xp, a.T.copy()).T,
    "unaligned": lambda xp, a: xp.asarray(np.pad(a.ravel(), (1, 0)))[1:].reshape(a.shape),
    "strided": lambda xp, a: xp.asarray(a.repeat(2, -1))[..., ::2],
    "reversed": lambda xp, a: xp.asarray(a[::-1].copy())[::-1],
}
layouts = st.sampled_from(list(LAYOUTS))


def normal(shape, dtype="float32", seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


@pytest.mark.parametrize("layout", ["plain", "transposed", "cut", "unaligned"])
@pytest.mark.parametrize("name", ["rfftn", "irfftn", "fftn", "ifftn"])
@pytest.mark.parametrize(
    ("shape", "s", "axes", "double"),
    [
        ((12,), None, None, False),
        ((3, 8, 10), None, (1, 2), False),
        ((1, 16, 9), (16, 16), (-2, -1), False),
        ((3, 9, 5), (9, 9), (-2, -1), False),
        ((8, 8, 5), None, None, False),
        ((7, 6, 5), (9, 4, 12), (0, 1, 2), True),
        ((4, 9, 8), (6, 5), (2, 0), False),
    ],
)
def test_a_transform_is_numpys(context, name, shape, s, axes, double, layout):
    """The spectra are of no real array, and cuFFT alone would not treat them as NumPy does."""
    real, both = ("float64", "complex128") if double else ("float32", "complex64")
    for values in [normal(shape, real)] + [normal(shape, both)] * (name != "rfftn"):
        a = LAYOUTS[layout](context.xp, values.copy())
        result = getattr(hpcsim.fft, name)(a, s, axes)
        exact = getattr(np.fft, name)(values.astype(np.result_type(values, float)), s, axes)
        assert result.flags.c_contiguous and result.shape == exact.shape
        assert result.dtype == (real if name == "irfftn" else both)
        error = np.abs(context.to_host(result) - exact).max() / np.abs(exact).max()
        assert error < (1e-13 if double else 3e-6)
        np.testing.assert_array_equal(context.to_host(a), values)


def test_a_batch_of_no_images_has_a_transform(context):
    spectra = hpcsim.fft.rfftn(context.xp.zeros((0, 7, 7), "float32"), axes=(1, 2))
    assert (spectra.shape, spectra.dtype) == ((0, 7, 4), "complex64")
    images = hpcsim.fft.irfftn(spectra, (7, 7))
    assert (images.shape, images.dtype) == ((0, 7, 7), "float32")


@given(st.tuples(*[st.integers(0, 9)] * 3), layouts, layouts, st.none() | layouts, st.booleans())
@example((1, 7, 1), "cut", "cut and transposed", "cut", False)
@example((5, 0, 3), "plain", "plain", "plain", False)
@example((5, 7, 3), "cut and transposed", "transposed", "transposed", True)
def test_a_product_of_whole_numbers_is_exact_in_any_layout(
    context, sizes, of_a, of_b, of_out, rough
):
    (m, k, n), xp = sizes, context.xp
    a, b = (np.rint(20 * normal(shape, seed=i)) for i, shape in enumerate([(m, k), (k, n)]))
    out = of_out and LAYOUTS[of_out](xp, np.full((m, n), np.nan, "float32"))
    product = hpcsim.matmul(LAYOUTS[of_a](xp, a), LAYOUTS[of_b](xp, b), out=out, rough=rough)
    assert product.dtype == "float32" and (out is None or product is out)
    assert context.to_host(product).tolist() == (a.astype(int) @ b.astype(int)).tolist()


@pytest.mark.parametrize("layout", ["plain", "unaligned"])
@pytest.mark.parametrize(("rough", "bound"), [(False, 2.0**-20), (True, 2.0**-9)])
def test_a_product_has_the_stated_precision(context, rough, bound, layout):
    a, b = normal((512, 340)), normal((768, 340), seed=1)
    x, y, out = (LAYOUTS[layout](context.xp, each) for each in (a, b, normal((512, 768))))
    product = hpcsim.matmul(x, y.T, out=out, rough=rough)
    error = np.abs(context.to_host(product) - a.astype(float) @ b.T)
    assert (error < bound * (np.abs(a) @ np.abs(b).T)).all()


def test_a_product_may_replace_its_factor(context):
    values = np.rint(9 * normal((200, 200)))
    a = context.xp.array(values)
    hpcsim.matmul(a, a, out=a)
    np.testing.assert_array_equal(context.to_host(a), values.astype(int) @ values.astype(int))


def assert_selects(context, values, k, layout="plain"):
    largest, columns = map(context.to_host, hpcsim.top_k(LAYOUTS[layout](context.xp, values), k))
    assert (largest.dtype, columns.dtype) == ("float32", "int32")
    assert largest.shape == columns.shape == (len(values), min(k, values.shape[1]))
    for row, found in zip(values.tolist(), columns.tolist()):
        keys = [(0, 0) if math.isnan(value) else (1, -value) for value in row]
        assert found == sorted(range(len(row)), key=keys.__getitem__)[:k]
    assert largest.tobytes() == np.take_along_axis(values, columns, 1).tobytes()


AWKWARD = np.array([-np.inf, -1, -1e-42, -0.0, 0, 1e-42, 1, np.inf, np.nan, -np.nan], "float32")


@given(st.integers(0, 4), st.integers(0, 40), st.integers(0, 45), st.integers(1, 10), layouts)
def test_top_k_orders_ties_zeros_infinities_and_nan(context, rows, width, k, kinds, layout):
    values = np.random.default_rng(width).choice(AWKWARD[:kinds], (rows, width))
    assert_selects(context, values, k, layout)


@pytest.mark.parametrize(
    ("width", "k"), [(512, 128), (513, 1), (1500, 128), (50_001, 128), (9000, 700), (9000, 4500)]
)
def test_top_k_of_long_rows(context, width, k):
    noise = normal((width,))
    sparse = np.where(noise > 2.8, noise, -np.inf)
    rows = [noise, np.sort(noise), -np.sort(noise), np.rint(3 * noise), sparse, 0 * noise]
    assert_selects(context, np.array(rows, "float32"), k)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: hpcsim.matmul(a, a), r"not \(2, 3\) and \(2, 3\)"),
        (lambda a: hpcsim.matmul(a, a.T, out=a), r"the product has \(2, 2\)"),
        (lambda a: hpcsim.matmul(a.astype("float64"), a.T), "takes float32, not float64"),
        (lambda a: hpcsim.top_k([[1.0]], 1), "not a builtins.list"),
        (lambda a: hpcsim.top_k(a[0], 1), "rows and columns"),
        (lambda a: hpcsim.top_k(a, -1), "k must be"),
        (lambda a: hpcsim.top_k(a, 1.5), "k must be"),
        (lambda a: hpcsim.fft.rfftn(a.astype("complex64")), "not complex64"),
        (lambda a: hpcsim.fft.fftn(a, axes=(1, -1)), "distinct axes"),
        (lambda a: hpcsim.fft.fftn(a, axes=(2,)), "distinct axes"),
        (lambda a: hpcsim.fft.fftn(a, (4,), (0, 1)), "cannot take the lengths"),
        (lambda a: hpcsim.fft.irfftn(a[:, :1]), "cannot take the lengths"),
        (lambda a: hpcsim.record(lambda: hpcsim.matmul(a, a.T)), "cannot be recorded"),
    ],
)
def test_bad_arguments_are_explained(context, call, message):
    with pytest.raises(hpcsim.InputError, match=message):
        call(context.xp.ones((2, 3), "float32"))
