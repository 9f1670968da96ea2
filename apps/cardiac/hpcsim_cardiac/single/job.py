"""Put the job `cardiac.cell` together."""

import math

import hpcsim
from hpcsim_cardiac.single import results
from hpcsim_cardiac.single.experiment import Experiment, shapes
from hpcsim_cardiac.single.protocol import plan
from hpcsim_cardiac.single.settings import CellSettings


def estimate(settings: CellSettings) -> hpcsim.Estimate:
    protocol = plan(settings)
    cell, pulse = protocol.cell, protocol.pulse
    reals = {name: math.prod(shape) for name, shape in shapes(protocol).items()}
    # The arrays, and their copies on the way to the device and to the other ranks.
    traces = 3 * reals.pop("traces")
    members = 3 * sum(reals.values()) + 4 * reals["states"] * len(protocol.s2)
    given = pulse and f"{pulse.amplitude_A_per_F:.4g} A/F for {pulse.duration_ms:g} ms"
    remark = f"it gets {given}" if pulse else "it is left to beat by itself"
    unsaid = not cell.pacing and settings.stimulus.amplitude_A_per_F is None
    return hpcsim.Estimate(
        steps=protocol.stages,
        size=f"{protocol.members:,} {'cells' if protocol.members > 1 else 'cell'} of {cell.title}",
        other_reals={"the population": members, "the traces (see trace_every_ms)": traces},
        notes={"step": f"{protocol.step_ms:g} ms", "stimulus": given or "none"},
        warnings=[f"{cell.title} has no usable stimulus of its own, so {remark}"] * unsaid,
    )


def setup(settings: CellSettings, context: hpcsim.Context) -> hpcsim.Simulation:
    protocol = context.once(plan, settings)
    experiment = Experiment(protocol, context)
    return hpcsim.Simulation(
        state=experiment.arrays,
        clock=experiment.clock,
        advance=experiment.advance,
        results=lambda output: (
            {} if context.rank else results.write_results(protocol, experiment.arrays, output)
        ),
        state_is_whole=True,
    )


cell = hpcsim.Job(
    CellSettings,
    estimate,
    setup,
    files=[
        results.TRACES,
        results.BEATS,
        results.POPULATION,
        results.S1S2,
        results.DYNAMIC,
        results.PICTURE,
    ],
)
