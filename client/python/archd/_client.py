"""Requests, and the calls that turn them into images and modules."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypedDict, Unpack

from archd import _native
from archd._errors import DeniedError, Error, UnavailableError
from archd._module import Image, Module

Path = str | os.PathLike[str]


class Request(NamedTuple):
    """One module. The members are those of the C++ library's Request."""

    file: Path | None = None
    source: str | None = None
    name: str | None = None
    headers: Mapping[str, str] | None = None
    options: Sequence[Path] = ()
    kernels: Sequence[str] = ()
    link: Sequence[Path] = ()
    compiler: str | None = None
    toolkit: str | None = None
    needs: str | None = None
    virtual_arch: str | None = None
    target: str | None = None
    driver: str | None = None


class Fields(TypedDict, total=False):
    source: str
    name: str
    headers: Mapping[str, str]
    options: Sequence[Path]
    kernels: Sequence[str]
    link: Sequence[Path]
    compiler: str
    toolkit: str
    needs: str
    virtual_arch: str
    target: str
    driver: str


class Variant(NamedTuple):
    """One result of a sweep. Either `image` or `error` is None."""

    number: int
    macros: Mapping[str, object]
    image: Image | None
    error: Error | None


class Batch:
    """Requests on their way, each to its own result or error. Dropping it cancels the rest."""

    def __init__(self, handle: object, size: int) -> None:
        self._handle = handle
        self._size = size

    def __len__(self) -> int:
        return self._size

    def ready(self, index: int = 0) -> bool:
        return _native.ready(self._handle, index)

    def fetch(self, index: int = 0) -> Image:
        return Image(_native.fetch(self._handle, index))

    def load(self, index: int = 0) -> Module:
        return Module(_native.fetch(self._handle, index))

    def as_finished(self) -> Iterator[int]:
        """The requests' indices, as they finish."""
        return (_native.finished(self._handle, place) for place in range(self._size))


def _define(name: str, value: object) -> str:
    text = str(int(value) if isinstance(value, bool) else value).replace(",", "\\,")
    return f"-D{name}" if value is None else f"-D{name}={text}"


class Client:
    """Settings win over the environment: `Client(server="build:7433")`. It contacts nobody."""

    def __init__(self, **settings: Path | int) -> None:
        self._settings = {name: str(value) for name, value in settings.items()}
        self._handle = _native.client(self._settings)

    def __reduce__(self) -> tuple[Callable[[], Client], tuple[()]]:
        return functools.partial(Client, **self._settings), ()

    def start(
        self,
        requests: Iterable[Request | Path],
        *,
        device: int | None = None,
        cache_only: bool = False,
        timeout: float | None = None,
    ) -> Batch:
        """Does not wait for the daemon. `device` defaults to the current one."""
        if isinstance(requests, (str, Request)):
            raise TypeError("give a list of requests, not one")
        listed = [one if isinstance(one, Request) else Request(one) for one in requests]
        millis = None if timeout is None else int(timeout * 1000)
        return Batch(_native.start(self._handle, listed, device, cache_only, millis), len(listed))

    def fetch(self, file: Path | None = None, **fields: Unpack[Fields]) -> Image:
        """With `target`, this needs no GPU."""
        return self.start([Request(file, **fields)]).fetch()

    def load(self, file: Path | None = None, **fields: Unpack[Fields]) -> Module:
        """For the current device."""
        return self.start([Request(file, **fields)]).load()

    def load_all(self, requests: Iterable[Request | Path]) -> list[Module]:
        """One exchange, in which misses compile in parallel. Raises the first error."""
        batch = self.start(requests)
        return [batch.load(index) for index in range(len(batch))]

    def sweep(
        self, request: Request | Path, macros: Iterable[Mapping[str, object]]
    ) -> Iterator[Variant]:
        """Compiles one source with each set of macros, and yields the results as they finish.

        It raises only if the daemon cannot be reached, or refuses the token.
        """
        base = request if isinstance(request, Request) else Request(request)
        if isinstance(base.options, str):
            raise TypeError("options must be a list of texts, not one text")
        sets = [dict(one) for one in macros]
        batch = self.start(
            base._replace(options=[*base.options, *(_define(*item) for item in one.items())])
            for one in sets
        )

        def result(index: int) -> Variant:
            try:
                return Variant(index, sets[index], batch.fetch(index), None)
            except (UnavailableError, DeniedError):
                raise
            except Error as error:
                return Variant(index, sets[index], None, error)

        return map(result, batch.as_finished())


def fetch(file: Path | None = None, **fields: Unpack[Fields]) -> Image:
    """`Client.fetch`, with the environment's settings."""
    return Client().fetch(file, **fields)


def load(file: Path | None = None, **fields: Unpack[Fields]) -> Module:
    """`Client.load`, with the environment's settings."""
    return Client().load(file, **fields)


def load_all(requests: Iterable[Request | Path]) -> list[Module]:
    """`Client.load_all`, with the environment's settings."""
    return Client().load_all(requests)


def sweep(request: Request | Path, macros: Iterable[Mapping[str, object]]) -> Iterator[Variant]:
    """`Client.sweep`, with the environment's settings."""
    return Client().sweep(request, macros)
