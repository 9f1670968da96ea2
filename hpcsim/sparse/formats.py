"""Store a rank's rows on the device as CSR, sliced ELL or HYB."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hpcsim.devices.device import Array, HostArray
from hpcsim.parallel.context import PRECISIONS, Context
from hpcsim.sparse.loops import CHUNK, GROUP, VECTOR_SLICE, WARP_SLICE, Walk
from hpcsim.sparse.share import Pattern, Runs
from hpcsim.steps.host import run_on_host
from hpcsim.steps.kernel import range_kernel

FORMATS = ("csr", "sell", "hyb")

# A GPU's thread has so many entries in flight. The short rows of a power law would waste more.
_BATCH, _SHORT_BATCH = 8, 4


@dataclass(frozen=True)
class Stored:
    """Runs of entries. The tables are the starts, lengths, columns, offsets and values.

    In CSR a run has one start. A slice has two: that of its values, and that of its columns or the
    complement of that of its offsets.
    """

    count: int
    walk: Walk
    tables: tuple[Array, ...]


@dataclass(frozen=True)
class LongRows:
    """The rows that HYB cuts into chunks, each of which a thread takes."""

    chunks: Stored
    """Their last table is the row of each."""
    groups: Stored
    """Their columns are chunks."""
    first_groups: Array
    partials: dict[str, tuple[Array, Array]]
    """By precision, room for the totals of the chunks and of the groups."""


def choose_format(pattern: Pattern) -> str:
    return "hyb" if pattern.has_long_rows else "sell"


def store(
    rows: Runs, format: str, pattern: Pattern, context: Context
) -> tuple[Stored, LongRows | None]:
    if format != "hyb":
        stored = (_sliced if format == "sell" else _compressed)(rows, rows.lengths, context)
        return replace(stored, walk=stored.walk._replace(nested=pattern.longest > CHUNK)), None
    short = replace(rows, lengths=np.where(rows.lengths > CHUNK, 0, rows.lengths))
    stored = _sliced(short, np.minimum(rows.lengths, CHUNK + 1), context, batch=_SHORT_BATCH)
    return stored, _long_rows(replace(rows, lengths=rows.lengths - short.lengths), context)


def _long_rows(rows: Runs, context: Context) -> LongRows:
    xp = context.xp
    chunks, owners, first_chunks = _cut(rows, CHUNK)
    # Chunks that start at nearby columns read the same parts of a field.
    order = np.lexsort((chunks.columns[chunks.firsts], -chunks.lengths))
    chunks = replace(chunks, firsts=chunks.firsts[order], lengths=chunks.lengths[order])
    stored = _sliced(chunks, chunks.lengths, context, offsets=False)
    stored = replace(stored, tables=(*stored.tables, xp.asarray(owners[order].astype(np.int32))))
    numbers, places = np.arange(order.size), np.empty(order.size, np.int32)
    places[order] = numbers
    unused = np.zeros(order.size, rows.values.dtype)
    totals = Runs(first_chunks[:-1], np.diff(first_chunks), numbers, unused, places)
    groups, _, first_groups = _cut(totals, GROUP // CHUNK)
    partials = {
        real: (xp.empty(order.size, real), xp.empty(groups.lengths.size, real))
        for real in PRECISIONS.values()
    }
    folds = _compressed(groups, groups.lengths, context, 2 * _BATCH)
    return LongRows(stored, folds, xp.asarray(first_groups), partials)


def _cut(runs: Runs, size: int) -> tuple[Runs, HostArray, HostArray]:
    """Pieces of at most `size` entries, the run of each, and where each run's pieces start."""
    counts = -(-runs.lengths // size)
    starts, owners = starts_of(counts), np.repeat(np.arange(counts.size), counts)
    skipped = (np.arange(owners.size) - starts[owners]) * size
    lengths = np.minimum(runs.lengths[owners] - skipped, size)
    return replace(runs, firsts=runs.firsts[owners] + skipped, lengths=lengths), owners, starts


def _is_batched(context: Context) -> bool:
    """A CPU looks ahead for loads by itself, and needs its lanes in step instead."""
    return context.device.arranged_for == "gpu"


def starts_of(sizes: HostArray) -> HostArray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def _compressed(runs: Runs, lengths: HostArray, context: Context, batch: int = _BATCH) -> Stored:
    starts = starts_of(runs.lengths)
    entries = _entries(runs, starts[:-1], starts[:-1], 1, starts[-1], 0)
    walk = Walk(batch if _is_batched(context) else 1)
    return _upload(walk, starts, lengths, entries, context)


def _sliced(
    runs: Runs, lengths: HostArray, context: Context, batch: int = _BATCH, offsets: bool = True
) -> Stored:
    """Entry k of a slice's rows lies together. What pads the shorter rows never enters a term."""
    count, gpu = runs.lengths.size, _is_batched(context)
    height = WARP_SLICE if gpu else VECTOR_SLICE
    edges = np.arange(0, count, height)
    sizes = np.maximum.reduceat(runs.lengths, edges) * height
    near = np.zeros(edges.size, bool)
    if offsets:
        reach = np.empty(count, np.int64)
        run_on_host(_reach, count, runs.firsts, runs.lengths, runs.columns, runs.places, reach)
        near = np.maximum.reduceat(reach, edges) < 2**15
    value_at, near_at, far_at = starts_of(sizes), starts_of(sizes * near), starts_of(sizes * ~near)
    column_at = np.where(near, ~near_at[:-1], far_at[:-1])
    number, lane = np.divmod(np.arange(count), height)
    own_column_at = column_at[number] + np.where(near[number], -lane, lane)
    entries = _entries(
        runs, value_at[number] + lane, own_column_at, height, far_at[-1], near_at[-1]
    )
    starts = np.append(np.stack([value_at[:-1], column_at], axis=1), value_at[-1])
    walk = Walk(
        batch if gpu else 1, height.bit_length() - 1, not gpu, bool(near.any()), not near.all()
    )
    return _upload(walk, starts, lengths, entries, context)


def _entries(
    runs: Runs, value_at: HostArray, column_at: HostArray, stride: int, far: int, near: int
) -> tuple[HostArray, ...]:
    """The columns, offsets and values. A run whose `column_at` is negative holds offsets."""
    tables = (
        np.zeros(far, "int32"),
        np.zeros(near, "int16"),
        np.zeros(far + near, runs.values.dtype),
    )
    source = runs.firsts, runs.lengths, runs.columns, runs.values, runs.places
    run_on_host(_fill, runs.lengths.size, *source, value_at, column_at, stride, *tables)
    return tables


def _upload(
    walk: Walk, starts: HostArray, lengths: HostArray, entries: Any, context: Context
) -> Stored:
    narrow = lengths.astype(np.min_scalar_type(lengths.max(initial=0)))
    return Stored(lengths.size, walk, tuple(map(context.xp.asarray, (starts, narrow, *entries))))


@range_kernel
def _reach(run: int, firsts: Any, lengths: Any, columns: Any, places: Any, reach: Any) -> None:
    farthest = 0
    for entry in range(firsts[run], firsts[run] + lengths[run]):
        farthest = max(farthest, abs(places[columns[entry]] - run))
    reach[run] = farthest


@range_kernel
def _fill(
    run: int,
    firsts: Any,
    lengths: Any,
    given_columns: Any,
    given_values: Any,
    places: Any,
    value_at: Any,
    column_at: Any,
    stride: int,
    columns: Any,
    offsets: Any,
    values: Any,
) -> None:
    first, start, column_start = firsts[run], value_at[run], column_at[run]
    for k in range(lengths[run]):
        values[start + k * stride] = given_values[first + k]
        place = places[given_columns[first + k]]
        if column_start < 0:
            offsets[~column_start + k * stride] = place - run
        else:
            columns[column_start + k * stride] = place
