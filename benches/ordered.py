"""Times a sorted answer of many groups against the same unsorted, and against the peers' ORDER BY.

python benches/ordered.py [--rows N] [--groups N]
"""

from __future__ import annotations

import argparse
import statistics
import sys
import timeit
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

sys.path.append(str(Path(__file__).parent / "peers"))
from engines import ENGINES, SERVERS
from suites import BATCH_ROWS
from workloads import Question


def main() -> None:
    parser = argparse.ArgumentParser(description="Time sorted answers.")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--groups", type=int, default=4_000_000)
    args = parser.parse_args()
    rng = np.random.default_rng(1)
    keys = rng.permutation(args.rows) % args.groups * 0x2545F4914F6CDD1D
    whole = pa.table({"k": keys, "v": rng.random(args.rows)})
    table = pa.Table.from_batches(whole.to_batches(BATCH_ROWS))
    question = Question("", ("k",), (("sum", "v"),), is_sorted=True)
    # Hyper hands over only one group, which would spare it the sort.
    cases = [(name, question) for name in ENGINES if name != "hyper"]
    print("| Engine | Sorted | ms |\n|---|---|--:|")
    with SERVERS:
        for name, asked in [("keyfold", replace(question, is_sorted=False)), *cases]:
            run = ENGINES[name](table)(asked)
            assert run is not None
            seconds = statistics.median(timeit.repeat(run, number=1, repeat=6)[1:])
            print(f"| {name} | {'yes' if asked.is_sorted else 'no'} | {1000 * seconds:.0f} |")


if __name__ == "__main__":
    main()
