"""Finitewave on the Niederer slab: `python finitewave_slab.py SPACING_MM STEPS THREADS`.

Prints node updates a second, for time stepping alone after compiling. The tissue is isotropic,
which gives Finitewave its cheaper 7-point stencil, and nothing is recorded.
"""

import sys
import time

import finitewave
import numpy as np

spacing_mm, steps, threads = float(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
step_ms = 0.005

# Finitewave leaves the outermost layer of points empty.
shape = [round(side / spacing_mm) + 3 for side in (3, 7, 20)]
model = finitewave.TenTusscherPanfilov2006()
model.cardiac_tissue = finitewave.CardiacTissue(shape)
model.dt, model.dr, model.D_model, model.prog_bar = step_ms, spacing_mm, 0.0953, False
corner = round(1.5 / spacing_mm) + 1
model.stim_sequence = finitewave.StimSequence()
model.stim_sequence.add_stim(finitewave.StimVoltageCoord(0, 0, 1, corner, 1, corner, 1, corner))

model.t_max = 3 * step_ms
model.run(num_of_threads=threads)
first = model.step
model.t_max = model.t + steps * step_ms
start = time.perf_counter()
model.run(initialize=False, num_of_threads=threads)
seconds = time.perf_counter() - start
assert np.isfinite(model.u).all() and model.u.max() > 0
print(len(model.cardiac_tissue.myo_indexes) * (model.step - first) / seconds)
