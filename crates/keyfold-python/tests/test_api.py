import doctest
import inspect
import math
import os
import pickle
import random
import re
import signal
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import keyfold as kf

SALES = pa.table({"k": ["x", "a", "b", "a", None], "v": [100, 1, 2, 4, 8]}).slice(1)
TOTAL = {"total": kf.sum("v")}
TOTALS = [("a", 5), ("b", 2), (None, 8)]


def rows(answer):
    return [tuple(row.values()) for row in pa.table(answer).to_pylist()]


def many(count=300_000):
    return pa.table({"k": np.arange(count) * 7919, "v": np.ones(count, np.int64)})


@pytest.mark.parametrize("module", [kf, kf._aggregator, kf._records])
def test_docstring_examples_run(module):
    result = doctest.testmod(module)
    assert result.attempted > 0 and result.failed == 0


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/expressions.md", "docs/python.md", "docs/state.md", "docs/streams.md"],
)
def test_the_manual_runs(page, capsys, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[3])
    names = {}
    for program in re.findall(r"```python\n(.*?)```", Path(page).read_text(), re.S):
        exec(program, names)
    assert "+---" in capsys.readouterr().out


@pytest.mark.parametrize(
    "data",
    [
        SALES,
        SALES.to_batches()[0],
        SALES.to_reader(1),
        SALES.to_struct_array().chunk(0),
        pa.array([{"k": "x", "v": 0}, *SALES.to_pylist()]).slice(1),
        pl.concat([pl.DataFrame(SALES)] * 2, rechunk=True).slice(4),
        pl.DataFrame(SALES).with_columns(pl.col("k").cast(pl.Categorical), nothing=None),
        pd.concat([SALES.to_pandas()] * 2).iloc[4:],
        duckdb.connect().from_arrow(SALES),
        [{"v": 8}, *SALES.to_pylist()[:3]],
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_kind_of_input(data):
    assert rows(kf.combine_per_key(data, ["k"], TOTAL, sorted=True)) == TOTALS


@pytest.mark.parametrize("memory_limit", [None, 1 << 30])
def test_every_kind_of_reader(memory_limit):
    def ask():
        return kf.combine_per_key(SALES, "k", TOTAL, sorted=True, memory_limit=memory_limit)

    answer = ask()
    assert duckdb.sql("FROM answer").fetchall() == TOTALS
    assert pl.DataFrame(ask()).rows() == TOTALS
    assert pd.DataFrame.from_arrow(ask())["total"].tolist() == [5, 2, 8]
    assert answer.column_names == pa.schema(answer).names == ["k", "total"]


def test_the_answer_is_shared_and_the_input_let_go():
    before = pa.total_allocated_bytes()
    answer = kf.combine_per_key(pa.table({"k": list(range(1000)), "v": [1] * 1000}), "k", TOTAL)
    assert pa.total_allocated_bytes() == before
    addresses = [pa.table(answer)["total"].chunk(0).buffers()[1].address for _ in range(2)]
    assert addresses[0] == addresses[1]


def test_an_exact_sum_is_fsum_in_any_order():
    rng = random.Random(1)
    values = [rng.uniform(-1, 1) * 10 ** rng.randint(-30, 30) for _ in range(100_000)]
    for threads in (1, 2):
        rng.shuffle(values)
        answer = kf.combine_per_key(
            pa.table({"v": values}), [], {"s": kf.sum("v", exact=True)}, threads=threads
        )
        assert rows(answer) == [(math.fsum(values),)]


def test_every_window():
    def hour(number):
        return datetime(2024, 1, 31, tzinfo=UTC) + timedelta(hours=number)

    def bounds(window):
        table = pa.table({"t": [hour(22), hour(25), None]})
        answer = kf.combine_per_key(
            table, [], {}, window=window, sorted=True, skip_null_timestamps=True
        )
        return [
            tuple((bound - hour(0)) // timedelta(hours=1) for bound in row) for row in rows(answer)
        ]

    day = timedelta(days=1)
    assert bounds(kf.fixed("t", day, offset=day / 4)) == [(6, 30)]
    assert bounds(kf.sliding("t", size=day, period=day / 2)) == [(0, 24), (12, 36), (24, 48)]
    assert bounds(kf.sessions("t", day / 6)) == [(22, 29)]
    assert bounds(kf.days("t", time_zone="America/New_York")) == [(5, 29)]
    assert bounds(kf.weeks("t")) == [(-48, 120)]
    assert bounds(kf.weeks("t", start_day="Sunday")) == [(-72, 96)]
    with pytest.raises(kf.ArgumentError, match="no day of the week"):
        bounds(kf.weeks("t", start_day="someday"))
    assert bounds(kf.months("t")) == [(-720, 24), (24, 720)]
    assert bounds(kf.years("t", 2)) == [(-720, 16824)]


def test_hot_keys_in_every_form():
    seen = []
    for hot_keys in (8, -1, {"a": 4}, lambda key: seen.append(key) or 2):
        assert rows(kf.combine_per_key(SALES, "k", TOTAL, hot_keys=hot_keys, sorted=True)) == TOTALS
    kf.combine_per_key(
        [{"k": Decimal("1.50"), "v": 1}], ["k", "v"], {}, hot_keys=lambda key: seen.append(key) or 2
    )
    assert seen == ["a", "b", None, (Decimal("1.50"), 1)]
    with pytest.raises(ZeroDivisionError):
        kf.combine_per_key(SALES, "k", TOTAL, hot_keys=lambda key: 1 // 0)


def test_the_answer_and_its_report_print_safely():
    answer = kf.combine_per_key([{"<k>": "<b>\x1b"}] * 3, "<k>", {"n": kf.count()})
    assert "| <b>\\u{1b} | 3 |" in str(answer)
    assert "&lt;b&gt;" in answer._repr_html_() and "<k>" not in answer._repr_html_()
    report = answer.report
    assert (report.rows, report.groups, report.hot_keys[0][1]) == (3, 1, 1.0)
    assert "hottest keys" in str(report)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"keys": ["key"]}, kf.ColumnError, 'no column "key"; the input has "k", "v"'),
        ({"keys": [1]}, kf.ArgumentError, "keys"),
        ({"aggregates": {"k": kf.count()}}, kf.ColumnError, '"k"'),
        ({"aggregates": {"s": kf.sum("k")}}, kf.UnsupportedTypeError, '"k"'),
        ({"aggregates": {"s": "sum"}}, kf.ArgumentError, "'s'"),
        ({"aggregates": [kf.count()]}, kf.ArgumentError, "dict"),
        ({"aggregates": {"s": kf.top("v", -1)}}, kf.ArgumentError, "`n`"),
        ({"window": kf.fixed("v", timedelta(1))}, kf.UnsupportedTypeError, '"v"'),
        ({"window": kf.sessions("v", timedelta(-1))}, kf.ArgumentError, "gap"),
        ({"threads": 0}, kf.ArgumentError, "threads"),
        ({"memory_limit": "plenty"}, kf.ArgumentError, "memory_limit"),
        ({"data": 3}, kf.InputError, "int"),
        ({"data": [1, 2]}, kf.InputError, "list"),
        ({"data": pa.chunked_array([[1]])}, kf.InputError, "(?i)struct"),
        ({"data": [{"k": "big", "v": 6 * 10**18}] * 2}, kf.SumOverflowError, '"big"'),
    ],
)
def test_bad_input_names_its_cause(changes, error, words):
    with pytest.raises(error, match=words) as raised:
        kf.combine_per_key(**{"data": SALES, "keys": ["k"], "aggregates": TOTAL, **changes})
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), kf.Error)


def test_an_exception_in_the_stream_reaches_the_caller():
    def failing():
        yield from SALES.to_batches()
        raise LookupError("the disk is gone")

    class Opaque:
        def __arrow_c_stream__(self, requested_schema=None):
            return pa.RecordBatchReader.from_batches(SALES.schema, failing()).__arrow_c_stream__()

    with pytest.raises(LookupError, match="the disk is gone"):
        kf.combine_per_key(pa.RecordBatchReader.from_batches(SALES.schema, failing()), "k", TOTAL)
    with pytest.raises(kf.InputError, match="the disk is gone"):
        kf.combine_per_key(Opaque(), "k", TOTAL)


@pytest.mark.parametrize(("limit", "most_held"), [(None, 200), ("16MiB", 3)])
def test_a_stream_is_let_go_as_it_is_read(limit, most_held):
    # Without a limit it holds two reads of a millisecond, and no machine makes 100 batches in one.
    before, held, done = pa.total_allocated_bytes(), [], []

    def batch():
        return pa.record_batch({"k": pa.repeat("a", 100_000), "v": pa.repeat(1, 100_000)})

    def batches():
        for _ in range(600):
            held.append(pa.total_allocated_bytes() - before)
            yield batch()

    data = pa.RecordBatchReader.from_batches(SALES.schema, batches())
    options = {"threads": 2, "memory_limit": limit, "progress": done.append}
    assert rows(kf.combine_per_key(data, "k", TOTAL, **options)) == [("a", 60_000_000)]
    assert max(held) < most_held * batch().nbytes
    assert done == sorted(done) and done[0] < done[-1] == 60_000_000


def test_shared_keywords_are_listed_and_no_others_taken():
    assert "sorted: 'bool' = False" in str(inspect.signature(kf.combine_per_key))
    with pytest.raises(TypeError, match=r"combine_per_key\(\) .* keyword argument 'panes'"):
        kf.combine_per_key(SALES, "k", TOTAL, panes=kf.panes())


@pytest.fixture
def ctrl_c():
    # A shell's background job ignores the signal, and Python then installs no handler.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("ctrl_c")
def test_other_threads_run_and_ctrl_c_stops_the_kernel():
    endless = pa.concat_tables([many(100_000)] * 50_000)
    done = []

    def interrupt():
        while not done:
            time.sleep(0.01)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        kf.combine_per_key(endless, "k", TOTAL, progress=done.append)
    assert done[-1] < len(endless)


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_has_threads_of_its_own():
    table = many()
    assert kf.combine_per_key(table, "k", TOTAL).num_rows == len(table)
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(kf.combine_per_key(table, "k", TOTAL).num_rows != len(table))
    assert os.waitpid(child, 0)[1] == 0


def test_state_is_saved_partitioned_and_merged(tmp_path):
    def start(aggregates=TOTAL):
        return kf.Aggregator(SALES.schema, "k", aggregates, sorted=True)

    first, second = start(), start()
    first.push(SALES)
    first.save(tmp_path / "state")
    assert rows(first.snapshot()) == TOTALS
    second.merge_file(tmp_path / "state")
    with pytest.raises(kf.StateError, match="count twice"):
        second.merge(first.state_partitions(3)[0])
    third = start()
    third.push(SALES)
    for part in third.state_partitions(3):
        second.merge(part)
    second.push(SALES.to_pylist())
    with pytest.raises(kf.StateError, match="another question"):
        second.merge(start({"n": kf.count()}).state())
    with pytest.raises(kf.StateError, match="truncated"):
        second.merge(first.state()[:-1])
    with pytest.raises(kf.InputError, match="lacks column"):
        second.push(SALES.select(["k"]))
    with pytest.raises(kf.FileError, match="absent"):
        second.merge_file(tmp_path / "absent")
    assert rows(second.finish()) == [(key, 3 * total) for key, total in TOTALS]
    with pytest.raises(kf.Error, match="finished"):
        second.push(SALES)
    assert pa.ipc.open_stream(first.state()).schema.metadata[b"keyfold.version"] == b"3"


def test_under_a_limit_the_answer_is_a_stream(tmp_path):
    answer = kf.combine_per_key(many(), "k", TOTAL, memory_limit=1 << 20, spill_dir=tmp_path)
    assert "stream" in repr(answer) and not list(tmp_path.iterdir())
    assert pa.table(answer).sort_by("k").equals(many().rename_columns(["k", "total"]))
    assert answer.report.spilled_bytes > 0
    with pytest.raises(pa.ArrowException, match="has been read"):
        pa.table(answer)
    with pytest.raises(kf.MemoryLimitError, match="key 1 "):
        kf.combine_per_key(many(), "v", {"all": kf.to_list("k")}, memory_limit=1 << 20).collect()


def test_a_killed_run_leaves_no_spill_file(tmp_path):
    program = """
import os, signal, sys, keyfold as kf, pyarrow as pa
table = pa.table({"k": range(500_000)})
running = kf.Aggregator(table.schema, "k", {}, memory_limit=1 << 20, spill_dir=sys.argv[1])
running.push(table)
print(running.snapshot().report.spilled_bytes, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
    ended = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True)
    assert ended.returncode == -signal.SIGKILL and int(ended.stdout) > 0
    assert not list(tmp_path.iterdir())


def test_decimals_that_are_not_aligned_are_read_where_they_lie():
    kind = pa.decimal128(9, 2)
    values = pa.array([Decimal("1.50"), None, Decimal("-2.25"), Decimal("1.50")], kind)
    shifted = pa.allocate_buffer(8 + 16 * len(values))
    memoryview(shifted).cast("B")[8:] = values.buffers()[1].to_pybytes()
    values = pa.Array.from_buffers(kind, len(values), [values.buffers()[0], shifted.slice(8)])
    table = pa.table({"v": values}).slice(1)
    aggregates = {"sum": kf.sum("v"), "least": kf.min("v"), "first": kf.first("v")}
    assert rows(kf.combine_per_key(table, "v", aggregates, order_by=kf.descending("v"))) == [
        (Decimal("1.50"),) * 4,
        (Decimal("-2.25"),) * 4,
        (None,) * 4,
    ]
    other_scale = kf.Aggregator(pa.schema({"v": pa.decimal128(9, 1)}), "v", {})
    with pytest.raises(kf.InputError, match=r"row 1.*-2.25 does not fit Decimal128\(9, 1\)"):
        other_scale.push(table)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"order_by": "absent"}, kf.ColumnError, "the answer has"),
        ({"order_by": 3}, kf.ArgumentError, "order_by"),
        ({"limit": -1}, kf.ArgumentError, "limit"),
    ],
)
def test_a_wrong_order_or_limit_is_named(options, error, words):
    with pytest.raises(error, match=words):
        kf.combine_per_key(SALES, "k", {}, **options)
