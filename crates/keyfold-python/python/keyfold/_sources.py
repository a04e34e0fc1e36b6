"""Opens each kind of input, and asks it only for the columns that a question reads.

A library is known by its classes' names, so none is imported unless the caller has used it.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from functools import lru_cache
from os import PathLike
from typing import Any

from keyfold import (
    _from_arrow,
    _from_columns,
    _from_datafusion,
    _from_duckdb,
    _from_pandas,
    _from_polars,
)
from keyfold._dicts import Dicts
from keyfold._errors import InputError
from keyfold._libraries import check_version, classes_of
from keyfold._native import Source
from keyfold._reading import Reading

_Reader = Callable[[Any, Reading], Iterator[Source]]

_READERS: dict[tuple[str, str], _Reader] = {
    ("pyarrow", "Table"): _from_arrow.table,
    ("pyarrow", "RecordBatch"): _from_arrow.batch,
    ("pyarrow", "RecordBatchReader"): _from_arrow.reader,
    ("pyarrow", "Dataset"): _from_arrow.dataset,
    ("pyarrow", "Scanner"): _from_arrow.scanner,
    ("datafusion", "DataFrame"): _from_datafusion.frame,
    ("duckdb", "DuckDBPyRelation"): _from_duckdb.relation,
    ("pandas", "DataFrame"): _from_pandas.frame,
    ("pandas", "Series"): _from_pandas.series,
    ("polars", "DataFrame"): _from_polars.frame,
    ("polars", "LazyFrame"): _from_polars.lazy_frame,
}
_SCHEMA_READERS: dict[tuple[str, str], _Reader] = {
    ("pyarrow", "Schema"): _from_arrow.schema,
    ("polars", "Schema"): _from_polars.schema,
}

# Elsewhere a Table or a DataFrame is often a query, whose rows may not fit in memory.
_IN_MEMORY = {
    ("arro3", "ChunkedArray"),
    ("arro3", "Table"),
    ("pandas", "DataFrame"),
    ("polars", "DataFrame"),
    ("pyarrow", "ChunkedArray"),
    ("pyarrow", "Table"),
}


@lru_cache
def _known_class(kind: type) -> tuple[str, str]:
    known = _READERS.keys() | _SCHEMA_READERS.keys() | _IN_MEMORY
    return next((name for name in classes_of(kind) if name in known), ("", ""))


def _class_of(data: object) -> tuple[str, str]:
    kind: type = type(data)
    return _known_class(kind)


def _is_table(data: object) -> bool:
    speaks_arrow = hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")
    return speaks_arrow or _class_of(data) in _READERS


def holds_dicts(data: object) -> bool:
    return isinstance(data, list | tuple) and (not data or isinstance(data[0], Mapping))


def is_whole(data: object) -> bool:
    """Whether all of it is in memory."""
    if isinstance(data, list | tuple):
        return holds_dicts(data) or all(is_whole(part) for part in data if _is_table(part))
    return (
        _class_of(data) in _IN_MEMORY
        or hasattr(data, "__arrow_c_array__")
        or isinstance(data, Mapping)
    )


def sources(data: Any, reading: Reading, dicts: Dicts) -> Generator[Source, None, None]:
    """The input in parts, of which the first has its schema. Closing it ends any open query."""
    known = _class_of(data)
    if known in _READERS:
        check_version(known[0])
        yield from _READERS[known](data, reading)
    elif _is_table(data):
        yield Source(data, reading.used)
    elif isinstance(data, Mapping):
        yield _from_columns.source(data, reading)
    elif holds_dicts(data):
        yield dicts.source(data, reading.used)
    elif isinstance(data, Iterable) and not isinstance(data, str | bytes):
        for part in data:
            yield from sources(_checked_part(part, data), reading, dicts)
    elif isinstance(data, str | PathLike):
        raise InputError(
            "keyfold reads no files; open it with a reader such as polars.scan_parquet(path) or "
            "pyarrow.dataset.dataset(path), and pass that"
        )
    else:
        raise InputError(
            f"cannot read {type(data).__name__}; pass a table or frame of pyarrow, Polars, pandas "
            "or DuckDB, a dict of columns, a list of dicts, or an iterable of tables"
        )


def declared_names(data: Any) -> list[str]:
    """The columns of a schema or a table, where they can be told. Dicts declare none."""
    return [] if holds_dicts(data) else column_names(data) or []


def column_names(data: Any) -> list[str] | None:
    """The column names of a schema, or of input that tells them without being read."""
    if _class_of(data) == ("datafusion", "DataFrame"):
        return column_names(data.schema())
    if _class_of(data) == ("polars", "LazyFrame"):
        return list(data.collect_schema().names())
    if hasattr(data, "__arrow_c_schema__"):
        # A source that lacks a column lists all that it has.
        return Source.of_schema(data, ["\0"]).null_columns()
    if holds_dicts(data):
        return list(dict.fromkeys(name for row in data for name in row))
    if isinstance(data, list | tuple):
        return column_names(data[0])
    if hasattr(getattr(data, "schema", None), "__arrow_c_schema__"):
        return column_names(data.schema)
    if isinstance(data, Mapping) or isinstance(getattr(data, "columns", None), Iterable):
        return [str(name) for name in getattr(data, "columns", data)]
    return None


def schema_source(schema: object, reading: Reading, dicts: Dicts) -> Source:
    """Opens a schema, or input that stands for its own."""
    known = _class_of(schema)
    check_version(known[0])
    if known in _SCHEMA_READERS:
        return next(_SCHEMA_READERS[known](schema, reading))
    if hasattr(schema, "__arrow_c_schema__"):
        return Source.of_schema(schema, reading.used)
    if not (_is_table(schema) or (holds_dicts(schema) and schema)):
        raise InputError(
            f"`schema` is {type(schema).__name__}; give an Arrow schema such as "
            'pa.schema({"x": pa.int64()}), a table or frame, or none'
        )
    return next(sources(schema, reading, dicts))


def _checked_part(part: object, whole: object) -> object:
    if _is_table(part):
        return part
    raise InputError(
        f"this {type(whole).__name__} holds {type(part).__name__}; it must hold tables, batches or "
        "frames, or be a list of dicts"
    )
