"""Input from pyarrow."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

from keyfold._categories import Categories
from keyfold._errors import InputError
from keyfold._libraries import library
from keyfold._native import Source
from keyfold._pushdown import filter_for, for_pyarrow
from keyfold._reading import Reading


def _is_dictionary(kind: Any) -> bool:
    return type(kind).__name__ == "DictionaryType"


def note_categories(name: str, column: Any, reading: Reading) -> None:
    if not _is_dictionary(column.type):
        return
    if not column.type.ordered:
        return reading.note(name, Categories())
    pa, last = library("pyarrow", "a dictionary"), None
    for chunk in getattr(column, "chunks", [column]):
        if last is None or not chunk.dictionary.equals(last):
            # A copy, since the caller may reuse the buffers.
            last = pa.concat_arrays([chunk.dictionary])
            reading.note(name, Categories(last, is_ordered=True))


def _noted(columns: Any, reading: Reading) -> Any:
    schema = columns.schema
    if reading.plain_schema is None or not schema.equals(reading.plain_schema):
        places = [place for place, kind in enumerate(schema.types) if _is_dictionary(kind)]
        for place in places:
            note_categories(schema.names[place], columns.column(place), reading)
        reading.plain_schema = None if places else schema
    return columns


def schema(declared: Any, reading: Reading) -> Iterator[Source]:
    for field in declared:
        if _is_dictionary(field.type) and not field.type.ordered:
            reading.note(field.name, Categories())
    yield Source.of_schema(declared, reading.used)


def declared_order(reading: Reading) -> Source | None:
    """A batch of no rows that lists ordered categories of text, which an Arrow schema cannot."""
    if not reading.categories or find_spec("pyarrow") is None:
        return None
    pa = library("pyarrow", "ordered categories")
    columns = dict.fromkeys(reading.used, pa.nulls(0))
    for name, categories in reading.categories.items():
        listed = categories.as_list() if categories.is_ordered else []
        if listed and all(isinstance(value, str) for value in listed):
            places = pa.nulls(0, pa.int32())
            columns[name] = pa.DictionaryArray.from_arrays(places, listed, ordered=True)
    empty = pa.record_batch(columns)
    return Source(SimpleNamespace(__arrow_c_array__=empty.__arrow_c_array__), reading.used)


def table(data: Any, reading: Reading) -> Iterator[Source]:
    yield reading.selected(
        data.schema.names, lambda places: _noted(data.select(places), reading), data.num_rows
    )


def batch(data: Any, reading: Reading) -> Iterator[Source]:
    """As an array, since pyarrow takes several times as long to make a stream of it."""
    if data.num_columns > len(reading.used):
        yield from table(data, reading)
    else:
        array = _noted(data, reading).__arrow_c_array__
        yield Source(SimpleNamespace(__arrow_c_array__=array), reading.used)


def reader(data: Any, reading: Reading) -> Iterator[Source]:
    """The C interface would turn an exception from a generator behind the reader into text."""
    yield from schema(data.schema, reading)
    for part in data:
        yield from batch(part, reading)


def _filter(stored: Any, reading: Reading) -> Any:
    types = {field.name: field.type for field in stored if field.name in reading.used}
    # pyarrow cannot pick the rows of these.
    if any(word in str(kind) for kind in types.values() for word in ("_view", "run_end_encoded")):
        return None
    wanted = filter_for(reading.question, Source.of_schema(stored, reading.used))
    return for_pyarrow(
        library("pyarrow", "a dataset"), import_module("pyarrow.compute"), wanted, types
    )


def dataset(data: Any, reading: Reading) -> Iterator[Source]:
    names = data.schema.names
    if not set(reading.used) <= set(names):
        yield Source.of_nulls(names, 0)
    elif not reading.used:
        yield Source.of_nulls([], data.count_rows())
    else:
        # By default it reads several files ahead, and holds each one's bytes whole.
        options = {"batch_readahead": 4, "fragment_readahead": 1}
        wanted = _filter(data.schema, reading)
        yield from scanner(data.scanner(reading.used, filter=wanted, **options), reading)


def scanner(data: Any, reading: Reading) -> Iterator[Source]:
    batches = data.to_reader()
    if not any(map(_is_dictionary, batches.schema.types)):
        yield Source(batches, reading.used)
        return
    # Only the batches tell what the categories are.
    try:
        yield from reader(batches, reading)
    except (library("pyarrow", "a scanner").ArrowException, OSError) as error:
        raise InputError(f"pyarrow could not read the dataset: {error}") from error
