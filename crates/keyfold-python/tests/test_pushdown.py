"""Passing `where` down to a lazy source never changes an answer."""

import math
import operator
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import keyfold as kf

NOON = datetime(2024, 3, 31, 12)
TIMES = [NOON + timedelta(hours=n, microseconds=m) for n in (-13, 0, 30) for m in (0, 1500)]
INSTANTS = [time.replace(tzinfo=UTC) for time in TIMES]
NUMBERS = [0, 1, -3, 0.7, 0.05, 2.5, Decimal("0.051"), 300, 2**70, math.nan, -math.inf, None]
FLOATS = [-0.0, 0.0, 0.7, 2.5, math.nan, math.inf, -3.0]
TEXTS = ["", "a", "B", "it's", "é", "z\\"]
# Each column's type, its values, and what it is compared with.
COLUMNS = {
    "small": (pa.int8(), [-128, -3, 0, 1, 2, 127], NUMBERS),
    "huge": (pa.uint64(), [0, 1, 2**63, 2**64 - 1], [*NUMBERS, 2**63]),
    "single": (pa.float32(), FLOATS, NUMBERS),
    "double": (pa.float64(), FLOATS, NUMBERS),
    "money": (pa.decimal128(4, 2), [Decimal(n) for n in ("0.05", "0.06", "-3", "99.99")], NUMBERS),
    "^te.xt$": (pa.string(), TEXTS, [*TEXTS, "b", "a\0"]),
    "label": (pa.dictionary(pa.int32(), pa.string()), TEXTS, [*TEXTS, "unseen"]),
    "flag": (pa.bool_(), [True, False], [True, False, None]),
    "day": (pa.date32(), [date(2024, 3, n) for n in (30, 31)], [*TIMES, NOON.date(), date.max]),
    "local": (pa.timestamp("ns"), TIMES, [*TIMES, NOON.date(), datetime.max]),
    "instant": (
        pa.timestamp("ms", "Europe/Oslo"),
        INSTANTS[::2],
        [time.astimezone(ZoneInfo("Asia/Kolkata")) for time in INSTANTS],
    ),
}
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
ASKED = {"rows": kf.to_list("row", order_by="row")}


def random_table(rng):
    """In short runs of each value, so that the statistics of row groups tell them apart."""

    def runs(kind, values):
        picks = [rng.choice([*values, None]) for _ in range(40)]
        return pa.array([picks[row // 3] for row in range(120)], kind)

    columns = {name: runs(kind, values) for name, (kind, values, _) in COLUMNS.items()}
    return pa.table({**columns, "row": range(120)})


def random_condition(rng, depth):
    if depth > 0:
        left, right = (random_condition(rng, rng.randrange(depth)) for _ in range(2))
        return rng.choice([left & right, left | right, ~left])
    name = rng.choice(list(COLUMNS))
    column, others = kf.col(name), COLUMNS[name][2]
    special = [column.is_null(), column.is_in(rng.sample(others, 2)), kf.col("row") % 3 == 0]
    return rng.choice([*special, *(compare(column, rng.choice(others)) for compare in COMPARISONS)])


SOURCES = {
    "LazyFrame": pl.scan_parquet,
    "LazyFrame of an Enum": lambda path: pl.scan_parquet(path).cast(
        {"label": pl.Enum([*TEXTS, "unseen"])}
    ),
    "Dataset": ds.dataset,
    "relation": duckdb.read_parquet,
}


@pytest.mark.parametrize("source", SOURCES)
def test_the_answer_is_that_of_all_the_rows(source, tmp_path):
    rng, path, opened = random.Random(5), str(tmp_path / "rows.parquet"), SOURCES[source]
    pq.write_table(random_table(rng), path, row_group_size=5)
    whole = opened(path)
    whole = (
        whole.collect()
        if "Lazy" in source
        else whole.to_table()
        if source == "Dataset"
        else pa.table(whole)
    )
    passed_down = 0
    for _ in range(400):
        where = random_condition(rng, rng.randrange(3))
        found = kf.combine_per_key(opened(path), [], ASKED, where=where)
        assert found.to_pylist() == kf.combine_per_key(whole, [], ASKED, where=where).to_pylist(), (
            where
        )
        passed_down += found.report.rows < 120
    assert passed_down > 120


@pytest.mark.parametrize(
    "opened",
    [
        pl.scan_parquet,
        lambda folder: ds.dataset(folder, partitioning="hive"),
        lambda folder: duckdb.read_parquet(f"{folder}/*/*", hive_partitioning=True),
    ],
)
def test_other_partitions_stay_unread(opened, tmp_path):
    pq.write_to_dataset(pa.table({"part": [1, 2, 3], "x": [10, 20, 30]}), tmp_path, ["part"])
    next((tmp_path / "part=3").iterdir()).write_bytes(b"no Parquet")
    where = (kf.col("part") < 2.5) & (kf.col("x") % 4 == 0)
    answer = kf.combine_per_key(opened(tmp_path), [], {"x": kf.sum("x")}, where=where)
    assert answer.to_pylist() == [{"x": 20}]


def test_a_stream_still_sees_the_times_of_rejected_rows():
    options = {"window": kf.fixed("at", "1h"), "panes": kf.panes(), "where": kf.col("x") > 1}
    stream = kf.Aggregator(keys=[], aggregates={"n": kf.count()}, **options)
    stream.push(pl.LazyFrame({"at": [NOON, TIMES[-1]], "x": [2, 0]}))
    assert stream.latest_time == TIMES[-1]


def test_json_is_compared_as_text():
    rows = duckdb.sql("SELECT to_json(v) AS x FROM (VALUES ('a')) t(v)")
    answer = kf.combine_per_key(rows, [], {"n": kf.count()}, where=kf.col("x") != "")
    assert answer.to_pylist() == [{"n": 1}]
