"""`archd.tvm.install()` makes TVM, and the workers that it starts, compile through archd."""

from __future__ import annotations

import os
import re
import shlex
import threading
from collections.abc import Callable
from typing import Any

import tvm_ffi
from tvm.support.popen_pool import PopenWorker

import archd

__all__ = ["install"]

_INFINITY = """#ifndef INFINITY
#define INFINITY cuda::std::numeric_limits<float>::infinity()
#endif
#line 1
"""
_originals: dict[str, Any] = {}
_building = threading.local()


def install(client: archd.Client | None = None) -> None:
    """From now on, a build gives an image, or raises an `archd.Error` that has the exact reason."""
    client = client or archd.Client()
    build = _originals.setdefault("build", tvm_ffi.get_global_func("target.build.cuda"))
    start_worker = _originals.setdefault("worker", PopenWorker.__init__)

    def build_checked(module: Any, target: Any) -> Any:
        _building.arch = str(target.attrs["arch"])
        _building.image = None
        try:
            built = build(module, target)
            # Where there is no driver, TVM keeps the source, and compiles it when it is loaded.
            image = _building.image or _fetch(client, built.inspect_source())
        finally:
            _building.arch = None
        for function in module.functions.values():
            _check_launch(image, function)
        return built

    def compile_source(code: str) -> bytearray:
        _building.image = _fetch(client, code)
        return bytearray(bytes(_building.image))

    def start_installed(
        worker: Any, initializer: Any = None, initargs: Any = (), *rest: Any, **named: Any
    ) -> None:
        start_worker(worker, _start_worker, (client, initializer, initargs), *rest, **named)

    for error in archd.Error.__subclasses__():
        tvm_ffi.register_error(f"archd.{error.__name__}", error)
    tvm_ffi.register_global_func("target.build.cuda", build_checked, override=True)
    tvm_ffi.register_global_func("tvm_callback_cuda_compile", compile_source, override=True)
    PopenWorker.__init__ = start_installed


def _start_worker(
    client: archd.Client, initializer: Callable[..., object] | None, arguments: tuple[object, ...]
) -> None:
    install(client)
    if initializer is not None:
        initializer(*arguments)


def _options() -> list[str]:
    """Those of TVM's own NVRTC path, with the variables that it reads."""
    level = os.environ.get("TVM_CUDA_PTXAS_REG_LEVEL", "10")
    ptxas = [f"--register-usage-level={level}", *_words("TVM_CUDA_PTXAS_EXTRA_OPTS")]
    return [
        "--device-int128",
        "--use_fast_math",
        *(f"-Xptxas={word}" for word in ptxas),
        *(["-lineinfo"] if os.environ.get("TVM_KERNEL_DUMP") else []),
        "--prefer-nvrtc",
        *_words("TVM_CUDA_NVRTC_EXTRA_OPTS"),
    ]


def _words(variable: str) -> list[str]:
    return shlex.split(os.environ.get(variable, ""))


def _fetch(client: archd.Client, code: str) -> archd.Image:
    # TVM's includes stand between declarations. At the top, the daemon can precompile them.
    headers = ["cuda/std/cstdint", "cuda/std/limits", "cuda/std/type_traits"]
    headers += re.findall(r"^#include <(cuda_(?:fp|bf)\d+\.h|mma\.h)>", code, re.MULTILINE)
    source = "".join(f"#include <{header}>\n" for header in headers) + _INFINITY + code
    arch = getattr(_building, "arch", None)
    request = archd.Request(source=source, name="tvm_kernels.cu", options=_options(), target=arch)
    return client.start([request]).fetch()


def _check_launch(image: archd.Image, function: Any) -> None:
    script = function.script()
    extents = dict(re.findall(r'launch_thread\("(\w+\.[xyz])", (\d+)\)', script))
    grid, block = (
        [int(extents.get(f"{kind}.{axis}", 1)) for axis in "xyz"]
        for kind in ("blockIdx", "threadIdx")
    )
    shared = re.search(r'alloc_buffer\(\((\d+),\), "uint8", scope="shared\.dyn"', script)
    name = str(function.attrs["global_symbol"])
    if problem := image.check_launch(name, grid, block, int(shared[1]) if shared else 0):
        raise archd.InvalidError(f"{name} cannot run on {image.arch}: {problem}")
