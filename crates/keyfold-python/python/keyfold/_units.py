"""Lengths of time, sizes and zones, in the ways that people write them."""

from __future__ import annotations

import re
from datetime import timedelta, tzinfo
from fractions import Fraction
from typing import Any, TypeAlias

from keyfold._errors import ArgumentError

Length: TypeAlias = timedelta | str
Size: TypeAlias = int | str | None
Zone: TypeAlias = str | tzinfo | None

_SECOND = 10**6
_MICROSECONDS = {"us": 1, "ms": 1000, "s": _SECOND, "m": 60 * _SECOND, "min": 60 * _SECOND}
_MICROSECONDS |= {"h": 3600 * _SECOND, "d": 86_400 * _SECOND, "w": 7 * 86_400 * _SECOND}
_BYTES = {"b": 1} | {f"{prefix}b": 1000**power for power, prefix in enumerate("kmgt", 1)}
_BYTES |= {f"{prefix}ib": 1024**power for power, prefix in enumerate("kmgt", 1)}
_PART = r"\s*(\d{1,18}(?:\.\d{1,18})?)\s*([A-Za-z]+)"


def _total(text: str, units: dict[str, int]) -> Fraction | None:
    parts = re.findall(_PART, text)
    if not re.fullmatch(f"(?:{_PART})+\\s*", text) or any(unit not in units for _, unit in parts):
        return None
    return sum((Fraction(number) * units[unit] for number, unit in parts), Fraction())


def length(given: Length, argument: str) -> timedelta:
    if isinstance(given, timedelta):
        return given
    if isinstance(given, str) and given.lstrip().startswith("-"):
        raise ArgumentError(f"`{argument}` must be a length of time that is not negative")
    total = _total(given, _MICROSECONDS) if isinstance(given, str) else None
    if total is None or total.denominator != 1 or total >= 1 << 63:
        raise ArgumentError(
            f'`{argument}` is a timedelta, or text such as "90s", "15m", "1h" or "7d", not '
            f"{given!r:.80}; for months and years use kf.months and kf.years"
        )
    return timedelta(microseconds=int(total))


def signed_length(given: Length, argument: str) -> timedelta:
    if isinstance(given, str) and given.lstrip().startswith("-"):
        return -length(given.lstrip()[1:], argument)
    return length(given, argument)


def size(given: Size) -> int | None:
    if not isinstance(given, str):
        return given
    total = _total(given.lower(), _BYTES)
    if total is None:
        raise ArgumentError(
            f'`memory_limit` is bytes, or text such as "512MiB" or "1GB", not {given!r:.80}'
        )
    return int(total)


def zone(given: Any) -> Any:
    """The name of a `ZoneInfo`, of one of pytz's zones, or of a fixed offset."""
    if not isinstance(given, tzinfo):
        return given
    name, offset = (
        getattr(given, "key", None) or getattr(given, "zone", None),
        given.utcoffset(None),
    )
    if name:
        return name
    if offset is None or offset % timedelta(minutes=1):
        raise ArgumentError(f'{given!r:.80} has no name; give one such as "Europe/Oslo"')
    hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
    return f"{'-' if offset < timedelta(0) else '+'}{hours:02}:{minutes:02}"
