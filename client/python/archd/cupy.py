"""Stand-ins for CuPy's classes: `from archd.cupy import RawKernel, RawModule`."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, TextIO

import cupy
from cupy.cuda import driver, runtime

import archd

__all__ = ["RawKernel", "RawModule"]

# CuPy's names for the driver's function attributes, in the driver's order.
_ATTRIBUTES = (
    "max_threads_per_block",
    "shared_size_bytes",
    "const_size_bytes",
    "local_size_bytes",
    "num_regs",
    "ptx_version",
    "binary_version",
    "cache_mode_ca",
    "max_dynamic_shared_size_bytes",
    "preferred_shared_memory_carveout",
)
_SETTABLE = _ATTRIBUTES[-2:]
_current_device = runtime.getDevice


def _load(
    code: str, given: tuple[str, ...], backend: str, kernels: tuple[str, ...] | None, *_flags: bool
) -> archd.Module:
    """The flags change no code, but CuPy keeps a module for each value of them."""
    options = [*given, "-ftz=true"]  # CuPy always flushes denormals.
    if "cupy/" in code:
        folder = os.path.join(os.path.dirname(cupy.__file__), "_core", "include")
        options.append("-I" + folder.replace(",", "\\,"))  # A bare comma parts two folders.
    request = archd.Request(
        source=code,
        options=options,
        kernels=kernels or (),
        compiler="nvcc" if backend == "nvcc" else None,
    )
    try:
        return archd.Client().start([request], device=_current_device()).load()
    except archd.CompileError as error:
        raise cupy.cuda.compiler.CompileException(
            str(error), code, "source.cu", tuple(options), backend
        ) from None


# As in CuPy, objects with equal arguments share one module on each device, and so its variables.
# It lasts until `cupy.clear_memo()`.
_module_for: Callable[..., archd.Module] = cupy.memoize(for_each_device=True)(_load)


class RawModule:
    """As `cupy.RawModule`, which it leaves `path` and `translate_cucomplex` to."""

    jitify = False  # For an object that an older version pickled.

    def __new__(cls, **arguments: Any) -> Any:
        if arguments.get("path") is not None or arguments.get("translate_cucomplex"):
            return cupy.RawModule(**arguments)
        return super().__new__(cls)

    def __init__(
        self,
        *,
        code: str | None = None,
        path: None = None,
        options: Sequence[str] = (),
        backend: str = "nvrtc",
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        name_expressions: Sequence[str] | None = None,
        jitify: bool = False,
    ) -> None:
        if code is None:
            raise TypeError("give either `code` or `path`")
        if backend not in ("nvrtc", "nvcc"):
            raise ValueError(f"the backend must be nvrtc or nvcc, not {backend!r}")
        self.code = code
        self.file_path = path
        self.options = options
        self.backend = backend
        self.enable_cooperative_groups = enable_cooperative_groups
        self.name_expressions = tuple(name_expressions) if name_expressions else None
        self.jitify = jitify

    @property
    def module(self) -> archd.Module:
        return _module_for(
            self.code,
            tuple(self.options),
            self.backend,
            self.name_expressions,
            self.enable_cooperative_groups,
            self.jitify,
        )

    def compile(self, log_stream: TextIO | None = None) -> None:
        log = self.module.image.log
        if log_stream is not None:
            log_stream.write(log)

    def get_function(self, name: str) -> RawKernel:
        kernel = RawKernel(self.code, name)
        kernel._module = self
        kernel.compile()
        return kernel

    def get_global(self, name: str) -> Any:
        module = self.module
        address, size = module.variable(name)
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, size, module), 0)


class RawKernel:
    """As `cupy.RawKernel`, which it leaves `translate_cucomplex` to."""

    def __new__(cls, *arguments: Any, **named: Any) -> Any:
        if named.get("translate_cucomplex"):
            return cupy.RawKernel(*arguments, **named)
        return super().__new__(cls)

    def __init__(
        self,
        code: str,
        name: str,
        options: Sequence[str] = (),
        backend: str = "nvrtc",
        *,
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        jitify: bool = False,
    ) -> None:
        self.name = self.__name__ = name
        self._kernels: dict[int, archd.Kernel] = {}
        self._module = RawModule(
            code=code,
            options=options,
            backend=backend,
            enable_cooperative_groups=enable_cooperative_groups,
            jitify=jitify,
        )

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_kernels": {}}

    def __call__(
        self,
        grid: Sequence[int],
        block: Sequence[int],
        args: Sequence[object],
        *,
        shared_mem: int = 0,
        stream: object = None,
    ) -> None:
        kernel = self._kernels.get(_current_device()) or self.kernel
        kernel(
            grid,
            block,
            args,
            shared_bytes=shared_mem,
            stream=stream,
            cooperative=self._module.enable_cooperative_groups,
        )

    @property
    def kernel(self) -> archd.Kernel:
        device = _current_device()
        if device not in self._kernels:
            self._kernels[device] = self._module.module.kernel(self.name, strict=False)
        return self._kernels[device]

    def compile(self, log_stream: TextIO | None = None) -> None:
        if log_stream is not None:
            self._module.compile(log_stream)
        _ = self.kernel.ptr

    @property
    def attributes(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in _ATTRIBUTES}


def _attribute(number: int, settable: bool) -> property:
    def read(self: RawKernel) -> int:
        return int(driver.funcGetAttribute(number, self.kernel.ptr))

    def write(self: RawKernel, value: int) -> None:
        driver.funcSetAttribute(self.kernel.ptr, number, value)

    return property(read, write if settable else None)


def _of_module(name: str) -> property:
    return property(lambda self: getattr(self._module, name))


for _number, _name in enumerate(_ATTRIBUTES):
    setattr(RawKernel, _name, _attribute(_number, _name in _SETTABLE))
for _name in ("code", "options", "backend", "enable_cooperative_groups"):
    setattr(RawKernel, _name, _of_module(_name))
