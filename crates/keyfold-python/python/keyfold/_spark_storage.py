"""Opens with pyarrow the files that Spark has listed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from keyfold._errors import Error, FileError

THROUGH_SPARK = "give `combine_per_key` a DataFrame of the files"
_PYARROW_SCHEMES = {"s3a": "s3", "s3n": "s3"}


def plain(uri: str) -> str:
    """A listed file as a user would write it: without URL escapes, and a local one as a path."""
    return unquote(urlsplit(uri).path if uri.startswith("file:") else uri)


def located(uri: str) -> tuple[Any, str]:
    """pyarrow's file system for a listed file, and the file's path there."""
    parts = urlsplit(uri)
    try:
        system, root = _file_system(parts.scheme, parts.netloc)
    except (OSError, pa.ArrowException) as error:
        raise FileError(f"pyarrow cannot reach {plain(uri)!r}: {error}; {THROUGH_SPARK}") from error
    return system, root.rstrip("/") + unquote(parts.path)


@cache
def _file_system(scheme: str, host: str) -> tuple[Any, str]:
    if scheme == "file":
        return fs.LocalFileSystem(use_mmap=True), ""
    system, root = fs.FileSystem.from_uri(f"{_PYARROW_SCHEMES.get(scheme, scheme)}://{host}/")
    return system, root


@contextmanager
def opened(uri: str, kind: str) -> Iterator[Any]:
    """Whatever pyarrow fails to read of this file becomes an error that names it."""
    system, place = located(uri)
    try:
        with system.open_input_file(place) as file:
            yield file
    except Error:
        raise
    except (OSError, pa.ArrowException) as error:
        raise FileError(
            f"cannot read {plain(uri)!r} as {kind} file: {error}; leave it out, or if only Spark "
            f"can read it, {THROUGH_SPARK}"
        ) from error
