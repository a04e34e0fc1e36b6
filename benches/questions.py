"""Times conditions, expressions, lazy sources and the aggregates that the peer suites lack.

python benches/questions.py [conditions] [expressions] [sources] [pushdown] [aggregates]
"""

from __future__ import annotations

import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

import keyfold as kf

Work = Callable[[], object]
Case = tuple[str, Work, *tuple[Work, ...]]
ROWS = 10_000_000
RNG = np.random.default_rng(1)


def words(count: int, rows: int) -> pa.Array:
    return pa.array([f"word {n}" for n in range(count)]).take(RNG.integers(0, count, rows))


def conditions() -> Iterator[Case]:
    keys = {
        "1,000 integers": RNG.integers(0, 1_000, ROWS),
        "1M integers": RNG.integers(0, 10**6, ROWS),
    }
    keys["100,000 strings"] = words(100_000, ROWS)
    table = pa.table({**keys, "v": RNG.random(ROWS), "x": RNG.integers(0, 100, ROWS, np.int32)})
    passing, most = table.filter(pc.field("x") >= 10).combine_chunks(), kf.col("x") >= 10
    for key in keys:
        plain, filtered = (
            {"sum": kf.sum("v", filter=f), "max": kf.max("v", filter=f)} for f in (None, most)
        )
        beforehand = partial(kf.combine_per_key, passing, key, plain)
        yield (
            f"`where`, by {key}",
            partial(kf.combine_per_key, table, key, plain, where=most),
            beforehand,
        )
        yield f"`filter`, by {key}", partial(kf.combine_per_key, table, key, filtered), beforehand


def expressions() -> Iterator[Case]:
    cents, units = RNG.integers(1, 10**6, ROWS), RNG.integers(1, 100, ROWS)
    keys = {f"{count:,}": RNG.integers(0, count, ROWS) for count in (1_000, 10**6)}
    operands = {
        "floats": [pa.array(cents / 100), pa.array(units / 100)],
        "integers": [pa.array(cents), pa.array(units)],
        "decimals": [pa.array(n, pa.int32()).cast(pa.decimal128(15, 2)) for n in (cents, units)],
    }
    for kind, (x, y) in operands.items():
        table = pa.table({**keys, "x": x, "y": y, "xy": pc.multiply(x, y)})
        for key in keys:
            ask = partial(kf.combine_per_key, table, key)
            yield (
                f"a product of {kind}, {key} groups",
                partial(ask, {"sum": kf.sum(kf.col("x") * kf.col("y"))}),
                partial(ask, {"sum": kf.sum("xy")}),
            )


def pushdown() -> Iterator[Case]:
    ask = partial(kf.combine_per_key, keys="k", aggregates={"sum": kf.sum("v")})
    columns = {"k": RNG.integers(0, 1_000, ROWS), "v": RNG.random(ROWS), "at": np.arange(ROWS)}
    table = pa.table({**columns, "part": np.arange(ROWS) * 100 // ROWS})
    with tempfile.TemporaryDirectory() as folder:
        file, parts = f"{folder}/sorted.parquet", f"{folder}/parts"
        pq.write_table(table, file, row_group_size=1 << 17)
        pq.write_to_dataset(table, parts, ["part"])
        for case, path, column, bound in [
            ("6% of a sorted file", file, "at", ROWS * 6 // 100),
            ("one partition of 100", parts, "part", 1),
        ]:
            glob, ours = path if path == file else f"{path}/*/*", kf.col(column) < bound
            for name, opened, by_hand in [
                ("LazyFrame", partial(pl.scan_parquet, path), pl.col(column) < bound),
                (
                    "Dataset",
                    partial(ds.dataset, path, partitioning="hive"),
                    pc.field(column) < bound,
                ),
                (
                    "relation",
                    partial(duckdb.read_parquet, glob, hive_partitioning=path == parts),
                    f'"{column}" < {bound}',
                ),
            ]:
                yield (
                    f"{name}, {case}",
                    lambda o=opened, where=ours: ask(o(), where=where),
                    lambda o=opened, where=by_hand: ask(o().filter(where)),
                )


def sources() -> Iterator[Case]:
    rows, ask = ROWS // 4, partial(kf.combine_per_key, keys="k", aggregates={"sum": kf.sum("c0")})
    columns = {f"c{n}": RNG.random(rows) for n in range(20)}
    with tempfile.NamedTemporaryFile(suffix=".parquet") as file:
        path, used = file.name, ["k", "c0"]
        pq.write_table(pa.table({"k": words(1_000, rows), **columns}), path, row_group_size=1 << 17)
        yield (
            "LazyFrame",
            lambda: ask(pl.scan_parquet(path)),
            lambda: ask(pl.scan_parquet(path).select(used).collect()),
        )
        yield (
            "Dataset",
            lambda: ask(ds.dataset(path)),
            lambda: ask(ds.dataset(path).scanner(used).to_reader()),
        )
        yield (
            "relation",
            lambda: ask(duckdb.read_parquet(path)),
            lambda: ask(duckdb.read_parquet(path).select(*used)),
        )


def aggregates() -> Iterator[Case]:
    rows, edges = ROWS // 2, [0.1, 0.2, 0.5, 0.9]
    x, y, i, s = map(pl.col, "xyis")
    columns = {
        "x": RNG.random(rows),
        "y": RNG.random(rows),
        "i": RNG.integers(0, 100, rows),
        "s": words(1_000, rows),
    }
    bounds = list(zip([-1, *edges], [*edges, 2], strict=True))
    questions = [
        ("weighted mean", kf.mean("x", weight="y"), "weighted_avg(x, y)", (x * y).sum() / y.sum()),
        ("mode of integers", kf.mode("i"), "mode(i)", i.mode().min()),
        ("mode of strings", kf.mode("s"), "mode(s)", s.mode().min()),
        (
            "histogram",
            kf.histogram("x", edges),
            f"histogram(x, {edges}::DOUBLE[])",
            [x.is_between(*b, "left").sum().alias(str(b)) for b in bounds],
        ),
        (
            "discrete median",
            kf.median("x", interpolate=False),
            "quantile_disc(x, 0.5)",
            x.quantile(0.5, "lower"),
        ),
        (
            "the same, of strings",
            kf.median("s", interpolate=False),
            "quantile_disc(s, 0.5)",
            s.sort().get((pl.len() - 1) // 2),
        ),
        ("concat", kf.concat("s", ","), "string_agg(s, ',')", s.str.join(",")),
        (
            "top 3 structs by",
            kf.top(["s", "y"], 3, by="y"),
            "max_by((s, y), y, 3)",
            pl.struct(s, y).top_k_by(y, 3),
        ),
        ("last, keeping nulls", kf.last("s", skip_nulls=False), "last(s)", s.last()),
        (
            "struct of the greatest",
            kf.max_by(["s", "i"], "y"),
            "max_by((s, i), y)",
            pl.struct(s, i).get(y.arg_max()),
        ),
        (
            "distinct pairs",
            kf.count_distinct(["s", "i"]),
            "count(DISTINCT (s, i))",
            pl.struct(s, i).n_unique(),
        ),
    ]
    for groups in (1_000, 100_000):
        table, connection = (
            pa.table({"k": RNG.integers(0, groups, rows), **columns}),
            duckdb.connect(),
        )
        connection.from_arrow(table).to_table("rows")
        frame = pl.DataFrame(table)

        def sql(query: str, connection: duckdb.DuckDBPyConnection = connection) -> object:
            return pa.table(connection.sql(f"SELECT k, {query} FROM rows GROUP BY k"))

        for name, ours, query, expression in questions:
            asked = partial(kf.combine_per_key, table, "k", {"r": ours})
            yield (
                f"{name}, {groups:,} groups",
                asked,
                partial(sql, query),
                partial(frame.group_by("k").agg, expression),
            )


def main() -> None:
    print("| Case | This | Against | Ratio |\n|---|--:|--:|--:|")
    for cases in (conditions, expressions, sources, pushdown, aggregates):
        for name, *works in cases() if cases.__name__ in sys.argv or not sys.argv[1:] else ():
            count = 3 if cases is aggregates else 11
            turns = [[timeit.timeit(work, number=1) for work in works] for _ in range(count)]
            this, *others = 1000 * np.median(turns, axis=0)
            against = "; ".join(f"{other:.0f}" for other in others)
            print(f"| {name} | {this:.0f} | {against} | {this / min(others):.2f} |", flush=True)


if __name__ == "__main__":
    main()
