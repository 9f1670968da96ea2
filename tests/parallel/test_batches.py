"""Feeds: each batch once, idle ranks relieve busy ones, memory is bounded, all see an error."""

import os
import signal
import threading
import time
import weakref
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
import threadpoolctl

import hpcsim

pytestmark = pytest.mark.mpi

# Only a test that is about to fail waits so long.
PATIENCE = 60


@pytest.fixture
def context(device, monkeypatch):
    """With three lanes on either device."""
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    with closing(hpcsim.Context(device)) as context, context.as_default():
        yield context


def fill(n, out):
    out[...] = 1000 * n + np.arange(out.size).reshape(out.shape)


def feed_of(count, read=fill, cache_bytes=0, **options):
    return closing(hpcsim.batches([(4, 25)] * count, read, cache_bytes=cache_bytes, **options))


def everywhere(context, own):
    return [item for items in context.allgather(own) for item in items]


def ignore(lane, n, array):
    pass


@pytest.mark.parametrize("cache_bytes", [0, 1000, np.inf])
@pytest.mark.parametrize("lanes", [None, 1])
def test_each_listed_batch_is_worked_on_once_with_its_own_values(context, cache_bytes, lanes):
    random = np.random.default_rng(0)
    shapes = [(n % 5, 3, 7) for n in range(41)]
    seen = []

    def work(lane, n, array):
        assert 0 <= lane < feed.lanes
        assert isinstance(array, context.xp.ndarray)
        expected = np.empty(shapes[n], "float32")
        fill(n, expected)
        np.testing.assert_array_equal(
            hpcsim.default_context().to_host(array), expected, strict=True
        )
        time.sleep(0.002 * (n % 7 == 0))
        seen.append(n)

    with closing(hpcsim.batches(shapes, fill, cache_bytes=cache_bytes, lanes=lanes)) as feed:
        assert feed.lanes == (lanes or 3)
        for numbers in (None, [], [40], random.permutation(41)[:23], range(41)):
            seen.clear()
            feed.run(work, numbers)
            expected = range(41) if numbers is None else numbers
            assert sorted(everywhere(context, seen)) == sorted(expected)


def test_a_rank_starts_on_its_own_share_and_one_lane_keeps_the_order(context):
    numbers, seen = list(range(10 * context.size))[::-1], []
    with feed_of(len(numbers), lanes=1, cache_bytes=1200) as feed:
        for _ in range(2):
            seen.clear()
            feed.run(lambda lane, n, array: seen.append(n), numbers)
            share = numbers[10 * context.rank :][:10]
            own = [n for n in seen if n in share]
            assert own and own == share[: len(own)] == seen[: len(own)]


def test_a_rank_that_is_stuck_is_relieved_of_all_that_it_has_not_started(context, tmp_path):
    if context.size == 1:
        pytest.skip("needs several ranks")
    folder, count, seen = context.once(lambda: tmp_path), 8 * context.size, []

    def work(lane, n, array):
        seen.append(n)
        (folder / str(n)).touch()
        deadline = time.monotonic() + PATIENCE
        while context.rank == 0 and len(os.listdir(folder)) < count:
            assert time.monotonic() < deadline
            time.sleep(0.005)

    with feed_of(count, lanes=2) as feed:
        feed.run(work)
    assert sorted(context.allgather(seen)[0]) == [0, 1]
    assert sorted(everywhere(context, seen)) == list(range(count))


def test_lanes_work_at_the_same_time_and_reading_runs_ahead_of_them(context):
    together, ahead = threading.Barrier(3, timeout=PATIENCE), threading.Event()

    def read(n, out):
        if n == 5:
            ahead.set()

    def work(lane, n, array):
        assert ahead.wait(PATIENCE)
        together.wait()
        threads.add((lane, threading.get_ident(), id(hpcsim.default_context())))

    threads = set()
    with feed_of(6, read, context=context.lane()) as feed:
        feed.run(work)
        feed.run(work)
    assert [len(set(each)) for each in zip(*threads)] == [3, 3, 3] and len(threads) == 3


@pytest.mark.parametrize("kept", [0, 10, 40])
def test_memory_is_bounded_and_cached_batches_are_not_read_again(context, kept):
    reads, alive, most = Counter(), weakref.WeakValueDictionary(), []

    def read(n, out):
        reads[n] += 1
        if context.xp is np:
            alive[n] = out.base
        most.append(len(alive))

    def work(lane, n, array):
        alive[n] = array
        time.sleep(0.001)

    with feed_of(40, read, cache_bytes=400 * kept + 399, context=context.lane()) as feed:
        feed.run(work)
        feed.run(work)
        assert len(alive) == kept
    assert max(most) <= kept + feed.lanes + feed.ahead
    assert Counter(reads.values()) == +Counter({1: kept, 2: 40 - kept})
    assert not alive


@hpcsim.range_kernel
def weigh(i, values, weights, total):
    total.add(values[i] * weights[i])


def test_lanes_see_earlier_launches_and_run_one_kernel_without_sharing_its_sums(context):
    size, count, xp = 200_000, 24, context.xp
    sums = xp.zeros(count, "float64")

    def work(lane, n, array):
        total = hpcsim.Sum()
        weigh(size, array, weights, total)
        sums[n] = total.value

    with closing(
        hpcsim.batches([(size,)] * count, lambda n, out: out.fill(n), cache_bytes=4e6)
    ) as f:
        for weight in (1, 2):
            weights = xp.full(size, weight, "float32")
            sums.fill(0)
            f.run(work)
            context.sum(sums)
            assert context.to_host(sums).tolist() == [weight * size * n for n in range(count)]


def test_lanes_transform_multiply_and_select_side_by_side(context):
    random = np.random.default_rng(1)
    images = random.normal(size=(18, 20, 16, 16)).astype("float32")
    probes = random.normal(size=(50, 288)).astype("float32")
    on_device, best = context.xp.asarray(probes), context.xp.zeros((18, 20, 3), "float32")

    def work(lane, n, array):
        terms = hpcsim.fft.rfftn(array, axes=(1, 2)).view("float32").reshape(20, -1)
        best[n] = hpcsim.top_k(hpcsim.matmul(terms, on_device.T), 3)[0]

    shapes = [each.shape for each in images]
    with closing(hpcsim.batches(shapes, lambda n, o: np.copyto(o, images[n]), cache_bytes=0)) as f:
        f.run(work)
    context.sum(best)
    terms = np.ascontiguousarray(np.fft.rfft2(images.astype(float))).view(float)
    expected = -np.sort(-(terms.reshape(18, 20, -1) @ probes.T))[..., :3]
    np.testing.assert_allclose(context.to_host(best), expected, rtol=1e-4)


def blas_threads():
    return {
        lib["num_threads"] for lib in threadpoolctl.threadpool_info() if "blas" in lib["prefix"]
    }


@pytest.mark.parametrize(("lanes", "threads"), [(None, [1, 1, 1]), (9, [1, 1, 1]), (2, [2, 1])])
def test_lanes_share_out_the_threads(context, lanes, threads):
    before = blas_threads()

    def work(lane, n, array):
        own = hpcsim.default_context()
        assert own.threads == getattr(own.device, "threads", own.threads) == threads[lane]
        assert blas_threads() == {1}

    with feed_of(4 * context.size, lanes=lanes) as feed:
        assert feed.lanes == len(threads)
        feed.run(work)
    assert blas_threads() == before


@pytest.mark.parametrize("where", ["read", "work"])
@pytest.mark.parametrize("kind", [hpcsim.InputError, OSError, SystemExit])
def test_every_rank_raises_the_error_of_the_first_batch_listed(context, where, kind):
    bad, seen, before = {30, 9, 2}, [], threading.active_count()

    def attempt(step, n):
        if step == where and n in bad:
            time.sleep(0.03 * (n == 30))  # The others fail sooner.
            raise kind(f"batch {n} is bad")

    def work(lane, n, array):
        attempt("work", n)
        seen.append(n)

    with feed_of(36, lambda n, out: attempt("read", n), cache_bytes=4000) as feed:
        with pytest.raises((kind, hpcsim.Error), match="batch 30 is bad") as raised:
            feed.run(work, range(35, -1, -1))
        originals = sum(context.allgather(raised.type is kind))
        assert originals == (context.size if kind is hpcsim.InputError else 1)
        bad.clear()
        seen.clear()
        feed.run(work)
        assert sorted(everywhere(context, seen)) == list(range(36))
    assert threading.active_count() <= before


def test_a_failure_ends_the_run_early_on_every_rank(context):
    seen = []

    def work(lane, n, array):
        assert n > 0, "the first is bad"
        seen.append(n)
        time.sleep(0.02)

    with feed_of(1000 * context.size) as feed, pytest.raises(Exception, match="the first is bad"):
        feed.run(work)
    assert len(seen) < 500


def test_ctrl_c_ends_a_run_and_leaves_the_feed_whole(context):
    seen = []

    def work(lane, n, array):
        if n == 5:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.01)
        seen.append(n)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with feed_of(2000, context=context.lane()) as feed:
            with pytest.raises(KeyboardInterrupt):
                feed.run(work)
            assert 5 in seen and len(seen) < 1000
            seen.clear()
            feed.run(work, [7, 8])
    finally:
        signal.signal(signal.SIGINT, handler)
    assert sorted(seen) == [7, 8]


def test_the_wait_for_a_slow_rank_is_in_the_timeline(context):
    with feed_of(context.size) as feed, context.timeline.running():
        feed.run(lambda lane, n, array: time.sleep(0.05 * (n == 0)))
    assert (context.timeline.waited_seconds > 0) == (context.size > 1)


@pytest.mark.parametrize(
    ("numbers", "message"),
    [([4], "no batch 4"), ([-1], "no batch -1"), ([0.5], "no batch 0.5"), ([1, 1], "listed twice")],
)
def test_one_ranks_bad_list_is_refused_on_all(context, numbers, message):
    with feed_of(4) as feed, pytest.raises(hpcsim.InputError, match=message):
        feed.run(ignore, numbers if context.rank == context.size - 1 else [0])


def test_ranks_must_list_the_same_batches(context):
    if context.size == 1:
        pytest.skip("needs several ranks")
    with feed_of(9) as feed, pytest.raises(hpcsim.InputError, match="but rank 1 for"):
        feed.run(ignore, [context.rank])


def test_misuse_is_refused(context):
    for options in ({"lanes": 0}, {"cache_bytes": -1}, {"cache_bytes": np.nan}):
        with pytest.raises(hpcsim.InputError, match=f"{next(iter(options))} must be"):
            feed_of(1, **options)
    with pytest.raises(hpcsim.InputError, match=r"shapes\[1\] must be"):
        hpcsim.batches([(1,), 5], fill, cache_bytes=0)
    with feed_of(2) as feed, pytest.raises(hpcsim.InputError, match="running already"):
        feed.run(lambda lane, n, array: feed.run(ignore))
    with pytest.raises(hpcsim.InputError, match="closed"):
        feed.run(ignore)
