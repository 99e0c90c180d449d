"""The exceptions. Each derives from `Error`, and from the builtin that names the same fault."""


class Error(Exception):
    """Anything that stops a join."""


class UsageError(Error, ValueError):
    """An unknown column or option, keys that cannot compare, or an input that is used up."""


class ArgumentTypeError(Error, TypeError):
    """An input or option of a type that runjoin does not take."""


class DataError(Error, ValueError):
    """An input is invalid, or failed while it was read."""


class GuardError(Error, ValueError):
    """`validate`, `min_match` or `max_rows` does not hold. No row has been given."""


class InternalError(Error, RuntimeError):
    """A bug in runjoin, rather than a fault in what it was given."""


class MemoryLimitError(Error, MemoryError):
    """Something that cannot be cut into pieces is too large for the memory limit."""


class FileError(Error, OSError):
    """The operating system refused a read or a write."""


class MissingFileError(FileError, FileNotFoundError):
    """An input, or the output's folder, does not exist."""


class ExistingFileError(FileError, FileExistsError):
    """The output exists, and `overwrite` was not given."""


class FilePermissionError(FileError, PermissionError):
    """A file or folder may not be read or written."""
