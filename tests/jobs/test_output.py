"""Tables and figures keep what a job gives them."""

import numpy as np
import pytest

import hpcsim


@pytest.fixture
def output(context, tmp_path):
    return hpcsim.Output(tmp_path, None, context)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_table_keeps_every_bit(output, tmp_path, dtype):
    values = (np.random.default_rng(0).normal(size=2000) ** 9).astype(dtype)
    output.write_table("a.csv", {"v": values})
    assert np.array_equal(np.loadtxt(tmp_path / "a.csv", dtype, skiprows=1), values)


def test_a_heading_is_never_a_formula(output, tmp_path):
    output.write_table("a.csv", {"=A1": [1], "a,b": [2]})
    assert (tmp_path / "a.csv").read_text().splitlines() == ['\'=A1,"a,b"', "1,2"]


@pytest.mark.parametrize("columns", [{"a": [1, 2], "b": [1]}, {"a": np.zeros((2, 2000))}])
def test_columns_that_would_lose_values_are_refused(output, tmp_path, columns):
    with pytest.raises(hpcsim.Error, match="1-D and of one length"):
        output.write_table("a.csv", columns)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["mV/ms", ".", ""])
def test_a_field_name_that_vtk_would_lose_is_refused(output, name):
    with pytest.raises(hpcsim.Error, match="a field's name cannot be"):
        output.write_fields("a.vtkhdf", {name: hpcsim.Grid(4).field()})


@pytest.mark.mpi
def test_only_rank_0_writes_tables_and_figures(context, output, tmp_path):
    output.write_table("a.csv", {"rank": [context.rank]})
    with output.figure("a.png") as figure:
        figure.suptitle("$\\nothing$")
    assert len(list(tmp_path.iterdir())) == (0 if context.rank else 2)
