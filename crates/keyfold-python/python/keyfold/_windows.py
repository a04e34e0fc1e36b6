"""The windows. Each is half-open, and adds `window_start` and `window_end` to the answer."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta

_ZERO = timedelta(0)


@dataclass(frozen=True)
class Window:
    """How a timestamp or date column is cut up. Make it with a function such as `fixed`."""

    kind: str
    column: str
    size: timedelta | None = None
    period: timedelta | None = None
    offset: timedelta | None = None
    gap: timedelta | None = None
    count: int | None = None
    time_zone: str | None = None


def fixed(column: str, size: timedelta, offset: timedelta = _ZERO) -> Window:
    """Back-to-back windows of one size, counted from 1970 UTC plus `offset`."""
    return Window("fixed", column, size=size, offset=offset)


def sliding(column: str, size: timedelta, period: timedelta, offset: timedelta = _ZERO) -> Window:
    """Windows of one size that start once a period, counted from 1970 UTC plus `offset`."""
    return Window("sliding", column, size=size, period=period, offset=offset)


def sessions(column: str, gap: timedelta) -> Window:
    """One window for each burst of a key's rows that are less than `gap` apart."""
    return Window("sessions", column, gap=gap)


def days(column: str, count: int = 1, *, time_zone: str | None = None) -> Window:
    """Calendar days in `time_zone`, or else in the column's own zone or UTC."""
    return Window("days", column, count=count, time_zone=time_zone)


def weeks(column: str, count: int = 1, *, time_zone: str | None = None) -> Window:
    """Calendar weeks from Monday, in a zone as for `days`."""
    return Window("weeks", column, count=count, time_zone=time_zone)


def months(column: str, count: int = 1, *, time_zone: str | None = None) -> Window:
    """Calendar months, in a zone as for `days`."""
    return Window("months", column, count=count, time_zone=time_zone)


def years(column: str, count: int = 1, *, time_zone: str | None = None) -> Window:
    """Calendar years, in a zone as for `days`."""
    return Window("years", column, count=count, time_zone=time_zone)
