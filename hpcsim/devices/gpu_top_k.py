"""The largest items of each row, by a kernel that reads the row once.

A block takes a row, and collects in shared memory the items that beat its k-th best so far. When
the room is full it sorts them and keeps k, which raises the bar, so that few items pass later on.
"""

import functools
import struct

from hpcsim.devices.device import Array, Device

THREADS = 256

# Powers of two. A block may declare 48 kB, and a key has 8 bytes.
_LEAST_ROOM, _MOST_ROOM = 512, 4096

_KERNEL = r"""
typedef unsigned long long Key;
struct Arguments { const float *values; float *largest; int *columns; long long pitch, width, k; };
constexpr int ITEMS = 8;

// Keys differ, are above 0, and are in the order of the result.
__device__ inline Key key_of(float value, unsigned column) {
    const unsigned size = __float_as_uint(value) & 0x7fffffffu, zero = 0x80000000u;
    const unsigned rank = value != value ? ~0u : value < 0 ? zero - size : zero + size;
    return (Key)rank << 32 | ~column;
}

// Batcher's bitonic network, largest first.
__device__ inline void sort(Key *keys) {
    for (int run = 2; run <= ROOM; run *= 2)
        for (int gap = run / 2; gap; gap /= 2) {
            for (int pair = threadIdx.x; pair < ROOM / 2; pair += THREADS) {
                const int i = 2 * pair - (pair & (gap - 1));
                const Key first = keys[i], second = keys[i + gap];
                if ((first < second) == !(i & run)) keys[i] = second, keys[i + gap] = first;
            }
            __syncthreads();
        }
}

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Arguments a) {
    __shared__ Key keys[ROOM];
    __shared__ int count;
    const float *row = a.values + blockIdx.x * a.pitch;
    const unsigned width = a.width;
    Key ceiling = ~0ull;
    // More than half the room takes another pass, over the items below those already found.
    for (long long done = 0; done < a.k; done += ROOM / 2) {
        const int wanted = a.k - done < ROOM / 2 ? a.k - done : ROOM / 2;
        Key bar = 0;
        float least = __uint_as_float(0xff800000u);
        if (threadIdx.x == 0) count = 0;
        __syncthreads();
        for (unsigned start = 0; start < width; start += ITEMS * THREADS) {
            const unsigned first = start + threadIdx.x;
            float values[ITEMS];
            unsigned waiting = 0;
#pragma unroll
            for (int j = 0; j < ITEMS; j++)
                values[j] = first + j * THREADS < width ? __ldg(row + first + j * THREADS) : 0;
#pragma unroll
            for (int j = 0; j < ITEMS; j++)
                if (first + j * THREADS < width && !(values[j] < least)) waiting |= 1u << j;
            while (true) {
                if (waiting) {
#pragma unroll
                    for (int j = 0; j < ITEMS; j++) {
                        if (!(waiting >> j & 1)) continue;
                        const Key key = key_of(values[j], first + j * THREADS);
                        if (bar < key && key <= ceiling) {
                            const int place = atomicAdd(&count, 1);
                            if (place >= ROOM) continue;
                            keys[place] = key;
                        }
                        waiting ^= 1u << j;
                    }
                }
                if (!__syncthreads_or(waiting)) break;
                sort(keys);
                bar = keys[wanted - 1];
                least = row[~(unsigned)bar];
                if (threadIdx.x == 0) count = wanted;
                __syncthreads();
            }
        }
        for (int i = count + threadIdx.x; i < ROOM; i += THREADS) keys[i] = 0;
        __syncthreads();
        sort(keys);
        for (int i = threadIdx.x; i < wanted; i += THREADS) {
            const unsigned column = ~(unsigned)keys[i];
            const long long at = blockIdx.x * a.k + done + i;
            a.columns[at] = column, a.largest[at] = row[column];
        }
        ceiling = keys[wanted - 1] - 1;
    }
}
"""


@functools.cache
def _source(room: int) -> str:
    return f"constexpr int THREADS = {THREADS}, ROOM = {room};{_KERNEL}"


def top_k(device: Device, values: Array, largest: Array, columns: Array) -> None:
    if values.strides[1] != values.itemsize:
        values = device.xp.ascontiguousarray(values)
    (rows, width), k = values.shape, columns.shape[1]
    room = min(max(_LEAST_ROOM, 4 << (k - 1).bit_length()), _MOST_ROOM)
    addresses = map(device.address, (values, largest, columns))
    arguments = struct.pack("6q", *addresses, values.strides[0] // values.itemsize, width, k)
    device.load(_source(room))(arguments, rows, THREADS)
