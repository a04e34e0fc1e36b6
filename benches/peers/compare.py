"""Times keyfold beside its peers, checks that they agree, and prints the ratios.

    python benches/peers/compare.py [--rows N] [--seed S] [--only q1,zipf] [--publish]

Each engine runs in a process of its own, one at a time. A time is the median of `--runs` runs
after a warm-up. `--publish` rewrites the table in docs/performance.md and the README's chart.
"""

from __future__ import annotations

import argparse
import multiprocessing
import re
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from engines import ENGINES, read
from workloads import QUESTIONS, Question, write_table

sys.path.append(str(Path(__file__).parents[1]))
from memory import peak_growth

DOCS = Path(__file__).parents[2] / "docs"
PACKAGES = ("duckdb", "polars", "datafusion", "chdb")


@dataclass(frozen=True)
class Timing:
    seconds: float
    # The process's growth during the warm-up, answer included.
    peak_bytes: int


def normalised(answer: pa.Table, question: Question) -> pa.Table:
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
    table = pa.table(
        columns, names=[f"{'k' if i < groups else 'a'}{i}" for i in range(len(columns))]
    )
    return table.sort_by([(name, "ascending") for name in table.column_names[:groups]])


def agree(ours: pa.Table, theirs: pa.Table) -> bool:
    """Keys must be equal, and aggregates close: floats are added in different orders."""

    def same(name: str) -> bool:
        if name.startswith("k"):
            return bool(ours[name].equals(theirs[name]))
        return np.allclose(
            ours[name].to_numpy(), theirs[name].to_numpy(), 1e-9, 1e-9, equal_nan=True
        )

    return ours.shape == theirs.shape and all(map(same, ours.column_names))


def time_engine(engine: str, folder: Path, names: list[str], runs: int) -> dict[str, Timing]:
    """Times the questions of one table. The first engine's answers are those to agree with."""
    plan = ENGINES[engine](read(folder / f"{QUESTIONS[names[0]].table}.arrow"))
    timings, answers = {}, {}
    for name in names:
        if not (run := plan(QUESTIONS[name])):
            continue
        peak, seconds = peak_growth(run)[0], []
        for _ in range(runs):
            start = time.perf_counter()
            run()
            seconds.append(time.perf_counter() - start)
        timings[name], answers[name] = Timing(statistics.median(seconds), peak), run()()
    for name, answer in answers.items():
        answer, expected = normalised(answer, QUESTIONS[name]), folder / f"{name}.answer"
        if not expected.exists():
            with pa.ipc.new_file(expected, answer.schema) as writer:
                writer.write_table(answer)
        elif not agree(pa.ipc.open_file(expected).read_all(), answer):
            raise SystemExit(f"{engine} gives another answer to {name}")
    return timings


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
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--publish", action="store_true")
    args = parser.parse_args()
    engines = ["keyfold", *args.peers.split(",")]
    results: dict[str, dict[str, Timing]] = {name: {} for name in args.only.split(",")}
    for source in dict.fromkeys(QUESTIONS[name].table for name in results):
        names = [name for name in results if QUESTIONS[name].table == source]
        with tempfile.TemporaryDirectory() as folder:
            write_table(Path(folder), source, args.rows, args.seed)
            for engine in engines:
                print(f"{source}: {engine}", file=sys.stderr)
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    timings = process.submit(
                        time_engine, engine, Path(folder), names, args.runs
                    ).result()
                for name, timing in timings.items():
                    results[name][engine] = timing
    text = table(results, engines)
    print(text)
    if args.publish:
        publish(results, text)


if __name__ == "__main__":
    main()
