"""Rollups, loading and asking, and questions as data."""

import json
import pickle
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from tables import AGGREGATES, assert_same, random_table

import keyfold as kf

TABLE = random_table(np.random.default_rng(5), 3_000)
EVERY = {f"{name}_": aggregate for name, (aggregate, _) in AGGREGATES.items()}
FIXTURES = Path(__file__).parents[3] / "tests" / "fixtures"


@pytest.mark.parametrize(
    ("keys", "clause"),
    [
        (kf.rollup("flag", "day", "money"), "ROLLUP (flag, day, money)"),
        (kf.cube("flag", "word"), "CUBE (flag, word)"),
        (
            kf.grouping_sets(["day", "flag"], "money", []),
            "GROUPING SETS ((day, flag), (money), ())",
        ),
    ],
)
def test_rollups_agree_with_duckdb(keys, clause):
    names = ["rows", "sum_money", "mean", "median", "distinct", "top", "min"]
    ours = kf.combine_per_key(TABLE, keys, {f"{n}_": EVERY[f"{n}_"] for n in names}, sorted=True)
    listed = ", ".join(keys.keys)
    columns = ", ".join(f"{AGGREGATES[name][1]} AS {name}_" for name in names)
    query = f"""SELECT {listed}, grouping({listed}) AS "grouping", {columns} FROM t
                GROUP BY {clause} ORDER BY ALL"""
    assert_same(pa.table(ours), duckdb.connect().register("t", TABLE).sql(query).to_arrow_table())


def saved_by_day(folder, **question):
    for day, start in enumerate(range(0, len(TABLE), 700)):
        running = kf.Aggregator(**question)
        part = TABLE.slice(start, 700)
        running.push(pl.from_arrow(part) if day % 2 else part)
        running.save(folder / f"{day}.kf")
    return sorted(folder.glob("*.kf"))


@pytest.mark.parametrize("memory_limit", [None, "32MiB"])
def test_loaded_state_knows_its_question_and_answers_others(tmp_path, memory_limit):
    saved = {"keys": ["flag", "word"], "aggregates": EVERY, "window": kf.days("time")}
    files = saved_by_day(tmp_path, **saved, where=kf.col("small") != 3)
    loaded = kf.load([files[0].read_bytes(), *files[1:]], memory_limit=memory_limit)
    assert {name: getattr(loaded, name) for name in saved} == saved
    assert "by ('flag', 'word') in days" in repr(loaded)
    for changes in [
        {},
        {"keys": "flag", "window": kf.months("time")},
        {"keys": kf.rollup("flag"), "window": None},
        {"keys": [], "window": kf.sliding("time", "7d", "1d"), "aggregates": {"s": kf.sum("x")}},
        {"aggregates": {"q": kf.quantile("x", 0.2)}, "order_by": kf.descending("q"), "limit": 3},
    ]:
        where = kf.col("word") < "w5"
        direct = kf.combine_per_key(
            TABLE, **saved | changes, where=where & (kf.col("small") != 3), sorted=True
        )
        assert_same(pa.table(loaded.ask(**changes, where=where, sorted=True)), pa.table(direct))
    with pytest.raises(
        kf.ArgumentError, match=r"cannot give last\('x'\) by.*'mean_' = mean\('x'\)"
    ):
        loaded.ask(aggregates={"m": kf.last("x", order_by="word")})
    before = loaded.ask([], {"n": kf.count()}, window=None).to_pylist()[0]["n"]
    loaded.push(TABLE.to_pylist())
    assert loaded.ask([], {"n": kf.count()}, window=None).to_pylist() == [{"n": 2 * before}]


def test_format_1_loads_without_its_question():
    loaded = kf.load(FIXTURES / "v1-sliding.keyfold")
    assert loaded.window == kf.sliding("t", "5d", "2d") and loaded.keys == ["k"]
    assert loaded.ask([], window=None).to_pylist() == [{"rows": 1000}]
    with pytest.raises(kf.ArgumentError, match="only Rust"):
        kf.load(FIXTURES / "v1-custom.keyfold")


@pytest.mark.parametrize(
    ("states", "error", "words"),
    [
        ([], kf.ArgumentError, "no state"),
        (7, kf.ArgumentError, "paths"),
        (b"junk", kf.StateError, "not keyfold state"),
        ("absent.kf", kf.FileError, "absent.kf"),
        ([FIXTURES / "v1-sum.keyfold", FIXTURES / "v2-top.keyfold"], kf.StateError, "v2-top"),
    ],
)
def test_what_cannot_be_loaded_is_refused(states, error, words):
    with pytest.raises(error, match=words):
        kf.load(states)


def test_a_question_survives_json_and_pickle():
    values = [
        None,
        True,
        "é\n",
        b"\0",
        15,
        -0.0,
        0.1,
        2.5,
        1e300,
        -5e-324,
        float("inf"),
        float("nan"),
    ]
    values += [Decimal("-1.50"), 10**70, date(1960, 2, 3), time(1, 2, 3, 4), timedelta(days=-1)]
    values += [datetime(2013, 1, 1, tzinfo=UTC), pd.Timestamp(1_001)]
    question = {
        "keys": kf.grouping_sets(["a", "b"], []),
        "aggregates": EVERY
        | {
            "edges": kf.histogram("x", [0.1, 7]),
            "pick": kf.last(["x", "y"], skip_nulls=False, filter=kf.col("ok")),
            "late": kf.mean(kf.col("x") > kf.col("y")),
            "text": kf.concat("s", ", "),
            "mid": kf.median("s", interpolate=False),
        },
        "window": kf.weeks("t", 2, time_zone="Europe/Oslo", start_day="sunday"),
        "where": kf.col("x").is_in(values) & ~(kf.col("y").is_null() | (kf.col("y") <= 2)),
        "having": kf.col("rows_") > 1,
        "order_by": [kf.descending("rows_"), "a"],
        "limit": 0,
    }
    text = kf.to_json(**question)
    assert json.loads(text)["keys"] == ["a", "b"]
    assert kf.from_json(text) == question == pickle.loads(pickle.dumps(question))
    fine = kf.to_json([], {}, window=kf.fixed("t", pd.Timedelta(1_500, "ns")))
    assert kf.to_json(**pickle.loads(pickle.dumps(kf.from_json(fine)))) == fine
    with pytest.raises(kf.ArgumentError, match="unknown field"):
        kf.from_json('{"key": ["a"]}')


def test_keys_of_a_rollup_are_names():
    with pytest.raises(kf.ArgumentError, match=r'kf.rollup\("a", "b"\)'):
        kf.rollup(["a", "b"])
    with pytest.raises(kf.ArgumentError, match="4096"):
        kf.combine_per_key(TABLE, kf.cube(*TABLE.column_names, "row", "x"), {})
