"""Times questions to a store of a year's daily parts, merges of many runs, and types that drift.

python benches/store.py [--rows N] [--turns N]
"""

from __future__ import annotations

import argparse
import multiprocessing
import tempfile
import timeit
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from memory import peak_growth
from rollups import DAY, compare, sales

import keyfold as kf

SUM = {"v": kf.sum("price")}
FOURTEEN = SUM | {
    "rows": kf.count(),
    "mean": kf.mean("price"),
    "least": kf.min("price"),
    "most": kf.max("price"),
    "spread": kf.stddev("price"),
    "p95": kf.quantile("price", 0.95),
    "p50": kf.approx_quantile("price", 0.5),
    "customers": kf.count_distinct("customer"),
    "about": kf.approx_count_distinct("customer"),
    "top": kf.top("price", 3),
    "first": kf.first("customer"),
    "kind": kf.mode("kind"),
    "bins": kf.histogram("price", [10, 50, 100]),
}


def filled(folder: Path, table: pa.Table, aggregates: Mapping[str, kf.Agg], years: int = 1) -> Path:
    """A store with a part a day, of the table's year and as many more like it."""
    store = kf.Store(folder, "shop", aggregates, window=kf.days("time"))
    seconds = table["time"].cast(pa.int64()).to_numpy()
    starts = np.unique(seconds // DAY, return_index=True)[1]
    for year in range(years):
        times = pa.array(seconds + year * 365 * DAY, pa.timestamp("s"))
        moved = table.drop_columns("time").append_column("time", times)
        for day, (start, end) in enumerate(zip(starts, [*starts[1:], len(table)], strict=True)):
            store.put(str(date(1970, 1, 1) + timedelta(365 * year + day)), moved[start:end])
    return folder


def by_month(folder: Path, limit: str | None = None, **options: tuple[date, None]) -> pa.Table:
    store = kf.Store(folder, memory_limit=limit)
    return pa.table(store.ask("shop", ["v"], window=kf.months("time"), **options))


def against_rescan(table: pa.Table, turns: int, folder: Path) -> None:
    pq.write_table(table, folder / "rows.parquet", compression="zstd")
    for name, aggregate, sql in [
        ("sum", kf.sum("price"), "sum(price)"),
        ("quantile sketch", kf.approx_quantile("price", 0.95), "approx_quantile(price, 0.95)"),
        (
            "distinct sketch",
            kf.approx_count_distinct("customer"),
            "approx_count_distinct(customer)",
        ),
        ("exact quantile", kf.quantile("price", 0.95), "quantile_cont(price, 0.95)"),
    ]:
        query = f"""SELECT shop, date_trunc('month', time), {sql} AS v
                    FROM '{folder / "rows.parquet"}' GROUP BY ALL"""
        ours = partial(by_month, filled(folder / name, table, {"v": aggregate}))
        theirs = partial(lambda query: duckdb.sql(query).to_arrow_table(), query)
        compare(
            f"{name} by month, against DuckDB",
            ours,
            theirs,
            turns,
            None if "sketch" in name else "v",
        )
        last = partial(ours, between=(date(1971, 1, 1) - timedelta(28), None))
        compare(f"{name} of the last 28 days, against the year", last, ours, 3 * turns)


def one_among_many(rows: int, turns: int, folder: Path) -> None:
    for shops in (20, 2_000):
        table = sales(rows, shops)
        many, one = (
            filled(folder / f"{shops}-{len(held)}", table, held) for held in (FOURTEEN, SUM)
        )
        name = f"a sum among 14 aggregates, against alone, {shops:,} shops"
        compare(name, partial(by_month, many), partial(by_month, one), 3 * turns, "v")
    last = partial(by_month, one, between=(date(1971, 1, 1) - timedelta(28), None))
    compare(
        "sum of the last 28 days, against the year, 2,000 shops",
        last,
        partial(by_month, one),
        3 * turns,
    )


def limited_growth(folder: Path) -> int:
    return peak_growth(partial(by_month, folder, "64MiB"))[0]


def ten_years(table: pa.Table, turns: int, folder: Path) -> None:
    for name, aggregate in [("sum", SUM["v"]), ("exact quantile", kf.quantile("price", 0.95))]:
        stores = [
            filled(folder / f"{name} {years}", table, {"v": aggregate}, years) for years in (1, 10)
        ]
        compare(
            f"{name} of a year, against ten", *(partial(by_month, each) for each in stores), turns
        )
    growths = []
    for store in stores:
        # A process of its own, in which no allocator has memory to spare.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            growths.append(pool.submit(limited_growth, store).result() >> 20)
    print(f"\nUnder a limit of 64 MiB, the last two grow by {growths[0]} and {growths[1]} MiB.")


def many_runs() -> None:
    row, states = pa.table({"k": [1]}), []
    for _ in range(40_000):
        running = kf.Aggregator(row.schema, "k", {"rows": kf.count()})
        running.push(row)
        states.append(running.state())
    for count in (4_000, 40_000):
        running = kf.Aggregator(row.schema, "k", {"rows": kf.count()})
        seconds = timeit.timeit(partial(list, map(running.merge, states[:count])), number=1)
        size = (len(running.state()) - len(states[0])) / count
        print(f"{count:,} merges take {1e6 * seconds / count:.0f} µs and {size:.0f} bytes each.")


def drifting(table: pa.Table, turns: int) -> None:
    """Chunks as a reader of CSV gives them: whole numbers are integers unless one is blank."""
    clean = table.select(["shop", "customer"]).combine_chunks().to_batches(len(table) // 1000)
    floats = pa.schema({"shop": pa.int64(), "customer": pa.float64()})
    drifted = [chunk.cast(floats) if place % 7 == 3 else chunk for place, chunk in enumerate(clean)]

    def fold(chunks: list[pa.RecordBatch]) -> pa.Table:
        return pa.table(kf.combine_per_key(iter(chunks), "shop", {"v": kf.sum("customer")}))

    compare(
        "1,000 chunks that drift, against clean ones",
        partial(fold, drifted),
        partial(fold, clean),
        3 * turns,
        "v",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a store.")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--turns", type=int, default=5)
    args = parser.parse_args()
    table = sales(args.rows, 20)
    print("| Case | keyfold | Against | Times as fast |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        drifting(table, args.turns)
        against_rescan(table, args.turns, Path(folder))
        one_among_many(args.rows, args.turns, Path(folder))
        ten_years(table, args.turns, Path(folder))
    many_runs()


if __name__ == "__main__":
    main()
