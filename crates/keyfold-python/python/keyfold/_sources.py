"""Opens each kind of input, and asks it only for the columns that a question reads.

A library is known by its classes' names, so none is imported unless the caller has used it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from os import PathLike
from types import SimpleNamespace
from typing import Any

from keyfold._dicts import Dicts, array_of, library
from keyfold._errors import InputError
from keyfold._native import Source

_Sources = Iterator[Source]
_Reader = Callable[[Any, list[str]], _Sources]


@lru_cache
def _kinds(kind: type) -> list[tuple[str, str]]:
    """The library and the name of each class of a type."""
    return [(c.__module__.split(".")[0].lstrip("_"), c.__name__) for c in kind.__mro__]


def _reader_of(data: object) -> _Reader | None:
    kind: type = type(data)
    return next((_READERS[name] for name in _kinds(kind) if name in _READERS), None)


def _is_table(data: object) -> bool:
    speaks_arrow = hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")
    return speaks_arrow or _reader_of(data) is not None


def _holds_dicts(data: object) -> bool:
    return isinstance(data, list | tuple) and (not data or isinstance(data[0], Mapping))


def is_whole(data: object) -> bool:
    """Whether all of it is in memory."""
    if isinstance(data, list | tuple):
        return _holds_dicts(data) or all(is_whole(part) for part in data if _is_table(part))
    kind: type = type(data)
    return (
        hasattr(data, "__arrow_c_array__")
        or isinstance(data, Mapping)
        or any(name in ("Table", "DataFrame", "ChunkedArray") for _, name in _kinds(kind))
    )


def sources(data: Any, used: list[str], dicts: Dicts) -> _Sources:
    """The input in parts, of which the first has its schema."""
    reader = _reader_of(data)
    if reader is not None:
        yield from reader(data, used)
    elif _is_table(data):
        yield Source(data, used)
    elif isinstance(data, Mapping):
        yield _columns(data, used)
    elif _holds_dicts(data):
        yield dicts.source(data)
        return
    elif isinstance(data, Iterable) and not isinstance(data, str | bytes):
        for part in data:
            yield from sources(_checked_part(part, data), used, dicts)
        return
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
    dicts.absent.clear()


def column_names(data: Any) -> list[str]:
    """Those of a schema, or of input that tells them without being read."""
    if hasattr(data, "collect_schema"):
        return list(data.collect_schema().names())
    if hasattr(data, "__arrow_c_schema__"):
        # A source that lacks a column lists all that it has.
        return Source.of_schema(data, ["\0"]).null_columns()
    if _holds_dicts(data):
        return list(dict.fromkeys(name for row in data for name in row))
    if isinstance(data, list | tuple) or hasattr(getattr(data, "schema", None), "names"):
        return column_names(data[0] if isinstance(data, list | tuple) else data.schema)
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        return [str(name) for name in getattr(data, "columns", data)]
    raise InputError("`keep_dropped` needs all the columns' names beforehand; declare a schema")


def schema_source(table: object, used: list[str]) -> Source:
    """Opens what stands for its own schema."""
    if not (_is_table(table) or (table and _holds_dicts(table))):
        raise InputError(
            f"`schema` is {type(table).__name__}; give an Arrow schema such as "
            'pa.schema({"x": pa.int64()}), a table or frame, or none'
        )
    return next(sources(table, used, Dicts(used)))


def _checked_part(part: object, whole: object) -> object:
    if _is_table(part):
        return part
    raise InputError(
        f"this {type(whole).__name__} holds {type(part).__name__}; it must hold tables, batches or "
        "frames, or be a list of dicts"
    )


def _selected(
    names: list[str], used: list[str], select: Callable[[list[int]], object], rows: int = 0
) -> Source:
    """`select` gives the columns at some places. Without them a source has only names or rows."""
    if not set(used) <= set(names):
        return Source.of_nulls(names, 0)
    places = [place for place, name in enumerate(names) if name in used]
    return Source(select(places), used) if places else Source.of_nulls([], rows)


def _columns(columns: Mapping[str, Any], used: list[str]) -> Source:
    names = [str(name) for name in columns]
    values = list(columns.values())
    for name, column in zip(names, values, strict=True):
        if name in (used or names[:1]) and (
            isinstance(column, str | bytes | Mapping) or not hasattr(column, "__len__")
        ):
            raise InputError(
                f"{name!r} is not a column; make it a list, or put one row's dict in a list"
            )

    def column_of(pa: Any, place: int) -> Any:
        column = values[place]
        if isinstance(column, pa.Array | pa.ChunkedArray):
            return column
        if hasattr(column, "__arrow_c_stream__") and not hasattr(column, "iloc"):
            return pa.chunked_array(column)
        return _converted(pa, names[place], column)

    def select(places: list[int]) -> object:
        pa = library("pyarrow", "a dict of columns")
        try:
            return pa.table({names[place]: column_of(pa, place) for place in places})
        except pa.ArrowException as error:
            raise InputError(f"cannot read the dict as a table: {error}") from error

    return _selected(names, used, select, len(values[0]) if values and not used else 0)


def _converted(pa: Any, name: str, column: Any) -> Any:
    """A column of numpy or pandas, or a list. Only objects can change on the way."""
    if str(getattr(column, "dtype", "object")) == "object":
        return array_of(name, column)
    try:
        return pa.array(column)
    except pa.ArrowException as error:
        raise InputError(f"cannot read the values of {name!r}: {error}") from error


def _table(table: Any, used: list[str]) -> _Sources:
    yield _selected(table.schema.names, used, table.select, table.num_rows)


def _batch(batch: Any, used: list[str]) -> _Sources:
    """As an array, since pyarrow takes several times as long to make a stream of it."""
    if batch.num_columns > len(used):
        yield from _table(batch, used)
    else:
        yield Source(SimpleNamespace(__arrow_c_array__=batch.__arrow_c_array__), used)


def _reader(reader: Any, used: list[str]) -> _Sources:
    """The C interface would turn an exception from a generator behind the reader into text."""
    yield Source.of_schema(reader.schema, used)
    for batch in reader:
        yield Source(batch, used)


def _dataset(dataset: Any, used: list[str]) -> _Sources:
    if not used:
        yield Source.of_nulls([], dataset.count_rows())
        return
    # By default it reads several files ahead, and holds each one's bytes whole.
    options = {"batch_readahead": 4, "fragment_readahead": 1}
    yield _selected(
        dataset.schema.names, used, lambda _: dataset.scanner(used, **options).to_reader()
    )


def _scanner(scanner: Any, used: list[str]) -> _Sources:
    yield Source(scanner.to_reader(), used)


def _relation(relation: Any, used: list[str]) -> _Sources:
    if not used:
        yield Source.of_nulls([], relation.aggregate("count(*)").fetchall()[0][0])
        return
    quoted = ", ".join('"' + name.replace('"', '""') + '"' for name in used)
    yield _selected(relation.columns, used, lambda _: relation.project(quoted))


def _pandas(frame: Any, used: list[str]) -> _Sources:
    levels = {str(name): level for level, name in enumerate(frame.index.names) if name is not None}
    levels |= {f"__index_level_{level}__": level for level in range(frame.index.nlevels)}
    names = [str(name) for name in frame.columns]
    from_index = [name for name in used if name not in names and name in levels]

    def select(places: list[int]) -> object:
        pa = library("pyarrow", "a pandas frame")
        every = [frame.iloc[:, place] for place in places if place < len(names)]
        every += [frame.index.get_level_values(levels[name]) for name in from_index]
        chosen = [[*names, *from_index][place] for place in places]
        return pa.table([_converted(pa, *pair) for pair in zip(chosen, every, strict=True)], chosen)

    yield _selected([*names, *from_index], used, select, len(frame))


def _polars(frame: Any, used: list[str]) -> _Sources:
    def select(places: list[int]) -> object:
        part = type(frame)([frame.to_series(place) for place in places])
        # Polars gives its Null type a buffer, which pyarrow forgives and arrow-rs does not.
        if any(kind.is_nested() and "Null" in str(kind) for kind in part.dtypes):
            return library(
                "pyarrow", "a Polars column that holds Null"
            ).RecordBatchReader.from_stream(part)
        return part

    yield _selected(frame.columns, used, select, frame.height)


def _lazy_frame(lazy: Any, used: list[str]) -> _Sources:
    import polars as pl

    try:
        yield from _collected(pl, lazy, used)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"Polars could not make the frame: {error}") from error


def _collected(pl: Any, lazy: Any, used: list[str]) -> _Sources:
    names = lazy.collect_schema().names()
    if not set(used) <= set(names):
        yield Source.of_nulls(names, 0)
    elif not used:
        yield Source.of_nulls([], lazy.select(pl.len()).collect().item())
    else:
        part = lazy.select(pl.nth([names.index(name) for name in used]))
        yield from _polars(pl.DataFrame(schema=part.collect_schema()), used)
        for frame in part.collect_batches():
            yield from _polars(frame, used)


_READERS: dict[tuple[str, str], _Reader] = {
    ("pyarrow", "Table"): _table,
    ("pyarrow", "RecordBatch"): _batch,
    ("pyarrow", "RecordBatchReader"): _reader,
    ("pyarrow", "Dataset"): _dataset,
    ("pyarrow", "Scanner"): _scanner,
    ("duckdb", "DuckDBPyRelation"): _relation,
    ("pandas", "DataFrame"): _pandas,
    ("polars", "DataFrame"): _polars,
    ("polars", "LazyFrame"): _lazy_frame,
}
