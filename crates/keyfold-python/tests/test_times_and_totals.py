"""Whose days a window means, and the total of no rows."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

import keyfold as kf

N = {"n": kf.count()}
NEW_YORK = ZoneInfo("America/New_York")


def bounds(times, window):
    answer = kf.combine_per_key({"t": times}, [], N, window=window, sorted=True).to_pylist()
    return [(row["window_start"], row["window_end"]) for row in answer]


@pytest.mark.parametrize("calendar", [kf.days, kf.weeks, kf.months, kf.years])
def test_a_time_without_a_zone_is_refused_under_one(calendar):
    naive = datetime(2024, 1, 2, 2)
    with pytest.raises(kf.ArgumentError, match="assume_utc"):
        bounds([naive], calendar("t", time_zone=NEW_YORK))
    [said] = bounds([naive], calendar("t", time_zone=NEW_YORK, assume_utc=True))
    [zoned] = bounds([naive.replace(tzinfo=UTC)], calendar("t", time_zone=NEW_YORK))
    assert tuple(bound.replace(tzinfo=UTC) for bound in said) == zoned


@pytest.mark.parametrize("offset", ["-2h", -timedelta(hours=2), pd.Timedelta("-2h")])
def test_an_offset_may_be_negative(offset):
    day = (datetime(2024, 1, 1, 22), datetime(2024, 1, 2, 22))
    for window in (
        kf.fixed("t", "1d", offset),
        kf.sliding("t", "1d", "1d", offset),
        kf.days("t", offset=offset),
    ):
        assert bounds([datetime(2024, 1, 1, 23)], window) == [day]
        assert kf.from_json(kf.to_json([], N, window=window))["window"] == window


def test_local_days_begin_at_their_offset_all_year():
    times = [datetime(2024, 3, 10, hour, tzinfo=NEW_YORK) for hour in (5, 6)]
    sixes = [datetime(2024, 3, day, 6, tzinfo=NEW_YORK) for day in (9, 10, 11)]
    assert bounds(times, kf.days("t", offset="6h")) == [(sixes[0], sixes[1]), (sixes[1], sixes[2])]
    running = kf.Aggregator(keys=[], aggregates=N, window=kf.days("t", offset="6h"))
    running.push({"t": times})
    saved = kf.load(running.state())
    assert saved.ask(window=kf.months("t", offset="6h")).to_pylist()[0]["n"] == 2
    with pytest.raises(kf.ArgumentError, match="do not make up"):
        saved.ask(window=kf.months("t"))


@pytest.mark.parametrize("memory_limit", [None, "1MiB"])
def test_a_total_of_no_rows_is_one_row(memory_limit):
    rows, asked = {"k": ["a"], "x": [1]}, N | {"sum": kf.sum("x")}
    options = {"where": kf.col("x") > 1, "memory_limit": memory_limit}
    nothing = {"n": 0, "sum": None}
    assert kf.combine_per_key(rows, [], asked, **options).to_pylist() == [nothing]
    rolled_up = kf.combine_per_key(rows, kf.rollup("k"), asked, **options)
    assert rolled_up.to_pylist() == [{"k": None, "grouping": 1} | nothing]
    running = kf.Aggregator(keys="k", aggregates=asked, **options)
    running.push(rows)
    assert kf.load(running.state_partitions(3)).ask([]).to_pylist() == [nothing]
    assert running.finish().to_pylist() == []
