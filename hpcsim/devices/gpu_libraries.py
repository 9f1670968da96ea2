"""cuFFT and cuBLAS, on the current stream.

CuPy keeps plans and handles for each thread, and a lane is one thread with one stream.
"""

import cupy
import numpy as np

from hpcsim.devices.device import Array, Transform

_ONE, _ZERO = np.ones(1, "float32"), np.zeros(1, "float32")


def fft(name: Transform, a: Array, lengths: tuple[int, ...], axes: tuple[int, ...]) -> Array:
    a = _hermitian(a, lengths, axes) if name == "irfftn" else _aligned(a)
    return getattr(cupy.fft, name)(a, lengths, axes)


def _aligned(a: Array) -> Array:
    """cuFFT reads real values in pairs, and refuses a view that starts in the middle of one."""
    pair = np.dtype(a.dtype.char.upper()).itemsize
    return a.copy("C") if a.data.ptr % pair else cupy.ascontiguousarray(a)


def _hermitian(a: Array, lengths: tuple[int, ...], axes: tuple[int, ...]) -> Array:
    """A copy that fits `lengths`, without the part that no real array's spectrum has.

    NumPy ignores that part, which a shift by half a pixel leaves. cuFFT's result is undefined.
    """
    *others, last = axes
    sizes = dict(enumerate(a.shape)) | dict(zip(axes, lengths)) | {last: lengths[-1] // 2 + 1}
    fitted = cupy.zeros(tuple(sizes.values()), a.dtype.char.upper())
    common = tuple(slice(min(both)) for both in zip(a.shape, fitted.shape))
    fitted[common] = a[common]
    ends = slice(1) if lengths[-1] % 2 else slice(None, None, lengths[-1] // 2)
    planes = mirrored = fitted[(slice(None),) * last + (ends,)]
    for axis in others:
        mirrored = cupy.roll(cupy.flip(mirrored, axis), 1, axis)
    planes[...] = (planes + mirrored.conj()) * 0.5
    return fitted


def matmul(a: Array, b: Array, out: Array, rough: bool) -> None:
    cublas = cupy.cuda.cublas  # The first use loads the library.
    real = cupy.cuda.runtime.CUDA_R_32F
    a, b = (x if _pitch(x) or _pitch(x.T) else cupy.ascontiguousarray(x) for x in (a, b))
    in_place = _pitch(out) and not any(cupy.may_share_memory(out, x) for x in (a, b))
    product = out if in_place else cupy.empty(out.shape, "float32")
    # cuBLAS stores by columns, so it is asked for the transposed product, of b.T and a.T. Unlike
    # cuFFT, it takes views that start at any item.
    turns = [cublas.CUBLAS_OP_N if _pitch(x) else cublas.CUBLAS_OP_T for x in (b, a)]
    first, second, result = ((x.data.ptr, real, _pitch(x) or _pitch(x.T)) for x in (b, a, product))
    cublas.gemmEx(
        cupy.cuda.get_cublas_handle(),
        *turns,
        *(b.shape[1], a.shape[0], a.shape[1]),
        *(_ONE.ctypes.data, *first, *second, _ZERO.ctypes.data, *result),
        # No setting of the handle or of the environment lowers the pedantic kind's precision.
        cublas.CUBLAS_COMPUTE_32F_FAST_TF32 if rough else cublas.CUBLAS_COMPUTE_32F_PEDANTIC,
        cublas.CUBLAS_GEMM_DEFAULT,
    )
    if not in_place:
        out[...] = product


def _pitch(matrix: Array) -> int:
    """Items from one row to the next, or 0 unless the rows are dense and follow one another."""
    if matrix.flags.c_contiguous:
        return matrix.shape[1]
    down, across = (stride // matrix.itemsize for stride in matrix.strides)
    return down if across == 1 and matrix.shape[1] <= down < 2**31 else 0
