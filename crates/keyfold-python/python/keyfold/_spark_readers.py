"""How a task reads a file. Each reader first surveys it, so that the driver can refuse in time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from keyfold._errors import InputError
from keyfold._pushdown import Filter, for_pyarrow
from keyfold._spark_footers import SPARK_VERSION_KEY, Footer, Settings, has_ambiguous_times
from keyfold._spark_storage import plain

_BATCH_ROWS = 1 << 17


@dataclass(frozen=True)
class Survey:
    size: int
    chunks: int = 0
    """The number of row groups or record batches, by which tasks share out the file."""
    obstacle: str | None = None
    """Why only Spark's reader can read the file, if that is so."""


@dataclass(frozen=True)
class IpcReader:
    KIND: ClassVar[str] = "an Arrow IPC"
    columns: pa.Schema

    def survey(self, uri: str, file: Any) -> Survey:
        ipc = pa.ipc.open_file(file)
        _require(self.columns, ipc.schema, uri)
        return Survey(file.size(), ipc.num_record_batches)

    def batches(self, uri: str, file: Any, chunks: range) -> Iterator[pa.RecordBatch]:
        ipc = pa.ipc.open_file(file)
        return (ipc.get_batch(chunk).select(self.columns.names) for chunk in chunks)


@dataclass(frozen=True)
class ParquetReader:
    """Gives columns in the types of Spark's table, and nulls for those that a file lacks."""

    KIND: ClassVar[str] = "a Parquet"
    columns: pa.Schema
    settings: Settings
    partition_columns: tuple[str, ...] = ()
    wanted: Filter = None

    def survey(self, uri: str, file: Any) -> Survey:
        try:
            parquet = open_parquet(file)
            footer = Footer(parquet, self.settings)
        except pa.ArrowNotImplementedError as error:
            return Survey(file.size(), obstacle=f"a column has a type that pyarrow lacks ({error})")
        obstacles = (
            f"column {column.name!r} {obstacle}"
            for column in self.columns
            if (obstacle := self._obstacle(uri, footer, column))
        )
        if not parquet.metadata.num_rows:
            return Survey(file.size())
        # Versions of Spark differ on whether the folder's value or the file's then wins.
        namesakes = (
            f"the partition column {name!r} is also stored, as {stored!r}"
            for name in self.partition_columns
            for stored in footer.schema.names
            if stored != name and stored.lower() == name.lower()
        )
        return Survey(file.size(), parquet.num_row_groups, next(chain(obstacles, namesakes), None))

    def _obstacle(self, uri: str, footer: Footer, column: pa.Field) -> str | None:
        return footer.obstacle(column)

    def _typed(self, values: pa.Array, column: pa.Field) -> pa.Array:
        return values.cast(column.type)

    def _promising(self, file: Any, stored: pa.Schema, chunks: range) -> Iterable[int]:
        """The row groups whose statistics leave room for a row that is wanted."""
        same = (field for field in stored if field.name in self.columns.names)
        types = {f.name: f.type for f in same if f.type == self.columns.field(f.name).type}
        if (picks := for_pyarrow(pa, pc, self.wanted, types)) is None:
            return chunks
        kept = ds.ParquetFileFormat().make_fragment(file).subset(picks).row_groups
        return [group.id for group in kept if group.id in chunks]

    def batches(self, uri: str, file: Any, chunks: range) -> Iterator[pa.RecordBatch]:
        parquet = open_parquet(file)
        footer = Footer(parquet, self.settings)
        stored = [name for name in self.columns.names if name in footer.schema.names]
        doubtful = [name for name in stored if "EXCEPTION" in footer.calendars(name)]
        # One row group at a time, as pyarrow may buffer all that it is asked for.
        numbers = self._promising(file, parquet.schema_arrow, chunks)
        groups = (
            parquet.iter_batches(_BATCH_ROWS, [n], stored, use_threads=False) for n in numbers
        )
        for read in chain.from_iterable(groups):
            batch = read.select([])
            for column in self.columns:
                values = read[column.name] if column.name in stored else None
                batch = batch.append_column(
                    column.name,
                    pa.nulls(len(read), column.type)
                    if values is None
                    else self._typed(values, column),
                )
            for name in doubtful:
                if has_ambiguous_times(batch[name]):
                    raise InputError(
                        f"column {name!r} of {plain(uri)!r} has a time so early that its calendar "
                        "matters, and the file names none; set datetimeRebaseModeInRead and "
                        "int96RebaseModeInRead, under spark.sql.parquet, to CORRECTED or LEGACY"
                    )
            yield batch


@dataclass(frozen=True)
class ForeignParquetReader(ParquetReader):
    """For files with a column that Spark has no type for, which are read as Arrow IPC files are."""

    def _obstacle(self, uri: str, footer: Footer, column: pa.Field) -> str | None:
        _require(pa.schema([column]), footer.schema, uri)
        if SPARK_VERSION_KEY in footer.marks:
            return "has the type that another Spark gave it"
        if kinds := footer.stored_as(column.name) & {"INT96", "INTERVAL", "UNDEFINED"}:
            return f"is stored as {min(kinds)}"
        if "LEGACY" in footer.calendars(column.name):
            return "is in the legacy calendar"
        return None

    def _typed(self, values: pa.Array, column: pa.Field) -> pa.Array:
        return values


def open_parquet(file: Any) -> Any:
    # Spark's own timestamps are INT96, whose nanoseconds would overflow after 2262.
    return pq.ParquetFile(file, coerce_int96_timestamp_unit="us")


def _require(columns: pa.Schema, stored: pa.Schema, uri: str) -> None:
    for name in columns.names:
        if (count := stored.names.count(name)) != 1:
            raise InputError(
                f"{plain(uri)!r} does not have the columns of the first file: it "
                f"{'repeats' if count else 'lacks'} {name!r}; leave it out or write it again"
            )
