"""Lists of movies and micrographs, from STAR files and from wildcards."""

import pytest
from hpcsim_cryoem.formats.micrographs import MOVIE, read_micrographs
from hpcsim_cryoem.formats.star import read_star, write_star

import hpcsim


def test_relions_list_is_read_and_written_back(reference_data, tmp_path):
    path = reference_data / "cryoem/micrograph/betagal_micrographs_ctf.star"
    found = read_micrographs(path, tmp_path)
    assert (len(found), found.stems[0]) == (24, "Movies/20170629_00021_frameImage")
    assert (found.optics_of(3).pixel_A, found.optics_of(3).voltage_kV) == (0.885, 200)
    found.take([1]).write(tmp_path / "a.star", {"rlnDefocusU": 5.0})
    again = read_star(tmp_path / "a.star")
    assert again["optics"].text("rlnMtfFileName") == ["mtf_k2_200kV.star"]
    assert again["micrographs"].text("rlnDefocusV") == ["9586.385742"]


def test_a_wildcard_takes_its_optics_from_the_flags(tmp_path):
    (folder := tmp_path / "raw [1]/Movies").mkdir(parents=True)
    for name in ("b.tif", "a.x.tif", "gain.mrc"):
        (folder / name).touch()
    for project in (tmp_path, tmp_path / "elsewhere"):
        found = read_micrographs(folder / "*.tif", project, MOVIE, {"angpix": 1.1, "voltage": 200})
        assert found.stems == ["Movies/a.x", "Movies/b"]
        assert found.paths == [folder / "a.x.tif", folder / "b.tif"]
        assert (found.optics_of(1).pixel_A, found.optics_of(1).voltage_kV) == (1.1, 200)
    with pytest.raises(hpcsim.InputError, match="give --cs"):
        read_micrographs(folder / "*.tif", given={"angpix": 1}, needed=["rlnSphericalAberration"])
    with pytest.raises(hpcsim.InputError, match="no file matches"):
        read_micrographs(folder / "*.eer")


def test_an_old_list_gets_optics_groups_and_clashes_are_refused(tmp_path):
    old = {"rlnDetectorPixelSize": 5.0, "rlnMagnification": [50000.0, 25000.0]}
    write_star(tmp_path / "a.star", {"": {"rlnMicrographName": ["a.mrc", "b.mrc"], **old}})
    assert [each.pixel_A for each in read_micrographs(tmp_path / "a.star").optics] == [1, 2]
    with pytest.raises(hpcsim.InputError, match="--angpix"):
        read_micrographs(tmp_path / "a.star", given={"angpix": 1})
    write_star(tmp_path / "a.star", {"": {"rlnMicrographName": ["a.mrc", "a.tif"], **old}})
    with pytest.raises(hpcsim.InputError, match=r"row 2.*would replace"):
        read_micrographs(tmp_path / "a.star")
