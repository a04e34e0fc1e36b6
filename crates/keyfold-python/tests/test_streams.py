"""Streams from Python: its times, its dropped rows, and a process that is killed."""

import os
import signal
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from time import monotonic, sleep
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import keyfold as kf

OSLO = ZoneInfo("Europe/Oslo")


def stream_of(kind, window=None, **panes):
    schema = pa.schema({"t": kind, "note": pa.string()})
    window = window or kf.days("t")
    return kf.Aggregator(schema, [], {"n": kf.count()}, window=window, panes=kf.panes(**panes))


@pytest.mark.parametrize(
    ("kind", "given", "read"),
    [
        (pa.timestamp("s"), datetime(1969, 1, 1, 0, 0, 1, 999), datetime(1969, 1, 1, 0, 0, 1)),
        (pa.timestamp("ms"), date(2013, 1, 2), datetime(2013, 1, 2)),
        (pa.timestamp("ns"), pd.Timestamp(-1), datetime(1969, 12, 31, 23, 59, 59, 999_999)),
        (pa.timestamp("ns"), np.int64(1_000), datetime(1970, 1, 1, 0, 0, 0, 1)),
        (pa.timestamp("s"), 10**30, datetime.max),
        (pa.timestamp("s", "Europe/Oslo"), 10**18, datetime.max.replace(tzinfo=UTC)),
        (
            pa.timestamp("us", "Europe/Oslo"),
            datetime(2013, 7, 1, tzinfo=UTC),
            datetime(2013, 7, 1, 2, tzinfo=OSLO),
        ),
        (
            pa.timestamp("us", "-05:00"),
            0,
            datetime(1969, 12, 31, 19, tzinfo=timezone(timedelta(hours=-5))),
        ),
        (pa.date32(), datetime(2013, 1, 2, 23), date(2013, 1, 2)),
        (pa.date64(), date(2013, 1, 2), date(2013, 1, 2)),
    ],
)
def test_a_watermark_is_floored_and_read_as_the_column_is(kind, given, read):
    stream = stream_of(kind)
    assert stream.watermark is None and len(stream.advance(given)) == 0
    assert str(stream.watermark) == str(read)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "either"),
        ({"watermark": 1, "delay": "1s"}, "either"),
        ({"watermark": datetime(2013, 1, 1)}, "has a zone"),
        ({"watermark": timedelta(1)}, "delay="),
        ({"watermark": True}, "not True"),
        ({"watermark": pd.NaT}, "NaT"),
        ({"delay": timedelta(seconds=-1)}, "not negative"),
        ({"delay": "1ms"}, "whole number"),
    ],
)
def test_what_is_no_watermark_is_refused(arguments, words):
    stream = stream_of(pa.timestamp("s", "UTC"))
    with pytest.raises(kf.ArgumentError, match=words):
        stream.advance(**arguments)
    assert stream.watermark is None


def test_only_a_stream_advances():
    bounded = kf.Aggregator(pa.table({"t": [0]}), "t", {})
    with pytest.raises(kf.ArgumentError, match="panes"):
        bounded.advance(0)
    assert (bounded.watermark, bounded.latest_time, bounded.dropped_rows) == (None, None, 0)
    with pytest.raises(kf.ArgumentError, match="allowed_lateness"):
        stream_of(pa.date32(), allowed_lateness=timedelta(-1))


@pytest.mark.parametrize("form", [pa.table, pl.DataFrame, pd.DataFrame, dict])
@pytest.mark.parametrize("is_declared", [True, False])
def test_dropped_rows_come_back_whole(form, is_declared):
    rows = {"note": ["old", "new"], "t": [date(2013, 1, 1), date(2013, 1, 3)]}
    schema = pa.table(rows).schema if is_declared else None
    question = {"window": kf.days("t"), "panes": kf.panes(keep_dropped=True)}
    stream = kf.Aggregator(schema, [], {"n": kf.count()}, **question)
    stream.push(form(rows))
    assert stream.advance(delay="1d").to_pylist()[0]["pane_timing"] == "on_time"
    stream.push(form(dict(reversed(rows.items()))))
    assert stream.take_dropped().to_pylist() == [{"note": "old", "t": date(2013, 1, 1)}]
    loaded = kf.load(stream.state())
    for each in (stream, loaded):
        each.push({"t": [date(2012, 1, 1)], "note": ["older"]})
        assert each.take_dropped().to_pylist()[0]["note"] == "older"
        assert each.finish().to_pylist()[0]["n"] == 2
        assert (each.latest_time, each.dropped_rows) == (date(2013, 1, 3), 2)


FEED = """
import sys, numpy as np, pyarrow as pa, keyfold as kf
from pathlib import Path

folder = Path(sys.argv[1])
schema = pa.schema({"k": pa.int64(), "t": pa.timestamp("s")})
question = {"window": kf.sessions("t", "5s"), "panes": kf.panes("20s"), "sorted": True}
stream, done = kf.Aggregator(schema, "k", {"all": kf.to_list("t")}, **question), 0
if (folder / "checkpoint").exists():
    stream.merge_file(folder / "checkpoint")
    done = 1 + int(stream.watermark.timestamp()) // 4
for step in range(done, 60):
    rng = np.random.default_rng(step)
    keys, times = rng.integers(0, 99, 99), 4 * step + rng.integers(-30, 9, 99)
    stream.push(pa.table([keys, times], schema=schema))
    (folder / f"{step}.panes").write_text(str(stream.advance(4 * step).to_pylist()))
    stream.save(folder / "checkpoint")
    print(step, flush=True)
"""


def test_a_killed_process_goes_on_from_its_last_save(tmp_path):
    def panes(folder, kills):
        folder.mkdir()
        command, settings = [sys.executable, "-c", FEED, folder], {**os.environ, "TZ": "UTC"}
        for steps, pause in kills:
            with subprocess.Popen(command, stdout=subprocess.PIPE, env=settings) as feed:
                assert all(feed.stdout.readline() for _ in range(steps))
                sleep(pause)
                feed.send_signal(signal.SIGKILL)
        subprocess.run(command, check=True, capture_output=True, env=settings)
        return [(folder / f"{step}.panes").read_text() for step in range(60)]

    whole = panes(tmp_path / "whole", [])
    assert "'late'" in whole[-1]
    assert panes(tmp_path / "killed", [(3, 0), (5, 0.001), (4, 0.003)]) == whole


def test_times_subtract_as_instants_where_an_hour_is_repeated():
    stream = stream_of(pa.timestamp("s", "Europe/Oslo"), kf.fixed("t", "1h"))
    hours = [datetime(2013, 10, 27, hour, tzinfo=UTC) for hour in (0, 1)]
    stream.push({"t": pa.array(hours, pa.timestamp("s", "Europe/Oslo"))})
    starts = sorted(pane["window_start"] for pane in stream.advance(hours[1]).to_pylist())
    starts += [pane["window_start"] for pane in stream.snapshot().to_pylist()]
    assert starts == hours and [start.hour for start in starts] == [2, 2]
    assert starts[1] - starts[0] == stream.latest_time - starts[0] == timedelta(hours=1)
    assert stream.watermark - timedelta(hours=1) == hours[0]


def minutes(*counts):
    return {"t": [datetime(2013, 1, 1) + timedelta(minutes=count) for count in counts]}


def test_a_row_from_next_year_costs_no_other():
    stream = stream_of(pa.timestamp("s"), kf.fixed("t", "1m"))
    for minute in [525_600, *range(5), 525_600, 5]:
        stream.push(minutes(minute))
        stream.advance(delay="1m")
    assert (stream.rows_ahead, stream.dropped_rows) == (2, 0)
    assert stream.watermark == datetime(2013, 1, 1, 0, 4)


def test_first_rows_from_far_ahead_are_taken_back_with_their_lateness():
    stream = stream_of(pa.timestamp("s"), kf.fixed("t", "1m"), allowed_lateness="10m")
    for pushed in (minutes(525_600, 1_051_200, 1_576_800), minutes(20), minutes(12)):
        stream.push(pushed)
        stream.advance(delay="1m")
    assert (stream.rows_ahead, stream.dropped_rows) == (3, 0)
    assert stream.watermark == datetime(2013, 1, 1, 0, 19)


def test_a_longer_delay_believes_the_rows_that_it_reaches():
    stream = stream_of(pa.timestamp("s"), kf.fixed("t", "1m"))
    stream.push(minutes(0, 10))
    assert stream.rows_ahead == 1
    stream.advance(delay="10m")
    assert (stream.rows_ahead, stream.watermark) == (0, datetime(2013, 1, 1))


@pytest.mark.parametrize(("hours", "is_believed"), [(12, True), (36, False)])
def test_a_few_rows_carry_the_time_up_to_a_day_past_the_clock(hours, is_believed):
    stream, now = stream_of(pa.timestamp("s", "UTC")), datetime.now(UTC).replace(microsecond=0)
    for hour in (-100, hours, hours):
        stream.push({"t": [now + timedelta(hours=hour)]})
    stream.advance(delay="0s")
    assert stream.watermark == now + timedelta(hours=hours if is_believed else -100)


def test_the_latest_time_is_that_of_all_a_pushs_batches():
    stream = stream_of(pa.timestamp("us"), kf.fixed("t", "1m"))
    stream.push(pa.concat_tables(pa.table(minutes(count)) for count in (1, 2, 0)))
    stream.advance(delay="0s")
    assert stream.watermark == stream.latest_time == datetime(2013, 1, 1, 0, 2)


def test_a_source_whose_time_moves_is_not_idle():
    stream = stream_of(pa.timestamp("ms"), kf.fixed("t", "1m"), close_when_idle="1s")
    stream.push(minutes(0))
    sleep(1.1)
    moved = monotonic()
    stream.push(minutes(1))
    stream.advance(delay="0s")
    waited = timedelta(seconds=monotonic() - moved)
    assert timedelta(0) <= stream.watermark - datetime(2013, 1, 1, 0, 1) <= waited


def test_a_window_is_offset_by_less_than_its_period():
    with pytest.raises(kf.ArgumentError, match="must be less than"):
        stream_of(pa.timestamp("s"), kf.fixed("t", "1m", offset="1m"))


def test_a_checkpoint_has_the_whole_question():
    stream = kf.Aggregator(
        keys="k",
        aggregates={"total": kf.sum("v")},
        window=kf.fixed("t", "10ms"),
        panes=kf.panes(close_when_idle="10ms"),
        having=kf.col("total") > 5,
        order_by=kf.descending("total"),
    )
    stream.push({"k": [1, 2, 3], "v": [6, 5, 7], "t": [datetime(2013, 1, 1)] * 3})
    loaded = kf.load(stream.state())
    sleep(0.03)
    assert [pane["k"] for pane in loaded.advance(delay="0s").to_pylist()] == [3, 1]
