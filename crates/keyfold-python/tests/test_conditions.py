"""Conditions, against exact fractions."""

import itertools
import math
import operator
import pickle
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import keyfold as kf

OPERATORS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
NUMBERS = {
    "i8": pa.array([-128, -1, 0, 1, 2, 127, None], pa.int8()),
    "i64": pa.array([-(2**63), 2**53 + 1, 0, 1, None, 2**63 - 1, 2]),
    "u64": pa.array([0, 2**53, 2**63, 1, 2, 2**64 - 1, None], pa.uint64()),
    "f16": pa.array(np.array([-0.0, 0.1, 65504, 1, math.inf, math.nan, 2], np.float16)),
    "f32": pa.array([-math.inf, 0.1, -0.0, 1.5, 2.0**53, -math.nan, None], pa.float32()),
    "f64": pa.array([-(2.0**63), 2.0**53, 0.0, 0.1, 5e-324, 2.0**63, math.nan]),
    "d128": pa.array([-1, Decimal("0.1"), 0, Decimal("0.1"), 2, 127, None], pa.decimal128(9, 2)),
    "d256": pa.array([-(10**50), 2**53 + 1, 0, 1, None, 2**63, 2], pa.decimal256(60, 3)),
}
VALUES = [
    0,
    -0.0,
    1.5,
    -1.5,
    0.1,
    Decimal("0.1"),
    Decimal("1E+3"),
    2**53 + 1,
    2**63,
    -(10**70),
    1e300,
    2.0**63,
    math.inf,
    -math.inf,
    math.nan,
    np.float32(0.1),
    np.int8(2),
]


def picked(columns, condition):
    table = pa.table(columns)
    table = table.append_column("row", pa.array(range(len(table))))
    everywhere = {"rows": kf.to_list("row", filter=condition)}
    filtered = kf.combine_per_key(table, [], everywhere).to_pylist()[0]["rows"] or []
    groups = kf.combine_per_key(table, "row", {}, where=condition, sorted=True)
    assert groups.to_arrow()["row"].to_pylist() == filtered
    return filtered


def rank(number):
    number = number.item() if hasattr(number, "item") else number
    return (1, 0) if number != number else (0, number if math.isinf(number) else Fraction(number))


def expected(compare, left, right):
    pairs = enumerate(zip(left, right, strict=False))
    return [
        row
        for row, (a, b) in pairs
        if a is not None and b is not None and compare(rank(a), rank(b))
    ]


def meant(value, kind):
    """The number that a literal prints as, rounded to a column of floats that has room for it."""
    printed = Decimal(str(value))
    if not pa.types.is_floating(kind):
        return printed
    with np.errstate(over="ignore"):
        rounded = kind.to_pandas_dtype()(str(value))
    return (
        rounded if np.isfinite(rounded) else Fraction(printed) if printed.is_finite() else printed
    )


@pytest.mark.parametrize("name", NUMBERS)
def test_literals_mean_what_they_print_as_and_columns_compare_exactly(name):
    column, own, kind = kf.col(name), NUMBERS[name].to_pylist(), NUMBERS[name].type
    for compare in OPERATORS:
        for value in VALUES:
            wanted = expected(compare, own, itertools.repeat(meant(value, kind)))
            assert picked(NUMBERS, compare(column, value)) == wanted, (compare, value)
        for other, values in NUMBERS.items():
            wanted = expected(compare, own, values.to_pylist())
            assert picked(NUMBERS, compare(column, kf.col(other))) == wanted, (compare, other)
    lists = [0.1, 1.5, 2.0**53, 1e300, 2.0], [2**53 + 1, -128, 127, 128, 2]
    for values in (VALUES, VALUES[:3], [*VALUES, 1, 2, -1, 127], *lists):
        each = (expected(operator.eq, own, itertools.repeat(meant(v, kind))) for v in values)
        equal = set(itertools.chain(*each))
        assert picked(NUMBERS, column.is_in(values)) == sorted(equal)


def test_null_is_unknown():
    x, columns = kf.col("x"), {"x": [1, 2, None], "flag": [None, True, False], "void": [None] * 3}
    assert picked(columns, ~(x > 1)) == [0]
    assert picked(columns, (x > 1) | ~kf.col("flag")) == [1, 2]
    assert picked(columns, ~((x > 1) & kf.col("flag"))) == [0, 2]
    assert picked(columns, x.is_in([1, None])) == [0]
    assert picked(columns, ~x.is_in([1, None])) == picked(columns, x != None) == []  # noqa: E711
    assert picked(columns, ~x.is_in([])) == picked(columns, kf.col("void").is_null()) == [0, 1, 2]
    assert picked({"x": pa.array(["a", None, "a"]).dictionary_encode()}, ~x.is_in([])) == [0, 1, 2]
    assert picked(columns, reduce(operator.or_, [x == n for n in range(2, 1500)])) == [1]


def test_times_compare_across_units_and_zones():
    seconds = pa.array([0, 1, 86_400], pa.timestamp("s"))
    columns = {
        "local": seconds,
        "zoned": seconds.cast(pa.timestamp("ns", "Asia/Tokyo")),
        "day": pa.array([0, 0, 1], pa.date32()),
        "clock": pa.array([0, 1, 2], pa.time32("s")),
        "span": pa.array([-1, 0, 1], pa.duration("ms")),
    }
    assert picked(columns, kf.col("local") >= datetime(1970, 1, 1, microsecond=1)) == [1, 2]
    assert picked(columns, kf.col("local") < np.datetime64(1, "ns")) == [0]
    assert picked(columns, kf.col("local") == date(1970, 1, 2)) == [2]
    assert picked(columns, kf.col("local") == kf.col("day")) == [0, 2]
    assert picked(columns, kf.col("zoned") < datetime.max.replace(tzinfo=UTC)) == [0, 1, 2]
    assert picked(
        columns, kf.col("zoned") == datetime(1970, 1, 1, 2, tzinfo=timezone(timedelta(hours=2)))
    ) == [0]
    assert picked(columns, kf.col("zoned") < pd.Timestamp(10**9 + 1, tz="UTC")) == [0, 1]
    assert picked(columns, kf.col("clock") > time(0, 0, 0, 5)) == [1, 2]
    assert picked(columns, kf.col("span") > pd.Timedelta(-1)) == [1, 2]


@pytest.mark.parametrize(
    "form", [pa.string(), pa.string_view(), pa.dictionary(pa.int8(), pa.large_string())]
)
def test_text_in_any_form(form):
    columns = {"s": pa.array(["b", None, "é", "b", "a"]).cast(form), "t": ["b", "a", "z", "c", ""]}
    assert picked(columns, kf.col("s") > "a") == [0, 2, 3]
    assert picked(columns, kf.col("s") > kf.col("t")) == [2, 4]
    assert picked(columns, kf.col("s").is_in(set("acdeé"))) == [2, 4]


def test_ordered_categories_compare_in_their_order():
    sizes = pd.Categorical(["L", "S", "M", None], ["S", "M", "L"], ordered=True)
    frame = pd.DataFrame({"size": sizes, "k": [1, 2, 2, 3]})
    assert picked(frame, kf.col("size") >= "M") == [0, 2]
    largest = kf.combine_per_key(frame, "k", {"most": kf.max("size")}, having=kf.col("most") > "M")
    assert largest.to_pylist() == [{"k": 1, "most": "L"}]
    with pytest.raises(kf.ArgumentError, match='"XL" has no place'):
        picked(frame, kf.col("size") < "XL")


def test_a_rejected_row_may_lack_its_timestamp():
    table = pa.table({"t": pa.array([None, 0, None], pa.timestamp("s")), "n": [0, 1, 2]})
    running = kf.Aggregator(
        table, [], {"n": kf.count()}, window=kf.fixed("t", "1h"), where=kf.col("n") > 0
    )
    with pytest.raises(kf.InputError, match="row 2"):
        running.push(table)
    running.push(table.slice(0, 2))
    assert running.finish().to_arrow()["n"].to_pylist() == [1]


@pytest.mark.parametrize("memory_limit", [None, "1MiB"])
def test_having_comes_before_the_limit(memory_limit):
    keys = np.random.default_rng(1).zipf(1.2, 200_000) % 50_000
    counts = sorted(
        (-int(n), int(k)) for k, n in zip(*np.unique(keys, return_counts=True), strict=True)
    )
    options = {"order_by": kf.descending("n"), "limit": 50, "memory_limit": memory_limit}
    rare = (kf.col("n") < 4) & (kf.col("k") > 1000)
    answer = kf.combine_per_key({"k": keys}, "k", {"n": kf.count()}, having=rare, **options)
    assert answer.to_pylist() == [{"k": k, "n": -n} for n, k in counts if -n < 4 and k > 1000][:50]


@pytest.mark.parametrize(
    "window", [kf.fixed("t", "10s"), kf.sliding("t", "10s", "5s"), kf.sessions("t", "4s")]
)
def test_having_reads_windows(window):
    table, since = (
        pa.table({"t": pa.array([0, 2, 11, 30], pa.timestamp("s"))}),
        datetime(1970, 1, 1, 0, 0, 11),
    )
    every = kf.combine_per_key(table, [], {"n": kf.count()}, window=window, sorted=True).to_pylist()
    later = kf.combine_per_key(
        table,
        [],
        {"n": kf.count()},
        window=window,
        sorted=True,
        having=kf.col("window_end") > since,
    )
    assert later.to_pylist() == [row for row in every if row["window_end"] > since] != every


def test_an_overflow_counts_only_where_it_is_kept_or_read():
    table, aggregates = (
        {"k": [1, 1, 2], "v": [2**62, 2**62, 1]},
        {"n": kf.count(), "total": kf.sum("v")},
    )
    assert len(kf.combine_per_key(table, "k", aggregates, having=kf.col("n") == 1)) == 1
    with pytest.raises(kf.SumOverflowError):
        kf.combine_per_key(table, "k", aggregates, having=kf.col("total") == 1, limit=1)


def test_where_and_filter_are_part_of_a_saved_question_and_having_is_not():
    def start(bound=1, wanted=(1, 2), having=None):
        count = pickle.loads(pickle.dumps(kf.count(filter=kf.col("x").is_in(wanted))))
        return kf.Aggregator(
            keys="x", aggregates={"n": count}, where=kf.col("x") > bound, having=having
        )

    first = start(having=kf.col("n") > 5)
    first.push({"x": [1, 2]})
    same = start(1.0, (2, Decimal("1.00")))
    same.merge(first.state())
    assert same.finish().to_pylist() == [{"x": 2, "n": 1}]
    for other in (start(bound=0), start(wanted=[1])):
        with pytest.raises(kf.StateError):
            other.merge(first.state())
