"""Input from DataFusion."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from keyfold import _from_arrow
from keyfold._errors import InputError
from keyfold._native import Source
from keyfold._reading import Reading


def frame(data: Any, reading: Reading) -> Iterator[Source]:
    schema = data.schema()
    yield from _from_arrow.schema(schema, reading)
    for batch in _batches(data, schema.names, reading.used):
        yield from _from_arrow.batch(batch, reading)


def _batches(data: Any, names: list[str], used: list[str]) -> Iterator[Any]:
    """Its Arrow stream reads one partition after another, while the others pile up in memory."""
    try:
        if used and all(names.count(name) == 1 for name in used):
            data = data.select(*('"' + name.replace('"', '""') + '"' for name in used))
        for batch in data.execute_stream():
            yield batch.to_pyarrow()
    except Exception as error:
        # DataFusion has no class of exception of its own.
        raise InputError(f"DataFusion could not run the query: {error}") from error
