"""Small models with known answers: units, stimuli, parameters, singularities, stiffness, faults."""

import numpy as np
import pytest
import scipy.linalg
from hpcsim_cardiac.cells.cell import CellSpec, Pacing
from hpcsim_cardiac.cells.load import load_cell
from hpcsim_cardiac.cells.runner import Pulses, SingleCells
from scipy.special import exprel

import hpcsim

LEAK = """[[model]]
c.V = -80
{initial}
[c]
t = 0 bind time
pace = 0 bind pace
g = 0.5
E = -80
dot(V) = -g * (V - E) + 20 * pace
{equations}
[[protocol]]
2 5 1 300 0
"""


@pytest.fixture
def load(tmp_path):
    def written(text, name="model.mmt", **spec):
        (tmp_path / name).write_text(text)
        return load_cell(CellSpec(tmp_path / name, **spec))

    return written


def leak(equations="", **initial):
    return LEAK.format(
        equations=equations, initial="\n".join(f"c.{k} = {v}" for k, v in initial.items())
    )


def test_a_population_follows_the_closed_form_with_its_own_parameters_and_pulses(load, context):
    cell = load(leak(), varying=("g",), values={"c.g": 0.1}, scales={"g": 2})
    assert cell.defaults == (0.2,) and cell.pacing == Pacing(5, 1, 300, 40)
    cells, g = SingleCells(cell, context, 3), np.array([0.1, 0.2, 0.4])
    cells.parameters[0] = context.xp.asarray(g)
    starts = np.array([[0.0005, 3], [1, np.inf], [2, 3.5]])
    pulses = Pulses(starts, 1.0005, 10)
    whole = cells.run(0.001, 10, 500, pulses)
    exact = sum(10 / g * np.expm1(g * 1.0005) * np.exp(-g * (5 - each)) for each in starts.T[:1])
    exact += [10 / g[0] * np.expm1(g[0] * 1.0005) * np.exp(-g[0] * 2), 0, 0]
    exact += [0, 0, 10 / g[2] * np.expm1(g[2] * 1.0005) * np.exp(-g[2] * 1.5)]
    np.testing.assert_allclose(whole[-1] + 80, exact, rtol=1e-3)
    cells.reset()
    parts = [cells.run(0.001, samples, 500, pulses)[1:] for samples in (3, 7)]
    assert np.array_equal(np.vstack(parts), whole[1:])


@pytest.mark.parametrize("stated", [True, False])
def test_seconds_volts_and_amperes_become_ms_mV_and_A_per_F(load, stated):
    text = f"""[[model]]
        \rc.phi = -0.08
        \r[c]
        \rt = 0 {"in [s]" * stated} bind time
        \ri = if(t % 0.25 >= 0.01 and t % 0.25 < 0.012, -3e-9, 0)
        \rdot(phi) = -500 * (phi + 0.08) - i / 1e-10 {"in [V]" * stated}
    """
    cell = load(text) if stated else load(text, voltage="phi", time_unit="s")
    assert (cell.rest_mV, cell.pacing) == (-80, Pacing(10, 2, 250, 30))
    assert cell.conductance_per_ms == pytest.approx(1.25 * 0.5, abs=0.01)


def test_a_potential_may_be_a_scaled_state(load):
    text = leak("Vm = 0.5 * V - 45 label membrane_potential")
    assert (load(text).rest_mV, load(text).pacing.amplitude_A_per_F) == (-85, 20)


SPELLINGS = {
    "(V + 47) / (exp(0.1 * (V + 47)) - 1)": lambda u: 10 / exprel(u),
    "0.3 * (V + 47) / (1 - exp(-(V + 47) / 10))": lambda u: 3 / exprel(-u),
    "(0.1 * V + 4.7) / (-1 + exp(V / 10 + 4.7))": lambda u: 1 / exprel(u),
    "1 / (2 * exp(u) - 2) * (3 + exp(u)) * shifted": lambda u: 5 * (3 + np.exp(u)) / exprel(u),
    "(u * exp(u) + 2 * shifted) / (exp(u) - 1)": lambda u: (np.exp(u) + 20) / exprel(u),
    "(1 - exp(-u)) / (0.5 * (V + 47) * (1 + exp(-u)))": lambda u: exprel(-u) / 5 / (1 + np.exp(-u)),
    "u / (exp(u) - exp(-u))": lambda u: np.exp(u) / 2 / exprel(2 * u),
    "(u / (exp(u) - 1))^2 + u^2 / (exp(u) - 1)^2": lambda u: 2 / exprel(u) ** 2,
    "if(V == -47, 1, u / (2^u - 1) * log(2))": lambda u: 1 / exprel(u * np.log(2)),
    "(V + 47) / (exp((V + 47) * g) - 1)": lambda u: 2 / exprel(5 * u),
    "exp(20 * u) / (1 + exp(20 * u)) + 1": lambda u: 1 + 1 / (1 + np.exp(-20 * u)),
}


def test_singularities_and_large_exponentials_keep_their_digits(load, context):
    lines = [f"dot(x{k}) = {each}" for k, each in enumerate(SPELLINGS)]
    equations = "\n".join(["shifted = V + 47", "u = shifted / 10", *lines])
    cell = load(leak(equations, **{f"x{k}": 0 for k in range(len(lines))}), varying=("g",))
    near = np.geomspace(4e-6, 1, 30)
    V = np.float32([-47, *(-47 + near), *(-47 - near), *np.linspace(-150, 150, 31)])
    cells = SingleCells(cell, context, len(V))
    cells.V[:] = context.xp.asarray(V)
    cells.run(1, 1, 1, Pulses())
    for found, (text, exact) in zip(context.to_host(cells.states), SPELLINGS.items()):
        expected = exact((V.astype(float) + 47) / 10)
        np.testing.assert_allclose(found, expected, rtol=2e-5, atol=1e-12, err_msg=text)


def test_gates_are_exact_and_a_stiff_chain_is_stable_and_conserved(load, context):
    equations = """
        \rdot(m) = 300 * (1 - m) - 100 * m
        \rdot(n) = 0.1 - 0.4 * n
        \rdot(a) = 2000 * b - 5000 * a
        \rdot(b) = 5000 * a - 2000.5 * b + 0.1 * d
        \rdot(d) = 0.5 * b - 0.1 * d"""
    cell = load(leak(equations, m=0, n=0, a=1, b=0, d=0))
    cells = SingleCells(cell, context)
    cells.run(0.02, 1, 200, Pulses())
    m, n, *chain = context.to_host(cells.states)[:, 0] + np.array(cell.origins)
    assert (m, n) == pytest.approx((0.75, -0.25 * np.expm1(-1.6)), rel=1e-5)
    rates = np.array([[-5000, 2000, 0], [5000, -2000.5, 0.1], [0, 0.5, -0.1]])
    assert chain == pytest.approx(scipy.linalg.expm(4 * rates)[:, 0], abs=2e-3)
    assert sum(chain) == pytest.approx(1, abs=2e-5)


def test_no_text_of_a_file_reaches_the_source_and_its_script_is_not_run(load, tmp_path):
    script = f"[[script]]\nopen({str(tmp_path / 'ran')!r}, 'w')\n"
    cell = load(leak("dot(lambda) = np - lambda\nnp = 2", **{"lambda": 1}) + script)
    assert cell.names == ("lambda",) and "lambda" not in cell.source
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "spec", "cause"),
    [
        (leak().replace("V", "W"), {}, r"no state is clearly the membrane voltage.*c\.W"),
        (leak(), {"voltage": "g"}, "c.g has no differential equation"),
        (leak(), {"scales": {"G": 0.5}}, "no variable named G: did you mean c.g"),
        (leak(), {"varying": ("V",)}, "c.V is not a constant"),
        (leak(), {"values": {"g": np.nan}}, "not a finite number"),
        (leak("k = 1"), {"stimulus": "k"}, "c.k does not reach the voltage"),
        (leak("[d]\ng = 1"), {"values": {"g": 1}}, "g could be any of c.g, d.g"),
        (leak("dot(x) = t", x=0), {}, "the rate of x depends on time"),
        (leak("dot(x) = log(V)", x=0), {}, "the rate of x is not a finite number"),
        (leak("dot(x) = x^2", x=1), {}, "cannot be solved past 1 ms, where x is"),
        (leak("y = ("), {}, "cannot be read as a CellML or Myokit model"),
        ("", {}, "cannot be read"),
        ("<model><component>", {}, "its XML is broken"),
        ("<sbml/>", {}, "not CellML"),
    ],
    ids=lambda each: "" if "[[" in str(each) else str(each)[:30],
)
def test_a_fault_is_named_with_its_file(load, text, spec, cause):
    with pytest.raises(hpcsim.InputError, match=rf"model\.mmt: .*{cause}"):
        load(text, **spec)


def test_an_unknown_name_lists_the_built_in_cells():
    with pytest.raises(hpcsim.InputError, match=r"ten_tuscher: .*ten_tusscher_2006_epi"):
        load_cell(CellSpec("ten_tuscher"))


def cellml(version, body):
    space = f"http://www.cellml.org/cellml/{version}#"
    link = "http://www.w3.org/1999/xlink"
    return f'<model name="m" xmlns="{space}" xmlns:xlink="{link}">{body}</model>'


def importing(link):
    return f'<import xlink:href="{link}"><component name="mine" component_ref="cell"/></import>'


@pytest.mark.parametrize("version", ["1.1", "2.0"])
def test_imports_bring_their_units_and_children_and_an_edit_to_them_is_seen(
    load, tmp_path, version
):
    family = '<component_ref component="cell"><component_ref component="rest"/></component_ref>'
    ends, pair = (
        'component_1="cell" component_2="rest"',
        '<map_variables variable_1="E" variable_2="E"/>',
    )
    if version == "1.1":
        inner, outer = 'private_interface="in"', 'public_interface="out"'
        ties = f'<group><relationship_ref relationship="encapsulation"/>{family}</group>'
        ties += f"<connection><map_components {ends}/>{pair}</connection>"
    else:
        inner, outer = 'interface="private"', 'interface="public"'
        ties = f"<encapsulation>{family}</encapsulation><connection {ends}>{pair}</connection>"
    (tmp_path / "parts").mkdir()
    for rest in (-70, -60):
        body = f"""<units name="u"><unit units="volt" prefix="milli"/></units>
            <component name="rest"><variable name="E" units="u" initial_value="{rest}" {outer}/>
            </component><component name="cell"><variable name="t" units="second"/>
            <variable name="y" units="u" initial_value="-80"/><variable name="E" units="u" {inner}/>
            <math xmlns="http://www.w3.org/1998/Math/MathML"><apply><eq/>
            <apply><diff/><bvar><ci>t</ci></bvar><ci>y</ci></apply>
            <apply><minus/><ci>E</ci><ci>y</ci></apply></apply></math></component>{ties}"""
        (tmp_path / "parts/cell.xml").write_text(cellml(version, body))
        clash = '<units name="u"><unit units="volt"/></units>'
        cell = load(cellml(version, importing("parts/cell.xml") + clash), "top.cellml")
        assert cell.rest_mV == -80 and f"({rest}.0)" in cell.source


@pytest.mark.parametrize(
    ("link", "cause"),
    [("urn:cell", "only local files"), ("gone.xml", "not a file"), ("top.cellml", "a circle")],
)
def test_an_import_that_is_not_at_hand_is_refused(load, link, cause):
    with pytest.raises(hpcsim.InputError, match=rf"top\.cellml: .*{cause}"):
        load(cellml("1.1", importing(link)), "top.cellml")
