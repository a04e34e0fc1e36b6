"""Python values as those that columns are compared with. It needs no pyarrow."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal
from importlib import import_module
from typing import Any, TypeAlias
from uuid import UUID

from keyfold._errors import ArgumentError

Literal: TypeAlias = int | float | str | bytes | tuple[str, str] | None
"""A plain value, or a kind and its digits as a question's JSON has them."""

_MICROSECOND = timedelta(microseconds=1)
_MOST_DIGITS = 76
_EXACT = Context(prec=_MOST_DIGITS)
_WORDS = range(-(1 << 63), 1 << 63)
_ARROWS_TIMES = {"TimestampScalar", "DurationScalar", "Time64Scalar"}
_SECONDS_A_TICK = {
    "W": Decimal(604_800),
    "D": Decimal(86_400),
    "h": Decimal(3600),
    "m": Decimal(60),
}
_SECONDS_A_TICK |= {
    unit: Decimal(f"1e-{3 * power}")
    for power, unit in enumerate(("s", "ms", "us", "ns", "ps", "fs", "as"))
}


def literal(value: Any) -> Literal:
    if type(value).__name__ in _ARROWS_TIMES and value.is_valid:
        return _arrows_time(value)
    if hasattr(value, "as_py"):
        value = value.as_py()
    elif type(value).__module__ == "numpy" and value.ndim == 0:
        if value.dtype.kind == "f":
            # A narrow float prints with fewer digits than the Python float that it becomes.
            return _number(Decimal(str(value)))
        if value.dtype.kind in "mM" and value.item() is not None:
            return _numpys_time(value)
        value = value.item()
    match value:
        case _ if value is None or type(value).__name__ in ("NaTType", "NAType"):
            return None
        case bool():
            return "boolean", str(value)
        case float():
            return _number(Decimal(float.__repr__(value)))
        case int() | Decimal():
            return _number(_within_limits(Decimal(value)))
        case str():
            return str.__str__(value)
        case bytes():
            return bytes(value)
        case UUID():
            return value.bytes
        case datetime():
            zone = None if value.utcoffset() is None else UTC
            whole = datetime.combine(value.date(), value.timetz())
            since = whole - datetime(1970, 1, 1, tzinfo=zone)
            kind = "instant" if zone else "local_time"
            return _seconds(kind, since, getattr(value, "nanosecond", 0))
        case date():
            return literal(datetime.combine(value, time()))
        case time() if value.tzinfo is None:
            return _seconds("time_of_day", datetime.combine(date.min, value) - datetime.min, 0)
        case timedelta():
            whole_span = timedelta(value.days, value.seconds, value.microseconds)
            return _seconds("duration", whole_span, getattr(value, "nanoseconds", 0))
    is_many = isinstance(value, Iterable)
    advice = "use `is_in` for several" if is_many else "give a number, text, a time or a kf.col(…)"
    raise ArgumentError(
        f"a column cannot be compared with {type(value).__name__}, nor computed with it; {advice}"
    )


def literals(values: Any, what: str) -> tuple[Literal, ...]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise ArgumentError(f"{what} must be a list of values, not {values!r:.80}")
    given = tuple(_in_bulk(values))
    kinds = set(map(type, given))
    # A long list is mostly of one plain type, whose values need no look of their own.
    if kinds == {str} or (kinds == {int} and min(given) in _WORDS and max(given) in _WORDS):
        return given
    if kinds == {float} and all(map(math.isfinite, given)):
        return given
    return tuple(map(literal, given))


def _in_bulk(values: Any) -> Any:
    """Arrays give Python's own values much faster all at once."""
    kind = getattr(values, "dtype", None)
    if getattr(kind, "kind", "") in ("i", "u", "U") or str(kind) == "float64":
        return values.tolist()
    return values.to_pylist() if hasattr(values, "to_pylist") else values


def _ticks(kind: str, count: int, unit: str) -> Literal:
    return kind, _digits(_EXACT.multiply(count, _SECONDS_A_TICK[unit]))


def _seconds(kind: str, span: timedelta, nanoseconds: int) -> Literal:
    """pandas carries nanoseconds beside what it inherits."""
    return _ticks(kind, 1000 * (span // _MICROSECOND) + nanoseconds, "ns")


def _arrows_time(scalar: Any) -> Literal:
    """By its ticks, since Python's own times have no nanoseconds and few years."""
    moment = "instant" if getattr(scalar.type, "tz", None) else "local_time"
    kinds = {"DurationScalar": "duration", "Time64Scalar": "time_of_day"}
    return _ticks(kinds.get(type(scalar).__name__, moment), scalar.value, scalar.type.unit)


def _numpys_time(value: Any) -> Literal:
    """By its ticks too: `item` gives a bare integer for whatever Python's times cannot hold."""
    unit, step = import_module("numpy").datetime_data(value.dtype)
    if unit in _SECONDS_A_TICK:
        kind = "duration" if value.dtype.kind == "m" else "local_time"
        return _ticks(kind, int(value.astype("i8")) * step, unit)
    if value.dtype.kind == "M":
        return _numpys_time(value.astype("M8[D]"))
    raise ArgumentError(f"{value!r} has no fixed length; give it in days or seconds")


def _digits(value: Decimal) -> str:
    text = f"{value:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _within_limits(value: Decimal) -> Decimal:
    _, digits, exponent = value.as_tuple()
    if isinstance(exponent, int) and max(len(digits) + max(exponent, 0), -exponent) > _MOST_DIGITS:
        raise ArgumentError(f"{value:.3e} has more than {_MOST_DIGITS} digits; give it as a float")
    return value


def _number(value: Decimal) -> Literal:
    """Each number has one form, so that equal conditions compare as equal."""
    if value.is_nan():
        return "number", "NaN"
    if value.is_finite() and value == int(value) and int(value) in _WORDS:
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else ("number", _digits(value))


def literal_of_record(record: Any) -> Literal:
    """Reads a value of a question's JSON."""
    match record:
        case {"amount": ["number", text]}:
            is_exact_float = text.startswith("float ")
            return _number(Decimal(float(text[len("float ") :]) if is_exact_float else text))
        case {"amount": [kind, digits]}:
            return kind, digits
        case {"unrounded": digits}:
            return "unrounded", digits
        case {"bytes": numbers}:
            return bytes(numbers)
        case {"boolean": value} | {"text": value}:
            return literal(value)
    return None
