"""What runs in one engine's process."""

from __future__ import annotations

import sys
import timeit
from pathlib import Path

import pyarrow as pa
from engines import ENGINES, Run, read
from workloads import QUESTIONS

sys.path.append(str(Path(__file__).parents[1]))
from memory import peak_growth

_runs: dict[str, Run] = {}


def load(engine: str, table: Path) -> None:
    """Readies the questions of a table that the engine can ask."""
    plan = ENGINES[engine](read(table))
    for name, question in QUESTIONS.items():
        if question.table == table.stem and (run := plan(question)):
            _runs[name] = run


def answer(name: str, path: Path) -> int | None:
    """Writes a question's answer, and returns how much finding it made the process grow."""
    if name not in _runs:
        return None
    peak, fetch = peak_growth(_runs[name])
    table = fetch()
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)
    return peak


def take_turn(name: str) -> list[float]:
    """The seconds of two runs after a warm-up."""
    return timeit.repeat(_runs[name], number=1, repeat=3)[1:]
