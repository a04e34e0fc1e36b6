"""A store, as daily drops use it, and beside other processes that are killed."""

import io
import multiprocessing
import pickle
import random
import time
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pyarrow as pa
import pytest

import keyfold as kf

ZONE = "America/New_York"
SUMS = {"total": kf.sum("price"), "rows": kf.count()}


def day(number, prices, users=None):
    noon = datetime(2026, 3, number, 12, tzinfo=ZoneInfo(ZONE))
    times = pa.array([noon] * len(prices), pa.timestamp("s", ZONE))
    return {"at": times, "user": users or list(range(len(prices))), "price": prices}


def test_retries_corrections_and_new_metrics(tmp_path):
    store = kf.Store(tmp_path / "metrics", "user", SUMS, window=kf.days("at"))
    for number in (7, 8, 8, 9):
        store.put(f"2026-03-{number:02}", day(number, [1, 2]))
    store.put("2026-03-09", day(9, [0.5, None]))
    richer = kf.Store(tmp_path / "metrics", aggregates={"mid": kf.median("price")} | SUMS)
    pickle.loads(pickle.dumps(richer)).put("2026-03-10", day(10, [4, 6]))

    opened = kf.Store(tmp_path / "metrics")
    assert opened.names() == [f"2026-03-{number:02}" for number in (7, 8, 9, 10)]
    assert opened.ask([], ["total"], window=None).to_pylist() == [{"total": 16.5}]
    with pytest.raises(kf.ArgumentError, match=r'"2026-03-07", "2026-03-08", "2026-03-09"'):
        opened.ask([], window=None)
    for start in (date(2026, 3, 10), "2026-03-10", datetime(2026, 3, 10, 4, tzinfo=UTC)):
        answer = opened.ask([], window=None, between=(start, None))
        assert answer.to_pylist() == [{"mid": 5.0, "total": 10, "rows": 2}]
    with pytest.raises(kf.ArgumentError, match="cuts"):
        opened.ask([], between=(datetime(2026, 3, 10, tzinfo=UTC), None))
    week = opened.ask([], ["rows"], window=kf.days("at", 7, every=1), sorted=True)
    assert [row["rows"] for row in week.to_pylist()] == [2, 4, 6, 8, 8, 8, 8, 6, 4, 2]

    assert opened.erase(kf.col("user") == 1) == 4
    assert opened.remove("2026-03-10") and not opened.remove("2026-03-10")
    limited = kf.Store(tmp_path / "metrics", memory_limit="8MiB")
    assert limited.ask(window=None).to_pylist() == [{"user": 0, "total": 2.5, "rows": 3}]


def test_windows_with_holes_answer_nothing_about_all_rows(tmp_path):
    store = kf.Store(tmp_path, "user", SUMS, window=kf.sliding("at", "1h", "2h"))
    store.put("day", day(7, [1, 2]))
    with pytest.raises(kf.ArgumentError, match="cannot give all time"):
        store.ask([], window=None)


def test_ordered_categories_keep_their_order_across_parts(tmp_path):
    store = kf.Store(tmp_path, "size", {"n": kf.count(), "most": kf.max("size")})
    for name, sizes in {"a": ["small", "medium"], "b": ["small", "medium", "large"]}.items():
        store.put(name, pl.DataFrame({"size": pl.Series(sizes, dtype=pl.Enum(sizes))}))
    rows = store.ask("size", ["n"], sorted=True).to_pylist()
    assert [tuple(row.values()) for row in rows] == [("small", 2), ("medium", 2), ("large", 1)]
    assert store.ask([], ["most"]).to_pylist() == [{"most": "large"}]


def test_a_checkpoint_is_no_part_of_a_store(tmp_path):
    store = kf.Store(tmp_path, "user", SUMS, window=kf.days("at"))
    store.put("day", day(7, [1, 2]))
    stream = kf.Aggregator(None, "user", SUMS, window=kf.days("at"), panes=kf.panes())
    stream.push(day(8, [3]))
    (part,) = tmp_path.glob("day*")
    stream.save(part)
    with pytest.raises(kf.StateError, match="a store cannot hold"):
        store.ask([])


def test_days_without_rows_and_mistakes(tmp_path):
    with pytest.raises(kf.ArgumentError, match="no part yet"):
        kf.Store(tmp_path).put("a", day(1, [1]))
    store = kf.Store(tmp_path, "user", SUMS, window=kf.days("at"))
    assert store.ask([], window=None).to_pylist() == [{"total": None, "rows": 0}]
    store.put("list", [])
    store.put("header", pl.read_csv(io.StringIO("at,user,price\n")))
    store.put("rows", day(1, [3]))
    assert store.ask([], window=None).to_pylist() == [{"total": 3, "rows": 1}]
    assert store.erase(kf.col("user") == 5) == 0
    for mistake, words in [
        (lambda: store.put(date(2026, 3, 1), day(1, [1])), "name is text"),
        (lambda: store.put("\ud800", day(1, [1])), "name is text"),
        (lambda: store.ask([], ["typo"]), "no aggregate is saved as 'typo'"),
        (lambda: store.ask([], between="2026-03-01"), "pair"),
        (lambda: store.ask([], between=("March", None)), "dates or times"),
        (lambda: store.erase(kf.col("price") > 1), "no key"),
        (lambda: store.erase(None), "condition"),
    ]:
        with pytest.raises(kf.ArgumentError, match=words):
            mistake()
    (tmp_path / "rows.keyfold").write_bytes(b"damaged")
    with pytest.raises(kf.StateError, match=r"rows\.keyfold"):
        store.ask()
    kf.Store(tmp_path, "user", SUMS).put("rows", day(1, [4]))
    assert store.ask([], window=None).to_pylist() == [{"total": 4, "rows": 1}]


USERS, PARTS = 300, 4
VERSIONS = {"low": kf.min("version"), "high": kf.max("version"), "rows": kf.count()}


def put_version(folder, part, version):
    rows = {"part": [part] * USERS, "user": list(range(USERS))}
    # Every other version is of floats, so that readers meet parts whose types change.
    rows["version"] = [float(version) if version % 2 else version] * USERS
    kf.Store(folder, ["part", "user"], VERSIONS, window=None).put(str(part), rows)


def put_forever(folder, part, done):
    while True:
        put_version(folder, part, done[part] + 1)
        done[part] += 1


def erase_forever(folder):
    while True:
        kf.Store(folder).erase(kf.col("user") >= USERS // 2)


def test_writers_are_killed_at_random_beside_readers_and_an_eraser(tmp_path):
    rng, context = random.Random(1), multiprocessing.get_context("spawn")
    done, store = context.RawArray("q", PARTS), kf.Store(tmp_path)
    for part in range(PARTS):
        put_version(tmp_path, part, 0)

    def check():
        """Each part is one whole version, erased or not, and no older than its last `put`."""
        least = list(done)
        parts = store.ask("part", sorted=True).to_pylist()
        assert [row["part"] for row in parts] == list(range(PARTS))
        for row in parts:
            assert row["low"] == row["high"] >= least[row["part"]]
            assert row["rows"] in (USERS, USERS // 2)

    for _ in range(6):
        jobs = [(put_forever, (tmp_path, part, done)) for part in rng.sample(range(PARTS), 2)]
        jobs.append((erase_forever, (tmp_path,)))
        writers = [context.Process(target=job, args=args, daemon=True) for job, args in jobs]
        wanted, deadline = sum(done) + rng.randint(10, 40), time.monotonic() + 120
        try:
            for writer in writers:
                writer.start()
            while sum(done) < wanted:
                check()
                assert time.monotonic() < deadline and all(each.is_alive() for each in writers)
        finally:
            for writer in rng.sample(writers, len(writers)):
                time.sleep(rng.random() / 50)
                writer.kill()
                writer.join()
        check()
    store.erase(kf.col("user") >= USERS // 2)
    assert store.ask([], ["rows"]).to_pylist() == [{"rows": PARTS * USERS // 2}]
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        f"{n}.keyfold" for n in range(PARTS)
    ]
