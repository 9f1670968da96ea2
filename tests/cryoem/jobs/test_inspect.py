"""`inspect` says what a file holds, and lists what is missing without failing."""

import json
import shutil

import pytest

import hpcsim


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_project_that_lost_a_stack_is_described(command, reference_data, tmp_path, ranks):
    source, lost = reference_data / "cryoem/betagal", "20170629_00021_frameImage.mrcs"
    (tmp_path / "Movies").mkdir()
    for stack in source.glob("Movies/*"):
        if stack.name != lost:
            (tmp_path / "Movies" / stack.name).symlink_to(stack)
    done = command("cryoem", "inspect", "--i", source / "particles.star", "--o", "a", ranks=ranks)
    assert done.returncode == 0, done.stderr
    results = json.loads((tmp_path / "a/summary.json").read_text())["results"]
    expected = {
        "particles": 1263,
        "optics_groups": 1,
        "pixel_size_A": 3.54,
        "box": 64,
        "has_poses": True,
        "half_sets": [614, 649],
        "missing_stacks": [str(tmp_path / "Movies" / lost)],
    }
    assert {key: results[key] for key in expected} == expected
    assert results["defocus_A"] == pytest.approx([8000, 12000], rel=0.03)
    page = (tmp_path / "a/report.html").read_text()
    assert (page.count("<figure>"), lost in page, "Directions of view" in page) == (18, True, True)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("star/relion30_refine3d.star", {"box": None, "missing_columns": ["rlnAmplitudeContrast"]}),
        ("star/relion4_class2d_data.star", {"has_poses": False, "has_in_plane_angles": True}),
        ("star/six_optics_groups.star", {"optics_groups": 6, "stacks_not_found": 139}),
        ("cryosparc/imported_particles.cs", {"particles": 7, "half_sets": None, "has_ctf": True}),
    ],
)
def test_a_file_with_no_images_is_described(reference_data, tmp_path, name, expected):
    case = {"job": "cryoem.inspect", "particles": str(reference_data / "cryoem/formats" / name)}
    results = hpcsim.run(case, output=tmp_path)["results"]
    assert {key: results[key] for key in expected} == expected


def test_a_short_stack_is_an_error(command, reference_data, tmp_path):
    source = reference_data / "cryoem/ribosome"
    shutil.copy(source / "proj65_ctf.star", tmp_path)
    (tmp_path / "proj65_ctf.mrcs").write_bytes((source / "proj65_ctf.mrcs").read_bytes()[:-1])
    done = command("cryoem", "inspect", "--i", "proj65_ctf.star")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "proj65_ctf.star, row 5" in done.stderr
