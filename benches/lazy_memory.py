"""Measures how a process grows while it sums a lazy source, for files of two sizes. Linux only.

python benches/lazy_memory.py
"""

from __future__ import annotations

import multiprocessing
import re
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

import keyfold as kf

GROUP_ROWS = 1 << 17
SCANS = {"LazyFrame": pl.scan_parquet, "Dataset": ds.dataset, "relation": duckdb.read_parquet}


def anonymous_mebibytes() -> int:
    """A mapped file's pages are the system's cache, and so are not counted."""
    return int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0]) >> 10


def growth(scan: str, path: str) -> int:
    sizes = [anonymous_mebibytes()]
    kf.combine_per_key(
        SCANS[scan](path),
        "k",
        {"sum": kf.sum("c0")},
        progress=lambda _: sizes.append(anonymous_mebibytes()),
    )
    return max(sizes) - sizes[0]


def main() -> None:
    rng = np.random.default_rng(1)
    columns = {f"c{n}": rng.random(GROUP_ROWS) for n in range(4)}
    group = pa.table({"k": rng.integers(0, 1_000, GROUP_ROWS), **columns})
    print(f"| Rows | {' | '.join(SCANS)} |\n|--:|--:|--:|--:|")
    for groups in (80, 320):
        with tempfile.NamedTemporaryFile(suffix=".parquet") as file:
            pq.write_table(
                pa.concat_tables([group] * groups), file.name, GROUP_ROWS, use_dictionary=False
            )
            with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
                sizes = [pool.apply(growth, (scan, file.name)) for scan in SCANS]
        print(f"| {groups * GROUP_ROWS / 1e6:.0f}M | {' | '.join(map(str, sizes))} |", flush=True)


if __name__ == "__main__":
    main()
