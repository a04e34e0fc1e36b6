"""The regular workloads: seeded tables and the question asked of each.

The `h2o` table and questions q1 to q10 follow
the shape of the public db-benchmark group-by suite (G1, K = 100), with plain
strings for keys. The rest cover what that suite leaves out: keys with no dense
range, skew, long strings and event-time windows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MINUTE_MS = 60_000
Rng = np.random.Generator


@dataclass(frozen=True)
class Question:
    table: str
    keys: tuple[str, ...]
    # (function, column, ...); `count` takes no column, and a column may be arithmetic on some.
    aggregates: tuple[tuple[str, ...], ...]
    # ("fixed", size), ("sliding", size, period) or ("sessions", gap), in ms, over `ts`.
    window: tuple[str, int] | tuple[str, int, int] | None = None
    # Keep only this many groups: those with the greatest first aggregate.
    top: int | None = None
    is_sorted: bool = False
    # (column, comparison, value), all of which a row must pass.
    where: tuple[tuple[str, str, object], ...] = ()


SUM = (("sum", "v"),)
QUESTIONS = {
    "q1": Question("h2o", ("id1",), (("sum", "v1"),)),
    "q2": Question("h2o", ("id1", "id2"), (("sum", "v1"),)),
    "q3": Question("h2o", ("id3",), (("sum", "v1"), ("mean", "v3"))),
    "q4": Question("h2o", ("id4",), (("mean", "v1"), ("mean", "v2"), ("mean", "v3"))),
    "q5": Question("h2o", ("id6",), (("sum", "v1"), ("sum", "v2"), ("sum", "v3"))),
    "q6": Question("h2o", ("id4", "id5"), (("median", "v3"), ("stddev", "v3"))),
    "q7": Question("h2o", ("id3",), (("max", "v1"), ("min", "v2"))),
    "q8": Question("h2o", ("id6",), (("top2", "v3"),)),
    "q9": Question("h2o", ("id2", "id4"), (("corr", "v1", "v2"),)),
    "q10": Question("h2o", ("id1", "id2", "id3", "id4", "id5", "id6"), (("sum", "v3"), ("count",))),
    "sparse_1k": Question("sparse_1k", ("k",), SUM),
    "sparse_100k": Question("sparse_100k", ("k",), SUM),
    "unique": Question("unique", ("k",), SUM),
    "zipf": Question("zipf", ("k",), SUM),
    "hot90": Question("hot90", ("k",), SUM),
    "hot90_distinct": Question("hot90", ("k",), (("count_distinct", "u"),)),
    "urls": Question("urls", ("k",), SUM),
    "fixed": Question("events", ("k",), SUM, ("fixed", 60 * MINUTE_MS)),
    "sliding": Question("events", ("k",), SUM, ("sliding", 60 * MINUTE_MS, 5 * MINUTE_MS)),
    "sessions": Question("events", ("k",), SUM, ("sessions", MINUTE_MS // 2)),
}


def h2o(rng: Rng, rows: int) -> pa.Table:
    many = max(rows // 100, 1)

    def labels(count: int, width: int) -> pa.Array:
        pool = pa.array([f"id{i:0{width}d}" for i in range(1, count + 1)])
        return pc.take(pool, rng.integers(0, count, rows))

    def ints(top: int) -> np.ndarray:
        return rng.integers(1, top + 1, rows, dtype=np.int32)

    return pa.table(
        {
            "id1": labels(100, 3),
            "id2": labels(100, 3),
            "id3": labels(many, 10),
            "id4": ints(100),
            "id5": ints(100),
            "id6": ints(many),
            "v1": ints(5),
            "v2": ints(15),
            "v3": np.round(rng.uniform(0, 100, rows), 6),
        }
    )


def scattered(rng: Rng, ranks: np.ndarray) -> np.ndarray:
    """Gives each rank a random 63-bit key, so that no engine can index by key."""
    return rng.integers(0, 1 << 63, int(ranks.max()) + 1)[ranks]


def zipf_ranks(rng: Rng, rows: int, keys: int) -> np.ndarray:
    weights = np.cumsum(np.arange(1, keys + 1) ** -1.1)
    return np.searchsorted(weights, rng.uniform(0, weights[-1], rows))


def keyed(rng: Rng, keys: np.ndarray | pa.Array) -> pa.Table:
    return pa.table({"k": keys, "v": rng.uniform(0, 100, len(keys))})


def hot90(rng: Rng, rows: int) -> pa.Table:
    ranks = np.where(rng.random(rows) < 0.9, 0, rng.integers(1, rows // 10 + 2, rows))
    users = scattered(rng, rng.integers(0, rows // 5 + 1, rows))
    return keyed(rng, scattered(rng, ranks)).append_column("u", pa.array(users))


def urls(rng: Rng, rows: int) -> pa.Table:
    count = rows // 10 + 1
    tails = rng.integers(1, 1 << 62, count) >> rng.integers(0, 50, count)
    pool = pa.array(
        [
            f"https://example.org/catalog/{i % 97}/item?id={i}&ref={t:x}"
            for i, t in enumerate(tails)
        ],
        pa.large_string(),
    )
    return keyed(rng, pc.take(pool, zipf_ranks(rng, rows, count)))


def events(rng: Rng, rows: int) -> pa.Table:
    """One day of events for 1,000 keys, in time order but for a minute of jitter."""
    day = np.sort(rng.integers(0, 24 * 60 * MINUTE_MS, rows))
    stamps = 1_700_000_000_000 + day + rng.integers(0, MINUTE_MS, rows)
    table = keyed(rng, scattered(rng, rng.integers(0, 1000, rows)))
    return table.append_column("ts", pa.array(stamps, pa.timestamp("ms")))


TABLES: dict[str, Callable[[Rng, int], pa.Table]] = {
    "h2o": h2o,
    "sparse_1k": lambda rng, n: keyed(rng, scattered(rng, rng.integers(0, 1000, n))),
    "sparse_100k": lambda rng, n: keyed(rng, scattered(rng, rng.integers(0, 100_000, n))),
    "unique": lambda rng, n: keyed(rng, rng.integers(0, 1 << 63, n)),
    "zipf": lambda rng, n: keyed(rng, scattered(rng, zipf_ranks(rng, n, n // 10 + 1))),
    "hot90": hot90,
    "urls": urls,
    "events": events,
}
