"""The GPU's dense functions, as far as they can be checked without a GPU."""

import ctypes
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

from hpcsim.devices import gpu_top_k
from hpcsim.devices.cpu import Cpu

# CUDA's few words that the kernel uses, on threads of the host. Blocks run one after another.
CUDA_ON_THREADS = """
#include <atomic>
#include <barrier>
#include <bit>
#include <thread>
#include <vector>
#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(threads)
#define __ldg(address) (*(address))
#define __float_as_uint std::bit_cast<unsigned>
#define __uint_as_float std::bit_cast<float>
thread_local struct { unsigned x; } threadIdx, blockIdx;
int votes, verdict;
struct Count { void operator()() noexcept { verdict = votes, votes = 0; } };
std::barrier<Count> meeting(TEAM);
int atomicAdd(int *place, int value) { return std::atomic_ref(*place).fetch_add(value); }
void __syncthreads() { meeting.arrive_and_wait(); }
int __syncthreads_or(int vote) { atomicAdd(&votes, !!vote), __syncthreads(); return verdict; }
#include "kernel.cu"
extern "C" void launch(const Arguments *arguments, unsigned blocks) {
    for (unsigned block = 0; block < blocks; block++) {
        std::vector<std::jthread> team;
        for (unsigned t = 0; t < TEAM; t++)
            team.emplace_back([=] { threadIdx.x = t, blockIdx.x = block, kernel(*arguments); });
    }
}
"""


@pytest.mark.parametrize("room", [512, 1024, 2048, 4096])
def test_top_k_gets_through_nvrtc(room):
    nvrtc = pytest.importorskip("hpcsim.devices.nvrtc")
    assert nvrtc.compile_cuda(gpu_top_k._source(room), "90").startswith(b"\x7fELF")


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_top_k_selects_when_run_on_the_hosts_threads(tmp_path, monkeypatch):
    """With 4 threads and room for 16, short rows overflow it and take several passes."""
    (tmp_path / "kernel.cu").write_text(f"constexpr int THREADS = 4, ROOM = 16;{gpu_top_k._KERNEL}")
    (tmp_path / "host.cpp").write_text(CUDA_ON_THREADS)
    options = ["-std=c++20", "-DTEAM=4", "-shared", "-fPIC", "-pthread", "-o", "host.so"]
    subprocess.run(["g++", "host.cpp", *options], cwd=tmp_path, check=True)
    launch, device = ctypes.CDLL(str(tmp_path / "host.so")).launch, Cpu(1)
    monkeypatch.setattr(device, "load", lambda source: lambda words, rows, _: launch(words, rows))
    random = np.random.default_rng(0)
    for width, k in [(1, 1), (16, 8), (17, 3), (33, 33), (150, 5), (150, 20)]:
        noise = random.normal(size=width + 2)
        awkward = random.choice([-np.inf, -1e-42, -0.0, 0, np.inf, np.nan], width + 2)
        rows = [noise, np.sort(noise), np.rint(noise), awkward, noise - np.inf]
        values = np.array(rows, "float32")[::-1, 1:-1]
        largest, columns = np.zeros((5, k), "float32"), np.zeros((5, k), "int32")
        gpu_top_k.top_k(device, values, largest, columns)
        expected = np.lexsort((-values, ~np.isnan(values)))[:, :k]
        np.testing.assert_array_equal(columns, expected)
        np.testing.assert_array_equal(largest, np.take_along_axis(values, expected, 1))


@pytest.mark.parametrize("lengths", [(6, 8), (5, 7), (4, 12), (9, 2), (3, 1)])
def test_cufft_is_given_the_spectrum_of_a_real_array(monkeypatch, lengths):
    libraries = pytest.importorskip("hpcsim.devices.gpu_libraries")
    monkeypatch.setattr(libraries, "cupy", np)
    spectra = np.random.default_rng(0).normal(size=(6, 3, 10)).view(complex)
    for axes in [(0, 2), (2, 1)]:
        exact = np.fft.rfftn(np.fft.irfftn(spectra, lengths, axes), lengths, axes)
        np.testing.assert_allclose(libraries._hermitian(spectra, lengths, axes), exact, atol=1e-12)


class Addressed(np.ndarray):
    @property
    def data(self):
        return SimpleNamespace(ptr=self.__array_interface__["data"][0])


def by_columns(address, pitch, rows, columns):
    assert pitch >= rows
    items = (ctypes.c_float * (pitch * (columns - 1) + rows)).from_address(address)
    return np.ndarray((rows, columns), "float32", items, strides=(4, 4 * pitch))


def gemm(handle, turn_a, turn_b, m, n, k, alpha, a, _a, lda, b, _b, ldb, beta, c, _c, ldc, *modes):
    """cublasGemmEx, by its manual."""
    a = by_columns(a, lda, k, m).T if turn_a else by_columns(a, lda, m, k)
    b = by_columns(b, ldb, n, k).T if turn_b else by_columns(b, ldb, k, n)
    assert [ctypes.c_float.from_address(each).value for each in (alpha, beta)] == [1, 0]
    by_columns(c, ldc, m, n)[...] = a @ b


@pytest.mark.parametrize("sizes", [(3, 4, 5), (1, 4, 5), (3, 1, 5), (3, 4, 1), (1, 1, 1)])
def test_cublas_is_told_the_layout_of_each_view(monkeypatch, sizes):
    libraries = pytest.importorskip("hpcsim.devices.gpu_libraries")
    cublas = pytest.importorskip("cupy_backends.cuda.libs.cublas", exc_type=ImportError)
    monkeypatch.setattr(cublas, "gemmEx", gemm)
    runtime = libraries.cupy.cuda.runtime
    stand_in = SimpleNamespace(
        cuda=SimpleNamespace(cublas=cublas, runtime=runtime, get_cublas_handle=int),
        ascontiguousarray=lambda array: array.copy(),
        empty=Addressed,
        may_share_memory=np.may_share_memory,
    )
    monkeypatch.setattr(libraries, "cupy", stand_in)

    def views(rows, columns):
        whole = np.random.default_rng(rows).integers(9, size=(12, 12)).astype("f").view(Addressed)
        cuts = [each[:rows, :columns] for each in (whole[1:, 2:], whole.T, whole[::-1, ::2])]
        return [*cuts, cuts[0].copy(), cuts[0].copy("F")]

    m, k, n = sizes
    for a in views(m, k):
        for b in views(k, n):
            for out in views(m, n):
                libraries.matmul(a, b, out, rough=out.flags.c_contiguous)
                np.testing.assert_array_equal(out, a @ b)
