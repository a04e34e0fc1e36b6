"""What runs in one engine's process."""

from __future__ import annotations

import sys
import timeit
from pathlib import Path

import pyarrow as pa
from engines import ENGINES, SERVERS, Run, read
from suites import QUESTIONS

sys.path.append(str(Path(__file__).parents[1]))
from memory import peak_growth

_runs: dict[str, Run] = {}


def load(engine: str, table: Path, names: list[str]) -> None:
    """Readies those of a table's questions that the engine can ask."""
    plan = ENGINES[engine](read(table))
    _runs.update({name: run for name in names if (run := plan(QUESTIONS[name]))})


def unload() -> None:
    SERVERS.close()


def answer(name: str, path: Path) -> int | None:
    """Writes a question's answer, and returns how much finding it made the process grow."""
    if name not in _runs:
        return None
    peak, fetch = peak_growth(_runs[name])
    table = fetch()
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)
    return peak


def take_turn(name: str) -> list[float]:
    """The seconds of two runs after a warm-up."""
    return timeit.repeat(_runs[name], number=1, repeat=3)[1:]
