"""Times streams against the bounded run and a loop in Polars, and watches their memory.

python benches/streams.py [--rows N] [--turns N] [--endless-rows N]
"""

from __future__ import annotations

import argparse
import statistics
import timeit
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from itertools import count
from multiprocessing import get_context

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from memory import peak_growth, resident

import keyfold as kf

BATCH_ROWS = 1 << 16
# A row is a millisecond, so a window has about nine batches.
SIZE, DELAY = timedelta(minutes=10), timedelta(seconds=10)
AGGREGATES = {"rows": kf.count(), "total": kf.sum("v")}
WINDOWS = {
    "fixed": kf.fixed("t", SIZE),
    "sliding": kf.sliding("t", SIZE, SIZE / 2),
    "sessions": kf.sessions("t", SIZE),
}


def batch(start: int, keys: np.ndarray, rng: np.random.Generator) -> pa.RecordBatch:
    """Its rows are out of order by up to the delay."""
    times = start + np.arange(len(keys)) - rng.integers(0, DELAY.seconds * 1000, len(keys))
    return pa.record_batch(
        {"k": keys, "t": pa.array(times, pa.timestamp("ms")), "v": rng.random(len(keys))}
    )


def stream_of(window: str) -> kf.Aggregator:
    return kf.Aggregator(keys="k", aggregates=AGGREGATES, window=WINDOWS[window], panes=kf.panes())


def counted(answer: kf.Answer) -> int:
    return pc.sum(pa.table(answer)["rows"]).as_py() or 0 if len(answer) else 0


def bounded(batches: list[pa.RecordBatch]) -> int:
    table = pa.Table.from_batches(batches)
    return counted(kf.combine_per_key(table, "k", AGGREGATES, window=WINDOWS["fixed"]))


def streamed(batches: list[pa.RecordBatch]) -> int:
    stream, rows = stream_of("fixed"), 0
    for each in batches:
        stream.push(each)
        rows += counted(stream.advance(delay=DELAY))
    return rows + counted(stream.finish())


def polars_loop(batches: list[pa.RecordBatch]) -> int:
    """Holds each batch's partial groups, and merges a window's once, when it closes."""
    held: list[pl.DataFrame] = []
    rows, closed = 0, None
    for place, each in enumerate(batches):
        frame = pl.DataFrame(each).with_columns(start=pl.col("t").dt.truncate(SIZE))
        taken = frame if closed is None else frame.filter(pl.col("start") > closed)
        held.append(taken.group_by("k", "start").agg(rows=pl.len(), total=pl.col("v").sum()))
        reached = frame["t"].max() - DELAY + (2 * SIZE if place + 1 == len(batches) else -SIZE)
        if min(part["start"].min() for part in held if len(part)) <= reached:
            every, closed = pl.concat(held), reached
            due = every.filter(pl.col("start") <= reached).group_by("k", "start").sum()
            rows += due["rows"].sum()
            held = [every.filter(pl.col("start") > reached)]
    return rows


def median_seconds(works: list[Callable[[], object]], turns: int) -> list[float]:
    times = [[timeit.timeit(work, number=1) for work in works] for _ in range(turns)]
    return [statistics.median(each) for each in zip(*times, strict=True)]


def speeds(rows: int, turns: int) -> None:
    print("| Keys | Stream | Bounded | Polars loop | Share of bounded | Times the loop |")
    print("|--:" * 6 + "|")
    rng = np.random.default_rng(1)
    for keys in (10_000, 1_000_000):
        starts = range(0, rows, BATCH_ROWS)
        batches = [batch(start, rng.integers(0, keys, BATCH_ROWS), rng) for start in starts]
        works = [partial(work, batches) for work in (streamed, bounded, polars_loop)]
        assert {work() for work in works} == {len(starts) * BATCH_ROWS}
        ours, whole, loop = median_seconds(works, turns)
        cells = [f"{1000 * seconds:.0f}" for seconds in (ours, whole, loop)]
        print(f"| {keys:,} | {' | '.join(cells)} | {whole / ours:.0%} | {loop / ours:.1f} |")


def idle() -> None:
    print("\n| Windows | µs with 1,000 open groups | with 10M |\n|---|--:|--:|")
    for window in WINDOWS:
        times = []
        for groups in (1_000, 10_000_000):
            stream = stream_of(window)
            # The first row's window closes, which makes the stream look at all the others.
            stamps = pa.array(np.minimum(np.arange(groups), 1) * 10**9, pa.timestamp("ms"))
            stream.push(pa.table({"k": np.arange(groups), "t": stamps, "v": np.ones(groups)}))
            assert len(stream.advance(10**8)) > 0
            times += median_seconds([partial(stream.advance, 10**8 + 1)], 1001)
        print(f"| {window} | {1e6 * times[0]:.1f} | {1e6 * times[1]:.1f} |")


def advances() -> None:
    print("\n| Periods in a sliding window | ms for 1,000 rows and panes |\n|--:|--:|")
    rng, works = np.random.default_rng(1), {}

    def step(stream: kf.Aggregator, seconds: Iterator[int]) -> None:
        second = next(seconds)
        stamps = pa.array(np.full(1000, second), pa.timestamp("s"))
        stream.push(pa.record_batch({"k": np.arange(1000), "t": stamps, "v": rng.random(1000)}))
        assert len(stream.advance(second + 1)) == 1000

    for periods in (60, 600):
        window = kf.sliding("t", timedelta(seconds=periods), "1s")
        stream = kf.Aggregator(keys="k", aggregates=AGGREGATES, window=window, panes=kf.panes())
        work = partial(step, stream, count())
        timeit.timeit(work, number=periods)
        # Blocks are merged in some advances and not in others, so many are timed together.
        works[periods] = partial(timeit.timeit, work, number=64)
    for periods, seconds in zip(works, median_seconds(list(works.values()), 5), strict=True):
        print(f"| {periods} | {1000 * seconds / 64:.2f} |")


def sparse_case(period: int, keys: int, rows: int, batch_rows: int) -> str:
    """Windows of so many seconds, one a second, all of which fire and none of which expires."""
    window = kf.sliding("t", timedelta(seconds=period), "1s")
    panes = kf.panes(timedelta(days=100))
    stream = kf.Aggregator(keys="k", aggregates={"rows": kf.count()}, window=window, panes=panes)

    def feed() -> int:
        groups = 0
        for start in range(0, rows, batch_rows):
            seconds = np.arange(start, start + batch_rows)
            stream.push(pa.table({"k": seconds % keys, "t": pa.array(seconds, pa.timestamp("s"))}))
            groups += len(stream.advance(start + batch_rows))
        return groups + len(stream.advance(rows + period))

    peak, groups = peak_growth(feed)
    return f"{peak >> 20} | {len(stream.state()) / groups:.0f}"


def sparse() -> None:
    print("| Windows that are kept | Peak MiB | Checkpoint bytes a group |\n|---|--:|--:|")
    cases = {
        "a million of one row each": (1, 1, 10**6, 10**4),
        "3 rows of one key, each in a million": (10**6, 1, 3, 3),
        "the same, of three keys": (10**6, 3, 3, 3),
    }
    for name, case in cases.items():
        with get_context("spawn").Pool(1) as fresh:
            print(f"| {name} | {fresh.apply(sparse_case, case)} |")


def endless(rows: int) -> None:
    print("| Windows | Peak MiB in each quarter | Checkpoint MB after each |\n|---|--:|--:|")
    first = batch(0, np.arange(BATCH_ROWS), np.random.default_rng(1))

    def feed(stream: kf.Aggregator, starts: range) -> None:
        for start in starts:
            keys = pc.multiply(pc.add(first["k"], start), 0x2545F4914F6CDD1D)
            times = pc.add(first["t"], timedelta(milliseconds=start)).cast(first["t"].type)
            stream.push(pa.record_batch({"k": keys, "t": times, "v": first["v"]}))
            stream.advance(delay=DELAY)

    # Whole windows, so that each quarter ends at the same point of one.
    quarter = rows // 4 // (SIZE.seconds * 1000) * SIZE.seconds * 1000
    for window in ("fixed", "sessions"):
        stream, peaks, sizes = stream_of(window), [], []
        before = resident()
        for start in range(0, 4 * quarter, quarter):
            now, starts = resident(), range(start, start + quarter - BATCH_ROWS, BATCH_ROWS)
            peaks.append(str((now - before + peak_growth(partial(feed, stream, starts))[0]) >> 20))
            sizes.append(f"{len(stream.state()) / 1e6:.1f}")
        print(f"| {window} | {', '.join(peaks)} | {', '.join(sizes)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time streams.")
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--turns", type=int, default=7)
    parser.add_argument("--endless-rows", type=int, default=1_002_000_000)
    args = parser.parse_args()
    sparse()
    print()
    endless(args.endless_rows)
    print()
    speeds(args.rows, args.turns)
    idle()
    advances()


if __name__ == "__main__":
    main()
