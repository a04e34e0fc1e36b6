"""Times keyfold beside its peers, checks that they agree, and prints the ratios.

    python benches/peers/compare.py [--suites everyday,business] [--only q1,zipf] [--publish]
        [--rows N] [--seed S] [--corpus FOLDER --suffix .txt] [--data FOLDER]

Each engine has a process of its own, and only one runs at a time. They take `--turns` turns at a
question, so that a slow spell of the machine falls on all alike. A turn is a warm-up and two timed
runs, and a time is the median. `--publish` rewrites docs/performance.md's tables and the chart.
`--data` keeps the tables in a folder, and takes those that it has as they are.
"""

from __future__ import annotations

import argparse
import multiprocessing
import re
import statistics
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import contestant
import pyarrow as pa
from agreement import agree, normalised, rounding_of
from engines import ENGINES
from suites import QUESTIONS, SUITES, Recipe

DOCS = Path(__file__).parents[2] / "docs"
PACKAGES = ("duckdb", "polars", "datafusion", "chdb", "tableauhyperapi")


@dataclass(frozen=True)
class Timing:
    seconds: float
    # The process's growth during the first run, answer included.
    peak_bytes: int


# By question, and then by engine.
Results = dict[str, dict[str, Timing]]


def time_question(
    name: str, processes: dict[str, ProcessPoolExecutor], folder: Path, turns: int
) -> dict[str, Timing]:
    """The first engine's answer is the one to agree with."""
    path, expected, peaks = folder / "answer.arrows", None, {}
    for engine, process in processes.items():
        if (peak := process.submit(contestant.answer, name, path).result()) is None:
            continue
        given = pa.ipc.open_stream(path.read_bytes()).read_all()
        answer = normalised(given, QUESTIONS[name])
        expected, peaks[engine] = answer if expected is None else expected, peak
        if not agree(expected, answer, rounding_of(given, QUESTIONS[name])):
            raise SystemExit(f"{engine} gives another answer to {name}")
    seconds: dict[str, list[float]] = {engine: [] for engine in peaks}
    for _ in range(turns):
        for engine in peaks:
            seconds[engine] += processes[engine].submit(contestant.take_turn, name).result()
    timings = {e: Timing(statistics.median(seconds[e]), peaks[e]) for e in peaks}
    print(name, *(f"{e} {t.seconds * 1000:.0f}" for e, t in timings.items()), file=sys.stderr)
    return timings


def best_peer(timings: dict[str, Timing]) -> str:
    return min(
        (name for name in timings if name != "keyfold"), key=lambda name: timings[name].seconds
    )


def ratio(timings: dict[str, Timing]) -> float:
    return timings[best_peer(timings)].seconds / timings["keyfold"].seconds


def table(results: Results, engines: list[str]) -> str:
    lines = [
        f"| Question | {' | '.join(engines)} | Ratio | Peak MiB: keyfold | best peer |",
        "|---" + "|--:" * (len(engines) + 3) + "|",
    ]
    for name, timings in results.items():
        times = [f"{timings[e].seconds * 1000:.0f}" if e in timings else "-" for e in engines]
        # Hyper works in a server, whose memory is not the measured process's.
        peaks = [
            "-" if engine == "hyper" else str(timings[engine].peak_bytes >> 20)
            for engine in ("keyfold", best_peer(timings))
        ]
        lines.append(f"| {' | '.join([name, *times, f'**{ratio(timings):.1f}**', *peaks])} |")
    ratios = [ratio(timings) for timings in results.values()]
    mean = statistics.geometric_mean(ratios)
    return "\n".join([*lines, "", f"Geometric mean **{mean:.2f}**, least **{min(ratios):.2f}**."])


def publish(suites: dict[str, Results], texts: dict[str, str]) -> None:
    import matplotlib.pyplot as plt

    page = DOCS / "performance.md"
    for mark, text in texts.items():
        between = rf"(<!-- {mark} -->\n).*?(<!-- /{mark} -->)"
        page.write_text(re.sub(between, rf"\g<1>{text}\n\g<2>", page.read_text(), flags=re.S))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "keyfold"})
    size = (9, 3.2 * len(suites))
    _, rows = plt.subplots(len(suites), figsize=size, layout="constrained", squeeze=False)
    for (axes,), (suite, results) in zip(rows, suites.items(), strict=True):
        axes.bar_label(axes.bar(list(results), [ratio(t) for t in results.values()]), fmt="%.1f")
        axes.axhline(1, color="black", linewidth=1)
        axes.set_title(f"{suite} suite: times as fast as the best peer", loc="left")
        axes.spines[["top", "right"]].set_visible(False)
        plt.setp(axes.get_xticklabels(), rotation=45, ha="right")
    plt.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})


def time_table(path: Path, names: list[str], engines: list[str], turns: int) -> Results:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        processes = {}
        for engine in engines:
            process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            processes[engine] = stack.enter_context(process)
            stack.callback(process.submit, contestant.unload)
            process.submit(contestant.load, engine, path, names).result()
        return {name: time_question(name, processes, folder, turns) for name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time keyfold beside its peers.")
    parser.add_argument("--suites", default=",".join(SUITES))
    parser.add_argument("--only", default=",".join(QUESTIONS))
    parser.add_argument("--peers", default=",".join(list(ENGINES)[1:]))
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--suffix", default=".html")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--publish", action="store_true")
    args = parser.parse_args()
    engines = ["keyfold", *args.peers.split(",")]
    recipe = Recipe(args.rows, args.seed, args.corpus, args.suffix)
    asked = {
        suite: names
        for suite in args.suites.split(",")
        if (names := [name for name in SUITES[suite] if name in args.only.split(",")])
    }
    by_table = defaultdict(list)
    for name in chain(*asked.values()):
        by_table[QUESTIONS[name].table].append(name)
    results: Results = {}
    for source, names in by_table.items():
        with tempfile.TemporaryDirectory() as scratch:
            path = recipe.file(args.data or Path(scratch), source)
            results |= time_table(path, names, engines, args.turns)
    suites = {suite: {name: results[name] for name in names} for suite, names in asked.items()}
    texts = {suite: table(timings, engines) for suite, timings in suites.items()}
    texts["versions"] = f"Peers: {', '.join(f'{name} {version(name)}' for name in PACKAGES)}."
    print(*texts.values(), sep="\n\n")
    if args.publish:
        publish(suites, texts)


if __name__ == "__main__":
    main()
