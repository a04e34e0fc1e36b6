"""Asks Spark which files some paths mean, and for the values of their partition columns.

Spark's `binaryFile` source finds files as its Parquet source does, but has one row for each, and
does not open them.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from pyspark.sql import Column, DataFrameReader, SparkSession
from pyspark.sql import functions as f
from pyspark.sql import types as t

from keyfold._errors import ArgumentError, Error, FileError
from keyfold._question import Path
from keyfold._spark_storage import plain

_BINARY_FILE_COLUMNS = ("path", "modificationTime", "length", "content")
_ADVICE = {
    "PATH_NOT_FOUND": "a path is a glob, so put a backslash before any of []{}*? in a name",
    "No FileSystem for scheme": "give Spark a connector for it, and write s3:// as s3a://",
    "onflicting": "give the folder of one table, all of whose files lie under the same columns",
    "CANNOT_MERGE": "write the files again with one type for each column",
    "ooter": "leave out the files that are damaged or are not Parquet",
}


@dataclass(frozen=True)
class File:
    uri: str
    partition_values: dict[str, Any] = field(default_factory=dict)


def spark_paths(paths: Path | Sequence[Path]) -> list[str]:
    given = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    if not given or not all(isinstance(path, str | os.PathLike) and path for path in given):
        raise ArgumentError(f"`paths` must be one or more files or folders, not {paths!r:.200}")
    return [_spark_path(os.fspath(path)) for path in given]


def _spark_path(path: str) -> str:
    if path.startswith("file:///"):
        # `Path.as_uri` escapes characters, which Spark would take literally.
        return path if glob.glob(path.removeprefix("file://")) else unquote(path)
    # The JVM's working folder does not follow Python's.
    is_relative_here = not os.path.isabs(path) and glob.glob(path)
    return os.path.abspath(path) if is_relative_here else path


def column_named(name: str) -> Column:
    return f.col("`" + name.replace("`", "``") + "`")


@contextmanager
def typed_failures(paths: Sequence[str]) -> Iterator[None]:
    """Spark's exceptions share no base across Py4J and Connect, and hold a Java stack trace."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        text = str(error)
        lines = [line.strip(" \t:") for line in text.split("JVM stacktrace")[0].splitlines()]
        causes = re.findall(r"^Caused by: (.*)", text, re.MULTILINE)
        said = [line for line in lines if line and not line.startswith(("at ", "An error occ"))]
        reason = " ".join(dict.fromkeys([*said[:1], *causes[-1:]]))
        advice = [advice for sign, advice in _ADVICE.items() if sign in reason][:1]
        message = f"Spark cannot read {list(paths)!r:.200}: {reason:.1000}"
        raise FileError("; ".join([message, *advice])) from error


class Listing:
    """What Spark finds at `paths` under these options of its reader."""

    def __init__(self, spark: SparkSession, paths: list[str], **options: str) -> None:
        self.spark, self.paths, self.options = spark, paths, options
        with typed_failures(paths):
            self._rows = self.reader().format("binaryFile").load(paths)
            self.seen = sorted(self._rows.inputFiles())
            """The files that Spark has seen, once each. A scan may skip some, or repeat some."""
            self.partition_columns = {
                each.name: each.dataType
                for each in self._rows.schema.fields[len(_BINARY_FILE_COLUMNS) :]
            }

    def reader(self) -> DataFrameReader:
        return self.spark.read.options(**self.options)

    def hides(self, name: str) -> bool:
        """Whether a partition column of this name would pass for one of `binaryFile`'s own."""
        return name.lower() in map(str.lower, _BINARY_FILE_COLUMNS) and any(
            f"/{name.lower()}=" in uri.lower() for uri in self.seen
        )

    def with_folders_above(self, names: list[str]) -> Listing:
        """Spark makes columns only of the folders below a path, unless it has a `basePath`."""
        used = [name for name in names if name not in self.partition_columns]
        above = re.match(r"(.*?)(/[^/]+=[^/]*)+(/[^/=]*)?/?$", self.paths[0])
        if above is None or not any(f"/{name}=" in above[0][len(above[1]) :] for name in used):
            return self
        return Listing(self.spark, self.paths, basePath=above[1])

    def files(self, names: list[str]) -> list[File]:
        """The files that a scan reads, with their values in the partition columns among `names`."""
        if (uris := self._evident_files()) is not None:
            return [File(uri) for uri in uris]
        used = [name for name in names if name in self.partition_columns]
        # `collect` would give an instant as a local time, which may be ambiguous.
        values = [
            f.unix_micros(column_named(name))
            if isinstance(self.partition_columns[name], t.TimestampType)
            else column_named(name)
            for name in used
        ]
        with typed_failures(self.paths):
            rows = self._rows.select(f.col("_metadata.file_path"), *values).collect()
        files = [File(uri, dict(zip(used, own, strict=True))) for uri, *own in rows]
        return sorted(files, key=lambda file: file.uri)

    def _evident_files(self) -> list[str] | None:
        """Saves a job where no partitions, summary files or overlapping paths are in play."""
        if self.partition_columns or any(map(self.hides, _BINARY_FILE_COLUMNS)):
            return None
        if any(uri.rpartition("/")[2].startswith("_") for uri in self.seen):
            return None
        if len(self.paths) == 1 and "{" not in self.paths[0]:
            return self.seen
        return self.seen if sorted(self.paths) == sorted(map(plain, self.seen)) else None
