"""The cell models that are built in."""

import importlib
import os
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple


def import_myokit() -> None:
    """Its import fails unless it can write its settings in the home, so it may be lent one."""
    home = os.path.expanduser("~")
    if "myokit" not in sys.modules and not os.access(home, os.W_OK):
        with tempfile.TemporaryDirectory() as os.environ["HOME"]:
            try:
                importlib.import_module("myokit")
            finally:
                os.environ["HOME"] = home


class Known(NamedTuple):
    """Figures of a `Cell` with no stiff state, which spare it the trial beats of a first load."""

    peak_mV: float
    step_ms: float
    longest_step_ms: float
    conductance_per_ms: float


@dataclass(frozen=True)
class BuiltIn:
    path: Path
    values: Mapping[str, float] = field(default_factory=dict)
    """Constants and initial states that differ from the file's."""
    known: Known | None = None

    def read(self) -> tuple[Any, Any]:
        """Its `myokit.Model`, and its `myokit.Protocol` or None."""
        import_myokit()
        from hpcsim_cardiac.cells.files import parse

        model, events = parse(self.path)
        for name, value in self.values.items():
            variable = model.get(name)
            (variable.set_initial_value if variable.is_state() else variable.set_rhs)(value)
        return model, events


def _ten_tusscher(peak_mV: float, values: Mapping[str, float]) -> BuiltIn:
    path = Path(__file__).with_name("ten_tusscher_2006.mmt")
    return BuiltIn(path, values, Known(peak_mV, 0.01, 0.1, 6))


_OHARA_RUDY = Path(__file__).with_name("ohara_rudy_2011.mmt")

# The initial states are those of the authors' models in the Physiome Model Repository.
# fmt: off
CELLS = {
    "ten_tusscher_2006_epi": _ten_tusscher(37.5, {}),
    "ten_tusscher_2006_mid": _ten_tusscher(34.9, {
        "cell.layer": 1, "membrane.V": -85.423, "ina.m": 0.00165, "ina.h": 0.749, "ina.j": 0.6788,
        "ical.d": 3.288e-5, "ical.f": 0.7026, "ical.f2": 0.9526, "ical.fCass": 0.9942,
        "ito.r": 2.347e-8, "ikr.xr1": 0.0165, "ikr.xr2": 0.473, "iks.xs": 0.0174,
        "calcium.R_prime": 0.8978, "calcium.Ca_i": 0.000153, "calcium.Ca_SR": 4.272,
        "calcium.Ca_ss": 0.00042, "sodium.Na_i": 10.132, "potassium.K_i": 138.52,
    }),
    "ten_tusscher_2006_endo": _ten_tusscher(37.4, {
        "cell.layer": 0, "membrane.V": -86.709, "ina.m": 0.00155, "ina.h": 0.7573, "ina.j": 0.7225,
        "ical.d": 3.164e-5, "ical.f": 0.8009, "ical.f2": 0.9778, "ito.r": 2.235e-8, "ito.s": 0.3212,
        "ikr.xr1": 0.00448, "ikr.xr2": 0.476, "iks.xs": 0.0087, "calcium.R_prime": 0.9068,
        "calcium.Ca_i": 0.00013, "calcium.Ca_SR": 3.715, "sodium.Na_i": 10.355,
        "potassium.K_i": 138.4,
    }),
    "ohara_rudy_2011_endo": BuiltIn(_OHARA_RUDY),
    "ohara_rudy_2011_mid": BuiltIn(_OHARA_RUDY, {"cell.layer": 1}),
    "ohara_rudy_2011_epi": BuiltIn(_OHARA_RUDY, {"cell.layer": 2}),
    "courtemanche_1998": BuiltIn(Path(__file__).with_name("courtemanche_1998.mmt")),
    "mitchell_schaeffer": BuiltIn(Path(__file__).with_name("mitchell_schaeffer.mmt")),
}
# fmt: on
