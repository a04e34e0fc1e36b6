"""Tells from a Parquet footer whether pyarrow reads a column to the values that Spark does.

Only what is known to agree passes. Spark's own reader gets the rest, so its rules are not repeated.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from keyfold._errors import UnsupportedTypeError
from keyfold._spark_types import for_spark

SPARK_VERSION_KEY = b"org.apache.spark.version"
# From these on, Spark's legacy calendar and the proleptic Gregorian one agree.
_FIRST_SURE_DAY = pa.scalar(date(1582, 10, 15))
_FIRST_SURE_INSTANT = pa.scalar(datetime(1900, 1, 1, tzinfo=UTC))


@dataclass(frozen=True)
class Settings:
    """The session's settings that change what a file's values mean."""

    calendar: str
    int96_calendar: str
    shifts_int96: bool
    matches_by_id: bool

    @classmethod
    def of(cls, spark: SparkSession) -> Settings:
        def setting(name: str) -> str:
            return str(spark.conf.get(f"spark.sql.parquet.{name}")).strip().upper()

        return cls(
            calendar=setting("datetimeRebaseModeInRead"),
            int96_calendar=setting("int96RebaseModeInRead"),
            shifts_int96=setting("int96TimestampConversion") == "TRUE",
            matches_by_id=setting("fieldId.read.enabled") == "TRUE",
        )


class Footer:
    def __init__(self, file: Any, settings: Settings) -> None:
        self.schema: pa.Schema = file.schema_arrow
        self.marks: dict[bytes, bytes] = file.metadata.metadata or {}
        self._leaves, self._settings = list(file.schema), settings

    def stored_as(self, name: str) -> set[str]:
        """The physical, logical and converted Parquet types of a column's leaves."""
        own = [leaf for leaf in self._leaves if f"{leaf.path}.".startswith(f"{name}.")]
        kinds = ((leaf.physical_type, leaf.logical_type.type, leaf.converted_type) for leaf in own)
        return set().union(*kinds)

    def calendars(self, name: str) -> set[str]:
        """The rebase modes of a column's dates and times: LEGACY, CORRECTED or EXCEPTION."""
        kinds, modes = self.stored_as(name), set()
        if kinds & {"DATE", "TIMESTAMP"}:
            modes.add(self._calendar(b"legacyDateTime", [3, 0], self._settings.calendar))
        if "INT96" in kinds:
            modes.add(self._calendar(b"legacyINT96", [3, 1], self._settings.int96_calendar))
        return modes

    def _calendar(self, mark: bytes, first_corrected: list[int], unmarked: str) -> str:
        if SPARK_VERSION_KEY not in self.marks:
            return unmarked
        version = [int(part) for part in re.findall(rb"\d+", self.marks[SPARK_VERSION_KEY])]
        is_legacy = version < first_corrected or b"org.apache.spark." + mark in self.marks
        return "LEGACY" if is_legacy else "CORRECTED"

    def obstacle(self, column: pa.Field) -> str | None:
        """Why only Spark can read this column of its table from the file, if that is so."""
        if self._settings.matches_by_id:
            return "is found by its field ID in this session"
        names = [name for name in self.schema.names if name.lower() == column.name.lower()]
        if not names:
            return None
        if names != [column.name]:
            return f"is named {' and '.join(map(repr, names))}"
        stored = self.schema.field(column.name).type
        if not _casts_alike(stored, column.type):
            return f"is stored as {stored}, where the table has {column.type}"
        if "LEGACY" in self.calendars(column.name):
            return "is in the legacy calendar"
        if self._settings.shifts_int96 and "INT96" in self.stored_as(column.name):
            return "is INT96, which this session shifts by its zone"
        return None


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _casts_alike(stored: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether pyarrow's cast to the type of Spark's table gives the values that Spark reads."""
    types = pa.types
    if isinstance(stored, pa.BaseExtensionType):
        return _casts_alike(stored.storage_type, wanted)
    if types.is_dictionary(stored):
        return _casts_alike(stored.value_type, wanted)
    if types.is_map(stored) or types.is_map(wanted):
        return (
            stored.id == wanted.id
            and _casts_alike(stored.key_type, wanted.key_type)
            and _casts_alike(stored.item_type, wanted.item_type)
        )
    if _is_list(stored):
        return _is_list(wanted) and _casts_alike(stored.value_type, wanted.value_type)
    if types.is_struct(stored):
        return (
            types.is_struct(wanted)
            and [each.name for each in stored] == [each.name for each in wanted]
            and all(_casts_alike(a.type, b.type) for a, b in zip(stored, wanted, strict=True))
        )
    if types.is_null(stored):
        return not types.is_nested(wanted)
    if types.is_duration(stored) or types.is_duration(wanted):
        # Spark stores its intervals as bare microseconds, and knows nothing of Arrow's units.
        return bool(stored == pa.int64())
    try:
        taken = for_spark("", stored)
    except UnsupportedTypeError:
        return False
    if types.is_signed_integer(stored) and types.is_signed_integer(wanted):
        return bool(stored.bit_width <= wanted.bit_width)
    # pyarrow gives INT96 instants no zone.
    is_instant = taken == pa.timestamp("us") and wanted == pa.timestamp("us", "UTC")
    return bool(is_instant or taken == wanted)


def has_ambiguous_times(values: pa.Array) -> bool:
    """Whether any date or instant is early enough to differ between the two calendars."""
    for leaf in _leaf_arrays(values):
        is_instant = pa.types.is_timestamp(leaf.type) and leaf.type.tz
        if is_instant or pa.types.is_date(leaf.type):
            first = _FIRST_SURE_INSTANT if is_instant else _FIRST_SURE_DAY
            # Every instant in nanoseconds fits microseconds, but not the other way round.
            if pc.less(pc.min(leaf).cast(first.type, safe=False), first).as_py():
                return True
    return False


def _leaf_arrays(values: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_struct(values.type):
        yield from (leaf for member in values.flatten() for leaf in _leaf_arrays(member))
    elif pa.types.is_map(values.type) or _is_list(values.type):
        yield from _leaf_arrays(values.values)
    else:
        yield values
