"""Types that mean more than their storage, and numbers that floats would bend."""

import random
import statistics
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace
from uuid import UUID

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tzdata

import keyfold as kf

SIZES = ["small", "medium", "large"]
MINUTE = 60 * 10**9


def ask(data, keys=(), **options):
    aggregates = {name: agg for name, agg in options.items() if isinstance(agg, kf.Agg)}
    options = {name: value for name, value in options.items() if name not in aggregates}
    table = pa.table(kf.combine_per_key(data, keys, aggregates, **options))
    table.validate(full=True)
    return table


def of(agg, values):
    return ask(pa.table({"v": values}), result=agg)["result"][0].as_py()


def sizes(values, categories=SIZES):
    return pd.DataFrame({"v": pd.Categorical(values, categories, ordered=True)})


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_ordered_categories_compare_in_their_order(library):
    values = ["medium", "large", None, "small"]
    frame = sizes(values).assign(n=range(4))
    if library == "polars":
        frame = pl.DataFrame({"v": pl.Series(values, dtype=pl.Enum(SIZES)), "n": range(4)})
    assert ask(
        frame,
        max=kf.max("v"),
        min=kf.min("v"),
        top=kf.top("v", 2),
        by=kf.max_by("n", "v"),
        list=kf.to_list("n", order_by=kf.descending("v")),
    ).to_pylist() == [
        {"max": "large", "min": "small", "top": ["large", "medium"], "by": 1, "list": [1, 0, 3, 2]}
    ]
    assert ask(frame, "v", sorted=True)["v"].to_pylist() == [*SIZES, None]
    assert (
        ask(frame, "v", c=kf.count(), order_by=kf.descending("c"), limit=1)["v"][0].as_py()
        == "small"
    )
    assert ask(frame, "n", f=kf.first("v"), order_by="f", limit=2)["n"].to_pylist() == [3, 0]


def test_categories_inside_a_struct_compare_in_their_order():
    nested = pa.StructArray.from_arrays([pa.array(sizes(SIZES)["v"])], ["size"])
    assert of(kf.max("v"), nested) == {"size": "large"}


def test_orders_that_agree_are_joined_and_others_refused():
    def started(frame, agg):
        running = kf.Aggregator(pa.Schema.from_pandas(frame), [], {"r": agg})
        running.push(frame)
        return running

    top = kf.top("v", 3)
    running = started(sizes(["large", "small"], ["small", "large"]), top)
    backwards = sizes(["small"], SIZES[::-1])
    with pytest.raises(kf.InputError, match="contradict"):
        running.push(backwards)
    with pytest.raises(kf.StateError, match="contradict"):
        running.merge(started(backwards, top).state())
    with pytest.raises(kf.InputError, match="no place"):
        running.push([{"v": "tiny"}])
    running.merge(started(sizes(["medium"]), top).state())
    assert pa.table(running.snapshot())["r"][0].as_py() == SIZES[::-1]
    running.push(sizes(["huge"], ["large", "huge"]))
    assert pa.table(running.finish())["r"][0].as_py() == ["huge", "large", "medium"]

    counting = started(sizes(["large"]), kf.count_distinct("v"))
    counting.push(backwards)
    assert pa.table(counting.finish())["r"][0].as_py() == 2


def test_an_extension_type_stays_on_keys_and_values():
    months = pd.DataFrame({"v": pd.PeriodIndex(["2031-05", "2031-03"], freq="M")})
    kind = pa.table(months)["v"].type
    assert ask(months, r=kf.min("v")).to_pandas()["r"][0] == pd.Period("2031-03")
    answer = ask(months, "v", first=kf.first("v"), top=kf.top("v", 1), all=kf.to_list("v"))
    assert answer.schema.types == [kind, kind, pa.list_(kind), pa.list_(kind)]
    for agg in (kf.sum("v"), kf.mean("v"), kf.median("v"), kf.stddev("v")):
        with pytest.raises(kf.UnsupportedTypeError, match=r"pandas\.period"):
            ask(months, r=agg)
    assert of(kf.max("v"), pa.array([UUID(int=1).bytes], pa.uuid())) == UUID(int=1)


def test_the_bins_of_pandas_keep_their_type_and_order():
    frame = pd.DataFrame({"v": pd.cut([12, 3], [0, 5, 20])})
    assert ask(frame, "v", sorted=True).to_pandas()["v"].tolist() == list(frame["v"].cat.categories)


def test_an_extension_type_is_part_of_the_schema_check():
    def started(freq):
        table = pa.table(pd.DataFrame({"v": pd.PeriodIndex(["2031-05-01"], freq=freq)}))
        running = kf.Aggregator(table.schema, "v", {})
        running.push(table)
        return running, table

    (by_month, _), (by_day, days) = started("M"), started("D")
    with pytest.raises(kf.InputError, match='"D"'):
        by_month.push(days)
    with pytest.raises(kf.StateError, match="period"):
        by_month.merge(by_day.state())


def test_opaque_values_are_keys_but_have_no_order():
    connection = duckdb.connect(config={"arrow_lossless_conversion": True})
    huge = connection.sql("SELECT unnest([255, 256, -1, -1])::HUGEINT AS v")
    assert ask(huge, "v").num_rows == 3
    for options in ({"r": kf.max("v")}, {"keys": "v", "sorted": True}):
        with pytest.raises(kf.UnsupportedTypeError, match="no order"):
            ask(huge, **options)


def test_any_byte_but_zero_is_a_true_bool8():
    table = pa.table({"v": pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 1, -7], "i1"))})
    assert ask(table, "v", n=kf.count(), sorted=True)["n"].to_pylist() == [1, 2]
    answer = ask(table, s=kf.sum("v"), least=kf.min("v"), a=kf.all("v"), n=kf.count(filter="v"))
    assert answer.to_pylist() == [{"s": 2, "least": False, "a": False, "n": 2}]


def test_date64_stays_whole_days():
    days = [date(2024, 1, 1), date(2024, 1, 2)]
    for agg in (kf.mean("v"), kf.median("v"), kf.quantiles("v", [0.2, 0.7])):
        assert of(agg, pa.array(days, pa.date64())) == of(agg, pa.array(days, pa.date32()))
    with pytest.raises(kf.ArgumentError, match="whole number"):
        ask({"v": pa.array(days, pa.date64())}, window=kf.fixed("v", timedelta(hours=1)))


def test_intervals():
    def intervals(*parts):
        return pa.array(parts, pa.month_day_nano_interval())

    minutes = intervals(*((0, 0, n * MINUTE) for n in (10, 50, 10)))
    assert of(kf.sum("v"), minutes) == (0, 0, 70 * MINUTE)
    assert of(kf.median("v"), minutes) == (0, 0, 10 * MINUTE)
    assert of(kf.count_distinct("v"), minutes) == 2
    mixed = intervals((0, 1, 0), (0, 0, 1500 * MINUTE), (0, 2, -1500 * MINUTE))
    assert [of(agg("v"), mixed) for agg in (kf.max, kf.min, kf.mean)] == [
        (0, 0, 1500 * MINUTE),
        (0, 2, -1500 * MINUTE),
        (0, 1, 0),
    ]
    months = intervals((1, 2, 3), (1, 0, 0))
    assert of(kf.sum("v"), months) == (2, 2, 3)
    for agg in (kf.min, kf.max, kf.mean, kf.median):
        with pytest.raises(kf.UnsupportedTypeError, match="months"):
            of(agg("v"), months)
    unused = pa.table({"v": months, "is_taken": [False, False]})
    assert ask(unused, r=kf.min("v", filter="is_taken"))["r"].to_pylist() == [None]


def test_the_deviation_of_times_is_a_length_of_time():
    lengths = [timedelta(minutes=n) for n in (10, 20, 30)]
    assert of(kf.stddev("v"), lengths) == lengths[0]
    assert of(kf.stddev("v"), [datetime(2024, 1, 1) + length for length in lengths]) == lengths[0]
    assert of(kf.stddev("v"), [date(2024, 1, day) for day in (1, 3, 5)]) == timedelta(days=2)
    assert of(kf.stddev("v"), lengths[:1]) is None


def test_maps_are_equal_whatever_the_order_of_their_entries():
    maps = pa.array([{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 2}], pa.map_(pa.string(), pa.int8()))
    assert ask({"v": maps}, "v", n=kf.count(), sorted=True)["n"].to_pylist() == [2, 1]


def test_a_null_inside_a_value_is_last_in_every_comparison():
    lists = [[2], [None], [1]]
    assert of(kf.min("v"), lists) == of(kf.min_by("v", "v"), lists) == [1]
    assert of(kf.max("v"), lists) == of(kf.max_by("v", "v"), lists) == [None]
    assert of(kf.bottom("v", 3), lists) == [[1], [2], [None]]
    answer = ask({"v": [None, *lists]}, "v", order_by=kf.descending("v"))
    assert answer["v"].to_pylist() == [[None], [2], [1], None]


@pytest.mark.parametrize(
    ("kind", "digits"),
    [(pa.decimal64(9, 2), 9), (pa.decimal128(38, 7), 38), (pa.decimal256(70, 30), 70)],
)
def test_statistics_of_decimals_are_rounded_once(kind, digits):
    rng = random.Random(digits)
    for _ in range(30):
        base = rng.randrange(-(10 ** (digits - 1)), 10 ** (digits - 1))
        spread = 10 ** rng.randrange(1, digits - 1)
        texts = [f"{base + rng.randrange(spread)}e-{kind.scale}" for _ in range(rng.randint(2, 6))]
        exact = [Fraction(text) for text in texts]
        decimals = pa.array(map(Decimal, texts), kind)
        assert of(kf.mean("v"), decimals) == float(statistics.mean(exact))
        assert of(kf.median("v"), decimals) == float(statistics.median(exact))
        tenth = statistics.quantiles(exact, n=10, method="inclusive")[0]
        assert of(kf.quantile("v", 0.1), decimals) == float(tenth)
        wanted = pytest.approx(float(statistics.variance(exact)), rel=1e-12, abs=0)
        assert of(kf.variance("v"), decimals) == wanted
        assert of(kf.covariance("v", "v"), decimals) == wanted


def test_statistics_of_large_integers_are_rounded_once():
    assert of(kf.median("v"), [-(2**63), 2**63 - 1]) == -0.5
    values = [2**53 + 1] * 3
    assert of(kf.mean("v"), values) == float(Fraction(sum(values), 3))


def test_an_approximate_quantile_stays_among_the_values():
    assert of(kf.approx_quantile("v", 0.5), [1, *[503] * 9, 1000]) == 503
    day = range(1_790_000_000, 1_790_086_400)
    assert of(kf.approx_quantile("v", 0.5), day) == pytest.approx(statistics.median(day), abs=1)


def day_starts(times, zone):
    table = pa.table({"t": pa.array(times, pa.timestamp("s", "UTC"))})
    return ask(table, window=kf.days("t", time_zone=zone), sorted=True)["window_start"].to_pylist()


def test_zones_have_current_rules_that_run_on():
    noon = datetime(2026, 12, 15, 12, tzinfo=UTC)
    for zone, hour in {
        "America/Vancouver": 7,
        "America/Winnipeg": 5,
        "Africa/Casablanca": 0,
    }.items():
        assert day_starts([noon], zone) == [noon.replace(hour=hour)]
    midnight = datetime(2100, 6, 30, 23, tzinfo=UTC)
    times = [midnight + timedelta(minutes=30), midnight + timedelta(hours=12, minutes=30)]
    assert day_starts(times, "Europe/Lisbon") == [midnight]
    zoned = pa.table({"t": pa.array([noon], pa.timestamp("s", "America/Vancouver"))})
    assert "2026-12-15T05:00:00-07:00" in str(kf.combine_per_key(zoned, "t", {}))


def test_a_newer_tzdata_package_is_followed(tmp_path, monkeypatch):
    (tmp_path / "zoneinfo/Europe").mkdir(parents=True)
    tokyo = Path(tzdata.__path__[0], "zoneinfo/Asia/Tokyo").read_bytes()
    (tmp_path / "zoneinfo/Europe/Lisbon").write_bytes(tokyo)
    noon = datetime(2024, 1, 2, 12, tzinfo=UTC)
    for version, hours in (("2999a", 21), ("2020a", 12)):
        package = SimpleNamespace(__path__=[tmp_path], IANA_VERSION=version)
        monkeypatch.setitem(sys.modules, "tzdata", package)
        assert day_starts([noon], "Europe/Lisbon") == [noon - timedelta(hours=hours)]
