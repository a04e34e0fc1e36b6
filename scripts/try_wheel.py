"""Tries an installed wheel: threads, a named zone, spilling, and saved state."""

import tempfile
from pathlib import Path

import pyarrow as pa

import keyfold as kf

ROWS = 300_000

rows = pa.table({"k": range(ROWS), "t": pa.array(range(ROWS), pa.timestamp("s"))})
days = kf.days("t", time_zone="Europe/Oslo")
running = kf.Aggregator(rows.schema, "k", {"n": kf.count()}, window=days, memory_limit="8MiB")
running.push(rows)
with tempfile.TemporaryDirectory() as folder:
    running.save(Path(folder, "state"))
    by_day = kf.load(Path(folder, "state")).ask(keys=[], sorted=True)
assert pa.table(by_day)["n"].to_pylist() == [82_800, 86_400, 86_400, 44_400]
assert running.finish().collect().report.spilled_bytes > 0
print(f"keyfold {kf.__version__} works, from {Path(kf.__file__).parent}")
