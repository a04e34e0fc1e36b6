"""Streams rows under a memory limit, beside no limit and beside DuckDB under the same one.

    python benches/limit.py [--rows N] [--limit-mib M]

Each run has a process of its own. Batches are made as they are read, and the answer is read as a
stream and checked; both are inside the clock.
"""

from __future__ import annotations

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from memory import peak_growth

import keyfold as kf

BATCH_ROWS = 1 << 17
HOT_KEYS = 1000


def batches(case: str, rows: int) -> Iterator[pa.RecordBatch]:
    for start in range(0, rows, BATCH_ROWS):
        numbers = np.arange(start, min(start + BATCH_ROWS, rows))
        unique = pa.array(numbers * 0x2545F4914F6CDD1D)
        if case == "long strings":
            text = pc.cast(unique, pa.string())
            columns = {"k": pc.binary_join_element_wise("https://example.org/some/path", text, "/")}
        elif case == "distinct counts":
            columns = {"k": pa.array(numbers % HOT_KEYS), "u": unique}
        elif case == "sessions":
            columns = {"k": pa.array(numbers % HOT_KEYS), "t": pa.array(numbers, pa.timestamp("s"))}
        else:
            columns = {"k": unique}
        yield pa.record_batch({**columns, "v": np.ones(len(numbers), np.int64)})


def measure(engine: str, case: str, rows: int, limit: int | None) -> tuple[float, int]:
    """The seconds and the process's growth."""
    data = pa.RecordBatchReader.from_batches(next(batches(case, 1)).schema, batches(case, rows))
    aggregate = kf.count_distinct("u") if case == "distinct counts" else kf.sum("v")
    window = kf.sessions("t", timedelta(seconds=5)) if case == "sessions" else None

    def run() -> int:
        with tempfile.TemporaryDirectory() as folder:
            if engine == "duckdb":
                db = duckdb.connect(config={"memory_limit": f"{limit}B", "temp_directory": folder})
                db.execute("SET enable_progress_bar = false; SET preserve_insertion_order = false")
                answer = db.register("t", data).sql(
                    "SELECT k, sum(v)::BIGINT AS n FROM t GROUP BY k"
                )
            else:
                answer = kf.combine_per_key(
                    data, "k", {"n": aggregate}, window=window, memory_limit=limit, spill_dir=folder
                )
            totals = [
                (len(b), pc.sum(b["n"]).as_py()) for b in pa.RecordBatchReader.from_stream(answer)
            ]
        assert sum(total for _, total in totals) == rows
        return sum(groups for groups, _ in totals)

    start = time.perf_counter()
    growth, groups = peak_growth(run)
    assert groups == (HOT_KEYS if case == "distinct counts" else rows)
    return time.perf_counter() - start, growth


def main() -> None:
    parser = argparse.ArgumentParser(description="Time runs under a memory limit.")
    parser.add_argument("--rows", type=int, default=40_000_000)
    parser.add_argument("--limit-mib", type=int, default=256)
    args = parser.parse_args()
    rows, limit = args.rows, args.limit_mib << 20
    runs = [
        ("keyfold", "Int64 keys", rows, None),
        ("keyfold", "Int64 keys", rows, limit),
        ("duckdb", "Int64 keys", rows, limit),
        ("keyfold", "long strings", rows // 4, limit),
        ("keyfold", "distinct counts", rows, limit),
        ("keyfold", "sessions", rows // 2, limit),
    ]
    print("| Engine | Case | Rows | Limit MiB | Seconds | Growth MiB |\n|---|---|--:|--:|--:|--:|")
    for engine, case, count, cap in runs:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            seconds, growth = process.submit(measure, engine, case, count, cap).result()
        shown = cap >> 20 if cap else "far off"
        print(
            f"| {engine} | {case} | {count // 10**6}M | {shown} | {seconds:.2f} | {growth >> 20} |"
        )


if __name__ == "__main__":
    main()
