"""Jobs that carry values from step to step in every way that a job can, and list few of them."""

import os
import time

import numpy as np

import hpcsim
from hpcsim.jobs import signals


class Carrier(hpcsim.Settings):
    steps: int = 20
    style: str = "recorded"
    rate: float = 0.2
    shape: tuple[int, int] = (9, 34)
    frames_every: int = 3
    pause_s: float = 0
    """In each step."""


def estimate(settings):
    return hpcsim.Estimate(settings.shape, 6, settings.steps)


def stopping(clock, context, settings, take):
    """Takes steps one by one. The last rank alone gets a signal after step $STOP_AT."""

    def advance(steps):
        for _ in range(steps):
            time.sleep(settings.pause_s)
            take()
            if context.rank == context.size - 1 and str(clock.value) == os.getenv("STOP_AT"):
                signals.request()

    return advance


@hpcsim.stencil
def spread(new, old, rate, kicks):
    around = old[-1, 0] + old[1, 0] + old[0, -1] + old[0, 1]
    new[0, 0] = old[0, 0] + rate * (around - 4 * old[0, 0]) + 0.01 * (kicks % 5)


@hpcsim.stencil
def tally(u, dose, first, peak, clock):
    dose[0, 0][0] += u[0, 0]
    dose[0, 0][1] += 1
    if clock == 1:
        first[0, 0] = u[0, 0]
    peak.add(u[0, 0])


@hpcsim.stencil
def scale(new, old, peak):
    new[0, 0] = old[0, 0] / max(peak.value, 0.5)


def grid_setup(settings, context):
    grid = hpcsim.Grid(settings.shape, periodic=True, spacing=0.5)
    u, spare = grid.field(lambda x, y: np.sin(x * y)), grid.field()
    dose, first, early = grid.field(components=2), grid.field(), grid.field()
    clock, kicks, peak = hpcsim.Counter(), hpcsim.Counter(), hpcsim.Max()
    probe = hpcsim.Sampler(u, [[8, 1], [0, 30], [4, 17]], settings.steps + 1, clock)
    drawn = hpcsim.remember("drawn", lambda: float(os.getenv("DRAWN", 1)))
    history, listed = np.zeros(3), context.xp.zeros((), "int32")

    def one_step():
        scale(spare, u, peak)
        spread(u, spare, settings.rate * drawn, kicks)
        with hpcsim.every(1000, clock):
            scale(early, u, peak)
        tally(u, dose, first, peak, clock)
        clock.advance()
        kicks.advance(3)
        probe.take()

    step = None if settings.style in ("eager", "rebinding") else hpcsim.record(one_step)

    def take():
        nonlocal u, spare
        if settings.style == "rebinding":
            spread(spare, u, settings.rate, kicks)
            u, spare = spare, u
            clock.advance()
            return
        one_step() if settings.style == "eager" else step()
        listed[...] += clock.value
        if settings.style == "own array":
            history[clock.value % 3] += context.rank + 1

    def results(output):
        output.write_fields("u.vtkhdf", {"u": u, "dose": dose, "first": first, "early": early})
        ranks = context.allgather(history.tolist())
        return {"probe": probe.gather(), "listed": listed, "history": np.sum(ranks, axis=0)}

    # What only the recorded step holds is then found through it alone.
    take_step = take if settings.style != "step alone" else step
    return hpcsim.Simulation(
        state={"u": u, "listed": listed},
        clock=clock,
        advance=stopping(clock, context, settings, take_step),
        results=results,
        time_step=1 / settings.steps if settings.style == "stretching" else 0.25,
        series=[hpcsim.Series("series.vtkhdf", {"dose": dose, "u": u}, settings.frames_every)],
    )


@hpcsim.range_kernel
def mix(i, new, old, links):
    new[i] = 0.75 * old[i] + 0.25 * old[links[i]]


def ring_setup(settings, context):
    """Items in a shuffled index layout, each of which draws on the next."""
    count = 101
    ids = np.array_split(np.random.default_rng(context.size).permutation(count), context.size)
    ids = ids[context.rank]
    ghosts = np.setdiff1d((ids + 1) % count, ids)
    layout = hpcsim.IndexLayout(ids, ghosts)
    places = {each: at for at, each in enumerate([*ids, *ghosts])}
    links = context.xp.asarray([places[each] for each in (ids + 1) % count])
    u, spare, clock = layout.field(np.sin), layout.field(), hpcsim.Counter()

    probe = hpcsim.Sampler(u, [100, 3, 57, 3], settings.steps + 1, clock)
    probe.take()

    @hpcsim.record
    def step():
        mix(layout, spare, u, links)
        hpcsim.swap(u, spare)
        clock.advance()
        probe.take()

    def results(output):
        return {"u": u.gather(), "probe": probe.gather()}

    line = np.arange(count)
    cells = hpcsim.Cells(np.outer(line, [1, 2, 3]), {2: np.stack([line, (line + 1) % count], 1)})
    frames = hpcsim.Series(
        "series.vtkhdf", {"u": u}, settings.frames_every, None if context.rank else cells
    )
    advance = stopping(clock, context, settings, step)
    return hpcsim.Simulation({"u": u}, clock, advance, results, [step], series=[frames])


@hpcsim.stencil
def follow(new, old):
    new[0, 0] = old[0, 0] + 1


@hpcsim.point_kernel
def keep(at, new, old):
    new[at] = old[at]


def masked_setup(settings, context):
    u = hpcsim.MaskedGrid(np.arange(60).reshape(6, 10) % 7 > 0, axes="yx").field(lambda ids: ids)
    clock, unlisted, spare = hpcsim.Counter(), u.copy(), u.copy()

    @hpcsim.record
    def step():
        follow(spare, unlisted)
        keep(unlisted, spare)
        keep(u, spare)
        clock.advance()

    advance, frames = stopping(clock, context, settings, step), [hpcsim.Series("u", {"u": u}, 3)]
    return hpcsim.Simulation({"u": u}, clock, advance, lambda output: {}, [step], series=frames)


masked = hpcsim.Job(Carrier, estimate, masked_setup, ["u"], None, ["steps"])
grid = hpcsim.Job(Carrier, estimate, grid_setup, ["u.vtkhdf", "series.vtkhdf"], None, ["steps"])
ring = hpcsim.Job(
    Carrier,
    lambda s: hpcsim.Estimate((101,), 2, s.steps),
    ring_setup,
    ["series.vtkhdf"],
    None,
    ["steps"],
)
