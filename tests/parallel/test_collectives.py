"""Sums and broadcasts of whole arrays, over each transport, in several pieces."""

import numpy as np
import pytest

import hpcsim
from hpcsim.parallel import transports

pytestmark = pytest.mark.mpi


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(transports, "PIECE_BYTES", 400)


@pytest.fixture(params=["host", "device"])
def xp(request, way):
    return np if request.param == "host" else way.xp


def held_by(rank, dtype, shape=(7, 33)):
    real, imaginary = np.random.default_rng(rank).integers(0, 1000, (2, *shape))
    return np.array(real + 1j * imaginary if np.dtype(dtype).kind == "c" else real, dtype)


def on_host(context, array):
    return array if isinstance(array, np.ndarray) else context.to_host(array)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "int32", "uint64"])
@pytest.mark.parametrize("shape", [(7, 33), (), (0, 3)])
def test_a_sum_reaches_all_ranks_or_the_root_alone(way, xp, dtype, shape):
    total = sum(held_by(rank, dtype, shape) for rank in range(way.size))
    for root in (None, way.size - 1):
        own = held_by(way.rank, dtype, shape)
        array = xp.array(own)
        way.sum(array, root)
        np.testing.assert_array_equal(
            on_host(way, array), total if root in (None, way.rank) else own
        )


def test_a_sum_that_rounds_gives_all_ranks_the_same_bits(way, xp):
    parts = np.random.default_rng(0).lognormal(0, 4, (way.size, 5000)).astype("float32")
    array = xp.array(parts[way.rank])
    way.sum(array)
    assert len(set(way.allgather(on_host(way, array).tobytes()))) == 1
    np.testing.assert_allclose(on_host(way, array), parts.sum(0, float), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["complex64", "int16", "bool"])
def test_a_broadcast_copies_the_roots_array(way, xp, dtype):
    for root in {0, way.size - 1}:
        array = xp.array(held_by(way.rank, dtype))
        way.broadcast(array, root)
        np.testing.assert_array_equal(on_host(way, array), held_by(root, dtype))


def test_views_change_in_place_whatever_their_order_on_each_rank(way, xp):
    expected = held_by(way.rank, "complex64")
    array = xp.array(expected, order="CF"[way.rank % 2])
    way.sum(array[:, ::2])
    way.broadcast(array[:, 1])
    expected[:, ::2] = sum(held_by(rank, "complex64") for rank in range(way.size))[:, ::2]
    expected[:, 1] = held_by(0, "complex64")[:, 1]
    np.testing.assert_array_equal(on_host(way, array), expected)


def test_staging_holds_one_piece(context, monkeypatch):
    """A CPU has no need to stage, so here it is made to, as a GPU does."""
    if context.size == 1 or context.xp is not np:
        pytest.skip("needs several ranks on CPUs")
    sizes = []

    def staging(array):
        sizes.append(array.nbytes)
        return np.empty_like(array)

    device, staged = context.device, transports.Staged(context)
    monkeypatch.setattr(device, "staging", staging)
    monkeypatch.setattr(device, "stage_out", lambda a, host: np.copyto(host[: a.size], a))
    monkeypatch.setattr(device, "stage_in", lambda a, host: np.copyto(a, host[: a.size]))
    array = held_by(context.rank, "float32", (250,))
    staged.sum(array, 1)
    staged.broadcast(array.view("uint8"), 1)
    staged.sum(array, None)
    total = sum(held_by(rank, "float32", (250,)) for rank in range(context.size))
    np.testing.assert_array_equal(array, context.size * total)
    assert sizes == [400] * 3


@pytest.mark.parametrize(
    ("array", "root", "message"),
    [
        ([1.0], None, "on an array, not on a list"),
        (np.zeros(3, bool), None, "not bool"),
        (np.broadcast_to(0.0, 3), None, "read-only"),
        (np.zeros(3), 99, "root must be a rank"),
        (np.zeros(3), 0.0, "root must be a rank"),
    ],
)
def test_one_ranks_bad_call_is_refused_on_all(context, array, root, message):
    with pytest.raises(hpcsim.InputError, match=message):
        context.sum(*((array, root) if context.rank == context.size - 1 else (np.zeros(3),)))


def test_ranks_whose_arrays_differ_are_told_so(context):
    if context.size == 1:
        pytest.skip("needs several ranks")
    with pytest.raises(hpcsim.InputError, match=r"of \(3,\) float64.*rank 1 for a sum of \(4,\)"):
        context.sum(np.zeros(3 + context.rank))


def test_ranks_that_share_memory_share_what_is_free(context, monkeypatch):
    monkeypatch.setattr(type(context.device), "free_bytes", lambda self: 1200)
    memories = context.allgather((context.host, context.device.identity))
    assert sum(context.allgather(context.free_bytes())) == pytest.approx(
        1200 * len(set(memories)), abs=9
    )
    assert context.lane().free_bytes() == context.free_bytes()
