"""Input from Polars."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from keyfold._categories import Categories
from keyfold._errors import InputError
from keyfold._libraries import check_version, library
from keyfold._native import Source
from keyfold._pushdown import Filter, compared, filter_for, translated
from keyfold._reading import Reading, refusal

_WIDE = "which Arrow lacks; cast it to pl.Decimal(38, 0), or for a key to pl.String"
_REFUSED = {
    "Object": "which Polars exports as addresses in memory; turn it into text or numbers with "
    "`map_elements`",
    "Int128": _WIDE,
    "UInt128": _WIDE,
}
# Before these versions an Enum is exported with no order, and a slice of the others is malformed.
_SINCE = {"Enum": "1.41", "Array": "1.43.2", "Struct": "1.43.2"}


def _names_in(kind: Any) -> set[str]:
    """The name of a type, and of each one inside it."""
    name = kind.base_type().__name__
    if name in ("List", "Array"):
        inside = [kind.inner]
    elif name == "Struct":
        inside = [field.dtype for field in kind.fields]
    elif name == "Map":
        inside = [kind.key, kind.value]
    else:
        return {name}
    return {name}.union(*map(_names_in, inside))


def _checked(column: str, kind: Any, reading: Reading) -> set[str]:
    """Refuses a type that does not survive export, notes its categories, and gives its names."""
    names = _names_in(kind)
    for name in names & _REFUSED.keys():
        raise refusal(column, f"Polars' {name}", _REFUSED[name])
    for name in names & _SINCE.keys():
        check_version("polars", _SINCE[name], f"the {name} in column {column!r}")
    if "Enum" in names or "Categorical" in names:
        order = kind.categories.to_list() if names == {"Enum"} else None
        reading.note(column, Categories(order, order is not None, kind))
    return names


def column(name: str, series: Any, reading: Reading) -> Any:
    _checked(name, series.dtype, reading)
    return library("pyarrow", "a dict of columns").chunked_array(series)


def schema(declared: Any, reading: Reading) -> Iterator[Source]:
    for name in reading.used:
        if name in declared:
            _checked(name, declared[name], reading)
    yield Source.of_schema(declared, reading.used)


def frame(data: Any, reading: Reading) -> Iterator[Source]:
    def select(places: list[int]) -> object:
        columns = [data.to_series(place) for place in places]
        inside = [_checked(each.name, each.dtype, reading) for each in columns]
        part = type(data)(columns)
        # Polars gives its Null type a buffer, which pyarrow forgives and arrow-rs does not.
        if any("Null" in names and len(names) > 1 for names in inside):
            pa = library("pyarrow", "a Polars column that holds Null")
            return pa.RecordBatchReader.from_stream(part)
        return part

    yield reading.selected(data.columns, select, data.height)


def _filter(pl: Any, wanted: Filter, kinds: Any) -> Any:
    def test(operator: str, name: str, values: list[Any]) -> Any:
        # By place, since Polars reads some names as patterns.
        column, kind = pl.nth(kinds.names().index(name)), kinds[name]
        if operator in ("is_null", "is_valid"):
            return column.is_null() if operator == "is_null" else column.is_not_null()
        if kind in (pl.Enum, pl.Categorical):
            column, kind = column.cast(pl.String), pl.String
        listed = pl.Series(values, dtype=kind)
        if operator == "in":
            return column.is_in(listed.implode())
        return compared(column, operator, pl.lit(listed[0], kind))

    return translated(wanted, test)


def lazy_frame(lazy: Any, reading: Reading) -> Iterator[Source]:
    pl = library("polars", "a LazyFrame")
    try:
        names = lazy.collect_schema().names()
        if not set(reading.used) <= set(names):
            yield Source.of_nulls(names, 0)
        elif not reading.used:
            yield Source.of_nulls([], lazy.select(pl.len()).collect().item())
        else:
            part = lazy.select(pl.nth([names.index(name) for name in reading.used]))
            empty = next(frame(pl.DataFrame(schema=part.collect_schema()), reading))
            wanted = _filter(pl, filter_for(reading.question, empty), part.collect_schema())
            yield empty
            part = part if wanted is None else part.filter(wanted)
            for each in part.collect_batches():
                yield from frame(each, reading)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"Polars could not make the frame: {error}") from error
