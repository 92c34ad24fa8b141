"""The error that rejects an input file."""

import textwrap
from typing import Self


class DecodeError(ValueError):
    """A file yields no frame. The message, one short line, becomes the sample's ``note``.

    ``status`` is ``missing``, ``empty``, ``undecodable``, ``too-large`` or ``invalid-box``.
    """

    def __init__(self, message: str, status: str = "undecodable") -> None:
        super().__init__(textwrap.shorten(message, 100, placeholder="..."))
        self.status = status


class ReadError(DecodeError):
    """The operating system failed to read a file. That may be transient, so it is never cached."""

    #: The start of the message, which identifies this error in a sample's ``note``.
    PREFIX = "an I/O error"

    @classmethod
    def from_os_error(cls, error: OSError, description: str = "the file") -> Self:
        return cls(f"{cls.PREFIX} in {description}: {error.strerror or error}")


def find_os_error(error: BaseException) -> OSError | None:
    """Return the failed system call behind ``error``. Pillow's own OSErrors have no ``errno``."""
    cause = error.__cause__ or error
    return cause if isinstance(cause, OSError) and cause.errno else None
