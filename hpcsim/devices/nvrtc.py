"""CUDA C++ to machine code, through CuPy's binding of NVRTC. This needs no GPU."""

from cupy.cuda import nvrtc

from hpcsim.devices.cache import cached


def compile_cuda(source: str, capability: str) -> bytes:
    """The cubin of `source` for a compute capability such as "90"."""
    # The translator has placed every fused multiply-add. If NVRTC added its own, the bits would
    # depend on the schedule.
    options = [f"--gpu-architecture=sm_{capability}", "--fmad=false", "--std=c++17"]

    def build() -> bytes:
        program = nvrtc.createProgram(source, "kernel.cu", [], [])
        try:
            nvrtc.compileProgram(program, options)
            return nvrtc.getCUBIN(program) + b"\0"  # CuPy strips the last byte, as from a string.
        except nvrtc.NVRTCError as error:
            error.add_note(nvrtc.getProgramLog(program))
            raise
        finally:
            nvrtc.destroyProgram(program)

    return cached(f"NVRTC {nvrtc.getVersion()} {options}\n{source}", build)
