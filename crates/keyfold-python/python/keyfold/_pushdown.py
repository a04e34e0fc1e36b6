"""Gives a lazy source the part of `where` that the kernel says it may apply.

A source that cannot take some comparison is given a looser filter, as all rows are tested anyway.
"""

from __future__ import annotations

import json
import operator
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import Any, TypeAlias

from keyfold import _native

Filter: TypeAlias = list[Any] | None
"""`["all" or "any", filters]`, or an operator, a column and any value or values."""

_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_JOINS = {"all": operator.and_, "any": operator.or_}


def filter_for(question: Any, source: _native.Source) -> Filter:
    """For a source with this one's columns."""
    if question.where is None or (text := _native.pushdown(question, source)) is None:
        return None
    return list(json.loads(text))


def _value(written: Any) -> Any:
    """Raises OverflowError for a time that Python's own cannot hold."""
    if not isinstance(written, list):
        return written
    kind, amount = written[0], Decimal(written[1])
    if kind in ("integer", "number"):
        return int(amount) if kind == "integer" else amount
    microseconds = Fraction(amount) * 10**6
    if microseconds.denominator != 1:
        raise OverflowError
    span = timedelta(microseconds=int(microseconds))
    if kind == "duration":
        return span
    time = datetime(1970, 1, 1, tzinfo=UTC if kind == "instant" else None) + span
    return time.date() if kind == "date" else time


def translated(
    given: Filter,
    test: Callable[[str, str, list[Any]], Any],
    join: Callable[[str, list[Any]], Any] = lambda kind, parts: reduce(_JOINS[kind], parts),
) -> Any:
    """A library's own filter, or None. `test` is given an operator, a column and its values."""
    if given is None:
        return None
    kind, subject, *rest = given
    if kind in _JOINS:
        parts = [translated(part, test, join) for part in subject]
        known = [part for part in parts if part is not None]
        return join(kind, known) if known and (kind == "all" or len(known) == len(parts)) else None
    try:
        values = [_value(each) for each in (rest[0] if kind == "in" else rest)]
    except OverflowError:
        return None
    return test(kind, subject, values)


def compared(column: Any, kind: str, value: Any) -> Any:
    return _COMPARISONS[kind](column, value)


def for_pyarrow(pa: Any, pc: Any, given: Filter, types: dict[str, Any]) -> Any:
    """A filter on the columns that have these types."""

    def test(kind: str, name: str, values: list[Any]) -> Any:
        if name not in types:
            return None
        column, plain = pc.field(name), getattr(types[name], "value_type", types[name])
        if kind in ("is_null", "is_valid"):
            return getattr(column, kind)()
        listed = pa.array(values, plain)
        return column.isin(listed) if kind == "in" else compared(column, kind, listed[0])

    return translated(given, test)


def for_spark(f: Any, given: Filter, columns: dict[str, tuple[Any, Any]]) -> Any:
    """`columns` has each one's Column and type. Values cross as text, which no zone can shift."""

    def test(kind: str, name: str, values: list[Any]) -> Any:
        column, data_type = columns[name]
        if any(isinstance(value, timedelta) for value in values):
            return None
        if kind in ("is_null", "is_valid"):
            return column.isNull() if kind == "is_null" else column.isNotNull()
        listed = [f.lit(as_text(value)).cast(data_type) for value in values]
        return column.isin(listed) if kind == "in" else compared(column, kind, listed[0])

    return translated(given, test)


def as_text(value: Any) -> str:
    """As SQL reads it."""
    return f"{value:f}" if isinstance(value, Decimal) else str(value)
