"""CUDA for a team kernel, whose blocks must all be resident at once."""

import re
from typing import NoReturn

import numpy as np

from hpcsim.kernels.emitters.cuda import module, slots
from hpcsim.kernels.emitters.cuda_body import C_TYPES, PointWriter, array
from hpcsim.kernels.form import Block, Memory, Node
from hpcsim.kernels.schedule import Schedule
from hpcsim.kernels.team.reading import TeamProgram

_MEMBERS = {"block": "blockIdx.x", "blocks": "gridDim.x", "place_in_block": "threadIdx.x"}

# The barrier's additions come to 2**31, so its top bit turns over when the last block arrives.
# Reals of one sign are ordered as their bits are, or the other way round.
_OPERATIONS = r"""
#define OPERATION __device__ __forceinline__
OPERATION void barrier(int* gate) {
    __syncthreads();
    if (threadIdx.x == 0) {
        const unsigned share = blockIdx.x ? 1 : 0x80000000u - (gridDim.x - 1);
        unsigned before, now;
        asm volatile("atom.add.release.gpu.u32 %0, [%1], %2;"
            : "=r"(before) : "l"(gate), "r"(share) : "memory");
        do asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(now) : "l"(gate) : "memory");
        while (!((before ^ now) >> 31));
    }
    __syncthreads();
}
OPERATION unsigned group(int lanes) {
    return lanes == 32 ? ~0u : ((1u << lanes) - 1) << (threadIdx.x & (32 - lanes));
}
template <class T> OPERATION T fetch_add(T* at, T x) { return atomicAdd(at, x); }
template <class T> OPERATION T fetch_min(T* at, T x) { return atomicMin(at, x); }
template <class T> OPERATION T fetch_max(T* at, T x) { return atomicMax(at, x); }
OPERATION int exchange(int* at, int x) { return atomicExch(at, x); }
OPERATION int replace(int* at, int old, int x) { return atomicCAS(at, old, x); }
OPERATION long long replace(long long* at, long long old, long long x) {
    return atomicCAS((bits*)at, (bits)old, (bits)x);
}
#define FOR_REALS(T, Signed, Unsigned, to, from) \
OPERATION T fetch_min(T* at, T x) { \
    const Signed b = to(x); \
    return from(b < 0 ? (Signed)atomicMax((Unsigned*)at, b) : atomicMin((Signed*)at, b)); } \
OPERATION T fetch_max(T* at, T x) { \
    const Signed b = to(x); \
    return from(b < 0 ? (Signed)atomicMin((Unsigned*)at, b) : atomicMax((Signed*)at, b)); } \
OPERATION T replace(T* at, T old, T x) { return from(replace((Signed*)at, to(old), to(x))); }
FOR_REALS(float, int, unsigned, __float_as_int, __int_as_float)
FOR_REALS(double, long long, bits, __double_as_longlong, __longlong_as_double)
template <class T> OPERATION T claim(T* at, T count) {
    const unsigned here = __activemask(), lane = threadIdx.x % 32, leader = __ffs(here) - 1;
    unsigned before = 0, all = 0;
    for (unsigned bit = 1; __any_sync(here, (unsigned)count >= bit); bit *= 2) {
        const unsigned have = __ballot_sync(here, count & bit);
        before += __popc(have & ((1u << lane) - 1)) * bit;
        all += __popc(have) * bit;
    }
    T first = 0;
    if (lane == leader) first = atomicAdd(at, (T)all);
    return __shfl_sync(here, first, leader) + before;
}
OPERATION double warp_sum(double x) {
    for (int gap = 16; gap; gap /= 2) x += __shfl_down_sync(~0u, x, gap);
    return x;
}
OPERATION void drain(double* at, double& total) {
    __shared__ double warps[32];
    total = warp_sum(total);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = total;
    __syncthreads();
    if (threadIdx.x < 32) {
        total = warp_sum(threadIdx.x < blockDim.x / 32 ? warps[threadIdx.x] : 0.0);
        if (threadIdx.x == 0) atomicAdd(at, total);
    }
    __syncthreads();
    total = 0;
}
"""


def _no_points(*_: object) -> NoReturn:
    raise TypeError("a team kernel has no points")


class _Writer(PointWriter):
    def __init__(self, program: TeamProgram) -> None:
        super().__init__(program, _no_points, _no_points, _no_points)
        self.tables = program.tables
        self.fetched: dict[tuple[Memory, Node], Node] = {}

    def _nested(self, block: Block) -> list[str]:
        outer, self.fetched = self.fetched, dict(self.fetched)
        lines, self.fetched = super()._nested(block), outer
        return lines

    def _statement(self, node: Node) -> list[str]:
        if node.op == "fetch" and node.detail.slot not in self.tables:
            self.fetched[node.detail, node.args[0]] = node
        if node.op == "put" and (load := self.fetched.get((node.detail, node.args[0]))):
            # A store may hold up the L2 cache until a load of the same item has come from memory.
            # So its address waits for the load, by a zero that the compiler cannot know of.
            index, value, loaded = map(self._name, (*node.args, load))
            at = f"{index} + (({loaded} != 0) & (bits)a.word0)"
            return [f"{array(node.detail)}[{at}] = ({C_TYPES[node.detail.dtype]}){value};"]
        if node.op == "team" and not node.kind:
            return [f"{self._value(node, [self._name(each) for each in node.args])};"]
        return super()._statement(node)

    def _value(self, node: Node, args: list[str]) -> str:
        if node.op == "member":
            return _MEMBERS[node.detail]
        if node.op != "team":
            return super()._value(node, args)
        name, of = node.detail
        match name:
            case "barrier":
                return f"barrier({array(of)})"
            case "block_barrier":
                return "__syncthreads()"
            case "from_lane":
                return f"__shfl_sync(group({of}), {args[0]}, (int){args[1]}, {of})"
            case "any_lane":
                return f"__any_sync(group({of}), {args[0]})"
            case "drain":
                return f"drain({array(of[1])} + {args[0]}, total{of[0].slot})"
        values = ", ".join(f"({C_TYPES[of.dtype]}){each}" for each in args[1:])
        return f"{name}({array(of)} + {args[0]}, {values})"


def emit_cuda_team(program: TeamProgram, threads: int, resident: int) -> str:
    """For blocks of so many threads, of which a multiprocessor holds `resident`."""
    body = [f"double total{total.slot} = 0;" for total in program.totals]
    body += _Writer(program).lines()
    size = 0
    for slot, table in program.tables.items():
        body = [re.sub(rf"\ba\.word{slot}\b", f"(tables + {size})", line) for line in body]
        size += -(-table.length * np.dtype(table.dtype).itemsize // 16) * 16
    declarations = [
        _OPERATIONS,
        f"#define ALL_RESIDENT {threads}",
        f"#define SHARED_BYTES {size}",
        "extern __shared__ __align__(16) char tables[];",
        f"struct Arguments {{ {' '.join(slots(program))} }};",
    ]
    schedule = Schedule(block=(threads, 1), resident=resident)
    return module(program, schedule, declarations, body, in_place=False)
