"""The package's exceptions. Each message names the cause and, where there is one, the way out."""


class Error(Exception):
    """The base of every exception that keyfold raises."""


class ColumnError(Error, ValueError):
    """A column is unknown, or one name stands for two."""

    _missing: tuple[str, str] | None = None
    """The name of an unknown column, and whether the "input" or the "answer" lacks it."""


class UnsupportedTypeError(Error, TypeError):
    """A column's type cannot serve where it is used."""


class ArgumentError(Error, ValueError):
    """An argument is of the wrong type, or past a limit."""


class InputError(Error, ValueError):
    """The input cannot be read, differs from its schema, or has a row that is not allowed."""


class SumOverflowError(Error, OverflowError):
    """A group's true total does not fit the type of the answer."""


class StateError(Error, ValueError):
    """Saved state is damaged, from a newer release, or for another question."""


class MemoryLimitError(Error, MemoryError):
    """The state of a single key is larger than the memory limit."""


class FileError(Error, OSError):
    """A state file or a spill file could not be read or written."""
