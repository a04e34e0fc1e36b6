"""Projects runs onto 16 and 64 cores, and checks the projection against two real threads.

    python benches/cores.py [--rows N] [--repeats N] [--only PATTERN] [--data FOLDER]

The suites' tables are repeated to reach 100M rows, which leaves their groups as they are.
"""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
from memory import peak_growth

import keyfold as kf
from keyfold._native import project

sys.path.append(str(Path(__file__).parent / "peers"))
from engines import keyfold_engine, read
from suites import BATCH_ROWS, SUITES, Recipe

Work = Callable[[], object]
# Readies some work for a number of threads, outside the clock.
Case = tuple[str, Callable[[int], Work]]
SUM = {"total": kf.sum("v")}


def suite_cases(recipe: Recipe, folder: Path, repeats: int) -> Iterator[Case]:
    def table(name: str) -> pa.Table:
        once = read(recipe.file(folder, name))
        return pa.concat_tables([once] * round(repeats * recipe.rows / len(once)))

    questions = SUITES["everyday"] | SUITES["regular"]
    for name in dict.fromkeys(question.table for question in questions.values()):
        load = cache(partial(table, name))
        for title, question in questions.items():
            if question.table == name:
                yield title, lambda n, load=load, q=question: keyfold_engine(load(), n)(q)


def other_cases(rows: int) -> Iterator[Case]:
    @cache
    def table(groups: int, rows: int, batch_rows: int = BATCH_ROWS) -> pa.Table:
        keys = (np.arange(rows) * 2_654_435_761 % groups) * 0x2545F4914F6CDD1D
        whole = pa.table({"k": keys, "v": np.random.default_rng(1).random(rows)})
        return pa.Table.from_batches(whole.to_batches(batch_rows))

    def ask(data: pa.Table, threads: int, **options: object) -> Work:
        def run() -> int:
            answer = kf.combine_per_key(data, "k", SUM, threads=threads, **options)
            return sum(map(len, pa.RecordBatchReader.from_stream(answer)))

        return run

    def exported(data: pa.Table) -> Work:
        """Reads a stream of the batches, and none of their columns."""
        stream = SimpleNamespace(__arrow_c_stream__=data.__arrow_c_stream__)
        return lambda: kf.combine_per_key(stream, [], {}, threads=1)

    def filled(threads: int) -> kf.Aggregator:
        running = kf.Aggregator(keys="k", aggregates=SUM, threads=threads)
        running.push(table(rows // 5, rows // 5))
        return running

    def merging(threads: int) -> Work:
        first, second = filled(threads).state(), filled(threads).state()

        def run() -> kf.Answer:
            running = kf.Aggregator(table(1, 1).schema, "k", SUM, threads=threads)
            running.merge(first)
            running.merge(second)
            return running.finish()

        return run

    yield "100,000 groups", lambda n: ask(table(100_000, rows), n)
    yield "sorted, 4M groups", lambda n: ask(table(4_000_000, rows), n, sorted=True)
    yield "batches of 1,024 rows", lambda n: ask(table(100_000, rows, 1024), n)
    yield "pyarrow's export of those alone", lambda _: exported(table(100_000, rows, 1024))
    yield "merging, then finishing", merging
    yield "state", lambda n: filled(n).state
    yield "state_partitions", lambda n: partial(filled(n).state_partitions, 64)
    yield "a limit of 256 MiB", lambda n: ask(table(rows // 5, rows), n, memory_limit="256MiB")


@dataclass(frozen=True, order=True)
class Projection:
    span: float
    work: float
    caller: float
    barriers: int
    peak: int


def projected(ready: Callable[[int], Work], workers: int, turns: int) -> Projection:
    def turn() -> Projection:
        peak, (work, span, caller, barriers) = peak_growth(partial(project, ready(workers)))
        return Projection(span, work, caller, barriers, peak)

    return min(turn() for _ in range(turns))


def line(name: str, ready: Callable[[int], Work], turns: int) -> str:
    one, two, some, many = (projected(ready, workers, turns) for workers in (1, 2, 16, 64))
    real = min(timeit.timeit(ready(2), number=1) for _ in range(turns))
    speed_ups = [one.span / span for span in (real, two.span, some.span, many.span)]
    cells = [
        name,
        f"{one.span * 1000:.0f}",
        *(f"{speed_up:.{2 if speed_up < 4 else 0}f}" for speed_up in speed_ups),
        f"{many.span * 1000:.0f}",
        f"{many.caller * 1000:.0f}",
        f"{many.work / one.work:.1f}",
        str(many.barriers),
        str(many.peak >> 20),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description="Project runs onto many cores.")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--turns", type=int, default=2, help="of which the fastest counts")
    parser.add_argument("--only", default="", help="a pattern for the names of cases")
    parser.add_argument("--data", type=Path, help="a folder that keeps the tables")
    args = parser.parse_args()
    print(
        "| Case | 1: ms | 2, real | 2 | 16 | 64 | 64: span ms | caller ms | work | barriers | MiB |"
    )
    print("|---" + "|--:" * 10 + "|")
    with tempfile.TemporaryDirectory() as folder:
        suites = suite_cases(Recipe(args.rows, 1), args.data or Path(folder), args.repeats)
        for cases in (other_cases(args.rows * args.repeats), suites):
            for name, ready in cases:
                if re.search(args.only, name):
                    print(line(name, ready, args.turns), flush=True)


if __name__ == "__main__":
    main()
