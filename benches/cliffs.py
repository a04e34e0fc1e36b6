"""Times shapes of input on which a cost could run away, each against what it should stay near.

python benches/cliffs.py
"""

from __future__ import annotations

import operator
import timeit
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial, reduce

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

import keyfold as kf

Work = Callable[[], object]
Case = tuple[str, Work, Work]
RNG = np.random.default_rng(1)
SECOND = timedelta(seconds=1)


def sliding_windows() -> Iterator[Case]:
    times = pa.array(np.arange(40_000), pa.timestamp("s"))
    table = pa.table({"t": times, "v": RNG.random(len(times))})

    def ask(agg: kf.Agg, size: int) -> Work:
        window = kf.sliding("t", size * SECOND, SECOND)
        return partial(kf.combine_per_key, table, [], {"r": agg}, window=window)

    for agg in (kf.sum("v"), kf.max("v")):
        name = f"{agg.function} in sliding windows of 3,600 periods, against 360"
        yield name, ask(agg, 3_600), ask(agg, 360)


def nested_picks() -> Iterator[Case]:
    rows = 200_000
    items = pa.StructArray.from_arrays([RNG.random(32 * rows), np.arange(32 * rows)], ["x", "n"])
    lists = pa.ListArray.from_arrays(np.arange(0, 32 * rows + 1, 32), items)
    table = pa.table({"k": RNG.integers(0, 1_000, rows), "t": RNG.permutation(rows), "v": lists})
    frame, connection = pl.DataFrame(table), duckdb.connect()
    connection.from_arrow(table).to_table("rows")
    ours = partial(kf.combine_per_key, table, "k", {"v": kf.first("v", order_by="t")})
    query = "SELECT k, arg_min(v, t) FROM rows GROUP BY k"
    yield (
        "first of a list of structs, against DuckDB",
        ours,
        lambda: pa.table(connection.sql(query)),
    )
    picked = pl.col("v").get(pl.col("t").arg_min())
    yield "the same, against Polars", ours, lambda: frame.group_by("k").agg(picked)


def wide_quantiles() -> Iterator[Case]:
    rows = 1_000_000
    table = pa.table({"k": RNG.integers(0, 1_000, rows), "v": 10 ** RNG.uniform(-150, 150, rows)})
    for name, keys in (
        ("approximate quantile over 300 powers of ten, against exact", []),
        ("the same, in 1,000 groups", ["k"]),
    ):
        ask = partial(kf.combine_per_key, table, keys)
        yield name, *(partial(ask, {"q": f("v", 0.5)}) for f in (kf.approx_quantile, kf.quantile))


def unreached_limits() -> Iterator[Case]:
    table = pa.table({"k": np.arange(40_000), "v": [f"value {n}" for n in range(40_000)]})
    batches, aggregates = table.to_batches(1), {"v": kf.max("v")}

    def stream(limit: int | None) -> object:
        rows = pa.Table.from_batches(batches)
        return kf.combine_per_key(rows, "k", aggregates, memory_limit=limit).collect()

    def push(limit: int | None) -> object:
        running = kf.Aggregator(table.schema, "k", aggregates, memory_limit=limit)
        for batch in batches:
            running.push(batch)
        return running.finish().collect()

    name = "40,000 one-row batches under a limit never reached, against the default"
    yield name, partial(stream, 1 << 30), partial(stream, None)
    yield "the same, pushed one at a time", partial(push, 1 << 30), partial(push, None)


def unaligned_slices() -> Iterator[Case]:
    rows = 1_000_000

    def ask(kind: pa.DataType, shift: int, is_nested: bool) -> Work:
        values = pa.array(RNG.integers(0, 1_000, rows)).cast(pa.string()).cast(kind)
        _, data, *rest = values.buffers()
        moved = pa.py_buffer(bytes(shift) + data.to_pybytes())
        moved = moved.slice(shift)
        assert moved.address % 16 == shift
        values = pa.Array.from_buffers(kind, rows, [None, moved, *rest])
        values = pa.StructArray.from_arrays([values], ["a"]) if is_nested else values
        table = pa.table({"v": values})
        return lambda: kf.combine_per_key(table.to_reader(8_192), [], {"max": kf.max("v")})

    for name, kind, is_nested in [
        ("slices of decimals at 8 mod 16, against aligned ones", pa.decimal128(9, 2), False),
        ("the same, inside a struct", pa.decimal128(9, 2), True),
        ("the same, of string views", pa.string_view(), False),
    ]:
        yield name, ask(kind, 8, is_nested), ask(kind, 0, is_nested)


def columns_of_two_types() -> Iterator[Case]:
    whole = pa.array(RNG.integers(0, 10**9, 4_000_000))
    pairs = {
        "microseconds and nanoseconds": (pa.timestamp("us"), pa.timestamp("ns")),
        "two decimal scales": (pa.decimal128(22, 2), pa.decimal128(25, 5)),
        "decimals and floats": (pa.decimal128(22, 2), pa.float64()),
    }
    for name, (left, right) in pairs.items():
        table = pa.table({"a": whole.cast(left), "b": whole.cast(left).cast(right)})
        equal = {"n": kf.count(filter=kf.col("a") == kf.col("b"))}
        rows = duckdb.connect().from_arrow(table)
        yield (
            f"`a == b` of {name}, against DuckDB",
            partial(kf.combine_per_key, table, [], equal),
            lambda rows=rows: rows.filter("a = b").count("*").fetchall(),
        )


def long_conditions() -> Iterator[Case]:
    frame = pl.DataFrame({"v": RNG.integers(0, 10**9, 4_000_000)})
    wanted = frame["v"][:100_000].to_list()
    yield (
        "`is_in` of 100,000 integers, against Polars",
        lambda: kf.combine_per_key(frame, [], {"n": kf.count()}, where=kf.col("v").is_in(wanted)),
        lambda: frame.select(pl.col("v").is_in(wanted).sum()),
    )

    def chain(links: int) -> object:
        either = reduce(operator.or_, (kf.col("v") == value for value in range(links)))
        return kf.combine_per_key(frame[:100], [], {"n": kf.count()}, where=either)

    name = "6,000 conditions joined by or, against ten chains of 600"
    yield name, partial(chain, 6_000), lambda: [chain(600) for _ in range(10)]


def growing_categories() -> Iterator[Case]:
    rows, names = 20_000, [f"grade {number:03}" for number in range(100)]

    def pushes(is_ordered: bool) -> Work:
        def batch(count: int) -> pa.RecordBatch:
            places = RNG.integers(0, count, rows)
            grades = pa.DictionaryArray.from_arrays(places, names[:count], ordered=is_ordered)
            return pa.record_batch({"k": RNG.integers(0, 200_000, rows), "grade": grades})

        batches = [batch(count + 1) for count in range(len(names))]

        def push() -> object:
            running = kf.Aggregator(keys="k", aggregates={"best": kf.max("grade")})
            for each in batches:
                running.push(each)
            return running.finish()

        return push

    name = "`max` over 100 pushes that each bring an ordered category, against unordered"
    yield name, pushes(True), pushes(False)


def pivots() -> Iterator[Case]:
    rows = 2_000_000
    for kind, labels in (("integers", range(200)), ("text", [f"shop {n}" for n in range(200)])):
        shops = pa.array(labels).take(RNG.integers(0, 200, rows))
        table = pa.table({"k": RNG.integers(0, 1_000, rows), "shop": shops, "v": RNG.random(rows)})
        sums = {str(label): kf.sum("v", filter=kf.col("shop") == label) for label in labels}
        connection = duckdb.connect()
        connection.from_arrow(table).to_table("rows")
        pivot = partial(connection.sql, "PIVOT rows ON shop USING sum(v) GROUP BY k")
        yield (
            f"a pivot on {kind} as 200 filtered sums, against DuckDB's",
            partial(kf.combine_per_key, table, "k", sums),
            lambda pivot=pivot: pa.table(pivot()),
        )


def exact_sums() -> Iterator[Case]:
    rows = 10_000_000
    for groups in (10, 1_000, 10_000, 100_000):
        table = pa.table({"k": RNG.integers(0, groups, rows), "v": RNG.uniform(0, 100, rows)})
        exact, plain = (
            partial(kf.combine_per_key, table, "k", {"v": kf.sum("v", exact=is_exact)})
            for is_exact in (True, False)
        )
        yield f"an exact sum of floats in {groups:,} groups, against a plain one", exact, plain


def main() -> None:
    print("| Case | This | Against | Ratio |\n|---|--:|--:|--:|")
    for cases in (
        sliding_windows,
        nested_picks,
        wide_quantiles,
        unreached_limits,
        unaligned_slices,
        columns_of_two_types,
        long_conditions,
        growing_categories,
        pivots,
        exact_sums,
    ):
        for name, *works in cases():
            turns = [[timeit.timeit(work, number=1) for work in works] for _ in range(11)]
            this, against = 1000 * np.median(turns, axis=0)
            print(f"| {name} | {this:.1f} | {against:.1f} | {this / against:.2f} |", flush=True)


if __name__ == "__main__":
    main()
