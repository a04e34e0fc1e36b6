"""Python values as the Arrow values that columns are compared with. It needs no pyarrow."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias
from uuid import UUID

from keyfold._errors import ArgumentError

Literal: TypeAlias = tuple[str, Any]
"""An Arrow type's name, and the value as that stores it."""

_MICROSECOND = timedelta(microseconds=1)
_MOST_DIGITS = 76
_FLOAT_PLACES = 17
_TIME_TYPES = {
    "local_time": "Timestamp({})",
    "instant": 'Timestamp({}, "+00:00")',
    "time_of_day": "Time64({})",
    "duration": "Duration({})",
}


def literal(value: Any) -> Literal:
    if hasattr(value, "as_py"):
        value = value.as_py()
    elif type(value).__module__ == "numpy" and value.ndim == 0:
        # numpy gives nanoseconds as a bare integer.
        kind = {"datetime64[ns]": "Timestamp(ns)", "timedelta64[ns]": "Duration(ns)"}
        if str(value.dtype) in kind and value.item() is not None:
            return kind[str(value.dtype)], value.item()
        value = value.item()
    match value:
        case _ if value is None or type(value).__name__ in ("NaTType", "NAType"):
            return "Null", None
        case bool():
            return "Boolean", value
        case float():
            return _float(value)
        case int() | Decimal():
            return _decimal(Decimal(value))
        case str():
            return "Utf8", value
        case bytes() | UUID():
            return "Binary", getattr(value, "bytes", value)
        case datetime():
            zone = None if value.utcoffset() is None else UTC
            whole = datetime.combine(value.date(), value.timetz())
            unit, count = _count(
                whole - datetime(1970, 1, 1, tzinfo=zone), getattr(value, "nanosecond", 0)
            )
            return f'Timestamp({unit}, "+00:00")' if zone else f"Timestamp({unit})", count
        case date():
            return literal(datetime.combine(value, time()))
        case time() if value.tzinfo is None:
            return "Time64(us)", (datetime.combine(date.min, value) - datetime.min) // _MICROSECOND
        case timedelta():
            whole_span = timedelta(value.days, value.seconds, value.microseconds)
            unit, count = _count(whole_span, getattr(value, "nanoseconds", 0))
            return f"Duration({unit})", count
    is_many = isinstance(value, Iterable)
    advice = "use `is_in` for several" if is_many else "give a number, text, a time or a kf.col(…)"
    raise ArgumentError(f"a column cannot be compared with {type(value).__name__}; {advice}")


def literals(values: Any, what: str) -> tuple[Literal, ...]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise ArgumentError(f"{what} must be a list of values, not {values!r:.80}")
    return tuple(map(literal, values))


def _count(span: timedelta, nanoseconds: int) -> tuple[str, int]:
    """pandas carries nanoseconds beside what it inherits."""
    count = span // _MICROSECOND
    return ("ns", 1000 * count + nanoseconds) if nanoseconds else ("us", count)


def literal_of_record(record: Any) -> Literal:
    """Reads a value of a question's JSON."""
    match record:
        case {"amount": ["number", text]}:
            is_float = (
                text.startswith("float ")
                or len(text.lstrip("-").replace(".", "")) > _MOST_DIGITS + 1
            )
            return (
                _float(float(text.removeprefix("float "))) if is_float else _decimal(Decimal(text))
            )
        case {"amount": [kind, seconds]}:
            count = Fraction(seconds) * 10**6
            unit, count = ("us", count) if count.denominator == 1 else ("ns", count * 1000)
            return _TIME_TYPES[kind].format(unit), int(count)
        case {"bytes": numbers}:
            return literal(bytes(numbers))
        case {"boolean": value} | {"text": value}:
            return literal(value)
    return literal(None)


def _float(value: float) -> Literal:
    """Equal numbers make equal conditions, so a float is given as a short decimal, or as text."""
    is_short = abs(value) < 2**53 and (value * 2**_FLOAT_PLACES).is_integer()
    return _decimal(Decimal(value)) if is_short else ("Float64", repr(float(value)))


def _decimal(value: Decimal) -> Literal:
    sign, digits, exponent = value.as_tuple()
    if not isinstance(exponent, int):
        return _float(float("nan" if value.is_nan() else value))
    if len(digits) + max(exponent, 0) > _MOST_DIGITS or -exponent > _MOST_DIGITS:
        raise ArgumentError(f"{value:.3e} has more than {_MOST_DIGITS} digits; give it as a float")
    while exponent < 0 and not (digits and digits[-1]):
        digits, exponent = digits[:-1], exponent + 1
    text = "-" * (sign and any(digits)) + "".join(map(str, digits or [0])) + "0" * exponent
    return f"Decimal256({_MOST_DIGITS}, {max(-exponent, 0)})", text
