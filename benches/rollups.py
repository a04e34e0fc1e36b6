"""Times rollups beside DuckDB.

python benches/rollups.py [--rows N] [--turns N]
"""

from __future__ import annotations

import argparse
import math
import statistics
import timeit
from collections.abc import Callable, Mapping
from functools import partial

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import keyfold as kf

DAY = 86_400
Work = Callable[[], pa.Table]


def sales(rows: int, shops: int) -> pa.Table:
    """A year of rows, in order of time."""
    rng = np.random.default_rng(1)
    regions = pa.array([f"region {n}" for n in range(5)])
    columns = {
        "region": regions.take(rng.integers(0, 5, rows)),
        "shop": rng.integers(0, shops, rows),
        "kind": rng.integers(0, 8, rows),
        "time": pa.array(np.sort(rng.integers(0, 365 * DAY, rows)), pa.timestamp("s")),
        "price": rng.gamma(2, 30, rows).round(2),
        "customer": rng.zipf(1.2, rows) % 1_000_000,
    }
    return pa.Table.from_batches(pa.table(columns).to_batches(1 << 16))


def compare(name: str, ours: Work, theirs: Work, turns: int, column: str | None = None) -> None:
    """`column` is one whose total both must agree on."""
    if column is not None:
        found, expected = (pc.sum(work()[column]).as_py() for work in (ours, theirs))
        assert math.isclose(found, expected), (name, found, expected)
    times = [[timeit.timeit(work, number=1) for work in (ours, theirs)] for _ in range(turns)]
    this, other = (1000 * statistics.median(each) for each in zip(*times, strict=True))
    print(f"| {name} | {this:.1f} | {other:.1f} | {other / this:.2f} |", flush=True)


def rollups(rows: int, turns: int) -> None:
    keys, total = ["region", "shop", "kind"], {"total": kf.sum("price")}
    three = total | {"mid": kf.median("price"), "customers": kf.count_distinct("customer")}
    query = """SELECT region, shop, kind, sum(price) AS total, median(price) AS mid,
               count(DISTINCT customer) AS customers FROM t GROUP BY ROLLUP (region, shop, kind)"""
    for shops in (20, 2_000):
        table, db = sales(rows, shops), duckdb.connect()
        db.register("rows", table).execute("CREATE TABLE t AS FROM rows")

        def ask(by: object, aggregates: Mapping[str, kf.Agg], table: pa.Table = table) -> Work:
            return lambda: pa.table(kf.combine_per_key(table, by, aggregates))

        name = f"{40 * shops:,} groups"
        theirs = partial(lambda db: db.sql(query).to_arrow_table(), db)
        compare(f"rollup, {name}", ask(kf.rollup(*keys), three), theirs, turns, "customers")
        sums = f"the same of sums, against the finest alone, {name}"
        compare(sums, ask(kf.rollup(*keys), total), ask(keys, total), 5 * turns)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time rollups.")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--turns", type=int, default=5)
    args = parser.parse_args()
    print("| Case | keyfold | Against | Times as fast |\n|---|--:|--:|--:|")
    rollups(args.rows, args.turns)


if __name__ == "__main__":
    main()
