"""Launch a team kernel: a function that all threads run, until its own loop ends."""

import functools
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcsim.devices.device import Device
from hpcsim.errors import KernelError
from hpcsim.kernels.reading.source import Assumption
from hpcsim.kernels.signature import ArrayType, ScalarType
from hpcsim.kernels.team.cuda import emit_cuda_team
from hpcsim.kernels.team.llvm import emit_llvm_team
from hpcsim.kernels.team.reading import Group, Known, Table, TallyType, VariablesType, read_team
from hpcsim.kernels.translation import TRANSLATING
from hpcsim.parallel.field import Field
from hpcsim.parallel.recording import refuse_while_recording

_KINDS: dict[type, Any] = {bool: "bool", int: "int", float: "real"}
_MOST_KERNELS = 256

# Less work than this is not worth another block's share of each barrier.
_BLOCK_WORK = {"cpu": 50_000, "gpu": 4096}


@dataclass(frozen=True)
class Team:
    """A team kernel's first argument, which is compiled in."""

    lanes: int = 1
    """Of a warp."""
    threads: int = 1
    """Of a block."""
    resident: int = 1
    """Blocks on a multiprocessor."""


GPU_TEAM = Team(32, 1024)


class Variables(list[Any]):
    """Numbers that each thread keeps for itself, and indexes by constants."""


@dataclass
class Tally:
    """In the kernel it has a `Sum`'s `add` and `value`, which `drain` and `settle` connect."""

    name: str
    """Tallies of one name are one."""
    value: float = 0.0


class Settled:
    """Arguments that are given again and again, and so are looked at only once."""

    def __init__(self, value: Any, device: Device) -> None:
        self.words, self.held = list[Any](), [value]
        shape = _describe(value, device, self.words, self.held)
        with TRANSLATING:
            self.shape = _numbered, _numbers.setdefault(shape, len(_numbers))


class Compiled:
    def __init__(self, function: Any, team: Team, types: Group, real: str, device: Device) -> None:
        program, self.assumptions = read_team(function, types, real, device.target.kind)
        if device.target.kind == "gpu":
            self.launch = device.load(emit_cuda_team(program, team.threads, team.resident))
        else:
            self.launch = device.load(emit_llvm_team(program))
        word = "f4x" if real == "float32" else "d"
        self.packer = struct.Struct(
            "=" + "".join(word if slot == "real" else "q" for slot in program.slots)
        )
        self.faults, self.fault = program.faults, device.xp.zeros(1, "int64")

    def raise_fault(self) -> None:
        number, self.fault[0] = int(self.fault[0]), 0
        raise KernelError(self.faults[number - 1])


_compiled: dict[Any, Compiled] = {}
_numbers: dict[Any, int] = {}
"""For the types of settled arguments."""


def launch_team(
    function: Callable[..., None],
    device: Device,
    work: int,
    *arguments: Any,
    real: str = "float32",
    team: Team | None = None,
) -> None:
    """Run `function(team, *arguments)`, on as many blocks as so many items of `work` can use.

    Arguments are arrays, fields, numbers, `Variables`, `Table`s, `Tally`s and tuples of these.
    Anything else is compiled in. A GPU reaches a NumPy array if `Device.reachable` made it.
    """
    refuse_while_recording("a loop that stays on the device")
    team = team or (GPU_TEAM if device.asynchronous else Team())
    words, held = list[Any](), list[Any]()
    shape = _describe((team, *arguments), device, words, held)
    key = function, shape, real, device
    code = _compiled.get(key)
    if not (code and all(map(Assumption.holds, code.assumptions))):
        with TRANSLATING:
            if len(_compiled) >= _MOST_KERNELS:
                del _compiled[next(iter(_compiled))]
            code = _compiled[key] = Compiled(function, team, _type_of(shape), real, device)
    try:
        packed = code.packer.pack(device.address(code.fault), *words)
    except (OverflowError, struct.error):
        raise KernelError(f"an argument is too large for {real} or a 64-bit integer") from None
    blocks = min(device.processors * team.resident, 1 + work // _BLOCK_WORK[device.target.kind])
    code.launch(packed, blocks, team.threads if device.asynchronous else int(blocks == 1))
    if code.faults:
        device.when_done(code.fault, code.raise_fault)


def _describe(value: Any, device: Device, words: list[Any], held: list[Any]) -> Any:
    """Append its words, and give its type as plain tuples, which are quick to hash."""
    of = type(value)
    if of in _KINDS:
        words.append(value)
        return ScalarType, _KINDS[of]
    if of is Settled:
        words += value.words
        return value.shape
    if of is device.xp.ndarray or isinstance(value, np.ndarray):
        words += value.ctypes.data if of is np.ndarray else device.address(value), *value.shape
        return _array_type, value.dtype, value.ndim
    if isinstance(value, tuple):
        return Group, of, *[_describe(item, device, words, held) for item in value]
    if of is Field:
        words += value.storage.address, *value.words
        return _same, value.type
    if of is Variables:
        words += value
        return VariablesType, tuple(_KINDS[type(each)] for each in value)
    if of is Tally:
        words.append(value.value)
        return TallyType, value.name
    if of is Table:
        held.append(
            np.empty(value.length * device.processors * (not device.asynchronous), value.dtype)
        )
        words += held[-1].ctypes.data, value.length
        return _same, value
    return Known, value


def _type_of(shape: Any) -> Any:
    make, *parts = shape
    return Group(tuple(map(_type_of, parts[1:])), parts[0]) if make is Group else make(*parts)


def _numbered(number: int) -> Any:
    return _type_of(list(_numbers)[number])


def _same(of: Any) -> Any:
    return of


@functools.cache
def _array_type(dtype: np.dtype[Any], dimensions: int) -> ArrayType:
    return ArrayType(dtype.name, dimensions)
