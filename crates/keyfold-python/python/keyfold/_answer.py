"""The answer to a question, and the report of its run."""

from __future__ import annotations

import html
from dataclasses import dataclass, field

from keyfold import _native


@dataclass(frozen=True)
class Report:
    """What a run did. It prints as text."""

    rows: int
    groups: int
    threads: int
    spilled_bytes: int
    phases: dict[str, float]
    """Each phase's wall-clock seconds."""
    strategy: str
    hot_keys: list[tuple[str, float]]
    """Up to five keys as text, hottest first, each with its share of the rows."""
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


class Answer:
    """One row a group, for anything that reads `__arrow_c_stream__`. It prints as a table.

    Under a memory limit it is a stream: its batches are made as they are read, once. An error
    that comes late then reaches the reader as that reader's own kind of exception.
    """

    def __init__(self, native: _native.Answer) -> None:
        self._native = native

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self._native.stream(requested_schema)

    def __arrow_c_schema__(self) -> object:
        return self._native.__arrow_c_schema__()

    @property
    def column_names(self) -> list[str]:
        """The keys, then the window's bounds, then the aggregates."""
        return self._native.column_names

    @property
    def report(self) -> Report:
        """What the run did; for a stream, so far."""
        return Report(**self._native.report())

    def collect(self) -> Answer:
        """Reads a stream into memory, where it can be printed and read again, and returns it."""
        self._native.num_rows()
        return self

    @property
    def num_rows(self) -> int:
        """The number of groups. It collects a stream."""
        return self._native.num_rows()

    def __repr__(self) -> str:
        return self._native.table() or f"<a stream of {self.column_names!r}; collect() shows it>"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"
