"""LLVM IR to machine code for this processor, through llvmlite."""

import functools
import itertools
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from hpcsim.devices.cache import cached
from hpcsim.devices.device import Target

COMPILER = f"llvmlite {llvmlite.__version__}"

_numbers = itertools.count()


def processor() -> str:
    return llvm.get_host_cpu_name()


def host_target() -> Target:
    features = llvm.get_host_cpu_features()
    avx512 = bool(features.get("avx512f"))
    # On 16-byte units (SSE, NEON), two registers a vector keep the pipelines full.
    return Target("cpu", vector_bytes=64 if avx512 else 32, avx512=avx512)


@functools.lru_cache(maxsize=32)
def load(source: str) -> Any:
    """Its item "kernel" is the address of that function, which stays loaded while this is held."""
    compiler = f"{COMPILER} {llvm.get_process_triple()} {_host()}"
    options = Path(__file__).read_text("utf-8")  # All of them stand in this file.
    code = cached(f"{compiler}\n{options}\n{source}", lambda: _compile(source))
    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    return library.export_symbol("kernel").link(_linker(), f"kernel{next(_numbers)}")


@functools.cache
def _linker() -> Any:
    """JITLink keeps code and its constants together, as the small code model needs."""
    return llvm.create_lljit_compiler(_machine(), use_jit_link=True)


def _host() -> tuple[str, str]:
    return processor(), llvm.get_host_cpu_features().flatten()


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = _host()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(
        cpu=cpu, features=features, opt=3, reloc="pic", codemodel="small", jit=True
    )


def _compile(source: str) -> bytes:
    machine = _machine()
    module = llvm.parse_assembly(source)
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, options)
    passes = builder.getModulePassManager()
    passes.run(module, builder)
    # Its own `close` frees nothing, since it inherits from an empty base first: megabytes a kernel.
    llvm.NewPassManager._dispose(passes)
    passes.detach()
    return machine.emit_object(module)
