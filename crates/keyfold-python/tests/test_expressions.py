"""Expressions against exact fractions and DuckDB, and in saved questions."""

import math
import operator
import pickle
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal
from fractions import Fraction
from functools import reduce
from itertools import permutations
from zoneinfo import ZoneInfo

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

import keyfold as kf

X, Y = kf.col("x"), kf.col("y")
NUMBERS = {
    "i8": (pa.int8(), 7),
    "i32": (pa.int32(), 31),
    "i64": (pa.int64(), 63),
    "u64": (pa.uint64(), 64),
    "d64": (pa.decimal64(9, 3), 29),
    "money": (pa.decimal128(15, 2), 49),
    "long": (pa.decimal128(38, 6), 126),
    "wide": (pa.decimal256(50, 4), 160),
    "f": (pa.float64(), 40),
}
SIGNS = [getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "floordiv", "mod")]
ROWS = 24


def each_row(table, value, **options):
    rows = len(next(iter(table.values())))
    given = pa.table({**table, "row": range(rows)})
    asked = {"value": kf.to_list(value)}
    return pa.table(kf.combine_per_key(given, "row", asked, sorted=True, **options))["value"]


def values(table, value, **options):
    return [only for (only,) in each_row(table, value, **options).to_pylist()]


def random_numbers(rng, kind, bits):
    bits = rng.choice([3, min(bits, 12), bits])
    least = 0 if pa.types.is_unsigned_integer(kind) else -(1 << bits)
    counts = [rng.choice([0, least, *[rng.randrange(least, 1 << bits)] * 8]) for _ in range(ROWS)]
    if pa.types.is_decimal(kind):
        counts = [Decimal(count).scaleb(-kind.scale, Context(prec=99)) for count in counts]
    counts = [count / 8 if kind == pa.float64() else count for count in counts]
    return pa.array([None if rng.random() < 0.15 else count for count in counts], kind)


class TooLarge:
    """A value that does not fit. It is an error only if it is needed."""


def type_of(table, expression):
    asked = {"value": kf.first(expression)}
    return pa.schema(kf.combine_per_key(pa.table(table)[:0], [], asked)).field(0).type


def fitted(value, kind):
    if value is None or value is TooLarge:
        return value
    if pa.types.is_floating(kind):
        return float(value)
    if pa.types.is_decimal(kind):
        count = Fraction(value) * 10**kind.scale
        assert count.denominator == 1
        if abs(count) >= 10 ** (38 if kind.bit_width == 128 else 76):
            return TooLarge
        assert abs(count) < 10**kind.precision
        return Fraction(value)
    least = 0 if kind == pa.uint64() else -(2**63)
    return int(value) if least <= value < least + 2**64 else TooLarge


def computed(sign, left, right):
    if TooLarge in (left, right):
        return TooLarge
    if left is None or right is None or (right == 0 and sign in SIGNS[3:]):
        return None
    number = float if float in (type(left), type(right)) else Fraction
    return sign(number(left), number(right))


def random_expression(rng, table, depth):
    """An expression, and its value in each row."""
    if depth == 0:
        name = rng.choice(list(table))
        given = table[name].to_pylist()
        return kf.col(name), [Fraction(n) if isinstance(n, Decimal) else n for n in given]
    (left, ours), (right, theirs) = (
        random_expression(rng, table, rng.randrange(depth)) for _ in range(2)
    )
    if rng.random() < 0.3:
        right = rng.choice([0, 1, -7, 10**17, Decimal("0.05"), Decimal("-12.5")])
        theirs = [Fraction(right)] * ROWS
    pairs = list(zip(ours, theirs, strict=True))
    match rng.randrange(10):
        case 0:
            change = rng.choice([abs, operator.neg])
            made, wanted = change(left), [n if n in (None, TooLarge) else change(n) for n in ours]
        case 1:
            made, wanted = left.fill_null(right), [b if a is None else a for a, b in pairs]
        case 2:
            made = kf.when(kf.col("i8") > 0, left, right)
            picks = [n is not None and n > 0 for n in table["i8"].to_pylist()]
            wanted = [a if pick else b for pick, (a, b) in zip(picks, pairs, strict=True)]
        case _:
            sign = rng.choice(SIGNS)
            if rng.random() < 0.5:
                left, right, pairs = right, left, [(b, a) for a, b in pairs]
            made, wanted = sign(left, right), [computed(sign, *pair) for pair in pairs]
    kind = type_of(table, made)
    return made, [fitted(value, kind) for value in wanted]


@pytest.mark.parametrize("seed", range(20))
def test_numbers_are_those_of_exact_fractions(seed):
    rng = random.Random(seed)
    for _ in range(25):
        table = {name: random_numbers(rng, *kind) for name, kind in NUMBERS.items()}
        expression, wanted = random_expression(rng, table, 3)
        failing = [row for row, value in enumerate(wanted) if value is TooLarge]
        if failing:
            with pytest.raises(kf.InputError, match=f"row {failing[0]}, .* does not fit"):
                values(table, expression)
        found = values(table, expression, where=~kf.col("row").is_in(failing))
        assert found == [value for value in wanted if value is not TooLarge], expression


@pytest.mark.parametrize("zone", [None, "UTC", "America/St_Johns", "Australia/Lord_Howe"])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_times_are_duckdbs(unit, zone):
    rng, kind = random.Random(1), pa.timestamp(unit, zone)
    seconds = [[None, *(rng.randrange(-(10**9), 2 * 10**9) for _ in range(300))] for _ in "xy"]
    x, y = (pa.array(each, pa.timestamp("s", zone)) for each in seconds)
    table = {"x": x.cast(kind), "y": y, "d": pa.array([None, *range(-150, 150)], pa.date32())}
    cases = {
        f"{part}(x)": getattr(X, part)() for part in ("year", "month", "day", "hour", "minute")
    }
    cases |= {
        "isodow(x)": X.weekday(),
        "x::DATE": X.date(),
        "isodow(d - 3)": (kf.col("d") - timedelta(days=3)).weekday(),
        "d + 40": timedelta(days=40) + kf.col("d"),
        "d + INTERVAL 90 MINUTE": kf.col("d") + timedelta(minutes=90),
        "minute(x + INTERVAL 1500 SECOND)": (X + timedelta(seconds=1500)).minute(),
        "to_seconds(epoch(x) - epoch(y))": X - Y,
        "(epoch(x) - epoch(y)) / 3600": (X - Y) / timedelta(hours=1),
        "floor(abs(epoch(x) - epoch(y)) / 86400)": abs(X - Y) // timedelta(days=1),
        "epoch(x) > epoch(y) + 86400": Y + timedelta(days=1) < X,
        "year(coalesce(d, DATE '2001-02-03'))": kf.col("d").fill_null(date(2001, 2, 3)).year(),
    }
    connection = duckdb.connect()
    connection.execute(f"SET TimeZone = '{zone or 'UTC'}'")
    rows = connection.from_arrow(pa.table(table))
    for sql, expression in cases.items():
        assert values(table, expression) == [n for (n,) in rows.project(sql).fetchall()], sql


@pytest.mark.parametrize(
    ("expression", "kind", "first"),
    [
        (X + 1, pa.int64(), 8),
        (X * 1.0, pa.float64(), 7.0),
        (X * Decimal("0.01"), pa.decimal128(12, 2), Decimal("0.07")),
        (Y * (1 - Y), pa.decimal128(31, 4), Decimal("0.09")),
        (Y * 0.1, pa.decimal128(16, 3), Decimal("0.01")),
        (X / 0, pa.float64(), None),
        (-X // 2, pa.int64(), -4),
        (X + None, pa.null(), None),
        (X * math.inf, pa.float64(), math.inf),
        (kf.when(X > 5, "many", "few"), pa.string(), "many"),
        (kf.when(X > 9, X), pa.int64(), None),
        ((X > 9).fill_null(True), pa.bool_(), False),
        (kf.col("f").fill_null(0.1) == 0.1, pa.bool_(), True),
        (kf.col("s").fill_null("none"), pa.string(), "none"),
        (reduce(operator.add, [X] * 500), pa.int64(), 3500),
    ],
)
def test_types(expression, kind, first):
    table = {
        "x": pa.array([7], pa.int32()),
        "y": pa.array([Decimal("0.1")], pa.decimal128(15, 2)),
        "f": pa.array([None], pa.float32()),
        "s": pa.array([None], pa.string()).dictionary_encode(),
    }
    found = each_row(table, expression)
    assert (found.type.value_type, found[0].as_py()) == (kind, [first])


@pytest.mark.parametrize("small_rows", [1, 30_000])
def test_a_row_that_is_rejected_causes_no_error(small_rows):
    table = pa.table({"x": [3] * small_rows + [2**62] * 3, "y": [1] * small_rows + [0, None, 0]})
    square, is_small, total = X * X, Y > 0, 9 * small_rows

    def ask(aggregate, **options):
        return kf.combine_per_key(table, [], {"r": aggregate}, **options).to_pylist()[0]["r"]

    assert ask(kf.sum(square), where=is_small) == total
    assert ask(kf.sum(square), where=(square > 0) & is_small) == total
    assert ask(kf.sum(square, filter=is_small)) == total
    assert ask(kf.count(filter=square > 0), where=is_small) == small_rows
    assert ask(kf.sum(kf.when(is_small, square, 0))) == total
    assert ask(kf.count(X.fill_null(square))) == small_rows + 3
    for failing in (kf.sum(square), kf.count(filter=square.is_null()), kf.sum(square.fill_null(0))):
        with pytest.raises(kf.InputError, match=f"row {small_rows}, .*x.* \\* .*x.*fit Int64"):
            ask(kf.sum(square, filter=is_small) + failing)


def test_a_push_that_does_not_fit_changes_nothing():
    running = kf.Aggregator(keys=[], aggregates={"r": kf.sum(X * X)})
    running.push({"x": [3]})
    with pytest.raises(kf.InputError, match="row 2"):
        running.push({"x": [1, 2**62]})
    running.push({"x": [0.5]})
    assert running.finish().to_pylist() == [{"r": 9.25}]

    unsigned = kf.Aggregator(keys=[], aggregates={"r": kf.sum(X * Y)})
    unsigned.push({"x": pa.array([3], pa.uint32()), "y": pa.array([3], pa.uint32())})
    with pytest.raises(kf.InputError, match="row 1"):
        unsigned.push(dict.fromkeys("xy", pa.array([2**32 - 1], pa.uint32())))
    assert unsigned.finish().to_pylist() == [{"r": 9}]


def test_a_row_is_an_error_only_where_every_condition_lets_it_count():
    table = {"x": [3, 2**62, 2**62], "y": [1, 0, 2]}
    square = X * X
    asked = {"r": kf.sum(square, filter=Y > 0)}
    assert kf.combine_per_key(table, [], asked, where=Y < 2).to_pylist() == [{"r": 9}]
    for row, kept in [(1, Y < 2), (2, Y > 0)]:
        with pytest.raises(kf.InputError, match=f"row {row}"):
            values(table, kf.when(Y > 1, square, square - 1), where=kept)


def test_a_choice_is_as_large_as_its_larger_side():
    for choice in (kf.when(Y > 0, 1, X), kf.when(Y < 1, X + 1, Y + 1)):
        with pytest.raises(kf.InputError, match="fit Int64"):
            values({"x": [2**40], "y": [0]}, choice * choice)


def test_types_at_the_edges_of_their_rules():
    def column(kind, value):
        return pa.array([value], kind)

    narrow = {"x": column(pa.float32(), 1.5), "y": column(pa.float32(), 2.5)}
    chosen = each_row(narrow, kf.when(X > 2, X, Y))
    assert (chosen.type.value_type, chosen.to_pylist()) == (pa.float32(), [[2.5]])
    blanks = {"x": pa.nulls(1), "y": pa.nulls(1)}
    assert values(blanks, X.fill_null(Y)) == [None]
    long = Decimal(f"{'1' * 25}.{'1' * 15}")
    assert values({"x": [0]}, X + long) == [long]
    full = {"x": column(pa.decimal128(37, 30), 1), "y": column(pa.decimal128(37, 30), 2)}
    assert each_row(full, X + Y).type.value_type == pa.decimal128(38, 30)
    flags = {"x": pa.ExtensionArray.from_storage(pa.bool8(), column(pa.int8(), 5)), "y": [1]}
    for mixed in (X + Y, Y * X):
        with pytest.raises(kf.UnsupportedTypeError, match=r'column "x".*but .*bool8.*`when`'):
            values(flags, mixed)
    assert values(flags, kf.when(X, 1, 0) + Y) == [2]


def test_what_grows_without_bound_is_refused():
    with pytest.raises(kf.ArgumentError, match="32 levels deep"):
        reduce(lambda inner, _: inner * 2, range(40), X)
    with pytest.raises(kf.ArgumentError, match="parts"):
        reduce(lambda inner, _: inner * inner, range(30), X)
    running = kf.Aggregator(keys={"k": reduce(operator.mul, [X, *[1] * 32])}, aggregates={})
    running.push({"x": [5]})
    assert kf.load(running.state()).finish().to_pylist() == [{"k": 5}]


OSLO = ZoneInfo("Europe/Oslo")
SALES = pa.table(
    {
        "at": [
            datetime(2025, 12, 31, 23, 30, tzinfo=UTC) + timedelta(hours=9 * n) for n in range(200)
        ],
        "shop": [f"shop {n % 3}" for n in range(200)],
        "x": [n * 7 % 31 for n in range(200)],
        "y": [None if n % 9 == 0 else Decimal(n) / 4 for n in range(200)],
    }
)
SALES = SALES.set_column(0, "at", SALES["at"].cast(pa.timestamp("us", "Europe/Oslo")))
DAY = kf.col("at").date()
QUESTION = {
    "keys": {"day": DAY, "store": "shop", "big": X > 20},
    "aggregates": {
        "share": kf.sum(X * Y, filter=X % 2 == 0) / kf.sum(X * Y),
        "revenue": kf.sum(X * Y),
        "spread": abs(kf.max("x") - kf.min("x") * 1.5) + Decimal("0.5"),
        "median": kf.median(kf.when(Y.is_null(), -X, X + 1)),
        "last": kf.last("x", order_by=kf.descending(X % 5)),
        "rows": kf.count(),
    },
    "where": kf.col("at") + timedelta(days=1) > datetime(2026, 1, 5, tzinfo=OSLO),
}


def answer(**changes):
    return kf.combine_per_key(SALES, **QUESTION | changes, sorted=True).to_pylist()


def test_a_question_survives_json_and_pickle():
    assert kf.from_json(kf.to_json(**QUESTION))["aggregates"] == QUESTION["aggregates"]
    for copy in (kf.from_json(kf.to_json(**QUESTION)), pickle.loads(pickle.dumps(QUESTION))):
        assert kf.to_json(**copy) == kf.to_json(**QUESTION)
        assert answer(**copy) == answer()
    assert list(answer()[0]) == [*QUESTION["keys"], *QUESTION["aggregates"]]


@pytest.fixture(params=["state", "store"])
def saved(request, tmp_path):
    halves = [SALES[:90], SALES[90:]]
    if request.param == "store":
        for name, half in zip("ab", halves, strict=True):
            kf.Store(tmp_path, **QUESTION).put(name, half)
        return kf.Store(tmp_path)
    running = [kf.Aggregator(**QUESTION) for _ in halves]
    for each, half in zip(running, halves, strict=True):
        each.push(half)
    return kf.load([each.state() for each in running])


def test_state_answers_coarser_questions(saved):
    def ask(*given, **options):
        return saved.ask(*given, sorted=True, **options).to_pylist()

    assert ask() == answer()
    assert ask("big") == answer(keys={"big": X > 20})
    by_month = answer(keys={"month": DAY.month(), "shop": "shop"})
    assert ask({"month": kf.col("day").month(), "shop": "store"}) == by_month
    assert ask({"month": DAY.month(), "shop": "shop"}) == by_month
    assert ask(kf.rollup("day", "big")) == answer(keys=kf.rollup({"day": DAY, "big": X > 20}))
    others = {"each": kf.sum(X * Y) / kf.count(), "days": kf.count_distinct(DAY) - 1}
    others["top"] = kf.max(kf.when(Y.is_null(), -X, X + 1))
    mondays = QUESTION["where"] & (DAY.weekday() == 1)
    assert ask([], others, where=kf.col("day").weekday() == 1) == answer(
        keys=[], aggregates=others, where=mondays
    )
    with pytest.raises(kf.ArgumentError, match="'at', which is not among its keys"):
        ask({"hour": kf.col("at").hour()})


def test_a_key_that_hides_its_column_is_not_taken_for_it(tmp_path):
    store = kf.Store(tmp_path, {"x": X // 10}, {"total": kf.sum("x")})
    store.put("a", {"x": [4, 7, 61]})
    assert store.ask("x", sorted=True).to_pylist() == [{"x": 0, "total": 11}, {"x": 6, "total": 61}]
    with pytest.raises(kf.ArgumentError, match="of which it has only"):
        store.ask([], where=X > 5)
    assert store.erase(X // 10 == 6) == 1
    assert store.ask([]).to_pylist() == [{"total": 11}]


def test_having_and_order_read_formulas():
    asked = {"mean": kf.sum("x") / kf.count(), "total": kf.sum("y")}
    whole = answer(keys={"day": DAY}, aggregates=asked)
    wanted = sorted((row for row in whole if row["mean"] < 20), key=lambda row: -row["mean"])[:5]
    options = {"having": kf.col("mean") < 20, "order_by": kf.descending("mean"), "limit": 5}
    assert answer(keys={"day": DAY}, aggregates=asked, **options) == wanted
    with pytest.raises(kf.ArgumentError, match=r'"r" fails for key .*b.* does not fit Int64'):
        kf.combine_per_key({"k": ["a", "b"], "x": [1, 2**40]}, "k", {"r": kf.sum(X) * kf.max(X)})


TOKYO = pa.array([None, 0], pa.timestamp("us", "Asia/Tokyo"))


@pytest.mark.parametrize(
    ("question", "first", "second"),
    [
        ({"keys": {"k": X // 0.1}}, [1], [Decimal("1.0")]),
        ({"keys": [], "where": X * 0.1 == 0.3}, [3], [Decimal("3.0")]),
        ({"keys": {"k": X * Decimal("0.1")}}, [5], [1.5]),
        ({"keys": {"k": X.fill_null(datetime(2000, 1, 1, tzinfo=UTC)).hour()}}, [None], TOKYO),
    ],
)
def test_types_may_not_drift_to_other_arithmetic(question, first, second):
    running = [kf.Aggregator(aggregates={"n": kf.count()}, **question) for _ in range(2)]
    for each, rows in zip(running, (first, second), strict=True):
        each.push({"x": rows})
    states, before = [each.state() for each in running], running[0].snapshot().to_pylist()
    with pytest.raises(kf.InputError, match="declare a schema"):
        running[0].push({"x": second})
    assert running[0].snapshot().to_pylist() == before
    for order in (states, states[::-1]):
        with pytest.raises(kf.StateError, match="declare a schema"):
            kf.load(order)


def test_types_that_drift_to_the_same_arithmetic_widen():
    batches = [pa.nulls(1, pa.float64()), pa.array([2], pa.int8()), pa.array([Decimal("1.5")])]
    for order in permutations(batches):
        running = kf.Aggregator(keys=[], aggregates={"r": kf.sum(X * 3)})
        for rows in order:
            running.push({"x": rows})
        assert running.finish().to_pylist() == [{"r": Decimal("10.5")}]


def test_states_with_other_formulas_do_not_merge():
    running = [kf.Aggregator(keys=[], aggregates={"r": kf.sum(X) * n}) for n in (2, 3)]
    for each in running:
        each.push({"x": [4]})
    with pytest.raises(kf.StateError, match="another question"):
        kf.load([each.state() for each in running])


def test_a_period_is_not_taken_for_its_number():
    months = pd.DataFrame({"x": pd.period_range("2020-01", periods=2, freq="M")})
    with pytest.raises(kf.UnsupportedTypeError, match="period"):
        kf.combine_per_key(months, {"k": X + 1}, {})


@pytest.mark.parametrize("memory_limit", [None, "2MiB"])
def test_sums_of_narrow_and_wide_decimals_meet_in_many_groups(memory_limit):
    keys = [n * 2_654_435_761 % 2**40 for n in range(200_000)] * 2
    counts = [2**62 if n % 90_001 == 0 else n for n in range(len(keys))]
    table = pa.table({"k": keys, "x": pa.array(counts).cast(pa.decimal128(19, 0))})
    asked = {"r": kf.sum(X * 10, filter=X % 10 != 3)}
    found = pa.table(kf.combine_per_key(table, "k", asked, memory_limit=memory_limit)).to_pydict()
    wanted = dict.fromkeys(keys)
    for key, count in zip(keys, counts, strict=True):
        wanted[key] = wanted[key] if count % 10 == 3 else (wanted[key] or 0) + 10 * count
    assert dict(zip(found["k"], found["r"], strict=True)) == wanted


def test_a_time_of_day_is_not_taken_for_a_duration():
    running = kf.Aggregator(keys=[], aggregates={"r": kf.max(X - time(1))})
    running.push({"x": [time(3)]})
    with pytest.raises(kf.ArgumentError, match="cannot give"):
        running.ask([], {"r": kf.max(X - timedelta(hours=1))})
    difference = kf.max(X - timedelta(hours=1)) - kf.max(X - time(1))
    assert kf.combine_per_key({"x": [time(3)]}, [], {"r": difference}).to_pylist() == [
        {"r": time(0)}
    ]


def test_state_answers_a_filter_that_is_written_another_way():
    running = kf.Aggregator(keys=[], aggregates={"r": kf.sum("y", filter=X > 2)})
    running.push({"x": [2, 3], "y": [10, 20]})
    assert running.ask([], {"r": kf.sum("y", filter=X >= 3)}).to_pylist() == [{"r": 20}]


def test_keys_alone_answer_no_aggregate_that_reads_another_column():
    running = kf.Aggregator(keys="x", aggregates={"r": kf.sum("y")})
    running.push({"x": [2, 3], "y": [20, 10]})
    with pytest.raises(kf.ArgumentError, match="cannot give"):
        running.ask([], {"r": kf.count_distinct(["x", "y"])})


def test_a_median_of_intervals_keeps_no_values_though_a_condition_picks_them():
    picked = kf.when(Y > 0, X, None)
    running = kf.Aggregator(keys=[], aggregates={"r": kf.median(picked)})
    running.push({"x": pa.array([pa.MonthDayNano([0, 2, 3000])]), "y": [1]})
    with pytest.raises(kf.ArgumentError, match="cannot give"):
        running.ask([], {"r": kf.max(picked)})
