"""Time ways to the cross terms of a global search: `python cryoem_products.py DEVICE [PARTICLES]`.

Only their matrix products are run, on random numbers, so each time is a lower bound in µs a
particle. In polar form, each angular harmonic takes a product over the rings, and one more product
turns the harmonics into in-plane angles. It would also have to resample the images.
"""

import math
import sys
import time

import numpy as np

import hpcsim

# Views times classes, in-plane angles, shifts and shells.
GRIDS = {
    "2-D, 50 classes, 12°": (52, 30, 21, 17),
    "3-D, 4 classes, 15°": (768, 24, 21, 11),
    "3-D, 7.5°": (768, 48, 9, 21),
}


def words(count):
    return 4 * math.ceil(count / 4)


def seconds(products, rough):
    """Of products with the shapes (m, k, n), each so many times."""
    context, total = hpcsim.default_context(), 0
    for times, m, k, n in products:
        a, b = (context.xp.random.random(s).astype("f4") for s in ((m, words(k)), (words(k), n)))
        out, each = context.xp.empty((times, m, n), np.float32), []
        for _ in range(3):
            start = time.perf_counter()
            for part in out:
                hpcsim.matmul(a, b, out=part, rough=rough)
            context.to_host(out[0, 0])
            each.append(time.perf_counter() - start)
        total += min(each)
    return total


def main(device, particles="256"):
    with hpcsim.Context(device).as_default():
        for name, (views, angles, shifts, shells) in GRIDS.items():
            rows, terms = int(particles) * shifts, math.pi / 2 * (shells + 0.5) ** 2
            direct = [(1, rows, 2 * terms, views * angles)]
            twins = [(2, rows, terms, views * angles // 2)]
            harmonics = 3 * shells
            polar = (
                (harmonics, rows, 2 * shells, 2 * views),
                (1, angles, 2 * harmonics, rows * views),
            )
            ways = {
                "single": seconds(direct, False),
                "rough": seconds(direct, True),
                "rough, half turns shared": seconds(twins, True),
                "rough, polar": seconds(polar, True),
            }
            each = (f"{way} {1e6 * s / int(particles):.2f}" for way, s in ways.items())
            print(f"{name}: {'; '.join(each)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
