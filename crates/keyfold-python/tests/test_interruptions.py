"""What is left after Ctrl-C, a refused batch, a full disk or a kill."""

import os
import resource
import signal
import struct
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import keyfold as kf

N = {"n": kf.count()}


def sessions(**options):
    schema = pa.schema({"k": pa.int64(), "t": pa.timestamp("s")})
    return kf.Aggregator(schema, "k", N, window=kf.sessions("t", "5s"), threads=1, **options)


class Interrupt(BaseException):
    pass


@pytest.mark.parametrize("delay", [0.001, 0.01, 0.03, 0.1, 0.3])
def test_a_signal_during_an_advance_leaves_its_panes_to_the_next(delay):
    def interrupt(*_):
        raise Interrupt

    stream, rows = sessions(panes=kf.panes()), np.arange(60_000)
    stream.push({"k": rows, "t": pa.array(rows, pa.timestamp("s"))})
    previous, given = signal.signal(signal.SIGALRM, interrupt), []
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        given.append(stream.advance(50_004))
        signal.pause()
    except Interrupt:
        given.append(stream.advance(50_004))
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert sum(map(len, given)) == 50_000
    assert len(kf.load(stream.state()).finish()) == 10_000


def test_dropped_rows_can_be_taken_after_the_finish():
    stream = sessions(panes=kf.panes(keep_dropped=True))
    stream.advance(100)
    stream.push({"k": [7], "t": [datetime(1970, 1, 1)]})
    assert len(stream.finish()) == 0
    assert stream.take_dropped().to_pylist() == [{"k": 7, "t": datetime(1970, 1, 1)}]


def sizes(*known):
    return pd.DataFrame({"size": pd.Categorical(known, known, ordered=True)})


@pytest.mark.parametrize("is_filter", [False, True])
def test_a_category_that_no_batch_has_shown_refuses_that_batch_alone(is_filter):
    large = kf.col("size") >= "L"
    schema = pa.schema({"size": pa.dictionary(pa.int8(), pa.string(), ordered=True)})
    counted, where = (kf.count(filter=large), None) if is_filter else (kf.count(), large)
    running = kf.Aggregator(schema, [], {"n": counted}, where=where)
    with pytest.raises(kf.ArgumentError, match='"L" has no place'):
        running.push(sizes("S", "M"))
    running.push(sizes("S", "M", "L", "XL"))
    assert running.finish().to_pylist() == [{"n": 2}]


def test_an_interval_with_months_refuses_that_batch_alone():
    def spans(months):
        return pa.table({"x": pa.array([(months, 1, 0)], pa.month_day_nano_interval())})

    running = kf.Aggregator(spans(0), [], N | {"most": kf.max("x")})
    running.push(spans(0))
    with pytest.raises(kf.UnsupportedTypeError, match="months"):
        running.push(spans(1))
    assert running.finish().to_pylist()[0]["n"] == 1


@contextmanager
def full_disk():
    """No file of this process can grow past a few bytes."""
    handler, limits = (
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (64, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("rows", [15_000, 40_000])
def test_a_full_disk_changes_nothing_and_a_retry_works(tmp_path, rows):
    running = kf.Aggregator(keys="k", aggregates=N, memory_limit="1MiB", spill_dir=tmp_path)
    keys = {"k": np.random.default_rng(1).permutation(rows) * 7919}
    for pushes, call in enumerate(
        (running.snapshot, running.ask, lambda: running.save(tmp_path / "s")), 1
    ):
        running.push(keys)
        for _ in range(2):
            with pytest.raises(kf.FileError, match="too large"), full_disk():
                len(call())
        assert running.ask([]).to_pylist() == [{"n": pushes * rows}]
    running.save(tmp_path / "s")
    assert len(kf.load(tmp_path / "s").finish()) == rows and os.listdir(tmp_path) == ["s"]


def test_the_next_save_clears_the_draft_of_a_killed_one(tmp_path):
    killed = f"""
import os, keyfold as kf
def kill(_):
    if os.listdir({str(tmp_path)!r}):
        os.kill(os.getpid(), 9)
running = kf.Aggregator(keys="k", aggregates={{}}, progress=kill)
running.push({{"k": [1]}})
running.save({str(tmp_path / "monday")!r})
"""
    assert subprocess.run([sys.executable, "-c", killed], check=False).returncode == -9
    assert len(os.listdir(tmp_path)) == 1
    sessions().save(tmp_path / "tuesday")
    assert os.listdir(tmp_path) == ["tuesday"]


def access_list(user):
    """The owner and one other user may read and write, and the file's group may do nothing."""
    entries = [(1, 6, -1), (2, 6, user), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@pytest.mark.skipif(sys.platform != "linux", reason="POSIX ACLs are set as Linux stores them")
def test_a_save_gives_nobody_more_access(tmp_path):
    listed, plain, name = tmp_path / "listed", tmp_path / "plain", "system.posix_acl_access"
    for path in (listed, plain):
        path.touch(0o640)
    try:
        os.setxattr(listed, name, access_list(1234))
        os.setxattr(tmp_path, "system.posix_acl_default", access_list(4321))
    except OSError:
        pytest.skip("this file system has no ACLs")
    for path in (listed, plain):
        sessions().save(path)
    assert os.getxattr(listed, name) == access_list(1234)
    assert name not in os.listxattr(plain) and plain.stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(sys.platform != "linux", reason="threads are listed as Linux has them")
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_gives_memory_back_too():
    def has_sweeper():
        kf.combine_per_key({"k": np.arange(50_000) * 7919}, "k", N)
        for _ in range(1000):
            tasks = os.scandir("/proc/self/task")
            if any(Path(task, "comm").read_text().startswith("keyfold-sweeper") for task in tasks):
                return True
            time.sleep(0.01)
        return False

    assert has_sweeper()
    if (child := os.fork()) == 0:
        os._exit(not has_sweeper())
    assert os.waitpid(child, 0)[1] == 0
