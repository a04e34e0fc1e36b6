"""The edge between Python and the extension: threads, signals, forks, garbage and odd input."""

import gc
import os
import subprocess
import sys
import textwrap
import threading
import weakref
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import keyfold as kf

TOTAL = {"total": kf.sum("v")}
SCHEMA = pa.schema({"k": pa.int64(), "v": pa.int64()})
PRELUDE = """
import os, signal, threading, numpy as np, pyarrow as pa, keyfold as kf
signal.signal(signal.SIGINT, signal.default_int_handler)
TOTAL = {"total": kf.sum("v")}
MANY = pa.table({"k": np.arange(100_000) * 7919, "v": np.ones(100_000, np.int64)})
def total(answer):
    return sum(pa.table(answer)["total"].to_pylist())
"""


def printed(program):
    """What a program prints, in a process that may crash or hang without taking the tests along."""
    text = PRELUDE + textwrap.dedent(program)
    ended = subprocess.run(
        [sys.executable, "-c", text], capture_output=True, text=True, timeout=120
    )
    assert ended.returncode == 0, ended.stderr
    return ended.stdout.split()


def total(answer):
    return sum(pa.table(answer)["total"].to_pylist())


def many(count=100_000):
    return pa.table({"k": np.arange(count) * 7919, "v": np.ones(count, np.int64)})


def test_a_streamed_answer_is_read_inside_another_call():
    program = """
    def inner():
        return kf.combine_per_key(MANY, "k", TOTAL, memory_limit=1 << 22, progress=lambda _: None)
    def in_callback(_):
        pa.RecordBatchReader.from_stream(inner()).read_next_batch()
    again = {"total": kf.sum("total")}
    print(total(kf.combine_per_key(pa.RecordBatchReader.from_stream(inner()), [], again)))
    print(total(kf.combine_per_key(inner(), [], again)))
    print(total(kf.combine_per_key(MANY[:3], [], TOTAL, progress=in_callback)))
    """
    assert printed(program) == ["100000", "100000", "3"]


def test_a_deep_type_is_refused_only_if_it_is_used():
    program = """
    deep = pa.int8()
    for _ in range(5000):
        deep = pa.struct({"a": deep})
    schema = pa.schema({"k": deep, "v": pa.int64()})
    kf.Aggregator(schema, [], TOTAL)
    try:
        kf.Aggregator(schema, "k", TOTAL)
    except kf.ArgumentError as error:
        print("deep" in str(error))
    """
    assert printed(program) == ["True"]


@pytest.mark.parametrize("options", ["threads=2", "threads=3", "threads=1, memory_limit=1 << 20"])
def test_forked_children_each_go_on_with_an_aggregator(options):
    program = f"""
    running = kf.Aggregator(MANY.schema, "k", TOTAL, {options})
    running.push(MANY)
    children = []
    for _ in range(3):
        if (child := os.fork()) == 0:
            signal.alarm(100)
            running.push(MANY)
            os._exit(total(running.finish()) != 200_000)
        children.append(child)
    print(total(running.finish()), *(os.waitpid(child, 0)[1] for child in children))
    """
    assert printed(program) == ["100000", "0", "0", "0"]


def test_a_fork_in_the_middle_of_a_push_is_named():
    program = """
    inside, done = threading.Event(), threading.Event()
    running = kf.Aggregator(MANY.schema, "k", TOTAL, progress=lambda _: (inside.set(), done.wait()))
    threading.Thread(target=running.push, args=[MANY]).start()
    inside.wait()
    if (child := os.fork()) == 0:
        try:
            running.finish()
        except kf.Error as error:
            print("fork" in str(error), flush=True)
        os._exit(0)
    os.waitpid(child, 0)
    done.set()
    """
    assert printed(program) == ["True"]


def test_callbacks_can_read_a_report_and_cannot_hang_on_their_own_call():
    program = """
    seen, answer = set(), None
    def look(_):
        if answer is not None:
            seen.add(answer.report.rows)
    answer = kf.combine_per_key(MANY, "k", TOTAL, memory_limit=1 << 22, progress=look)
    print(total(answer), *seen)
    for name in ("progress", "hot_keys"):
        running = kf.Aggregator(MANY.schema, "k", TOTAL, **{name: lambda _: running.snapshot()})
        try:
            running.push(MANY)
        except kf.Error as error:
            print("in use" in str(error))
    """
    assert printed(program) == ["100000", "100000", "True", "True"]


def test_ctrl_c_leaves_a_saving_aggregator_whole(tmp_path):
    program = f"""
    is_armed = False
    def interrupt(_):
        if is_armed:
            signal.raise_signal(signal.SIGINT)
    running = kf.Aggregator(MANY.schema, "k", TOTAL, memory_limit=1 << 22, progress=interrupt)
    running.push(MANY)
    is_armed = True
    for call in (running.snapshot, running.state, lambda: running.save({str(tmp_path / "s")!r})):
        try:
            call()
        except KeyboardInterrupt:
            print("interrupted")
    is_armed = False
    print(total(running.finish()))
    """
    assert printed(program) == ["interrupted"] * 3 + ["100000"]
    assert not list(tmp_path.iterdir())


def test_ctrl_c_during_another_librarys_read_is_raised_by_that_read():
    program = """
    signals = []
    def interrupt(_):
        if signals:
            signal.raise_signal(signals.pop())
    answer = kf.combine_per_key(MANY, "k", TOTAL, memory_limit=1 << 22, progress=interrupt)
    signals.append(signal.SIGINT)
    try:
        pa.table(answer)
    except KeyboardInterrupt:
        print("interrupted")
    print(answer.report.rows)
    """
    assert printed(program) == ["interrupted", "100000"]


def test_an_exception_during_another_librarys_read_ends_there():
    divisors = [1]
    answer = kf.combine_per_key(
        many(), "k", TOTAL, memory_limit=1 << 22, progress=lambda _: 1 / divisors[0]
    )
    divisors[0] = 0
    reader = pa.RecordBatchReader.from_stream(answer)
    for _ in range(2):
        with pytest.raises(pa.ArrowException, match="ZeroDivisionError"):
            reader.read_all()
    assert answer.report.rows == 100_000


def test_a_snapshot_waits_for_another_threads_push():
    inside, go_on = threading.Event(), threading.Event()
    running = kf.Aggregator(SCHEMA, [], TOTAL, progress=lambda _: (inside.set(), go_on.wait()))
    threading.Thread(target=running.push, args=[many()]).start()
    inside.wait()
    threading.Timer(0.2, go_on.set).start()
    assert total(running.snapshot()) == 100_000


def test_an_owner_whose_method_is_a_callback_is_collected():
    class Job:
        def __init__(self):
            self.running = kf.Aggregator(SCHEMA, "k", TOTAL, progress=self.tell, hot_keys=self.tell)
            self.running.push(many(3))
            self.answer = kf.combine_per_key(
                many(3), "k", TOTAL, progress=self.tell, memory_limit=1 << 22
            )

        def tell(self, _):
            return 1

    job = weakref.ref(Job())
    gc.collect()
    assert job() is None


def test_a_missing_spill_folder_is_refused_at_the_start(tmp_path):
    with pytest.raises(kf.FileError, match="absent"):
        kf.Aggregator(SCHEMA, "k", TOTAL, memory_limit=1 << 30, spill_dir=tmp_path / "absent")


def test_saving_keeps_a_files_mode_and_links(tmp_path):
    running = kf.Aggregator(SCHEMA, "k", TOTAL)
    file, link, plain = tmp_path / "state", tmp_path / "link", tmp_path / "plain"
    link.symlink_to("state")
    plain.touch()
    running.save(link)
    assert file.stat().st_mode == plain.stat().st_mode
    file.chmod(0o664)
    running.push(many(3))
    running.save(link)
    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o664
    assert file.read_bytes() == running.state()
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(kf.FileError, match="regular"):
        running.save(tmp_path / "pipe")


def test_what_was_pushed_may_change_afterwards():
    frame = pd.DataFrame({"k": [0, 0], "v": [1, 2]})
    running = kf.Aggregator(SCHEMA, "k", TOTAL)
    running.push(frame)
    frame.loc[0, "v"] = 100
    assert total(running.finish()) == 3

    # So many keys that rows wait to be partitioned.
    keys, values = np.zeros(20_000, np.int64), np.zeros(20_000, np.int64)
    running = kf.Aggregator(SCHEMA, "k", TOTAL)
    for turn in range(30):
        keys[:] = np.random.default_rng(turn).integers(0, 2**62, len(keys))
        values[:] = turn
        running.push(pa.table({"k": keys, "v": values}))
    assert total(running.finish()) == 20_000 * sum(range(30))


def test_a_list_holds_tables_or_dicts_and_nothing_else():
    running = kf.Aggregator(SCHEMA, "k", TOTAL)
    running.push(many(5).to_batches(2))
    running.push([many(5), many(5).to_pandas()])
    for refused in ([(1, 2)], [{"k": 1, "v": 1}, None], [many(5), 3], "text"):
        with pytest.raises(kf.InputError):
            running.push(refused)
    assert total(running.finish()) == 15


@pytest.mark.parametrize(
    ("values", "declared"),
    [
        ([0.99] * 100, pa.int64()),
        ([[0.99]], pa.list_(pa.int64())),
        ([1e300], pa.float32()),
        ([1e-60], pa.float32()),
        ([2.0**24 + 1], pa.float32()),
        ([{"amount": 1}], pa.struct({"x": pa.int8()})),
        ([{0, 8}, {8, 0}], None),
        ([datetime(2024, 1, 1, 12)], pa.date32()),
        ([datetime(2024, 1, 1, 0, 0, 0, 5)], pa.timestamp("s")),
        ([2.5, False], None),
        ([{"a": 2.5}, {"a": True}], None),
        ([datetime(2024, 1, 1, tzinfo=UTC), datetime(2024, 1, 1)], None),
        ([datetime(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC)], pa.timestamp("us", "UTC")),
        ([date(2024, 1, 1), datetime(2024, 1, 1, 12)], None),
        ([pd.Timestamp(1)], None),
        (["a", b"b"], None),
    ],
)
def test_a_value_that_pyarrow_would_change_is_refused(values, declared):
    rows = [{"v": value} for value in values]
    with pytest.raises(kf.InputError, match="'v'"):
        if declared is None:
            kf.combine_per_key(rows, "v", {})
        else:
            kf.Aggregator(pa.schema({"v": declared}), "v", {}).push(rows)


@pytest.mark.parametrize(
    ("values", "declared"),
    [
        ([1, 2.0, None], pa.int64()),
        ([1, 2.5, float("nan")], pa.float64()),
        ([[0.1], np.array([0.2])], pa.list_(pa.float32())),
        ([5, 6], pa.timestamp("s")),
        ([datetime(2024, 1, 1)], pa.timestamp("us", "UTC")),
        ([{"a": 1}, [("b", 2)]], pa.map_(pa.string(), pa.int8())),
        ([{"a": 1}, {"b": 2}], pa.struct({"a": pa.int8(), "b": pa.int8()})),
        ([np.int32(3), np.int64(4)], pa.int64()),
    ],
)
def test_a_value_that_its_declared_type_holds_is_taken(values, declared):
    running = kf.Aggregator(pa.schema({"v": declared}), "v", {})
    running.push([{"v": value} for value in values])
    assert running.finish().num_rows == len(values)


def test_a_misspelt_field_is_told_from_one_left_out():
    running = kf.Aggregator(SCHEMA, "k", TOTAL)
    with pytest.raises(kf.InputError, match=r"'v'.*'V'"):
        running.push([{"k": 1, "V": 5}])
    running.push([{"k": 1}])
    running.push([{"k": 1, "v": 2, "note": "beside v, so not v renamed"}])
    running.push([{"k": 1, "note": object()}])
    assert total(running.finish()) == 2


def test_a_schema_that_a_reader_asks_for_changes_no_value():
    answer = kf.combine_per_key({"k": [0.1, 0.1], "v": [2**31, 4]}, "k", TOTAL)
    asked = pa.schema({"total": pa.uint32(), "k": pa.float32()})
    assert pa.table(answer, schema=asked)["total"].to_pylist() == [2**31 + 4]
    for fields in (
        {"k": pa.float64(), "total": pa.int32()},
        {"k": pa.int64(), "total": pa.int64()},
    ):
        with pytest.raises(pa.ArrowException, match="does not fit"):
            pa.table(answer, schema=pa.schema(fields))
    with pytest.raises(kf.ColumnError, match='"a"'):
        pa.table(answer, schema=pa.schema({"a": pa.float64(), "b": pa.int64()}))


def test_a_row_that_is_null_as_a_whole_is_refused():
    rows = pa.StructArray.from_arrays([pa.array([1, 100])], ["v"], mask=pa.array([False, True]))
    assert total(kf.combine_per_key(rows[:1], [], TOTAL)) == 1
    for data in (rows, pa.chunked_array([rows])):
        with pytest.raises(kf.InputError, match="row 1 is null"):
            kf.combine_per_key(data, [], TOTAL)
