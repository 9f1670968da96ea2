"""Whatever is outside the language is refused with the user's file and line."""

import re
import runpy
import textwrap

import numpy as np
import pytest

import hpcsim

HEAD = """\
import math
import numpy as np
import hpcsim
TABLE, LIST, ARRAY, shadowed = (1, 2), [1, 2], np.ones(2), 1
anonymous = lambda x: x
def nothing(x): pass
def one(x): return x
@hpcsim.range_kernel
def kernel(i, a, counts, small, total):
"""

# A body, whose last line is at fault unless another is marked, and words of the message.
REFUSED = [
    ("a[i] = missing", "missing is not defined"),
    ("a[i] = x  # here\nx = 1", "used before it is set"),
    ("a[i] = shadowed  # here\nshadowed = 2\nsum(shadowed for _ in TABLE)", "before it is set"),
    ("if i: x = 1\na[i] = x", "one side of a branch"),
    ("x = 1\nif i: x = TABLE\na[i] = x", "on one path"),
    ("for k in range(i): x = k\na[i] = x", "outside the round"),
    ("x = 1\nwhile i:  # here\n    x = x, x", "turns a number into a tuple"),
    ("x = 1\nwhile i:  # here\n    if i > 2: x = x, x", "on one path"),
    ("while i:  # here\n    return", "cannot return"),
    ("for k in TABLE:  # here\n    pass\nelse: pass", "`else`"),
    ("for x, y in TABLE: pass", "cannot be unpacked"),
    ("for x in a: pass", "range() or a tuple"),
    ("for k in range(0, 9, i): pass", "step of a range"),
    ("for k in range(a[i]): pass", "takes integers"),
    ("for k in range(5000): a[i] = TABLE[k % 2]", "1024 rounds"),
    ("a[i] = sum(k for k in range(i))", "bounds of this range"),
    ("a[i] = sum(k for k in TABLE if i)", "generator's `if`"),
    ("a[i] = TABLE[i]", "known when the kernel is compiled"),
    ("a[i] = TABLE[2]", "no item 2"),
    ("a[i] = TABLE[::0]", "no item"),
    ("a[i] = TABLE", "not a tuple of 2"),
    ("TABLE[0] = 1", "cannot be assigned"),
    ("a[i] = LIST[0]", "make it a tuple"),
    ("a[i] = ARRAY[0]", "pass it as an argument"),
    ("a[i / 2] = 1", "use int()"),
    ("a[i, 0] = 1", "1 indices, not 2"),
    ("a[1:] = 1", "not a slice"),
    ("a += 1", "not the array a"),
    ("if a: pass", "neither true nor false"),
    ("a[i] = a.size", "no attribute size"),
    ("a[i] = i[0]", "cannot be indexed"),
    ("a[i] = math.tau2", "no attribute tau2"),
    ("a[i] = 1 / 0", "division by zero"),
    ("a[i] = 1 << -1", "negative shift"),
    ("a[i] = math.log(-1)", ""),
    ("a[i] = (-8) ** 0.5", ""),
    ("a[i] = i + 2**63", "64-bit"),
    ("a[i] = int(math.inf)", "infinity"),
    ("a[i] = a[i] & 1", "not reals"),
    ("a[i] = a[i] << 1", "not reals"),
    ("a[i] = ~(i > 0)", "write `not`"),
    ("a[i] = i @ i", "MatMult"),
    ("a[i] = i in TABLE", "operator In"),
    ("a[i] = 1j", "complex number cannot"),
    ("a[i] = 'one'", "not part of"),
    ("x = {i}", "not part of"),
    ("x, *y = TABLE", "not part of"),
    ("assert i", "not part of"),
    ("import os", "not part of"),
    ("yield i", "not part of"),
    ("def inner(): pass", "not part of"),
    ("print(i)", "print cannot be called"),
    ("kernel(i)", "kernel cannot be called"),
    ("a[i] = i(2)", "i cannot be called"),
    ("a[i] = anonymous(i)", "write it with def"),
    ("a[i] = nothing(i)", "lack its return"),
    ("a[i] = one(i, i)", "too many"),
    ("a[i] = math.sin(i, i)", "takes 1 arguments"),
    ("a[i] = math.sin(x=i)", "math.sin in a kernel"),
    ("a[i] = round(a[i], 2)", "round in a kernel"),
    ("a[i] = max(())", "empty tuple"),
    ("a[i] = hpcsim.index()", "for stencils"),
    ("a[i // 2] *= 2", "threads may meet"),
    ("a[i] *= 2  # here\na[i + 1] += 1", "threads may meet"),
    ("small[0] += 1", "small is uint8"),
    ("counts[0] -= 0.5", "takes no real"),
    ("hpcsim.atomic_min(a, 0, 1)", "a is float64"),
    ("hpcsim.atomic_add(total, 0, 1)", "atomics work on arrays"),
    ("total.add(TABLE)", "a number is needed"),
    ("total += 1", "write total.add(...)"),
]


@pytest.fixture
def refusal(tmp_path):
    """The message for a file that defines `kernel`, with the file's path as FILE."""

    def run(text, edit=None):
        path = tmp_path / "solver.py"
        path.write_text(text)
        arrays = np.zeros(4), np.zeros(4, "int32"), np.zeros(4, "uint8")
        with pytest.raises(hpcsim.KernelError) as caught:
            names = runpy.run_path(str(path))
            path.write_text(text if edit is None else edit)
            names["kernel"](3, *arrays, hpcsim.Sum(cpu))
        return str(caught.value).replace(str(path), "FILE")

    cpu = hpcsim.Context("cpu")
    return run


@pytest.mark.parametrize(("body", "words"), REFUSED, ids=[body for body, _ in REFUSED])
def test_a_refusal_names_the_file_the_line_and_the_cause(refusal, body, words):
    lines = (HEAD + textwrap.indent(body, "    ")).splitlines()
    line = next((n for n, text in enumerate(lines, 1) if "# here" in text), len(lines))
    message = refusal("\n".join(lines))
    assert message.startswith(f"FILE, line {line}: ")
    assert words in message


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return 1", "a kernel returns nothing"),
        ("total.add(total.value)", "has no value until"),
        ("a[i] = partly(i)\ndef partly(x):\n    if x: return 1", "on some paths only"),
        ("a[i] = again(i)\ndef again(x):\n    return again(x)", "recursive"),
        ("a[i] = later(i)\nasync def later(x):\n    return x", "async"),
        ("a[i] = " + " + ".join(["i"] * 1500), "nested too deeply"),
    ],
    ids=range(6),
)
def test_a_fault_of_a_whole_function_names_its_file(refusal, body, words):
    assert re.match(rf"FILE, line \d+: .*{words}", refusal(f"{HEAD}    {body}\n"))


def test_a_refusal_in_a_helper_names_its_callers(refusal):
    text = HEAD + "    outer(i)\ndef outer(x):\n    inner(x)\ndef inner(x):\n    x // TABLE\n"
    message = refusal(text.replace("x // TABLE", "y = x // TABLE"))
    assert re.findall(r"FILE, line (\d+)", message) == ["14", "12", "10"]


@pytest.mark.parametrize("edited", ["def one(x): return -x", "def one(x): return (", "\n"])
def test_a_helper_whose_file_was_edited_after_import_is_refused(refusal, edited):
    text = HEAD + "    a[i] = one(i)\n"
    message = refusal(text, text.replace("def one(x): return x", edited))
    assert message.startswith("FILE, line 10: the file of one has changed")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((2, [0, 0], 1), "out is a list"),
        ((2, np.zeros(2, "float16"), 1), "out is float16"),
        ((2, np.zeros(4)[::2], 1), "must be contiguous"),
        ((2, np.frombuffer(bytes(16)), 1), "read-only"),
        ((2, np.zeros(2), 2**70), "too large"),
        ((2, np.zeros(2, "float32"), 1e300), "too large"),
        ((2, np.zeros(2), (1, None)), "holds a NoneType"),
        ((2, np.zeros(2)), "missing a required argument"),
        ((-1, np.zeros(2), 1), "must be a count"),
        ((2.0, np.zeros(2), 1), "must be a count"),
    ],
)
def test_a_bad_argument_is_named(arguments, words):
    @hpcsim.range_kernel
    def fill(i, out, value):
        out[i] = value

    with (
        hpcsim.Context("cpu").as_default(),
        pytest.raises(hpcsim.KernelError, match=rf"test_refusals\.py, line \d+: .*{words}"),
    ):
        fill(*arguments)


def test_an_intrinsic_says_that_it_needs_a_kernel():
    with pytest.raises(hpcsim.KernelError, match="only be called inside a kernel"):
        hpcsim.atomic_add(np.zeros(1), 0, 1)
