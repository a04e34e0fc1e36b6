"""Times a sum over batches of 1,024 rows, beside large ones and beside pyarrow's export alone.

python benches/small_batches.py
"""

from __future__ import annotations

import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

import keyfold as kf

ROWS = 10_000_000


def milliseconds(work: Callable[[], object]) -> float:
    return 1000 * float(np.median(timeit.repeat(work, number=1, repeat=9)))


def export(table: pa.Table) -> None:
    """Out through the C interface and in again, as nothing in Python can only export."""
    pa.RecordBatchReader.from_stream(table).read_all()


def main() -> None:
    rng = np.random.default_rng(1)
    print("| Groups | 65,536 rows | 1,024 rows | pyarrow's round trip |\n|--:|--:|--:|--:|")
    for groups in (1_000, 1_000_000):
        keys = rng.integers(0, 1 << 63, groups)[rng.integers(0, groups, ROWS)]
        whole = pa.table({"k": keys, "v": rng.random(ROWS)})
        large, small = (
            pa.Table.from_batches(whole.to_batches(rows)) for rows in (1 << 16, 1 << 10)
        )
        ask = partial(kf.combine_per_key, keys="k", aggregates={"sum": kf.sum("v")})
        works = [partial(ask, large), partial(ask, small), partial(export, small)]
        print(f"| {groups:,} |", *(f"{milliseconds(work):.0f} |" for work in works))


if __name__ == "__main__":
    main()
