"""Python values as Arrow. pyarrow converts them, and this refuses any that it changed."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any

from keyfold._errors import InputError
from keyfold._libraries import library
from keyfold._native import Source
from keyfold._nested import with_leaves

_PLAIN = [(int, "int64"), (float, "double"), (bool, "bool"), (date, "date32[day]")]
_FLOAT32_DIGITS = 9
_ONE_TYPE = "give all of its values one type that holds them"


class Dicts:
    """Reads lists of dicts, under the schema of an aggregator or under none."""

    def __init__(self) -> None:
        self._schema: Source | None = None
        self._declared: set[str] = set()
        self._is_inferred = False
        self._seen_with: defaultdict[str, set[Any]] = defaultdict(set)
        """For each used field, those that a row has had beside it, and so are not it renamed."""

    def declare(self, schema: Source, names: Iterable[str]) -> None:
        """`schema` has the used columns, and `names` any others."""
        self._schema, self._declared = schema, set(names)

    def follow(self, schema: Source) -> None:
        """Takes the used columns of a schema that was inferred, and so may widen."""
        self._schema, self._is_inferred = schema, True

    def _array(self, pa: Any, name: str, values: list[Any], kind: Any) -> Any:
        """Values tell their own type, but for the zone, map or extension that a frame showed."""
        if not self._is_inferred:
            return array_of(name, values, kind)
        is_plain = (
            pa.types.is_integer,
            pa.types.is_floating,
            pa.types.is_decimal,
            pa.types.is_null,
        )
        if kind is not None and not any(is_kind(kind) for is_kind in is_plain):
            with suppress(InputError):
                return array_of(name, values, kind)
        return array_of(name, values)

    def source(self, rows: Sequence[Any], used: list[str]) -> Source:
        pa = library("pyarrow", "a list of dicts")
        shapes: dict[tuple[Any, ...], None] = {}
        for number, row in enumerate(rows):
            if not isinstance(row, Mapping):
                raise InputError(f"row {number} of the list is {type(row).__name__}, not a dict")
            shapes[tuple(row)] = None
        names = dict.fromkeys(name for shape in shapes for name in shape)
        absent, types = [name for name in used if name not in names], {}
        if self._schema is not None:
            self._check_none_is_renamed(absent, [name for name in names if name not in used])
            types = self._types(pa)
        elif absent:
            return Source.of_nulls([str(name) for name in names], 0)
        columns = {
            name: self._array(pa, name, [row.get(name) for row in rows], types.get(name))
            for name in used
        }
        for name in used:
            self._seen_with[name].update(*(shape for shape in shapes if name in shape))
        return Source(pa.table(columns), used) if columns else Source.of_nulls([], len(rows))

    def _types(self, pa: Any) -> dict[str, Any]:
        try:
            return {field.name: _decoded(pa, field.type) for field in pa.schema(self._schema)}
        except TypeError as error:
            raise InputError(
                "dicts cannot fill this schema's categories of an extension type; push a frame"
            ) from error

    def _check_none_is_renamed(self, absent: list[str], unused: list[Any]) -> None:
        for name in absent:
            for other in unused:
                if other not in self._declared and other not in self._seen_with[name]:
                    raise InputError(
                        f"these rows lack the field {name!r} and have {other!r}, which the schema "
                        f"lacks; rename it, give {name!r} as None, or declare {other!r}"
                    )


def _decoded(pa: Any, kind: Any) -> Any:
    """Encoding would give ordered categories the order in which they happen to come."""
    return with_leaves(
        pa, kind, lambda leaf: leaf.value_type if pa.types.is_dictionary(leaf) else leaf
    )


def array_of(
    column: str, values: Sequence[Any], declared: Any = None, is_pandas: bool = False
) -> Any:
    pa = library("pyarrow", "a list of values")
    try:
        array = pa.array(values, declared, from_pandas=is_pandas)
        values = values if pa.types.is_string(array.type) else list(values)
        changed = _first_changed(values, array)
        if changed is None or (declared is not None and _is_only_retyped(pa, values, array)):
            return array
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        is_wide = type(error) is OverflowError
        advice = "pass a pyarrow array of a wider type" if is_wide else _ONE_TYPE
        raise InputError(f"cannot read the values of {column!r}: {error}; {advice}") from error
    raise InputError(
        f"row {changed}, field {column!r}: as {array.type}, {values[changed]!r:.80} would become "
        f"{array[changed].as_py()!r:.80}; {_ONE_TYPE}"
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
        return all(name in kept and _is_kept(value, kept[name]) for name, value in given.items())
    if isinstance(given, Set):
        # As lists, equal sets may differ in order.
        return False
    if isinstance(kept, list | tuple | dict) and not isinstance(given, str | bytes):
        items = kept.values() if isinstance(kept, dict) else kept
        return len(given) == len(items) and all(map(_is_kept, given, items))
    if isinstance(given, float) and isinstance(kept, float):
        # A narrower float that was declared holds 0.1 if it reads back so, to that many digits.
        rounded = (float(f"{kept:.{digits}g}") for digits in range(1, _FLOAT32_DIGITS + 1))
        return given == kept or math.isnan(given) or given in rounded
    if isinstance(given, datetime) and isinstance(kept, datetime) and given.tzinfo and kept.tzinfo:
        return given.astimezone(UTC) == kept.astimezone(UTC)
    return isinstance(given, bool) == isinstance(kept, bool) and bool(given == kept)
