"""CUDA kernels for the device at hand, compiled once for a whole fleet.

saxpy = archd.load("saxpy.cu", options=["-DUNROLL=4"]).kernel("saxpy")
saxpy(grid, block, (n, a, x, y))
"""

from archd import _native
from archd._client import Batch, Client, Request, Variant, fetch, load, load_all, sweep
from archd._errors import (
    CompileError,
    DeadlineError,
    DeniedError,
    DriverError,
    Error,
    InvalidError,
    LimitError,
    NoDeviceError,
    NotFoundError,
    UnavailableError,
    UnsupportedError,
)
from archd._kernel_info import KernelInfo
from archd._module import Image, Kernel, Module

__version__ = _native.version()
__all__ = [
    "Batch",
    "Client",
    "CompileError",
    "DeadlineError",
    "DeniedError",
    "DriverError",
    "Error",
    "Image",
    "InvalidError",
    "Kernel",
    "KernelInfo",
    "LimitError",
    "Module",
    "NoDeviceError",
    "NotFoundError",
    "Request",
    "UnavailableError",
    "UnsupportedError",
    "Variant",
    "fetch",
    "load",
    "load_all",
    "sweep",
]
