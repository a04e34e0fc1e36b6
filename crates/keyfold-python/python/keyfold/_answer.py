"""The answer to a question, and the report of its run."""

from __future__ import annotations

import html
from dataclasses import dataclass, field
from typing import Any

from keyfold import _native
from keyfold._dicts import library
from keyfold._errors import UnsupportedTypeError

_SHOWN_AT_AN_END = 10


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

    def __len__(self) -> int:
        return self.num_rows

    def __bool__(self) -> bool:
        return True

    @property
    def schema(self) -> Any:
        """Its pyarrow schema."""
        return library("pyarrow", "`schema`").schema(self)

    def to_arrow(self) -> Any:
        """A pyarrow table, with no copy. Like the other conversions, it collects a stream."""
        return library("pyarrow", "this conversion").table(self.collect())

    def to_pylist(self) -> list[dict[str, Any]]:
        """A dict for each group."""
        return list(self.to_arrow().to_pylist())

    def to_polars(self) -> Any:
        """A Polars frame."""
        for name, kind, _ in self._native.column_types():
            if "Decimal256(" in kind or "Interval(" in kind:
                raise UnsupportedTypeError(
                    f"column {name!r} holds {kind}, which Polars cannot; cast what `to_arrow` gives"
                )
        return library("polars", "`to_polars`").DataFrame(self.collect())

    def to_pandas(self) -> Any:
        """A pandas frame. Integers with nulls stay integers, as floats would round large ones."""
        pd, pa, table = (
            library("pandas", "`to_pandas`"),
            library("pyarrow", "`to_pandas`"),
            self.to_arrow(),
        )
        table = table.cast(
            pa.schema(field.with_type(_without_views(pa, field.type)) for field in table.schema)
        )
        frame = table.to_pandas(integer_object_nulls=True)
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.null_count and pa.types.is_integer(column.type):
                frame[name] = pd.array(frame[name], str(column.type).title().replace("Ui", "UI"))
        return frame

    def __repr__(self) -> str:
        return self._native.table() or f"<a stream of {self.column_names!r}; collect() shows it>"

    def _repr_html_(self) -> str:
        if not self._native.is_whole:
            return f"<pre>{html.escape(repr(self))}</pre>"
        types, count, end = self._native.column_types(), self.num_rows, _SHOWN_AT_AN_END

        def row(tag: str, texts: Any) -> str:
            cells = (
                f'<{tag} style="text-align: {"right" if is_number else "left"}">'
                f"{html.escape(text)}</{tag}>"
                for text, (_, _, is_number) in zip(texts, types, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        def rows(start: int, stop: int) -> str:
            return "".join(
                row("td", texts) for texts in zip(*self._native.cells(start, stop), strict=True)
            )

        head = row("th", [name for name, _, _ in types]) + row("td", [kind for _, kind, _ in types])
        is_cut = count > 2 * end
        body = (
            rows(0, end) + row("td", "…" * len(types)) + rows(count - end, count)
            if is_cut
            else rows(0, count)
        )
        # These classes keep a notebook from reading text between dollar signs as mathematics.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore">'
            f"<thead>{head}</thead><tbody>{body}</tbody></table>"
            f"<small>{count:,} {'row' if count == 1 else 'rows'}</small>"
        )


def _without_views(pa: Any, kind: Any) -> Any:
    """pyarrow cannot give pandas a view inside a list."""

    def member(field: Any) -> Any:
        return field.with_type(_without_views(pa, field.type))

    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.large_list(member(kind.value_field))
    if pa.types.is_struct(kind):
        return pa.struct(map(member, kind))
    if pa.types.is_map(kind):
        return pa.map_(member(kind.key_field), member(kind.item_field))
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind
