"""The suites of questions, and the files of their tables."""

from __future__ import annotations

import subprocess
from dataclasses import dataclass
from pathlib import Path

import business
import everyday
import numpy as np
import pyarrow as pa
import workloads

BATCH_ROWS = 1 << 17
SUITES = {
    "everyday": everyday.QUESTIONS,
    "regular": workloads.QUESTIONS,
    "further": everyday.FURTHER_QUESTIONS,
    "business": business.QUESTIONS,
}
QUESTIONS = {name: question for suite in SUITES.values() for name, question in suite.items()}


@dataclass(frozen=True)
class Recipe:
    """What tables are made from."""

    rows: int
    seed: int
    # A folder of text, or else the Rust toolchain's manual, and the ending of the files to read.
    corpus: Path | None = None
    suffix: str = ".html"

    def table(self, name: str) -> pa.Table:
        if make := (workloads.TABLES | everyday.TABLES | business.TABLES).get(name):
            return make(np.random.default_rng(self.seed), self.rows)
        read = {"words": everyday.words, "links": everyday.links}[name]
        return read(self.corpus or rust_manual(), self.suffix, self.rows)

    def file(self, folder: Path, name: str) -> Path:
        """The table's file, which is written unless the folder has it."""
        if not (path := folder / f"{name}.arrow").exists():
            table = self.table(name).combine_chunks()
            with pa.ipc.new_file(path, table.schema) as writer:
                # Each batch gets buffers of its own, as a reader or a stream would give it.
                writer.write_table(table, max_chunksize=BATCH_ROWS)
        return path


def rust_manual() -> Path:
    root = subprocess.check_output(["rustc", "--print", "sysroot"], text=True)
    return Path(root.strip(), "share/doc")
