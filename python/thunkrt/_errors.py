"""The exceptions of the package."""


class Error(Exception):
    """The base of thunkrt's own exceptions."""


class Refused(Error, ValueError):
    """A program, an array or an option is wrong, missing or not supported."""


class Deleted(Refused, RuntimeError):
    """An array has been donated or deleted. JAX raises a RuntimeError for that."""


class OutOfResources(Error, MemoryError):
    """There is not enough memory, or a stated limit is passed."""


class DeviceError(Error, RuntimeError):
    """A kernel, a library or the device failed."""


class Stopped(Error):
    """A run was stopped, and has no results. The executor can run again."""


class Cancelled(Stopped):
    """It was stopped by cancel() or by Ctrl-C."""


class Timeout(Stopped, TimeoutError):
    """It passed its timeout."""


class Aborted(Stopped, RuntimeError):
    """An Assert was false, or a callback failed."""


def from_status(code: str, message: bytes) -> Error:
    """For the extension, which raises the result."""
    kinds: dict[str, type[Error]] = {
        "ABORTED": Aborted,
        "CANCELLED": Cancelled,
        "DEADLINE_EXCEEDED": Timeout,
        "RESOURCE_EXHAUSTED": OutOfResources,
        "INTERNAL": DeviceError,
        "UNKNOWN": DeviceError,
    }
    return kinds.get(code, Refused)(message.decode(errors="replace"))
