"""Asking a question: in one call, or a batch at a time."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias

from keyfold import _native
from keyfold._aggregates import Agg, OrderBy, order_terms
from keyfold._answer import Answer
from keyfold._dicts import Dicts
from keyfold._errors import ArgumentError, InputError
from keyfold._sources import is_whole, sources
from keyfold._windows import WindowFn

HotKeys: TypeAlias = int | Mapping[Any, int] | Callable[[Any], int] | None
Path: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class _Lookup:
    """A mapping of hot keys as a function that can be pickled."""

    spreads: dict[Any, int]

    def __call__(self, key: object) -> int:
        return self.spreads.get(key, 1)


@dataclass
class Question:
    """The arguments of a question, in the form that the extension reads."""

    keys: Any
    aggregates: Any
    window: WindowFn | None = None
    hot_keys: HotKeys = None
    sorted: bool = False
    skip_null_timestamps: bool = False
    threads: int | None = None
    memory_limit: int | None = None
    spill_dir: Path | None = None
    progress: Callable[[int], object] | None = None
    source: int = 0
    order_by: OrderBy = None
    limit: int | None = None

    def __post_init__(self) -> None:
        is_many = isinstance(self.keys, Iterable) and not isinstance(self.keys, str)
        self.keys = list(self.keys) if is_many else [self.keys]
        if not isinstance(self.aggregates, Mapping):
            raise ArgumentError('`aggregates` must be a dict, such as {"rows": kf.count()}')
        self.aggregates = dict(self.aggregates)
        for name, agg in self.aggregates.items():
            if not isinstance(agg, Agg):
                raise ArgumentError(f"{name!r} must be an aggregate such as kf.sum(…), not {agg!r}")
        if not isinstance(self.window, WindowFn | None):
            raise ArgumentError(f"`window` must be one such as kf.fixed(…), not {self.window!r}")
        if not (self.progress is None or callable(self.progress)):
            raise ArgumentError(f"`progress` must be a function, not {self.progress!r}")
        if isinstance(self.hot_keys, Mapping):
            self.hot_keys = _Lookup(dict(self.hot_keys))

    @property
    def order(self) -> tuple[tuple[str, bool], ...]:
        return order_terms(self.order_by)

    def columns(self) -> list[str]:
        """The columns that it reads."""
        names = list(self.keys) + ([self.window.column] if self.window else [])
        for agg in self.aggregates.values():
            names += [*agg.columns, *(column for column, _ in agg.order_by)]
            names += [agg.filter] if agg.filter is not None else []
        for name in names:
            if not isinstance(name, str):
                raise ArgumentError(f"keys and aggregates take the names of columns, not {name!r}")
        return list(dict.fromkeys(names))


def combine_per_key(
    data: object,
    keys: str | Iterable[str],
    aggregates: Mapping[str, Agg],
    *,
    window: WindowFn | None = None,
    hot_keys: HotKeys = None,
    sorted: bool = False,
    order_by: OrderBy = None,
    limit: int | None = None,
    skip_null_timestamps: bool = False,
    threads: int | None = None,
    memory_limit: int | None = None,
    spill_dir: Path | None = None,
    progress: Callable[[int], object] | None = None,
) -> Answer:
    """Groups rows by key and window, and computes the aggregates of each group.

    Args:
        data: Anything with `__arrow_c_stream__` or `__arrow_c_array__`, or a list of dicts.
        keys: The columns to group by. Nulls are one key, as are the two zeros and all NaNs.
        aggregates: The answer's other columns, by name.
        window: Also groups by these windows.
        hot_keys: The partial accumulators that a key is spread over: a number for all keys, or
            a dict or function of the key. Several key columns make a tuple, and dates and
            times are integers. Hot keys are shared among threads unasked, so it is rarely needed.
        sorted: Sorts the answer by key and window, nulls last. Otherwise there is no order.
        order_by: Sorts it by a column of the answer, `descending(column)`, or a list of those.
            Nulls are last either way, NaN is the greatest number, and ties go by key and window.
        limit: Keeps only the first groups of that order, or with none, the first by key.
        skip_null_timestamps: Drops rows whose timestamp is null, which are otherwise an error.
        threads: By default, one a core.
        memory_limit: Spills to disk to keep under this many bytes, and makes the answer a stream.
        spill_dir: Where to spill, in place of the system's temporary folder.
        progress: Called several times a second with the rows done. Raising ends the run.

    Raises:
        Error: A subclass that names the cause. An exception from `progress`, from `hot_keys`, or
            from the generator behind a pyarrow reader is raised as it is.
    """
    question = Question(
        keys,
        aggregates,
        window,
        hot_keys,
        sorted,
        skip_null_timestamps,
        threads,
        memory_limit,
        spill_dir,
        progress,
        order_by=order_by,
        limit=limit,
    )
    used = question.columns()
    parts = sources(data, used, Dicts(used))
    first = next(parts, None)
    if first is None:
        raise InputError("the input has no batches, and so no columns; use an Aggregator")
    native = _native.Aggregator(first, question)
    native.push_stream(chain([first], parts))
    return Answer(native.finish(memory_limit is not None))


class Aggregator:
    """Answers a question a batch at a time, and saves and merges its state.

    `schema` is anything with `__arrow_c_schema__`. `source` numbers this input among others whose
    states will be merged: input order is by source and then by row, and state from the same
    source follows the rows so far. The other arguments are those of `combine_per_key`.
    Order and limit shape answers, and never state.

    >>> import keyfold as kf, pyarrow as pa
    >>> rows = pa.table({"city": ["Oslo", "Oslo"]})
    >>> monday, tuesday = (kf.Aggregator(rows.schema, "city", {"n": kf.count()}) for _ in range(2))
    >>> monday.push(rows)
    >>> tuesday.merge(monday.state())
    >>> tuesday.push(rows)
    >>> pa.table(tuesday.finish()).to_pylist()
    [{'city': 'Oslo', 'n': 4}]
    """

    def __init__(
        self,
        schema: object,
        keys: str | Iterable[str],
        aggregates: Mapping[str, Agg],
        *,
        window: WindowFn | None = None,
        hot_keys: HotKeys = None,
        sorted: bool = False,
        order_by: OrderBy = None,
        limit: int | None = None,
        skip_null_timestamps: bool = False,
        threads: int | None = None,
        memory_limit: int | None = None,
        spill_dir: Path | None = None,
        progress: Callable[[int], object] | None = None,
        source: int = 0,
    ) -> None:
        question = Question(
            keys,
            aggregates,
            window,
            hot_keys,
            sorted,
            skip_null_timestamps,
            threads,
            memory_limit,
            spill_dir,
            progress,
            source,
            order_by,
            limit,
        )
        self._used = question.columns()
        self._native = _native.Aggregator(_native.Source.of_schema(schema, self._used), question)
        self._dicts = Dicts(self._used, schema)
        self._streams = memory_limit is not None

    def push(self, data: object) -> None:
        """Adds rows. Nothing changes if a table in memory is refused, or a stream's first batch.

        After any later failure every call raises, so that no partial answer can be read.
        """
        self._native.push(sources(data, self._used, self._dicts), is_whole(data))

    def finish(self) -> Answer:
        """Ends the aggregator with its answer."""
        return Answer(self._native.finish(self._streams))

    def snapshot(self) -> Answer:
        """The answer so far. More input may follow."""
        return Answer(self._native.snapshot())

    def state(self) -> bytes:
        """The state so far. An aggregator of the same question merges it, in any later release."""
        return self._native.state()

    def state_partitions(self, count: int) -> list[bytes]:
        """The state in `count` parts, by a hash of the key that is the same in every process."""
        return self._native.state_partitions(count)

    def merge(self, state: bytes) -> None:
        """Adds the rows behind a state. One that is refused changes nothing."""
        self._native.merge(state)

    def save(self, path: Path) -> None:
        """Writes the state to a file, which is replaced whole or not at all."""
        self._native.save(path)

    def merge_file(self, path: Path) -> None:
        """Like `merge`, from a file and within the memory limit."""
        self._native.merge_file(path)
