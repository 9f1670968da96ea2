"""Parse a CellML or Myokit file, and find its variables by name or by annotation."""

import difflib
import warnings
from pathlib import Path
from typing import Any

import myokit
from lxml import etree
from myokit.formats import cellml
from myokit.formats.cellml import v1, v2

from hpcsim_cardiac.cells import imports
from hpcsim_cardiac.cells.equations import ModelError

_PARSERS = {cellml.NS_CELLML_1_0: v1, cellml.NS_CELLML_1_1: v1, cellml.NS_CELLML_2_0: v2}
_RDF = f"{{{cellml.NS_RDF}}}"
_VOLTAGE_NAMES = ("v", "vm", "v_m", "vmem", "v_mem", "voltage", "potential", "e", "em", "e_m", "u")


def parse(path: Path) -> tuple[Any, Any]:
    """The `myokit.Model`, and the `myokit.Protocol` or None. A script is left as text."""
    content = imports.read_whole(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Myokit remarks on units that it does not need.
            if not imports.is_xml(content):
                if b"\0" in content:
                    raise ModelError("it is not plain text: unpack it, or save it as UTF-8")
                model, protocol, _ = myokit.parse(content.decode("utf-8-sig", "replace"))
            else:
                model, protocol = _cellml(content), None
            if model is None:
                raise ModelError("it has no [[model]] section")
            model.validate()
    except ModelError:
        raise
    except Exception as error:  # Myokit's parsers share no class of error.
        cause = " ".join(str(error).split())[:400]
        raise ModelError(f"it cannot be read as a CellML or Myokit model: {cause}") from None
    return model, protocol


def _cellml(content: bytes) -> Any:
    root = imports.tree(content)
    if (namespace := etree.QName(root).namespace) not in _PARSERS:
        raise ModelError("it is XML, but not CellML 1.0, 1.1 or 2.0")
    model = _PARSERS[namespace].CellMLParser().parse(root)
    model.validate()
    model = model.myokit_model()
    # Myokit reads annotations at the top of a file only, and they may stand anywhere.
    terms = {
        each.getparent().get(f"{_RDF}about"): each.get(f"{_RDF}resource", "").rpartition("#")[2]
        for each in root.iter("{http://biomodels.net/biology-qualifiers/}is")
        if "oxford-metadata#" in each.get(f"{_RDF}resource", "")
    }
    for each in root.iterfind("{*}component/{*}variable"):
        term = terms.get(f"#{each.get(f'{{{cellml.NS_CMETA}}}id') or each.get('id')}")
        name = f"{each.getparent().get('name')}.{each.get('name')}"
        if term and model.has_variable(name):
            model.get(name).meta["oxmeta"] = term
    return model


def named(model: Any, name: str) -> Any:
    variables = {each.qname(): each for each in model.variables(deep=True)}
    found = [full for full, each in variables.items() if name in (full, each.name())]
    if len(found) > 1:
        raise ModelError(f"{name} could be any of {', '.join(found)}: give the whole name")
    if not found:
        known = {
            (full if "." in name else each.name()).lower(): full for full, each in variables.items()
        }
        near = [known[each] for each in difflib.get_close_matches(name.lower(), known)]
        hint = f": did you mean {' or '.join(near)}?" if near else ""
        raise ModelError(f"it has no variable named {name}{hint}")
    return variables[found[0]]


def annotated(model: Any, label: str, oxford_term: str) -> Any:
    marked = (v for v in model.variables(deep=True) if v.meta.get("oxmeta") == oxford_term)
    return next(marked, None) if model.label(label) is None else model.label(label)


def multiple(unit: Any, of: Any) -> float | None:
    """How many `of` make a `unit`, if it is of that kind."""
    if unit is None or not myokit.Unit.can_convert(unit, of):
        return None
    return float(f"{float(myokit.Unit.conversion_factor(unit, of)):.12g}")


def find_voltage(model: Any) -> Any:
    """By annotation, else the one state in volts, else the one that has a potential's name."""
    if (marked := annotated(model, "membrane_potential", "membrane_voltage")) is not None:
        return marked
    states = list(model.states())
    in_volts = [each for each in states if multiple(each.unit(), myokit.units.mV)]
    if len(in_volts) == 1:
        return in_volts[0]
    plain = [each for each in states if each.unit() in (None, myokit.units.dimensionless)]
    candidates = [each for each in in_volts or plain if each.name().lower() in _VOLTAGE_NAMES]
    if len(candidates) > 1:
        # Minimal models call the potential u and a gate v. Only the potential moves all the rest.
        reach = {
            each: sum(s.rhs().depends_on(myokit.Name(each), deep=True) for s in states)
            for each in candidates
        }
        leaders = [each for each in candidates if reach[each] == max(reach.values())]
        candidates = [e for e in leaders if e.parent().name().lower() == "membrane"] or leaders
    if len(candidates) == 1:
        return candidates[0]
    listed = ", ".join(each.qname() for each in (candidates or in_volts or states)[:12])
    raise ModelError(
        "no state is clearly the membrane voltage: name it with the setting `cell_voltage` "
        f"(candidates: {listed or 'none, since it has no differential equation'})"
    )
