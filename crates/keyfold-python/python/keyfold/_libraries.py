"""The optional libraries, and the oldest version of each that works."""

from __future__ import annotations

import re
import sys
from functools import lru_cache
from importlib import import_module
from typing import Any

from keyfold._errors import InputError

OLDEST = {"duckdb": "1.4", "numpy": "1.24", "pandas": "2.0", "polars": "1.34", "pyarrow": "18.0"}


def library(name: str, needed_for: str) -> Any:
    try:
        module = import_module(name)
    except ImportError as error:
        raise InputError(f"{needed_for} needs {name}; install it") from error
    check_version(name)
    return module


def check_version(name: str, oldest: str | None = None, subject: str = "keyfold") -> None:
    """Refuses a library that has been imported and is too old, for any use or for one."""
    version = getattr(sys.modules.get(name), "__version__", "")
    if (oldest := oldest or OLDEST.get(name)) and _is_before(version, oldest):
        raise InputError(
            f"{subject} needs {name} {oldest} or later, and this is {version}; upgrade it"
        )


@lru_cache
def _is_before(version: str, oldest: str) -> bool:
    """A build from source may have no version, or one that starts with 0.0, and is let through."""
    found, wanted = ([*map(int, re.findall(r"\d+", text)[:3])] for text in (version, oldest))
    return any(found[:2]) and found < wanted


@lru_cache
def classes_of(kind: type) -> tuple[tuple[str, str], ...]:
    """The library and the name of each class of a type, which tell it with nothing imported."""
    return tuple((c.__module__.split(".")[0].lstrip("_"), c.__name__) for c in kind.__mro__)
