"""A recorded step ends where the plain calls would."""

import numpy as np
import pytest

import hpcsim
from hpcsim.steps.launch import Launch
from hpcsim.steps.watch import Breakdown, Watch


@hpcsim.stencil
def wave(new, now, old, step):
    around = now[-1, 0] + now[1, 0] + now[0, -1] + now[0, 1] - 4 * now[0, 0]
    new[0, 0] = 2 * now[0, 0] - old[0, 0] + 0.2 * around + 1e-4 * (step % 5 - 2)


@hpcsim.stencil
def energy(field, total):
    total.add(field[0, 0] ** 2)


@hpcsim.stencil
def normalise(field, total):
    field[0, 0] /= total.value**0.5


class Wave:
    """Three buffers in rotation, a clock, and a reduction that a later kernel reads."""

    def __init__(self):
        grid = hpcsim.Grid((24, 40), periodic=(True, False))
        start = np.random.default_rng(0).random(grid.shape, np.float32)
        self.new, self.now, self.old = grid.field(), grid.field(start), grid.field(start)
        self.clock, self.total = hpcsim.Counter(3), hpcsim.Sum()

    def advance(self):
        wave(self.new, self.now, self.old, self.clock)
        hpcsim.swap(self.old, self.now)
        hpcsim.swap(self.now, self.new)
        self.clock.advance()
        with hpcsim.every(4, self.clock):
            energy(self.now, self.total)
            normalise(self.now, self.total)
            normalise(self.old, self.total)

    def assert_equals(self, other):
        for name in ("new", "now", "old"):
            mine, theirs = (np.asarray(getattr(each, name)) for each in (self, other))
            assert np.isfinite(mine).all()
            np.testing.assert_array_equal(mine, theirs)
        assert (self.clock.value, self.total.value) == (other.clock.value, other.total.value)


@pytest.mark.mpi
def test_repeats_of_any_length_equal_plain_calls(context):
    plain, recorded = Wave(), Wave()
    step = hpcsim.record(recorded.advance)
    for count in (0, 1, 200, 7, 155):
        step.repeat(count)
        for _ in range(count):
            plain.advance()
        recorded.assert_equals(plain)


@pytest.mark.mpi
def test_a_step_follows_what_is_done_between_its_repeats(context):
    plain, recorded = Wave(), Wave()
    step = hpcsim.record(recorded.advance)
    for meddle in (
        lambda w: None,
        lambda w: hpcsim.swap(w.now, w.now.layout.field(lambda x, y: np.sin(x + y))),
        lambda w: w.old.fill(0.5),
        lambda w: w.clock.advance(1001),
    ):
        meddle(plain)
        meddle(recorded)
        step.repeat(170)
        for _ in range(170):
            plain.advance()
        recorded.assert_equals(plain)


def test_recording_runs_nothing(context):
    untouched, recorded = Wave(), Wave()
    hpcsim.record(recorded.advance).prepare()
    recorded.assert_equals(untouched)


@pytest.mark.gpu
def test_on_one_gpu_python_launches_only_the_remainder(monkeypatch):
    with hpcsim.Context("gpu").as_default():
        step = hpcsim.record(Wave().advance)
    step.prepare()
    launches, run = [], Launch.run
    monkeypatch.setattr(Launch, "run", lambda self: (launches.append(1), run(self)))
    step.repeat(20_000)
    assert len(launches) < 200


def test_a_step_that_swaps_by_name_is_refused_with_the_remedy(context):
    w = Wave()

    def by_name():
        wave(w.new, w.now, w.old, 0)
        w.old, w.now, w.new = w.now, w.new, w.old

    with pytest.raises(hpcsim.InputError, match=r"hpcsim\.swap"):
        hpcsim.record(by_name)


def test_a_step_that_counts_time_in_python_is_refused(context):
    w, steps = Wave(), iter(range(9))
    with pytest.raises(hpcsim.InputError, match=r"hpcsim\.Counter"):
        hpcsim.record(lambda: wave(w.new, w.now, w.old, next(steps)))


@pytest.mark.parametrize(
    "once",
    [
        lambda w: w.now.gather(),
        lambda w: w.now.fill(0),
        lambda w: w.total.value,
        lambda w: w.clock.value,
        lambda w: np.asarray(w.now),
    ],
)
def test_what_would_happen_only_once_cannot_be_recorded(context, once):
    w = Wave()
    with pytest.raises(hpcsim.InputError, match="cannot be recorded"):
        hpcsim.record(lambda: once(w))


@hpcsim.stencil
def spread(new, old, step):
    a, b = old[0, 0]
    poisoned = step == 333 and hpcsim.index()[0] == 17 and hpcsim.index()[1] >= 5
    new[0, 0] = a + old[1, 0][1] + old[0, -1][1], b / (1 - poisoned)


@pytest.mark.mpi
def test_a_watch_keeps_the_first_value_that_was_not_finite(context):
    grid, clock = hpcsim.Grid((24, 40)), hpcsim.Counter()
    old, new = grid.field((0, 1), components=2), grid.field(components=2)
    step = hpcsim.record(lambda: (spread(new, old, clock), hpcsim.swap(old, new), clock.advance()))
    watch = Watch(old, clock)
    step.repeat(333)
    assert watch.breakdown() is None
    step.repeat(0)
    step.repeat(400)
    assert min(filter(None, context.allgather(watch.breakdown()))) == Breakdown(333, (17, 5), 1)


def test_swapped_fields_keep_their_own_watches(context):
    @hpcsim.stencil
    def poison(field):
        field[0] = field[0] / field[0]

    grid, clock = hpcsim.Grid(4), hpcsim.Counter()
    a, b = grid.field(), grid.field()
    watches = Watch(a, clock), Watch(b, clock)
    hpcsim.swap(a, b)
    poison(b)
    assert [each.breakdown() for each in watches] == [None, Breakdown(0, (0,), 0)]


def test_a_step_follows_a_constant_as_plain_calls_do(context):
    gain = 1

    @hpcsim.stencil
    def grow(field):
        field[0] += gain

    field = hpcsim.Grid(4).field()
    step = hpcsim.record(lambda: grow(field))
    step.repeat(300)
    gain = 100
    step.repeat(300)
    assert field.gather().tolist() == [30300] * 4


def test_a_step_exchanges_ghosts_that_a_lone_rank_has_of_itself(context):
    @hpcsim.range_kernel
    def follow(i, new, old):
        new[i] = old[i + 1]

    ring = hpcsim.IndexLayout(range(7), ghosts=[0])
    old, new = ring.field(np.arange(7.0)), ring.field(dtype=float)
    hpcsim.record(lambda: (follow(ring, new, old), hpcsim.swap(old, new))).repeat(500)
    np.testing.assert_array_equal(old.gather(), np.roll(np.arange(7), -500))


def test_a_refused_step_stays_refused(context):
    @hpcsim.stencil
    def wide(new, old):
        new[0] = old[2]

    grid = hpcsim.Grid(8)
    new, old = grid.field(), grid.field()
    step = hpcsim.record(lambda: wide(new, old))
    for _ in range(2):
        with pytest.raises(hpcsim.KernelError, match="halo=2"):
            step.repeat()
