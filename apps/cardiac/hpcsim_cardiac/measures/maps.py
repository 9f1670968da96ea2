"""The maps of a run, as host arrays in the order of the nodes, with NaN where there is no value."""

from typing import Any

import numpy as np

from hpcsim_cardiac.measures.beats import ACTIVATED, APD, BEFORE, COUNT, beats_in
from hpcsim_cardiac.tissue.problem import Problem

_OF_A_BEAT = "activation", "repolarisation", "apd"
VELOCITY = "velocity_m_per_s"


def map_name(measure: str, beat: int) -> str:
    """Beats count from 0 here, and from 1 in a name. The first has no number."""
    return f"{measure}_{beat + 1}_ms" if beat else f"{measure}_ms"


def maps_of(latest: Any, kept: Any, problem: Problem, substrate: Any) -> dict[str, Any]:
    """From the gathered fields of `Beats`. Beats that no node had are left out."""
    latest, kept = (each.reshape(problem.nodes, -1).T for each in (latest, kept))

    def known(times: Any) -> Any:
        return np.where(times >= 0, times, np.nan)

    maps: dict[str, Any] = {}
    counts = beats_in(latest[COUNT])
    for beat in range(int(np.clip(counts.max(), 1, len(kept) // 2))):
        start, end = known(kept[2 * beat]), known(kept[2 * beat + 1])
        maps |= {map_name(k, beat): v for k, v in zip(_OF_A_BEAT, (start, end, end - start))}
    maps[VELOCITY] = _velocity_m_per_s(maps["activation_ms"], problem, substrate)
    if counts.max() > 1:
        last = known(latest[ACTIVATED])
        maps |= {
            "beats": counts,
            "last_activity_ms": last,
            "last_apd_ms": known(latest[APD]),
            "cycle_length_ms": last - known(latest[BEFORE]),
        }
    return maps


def _velocity_m_per_s(times_ms: Any, problem: Problem, substrate: Any) -> Any:
    """1 / |∇t|. Nodes that activate together have none."""
    if box := problem.box:
        times = times_ms.reshape(box.nodes[::-1])
        slopes = (np.gradient(times, h, axis=-1 - axis) for axis, h in enumerate(box.spacing_mm))
        squares = np.ravel(sum(slope**2 for slope in slopes))
    else:
        squares = (substrate.shape.anatomy.gradient(times_ms) ** 2).sum(1)
    moving = (squares > 1e-12) & np.isfinite(times_ms)
    return (1 / np.sqrt(np.where(moving, squares, np.nan))).astype(times_ms.dtype)
