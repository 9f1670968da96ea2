"""STAR files are read as another parser reads them, and what is written comes back."""

import numpy as np
import pytest
from gemmi import cif
from hpcsim_cryoem.formats import star
from hpcsim_cryoem.formats.star import read_star, write_star
from hpcsim_cryoem.formats.table import words_of
from hypothesis import given
from hypothesis import strategies as st

import hpcsim

TIDY = """data_keys
_a 001
_b 'two words'

data_empty
loop_
_x #1

data_rows
loop_
_name #1
_value #2
data_dir/a#1.mrc 1e-3
"it's #2" -2
'' 5
5'UTR 7
"""


def by_gemmi(path):
    blocks = {}
    for block in cif.read_file(str(path)):
        columns = blocks[block.name.strip()] = {}
        for item in block:
            for tag in item.loop.tags if item.loop else [item.pair[0]]:
                columns[tag[1:]] = [cif.as_string(each) for each in block.find_values(tag)]
    return blocks


def by_us(path):
    tables = read_star(path)
    return {name: {key: each.text(key) for key in each.columns} for name, each in tables.items()}


def test_other_programs_files_are_read_as_gemmi_reads_them_and_written_back(formats, tmp_path):
    paths = sorted(formats.glob("star/*.star"))
    assert len(paths) >= 10
    for path in paths:
        assert by_us(path) == by_gemmi(path), path
        write_star(tmp_path / "again.star", read_star(path))
        assert by_gemmi(tmp_path / "again.star") == by_gemmi(path), path


def test_files_of_runs_have_their_published_figures(formats):
    blocks = read_star(formats / "star/relion30_postprocess.star")
    assert len(blocks["fsc"]) == 49
    assert blocks["general"].numbers("rlnFinalResolution") == pytest.approx([16.36], abs=0.005)
    model = read_star(formats / "star/model.star")
    assert (len(model), len(model["model_class_1"])) == (6, 76)
    (keys,) = read_star(formats / "star/relion4_class2d_optimiser.star").values()
    assert (len(keys.columns), keys.loop) == (95, False)


@pytest.mark.parametrize("piece", [1, 30, 1 << 20])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: text.rstrip(),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " \t\n\n  "),
        lambda text: text.replace("\n", " # it's a note\n# data_old\n"),
        lambda text: text.replace(" #1", "#1"),
        lambda text: "A title\n" + text,
    ],
)
def test_text_stays_text_however_the_file_was_saved(tmp_path, monkeypatch, saved, piece):
    monkeypatch.setattr(star, "_PIECE", piece)
    (tmp_path / "a.star").write_bytes(saved(TIDY).encode())
    assert by_us(tmp_path / "a.star") == {
        "keys": {"a": ["001"], "b": ["two words"]},
        "empty": {"x": []},
        "rows": {
            "name": ["data_dir/a#1.mrc", "it's #2", "", "5'UTR"],
            "value": ["1e-3", "-2", "5", "7"],
        },
    }


@given(st.lists(st.text("ab_#'\" \té;$", max_size=6) | st.just("data_x"), min_size=1))
def test_any_text_comes_back_or_is_refused(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("star") / "a.star"
    try:
        write_star(path, {"keys": {"one": texts[0]}, "rows": {"text": texts}})
    except hpcsim.InputError:
        assert any("'" in text and '"' in text for text in texts)
        assert not list(path.parent.iterdir())
    else:
        assert by_us(path) == {"keys": {"one": texts[:1]}, "rows": {"text": texts}}


@given(st.lists(st.floats() | st.floats(-400, 400)), st.lists(st.integers(-(2**62), 2**62)))
def test_numbers_are_spelt_as_printf_spells_them(reals, integers):
    assert words_of(np.array(integers, int)).tolist() == [b"%d" % each for each in integers]
    for word, value in zip(words_of(np.array(reals)).tolist(), reals, strict=True):
        if value == 0 or 1e-3 <= abs(value) < 1e9:
            assert float(word) == pytest.approx(value, abs=6e-7, rel=0)
            assert len(word.partition(b".")[2]) == 6
        else:
            assert word == b"%.6e" % value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TIDY + "cut", "line 17: row 5 of data_rows has 1 values for 2 labels"),
        (TIDY.replace("'' 5", "a b 5\n6"), "line 15: row 3 of data_rows has 3 values"),
        (TIDY + TIDY, "line 17: data_keys comes twice"),
        (TIDY.replace("_value", "_name"), "line 12: _name comes twice"),
        (TIDY.replace("loop_\n", ""), "line 6: _x needs one value"),
        (TIDY + "x" * 5000 + " 1", "line 17: a value is longer than 4096"),
        (TIDY + "'a b\n", "line 17: a value starts with a quotation mark"),
        (TIDY.replace("words'", "words"), "line 3: a value starts with a quotation mark"),
        ("data_\nloop_\n_a\nx/a.tif\ndata_2/b.tif\n", "line 5: .*put a path in quotes"),
        ("", "no line starts a data_ block"),
        ("d\0a\0t\0a\0", "not plain text"),
    ],
    ids=range(11),
)
def test_a_broken_file_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "a.star").write_text(text)
    with pytest.raises(hpcsim.InputError, match=f"a.star.*{message}"):
        read_star(tmp_path / "a.star")


def test_a_write_that_fails_leaves_the_older_file(tmp_path):
    (tmp_path / "a.star").write_text(TIDY)
    with pytest.raises(hpcsim.InputError, match="control character"):
        write_star(tmp_path / "a.star", {"good": {"a": np.arange(9999)}, "bad": {"b": "x\ny"}})
    assert [each.read_text() for each in tmp_path.iterdir()] == [TIDY]
