"""Number the vertices that a file names, in the order of their names.

The names are integers if each is one of 64 bits with no leading zero. Otherwise all are text.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hpcsim import in_threads
from hpcsim_graph.formats.lines import bytes_of, first_bytes, offsets_of

Block = Any
"""Some names: NumPy's integers, or Arrow's strings with a dictionary."""

WHOLE = r"^(0|-?[1-9]\d*)$|^-?((0|[1-9]\d*)\.0*|\d(\.\d{1,2}|\.\d{6,})?e\+\d\d)$"
"""With the spellings that pandas, R and `numpy.savetxt` give to floats. %g rounds to 6 digits."""

_BUCKETS = 31
_EXACT = 2**53


def block_of(cells: Any) -> Block:
    """No cell is empty."""
    if not len(cells):
        return np.empty(0, np.int32)
    digits = pc.ascii_ltrim(cells, "-") if (first_bytes(cells) == ord("-")).any() else cells
    if pc.all(pc.ascii_is_decimal(digits)).as_py():
        padded = (first_bytes(digits) == ord("0")) & (np.diff(offsets_of(cells)) > 1)
        try:
            if not padded.any():
                values = np.asarray(cells.cast(pa.int64()))
                narrow = values.astype(np.int32)
                return narrow if np.array_equal(narrow, values) else values.copy()
        except pa.ArrowInvalid:
            pass
    return cells.dictionary_encode()


def numbered(blocks: Sequence[Block]) -> tuple[NDArray[Any], list[NDArray[np.int32]]]:
    """The distinct names in order, and each block as places among them."""
    if all(in_threads(_is_whole, blocks)):
        whole = list(in_threads(_integers, blocks))
        if all(each is not None for each in whole):
            return _numbered_integers(whole)
    return _hashed(list(in_threads(_text, blocks)))


def _is_whole(block: Block) -> bool:
    return isinstance(block, np.ndarray) or all(
        pc.all(pc.match_substring_regex(names, WHOLE)).as_py()
        for names in (block.dictionary[:10], block.dictionary)
    )


def _integers(block: Block) -> Any:
    if isinstance(block, np.ndarray):
        return block
    values = np.asarray(block.dictionary.cast(pa.float64()))
    if (values != np.rint(values)).any() or np.abs(values).max() >= _EXACT:
        return None
    return values.astype(np.int64)[np.asarray(block.indices)]


def _text(block: Block) -> Any:
    if isinstance(block, np.ndarray):
        return pa.array(block).cast(pa.string()).dictionary_encode()
    return block


def _numbered_integers(blocks: list[NDArray[Any]]) -> tuple[NDArray[Any], list[NDArray[np.int32]]]:
    ranges = list(in_threads(lambda b: (int(b.min()), int(b.max())), filter(len, blocks)))
    low = min((each[0] for each in ranges), default=0)
    span = max((each[1] for each in ranges), default=0) - low + 1
    if span > 2 * sum(map(len, blocks)) + (1 << 20):
        return _hashed(
            list(in_threads(lambda b: pa.array(b.astype(np.int64)).dictionary_encode(), blocks))
        )
    seen = np.zeros(span, np.bool_)

    def mark(block: NDArray[Any]) -> None:
        # Writing only what is new keeps the threads from fighting over cache lines.
        places = block - np.int64(low)
        seen[places[~seen[places]]] = True

    list(in_threads(mark, blocks))
    names = np.flatnonzero(seen)
    table = np.empty(span, np.int32)
    table[names] = np.arange(len(names), dtype=np.int32)
    return names + low, list(in_threads(lambda block: table[block - np.int64(low)], blocks))


def _hashed(blocks: list[Any]) -> tuple[NDArray[Any], list[NDArray[np.int32]]]:
    """Merge the blocks' dictionaries. Each name falls in one bucket, and a thread takes each."""

    def scatter(block: Any) -> tuple[Any, NDArray[np.int32], NDArray[np.int64]]:
        buckets = _buckets(block.dictionary)
        order = np.argsort(buckets, kind="stable").astype(np.int32)
        cuts = np.searchsorted(buckets[order], np.arange(_BUCKETS + 1))
        return block.dictionary.take(order), order, cuts

    def merge(bucket: int) -> tuple[Any, list[NDArray[np.int32]]]:
        parts = [names[cuts[bucket] : cuts[bucket + 1]] for names, _, cuts in scattered]
        if pa.types.is_string(parts[0].type):
            parts = [part.cast(pa.large_string()) for part in parts]
        merged = pa.concat_arrays(parts).dictionary_encode()
        ends = np.cumsum([len(part) for part in parts])
        return merged.dictionary, np.split(np.asarray(merged.indices), ends[:-1])

    def translate(number: int) -> NDArray[np.int32]:
        order = scattered[number][1]
        table = np.empty(len(order), np.int32)
        table[order] = np.concatenate(
            [places[start + codes[number]] for start, (_, codes) in zip(starts, merged)]
        )
        return table[np.asarray(blocks[number].indices)]

    scattered = list(in_threads(scatter, blocks))
    merged = list(in_threads(merge, range(_BUCKETS)))
    starts = np.cumsum([0, *(len(names) for names, _ in merged)])
    names = pa.concat_arrays([names for names, _ in merged])
    order = _order(names)
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order), dtype=np.int32)
    in_order = names.take(order).to_numpy(zero_copy_only=False)
    return in_order, list(in_threads(translate, range(len(blocks))))


def _buckets(names: Any) -> NDArray[np.uint8]:
    if pa.types.is_integer(names.type):
        sums = np.asarray(names) % 65521
    else:
        offsets = offsets_of(names)
        sums = np.add.reduceat(bytes_of(names), offsets[:-1] - offsets[0], dtype=np.uint8)
    return (sums % _BUCKETS).astype(np.uint8)


def _order(names: Any) -> NDArray[Any]:
    """Strings of digits alone are in the order of their values."""
    if pa.types.is_integer(names.type):
        return np.argsort(np.asarray(names))
    keys = {"name": names}
    if pc.all(pc.ascii_is_decimal(names)).as_py():
        digits = pc.ascii_ltrim(names, "0")
        keys = {"length": pc.binary_length(digits), "digits": digits, **keys}
    return np.asarray(pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys]))
