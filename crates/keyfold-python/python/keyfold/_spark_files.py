"""Files that Spark's executors read themselves, in parts that tasks share out."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs

from keyfold._errors import ArgumentError, FileError, InputError
from keyfold._question import Path

_BATCH_ROWS = 1 << 17
# With this many files for each task, their footers need not be read to share the work evenly.
_FILES_A_TASK = 8


@dataclass(frozen=True)
class Part:
    """A file, or one row group of it."""

    system: Any
    path: str
    is_parquet: bool
    constants: dict[str, Any] = field(default_factory=dict)
    """The Hive partition columns in its path."""
    row_groups: list[int] | None = None

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with self.system.open_input_file(self.path) as file:
                # Spark's own timestamps are INT96, whose nanoseconds would overflow after 2262.
                yield (
                    pq.ParquetFile(file, coerce_int96_timestamp_unit="us")
                    if self.is_parquet
                    else pa.ipc.open_file(file)
                )
        except (OSError, pa.ArrowInvalid) as error:
            kind = "a Parquet" if self.is_parquet else "an Arrow IPC"
            raise FileError(f"cannot read {self.path!r} as {kind} file: {error}") from error

    def _stored_schema(self, file: Any) -> pa.Schema:
        if not self.is_parquet:
            return file.schema
        instants = {leaf.path for leaf in file.schema if leaf.physical_type == "INT96"}
        in_utc = pa.timestamp("us", "UTC")
        return pa.schema(
            each.with_type(in_utc) if each.name in instants else each for each in file.schema_arrow
        )

    def schema(self) -> pa.Schema:
        with self._opened() as file:
            stored = self._stored_schema(file)
        more = [pa.field(name, value.type) for name, value in self.constants.items()]
        return pa.schema([*stored, *(each for each in more if each.name not in stored.names)])

    def split(self) -> list[Part]:
        with self._opened() as file:
            return [replace(self, row_groups=[group]) for group in range(file.num_row_groups)]

    def batches(self, names: list[str], first: str) -> Iterator[pa.RecordBatch]:
        """Of these columns alone, which the file at `first` has."""
        with self._opened() as file:
            stored = self._stored_schema(file)
            if missing := set(names) - set(stored.names) - self.constants.keys():
                raise InputError(
                    f"{self.path!r} does not have the columns of {first!r}: "
                    f"it lacks {min(missing)!r}"
                )
            read = pa.schema(stored.field(name) for name in names if name in stored.names)
            if self.is_parquet:
                batches = file.iter_batches(
                    _BATCH_ROWS, self.row_groups, read.names, use_threads=False
                )
            else:
                batches = map(file.get_batch, range(file.num_record_batches))
            for batch in batches:
                columns = {
                    each.name: batch[each.name].view(each.type)
                    if pa.types.is_timestamp(each.type)
                    else batch[each.name]
                    for each in read
                }
                for name in set(names) - set(read.names):
                    columns[name] = pa.repeat(self.constants[name], len(batch))
                yield pa.record_batch(columns)


def _files_at(path: Path) -> Iterator[tuple[Any, str]]:
    """A file, or those under a folder but for the hidden ones and markers such as _SUCCESS."""
    text = os.fspath(path)
    system, place = (
        fs.FileSystem.from_uri(text)
        if "://" in text
        else (fs.LocalFileSystem(use_mmap=True), os.path.abspath(text))
    )
    if system.get_file_info(place).type != fs.FileType.Directory:
        yield system, place
        return
    for info in sorted(
        system.get_file_info(fs.FileSelector(place, recursive=True)), key=lambda info: info.path
    ):
        if info.is_file and not any(
            name[:1] in ("_", ".") for name in info.path[len(place) :].split("/")
        ):
            yield system, info.path


def parts_of(paths: Path | Sequence[Path], tasks: int) -> tuple[list[Part], pa.Schema]:
    """The first file sets their format and their schema."""
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    try:
        files = [file for path in given for file in _files_at(path)]
        if not files:
            raise ArgumentError("`paths` must lead to one or more Parquet or Arrow IPC files")
        with files[0][0].open_input_file(files[0][1]) as first:
            is_parquet = first.read(4) == b"PAR1"
        constants = _hive_columns(files) if is_parquet else [{}] * len(files)
    except (OSError, pa.ArrowInvalid) as error:
        raise FileError(f"cannot read {given!r:.200}: {error}") from error
    parts = [Part(*file, is_parquet, own) for file, own in zip(files, constants, strict=True)]
    schema = parts[0].schema()
    if is_parquet and len(parts) < _FILES_A_TASK * tasks:
        parts = [group for part in parts for group in part.split()]
    return parts, schema


def _hive_columns(files: list[tuple[Any, str]]) -> list[dict[str, Any]]:
    """pyarrow infers their types from all of the paths together."""
    paths = [path for _, path in files]
    if not any("=" in path for path in paths):
        return [{}] * len(paths)
    found = ds.dataset(paths, filesystem=files[0][0], format="parquet", partitioning="hive")
    values = [ds.get_partition_keys(each.partition_expression) for each in found.get_fragments()]
    names = {name for own in values for name in own}
    fields = [each for each in found.schema if each.name in names]
    return [
        {each.name: pa.scalar(own.get(each.name), each.type) for each in fields} for own in values
    ]
