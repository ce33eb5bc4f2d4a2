"""The exceptions that stand for the C library's statuses."""


class KilnError(Exception):
    """The base of every error that the library reports."""


class ArgumentError(KilnError, ValueError):
    """A bad value or option."""


class ShapeError(ArgumentError):
    """Shapes or lengths that do not fit."""


class FormatError(ArgumentError):
    """A damaged file, key, ciphertext or point."""


class DTypeError(KilnError, TypeError):
    """The wrong element type."""


class OutOfMemoryError(KilnError, MemoryError):
    """More than the session's limit or the device's."""


class UnavailableError(KilnError, RuntimeError):
    """A back end or randomness is missing, or a strict session has no kernel."""


class UnsupportedError(KilnError, NotImplementedError):
    """Something that this kind of model cannot do."""


class DeviceError(KilnError, RuntimeError):
    """A GPU was lost, or did not compile a kernel."""


class FileError(KilnError, OSError):
    """A file could not be opened or written."""


class VerificationError(KilnError):
    """A signature or proof does not verify."""


class ForkError(KilnError, RuntimeError):
    """The process is a child of the one that loaded the library."""
