"""The bidomain meets closed forms and the monodomain, on any geometry and ranks."""

import runpy
from pathlib import Path

import h5py
import numpy as np
import pytest
from hpcsim_cardiac.tissue import job, problem
from hpcsim_cardiac.tissue.settings import TissueSettings
from hpcsim_cardiac.tissue.shape import shape_of
from numpy.polynomial import Polynomial

import hpcsim
from hpcsim.jobs import loop, signals

STUDY = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/bidomain.py"))
slab, changed, frames, error = (STUDY[name] for name in ("slab", "changed", "frames", "error"))

long = pytest.mark.long
ELEMENTS = [None, pytest.param("voxels", marks=long), pytest.param("tetrahedra", marks=long)]

# Diffusivities along and across the fibres, in mm²/ms: 1.4 S/m is 1.
INNER, OUTER = np.array([0.2, 0.02]), np.array([0.2, 0.1])

PASSIVE = """
[[model]]
membrane.V = -80
membrane.ramp = 0
[engine]
time = 0 bind time
pace = 0 bind pace
[membrane]
steady = 0
rising = 0
stimulus = -30 * engine.pace
    label stimulus_current
dot(ramp) = 1 - ramp
dot(V) = -(V + 80) + steady + rising * ramp - stimulus
    label membrane_potential
"""


def table(diffusivities):
    return dict(zip(("fibre", "sheet"), (1.4 * diffusivities).tolist()))


def sheet(size_mm, spacing_mm, end_ms, elements=None, **geometry):
    tissue = {
        "cell": "mitchell_schaeffer",
        "grid_correction": False,
        "intracellular_S_per_m": table(INNER),
        "extracellular_S_per_m": table(OUTER),
    }
    geometry |= {"elements": elements} if elements else {}
    return changed(slab(size_mm, spacing_mm, end_ms, **geometry), tissue=tissue)


@pytest.fixture(scope="module")
def passive(tmp_path_factory):
    """Makes a case's cells leak at 1 /ms, and takes its stimuli away."""
    (path := tmp_path_factory.mktemp("cell") / "passive.mmt").write_text(PASSIVE)
    tables = {"tissue": {"cell": str(path)}, "output": {"activation_threshold_mV": 0}}
    return lambda case: changed(case, **tables) | {"stimulus": {}}


@pytest.fixture
def go(context, tmp_path_factory):
    """Gives the results, with the frames of both potentials and the folder."""

    def run(case, changes=None):
        folder = tmp_path_factory.mktemp("run")
        results = hpcsim.run(case, changes, output=folder, context=context, quiet=True)["results"]
        names = {"V": "V_mV"} | ({"phi": "phi_e_mV"} if "extracellular" in results else {})
        found = {key: frames(folder / "potential.vtkhdf", name) for key, name in names.items()}
        return results | found | {"folder": folder}

    return run


def points_of(case):
    geometry = TissueSettings.model_validate(case_tables(case), strict=False).geometry
    return shape_of(geometry).anatomy.points_mm.T


def case_tables(case):
    return {key: value for key, value in case.items() if key != "job"}


def from_pattern(case, context, pattern):
    """On a plain grid: V above rest and φ at the end, from `pattern(x, y)` above rest."""
    settings = TissueSettings.model_validate(case_tables(case), strict=False)
    simulation = job.setup(settings, context)
    simulation.state["V"].fill(lambda y, x: pattern(x, y) - 80)
    simulation.advance(job.estimate(settings).steps)
    return simulation.state["V"].gather() + 80, simulation.series[-1].fields["phi_e_mV"].gather()


def orders(errors):
    return np.log2(np.divide(errors[:-1], errors[1:]))


@pytest.mark.parametrize("corrected", [False, pytest.param(True, marks=long)])
@pytest.mark.parametrize("elements", ELEMENTS)
def test_equal_anisotropy_ratios_give_the_monodomain(go, elements, corrected):
    oblique = {"fibre_direction": [2, 1]} if elements else {}
    case = sheet([6, 3], 0.25, 12, elements, **oblique)
    tissue = {"extracellular_S_per_m": table(3 * INNER), "grid_correction": corrected}
    case = changed(case, tissue=tissue)
    both, one = go(case), go(case, {"tissue.equations": "monodomain"})
    assert any(each["applied"] for each in both["correction"]["regions"].values()) == corrected
    assert 0.3 < one["activated_fraction"] < 1 and abs(both["V"] - one["V"]).max() < 2e-3
    # A quarter of V drops outside the cells.
    assert np.ptp((both["phi"] + both["V"] / 4).reshape(5, -1), axis=1).max() < 0.01
    assert both["extracellular"]["solves"] < 50


def test_a_point_stimulus_makes_virtual_electrodes_only_with_unequal_ratios(go, passive):
    faces = [[0, 0], [0, 6]], [[8, 0], [8, 6]], [[0, 0], [8, 0]], [[0, 6], [8, 6]]
    pulse = {"sphere_mm": {"centre": [4, 3], "radius": 0.2}, "current_uA_per_cm3": -1e6}
    case = passive(sheet([8, 6], 0.2, 2)) | {
        "stimulus": {"cathode": {"extracellular": True, "duration_ms": 3, **pulse}},
        "ground": {str(n): {"box_mm": face} for n, face in enumerate(faces)},
    }
    V = go(case)["V"][-1] + 80
    along, across = V[15, 20:32], V[15:24, 20]
    # A cathode depolarises a dog bone across the fibres, with a virtual anode at each side.
    assert V[15, 20] == V.max() > 20 and across.min() > 0 and along.min() < -0.03 * V.max()
    assert V[15:24, 24].max() > 0 > V[15, 24] and np.allclose(V, V[::-1, ::-1], atol=0.05)
    V = go(case, {"tissue.extracellular_S_per_m": table(3 * INNER)})["V"][-1] + 80
    assert V[15, 20] > 20 and V[11:20, 12:29].min() > -0.01


@long
def test_a_pattern_decays_at_the_bidomains_rate_to_second_order(context, passive):
    k = np.pi / np.array([2, 1])
    inner, outer = INNER @ k**2, OUTER @ k**2
    errors = []
    for h in 0.25, 0.125, 0.0625:
        case = changed(passive(sheet([2, 1], h, 1)), time={"step_ms": h * h / 20})
        V, phi = from_pattern(
            changed(case, extracellular={"tolerance": 1e-4, "coupling_tolerance_mV": 1e-5}),
            context,
            lambda x, y: 50 * np.cos(k[0] * x) * np.cos(k[1] * y),
        )
        y, x = h * np.indices(V.shape)
        exact = 50 * np.cos(k[0] * x) * np.cos(k[1] * y)
        exact *= np.exp(-1 - inner * outer / (inner + outer))
        errors.append([abs(V - exact).max(), abs(phi + inner / (inner + outer) * exact).max()])
    assert (orders(errors) > 1.8).all() and max(errors[-1]) < 0.01


@long
@pytest.mark.parametrize("elements", ["voxels", "tetrahedra"])
def test_oblique_fibres_converge_to_a_manufactured_solution(go, passive, tmp_path, elements):
    """V = (Li + Le) w and φ = -Li w meet the elliptic equation, if w is flat at the walls."""
    along, across = np.array([[0.8, 0.6], [-0.6, 0.8]])
    bump = Polynomial([0, 1, -0.25]) ** 6

    def diffusion(rates, terms):
        """Terms are a factor, and the orders of the derivatives of w along x and y."""
        D = rates[0] * np.outer(along, along) + rates[1] * np.outer(across, across)
        parts = (D[0, 0], 2, 0), (2 * D[0, 1], 1, 1), (D[1, 1], 0, 2)
        return [(c * d, m + i, n + j) for c, m, n in terms for d, i, j in parts]

    def value(terms):
        return sum(c * bump.deriv(m)(x) * bump.deriv(n)(y) for c, m, n in terms)

    w, errors = [(20, 0, 0)], []
    for h in 0.2, 0.1, 0.05:
        case = passive(sheet([4, 4], h, 1, elements, fibre_direction=along.tolist()))
        x, y, _ = points_of(case)
        V, phi = value(diffusion(INNER + OUTER, w)), -value(diffusion(INNER, w))
        files = {"steady": V, "rising": -value(diffusion(INNER, diffusion(OUTER, w)))}
        for name, values in files.items():
            np.savetxt(path := tmp_path / f"{name}{h}.dat", values)
            files[name] = str(path)
        tight = {"tolerance": 1e-4, "coupling_tolerance_mV": 1e-4}
        case = changed(case, tissue={"parameters": files}, extracellular=tight)
        found, ramp = go(case, {"time.step_ms": h * h / 20}), 1 - np.exp(-1)
        misses = found["V"][-1].ravel() + 80 - ramp * V, found["phi"][-1].ravel() - ramp * phi
        errors.append([np.std(miss) / np.std(each) for miss, each in zip(misses, (V, phi))])
    print(np.round(errors, 5))
    assert (orders(errors) > 1.8).all() and max(errors[-1]) < 0.005


@pytest.mark.parametrize("elements", ELEMENTS)
def test_current_through_a_bath_polarises_the_ends_of_a_cable(go, passive, elements):
    """It enters the bath at x = 0, and the ground is at 6. The tissue lies from 1 to 5."""
    shift = 0 if elements == "tetrahedra" else 1
    case = passive(sheet([6 - 2 * shift], 0.05, 8, elements))
    pulse = {"box_mm": [[-shift], [0.5 - shift]], "current_uA_per_cm2": 10, "duration_ms": 9}
    case |= {
        "stimulus": {"anode": {"extracellular": True, **pulse}},
        "ground": {"end": {"box_mm": [[5.97 - shift], [6 - shift]]}},
        "extracellular": {"probes_mm": {"a": [5.2 - shift], "b": [5.7 - shift]}},
        "time": {"end_ms": 8, "step_ms": 0.004},
    }
    if shift:
        case["extracellular"] |= {"bath_mm": 1, "bath_S_per_m": 0.7}
    else:
        ends = {"near": [[0], [1]], "far": [[5], [6]]}
        case["region"] = {k: {"box_mm": box, "bath_S_per_m": 0.7} for k, box in ends.items()}
    found = go(case)
    x = (points_of(case)[0] if elements else np.linspace(0, 4, 81)) + shift - 3
    current, reach = 10 * 0.5, (1 / INNER[0] + 1 / OUTER[0]) ** -0.5
    exact = current * reach / OUTER[0] * np.sinh(x / reach) / np.cosh(2 / reach)
    assert abs(found["V"][-1] + 80 - exact)[abs(x) < 2.001].max() < 0.01 * exact[abs(x) < 2].max()
    *_, a, b = np.loadtxt(found["folder"] / "extracellular.csv", delimiter=",", skiprows=1)[-1]
    assert a - b == pytest.approx(current * 0.5 / 0.5, rel=0.01) and 2.7 < b < 3.1


@long
def test_the_pseudo_bidomain_finds_the_potential_in_a_bath(context, passive):
    case = changed(
        passive(sheet([4, 2], 0.1, 0.001)),
        tissue={"equations": "pseudo-bidomain"},
        extracellular={"bath_mm": [0, 1], "bath_S_per_m": 0.7, "tolerance": 1e-3},
        time={"step_ms": 0.001},
    )
    k, total = np.pi / 4, INNER + OUTER
    _, phi = from_pattern(case, context, lambda x, y: 50 * np.cos(k * x))
    y, x = 0.1 * np.indices(phi.shape)
    # From the middle, the tissue reaches 1 mm and the bath 2. Potential and current are continuous.
    y, q, deep = abs(y - 2), k * np.sqrt(total[0] / total[1]), -INNER[0] / total[0]
    surface = deep / (1 + 0.5 * k * np.tanh(k) / (total[1] * q * np.tanh(q)))
    inside = deep + (surface - deep) * np.cosh(q * y) / np.cosh(q)
    exact = (
        50 * np.cos(k * x) * np.where(y < 1, inside, surface * np.cosh(k * (2 - y)) / np.cosh(k))
    )
    assert abs(phi - exact).max() < 0.005 * abs(exact).max()


@long
def test_the_pseudo_bidomain_leaves_the_multi_rate_steps_as_they_are(go):
    case = sheet([6, 3], 0.25, 12) | {"time": {"end_ms": 12}}
    case = changed(case, tissue={"extracellular_S_per_m": table(3 * INNER)})
    found, plain = (go(case, {"tissue.equations": e}) for e in ("pseudo-bidomain", "monodomain"))
    assert np.array_equal(found["V"], plain["V"]) and found["rates"] == plain["rates"]
    assert np.ptp((found["phi"] + found["V"] / 4).reshape(5, -1), axis=1).max() < 0.01
    assert found["extracellular"]["solves"] == 5


@long
@pytest.mark.parametrize("bath_mm", [0, 1])
def test_solves_every_several_steps_follow_tight_ones_at_every_step(go, bath_mm):
    case = changed(slab([16, 6], 0.2, 24), extracellular={"bath_mm": bath_mm})
    found, tight = go(case), go(changed(case, extracellular=STUDY["TIGHT"]))
    assert error(found["phi"], tight["phi"]) < 0.01 and found["extracellular"]["solves"] < 600


@long
def test_the_potential_is_as_good_where_a_stimulus_ends(go):
    case = changed(slab([40, 20, 20], 1.6, 2), tissue={"grid_correction": False})
    found, tight = go(case), go(changed(case, extracellular=STUDY["TIGHT"]))
    assert error(found["phi"], tight["phi"]) < 0.005


@long
def test_a_bath_speeds_a_widened_front_as_it_does_a_resolved_one(go):
    saved = []
    for spacing_mm in 0.1, 0.4:
        case = sheet([12, 4], spacing_mm, 30, "voxels", fibre_direction=[3, 1])
        tissue = {"cell": "ten_tusscher_2006_epi", "grid_correction": True}
        case = changed(case, tissue=tissue, output={"probes_mm": {"edge": [11.8, 0.2]}})
        dry = go(case, {"tissue.equations": "monodomain"})
        wet = go(case, {"extracellular.bath_mm": [0, 1.2]})
        saved.append(dry["activation_ms"]["edge"] - wet["activation_ms"]["edge"])
    assert wet["correction"]["widening"] > 1 and saved[1] == pytest.approx(saved[0], rel=0.25)
    shock = {"stimulus.s.extracellular": True, "ground.g.box_mm": [[11, 0], [12, 4]]}
    assert (
        go(case, shock | {"time.end_ms": 0.1, "output.potential_every_ms": 0.1})["correction"][
            "widening"
        ]
        == 1
    )


@long
def test_a_shock_on_a_strongly_corrected_grid_is_warned_of():
    case = case_tables(slab([8, 4], 0.2, 1)) | {"stimulus": {"a": SHOCK | LEFT}}
    for spacing_mm, count in (0.2, 1), (0.1, 0):
        own = changed(case, geometry={"spacing_mm": spacing_mm}, ground={"g": RIGHT})
        warnings = job.estimate(TissueSettings.model_validate(own, strict=False)).warnings
        assert sum("weakens the response" in each for each in warnings) == count


@long
def test_the_plateau_beside_a_bath_stays_stable_with_rare_solves(go):
    case = changed(sheet([3, 1.6], 0.1, 100), extracellular={"bath_mm": 0.5})
    assert go(case)["extracellular"]["solves"] < 500


@long
def test_two_refinements_add_at_most_half_to_the_iterations(context):
    counts = STUDY["refinement"](context, print)
    assert (counts[-1] <= 1.5 * counts[0]).all()


@long
def test_one_grounded_node_holds_a_long_cable_in_single_precision(go):
    """The constant is then nearer to a null vector than the matrix's rounding."""
    case = sheet([1000], 0.2, 4) | {"ground": {"end": {"box_mm": [[0], [0]]}}}
    found = go(case, {"tissue.equations": "pseudo-bidomain"})
    exact = (found["V"][:, :1] - found["V"]) / 2
    assert abs(found["phi"] - exact).max() < 0.01 * abs(exact).max()


@long
def test_islands_and_a_scar_each_have_their_potential(go, tmp_path):
    """The scar cuts the cells' path alone, so no current flows in it and the potential is level."""
    image = np.zeros((1, 1, 40), np.uint8)
    image[..., :24], image[..., 26:] = 1, 1
    image[..., 12:14] = 2
    np.save(tmp_path / "cables.npy", image)
    case = sheet([1, 1, 1], 1, 4) | {"region": {"scar": {"tags": [2], "conducting": False}}}
    case["geometry"] = {"image": str(tmp_path / "cables.npy"), "spacing_mm": 0.2}
    case["geometry"] |= {"fibre_direction": [1, 0, 0]}
    case["stimulus"]["s"]["box_mm"] = [[-1] * 3, [1] * 3]
    case["stimulus"]["t"] = case["stimulus"]["s"] | {"box_mm": [[7, -1, -1], [9, 1, 1]]}
    V, phi = map(go(case, {"extracellular.tolerance": 1e-4}).get, ("V", "phi"))
    V, phi = V[2], phi[2]
    assert np.ptp(phi[11:24]) < 0.01 and abs(phi[:24].mean()) < 0.01 and np.ptp(phi[:12]) > 5
    assert phi[26:] == pytest.approx((V[26] - V[26:]) / 2, abs=0.01)


@long
def test_the_example_excites_across_the_fibres_first(go):
    found = go("bidomain")
    times, V = found["activation_ms"], found["V"][2]
    assert times["across"] < 2 < times["along"] and found["activated_fraction"] == 1
    assert V[40, 72] < found["V"][0, 40, 72] - 5
    whole = frames(found["folder"] / "bath.vtkhdf", "phi_e_mV")
    assert np.array_equal(whole[:, 10:-10, 10:-10], found["phi"]) and not whole[..., [0, -1]].any()


def test_a_solve_that_does_not_converge_stops_the_run(go):
    with pytest.raises(hpcsim.SolveError, match=r"t = [\d.]+ ms.*did not converge.*1 iteration,"):
        go(sheet([6, 3], 0.25, 12), {"extracellular": {"max_iterations": 1, "tolerance": 1e-7}})


SHOCK = {"extracellular": True, "duration_ms": 1, "current_uA_per_cm3": 1e5}
LEFT, RIGHT = {"box_mm": [[0, 0], [1, 3]]}, {"box_mm": [[5, 0], [6, 3]]}
BACK = SHOCK | RIGHT | {"current_uA_per_cm3": -1e5}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tissue": {"equations": "bidomain", "conductivity_S_per_m": 1}}, "needs intracellular"),
        ({"stimulus.a": SHOCK | LEFT}, "at 0 ms, the current of stimulus.a has no way back"),
        ({"stimulus.a": SHOCK | LEFT, "stimulus.b": BACK | {"duration_ms": 2}}, "at 1 ms.*us.b"),
        ({"stimulus.a": SHOCK | LEFT, "tissue.equations": "monodomain"}, "a is extracellular"),
        ({"stimulus.a": SHOCK | LEFT, "ground.g": LEFT}, "stimulus.a lies within a ground"),
        ({"ground.g": {"box_mm": [[0, 0], [6, 3]]}}, "grounds cover all nodes"),
        ({"ground.g": {"box_mm": [[7, 0], [8, 3]]}}, "ground.g.box_mm covers no tissue"),
        (
            {"extracellular": {"bath_mm": 1, "probes_mm": {"p": [8, 0]}}},
            "bath spans x from -1 to 7",
        ),
        ({"extracellular.bath_mm": [1, 1, 1]}, "3 numbers, but the geometry has 2 axes"),
        ({"extracellular.bath_mm": 1e7}, "the extracellular space: preparing"),
        ({"tissue.equations": "pseudo-bidomain", "output": {}}, "nothing to record"),
        ({"region.r": LEFT | {"bath_S_per_m": 1, "conducting": True}}, "a bath takes no other"),
    ],
)
def test_bad_cases_are_refused_with_the_cause(go, changes, message):
    with pytest.raises(hpcsim.InputError, match=message):
        go(sheet([6, 3], 0.25, 12), changes)


def settings_of(case):
    return TissueSettings.model_validate({key: case[key] for key in case.keys() - {"job"}})


@pytest.mark.parametrize(("x", "centres"), [(-0.5, [-0.25]), (6.5, [6.25]), (3, [2.75, 3.25])])
def test_a_flat_ground_holds_the_voxels_that_it_touches(x, centres):
    case = sheet([6, 3], 0.5, 1, "voxels") | {"extracellular": {"bath_mm": 0.5}}
    system = problem.system_of(settings_of(case | {"ground": {"g": {"box_mm": [[x, 0], [x, 3]]}}}))
    held = system.space.points_mm[system.grounded, 0]
    assert sorted(held) == pytest.approx(np.repeat(centres, 6))


def test_a_region_with_a_velocity_is_named_in_the_refusal():
    case = sheet([6, 3], 0.25, 1) | {"region": {"slow": LEFT | {"velocity_m_per_s": 0.2}}}
    with pytest.raises(hpcsim.InputError, match="region slow has velocity_m_per_s"):
        problem.pose(settings_of(case))


def test_pulses_after_the_end_need_not_balance():
    pair = {"a": SHOCK | LEFT | {"period_ms": 100, "pulses": 2}, "b": BACK}
    case = sheet([6, 3], 0.25, 12) | {"stimulus": pair}
    assert problem.pose(settings_of(case))[0].trains
    with pytest.raises(hpcsim.InputError, match=r"at 100 ms, the current of stimulus\.a"):
        problem.pose(settings_of(changed(case, time={"end_ms": 120})))


@long
def test_a_runs_end_does_not_move_its_solves(context, tmp_path):
    case = sheet([6, 3], 0.25, 12)
    case["stimulus"]["s"] |= {"then_after_ms": [30.3]}
    case["output"] = {"report": False, "probes_mm": {"p": [2, 1]}, "frames": 0}

    def trace(end_ms):
        folder = tmp_path / str(end_ms)
        hpcsim.run(case, {"time.end_ms": end_ms}, output=folder, context=context, quiet=True)
        return np.loadtxt(folder / "traces.csv", delimiter=",", skiprows=1)

    short, whole = trace(7.13), trace(12)
    assert np.ptp(short[:, 1]) > 10 and np.array_equal(short, whole[: len(short)])


@pytest.mark.mpi
@pytest.mark.parametrize("elements", ELEMENTS)
def test_a_restart_on_other_ranks_agrees_with_one_rank(
    context, elements, mpi_tmp_path, monkeypatch
):
    case = sheet([6, 3], 0.25, 2, elements) | {"stimulus": {"a": SHOCK | LEFT, "b": BACK}}
    case["output"] |= {"probes_mm": {"p": [5.1, 1.3]}, "electrodes_every_ms": 0.2}
    case["output"] |= {"states_at_ms": [0.73], "frames": 0}
    case["extracellular"] = {"tolerance": 1e-3, "bath_mm": 0 if elements else 0.5}

    def run(name, context, **options):
        folder = mpi_tmp_path / name
        hpcsim.run(case, output=folder, context=context, quiet=True, **options)
        names = ["potential.vtkhdf", *["bath.vtkhdf"] * (not elements)]
        probed = np.loadtxt(folder / "extracellular.csv", delimiter=",", skiprows=1)
        with h5py.File(folder / names[0], locking=False) as file:
            V = file["VTKHDF/PointData/V_mV"][...]
        return V, probed, *(frames(folder / name, "phi_e_mV") for name in names)

    expected, save = (
        run(f"alone{context.rank}", context.split(context.rank)),
        hpcsim.Output.save_fields,
    )
    with monkeypatch.context() as patch:
        patch.setattr(loop, "STRETCH_SECONDS", 0)
        patch.setattr(hpcsim.Output, "save_fields", lambda *a: (save(*a), signals.request()))
        patch.setattr(signals, "_received", [])
        with pytest.raises(hpcsim.Stopped):
            run("broken", context)
    fewer = context.split(int(context.rank == 0))
    if context.rank or context.size == 1:
        for found, wanted in zip(run("broken", fewer, restart=True), expected):
            assert np.ptp(wanted) > 10 and abs(found - wanted).max() < 1e-3 * np.ptp(wanted)
    context.comm.Barrier()
