"""Input from a dict of columns, each of which may come from another library."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from keyfold import _from_numpy, _from_pandas, _from_polars
from keyfold._dicts import array_of
from keyfold._errors import InputError
from keyfold._from_arrow import note_categories
from keyfold._libraries import check_version, classes_of, library
from keyfold._native import Source
from keyfold._reading import Reading

_FRAMES = ("DataFrame", "LazyFrame", "DuckDBPyRelation")


def source(columns: Mapping[str, Any], reading: Reading) -> Source:
    names, values = [str(name) for name in columns], list(columns.values())
    for name, column in zip(names, values, strict=True):
        if name in (reading.used or names[:1]):
            _check_is_column(name, column)

    def select(places: list[int]) -> object:
        pa = library("pyarrow", "a dict of columns")
        chosen = {names[place]: values[place] for place in places}
        _check_indexes(chosen)
        try:
            arrays = [_array(pa, names[place], values[place], reading) for place in places]
            return pa.table(arrays, [names[place] for place in places])
        except pa.ArrowException as error:
            raise InputError(f"cannot read the dict as a table: {error}") from error

    return reading.selected(names, select, len(values[0]) if values and not reading.used else 0)


def _classes(column: object) -> tuple[tuple[str, str], ...]:
    kind: type = type(column)
    return classes_of(kind)


def _check_is_column(name: str, column: object) -> None:
    if any(kind in _FRAMES for _, kind in _classes(column)):
        raise InputError(f"{name!r} is a table and not a column; pass the table itself")
    is_single = isinstance(column, str | bytes | Mapping) or not hasattr(column, "__len__")
    if is_single or getattr(column, "ndim", 1) == 0:
        raise InputError(
            f"{name!r} is not a column; make it a list, or put one row's dict in a list"
        )


def _check_indexes(columns: Mapping[str, Any]) -> None:
    """pandas pairs the rows of two Series by their labels, and a table pairs them by position."""
    labelled = [name for name, each in columns.items() if ("pandas", "Series") in _classes(each)]
    for name in labelled[1:]:
        if not columns[name].index.equals(columns[labelled[0]].index):
            raise InputError(
                f"the Series {labelled[0]!r} and {name!r} have different indexes; pair their rows "
                "by label with pd.DataFrame(…), or by position with `.array`"
            )


def _array(pa: Any, name: str, column: Any, reading: Reading) -> Any:
    libraries = {each for each, _ in _classes(column)}
    for each in libraries:
        check_version(each)
    if "pandas" in libraries:
        return _from_pandas.column(name, column, reading)
    if "polars" in libraries:
        return _from_polars.column(name, column, reading)
    if isinstance(column, pa.Array | pa.ChunkedArray):
        converted = column
    elif hasattr(column, "__arrow_c_stream__"):
        converted = pa.chunked_array(column)
    elif hasattr(column, "__arrow_c_array__") or hasattr(column, "__arrow_array__"):
        converted = pa.array(column)
    elif hasattr(column, "__array__"):
        return _from_numpy.array(name, library("numpy", "an array").asanyarray(column))
    else:
        return array_of(name, column)
    note_categories(name, converted, reading)
    return converted
