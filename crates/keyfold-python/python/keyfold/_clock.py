"""Between Python's times and the ticks of a stream's time column."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from fractions import Fraction
from numbers import Integral
from typing import Any
from zoneinfo import ZoneInfo

from keyfold._errors import ArgumentError
from keyfold._literals import literal

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_RANGE = [(end - _EPOCH) // _MICROSECOND for end in (datetime.min, datetime.max)]


@dataclass(frozen=True)
class Clock:
    tick_nanos: int
    zone: str | None
    is_date: bool

    def ticks(self, time: Any) -> int:
        """Floored, and clamped to 64 bits."""
        is_count = isinstance(time, Integral) and not isinstance(time, bool)
        ticks = int(time) if is_count else self._nanos(time) // self.tick_nanos
        return max(-(1 << 63), min(ticks, (1 << 63) - 1))

    def _nanos(self, time: Any) -> int:
        is_time = isinstance(time, date) or type(time).__module__.split(".")[0] in (
            "numpy",
            "pyarrow",
        )
        given = literal(time) if is_time else None
        kind, seconds = given if isinstance(given, tuple) else ("", "")
        if kind not in ("instant", "local_time"):
            raise ArgumentError(
                f"a watermark is a datetime, a date or a number of ticks, not {time!r:.80}; for a "
                "length of time write advance(delay=…)"
            )
        if (kind == "instant") != (self.zone is not None):
            has, needs = ("a", "with one") if self.zone else ("no", "without one")
            raise ArgumentError(f"the time column has {has} zone, so give a watermark {needs}")
        return int(Fraction(seconds) * 10**9)

    def time(self, ticks: int) -> datetime | date:
        """Floored, and clamped to the years that Python has."""
        microseconds = max(_RANGE[0], min(ticks * self.tick_nanos // 1000, _RANGE[1]))
        time = _EPOCH + microseconds * _MICROSECOND
        if self.zone is None:
            return time.date() if self.is_date else time
        try:
            return _with_offset(time.replace(tzinfo=UTC).astimezone(_zone(self.zone)))
        except (OverflowError, KeyError):
            # The same instant, where Python lacks the zone or the local year.
            return time.replace(tzinfo=UTC)


def _with_offset(time: datetime) -> datetime:
    offset = time.utcoffset()
    return time if offset is None else time.astimezone(timezone(offset))


def as_instant(value: Any) -> Any:
    """Gives each zoned time in a value its offset in place of its zone.

    Python compares and subtracts two times of one zone by their wall clocks, and so takes the two
    windows of an hour that is repeated for one.
    """
    if isinstance(value, datetime):
        return _with_offset(value)
    if isinstance(value, dict):
        return {name: as_instant(member) for name, member in value.items()}
    return type(value)(map(as_instant, value)) if type(value) in (list, tuple) else value


def _zone(name: str) -> tzinfo | None:
    return datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)
