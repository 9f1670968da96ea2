"""JAX on periodic 7-point diffusion: `python jax_diffusion.py POINTS STEPS DEVICE`.

Prints updates a second for the faster of two formulations, each with the loop inside `jit`.
"""

import os
import sys
import time

points, steps = int(sys.argv[1]), int(sys.argv[2])
os.environ["JAX_PLATFORMS"] = {"cpu": "cpu", "gpu": "cuda"}[sys.argv[3]]

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402


def padded(_, u):
    p, inner = jnp.pad(u, 1, mode="wrap"), slice(1, -1)
    around = p[:-2, inner, inner] + p[2:, inner, inner] + p[inner, :-2, inner]
    around += p[inner, 2:, inner] + p[inner, inner, :-2] + p[inner, inner, 2:]
    return u + 0.1 * (around - 6 * u)


def rolled(_, u):
    around = sum(jnp.roll(u, shift, axis) for axis in range(3) for shift in (-1, 1))
    return u + 0.1 * (around - 6 * u)


def rate(step):
    run = jax.jit(lambda u: jax.lax.fori_loop(0, steps, step, u, unroll=2), donate_argnums=0)
    u = run(jax.random.uniform(jax.random.key(0), (points,) * 3)).block_until_ready()
    start = time.perf_counter()
    run(u).block_until_ready()
    return points**3 * steps / (time.perf_counter() - start)


print(max(rate(padded), rate(rolled)))
