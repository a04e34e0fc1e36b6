"""The process's growth under a limit of 64 MiB, on shapes that strain it, and by default.

    python benches/limit_shapes.py

Each case has a process of its own, and its input is made before the growth is measured.
"""

from __future__ import annotations

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
from memory import peak_growth, resident

import keyfold as kf

LIMIT = "64MiB"
Work = Callable[[], object]


def table(rows: int, groups: int) -> pa.Table:
    keys = np.arange(rows) % groups * 0x2545F4914F6CDD1D
    return pa.Table.from_batches(pa.table({"k": keys, "v": np.ones(rows)}).to_batches(1 << 16))


def read(answer: kf.Answer) -> int:
    return sum(map(len, pa.RecordBatchReader.from_stream(answer)))


def question(
    rows: int, groups: int, agg: kf.Agg, copies: int, threads: int, limit: str | None = LIMIT
) -> Work:
    data, aggregates = table(rows, groups), {str(copy): agg for copy in range(copies)}
    return lambda: read(
        kf.combine_per_key(data, "k", aggregates, threads=threads, memory_limit=limit)
    )


def counts(rows: int, groups: int, most: int | None) -> Work:
    """Keys that are all about equally common, of which a limit can drop none early."""
    data = pa.table({"k": np.random.default_rng(1).integers(0, groups, rows) * 0x2545F4914F6CDD1D})
    order = {"order_by": kf.descending("n"), "limit": most} if most else {}
    return lambda: read(kf.combine_per_key(data, "k", {"n": kf.count()}, **order))


def summing(limit: str | None = LIMIT) -> kf.Aggregator:
    return kf.Aggregator(table(1, 1), "k", {"v": kf.sum("v")}, memory_limit=limit)


def wide_pushes() -> Work:
    def run() -> int:
        running = summing()
        for _ in range(200):
            running.push(table(200, 200).append_column("unused", pa.array(["x" * 20_000] * 200)))
        return read(running.finish())

    return run


def merges() -> Work:
    def state() -> bytes:
        small = summing(None)
        small.push(table(10, 10))
        return small.state()

    states, running = [state() for _ in range(40_000)], summing()
    return lambda: (list(map(running.merge, states)), read(running.finish()))


def one_large_key(
    then: Callable[[kf.Aggregator], object], keys: kf.GroupingSets | str = "k"
) -> Work:
    """Its state is 145 MiB, under a limit of 256."""
    data = table(19_000_000, 1)

    def run() -> object:
        running = kf.Aggregator(data, keys, {"v": kf.median("v")}, memory_limit="256MiB")
        running.push(data)
        return then(running)

    return run


def save(running: kf.Aggregator) -> None:
    with tempfile.TemporaryDirectory() as folder:
        running.save(f"{folder}/state")


def finish(running: kf.Aggregator) -> int:
    return read(running.finish())


CASES: dict[str, Callable[[], Work]] = {
    "32,768 groups with 500 means": partial(question, 65_536, 32_768, kf.mean("v"), 500, 2),
    "the same with 2,000": partial(question, 65_536, 32_768, kf.mean("v"), 2_000, 2),
    "lists of 9.6M rows in 8 groups, 8 threads": partial(
        question, 9_600_000, 8, kf.to_list("v"), 1, 8
    ),
    "eight lists of 9 MiB, 2 threads": partial(question, 9_400_000, 8, kf.to_list("v"), 1, 2),
    "under 256: one key of 145 MiB": partial(one_large_key, finish),
    "the same, saved": partial(one_large_key, save),
    "the same, asked": partial(one_large_key, lambda running: read(running.ask([]))),
    "the same, rolled up": partial(one_large_key, finish, kf.rollup("k")),
    "4M groups, 32 threads": partial(question, 8_000_000, 4_000_000, kf.sum("v"), 1, 32),
    "200 pushes with an unused 20 kB column": wide_pushes,
    "40,000 merges of ten groups": merges,
    "default limit: 100,000 groups, 64 threads": partial(
        question, 100_000_000, 100_000, kf.sum("v"), 1, 64, None
    ),
    "default limit: counts of 5M keys in 60M rows": partial(counts, 60_000_000, 5_000_000, None),
    "default limit: the ten greatest of them": partial(counts, 60_000_000, 5_000_000, 10),
}


def growth(name: str) -> str:
    def outcome(work: Work) -> str:
        try:
            work()
        except pa.ArrowInvalid as error:
            assert "MemoryLimitError" in str(error)
            return ", refused"
        return ""

    grown, note = peak_growth(partial(outcome, CASES[name]()))
    return f"| {name} | {grown >> 20}{note} |"


def left_behind() -> str:
    work, before = question(10_000_000, 10_000_000, kf.sum("v"), 1, 2, None), resident()
    work()
    time.sleep(3)
    return (
        f"| default limit: left 3 s after 10M groups are dropped | {(resident() - before) >> 20} |"
    )


def main() -> None:
    print("| Case | MiB |\n|---|--:|")
    for measure in [*(partial(growth, name) for name in CASES), left_behind]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(process.submit(measure).result(), flush=True)


if __name__ == "__main__":
    main()
