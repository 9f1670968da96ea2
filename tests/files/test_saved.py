"""A file gives the same however a person, Windows or a spreadsheet has saved it."""

import re
from pathlib import Path

import numpy as np
import pytest

import hpcsim

HABITS = {
    "Windows": lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
    "carriage returns": lambda text: text.replace(b"\n", b"\r"),
    "blank lines": lambda text: text.replace(b"\n", b"\n\n"),
    "a blank line first": lambda text: b"\n" + text,
    "blanks at the ends": lambda text: text.replace(b"\n", b" \t\n"),
    "no last line end": lambda text: text.rstrip(),
}


def test_the_habits_of_editors_change_nothing(text_sample, tmp_path):
    path = text_sample.written(tmp_path)
    clean, text = text_sample.reader(path), path.read_bytes()
    for name, habit in HABITS.items():
        path.write_bytes(habit(text))
        np.testing.assert_equal(text_sample.reader(path), clean, name)


def test_utf_16_is_read_or_named(text_sample, tmp_path):
    path = text_sample.written(tmp_path)
    clean = text_sample.reader(path)
    path.write_bytes(path.read_text("utf-8").encode("utf-16"))
    try:
        np.testing.assert_equal(text_sample.reader(path), clean)
    except hpcsim.InputError as error:
        assert re.search(f"{path.name}.*UTF-8", str(error))


def test_a_name_may_be_in_capitals_and_a_folder_have_any_name(sample, tmp_path):
    path = sample.written(tmp_path)
    clean, folder = sample.reader(path), tmp_path / "Cœur d'été [1] *.v2"
    folder.mkdir()
    content = path.read_bytes()
    for each in filter(Path.is_file, tmp_path.iterdir()):
        named = each.name.encode() in content and each != path  # It must keep its name.
        each.rename(folder / (each.name if named else each.name.upper()))
    np.testing.assert_equal(sample.reader(folder / path.name.upper()), clean)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("members.csv", ";;\nina.g;ik.g;\n1,5;2;\n0,5;1;\n;;\n"),
        ("members.csv", '"ina.g"\t"ik.g"\n1.5\t2\n.5\t1\n'),
        ("members.csv", 'ina.g, "ik.g",,\n1.5, 2,,\n5E-1, 1,,\n'),
        ("picks.csv", '"X";"Y"\n1.5;2\n;\n30;40\n'),
        ("picks.csv", "1.5\t2\ta,b\n30 40\n"),
        ("defects.txt", "1, 2, 3, 1\n0,5,1,4,,\n"),
    ],
)
def test_a_table_may_have_a_spreadsheets_separators(sample_named, tmp_path, name, text):
    path, reader = sample_named(name).written(tmp_path), sample_named(name).reader
    clean = reader(path)
    path.write_text(text)
    np.testing.assert_equal(reader(path), clean)


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("picks.csv", "1.5,2,9", "1,5 2,5", "line 2.*decimals follow a point"),
        ("picks.csv", "1.5,2,9", "1,5;2,5", "line 2.*decimals follow a point"),
        ("particles.star", "rlnAngleRot", "rlnanglerot", "must be spelt rlnAngleRot"),
        ("a.mhd", "UCHAR", "UCHAR\nDimSize = 2 3 2", "more than the 12 bytes"),
        ("a.mhd", "UCHAR", "UCHAR\nElementByteOrderMSB = yes", "not false or true"),
        ("edges.txt", "1 4 2\n", "1 4 2\n" * 20_000 + "1 \0\0", "not a text file, from line 20004"),
        ("case.toml", "[geometry]", '[geometry]\nmesh = "C:\\data"', "write a path with /"),
    ],
    ids=range(7),
)
def test_what_could_be_misread_is_named(sample_named, tmp_path, name, old, new, cause):
    path = sample_named(name).written(tmp_path)
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(hpcsim.InputError, match=f"{name}.*{cause}"):
        sample_named(name).reader(path)
