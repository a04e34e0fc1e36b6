"""The answer to a question, and the report of its run."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from keyfold import _native
from keyfold._categories import Categories, Origin, in_pandas, in_polars
from keyfold._clock import as_instant
from keyfold._errors import UnsupportedTypeError
from keyfold._libraries import library
from keyfold._nested import members_of, with_leaves

_SHOWN_AT_AN_END = 10
_NOT_IN_POLARS = re.compile(r"Decimal256\(|Decimal\d+\(\d+, -|Interval\(")
_ZONED = re.compile(r"tz=(?!UTC\])")
_IN_SECONDS = re.compile(r"(Timestamp|Duration)\(s")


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

    def __init__(
        self,
        native: _native.Answer,
        origins: Mapping[str, Origin] | None = None,
        categories: Mapping[str, Categories] | None = None,
    ) -> None:
        self._native = native
        self._categories = categories or {}
        self._categorical = {
            name: origin
            for name, origin in (origins or {}).items()
            if not self._categories.keys().isdisjoint(origin.columns)
        }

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
        pa, table = library("pyarrow", "`to_pylist`"), self.to_arrow()
        names, columns = table.column_names, []
        for name, column in zip(names, table.columns, strict=True):
            with _converting(name, "Python"):
                # pyarrow would drop the nanoseconds of a time of day, and a cast refuses to.
                values = _cast(pa, column, _in_micros).to_pylist()
                columns.append(as_instant(values) if _ZONED.search(str(column.type)) else values)
        rows = zip(*columns, strict=True) if columns else [()] * len(table)
        return [dict(zip(names, row, strict=True)) for row in rows]

    def to_polars(self) -> Any:
        """A Polars frame, with the input's categories on its keys and on values of its columns."""
        pl = library("polars", "`to_polars`")
        types = self._native.column_types()
        for name, kind, _ in types:
            if _NOT_IN_POLARS.search(kind):
                raise UnsupportedTypeError(
                    f"column {name!r} holds {kind}, which Polars cannot; cast what `to_arrow` gives"
                )
        frame = pl.DataFrame(self.collect())
        for place, (name, kind, _) in enumerate(types):
            if _IN_SECONDS.search(kind):
                pa = library("pyarrow", "`to_polars` of a time in seconds")
                with _converting(name, "Polars"):
                    # Polars has no seconds, and wraps what does not fit in milliseconds.
                    _cast(pa, self.to_arrow().column(place), _in_millis)
        for name, origin in self._categorical.items():
            column = in_polars(pl, frame.get_column(name), origin, self._categories)
            frame = frame.with_columns(column)
        return frame

    def to_pandas(self) -> Any:
        """A pandas frame, with the input's categories on its keys and on values of its columns.

        Integers with nulls stay integers, as floats would round large ones, and floats that have
        both nulls and NaN stay in Arrow's type, which tells them apart.
        """
        pd, pa = library("pandas", "`to_pandas`"), library("pyarrow", "`to_pandas`")
        table, columns = self.to_arrow(), {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            origin = self._categorical.get(name)
            with _converting(name, "pandas"):
                if origin is None or not _can_be_categories(pa, column):
                    columns[name] = _series(pd, pa, column)
                    continue
                # An older pyarrow cannot filter views.
                present = _series(pd, pa, _cast(pa, column, _without_view).drop_null())
                categories = self._categories[origin.columns[0]]
                columns[name] = in_pandas(pd, present, column.is_valid().to_numpy(), categories)
        return pd.DataFrame(columns, pd.RangeIndex(len(table)), copy=False)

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


@contextmanager
def _converting(name: str, target: str) -> Iterator[None]:
    try:
        yield
    except (OverflowError, ValueError, NotImplementedError) as error:
        raise UnsupportedTypeError(
            f"column {name!r} has a value that {target} cannot hold ({error}); use `to_arrow`"
        ) from error


def _cast(pa: Any, column: Any, change: Callable[[Any, Any], Any]) -> Any:
    """Changes the types at every depth of a column. It raises if that would change a value."""
    wanted = with_leaves(pa, column.type, lambda leaf: change(pa, leaf))
    return column if wanted == column.type else column.cast(wanted)


def _in_micros(pa: Any, kind: Any) -> Any:
    return pa.time64("us") if kind == pa.time64("ns") else kind


def _in_millis(pa: Any, kind: Any) -> Any:
    if pa.types.is_timestamp(kind) and kind.unit == "s":
        return pa.timestamp("ms", kind.tz)
    return pa.duration("ms") if kind == pa.duration("s") else kind


def _without_view(pa: Any, kind: Any) -> Any:
    """pyarrow cannot give pandas a view inside a list."""
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind


def _can_be_categories(pa: Any, column: Any) -> bool:
    """pandas has none that are nested, half floats or NaN."""
    if pa.types.is_floating(column.type):
        return column.type != pa.float16() and not column.drop_null().to_pandas().hasnans
    return not members_of(pa, column.type)


def _series(pd: Any, pa: Any, column: Any) -> Any:
    if column.null_count and pa.types.is_integer(column.type):
        nullable = pd.api.types.pandas_dtype(str(column.type).title().replace("Ui", "UI"))
        return column.to_pandas(types_mapper=lambda _: nullable)
    if column.null_count and getattr(column.type, "extension_name", "") == "pandas.interval":
        # pandas fails to read a null among intervals of integers, but can add one.
        rows = column.is_valid().to_numpy().nonzero()[0]
        return _series(pd, pa, column.drop_null()).set_axis(rows).reindex(range(len(column)))
    plain = _cast(pa, column, _without_view)
    series = plain.to_pandas(integer_object_nulls=True)
    if pa.types.is_floating(column.type) and 0 < column.null_count < series.isna().sum():
        return pd.Series(pd.arrays.ArrowExtensionArray(column))
    return series
