"""What a correction has done, for `check` and for the summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hpcsim_cardiac.tissue.correction.dispersion import Dispersion, Links
from hpcsim_cardiac.tissue.correction.materials import Material
from hpcsim_cardiac.tissue.regions import title_of

_AXES = "fibre", "sheet", "normal"


@dataclass(frozen=True)
class Correction:
    widening: float = 1
    regions: Mapping[str, Any] = field(default_factory=dict)
    """The velocities of each that is corrected."""
    timed: Mapping[str, Any] = field(default_factory=dict)
    """The cables from which all else follows."""
    refined: str = ""
    """The setting that was changed, if the case's own was too coarse."""
    waveless: tuple[str, ...] = ()
    """The regions that are left as they are, since their cells carry no steady wave."""
    unapplied: Mapping[str, Any] = field(default_factory=dict)
    """Like `regions`, for those that the case wants uncorrected."""

    @property
    def is_strong(self) -> bool:
        """Whether some wave would be over a quarter too slow without it."""
        return any(
            own["uncorrected_m_per_s"][axis] < 0.75 * speed
            for own in self.regions.values()
            for axis, speed in own["converged_m_per_s"].items()
        )

    def results(self) -> dict[str, Any]:
        return {"widening": self.widening, "refined": self.refined or None, "regions": self._listed}

    @property
    def _listed(self) -> dict[str, Any]:
        both = {**self.regions, **self.unapplied}
        return {name: {"applied": name in self.regions, **own} for name, own in both.items()}

    def warnings(self) -> list[str]:
        why = "the case's own spacing is too coarse even with grid correction"
        return [f"{why}, so the run has {self.refined}"] * bool(self.refined) + [
            f"{title_of(name)}'s cell carries no steady wave, so the grid is not corrected there"
            for name in self.waveless
        ]

    def notes(self) -> dict[str, str]:
        if not (listed := self._listed):
            return {"correction": "none"}
        axes = " / ".join(next(iter(listed.values()))["converged_m_per_s"])
        wider = f", with the front {self.widening:g} times as wide" * (self.widening > 1)
        state = f"on{wider}" if self.regions else "off"
        notes = {"correction": f"{state}; velocities in m/s along {axes}:"}
        for name, own in listed.items():
            corrected, plain, converged = (
                " / ".join(f"{c:.3g}" if c else "block" for c in (own[key] or {}).values())
                for key in ("corrected_m_per_s", "uncorrected_m_per_s", "converged_m_per_s")
            )
            if own["applied"]:
                worst = f"{own['worst_error']:.1%} off at worst"
                line = f"{corrected} with it, {plain} without, {converged} converged; {worst}"
            else:
                fitted = f"{corrected} with it" if corrected else "too coarse for it"
                line = f"{plain} without it, as here; {fitted}; {converged} converged"
            notes[f"  {name}"] = line
        return notes


def with_worst_error(found: Mapping[str, Any], foreseen: float) -> dict[str, Any]:
    """The fit foresees its error to first order, so one of the axes may show more."""
    corrected, converged = found["corrected_m_per_s"], found["converged_m_per_s"]
    errors = [abs(corrected[axis] / speed - 1) for axis, speed in converged.items()]
    return {**found, "worst_error": round(max(float(foreseen), *errors), 4)}


def velocities(
    material: Material,
    samples: Sequence[Links],
    dispersion: Dispersion | None,
    gain: float,
    unwidened: Dispersion | None,
) -> dict[str, Any]:
    """Of plane waves along the material's axes, as means over the samples. 0 is block.

    Without a `dispersion`, no correction serves.
    """
    spans, plain, fitted, _ = max(samples, key=lambda each: each.spans.shape[-1])
    axes = np.eye(spans.shape[-1])
    shares = {
        "converged": np.ones_like(axes),
        "corrected": gain * dispersion.speeds(fitted, spans, axes) if dispersion else None,
        "uncorrected": unwidened.speeds(plain, spans, axes) if unwidened else 0 * axes,
    }
    return {
        f"{key}_m_per_s": {
            axis: float(f"{speed * share:.4g}")
            for axis, speed, share in zip(_AXES, material.velocities_m_per_s, each.mean(0))
        }
        if each is not None
        else None
        for key, each in shares.items()
    }
