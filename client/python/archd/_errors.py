"""An exception for each status of the library."""


class Error(Exception):
    """The base of all, and a failure within archd or a compiler."""


class InvalidError(Error, ValueError):
    """Wrong usage, unreadable input, or a launch past a limit."""


class CompileError(Error):
    """The compiler rejected the source. The message holds its log."""


class UnsupportedError(Error):
    """No toolkit suits this device, driver or request."""


class NotFoundError(Error, LookupError):
    """No such kernel or variable; or not cached, where compiling is ruled out."""


class UnavailableError(Error):
    """The daemon cannot be reached."""


class DeniedError(Error):
    """The daemon refuses the token."""


class LimitError(Error):
    """The request passes one of the daemon's limits."""


class DeadlineError(Error):
    """The time-out has passed."""


class NoDeviceError(Error):
    """There is no GPU, and no target was named."""


class DriverError(Error):
    """The CUDA driver failed."""


_BY_STATUS: dict[int, type[Error]] = {
    1: InvalidError,
    2: CompileError,
    3: UnsupportedError,
    4: NotFoundError,
    5: UnavailableError,
    6: DeniedError,
    7: LimitError,
    8: DeadlineError,
    9: NoDeviceError,
    10: DriverError,
}


def from_status(status: int, message: str) -> Error:
    return _BY_STATUS.get(status, Error)(message)
