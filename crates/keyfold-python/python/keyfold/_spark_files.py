"""Decides how the files at some paths are read: by pyarrow, by Spark's reader, or not at all."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from keyfold._errors import ArgumentError, ColumnError, FileError, InputError, UnsupportedTypeError
from keyfold._native import Source
from keyfold._pushdown import Filter, filter_for, for_pyarrow
from keyfold._question import Path, Question
from keyfold._spark_footers import Settings
from keyfold._spark_listing import File, Listing, column_named, spark_paths, typed_failures
from keyfold._spark_logs import refuse_unread_logs
from keyfold._spark_readers import ForeignParquetReader, IpcReader, ParquetReader, open_parquet
from keyfold._spark_scan import Reader, Scan, surveyed
from keyfold._spark_storage import opened, plain
from keyfold._spark_types import NO_COLUMNS, columns_read, from_spark, is_opaque

_IPC_MAGIC = b"ARROW1"
_NO_SPARK_TYPE = re.compile(
    r"(\[PARQUET_TYPE_|\[UNSUPPORTED_TIME_TYPE|\[DECIMAL_PRECISION_EXCEEDS"
    r"|Illegal Parquet type|Parquet type not ).*"
)
_log = logging.getLogger("keyfold")


def source_at(
    spark: SparkSession, paths: Path | Sequence[Path], question: Question, tasks: int
) -> Scan | DataFrame:
    """A scan by pyarrow, or Spark's own table where pyarrow might read other values."""
    given = spark_paths(paths)
    failure: Exception = ArgumentError(
        f"{given!r:.200} must lead to one or more Parquet or Arrow IPC files; Spark looks for "
        "Parquet only in subfolders such as year=2013, so reach others with a glob such as data/*"
    )
    try:
        listing = Listing(spark, given)
    except FileError as error:
        failure = error
    else:
        if (first := _first_file(listing)) and not _is_ipc(first):
            return _parquet(listing.with_folders_above(question.columns()), question, tasks)
    listing = Listing(spark, given, recursiveFileLookup="true")
    if (first := _first_file(listing)) and _is_ipc(first):
        return _ipc(listing, first, question, tasks)
    with ThreadPoolExecutor(1) as pool:
        refuse_unread_logs(listing.seen[:1], given, pool)
    raise failure


def _first_file(listing: Listing) -> str | None:
    """The first with any bytes, in the first path if that has one."""
    within = listing.paths[0].removeprefix("file://").rstrip("/") + "/"
    for uri in sorted(listing.seen, key=lambda uri: not f"{plain(uri)}/".startswith(within)):
        with opened(uri, "a Parquet or Arrow IPC") as file:
            if file.size():
                return uri
    return None


def _is_ipc(uri: str) -> bool:
    with opened(uri, "a Parquet or Arrow IPC") as file:
        return bool(file.read(len(_IPC_MAGIC)) == _IPC_MAGIC)


def _ipc(listing: Listing, first: str, question: Question, tasks: int) -> Scan:
    with opened(first, IpcReader.KIND) as file:
        stored = pa.ipc.open_file(file).schema
    schema = pa.schema(stored.field(name) for name in columns_read(question, stored.names))
    return _scan(listing, schema, IpcReader(schema), tasks)[0]


def _parquet(listing: Listing, question: Question, tasks: int) -> Scan | DataFrame:
    try:
        with typed_failures(listing.paths):
            table = listing.reader().parquet(*listing.paths)
            kinds = {column.name: column.dataType for column in table.schema}
    except FileError as error:
        if no_type := _NO_SPARK_TYPE.search(str(error.__cause__)):
            return _foreign_parquet(listing, question, tasks, no_type[0])
        # A survey names a table format or a damaged file better than Spark does.
        nothing = pa.schema([])
        _scan(listing, nothing, ParquetReader(nothing, Settings.of(listing.spark)), tasks)
        raise
    try:
        names = columns_read(question, list(kinds))
    except ColumnError as error:
        raise ColumnError(
            f"{error}; for a column that only some files have, set spark.sql.parquet.mergeSchema"
        ) from None
    schema = pa.schema((name, from_spark(name, kinds[name], question)) for name in names)
    in_folders = tuple(name for name in names if name in listing.partition_columns)
    wanted = filter_for(question, Source.of_schema(schema, schema.names))
    reader = ParquetReader(_stored(schema, listing), Settings.of(listing.spark), in_folders, wanted)
    scan, obstacles = _scan(listing, schema, reader, tasks, wanted)
    for obstacle, uri in obstacles.items():
        _try_sparks_reader(table, names, uri, obstacle)
    reasons = [f"in {plain(uri)!r}, {obstacle}" for obstacle, uri in obstacles.items()]
    reasons += [f"the partition column is named {name!r}" for name in filter(listing.hides, names)]
    reasons += [
        f"only Spark knows the type of {name!r}" for name in names if is_opaque(kinds[name])
    ]
    if not reasons:
        return scan
    _log.warning("keyfold reads these files through Spark, which is slower: %s", reasons[0])
    return table


def _try_sparks_reader(table: DataFrame, names: list[str], uri: str, obstacle: str) -> None:
    """Reads one row, so that a file which Spark cannot read either is refused on the driver."""
    path = re.sub(r"[][{}*?\\]", r"\\\g<0>", unquote(uri))
    try:
        with typed_failures([plain(uri)]):
            rows = table.sparkSession.read.schema(table.schema).parquet(path)
            row = rows.select(*map(column_named, names)).limit(1)
            row.write.format("noop").mode("overwrite").save()
    except FileError as error:
        raise InputError(f"{obstacle}; leave the file out or write it again. {error}") from error


def _foreign_parquet(listing: Listing, question: Question, tasks: int, spark_says: str) -> Scan:
    """Spark has no answer for these files, so the first one sets the types."""
    with opened(_first_file(listing) or listing.seen[0], ParquetReader.KIND) as file:
        stored = open_parquet(file).schema_arrow
    partitions = listing.partition_columns
    available = [*(name for name in stored.names if name not in partitions), *partitions]
    schema = pa.schema(
        (name, from_spark(name, partitions[name], question))
        if name in partitions
        else stored.field(name)
        for name in columns_read(question, available)
    )
    wanted = filter_for(question, Source.of_schema(schema, schema.names))
    reader = ForeignParquetReader(_stored(schema, listing), Settings.of(listing.spark), (), wanted)
    scan, obstacles = _scan(listing, schema, reader, tasks, wanted)
    reasons = [f"in {plain(uri)!r}, {obstacle}" for obstacle, uri in obstacles.items()]
    reasons += [
        f"a partition column is named {name!r}" for name in filter(listing.hides, schema.names)
    ]
    if reasons:
        raise UnsupportedTypeError(
            f"{reasons[0]}, and Spark cannot read the files either ({spark_says:.200}); write "
            "them again with types that Spark has"
        )
    return scan


def _stored(schema: pa.Schema, listing: Listing) -> pa.Schema:
    """The columns to read from the files. A folder's value wins over a file's own."""
    return pa.schema(column for column in schema if column.name not in listing.partition_columns)


def _in_partitions(files: list[File], schema: pa.Schema, wanted: Filter) -> list[File]:
    """The files whose folders may have rows that pass a filter."""
    types = {name: schema.field(name).type for file in files[:1] for name in file.partition_values}
    if (picks := for_pyarrow(pa, pc, wanted, types)) is None:
        return files
    values = {n: pa.array([file.partition_values[n] for file in files], types[n]) for n in types}
    places = "_" * (1 + max(map(len, types)))
    picked = pa.table({**values, places: range(len(files))}).filter(picks)
    return [files[place] for place in sorted(picked[places].to_pylist())]


def _scan(
    listing: Listing, schema: pa.Schema, reader: Reader, tasks: int, wanted: Filter = None
) -> tuple[Scan, dict[str, str]]:
    """Also gives each obstacle to that scan, with a file that has it."""
    files = _in_partitions(listing.files(schema.names), schema, wanted)
    surveys = surveyed(listing.spark, reader, [file.uri for file in files], listing.paths, tasks)
    obstacles = {
        survey.obstacle: file.uri
        for file, survey in zip(files, surveys, strict=True)
        if survey.obstacle
    }
    return Scan.of(schema or NO_COLUMNS, reader, files, surveys, tasks), obstacles
