"""NumPy's functions of numbers that `math` lacks, in the kernel language. NaN passes through."""

from hpcsim.kernels import intrinsics


def maximum(a: float, b: float) -> float:
    return a if (a > b) | (a != a) else b


def minimum(a: float, b: float) -> float:
    return a if (a < b) | (a != a) else b


def clip(x: float, low: float, high: float) -> float:
    return minimum(maximum(x, low), high)


def sign(x: float) -> float:
    return 1 if x > 0 else -1 if x < 0 else x


def where(condition: bool, then: float, otherwise: float) -> float:
    return then if condition else otherwise


def floor(x: float) -> float:
    return intrinsics.floor(x)


def ceil(x: float) -> float:
    return -intrinsics.floor(-x)
