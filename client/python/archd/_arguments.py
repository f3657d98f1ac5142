"""Which Python values suit a kernel's parameters. The extension asks about each new one."""

from __future__ import annotations

import operator
import struct
import sys
from collections.abc import Mapping
from typing import Any, NoReturn

from archd import _driver
from archd._kernel_info import KernelInfo

# How the extension takes a value of some type.
_CONVERT, _CUPY, _TORCH, _BUFFER = 0, 1, 2, 4

_LEGACY_STREAM = 1  # The other handle of stream 0.

# The array elements that a pointer to each type may stand for. Bytes may be anything.
_ELEMENTS = {
    "float": ("float32", "complex64"),
    "double": ("float64", "complex128"),
    "__half": ("float16",),
    "__nv_bfloat16": ("bfloat16", "void16"),  # The array interface has no name for it.
    "bool": ("bool", "uint8"),
    **{
        f"{sign}{name}": (f"int{bits}", f"uint{bits}")
        for name, bits in (("short", 16), ("int", 32), ("long", 64), ("long long", 64))
        for sign in ("", "unsigned ")
    },
}


def _parameters(signature: str) -> list[list[str]]:
    """The words of each type in a demangled signature. An extern "C" kernel has none."""
    types: list[list[str]] = []
    depth, end = 0, len(signature) - 1
    for at in range(end, -1, -1) if signature.endswith(")") else ():
        depth += (signature[at] in ")>]}") - (signature[at] in "(<[{")
        if depth == 0 or (depth == 1 and signature[at] == ","):
            types.insert(0, signature[at + 1 : end].replace("*", " * ").split())
            end = at
        if depth == 0:
            break
    return types


def _bare(words: list[str]) -> str:
    bare = [word for word in words if word not in ("const", "volatile", "restrict")]
    return " ".join(bare).replace(" *", "*")


def _may_write(words: list[str]) -> bool:
    """Whether it is known to be a pointer to what is not const."""
    if not _bare(words).endswith("*"):
        return False
    target = words[: len(words) - 1 - words[::-1].index("*")]
    while target[-1:] == ["volatile"]:
        target.pop()
    return target[-1:] != ["const"]


def _element_of(typestr: str) -> str:
    """NumPy's name for an array interface's type: "<f4" gives float32."""
    order, kind, size = typestr[0], typestr[1], typestr[2:]
    names = {"f": "float", "i": "int", "u": "uint", "c": "complex", "V": "void"}
    if kind == "b":
        return "bool"
    if kind not in names or order == ">":
        return typestr
    return f"{names[kind]}{int(size) * 8}"


def _is_contiguous(interface: Mapping[str, Any]) -> bool:
    shape, strides = interface.get("shape", ()), interface.get("strides")
    if strides is None or 0 in shape:
        return True
    expected = int(interface["typestr"][2:])
    for length, stride in zip(reversed(shape), reversed(strides), strict=True):
        if length != 1 and stride != expected:
            return False
        expected *= length
    return True


def _kind(declared: str, compiled: str) -> str:
    """f floating, s signed, u unsigned, p pointer, i any of the last three, b plain bytes."""
    if declared.endswith("*"):
        return "p"
    if declared in ("float", "double"):
        return "f"
    if declared in ("signed char", "short", "int", "long", "long long"):
        return "s"
    return "u" if declared == "bool" or declared.startswith("unsigned ") else compiled


def _library_of(value: object) -> int:
    cupy, torch = sys.modules.get("cupy"), sys.modules.get("torch")
    if cupy is not None and isinstance(value, cupy.ndarray):
        return _CUPY
    return _TORCH if torch is not None and isinstance(value, torch.Tensor) else 0


def _address_of(value: Any) -> int | None:
    if value is None:
        return 0
    address = getattr(value, "ptr", None)  # CuPy's memory pointers, textures and surfaces.
    return address if isinstance(address, int) else None


class Binder:
    def __init__(self, info: KernelInfo, strict: bool) -> None:
        self._name = info.signature
        self._sizes = info.parameter_sizes
        self._strict = strict
        count = len(self._sizes)
        parameters = _parameters(info.signature)
        if len(parameters) != count:
            parameters = [[] for _ in range(count)]
        self._types = [_bare(words) for words in parameters]
        self._writable = [_may_write(words) for words in parameters]
        self.kinds = "".join(map(_kind, self._types, info.parameter_kinds or "b" * count))

    def _refuse(self, index: int, problem: str, error: type[Exception] = TypeError) -> NoReturn:
        kinds = {"f": "a floating-point number", "i": "an integer or pointer", "b": "a value"}
        wanted = self._types[index] or f"{kinds[self.kinds[index]]} of {self._sizes[index]} bytes"
        raise error(f"argument {index + 1} of {self._name} is {wanted}, and {problem}")

    def as_tuple(self, args: Any) -> tuple[object, ...]:
        if not isinstance(args, (tuple, list)):
            raise TypeError(f"the arguments must be a tuple, not {type(args).__name__}")
        count = len(self._sizes)
        if len(args) < count or (self._strict and len(args) > count):
            raise TypeError(f"{self._name} takes {count} arguments, and got {len(args)}")
        return tuple(args[:count])

    def classify(self, index: int, value: Any) -> int:
        """The answer holds for all values of this type."""
        kind, size = self.kinds[index], self._sizes[index]
        if library := _library_of(value):
            self._require_pointer(index)
            return library
        numpy = sys.modules.get("numpy")
        if numpy is not None and isinstance(value, numpy.number) and value.itemsize == size:
            suited = {"f": "fb", "i": "sib", "u": "uib", "c": "b"}
            return _BUFFER if kind in suited.get(value.dtype.kind, "") else _CONVERT
        return _CONVERT

    def _require_pointer(self, index: int) -> None:
        if self._sizes[index] != 8 or self.kinds[index] not in ("pib" if self._strict else "pibsu"):
            self._refuse(index, "got an array")

    def check_array(self, index: int, array: Any, owner: int, dense: bool, device: int) -> None:
        if owner < 0:
            self._refuse(index, "got a tensor that is not on a GPU")
        if self._strict:
            self._check(index, str(array.dtype).removeprefix("torch."), owner, dense, device)

    def _check(self, index: int, element: str, owner: int | None, dense: bool, device: int) -> None:
        if owner not in (None, device):
            problem = f"got an array on device {owner} for a launch on device {device}"
            self._refuse(index, problem, ValueError)
        if not dense:
            self._refuse(index, "got an array that is not contiguous", ValueError)
        if element and element not in _ELEMENTS.get(self._types[index][:-1], (element,)):
            self._refuse(index, f"got an array of {element}")

    def _convert_interface(
        self, index: int, interface: Mapping[str, Any], device: int, streams: list[int]
    ) -> bytes:
        self._require_pointer(index)
        address, read_only = interface["data"]
        if self._strict:
            element = _element_of(interface["typestr"]) if "typestr" in interface else ""
            owner = _driver.device_of(address)
            self._check(index, element, owner, _is_contiguous(interface), device)
            if read_only and self._writable[index]:
                self._refuse(index, "got a read-only array; declare it const", ValueError)
            if interface.get("mask") is not None:
                self._refuse(index, "got a masked array", ValueError)
        if (stream := interface.get("stream")) is not None:
            streams.append(stream)
        return struct.pack("Q", address)

    def convert(self, index: int, value: Any, device: int, streams: list[int]) -> bytes:
        """If the value is an array with a stream of its own, adds that to `streams`."""
        if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
            return self._convert_interface(index, interface, device, streams)
        kind, size = self.kinds[index], self._sizes[index]
        address = _address_of(value)
        if address is not None and size == 8 and kind != "f":
            return struct.pack("Q", address)
        if kind == "b":
            return self._convert_struct(index, value)
        if getattr(value, "ndim", 0) != 0:
            if self._strict or kind == "p" or getattr(value, "size", 0) != 1:
                self._refuse(index, "got an array that is not on a GPU")
            value = value.item()
        if getattr(getattr(value, "dtype", None), "kind", "") == "b":
            value = bool(value)
        if kind == "f" and hasattr(value, "__float__") and not isinstance(value, complex):
            wide = float(value)
            return struct.pack({2: "e", 4: "f", 8: "d"}[size], wide)
        if kind == "f" or not hasattr(value, "__index__"):
            self._refuse(index, f"got {type(value).__name__}")
        number, span = operator.index(value), 1 << size * 8
        if not self._strict:
            kind = "i"
        if not (0 if kind in "up" else -span // 2) <= number < (span // 2 if kind == "s" else span):
            self._refuse(index, f"{number} does not fit", OverflowError)
        return (number % span).to_bytes(size, "little")

    def _convert_struct(self, index: int, value: Any) -> bytes:
        size, declared = self._sizes[index], self._types[index]
        if type(value) is complex and size in (8, 16):
            return struct.pack("ff" if size == 8 else "dd", value.real, value.imag)
        if type(value) in (int, float) and declared == "__half":
            return struct.pack("e", value)
        try:
            data = value.tobytes() if hasattr(value, "dtype") else bytes(memoryview(value))
        except TypeError:
            self._refuse(index, f"got {type(value).__name__}; give a NumPy scalar, or bytes")
        if len(data) != size:
            self._refuse(index, f"got {len(data)} bytes where it has {size}")
        return bytes(data)

    def current_stream(self, libraries: int, device: int, array_streams: list[int] | None) -> int:
        modules = sys.modules
        if libraries == _CUPY:
            return int(modules["cupy"].cuda.get_current_stream().ptr)
        if libraries == _TORCH:
            return int(modules["torch"]._C._cuda_getCurrentRawStream(device))
        # With arrays of both or neither, a stream that the caller chose wins over a default one.
        chosen = set()
        if "cupy" in modules:
            chosen.add(self.current_stream(_CUPY, device, None))
        if "torch" in modules and modules["torch"].cuda.is_initialized():
            chosen.add(self.current_stream(_TORCH, device, None))
        chosen.discard(0)
        if len(chosen) > 1:
            raise ValueError("CuPy and PyTorch have different current streams; give `stream`")
        if chosen:
            return chosen.pop()
        # CuPy's stand-ins, which are not strict, keep to CuPy's stream.
        return array_streams[0] if array_streams and not libraries and self._strict else 0

    @staticmethod
    def stream_handle(stream: Any) -> int:
        for holder in (stream, getattr(stream, "ptr", None), getattr(stream, "cuda_stream", None)):
            if isinstance(holder, int):
                return holder
        if hasattr(stream, "__cuda_stream__"):
            return int(stream.__cuda_stream__()[1])
        raise TypeError(f"stream must be a CUDA stream or its handle, not {type(stream).__name__}")

    @staticmethod
    def order_before(stream: int, array_streams: list[int]) -> None:
        """The launch waits for the work that makes its arrays."""
        for other in _others(stream, array_streams):
            _driver.wait(stream, other)

    @staticmethod
    def order_after(stream: int, array_streams: list[int]) -> None:
        """Later work on the arrays waits for the launch."""
        for other in _others(stream, array_streams):
            _driver.wait(other, stream)


def _others(stream: int, streams: list[int]) -> set[int]:
    return {one or _LEGACY_STREAM for one in streams} - {stream or _LEGACY_STREAM}
