"""Times keyfold beside its peers, checks that they agree, and prints the ratios.

    python benches/peers/compare.py [--rows N] [--seed S] [--only q1,zipf] [--publish]

Each engine has a process of its own, and only one runs at a time. They take `--turns` turns at a
question, so that a slow spell of the machine falls on all alike. A turn is a warm-up and two timed
runs, and a time is the median. `--publish` rewrites docs/performance.md's table and the chart.
"""

from __future__ import annotations

import argparse
import multiprocessing
import re
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import contestant
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from engines import ENGINES
from workloads import QUESTIONS, Question, write_table

DOCS = Path(__file__).parents[2] / "docs"
PACKAGES = ("duckdb", "polars", "datafusion", "chdb")


@dataclass(frozen=True)
class Timing:
    seconds: float
    # The process's growth during the first run, answer included.
    peak_bytes: int


def normalised(answer: pa.Table, question: Question) -> pl.DataFrame:
    """The answer in one order and one set of types, whichever engine gave it."""
    groups = answer.num_columns - len(question.aggregates)
    columns = []
    for place, column in enumerate(answer.columns):
        if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
            ranked = np.sort(np.array([[*row, np.nan, np.nan][:2] for row in column.to_pylist()]))
            columns += list(ranked.T)
        elif place >= groups:
            columns.append(pc.cast(column, pa.float64(), safe=False))
        else:
            is_text = "string" in str(column.type) or "binary" in str(column.type)
            columns.append(column.cast(pa.large_binary() if is_text else pa.int64()))
    names = [f"{'k' if place < groups else 'a'}{place}" for place in range(len(columns))]
    frame = pl.DataFrame(pa.table(columns, names=names))
    return frame[frame.select(names[:groups]).hash_rows().arg_sort()]


def agree(ours: pl.DataFrame, theirs: pl.DataFrame) -> bool:
    """Keys must be equal, and aggregates close: floats are added in different orders."""

    def same(name: str) -> bool:
        if name.startswith("k"):
            return ours[name].equals(theirs[name])
        return np.allclose(
            ours[name].to_numpy(), theirs[name].to_numpy(), 1e-9, 1e-9, equal_nan=True
        )

    return ours.shape == theirs.shape and all(map(same, ours.columns))


def time_question(
    name: str, processes: dict[str, ProcessPoolExecutor], folder: Path, turns: int
) -> dict[str, Timing]:
    """The first engine's answer is the one to agree with."""
    print(name, file=sys.stderr)
    path, expected, peaks = folder / "answer.arrow", None, {}
    for engine, process in processes.items():
        if (peak := process.submit(contestant.answer, name, path).result()) is None:
            continue
        answer = normalised(pa.ipc.open_file(path).read_all(), QUESTIONS[name])
        expected, peaks[engine] = answer if expected is None else expected, peak
        if not agree(expected, answer):
            raise SystemExit(f"{engine} gives another answer to {name}")
    seconds: dict[str, list[float]] = {engine: [] for engine in peaks}
    for _ in range(turns):
        for engine in peaks:
            seconds[engine] += processes[engine].submit(contestant.take_turn, name).result()
    return {engine: Timing(statistics.median(seconds[engine]), peaks[engine]) for engine in peaks}


def best_peer(timings: dict[str, Timing]) -> str:
    return min(
        (name for name in timings if name != "keyfold"), key=lambda name: timings[name].seconds
    )


def ratio(timings: dict[str, Timing]) -> float:
    return timings[best_peer(timings)].seconds / timings["keyfold"].seconds


def table(results: dict[str, dict[str, Timing]], engines: list[str]) -> str:
    lines = [
        f"| Question | {' | '.join(engines)} | Ratio | Peak MiB: keyfold | best peer |",
        "|---" + "|--:" * (len(engines) + 3) + "|",
    ]
    for name, timings in results.items():
        times = [f"{timings[e].seconds * 1000:.0f}" if e in timings else "-" for e in engines]
        peaks = [
            str(timings[engine].peak_bytes >> 20) for engine in ("keyfold", best_peer(timings))
        ]
        lines.append(f"| {' | '.join([name, *times, f'**{ratio(timings):.1f}**', *peaks])} |")
    ratios = [ratio(timings) for timings in results.values()]
    versions = ", ".join(f"{package} {version(package)}" for package in PACKAGES)
    summary = (
        f"Geometric mean **{statistics.geometric_mean(ratios):.1f}**, least **{min(ratios):.1f}**."
    )
    return "\n".join([*lines, "", f"{summary} Peers: {versions}."])


def publish(results: dict[str, dict[str, Timing]], text: str) -> None:
    import matplotlib.pyplot as plt

    page = DOCS / "performance.md"
    marked = re.sub(
        r"(<!-- peers -->\n).*?(<!-- /peers -->)",
        rf"\g<1>{text}\n\g<2>",
        page.read_text(),
        flags=re.S,
    )
    page.write_text(marked)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "keyfold"})
    _, axes = plt.subplots(figsize=(9, 3.2), layout="constrained")
    axes.bar_label(axes.bar(list(results), [ratio(t) for t in results.values()]), fmt="%.1f")
    axes.axhline(1, color="black", linewidth=1)
    axes.set_ylabel("times faster than the best peer")
    axes.spines[["top", "right"]].set_visible(False)
    plt.xticks(rotation=45, ha="right")
    plt.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description="Time keyfold beside its peers.")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default=",".join(QUESTIONS))
    parser.add_argument("--peers", default=",".join(list(ENGINES)[1:]))
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--publish", action="store_true")
    args = parser.parse_args()
    engines = ["keyfold", *args.peers.split(",")]
    results: dict[str, dict[str, Timing]] = {name: {} for name in args.only.split(",")}
    for source in dict.fromkeys(QUESTIONS[name].table for name in results):
        names = [name for name in results if QUESTIONS[name].table == source]
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            write_table(folder, source, args.rows, args.seed)
            processes = {}
            for engine in engines:
                process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
                processes[engine] = stack.enter_context(process)
                process.submit(contestant.load, engine, folder / f"{source}.arrow").result()
            results |= {name: time_question(name, processes, folder, args.turns) for name in names}
    text = table(results, engines)
    print(text)
    if args.publish:
        publish(results, text)


if __name__ == "__main__":
    main()
