"""Python values as Arrow. pyarrow converts them, and this refuses any that it changed."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from importlib import import_module
from typing import Any

from keyfold._errors import InputError
from keyfold._native import Source

_PLAIN = [(int, "int64"), (float, "double"), (bool, "bool"), (date, "date32[day]")]


def library(name: str, needed_for: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(f"{needed_for} needs {name}; install it") from error


class Dicts:
    """Reads lists of dicts, under the schema of an aggregator or under none."""

    def __init__(self, used: list[str], schema: object | None = None) -> None:
        self._used = used
        self._schema = schema
        self.absent = set(used)
        """The used fields that no row has had."""

    def source(self, rows: Sequence[Any]) -> Source:
        pa = library("pyarrow", "a list of dicts")
        names: dict[str, Any] = {}
        for number, row in enumerate(rows):
            if not isinstance(row, Mapping):
                raise InputError(f"row {number} of the list is {type(row).__name__}, not a dict")
            names.update(row)
        types = {}
        if self._schema is not None:
            schema = pa.schema(self._schema)
            self._check_spelling(names, schema.names)
            types = {name: _decoded(schema.field(name).type) for name in self._used}
        elif not self.absent <= names.keys():
            return Source.of_nulls([str(name) for name in names], 0)
        columns = {
            name: array_of(name, [row.get(name) for row in rows], types.get(name))
            for name in self._used
        }
        self.absent -= names.keys()
        return Source(pa.table(columns), self._used) if columns else Source.of_nulls([], len(rows))

    def _check_spelling(self, names: Mapping[str, Any], declared: list[str]) -> None:
        absent = [name for name in self._used if name in self.absent and name not in names]
        strange = [name for name in names if name not in declared] if absent else []
        if strange:
            raise InputError(
                f"no row has had the field {absent[0]!r}, and these have {strange[0]!r}, which the "
                f"schema lacks; rename it, or give {absent[0]!r} as None"
            )


def _decoded(kind: Any) -> Any:
    """Encoding would give ordered categories the order in which they happen to come."""
    return getattr(kind, "value_type", kind) if hasattr(kind, "ordered") else kind


def array_of(column: str, values: Sequence[Any], declared: Any = None) -> Any:
    pa = library("pyarrow", "a list of values")
    try:
        array = pa.array(values, declared)
        values = values if pa.types.is_string(array.type) else list(values)
        changed = _first_changed(values, array)
        if changed is None or (declared is not None and _is_only_retyped(pa, values, array)):
            return array
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        advice = "; pass a pyarrow array of a wider type" if type(error) is OverflowError else ""
        raise InputError(f"cannot read the values of {column!r}: {error}{advice}") from error
    raise InputError(
        f"row {changed}, field {column!r}: as {array.type}, {values[changed]!r:.80} would become "
        f"{array[changed].as_py()!r:.80}; give all of its values one type that holds them"
    )


def _is_only_retyped(pa: Any, values: Sequence[Any], array: Any) -> bool:
    """Whether a declared type holds the values in another guise, as a timestamp does a number."""
    try:
        natural = pa.array(values)
        return _first_changed(values, natural) is None and array.cast(natural.type).equals(natural)
    except (TypeError, ValueError, OverflowError, NotImplementedError):
        return False


def _first_changed(values: Sequence[Any], array: Any) -> int | None:
    kind = str(array.type)
    if kind == "string" or (*set(map(type, values)) - {type(None)}, kind) in _PLAIN:
        return None
    pairs = enumerate(zip(values, array.to_pylist(), strict=True))
    return next((row for row, (given, kept) in pairs if not _is_kept(given, kept)), None)


def _is_kept(given: Any, kept: Any) -> bool:
    if hasattr(given, "as_py"):
        given = given.as_py()
    elif hasattr(given, "tolist") and given.dtype.kind not in "mM":
        given = given.tolist()
    if given is None or kept is None:
        # pyarrow makes a null only of what pandas takes for a missing value.
        return kept is None
    if isinstance(given, Mapping):
        kept = dict(kept)
        return all(_is_kept(value, kept.get(name)) for name, value in given.items())
    if isinstance(kept, list | tuple | dict) and not isinstance(given, str | bytes):
        items = kept.values() if isinstance(kept, dict) else kept
        return len(given) == len(items) and all(map(_is_kept, given, items))
    if isinstance(given, float) and isinstance(kept, float):
        # Only a narrower float that was declared can round.
        return math.isfinite(given) == math.isfinite(kept)
    if isinstance(given, datetime) and isinstance(kept, datetime) and given.tzinfo and kept.tzinfo:
        return given.astimezone(UTC) == kept.astimezone(UTC)
    return isinstance(given, bool) == isinstance(kept, bool) and bool(given == kept)
