"""The few driver calls that arrays of other libraries need. The driver is started by then."""

from __future__ import annotations

import ctypes
import functools

from archd._errors import DriverError

_MEMORY_TYPE, _IS_MANAGED, _DEVICE_ORDINAL = 2, 8, 9  # Of CUpointer_attribute.
_DEVICE_MEMORY = 2  # CU_MEMORYTYPE_DEVICE
_NO_TIMING = 2  # CU_EVENT_DISABLE_TIMING


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise DriverError(f"cannot wait for an array's stream: {name} gave CUDA error {status}")


def device_of(address: int) -> int | None:
    """The device that holds this memory. None for managed and host memory, which all can reach."""

    def attribute(number: int) -> int:
        value = ctypes.c_uint(0)  # It stays 0 for memory that the driver does not know.
        _library().cuPointerGetAttribute(ctypes.byref(value), number, ctypes.c_uint64(address))
        return value.value

    if attribute(_MEMORY_TYPE) != _DEVICE_MEMORY or attribute(_IS_MANAGED):
        return None
    return attribute(_DEVICE_ORDINAL)


def wait(stream: int, awaited: int) -> None:
    """Makes later work on `stream` wait for what `awaited` holds now. The host does not wait."""
    context, event = ctypes.c_void_p(), ctypes.c_void_p()
    # An event can be recorded only in the context that made it.
    _call("cuStreamGetCtx", ctypes.c_void_p(awaited), ctypes.byref(context))
    _call("cuCtxPushCurrent_v2", context)
    try:
        _call("cuEventCreate", ctypes.byref(event), _NO_TIMING)
    finally:
        _call("cuCtxPopCurrent_v2", ctypes.byref(context))
    try:
        _call("cuEventRecord", event, ctypes.c_void_p(awaited))
        _call("cuStreamWaitEvent", ctypes.c_void_p(stream), event, 0)
    finally:
        _call("cuEventDestroy_v2", event)
