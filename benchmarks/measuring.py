"""Time the model's test kernels under several schedules, and count their bytes with Nsight Compute.

On a GPU, several processes set the cases up and compile at once, and measure in turn.
"""

import csv
import dataclasses
import fcntl
import hashlib
import itertools
import json
import math
import multiprocessing
import os
import statistics
import sys
import threading
import time
import traceback
from collections import defaultdict
from contextlib import contextmanager, suppress
from subprocess import run
from unittest import mock

from comparing import records_of, schedule_from
from kernels import CASES

import hpcsim
from hpcsim.devices.nvml import PERIOD_SECONDS, EnergyCounter
from hpcsim.kernels.translation import emit
from hpcsim.performance.choice import ranked
from hpcsim.performance.machines import profile_for

METRICS = {
    "dram__bytes_read.sum": ("dram_read_bytes", 1),
    "dram__bytes_write.sum": ("dram_write_bytes", 1),
    "lts__t_sectors_srcunit_tex_op_read.sum": ("l2_read_bytes", 32),
    "lts__t_sectors_srcunit_tex_op_write.sum": ("l2_write_bytes", 32),
}
"""Each with its key in a record, and the bytes of its unit."""

_LEAST_SECONDS = {"gpu": 0.002, "cpu": 0.03}

# Long launches need no long graph to hide the gap between graphs.
_FEWEST_LAUNCHES, _MOST_LAUNCHES = 4, 100

# A launch takes 0.2 µs longer in one capture of a graph than in another, as if by chance.
_SHORT_SECONDS, _CAPTURES = 10e-6, 5

# The GPU can draw more than its limit for a moment.
_SETTLING_SECONDS = 0.5

# A worker that has compiled so many trials waits for its turn.
_MOST_AHEAD = 24

# Blocks of one warp, and tiles that are too narrow to fill a sector or a line.
_POOR = (
    hpcsim.Schedule(block=(32, 1)),
    hpcsim.Schedule(block=(4, 32), flat=False),
    hpcsim.Schedule(block=(8, 8), flat=False),
    hpcsim.Schedule(block=(1, 64), flat=False),
)


def differences(schedule):
    """From the plainest one, as JSON holds them."""
    plain = vars(hpcsim.Schedule())
    return {name: value for name, value in vars(schedule).items() if value != plain[name]}


def _shuffled(items, seed):
    return sorted(items, key=lambda each: hashlib.md5(f"{seed}{each}".encode()).digest())


def schedules_of(case, step, options):
    """None, for the default. Then in turn the model's best, any others, and poor ones."""
    launch, most = step.launches[0], step.most_steps()
    device = launch.context.device
    workload = dataclasses.replace(launch.workload(device.target), slots=())
    every = [each for each, _ in ranked(workload, profile_for(device), most)]
    if options.every:
        done = {schedule_from(each["schedules"][0]) for each in options.done.get(case, [])}
        return [each for each in _shuffled(every, 0) if each not in done]
    poor = [each for each in _POOR if each.flat or workload.box.shape[1] > 1] * device.asynchronous
    plain = [each for each in every if not each.shared and each.steps == 1]
    others = [each for each in every if each.shared or each.steps > 1]
    # The draws are alike at each size, which saves compiling.
    draws = [_shuffled(each, f"{case[0]}{options.seed}") for each in (plain, others, poor)]
    turns = _shuffled([plain[:3], others[:6], *draws], f"{case}{options.seed}")
    drawn = itertools.chain(*itertools.zip_longest(*turns))
    return [None, *dict.fromkeys(filter(None, drawn))][: options.schedules]


@dataclasses.dataclass
class Trial:
    """One case under one schedule."""

    case: tuple[str, str]
    step: hpcsim.Step
    schedule: hpcsim.Schedule | None

    @property
    def device(self):
        return self.step.launches[0].context.device

    def _choose(self):
        for launch in self.step.launches:
            launch.kernel.schedule = self.schedule

    def compile(self):
        """This leaves the device alone."""
        self._choose()
        most, target = self.step.most_steps(), self.device.target
        for launch in self.step.launches:
            schedule, program = launch.schedule(most), launch.workload(target).program
            source = emit(program, schedule, target, moves=launch.moves * (schedule.steps > 1))
            self.device.precompile([source], 1)

    def prepare(self):
        self._choose()
        self._capture(_FEWEST_LAUNCHES)
        self.first_seconds = self.seconds(1)
        graphs = self.count_for(_LEAST_SECONDS["gpu"], self.first_seconds)
        if self.device.asynchronous and graphs > 1:
            self._capture(min(_MOST_LAUNCHES, graphs * _FEWEST_LAUNCHES))

    def _capture(self, launches):
        self.launches = launches
        self.step.rewrite(self.step.operations)
        with mock.patch("hpcsim.steps.graph._GRAPH_LAUNCHES", launches):
            self.step.prepare()

    def recapture(self):
        self._capture(self.launches)

    def heading(self):
        fused = self.step.schedule()
        used = [fused] if fused else [launch.schedule() for launch in self.step.launches]
        return {
            "kernel": self.case[0],
            "size": self.case[1],
            "default": self.schedule is None,
            "schedules": list(map(differences, used)),
        }

    def run(self, count):
        """So many whole graphs or passes, as nearly all of a long run is."""
        if not self.device.asynchronous:
            return self.step.repeat(count * self.step.replayed_at_once)
        replay = self.step._fused[1] if self.step._fused else self.step._plain
        for _ in range(count):
            replay._graph.launch()

    def seconds(self, count):
        """Of a repeat. A GPU is already busy when its clock starts."""
        if self.device.asynchronous:
            cuda = self.device.xp.cuda
            start, end = cuda.Event(), cuda.Event()
            self.run(1)
            start.record()
            self.run(count)
            end.record()
            self.device.synchronize()
            seconds = cuda.get_elapsed_time(start, end) / 1000
        else:
            start = time.perf_counter()
            self.run(count)
            seconds = time.perf_counter() - start
        return seconds / count / self.step.replayed_at_once

    def count_for(self, seconds, each):
        return math.ceil(seconds / each / self.step.replayed_at_once)


def timed(trial, options):
    count = trial.count_for(_LEAST_SECONDS[options.device], trial.first_seconds)
    samples = [trial.first_seconds] * (count == 1 and trial.launches == _FEWEST_LAUNCHES)
    while len(samples) < (3 if options.device == "cpu" else 2):
        samples.append(trial.seconds(count))
    seconds = min(samples)
    if options.device == "gpu" and seconds < _SHORT_SECONDS:
        others = (trial.recapture() or trial.seconds(count) for _ in range(_CAPTURES - 1))
        seconds = statistics.mean([seconds, *others])
    found = {"seconds": seconds}
    if options.energy and trial.schedule is None and trial.case[1] == "large":
        found["joules"] = _joules(trial, seconds)
    return found


def _joules(trial, seconds):
    """The power between two steps of the counter, while the GPU is busy, times a repeat's time."""
    counter, readings = EnergyCounter(trial.device.identity), []

    def read():
        readings.extend(counter.next_step() for _ in range(3))

    reader = threading.Timer(_SETTLING_SECONDS, read)
    reader.start()
    seconds = trial.seconds(trial.count_for(_SETTLING_SECONDS + 3.2 * PERIOD_SECONDS, seconds))
    reader.join()
    first, _, last = readings
    return seconds * (last.joules - first.joules) / (last.time - first.time)


def profiled(trial, options):
    """For `count`: one graph, after one that has filled the caches."""
    runtime = trial.device.xp.cuda.runtime
    trial.run(1)
    trial.device.synchronize()
    runtime.profilerStart()
    trial.run(1)
    trial.device.synchronize()
    runtime.profilerStop()
    return {"process": os.getpid(), "repeats": trial.step.replayed_at_once}


@contextmanager
def _apart(case):
    """One failure must not cost the other measurements."""
    try:
        yield
    except Exception:
        print(*case, traceback.format_exc(), file=sys.stderr, flush=True)


def _trials(cases, options, worker):
    """For each case that this worker has a part in, the list of its trials."""
    own = slice(worker, None, options.workers)
    for case in cases if options.every else _shuffled(cases[own], worker):
        with _apart(case):
            record, number = CASES[case]
            step = record(number)
            for launch in step.launches:
                launch.kernel.schedule = None
            step.repeat(2)  # From now on its phases recur.
            step.launches[0].context.synchronize()
            schedules = schedules_of(case, step, options)[own if options.every else slice(None)]
            yield [Trial(case, step, each) for each in schedules]


def _fairly(lists):
    """Next comes the case that has had the least time, so slow compiles do not hold up the rest."""
    spent = {number: 0.0 for number, each in enumerate(lists) if each}
    while spent:
        number, start = min(spent, key=spent.get), time.perf_counter()
        yield lists[number].pop(0)
        spent[number] += 0.3 + min(1, time.perf_counter() - start)
        if not lists[number]:
            del spent[number]


def _work(cases, options, worker, end):
    """Workers share a lock on the file while they set up, and hold it alone to measure."""
    waiting = []

    def take_turn(patient):
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB * (not patient))
            while waiting and time.time() < end:
                trial = waiting.pop(0)
                with _apart(trial.case):
                    trial.prepare()
                    found = (profiled if options.profiled else timed)(trial, options)
                    print(json.dumps(trial.heading() | found), file=file, flush=True)
            fcntl.flock(file, fcntl.LOCK_UN)

    with hpcsim.Context(options.device).as_default(), open(options.file, "a") as file:
        if options.device == "gpu":
            fcntl.flock(file, fcntl.LOCK_SH)
            trials = _fairly(list(_trials(cases, options, worker)))
            fcntl.flock(file, fcntl.LOCK_UN)
        else:
            trials = itertools.chain.from_iterable(_trials(cases, options, worker))
        for trial in itertools.takewhile(lambda _: time.time() < end, trials):
            with _apart(trial.case):
                trial.compile()
                waiting.append(trial)
            take_turn(patient=len(waiting) >= _MOST_AHEAD)
        take_turn(patient=True)


def measure(cases, options):
    """Append a line of JSON to the file for each trial."""
    options.done = records_of(options.file) if options.every and options.file.exists() else {}
    spawn, end = multiprocessing.get_context("spawn"), time.time() + options.seconds
    workers = [
        spawn.Process(target=_work, args=(cases, options, n, end)) for n in range(options.workers)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def count(command, trials, file):
    """Run a command that measures `profiled` into the file `trials`, and append bytes to `file`.

    Each CUDA graph is profiled as a whole, so the caches are as in a long run.
    """
    log = trials.with_suffix(".csv")
    profiler = [
        *("ncu", "--clock-control", "none", "--cache-control", "none", "--target-processes", "all"),
        *("--graph-profiling", "graph", "--profile-from-start", "off", "--log-file", log),
        *("--csv", "--page", "raw", "--print-units", "base", "--metrics", ",".join(METRICS)),
    ]
    run([*profiler, *command], check=True)
    rows = defaultdict(list)
    for row in csv.DictReader(line for line in log.read_text().splitlines() if line[:1] == '"'):
        rows[row["Process ID"]].append(row)
    with open(file, "a") as out:
        for record in map(json.loads, trials.read_text().splitlines()):
            row, repeats = rows[str(record.pop("process"))].pop(0), record.pop("repeats")
            for metric, (key, unit) in METRICS.items():
                record[key] = round(float(row[metric].replace(",", "")) * unit / repeats)
            print(json.dumps(record), file=out)
