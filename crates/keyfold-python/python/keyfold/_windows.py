"""The windows. Each is half-open, and adds `window_start` and `window_end` to the answer.

A length is a `timedelta`, or text such as "90s", "15m", "1h", "7d" or "1h30m". An offset may be
negative, as "-2h" is.
"""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any

from keyfold._units import Length, Zone, length, signed_length, zone

_ZERO = timedelta(0)


@dataclass(frozen=True)
class WindowFn:
    """How a timestamp or date column is cut up. Make it with a function such as `fixed`."""

    kind: str
    column: str
    size: timedelta | None = None
    period: timedelta | None = None
    offset: timedelta | None = None
    gap: timedelta | None = None
    count: int | None = None
    time_zone: str | None = None
    start_day: str = "monday"
    assume_utc: bool = False
    every: int | None = None

    @staticmethod
    def _newer_rules(built_in: str) -> Path | None:
        """The folder of the `tzdata` package, if its zones are newer than those built in."""
        try:
            tzdata = import_module("tzdata")
        except ImportError:
            return None
        return Path(tzdata.__path__[0], "zoneinfo") if built_in < tzdata.IANA_VERSION else None


def fixed(column: str, size: Length, offset: Length = _ZERO) -> WindowFn:
    """Back-to-back windows of one size, counted from 1970 UTC plus `offset`."""
    return WindowFn(
        "fixed", column, size=length(size, "size"), offset=signed_length(offset, "offset")
    )


def sliding(column: str, size: Length, period: Length, offset: Length = _ZERO) -> WindowFn:
    """Windows of one size that start once a period, counted from 1970 UTC plus `offset`."""
    return WindowFn(
        "sliding",
        column,
        size=length(size, "size"),
        period=length(period, "period"),
        offset=signed_length(offset, "offset"),
    )


def sessions(column: str, gap: Length) -> WindowFn:
    """One window for each burst of a key's rows that are less than `gap` apart."""
    return WindowFn("sessions", column, gap=length(gap, "gap"))


def _calendar(
    kind: str, column: str, count: int, time_zone: Zone, offset: Length, **options: Any
) -> WindowFn:
    moved = signed_length(offset, "offset")
    return WindowFn(kind, column, count=count, time_zone=zone(time_zone), offset=moved, **options)


def days(
    column: str,
    count: int = 1,
    *,
    every: int | None = None,
    time_zone: Zone = None,
    offset: Length = _ZERO,
    assume_utc: bool = False,
) -> WindowFn:
    """Calendar days. For newer rules of zones, upgrade the `tzdata` package.

    Args:
        every: Starts a window once in so many days, which must divide `count`, so that windows
            overlap: `days("at", 7, every=1)` is a sliding week of local days.
        time_zone: Whose days they are. By default they are those of the column's own zone, or if
            it has none, of its times as they read.
        offset: When a day begins on the local clock: "6h" gives days from 06:00 to 06:00 all year.
        assume_utc: Says that timestamps without a zone are in UTC, which a `time_zone` must know.
    """
    return _calendar("days", column, count, time_zone, offset, every=every, assume_utc=assume_utc)


def weeks(
    column: str,
    count: int = 1,
    *,
    every: int | None = None,
    time_zone: Zone = None,
    start_day: str = "monday",
    offset: Length = _ZERO,
    assume_utc: bool = False,
) -> WindowFn:
    """Calendar weeks from `start_day`, such as "sunday". The rest is as for `days`."""
    return _calendar(
        "weeks",
        column,
        count,
        time_zone,
        offset,
        every=every,
        assume_utc=assume_utc,
        start_day=start_day,
    )


def months(
    column: str,
    count: int = 1,
    *,
    every: int | None = None,
    time_zone: Zone = None,
    offset: Length = _ZERO,
    assume_utc: bool = False,
) -> WindowFn:
    """Calendar months. The rest is as for `days`."""
    return _calendar("months", column, count, time_zone, offset, every=every, assume_utc=assume_utc)


def years(
    column: str,
    count: int = 1,
    *,
    every: int | None = None,
    time_zone: Zone = None,
    offset: Length = _ZERO,
    assume_utc: bool = False,
) -> WindowFn:
    """Calendar years. The rest is as for `days`."""
    return _calendar("years", column, count, time_zone, offset, every=every, assume_utc=assume_utc)


@dataclass(frozen=True)
class Panes:
    """How the windows of a stream fire. Make it with `panes`."""

    allowed_lateness: timedelta = _ZERO
    discarding: bool = False
    keep_dropped: bool = False
    close_when_idle: timedelta | None = None


def panes(
    allowed_lateness: Length = _ZERO,
    *,
    discarding: bool = False,
    keep_dropped: bool = False,
    close_when_idle: Length | None = None,
) -> Panes:
    """Makes an `Aggregator` a stream, whose windows `advance` closes. See `docs/streams.md`.

    Args:
        allowed_lateness: How far the watermark may pass a window's end before it expires. Until
            then late rows make more panes, and afterwards they are dropped.
        discarding: Gives a pane only the rows that were in no earlier one.
        keep_dropped: Keeps dropped rows, whole, for `take_dropped`.
        close_when_idle: Once the source's time has stood still for this long, `advance(delay=…)`
            closes windows by the clock. A backlog then makes late panes, and loses no row.
    """
    idle = None if close_when_idle is None else length(close_when_idle, "close_when_idle")
    return Panes(length(allowed_lateness, "allowed_lateness"), discarding, keep_dropped, idle)
