"""The aggregates that analysts ask for, the ways that data comes, and the answer's conversions."""

import io
import sys
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest

import keyfold as kf

TOTAL = {"total": kf.sum("v")}
DAYS = [date(2020, 1, day) for day in (1, 2, 3)]


@pytest.mark.parametrize(
    ("aggregate", "x", "y", "wanted"),
    [
        (kf.mean("x", weight="y"), [1, 4, None, 9], [3, 1, 5, None], 1.75),
        (kf.mean("x", weight="y"), [1, 4], [1, -1], None),
        (kf.mean(kf.col("x") > 15), [20, 1, None, 1, 1], None, 0.25),
        (kf.mode("x"), [3, 1, 3, 1, 2], None, 1),
        (kf.mode("x"), ["b", None, None, "a", "b"], None, "b"),
        (kf.histogram("x", [5, 10]), [0, 5, 10], None, [1, 1, 1]),
        (
            kf.histogram("x", [0.5, 2**53 + 1, 10**30]),
            [0, 2**53, 2**53 + 1, 2**63 - 1],
            None,
            [1, 1, 2, 0],
        ),
        (kf.histogram("x", [0]), [-0.0, float("nan"), -1.0], None, [1, 2]),
        (kf.histogram("x", [Decimal("1.005")]), [Decimal("1.00"), Decimal("1.01")], None, [1, 1]),
        (kf.histogram("x", DAYS[1:2]), DAYS, None, [1, 2]),
        (kf.histogram("x", [1], filter="y"), [1], [False], [0, 0]),
        (kf.median("x", interpolate=False), [1, 2, 3, 4], None, 2),
        (kf.quantile("x", 0.07, interpolate=False), list(range(1, 101)), None, 7),
        (
            kf.quantiles("x", [0, 0.34, 1], interpolate=False),
            ["c", "a", "b"],
            None,
            ["a", "b", "c"],
        ),
        (
            kf.median("x", interpolate=False),
            pd.Categorical(list("LSM"), list("SLM"), True),
            None,
            "L",
        ),
        (kf.concat("x", "-"), ["a", None, "b"], None, "a-b"),
        (kf.concat("x", "", order_by=kf.descending("y")), ["a", "", "b"], [1, 2, 3], "ba"),
        (kf.top("x", 2, by="y"), list("abcd"), [1, 2, None, 2], ["b", "d"]),
        (kf.bottom(["x"], 1, by="y"), [None, 1], [0, 1], [{"x": None}]),
        (kf.last("x", skip_nulls=False), ["a", None], None, None),
        (kf.max_by("x", "y", skip_nulls=False), ["a", None, "c"], [1, 2, None], None),
        (kf.latest(["y", "x"], "y"), [1, 2, None], DAYS, {"y": DAYS[2], "x": None}),
        (kf.count_distinct(["x", "y"]), [1, 1, None, None], [1, 2, None, None], 3),
    ],
)
def test_an_aggregate_and_its_saved_state(aggregate, x, y, wanted):
    table = pa.table({"x": x, "y": y or x})
    assert kf.combine_per_key(table, [], {"r": aggregate}).to_pylist() == [{"r": wanted}]
    whole = kf.Aggregator(keys=[], aggregates={"r": aggregate})
    for row in range(len(table)):
        part = kf.Aggregator(table, [], {"r": aggregate})
        part.push(table.slice(row, 1))
        whole.merge(part.state())
    assert whole.finish().to_pylist() == [{"r": wanted}]


@pytest.mark.parametrize(
    "scan",
    [
        pl.scan_parquet,
        pa.dataset.dataset,
        lambda path: pa.dataset.dataset(path).scanner(),
        duckdb.read_parquet,
        lambda path: pa.parquet.ParquetFile(path).iter_batches(1),
    ],
)
def test_a_lazy_source(scan, tmp_path):
    path = str(tmp_path / "rows.parquet")
    pa.parquet.write_table(
        pa.table({"other": [[1]] * 3, "v": [1, 2, 4], "k": list("aba"), "w": [1, 1, 0]}), path
    )
    answer = kf.combine_per_key(scan(path), "k", TOTAL, where=kf.col("w") > 0, sorted=True)
    assert answer.to_pylist() == [{"k": "a", "total": 1}, {"k": "b", "total": 2}]
    assert kf.combine_per_key(scan(path), [], {"n": kf.count()}).to_pylist() == [{"n": 3}]


def test_a_lazy_source_never_computes_an_unused_column():
    frame = pl.LazyFrame({"k": ["a"], "v": [1]}).with_columns(bad=pl.col("k").cast(pl.Int8))
    relation = duckdb.sql("SELECT k, 1 AS v, k::INT AS bad FROM (VALUES ('a')) t(k)")
    for source in (frame, relation):
        assert kf.combine_per_key(source, "k", TOTAL).to_pylist() == [{"k": "a", "total": 1}]


def test_an_unused_column_never_stops_a_run():
    strict = pa.schema(
        [("v", pa.int64()), pa.field("x", pa.int8(), False, {b"\xff": b"\xfe"})], {b"\xff": b""}
    )
    for data in (
        pd.DataFrame({"v": [1, 2], "x": [object(), "a"]}),
        pl.DataFrame({"v": [1, 2], "x": pl.Series([1, 2], dtype=pl.Int128)}),
        pa.table([[1, 2], [None, 1]], schema=strict),
        pa.table([[1, 2], [None, 1]], schema=strict).to_reader(),
        {"v": [1, 2], "x": [object()]},
    ):
        assert kf.combine_per_key(data, [], TOTAL).to_pylist() == [{"total": 3}]


def test_chunks_whose_types_drift():
    text = "k,v,note\na,1,\nb,2,\n,,x\n,4,y\na,0.5,\n"
    first, blanks, fraction = pd.read_csv(io.StringIO(text), chunksize=2)
    running = kf.Aggregator(first, "k", TOTAL, sorted=True)
    running.push([])
    running.push([first, blanks])
    with pytest.raises(kf.InputError, match=r'row 4, field "v": 0\.5 does not fit.*wider schema'):
        running.push(fraction)
    assert running.finish().to_arrow()["total"].to_pylist() == [1, 2, 4]


def test_floats_and_decimals_fit_each_other_exactly_or_not_at_all():
    def last(*chunks):
        tables = [pa.table({"x": chunk}) for chunk in chunks]
        return kf.combine_per_key(tables, [], {"r": kf.last("x")}).to_pylist()[0]["r"]

    decimals = pa.array([Decimal(1234567)], pa.decimal128(38, 18))
    for value in (1234567.0, 1234.5, 1e15 + 0.5, 2.0**53 - 1, -0.0):
        assert last(decimals, [value]) == Decimal(value)
    assert last([0.5], decimals) == 1234567
    for chunks in (
        (decimals, [0.1]),
        (decimals, [1e30]),
        (decimals, [float("nan")]),
        ([0.5], [Decimal("0.1")]),
    ):
        with pytest.raises(kf.InputError, match="does not fit"):
            last(*chunks)
    for given, wanted in ((Decimal("0.1"), 0.1), (0.1, Decimal("0.1"))):
        answer = kf.combine_per_key({"x": [given]}, "x", {})
        assert pa.table(answer, schema=pa.table({"x": [wanted]}).schema)["x"].to_pylist() == [
            wanted
        ]


def test_pandas_gets_lists_of_polars_text():
    lists = {"all": kf.to_list("s"), "rows": kf.to_list(["s"])}
    frame = kf.combine_per_key(pl.DataFrame({"s": ["p"]}), "s", lists).to_pandas()
    assert list(frame["all"][0]) == ["p"] and list(frame["rows"][0]) == [{"s": "p"}]


def test_a_first_push_that_is_refused_sets_no_schema(tmp_path):
    running = kf.Aggregator(keys="k", aggregates=TOTAL)
    with pytest.raises(kf.UnsupportedTypeError, match="needs numbers"):
        running.push([{"k": 1, "v": "one"}])
    with pytest.raises(kf.InputError, match="Utf8"):
        running.push([pa.table({"k": [k], "v": [1]}) for k in (1, "a")])
    running.push([{"k": "a", "v": 0.5}])
    running.push([{"k": "a"}])
    running.save(tmp_path / "state")
    resumed = kf.Aggregator(keys="k", aggregates=TOTAL)
    resumed.merge_file(tmp_path / "state")
    resumed.push([{"k": "a", "v": 1}])
    assert resumed.finish().to_pylist() == [{"k": "a", "total": 1.5}]


def test_lengths_sizes_and_zones_as_people_write_them():
    assert kf.sliding("t", "1h30m", "1.5s", "7d") == kf.sliding(
        "t", timedelta(minutes=90), timedelta(seconds=1.5), timedelta(7)
    )
    assert kf.days("t", time_zone=ZoneInfo("Europe/Oslo")) == kf.days("t", time_zone="Europe/Oslo")
    assert kf.days("t", time_zone=timezone(-timedelta(minutes=210))).time_zone == "-03:30"
    for text, size in (("1MiB", 1 << 20), ("1.5 MB", 1_500_000)):
        with pytest.raises(kf.MemoryLimitError, match=str(size)):
            len(
                kf.combine_per_key(
                    {"v": range(500_000)}, [], {"all": kf.to_list("v")}, memory_limit=text
                )
            )


@pytest.mark.parametrize("memory_limit", [None, "1GB"])
def test_the_answer_converts(memory_limit, monkeypatch):
    data = {"k": [datetime(2020, 1, 1), None], "v": pa.array([2**53 + 1, None], pa.uint64())}
    answer = kf.combine_per_key(data, "k", TOTAL, sorted=True, memory_limit=memory_limit)
    assert answer.schema.names == ["k", "total"]
    assert answer.to_polars()["total"].to_list() == [2**53 + 1, None]
    assert answer.to_pandas()["total"].tolist() == [2**53 + 1, pd.NA]
    assert len(answer) == len(answer.to_arrow()) == len(pl.DataFrame(answer)) == 2
    assert kf.combine_per_key(data, "k", TOTAL, limit=0)
    assert kf.__version__[0].isdigit()
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(kf.Error, match="needs polars"):
        answer.to_polars()


def test_a_notebook_shows_both_ends_and_escapes_text():
    data = {"<b>": [f"<i>{n:03}" for n in range(100)], "v": range(100)}
    page = kf.combine_per_key(data, "<b>", TOTAL, sorted=True)._repr_html_()
    assert "<b>" not in page and "<i>" not in page and "Int64" in page and "100 rows" in page
    assert "&lt;i&gt;000" in page and 'right">99<' in page and "050" not in page
