"""Seeded random programs give in a kernel what they give in Python.

Integers stay small and reals stay multiples of a quarter, so all arithmetic is exact. The names
x and y start as integers and may turn real on some paths.
"""

import math
import random

import numpy as np
import pytest

import hpcsim

NAMES = {"math": math, "TABLE": (3, -7, 0, 11)}


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0

    def fill(self, forms, depth):
        """A random form, with I, R and C standing for an integer, a real and a condition."""
        parts = {"I": self.integer, "R": self.real, "C": self.condition}
        words = self.random.choice(forms).split(" ")
        return " ".join(f"({parts[w](depth - 1)})" if w in parts else w for w in words)

    def integer(self, depth):
        if depth <= 0:
            return self.random.choice(["a", "b", "c", "u", "t[0]", "t[1]", "0", "1", "-3", "5"])
        forms = ["I + I", "I - I", "I * I % 101", "I // ( I | 1)", "I % 7", "I ^ I", "I & I"]
        forms += ["I >> ( I & 3)", "min( I , I )", "abs( I )", "I if C else I", "I and I"]
        forms += ["I or I", "math.floor( R )", "round( R )", "C + I", "- I", "I", "I"]
        return self.fill(forms, depth)

    def real(self, depth):
        if depth <= 0:
            return self.random.choice(["x", "y", "a", "0.25", "-1.5"])
        forms = ["R + R", "R - I", "R * ( I % 5)", "I / 4", "max( R , R )", "R if C else I"]
        return self.fill([*forms, "R // 1.5", "R % 2.5", "R"], depth)

    def condition(self, depth):
        if depth <= 0:
            return self.random.choice(["a < b", "c % 2 == 0", "x > y", "u > 1", "b & 2 == 0"])
        forms = ["I < I", "R >= R", "I != I", "I <= I < I", "C and C", "C or C", "not C", "C"]
        return self.fill([*forms, "math.sin( I + 0.5) > 0"], depth)

    def block(self, depth, in_loop=False, may_return=True):
        count = self.random.randint(1, 3)
        lines = [line for _ in range(count) for line in self.statement(depth, in_loop, may_return)]
        return [f"    {line}" for line in lines]

    def statement(self, depth, in_loop, may_return):
        kind = self.random.choice(
            ["set", "leave", *["if", "if", "for", "while", "tuple"] * (depth > 0)]
        )
        exits = ["break", "continue"] * in_loop + ["return b, a, c, y, x"] * may_return
        if kind == "leave" and exits:
            change = self.statement(0, False, False) * self.random.randint(0, 1)
            return [
                self.fill(["if C :"], 2),
                *(f"    {s}" for s in [*change, self.random.choice(exits)]),
            ]
        if kind == "if":
            lines = [self.fill(["if C :"], 2), *self.block(depth - 1, in_loop, may_return)]
            if self.random.random() < 0.5:
                lines += ["else:", *self.block(depth - 1, in_loop, may_return)]
            return lines
        self.loops += 1
        k = f"k{self.loops}"
        if kind == "for":
            bounds = self.fill(["I % 5", "3", "u", "I % 3, I % 7, 2", "I % 4, -1, -1"], 2)
            return [
                f"for {k} in range({bounds}):",
                f"    c += {k}",
                *self.block(depth - 1, True, False),
            ]
        if kind == "while":
            test = self.fill([f"while {k} < 4 and C :"], 2)
            return [f"{k} = 0", test, f"    {k} += 1", *self.block(depth - 1, True, False)]
        if kind == "tuple":
            head = [f"for {k} in range(2):", f"    b += TABLE[{k}]"]
            return [*head, *self.block(depth - 1, True, may_return)]
        forms = [f"{name} = I % 61 - 30" for name in "abc"]
        forms += ["x = R % 32", "y += R % 4", "a, b = b, a", "x, y = y, x", "t = t[1], I % 9"]
        return [self.fill(forms, 3)]

    def program(self):
        start = ["def program(a, b, u):", "    c, x, y, t = 1, 0, b, (a, 2)"]
        body = [*self.block(3), *self.block(2)]
        return "\n".join([*start, *body, "    return a + t[0], b + t[1], c, x, y\n"])


@pytest.mark.parametrize("seed", range(24))
def test_a_random_program_gives_pythons_results(context, seed):
    source = Writer(seed).program()
    program, in_python = hpcsim.function_from_source(source, NAMES), dict(NAMES)
    exec(source, in_python)

    @hpcsim.range_kernel
    def run(i, out, b, shared):
        for column, value in enumerate(program(i - 30, b[i], shared)):
            out[i, column] = value

    b = np.random.default_rng(seed).integers(-30, 30, 75)
    out = context.xp.zeros((len(b), 5), "float64" if seed % 2 else "float32")
    for shared in (0, 3):
        run(len(b), out, context.xp.asarray(b), shared)
        expected = [in_python["program"](i - 30, int(b[i]), shared) for i in range(len(b))]
        np.testing.assert_array_equal(context.to_host(out), expected, err_msg=source)
