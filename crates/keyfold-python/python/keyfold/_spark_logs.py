"""Refuses the files of a table whose log says which of them count, where that log is not read.

Such a folder also holds rows that were deleted, replaced or never committed.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from typing import Any

from pyarrow import fs

from keyfold._errors import InputError
from keyfold._spark_storage import located

_SINK_LOG = "_spark_metadata"
# Spark's name for each format, its log's folder, and part of a file's name in that folder, where
# the folder's own name is too common to tell.
_LOGS = [
    ("delta", "_delta_log", None),
    ("hudi", ".hoodie", None),
    ("iceberg", "metadata", ".metadata.json"),
    ("paimon", "manifest", "manifest-list-"),
]


def refuse_unread_logs(uris: Iterable[str], paths: Sequence[str], pool: Executor) -> None:
    """Looks in every folder above these files, since `paths` may lead into a table."""
    folders: dict[str, Any] = {}
    for system, place in map(located, uris):
        while (place := posixpath.dirname(place)).strip("/") and place not in folders:
            folders[place] = system
    list(pool.map(lambda folder: _check(folders[folder], folder, paths), folders))


def _check(system: Any, folder: str, paths: Sequence[str]) -> None:
    for name, log, mark in _LOGS:
        if _exists(system, f"{folder}/{log}", mark):
            raise InputError(
                f"{folder!r} is a table in the {name.title()} format, whose log says which rows "
                f'count; give `combine_per_key` the DataFrame of spark.read.format("{name}")'
            )
    # Spark reads a sink's log only when the sink's folder is the one path.
    names = [posixpath.basename(posixpath.normpath(path)) for path in paths]
    if names != [posixpath.basename(folder)] and _exists(system, f"{folder}/{_SINK_LOG}"):
        raise InputError(
            f"{folder!r} is a streaming sink, and only its {_SINK_LOG} says which files were "
            "committed; give that folder alone as `paths`, and pick rows with `where`"
        )


def _exists(system: Any, log: str, mark: str | None = None) -> bool:
    try:
        if system.get_file_info(log).type != fs.FileType.Directory:
            return False
        return mark is None or any(
            mark in info.base_name for info in system.get_file_info(fs.FileSelector(log))
        )
    except OSError:
        # The right to read a folder often stops short of the folders above it.
        return False
