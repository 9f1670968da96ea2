"""No damage makes a reader hang, crash or exhaust the memory, and what can be seen is refused."""

import itertools
import random
import re

import numpy as np
import pytest

import hpcsim

WORDS = [
    *(b"%d" % n for n in (0, 1, -1, 2, 3, 255, 65536, 10**8, 2**31 - 1, 2**31, 2**32 + 1, 10**19)),
    *b"nan inf -inf 1e308 1e-320 1e39 0.5 1,5".split(),
    *b"x \"\" '' [] {} # \\ \\u0000 O V0 \xff \xc2\xa0".split(),
    b"", b"9" * 5000,
]  # fmt: skip
BYTES = [
    b"\0", b"\1", b"\x7f", b"\x80", b"\xff", b"\0\0\0\0", b"\xff\xff\xff\x7f", b"\xff\xff\xff\xff",
    b"\0\0\x80\x7f", b"\1\0\x80\x7f", b"\0\0\0\x10", b"\xff\x7f",
]  # fmt: skip


def damaged(content, draw):
    """By one to three slips, each in a word, a line or some bytes."""
    for _ in range(draw.choice([1, 1, 1, 2, 3])):
        # Most of a binary file's structure is at its start.
        at = draw.randrange(min(len(content), draw.choice([128, 1 << 20])) + 1)
        words = list(re.finditer(rb"[\w.+-]+", content)) or [re.match(b"", content)]
        numbers = [each for each in words if each[0][:1].isdigit()] or words
        lines = list(re.finditer(rb".*\n?", content))
        (start, end), new = draw.choice(
            [
                (draw.choice(numbers).span(), draw.choice(WORDS)),
                (draw.choice(numbers).span(), draw.choice(WORDS)),
                (draw.choice(words).span(), draw.choice(WORDS)),
                (draw.choice(words).span(), draw.choice(words)[0]),
                (draw.choice(lines).span(), draw.choice([b"", draw.choice(lines)[0]])),
                ((draw.choice(lines).start(),) * 2, draw.choice(lines)[0]),
                (
                    (at, at + draw.randrange(3)),
                    bytes([draw.choice(b"\n\r\t ,;'\"#%<>()=_$.-\x1a")]),
                ),
                ((at, at + 1), draw.randbytes(1)),
                ((at & ~3, (at & ~3) + len(some := draw.choice(BYTES))), some),
                ((at, len(content)), b""),
            ]
        )
        content = content[:start] + new + content[end:]
    return content


@pytest.fixture
def outcome(tmp_path, capped, capfd):
    """Gives a sample's bytes and result, and a reader of other bytes: None is a refusal."""

    def prepare(sample):
        path = sample.written(tmp_path)
        clean = sample.reader(path)
        capfd.readouterr()

        def read(content):
            path.write_bytes(content)
            try:
                with capped():
                    return sample.reader(path)
            except hpcsim.InputError as error:
                assert str(tmp_path) in str(error) and len(str(error)) < 1000, content
                return None
            except BaseException as error:
                error.add_note(repr(content))
                raise
            finally:
                assert capfd.readouterr() == ("", ""), content

        return path.read_bytes(), clean, read

    return prepare


def assert_clean_or_refused(result, clean, content):
    if result is not None:
        np.testing.assert_equal(result, clean, repr(content))


@pytest.mark.parametrize("count", [25, pytest.param(1500, marks=pytest.mark.long)])
def test_a_damaged_file_is_read_or_refused_by_name(sample, outcome, count):
    (content, _, read), draw = outcome(sample), random.Random(count)
    results = [read(damaged(content, draw)) for _ in range(count)]
    assert any(each is None for each in results)


@pytest.mark.parametrize("bits", [[3], pytest.param(range(8), marks=pytest.mark.long)], ids=len)
def test_a_checksum_is_verified(summed_sample, outcome, bits):
    content, clean, read = outcome(summed_sample)
    for at, bit in itertools.product(range(len(content)), bits):
        changed = content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :]
        assert_clean_or_refused(read(changed), clean, changed)


@pytest.mark.parametrize("count", [12, pytest.param(5000, marks=pytest.mark.long)])
def test_a_file_that_is_cut_short_gives_nothing_less(closed_sample, outcome, count):
    content, clean, read = outcome(closed_sample)
    for end in random.Random(0).sample(range(len(content)), min(count, len(content))):
        assert_clean_or_refused(read(content[:end]), clean, end)


def test_a_line_too_few_or_too_many_is_noticed(counted_sample, outcome):
    content, clean, read = outcome(counted_sample)
    lines = content.splitlines(keepends=True)
    for number, line in enumerate(lines):
        for times in (0, 2) if re.match(rb"\s*(Tt |Ln )?[-\d]", line) else ():
            changed = b"".join([*lines[:number], line * times, *lines[number + 1 :]])
            assert_clean_or_refused(read(changed), clean, changed)
