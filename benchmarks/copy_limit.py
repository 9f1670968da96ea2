"""The rate of a plain copy of 1 GiB by NumPy or CuPy: `python copy_limit.py DEVICE`.

Prints bytes a second, read plus written. On a CPU every thread copies its own part.
"""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import hpcsim

context = hpcsim.Context(sys.argv[1])
parts, repeats = (1, 20) if sys.argv[1] == "gpu" else (context.threads, 2)
source = context.xp.random.default_rng(0).random((parts, 2**28 // parts), dtype="float32")
target = source.copy()


def rate(pool):
    context.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        list((pool.map if parts > 1 else map)(context.xp.copyto, target, source))
    context.synchronize()
    return repeats * 2 * source.nbytes / (time.perf_counter() - start)


with ThreadPoolExecutor(parts) as pool:
    print(statistics.median(rate(pool) for _ in range(5)))
