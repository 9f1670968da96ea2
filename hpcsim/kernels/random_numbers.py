"""Random numbers for kernels, which follow a key and a counter, never a rank or a thread."""

# As signed 64-bit integers.
_GOLDEN, _FIRST, _SECOND = (
    each - (1 << 64) for each in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def random_bits(key: int, counter: int) -> int:
    """In a kernel: the 64 bits of SplitMix64 (Steele, Lea and Flood 2014) at this counter."""
    return _stirred(_stirred(_stirred(key + counter * _GOLDEN, 30) * _FIRST, 27) * _SECOND, 31)


def _stirred(bits: int, shift: int) -> int:
    return bits ^ ((bits >> shift) & ((1 << (64 - shift)) - 1))
