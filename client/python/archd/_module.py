"""Images, and the modules and kernels that are loaded from them."""

from __future__ import annotations

from collections.abc import Sequence

from archd import _native
from archd._arguments import Binder
from archd._kernel_info import KernelInfo

Dim = int | Sequence[int]


class Image:
    """Compiled code and what is known of it. It needs no GPU; `bytes(image)` is a fatbin."""

    __slots__ = ("_count", "_handle", "arch", "compiler", "fallback", "log", "origin", "toolkit")

    def __init__(self, handle: object) -> None:
        self._handle = handle
        (
            self.arch,
            self.origin,
            self.compiler,
            self.toolkit,
            self.log,
            self.fallback,
            self._count,
        ) = _native.image_facts(handle)

    def __bytes__(self) -> bytes:
        return _native.image_bytes(self._handle)

    def __repr__(self) -> str:
        return f"<archd.Image for {self.arch} by {self.compiler} {self.toolkit}, {self.origin}>"

    @property
    def kernels(self) -> list[KernelInfo]:
        return [KernelInfo(*_native.image_kernel(self._handle, i)) for i in range(self._count)]

    def kernel(self, name: str) -> KernelInfo:
        return KernelInfo(*_native.image_kernel(self._handle, name))

    def check_launch(
        self, name: str, grid: Dim, block: Dim, shared_bytes: int = 0, cluster: Dim | None = None
    ) -> str:
        """Empty if the launch breaks no limit; otherwise says which, and by how much."""
        return _native.check_launch(self._handle, name, grid, block, shared_bytes, cluster)

    def load(self) -> Module:
        return Module(self._handle)


class Module:
    """An image in the driver. It suits every device of the capability that it was fetched for."""

    __slots__ = ("_handle", "_image")

    def __init__(self, image: object) -> None:
        self._image = image
        self._handle = _native.load(image)

    @property
    def image(self) -> Image:
        return Image(self._image)

    @property
    def handle(self) -> int:
        """The CUlibrary."""
        return _native.module_handle(self._handle)

    def kernel(self, name: str, *, strict: bool = True) -> Kernel:
        """By its name in the source or the request, its signature or its symbol.

        Without `strict`, it takes arrays of any element type, layout and device.
        """
        return Kernel(_native.kernel(self._handle, name), strict)

    def variable(self, name: str) -> tuple[int, int]:
        """The address and size of a __device__, __constant__ or __managed__ variable."""
        return _native.variable(self._handle, name)


class Kernel:
    """Call it to launch it."""

    __slots__ = ("_bound", "_handle", "_strict")

    def __init__(self, handle: object, strict: bool) -> None:
        self._handle = handle
        self._strict = strict
        self._bound: object = None

    def __call__(
        self,
        grid: Dim,
        block: Dim,
        args: Sequence[object] = (),
        *,
        shared_bytes: int = 0,
        stream: object = None,
        cluster: Dim | None = None,
        cooperative: bool = False,
        dependent: bool = False,
    ) -> None:
        """Launches on `stream`, or on the current one of the library that the arrays belong to."""
        bound = self._bound or self._bind()
        _native.launch(
            bound, grid, block, args, shared_bytes, stream, cluster, cooperative, dependent
        )

    def _bind(self) -> object:
        binder = Binder(self.info, self._strict)
        self._bound = _native.bind(self._handle, binder, binder.kinds)
        return self._bound

    @property
    def info(self) -> KernelInfo:
        return KernelInfo(*_native.kernel_facts(self._handle))

    @property
    def ptr(self) -> int:
        """The CUfunction in the current context."""
        return _native.function(self._handle)

    def best_launch(self, shared_bytes: int = 0) -> tuple[int, int]:
        """The smallest grid that fills the device, and the block with the best occupancy."""
        return _native.best_launch(self._handle, shared_bytes)
