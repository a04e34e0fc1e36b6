"""Values of every type of DuckDB, Polars, pandas and NumPy, chosen to be hard to tell apart."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

CONDITIONS = frozenset({"equal", "at_least", "below_other"})
LITERALS = CONDITIONS - {"below_other"}
ORDER = frozenset({"sorted", "min", "max"})
EQUALITY = frozenset({"key", "count_distinct"})
EVERYTHING = CONDITIONS | ORDER | EQUALITY | {"is_null"}

NAN, INF = float("nan"), float("inf")
FLOATS = [-INF, -1.5, -0.0, 0.0, 0.5, INF]
TEXTS = ["", "a", "A", "a\0b", "a\0c", "b", "\u00e1", "a\u0301", "\U0001f600", "\uffff", "x" * 20]
BYTES = [b"", b"a", b"a\0b", b"a\0c", b"\0a", b"\xff"]
SIZES = ["small", "medium", "large"]
TIMES = [datetime(1969, 12, 31, 23, 59, 59), datetime(1970, 1, 1), datetime(2024, 10, 27, 1, 30)]
LENGTHS = [timedelta(seconds=-1), timedelta(0), timedelta(days=400)]
DECIMALS = [Decimal("-1.50"), Decimal("0.05"), Decimal("10.00")]
UUIDS = [UUID(int=1), UUID(int=2**127), UUID(int=255 << 64), UUID(int=2**128 - 1)]


@dataclass(frozen=True)
class Sample:
    """`values` is SQL for DuckDB, and otherwise makes a column.

    `refused` names the checks that end in an error. Under the manual's heading `differs[0]`, the
    checks in the rest of `differs` may disagree with the library. A library older than `since`
    cannot export the values, or is at odds with itself about them.
    """

    name: str
    values: object
    refused: frozenset = frozenset()
    differs: tuple = ()
    since: tuple = ()


def ends(bits, is_signed):
    least = -(2 ** (bits - 1)) if is_signed else 0
    return [least, least + 1, 255 if bits > 8 else 2, least + 2**bits - 2, least + 2**bits - 1]


def sql(kind, texts, refused=frozenset(), differs=(), name=None, since=()):
    return Sample(name or kind, [f"'{text}'::{kind}" for text in texts], refused, differs, since)


INSTANTS = ["1969-12-31 23:59:59", "1970-01-01", "2024-10-27 01:30:00"]
ENDLESS = [*INSTANTS, "infinity", "-infinity"]
CLOCK = ["00:00:00", "12:00:00.000001", "23:59:59.999999"]
OPAQUE = CONDITIONS | ORDER
ENUM = "ENUM('small', 'medium', 'large')"
WIDTHS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64}

DUCKDB = [
    sql("BOOLEAN", ["true", "false"]),
    *(sql(kind, ends(bits, True)) for kind, bits in {**WIDTHS, "HUGEINT": 128}.items()),
    *(sql(f"U{kind}", ends(bits, False)) for kind, bits in WIDTHS.items()),
    sql("UHUGEINT", ends(127, False), since=(1, 5)),
    sql("UHUGEINT", ends(128, False), EVERYTHING, name="UHUGEINT of 128 bits"),
    sql("VARINT", [-256, -1, 0, 255, 256, 10**50], OPAQUE),
    *(sql(kind, [*FLOATS, 0.7, NAN]) for kind in ("FLOAT", "DOUBLE")),
    *(sql(f"DECIMAL({digits}, 2)", DECIMALS) for digits in (4, 38)),
    sql("VARCHAR", [text for text in TEXTS if "\0" not in text]),
    sql("VARCHAR COLLATE nocase", ["a", "A", "b"], EVERYTHING),
    sql("JSON", ['{"a":1}', '{"a": 1}', "1", "1.0", "null"]),
    sql("BLOB", ["", "a", r"a\x00b", r"a\x00c", r"\xFF"]),
    sql("BIT", ["0", "1", "00", "01", "101", "000000001"], OPAQUE),
    sql("UUID", UUIDS, LITERALS),
    sql(ENUM, SIZES, name="ENUM"),
    sql("DATE", ["infinity", "1969-12-31", "2024-02-29", "-infinity"]),
    *(sql(f"TIMESTAMP{unit}", ENDLESS) for unit in ("", "_S", "_MS", "_NS", "TZ", "TZ_NS")),
    sql("TIME", CLOCK),
    sql("TIME_NS", CLOCK, since=(1, 5)),
    sql("TIME", [*CLOCK, "24:00:00"], EVERYTHING, name="TIME at the end of the day"),
    sql("TIMETZ", ["12:00:00+02", "12:00:00+00", "11:00:00-05"], EVERYTHING),
    sql("INTERVAL", ["-1 second", "23 hours", "1 day", "2 days"], CONDITIONS),
    sql("INTERVAL", ["25 hours", "1 day", "2 days"], CONDITIONS, name="long hours", since=(2,)),
    sql(
        "INTERVAL",
        ["24 hours", "1 day", "1 month", "30 days"],
        CONDITIONS | {"min", "max"},
        ("Intervals", *EQUALITY, "sorted"),
        "INTERVAL of equal lengths",
    ),
    sql("INTERVAL", ["1 hour", "3000000 hours"], EVERYTHING, name="INTERVAL of centuries"),
    sql("INTEGER[]", ["[]", "[1]", "[1, 2]", "[2]", "[NULL]", "[1, NULL]"], CONDITIONS),
    Sample("ARRAY", [f"array_value('{size}'::{ENUM})" for size in SIZES], CONDITIONS),
    Sample("STRUCT", ["{'a': 1, 'b': 2}", "{'a': 1, 'b': NULL}", "{'a': 0, 'b': 3}"], CONDITIONS),
    Sample("TUPLE", [f"(1, '{size}'::{ENUM})" for size in SIZES], CONDITIONS),
    Sample("MAP", [f"MAP {{'{size}'::{ENUM}: 1}}" for size in SIZES], CONDITIONS),
    Sample(
        "MAP in two orders",
        ["MAP {1: 1, 2: 2}", "MAP {2: 2, 1: 1}", "MAP {1: 3}"],
        CONDITIONS,
        ("Maps", *EQUALITY, *ORDER),
    ),
    Sample("UNION", [f"{v}::UNION(n INT, s VARCHAR)" for v in (1, "'a'")], EVERYTHING),
    Sample("VARIANT", ["1::VARIANT", "1::BIGINT::VARIANT"], EVERYTHING - {"is_null"}, since=(2,)),
    sql("GEOMETRY", ["POINT (1 2)", "POINT (2 1)", "LINESTRING (0 0, 1 1)"]),
    Sample("TYPE", ["get_type(1)"], EVERYTHING),
    Sample("NULL", ["NULL"]),
]


def series(name, values, kind=None, refused=frozenset(), differs=(), since=()):
    """The type is made late, as an older Polars may lack it."""

    def make():
        return pl.Series([*values, None], dtype=kind() if kind else getattr(pl, name.split()[0]))

    return Sample(name, make, refused, differs, since)


POLARS = [
    series("Boolean", [True, False]),
    *(series(f"Int{bits}", ends(bits, True)) for bits in WIDTHS.values()),
    *(series(f"UInt{bits}", ends(bits, False)) for bits in WIDTHS.values()),
    *(series(name, [1, 2**100], refused=EVERYTHING) for name in ("Int128", "UInt128")),
    series("List of Int128", [[1]], lambda: pl.List(pl.Int128), EVERYTHING),
    *(series(f"Float{bits}", FLOATS) for bits in (16, 32, 64)),
    series("Float64 with NaN", [*FLOATS, NAN], differs=("NaN", "max")),
    series("Decimal", DECIMALS, lambda: pl.Decimal(10, 2)),
    series("String", TEXTS),
    series("Binary", BYTES),
    series("Categorical", SIZES),
    series("Enum", SIZES, lambda: pl.Enum(SIZES), since=(1, 41)),
    series("Date", [each.date() for each in TIMES]),
    series("Time", [time(0), time(12, 0, 0, 1), time.max]),
    *(series(f"Datetime {u}", TIMES, lambda u=u: pl.Datetime(u)) for u in ("ms", "us", "ns")),
    series(
        "Datetime with a zone",
        [each.replace(tzinfo=UTC) for each in TIMES],
        lambda: pl.Datetime("us", "Europe/Oslo"),
    ),
    *(series(f"Duration {u}", LENGTHS, lambda u=u: pl.Duration(u)) for u in ("ms", "us", "ns")),
    series("Null", []),
    series("Object", UUIDS, refused=EVERYTHING),
    series("List", [[], [1], [1, 2], [2]], lambda: pl.List(pl.Int8), CONDITIONS),
    series(
        "List with nulls",
        [[1], [None], [2]],
        lambda: pl.List(pl.Int8),
        CONDITIONS,
        ("Nulls inside a value", *ORDER),
    ),
    series("List of Null", [[], [None]], lambda: pl.List(pl.Null), CONDITIONS),
    series(
        "List of Enum",
        [[size] for size in SIZES],
        lambda: pl.List(pl.Enum(SIZES)),
        CONDITIONS,
        since=(1, 41),
    ),
    series("Array", [[1, 2], [2, 1]], lambda: pl.Array(pl.Int8, 2), CONDITIONS, since=(1, 44)),
    series(
        "Struct",
        [{"a": size, "b": other} for size in SIZES for other in SIZES[:2]],
        lambda: pl.Struct({"a": pl.Enum(SIZES), "b": pl.Categorical()}),
        CONDITIONS,
        since=(1, 44),
    ),
    series("Map", [{"a": 1}, {"a": 2}, {"b": 1}], lambda: pl.Map(pl.String, pl.Int8), CONDITIONS),
    series("Extension", [2, 1], lambda: pl.Extension("a.name", pl.Int64, "a note")),
]


def array(kind, values, refused=frozenset(), differs=(), name=None):
    return Sample(name or kind, lambda: np.array(values, kind), refused, differs)


UNITS = ["Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "10s", "2D", "25us"]
TICKS = [-3, 0, 1, 20]

NUMPY = [
    array("?", [True, False]),
    *(array(code, ends(8 * np.dtype(code).itemsize, code.islower())) for code in "bhilqBHILQ"),
    *(array(code, FLOATS) for code in "efd"),
    array("d", [*FLOATS, NAN], differs=("NaN", "min", *CONDITIONS), name="d with NaN"),
    *(array(code, [1, 2], EVERYTHING) for code in "gFDG"),
    array(">i4", ends(32, True)),
    array(">f8", FLOATS),
    array("S3", BYTES),
    array("U20", TEXTS),
    array(">U20", TEXTS),
    array("U5", SIZES),
    array("T", [*TEXTS[:3], *TEXTS[5:], "a\0"]),
    array("V3", [b"a\0b", b"a\0c", b"\0\0\0"]),
    array("O", TEXTS),
    array("i2,S3", [(1, b"a\0b"), (1, b"a\0c"), (-1, b"z")], CONDITIONS),
    *(array(f"M8[{unit}]", TICKS) for unit in UNITS),
    *(array(f"m8[{unit}]", TICKS) for unit in UNITS[2:]),
    *(array(f"m8[{unit}]", TICKS, EVERYTHING) for unit in UNITS[:2]),
    *(array(f"{kind}8[{unit}]", TICKS, EVERYTHING) for kind in "Mm" for unit in ("ps", "fs", "as")),
    array("M8[ps]", [-3000, 0, 1000], name="M8[ps] of whole nanoseconds"),
    array("M8[D]", [1, 2**32 + 1], EVERYTHING, name="M8[D] past 32 bits"),
    array("M8[h]", [1, 2**62], EVERYTHING, name="M8[h] past 64 bits of seconds"),
    array(">M8[s]", TICKS),
    array("M8[s]", [*TICKS, "NaT"], differs=("NaT", "min", "max"), name="M8[s] with NaT"),
    array("i8", [[1, 2], [2, 1]], EVERYTHING, name="two dimensions"),
    Sample("masked", lambda: np.ma.array([3, 1, 2, 0, 9], mask=[0, 0, 0, 1, 1])),
    Sample("masked bytes", lambda: np.ma.array(BYTES, mask=[1, 0, 0, 0, 0, 1])),
    Sample("masked days", lambda: np.ma.array(np.array([2, 1, 2**40], "M8[D]"), mask=[0, 0, 1])),
]


def held(kind, values, refused=frozenset(), differs=(), name=None):
    return Sample(name or str(kind), lambda: pd.Series(values, dtype=kind), refused, differs)


def categorical(name, categories, refused=frozenset(), ordered=True, differs=()):
    def make():
        codes = range(-1, len(categories))
        return pd.Series(pd.Categorical.from_codes(codes, categories, ordered))

    return Sample(f"categories of {name}", make, refused, differs)


MONTHS = pd.PeriodIndex(["2031-05", "1960-01", "2031-03"], freq="M")
BINS = pd.IntervalIndex.from_tuples([(0, 5), (0, 2), (-1, 9)])
OSLO = pd.DatetimeIndex(TIMES, tz="UTC").tz_convert("Europe/Oslo")

PANDAS = [
    held("bool", [True, False]),
    held("int64", ends(64, True)),
    held("uint64", ends(64, False)),
    *(held(kind, [*FLOATS, NAN]) for kind in ("float32", "float64")),
    held("complex128", [1j, 2], EVERYTHING),
    held("boolean", [True, False, None]),
    *(held(f"Int{bits}", [*ends(bits, True), None]) for bits in WIDTHS.values()),
    *(held(f"UInt{bits}", [*ends(bits, False), None]) for bits in WIDTHS.values()),
    *(held(kind, [*FLOATS, None]) for kind in ("Float32", "Float64")),
    *(held(kind, [*SIZES, "", None]) for kind in ("str", "string[python]", "string[pyarrow]")),
    *(held(f"datetime64[{unit}]", [*TIMES, None]) for unit in ("s", "ms", "us", "ns")),
    *(held(f"timedelta64[{unit}]", [*LENGTHS, None]) for unit in ("s", "ns")),
    held(OSLO.dtype, [*OSLO, None], name="datetime64 with a zone"),
    held("period[M]", [*MONTHS, None], LITERALS),
    held(BINS.dtype, BINS, CONDITIONS),
    held("Sparse[int64]", [0, 2**53 + 1, 2**53]),
    held("Sparse[float64]", [NAN, 0.5, -1.0]),
    held(pd.ArrowDtype(pa.decimal128(10, 2)), [*DECIMALS, None]),
    held(pd.ArrowDtype(pa.float64()), [*FLOATS[:2], *FLOATS[3:], None]),
    categorical("text", SIZES),
    categorical("numbers", [3, 2**53 + 1, 2**53]),
    categorical("times with a zone", OSLO[::-1]),
    categorical("periods", MONTHS, LITERALS),
    categorical("intervals", pd.interval_range(0, 3)[::-1], CONDITIONS),
    categorical("dates and times", [date(2024, 1, 1), datetime(2024, 1, 1, 12)], EVERYTHING),
    categorical("no order", SIZES, ordered=False, differs=("Categories with no order", "sorted")),
    held(object, [*SIZES, None, NAN, pd.NA], name="objects of text"),
    held(object, [1, 1.0, 2.5, NAN], name="objects of numbers"),
    held(object, BYTES, name="objects of bytes"),
    held(object, DECIMALS, name="objects of decimals"),
    held(object, [date(2024, 1, 1), date(1, 1, 1)], name="objects of dates"),
    held(object, [(1, 2), (1,), (0, 5)], CONDITIONS, name="objects of tuples"),
    held(object, [1, "1"], EVERYTHING, name="objects of two types"),
    held(object, [1, True, 2], EVERYTHING, name="objects of numbers and booleans"),
    held(object, [2**64, 1], EVERYTHING, name="objects of wide integers"),
]
