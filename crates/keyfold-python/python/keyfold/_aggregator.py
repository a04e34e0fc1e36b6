"""Asking a question: in one call, or a batch at a time."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from datetime import date, datetime
from itertools import chain
from threading import RLock
from types import EllipsisType
from typing import Unpack

from keyfold import _native
from keyfold._aggregates import Agg
from keyfold._answer import Answer
from keyfold._categories import Categories, origins
from keyfold._clock import Clock
from keyfold._dicts import Dicts
from keyfold._errors import ArgumentError, InputError
from keyfold._from_arrow import declared_order
from keyfold._options import AggregatorOptions, AskOptions, Resources, RunOptions, spelled_out
from keyfold._question import Asked, Path, Question, by_name
from keyfold._reading import Reading
from keyfold._records import from_json
from keyfold._sets import Keys
from keyfold._sources import (
    column_names,
    declared_names,
    holds_dicts,
    is_whole,
    schema_source,
    sources,
)
from keyfold._units import Length, length
from keyfold._windows import WindowFn
from keyfold._writing import seconds_and_nanos


@spelled_out(RunOptions)
def combine_per_key(
    data: object,
    keys: Keys,
    aggregates: Mapping[str, Agg],
    *,
    schema: object = None,
    **options: Unpack[RunOptions],
) -> Answer:
    """Groups rows by key and window, and computes the aggregates of each group.

    Args:
        data: A table or frame of pyarrow, Polars, pandas or DuckDB, lazy or not; an iterable of
            those; a dict of columns; a list of dicts; or anything else that speaks Arrow.
        keys: The columns to group by; a dict from names to columns, expressions or conditions; or
            a `rollup`, `cube` or `grouping_sets`. Nulls are one key, as are the two zeros and all
            NaNs.
        aggregates: The answer's other columns, by name.
        schema: Declares the columns' types, which all of the input must then fit. Otherwise they
            widen as its batches need, and a column has no type until it has had a value.
        window: Also groups by these windows.
        where: Takes only the rows where this holds, such as `kf.col("delay") > 15`.
        having: Keeps only the groups where this holds of the answer's columns.
        hot_keys: The partial accumulators that a key is spread over: a number for all keys, or
            a dict or function of the key. Several key columns make a tuple, and dates and
            times are integers. Hot keys are shared among threads unasked, so it is rarely needed.
        sorted: Sorts the answer by key and window, nulls last. Otherwise there is no order.
        order_by: Sorts it by a column of the answer, `descending(column)`, or a list of those.
            Nulls are last either way, NaN is the greatest number, and ties go by key and window.
        limit: Keeps only the first groups of that order, or with none, the first by key.
        skip_null_timestamps: Drops rows whose timestamp is null, which are otherwise an error.
        threads: By default, one a core.
        memory_limit: Spills to disk to keep under this many bytes, or a size such as "512MiB",
            and makes the answer a stream. By default a run has a share of the memory that is left.
        spill_dir: Where to spill, in place of a temporary folder on a disk.
        progress: Called several times a second with the rows done. Raising ends the run.

    Raises:
        Error: A subclass that names the cause. An exception from `progress`, from `hot_keys`, or
            from the generator behind a pyarrow reader is raised as it is.
    """
    if schema is not None:
        declared = Aggregator(schema, keys, aggregates, **options)
        declared.push(data)
        return declared.finish()
    question = Question(keys, aggregates, **options)
    reading = Reading(question.columns(), question, {})
    with closing(sources(data, reading, Dicts())) as parts:
        first = next(parts, None)
        if first is None:
            raise InputError("the input has no batches, and so no columns; declare a schema")
        native = question.start(first, is_inferred=True, is_saved=False)
        native.push_stream(chain([first], parts), is_whole(data))
    return _answer(native.finish(question.memory_limit is not None), question, reading.categories)


def _answer(
    native: _native.Answer, question: Question, categories: Mapping[str, Categories]
) -> Answer:
    if not categories:
        return Answer(native)
    return Answer(native, origins(question.key_operands, question.aggregates), categories)


class Aggregator:
    """Answers a question a batch at a time, and saves and merges its state.

    `schema` is anything with `__arrow_c_schema__`, or a table or frame that has it. If it is left
    out, each column widens to hold all that is pushed and merged. `source` numbers this input
    among others whose states will be merged: input order is by source and then by row, and state
    from one source follows its rows so far. The other arguments are those of `combine_per_key`.
    `having`, order and limit shape answers, and never state. With `panes` it is a stream.

    >>> import keyfold as kf, pyarrow as pa
    >>> rows = pa.table({"city": ["Oslo", "Oslo"]})
    >>> monday, tuesday = (kf.Aggregator(rows.schema, "city", {"n": kf.count()}) for _ in range(2))
    >>> monday.push(rows)
    >>> tuesday.merge(monday.state())
    >>> tuesday.push(rows)
    >>> pa.table(tuesday.finish()).to_pylist()
    [{'city': 'Oslo', 'n': 4}]
    """

    @spelled_out(AggregatorOptions)
    def __init__(
        self,
        schema: object = None,
        keys: Keys | None = None,
        aggregates: Mapping[str, Agg] | None = None,
        **options: Unpack[AggregatorOptions],
    ) -> None:
        if isinstance(schema, str):
            raise InputError(
                "the first argument is a schema; without one write Aggregator(keys=…, aggregates=…)"
            )
        self._question = Question(keys, aggregates, **options)
        self._used = self._question.columns()
        self._last_marks: tuple[list[int | None], list[int]] | None = None
        self._started: _native.Aggregator | None = None
        self._starting = RLock()
        self._dicts = Dicts()
        self._categories: dict[str, Categories] = {}
        self._plain_schema: object = None
        self._is_inferred = schema is None
        if schema is None:
            return
        self._use_all_if_kept(schema)
        reading = self._reading()
        source = schema_source(schema, reading, self._dicts)
        if hasattr(schema, "__arrow_c_schema__"):
            self._adopt(self._question.start(source), source, declared_names(schema))
        else:
            self._begin(source, lambda _: None, declared_names(schema))
        if (order := declared_order(reading)) is not None:
            self._running.push(iter([order]), True)
        self._categories = reading.categories

    def _reading(self) -> Reading:
        """It notes categories in a copy, so that input which is refused leaves no trace."""
        return Reading(self._used, self._question, self._categories.copy(), self._plain_schema)

    def _answer(self, native: _native.Answer) -> Answer:
        return _answer(native, self._question, self._categories)

    def _use_all_if_kept(self, data: object) -> None:
        if self._question.panes is not None and self._question.panes.keep_dropped:
            if (names := column_names(data)) is None:
                raise InputError(
                    "`keep_dropped` needs all the columns' names beforehand; declare a schema"
                )
            self._used = list(dict.fromkeys([*names, *self._question.columns()]))

    def _begin(
        self,
        source: _native.Source,
        work: Callable[[_native.Aggregator], object],
        names: Iterable[str] = (),
    ) -> None:
        """Takes the schema from a source, unless the first work is refused."""
        native = self._question.start(source, is_inferred=self._is_inferred)
        if not self._is_inferred and (untyped := source.null_columns()):
            raise InputError(
                f"column {untyped[0]!r} holds only nulls, which tell no type; declare a schema"
            )
        work(native)
        self._adopt(native, source, names)

    def _adopt(
        self, native: _native.Aggregator, source: _native.Source, names: Iterable[str] = ()
    ) -> None:
        self._use_all_if_kept(source)
        # The schema alone is kept, since the source may hold rows or an open query.
        self._dicts.declare(_native.Source.of_schema(source, self._used), names)
        self._started = native

    @property
    def _running(self) -> _native.Aggregator:
        if self._started is None:
            raise InputError("with no input there are no columns; push some, or declare a schema")
        return self._started

    def _running_or_blank(self) -> _native.Aggregator:
        """With no input, one whose columns have no type yet."""
        blank = _native.Source.of_nulls(self._used, 0)
        return self._started or self._question.start(blank, is_inferred=True)

    def _merge(self, state: object, is_file: bool) -> None:
        def merge(native: _native.Aggregator) -> None:
            native.merge(state, is_file)

        if self._started is None:
            with self._starting:
                if self._started is None:
                    return self._begin(_native.Source.of_state(state, is_file), merge)
        merge(self._running)

    @property
    def keys(self) -> Keys:
        """The columns that it groups by, as a dict if some are computed, or their rollup."""
        return self._question.given_keys

    @property
    def aggregates(self) -> dict[str, Agg]:
        """Its aggregates, by name."""
        return dict(self._question.aggregates)

    @property
    def window(self) -> WindowFn | None:
        """Its windows."""
        return self._question.window

    def __repr__(self) -> str:
        held = "no input yet" if self._started is None else self._started.summary()
        return f"<keyfold.Aggregator: {held}>"

    def push(self, data: object) -> None:
        """Adds rows. Nothing changes if a table in memory is refused, or a stream's first batch.

        After any later failure every call raises, so that no partial answer can be read.
        """
        if self._started is None:
            self._use_all_if_kept(data)
        elif self._is_inferred and holds_dicts(data):
            self._dicts.follow(self._started.input())
        reading = self._reading()
        parts = sources(data, reading, self._dicts)
        try:
            self._push(data, parts)
        finally:
            parts.close()
        self._plain_schema = reading.plain_schema
        if reading.categories:
            self._categories = self._categories | reading.categories

    def _push(self, data: object, parts: Iterator[_native.Source]) -> None:
        whole = is_whole(data)
        if self._started is None:
            with self._starting:
                if self._started is None:
                    first = None if isinstance(data, list) and not data else next(parts, None)
                    if first is None:
                        return
                    parts, names = chain([first], parts), declared_names(data)
                    if whole:
                        return self._begin(first, lambda native: native.push(parts, True), names)
                    # A stream that fails must leave its mark.
                    self._begin(first, lambda _: None, names)
        self._running.push(parts, whole)

    def finish(self) -> Answer:
        """Ends the aggregator with its answer. A stream's is all the panes that are left."""
        if self._question.panes is not None:
            self._last_marks = self._marks
        return self._answer(self._running.finish(self._question.memory_limit is not None))

    def advance(
        self, watermark: datetime | date | int | None = None, *, delay: Length | None = None
    ) -> Answer:
        """Moves a stream's watermark, and gives the panes that are then due.

        It moves to `watermark`, a time or a number of the time column's ticks, or else to the
        rows' latest time less `delay`, where a few rows from far ahead do not count.
        """
        if self._question.panes is None:
            raise ArgumentError("`advance` is for a stream; give the aggregator panes=kf.panes()")
        if (watermark is None) == (delay is None):
            raise ArgumentError("`advance` takes either a watermark or delay=…")
        if delay is None:
            return self._answer(self._running.advance(self._clock.ticks(watermark)))
        return self._answer(
            self._running.advance_with_delay(*seconds_and_nanos(length(delay, "delay"), "delay"))
        )

    def take_dropped(self) -> Answer:
        """The whole rows that were dropped since the last call, if the panes `keep_dropped`."""
        columns = origins({name: name for name in self._used}, {})
        return Answer(self._running.take_dropped(), columns, self._categories)

    @property
    def _clock(self) -> Clock:
        return Clock(*self._running.clock())

    @property
    def _marks(self) -> tuple[list[int | None], list[int]]:
        if self._question.panes is None or self._started is None:
            return [None, None], [0, 0, 0]
        return self._last_marks or self._started.marks()

    @property
    def watermark(self) -> datetime | date | None:
        """A stream's watermark, once it has one."""
        return None if (ticks := self._marks[0][0]) is None else self._clock.time(ticks)

    @property
    def latest_time(self) -> datetime | date | None:
        """The latest time among the rows that a stream has been given."""
        return None if (ticks := self._marks[0][1]) is None else self._clock.time(ticks)

    @property
    def dropped_rows(self) -> int:
        """The rows that came after all of their windows had expired."""
        return self._marks[1][0]

    @property
    def missed_windows(self) -> int:
        """How often a row came after one of its windows had expired."""
        return self._marks[1][1]

    @property
    def rows_ahead(self) -> int:
        """The rows that came so far ahead of the rest that they did not move the watermark."""
        return self._marks[1][2]

    def snapshot(self) -> Answer:
        """The answer so far, or a stream's open windows as they stand. More input may follow."""
        return self._answer(self._running.snapshot())

    @spelled_out(AskOptions)
    def ask(
        self,
        keys: Keys | None = None,
        aggregates: Asked = None,
        *,
        window: WindowFn | EllipsisType | None = ...,
        **options: Unpack[AskOptions],
    ) -> Answer:
        """Answers another question from the state so far, which stays as it was.

        Keys, aggregates and window that are left out are as saved, and `window=None` drops the
        windows. It takes any of the keys, a rollup of them, or a `where` on them; windows that
        whole saved ones make up, or only those `between` a start and an end; and a list of saved
        names, or whichever aggregates the saved ones determine, which `docs/state.md` lists.
        Anything else is an `ArgumentError` that lists what is held.
        """
        question = Question(
            self.keys if keys is None else keys,
            by_name(aggregates, [self.aggregates]),
            self.window if window is ... else window,
            **options,
        )
        native = self._running.ask(question, self._question.memory_limit is not None)
        return _answer(native, question, self._categories)

    def state(self) -> bytes:
        """The state so far. An aggregator of the same question merges it, in any later release."""
        return self._running.state()

    def state_partitions(self, count: int) -> list[bytes]:
        """The state in `count` parts, by a hash of the key that is the same in every process."""
        return self._running.state_partitions(count)

    def merge(self, state: bytes) -> None:
        """Adds the rows behind a state, unless it has them already. A refusal changes nothing."""
        self._merge(state, is_file=False)

    def save(self, path: Path) -> None:
        """Writes the state to a file, which is replaced whole or not at all."""
        self._running.save(path)

    def merge_file(self, path: Path) -> None:
        """Like `merge`, from a file and within the memory limit."""
        self._merge(path, is_file=True)


@spelled_out(Resources)
def load(
    states: Path | bytes | Iterable[Path | bytes],
    **options: Unpack[Resources],
) -> Aggregator:
    """Merges saved states of one question, as paths or bytes, and reads the question from them.

    The aggregator that it gives answers `ask` and takes more rows. No code is run from a file.

    >>> import keyfold as kf
    >>> day = kf.Aggregator(keys="origin", aggregates={"p95": kf.quantile("delay", 0.95)})
    >>> day.push({"origin": ["EWR", "JFK", "JFK"], "delay": [2, 4, 9]})
    >>> kf.load(day.state()).ask([], {"median": kf.median("delay")}).to_pylist()
    [{'median': 4.0}]
    """
    one = (str, os.PathLike, bytes, bytearray, memoryview)
    many = [states] if isinstance(states, one) or not isinstance(states, Iterable) else list(states)
    if not many:
        raise ArgumentError("there is no state to load, and so no question; give one or more")
    if others := [state for state in many if not isinstance(state, one)]:
        raise ArgumentError(
            f"`load` takes paths, or bytes that `state()` gave, not {others[0]!r:.80}"
        )
    given: list[tuple[object, bool]] = [
        (state, isinstance(state, str | os.PathLike)) for state in many
    ]
    saved = from_json(_native.saved_json(*given[0]))
    loaded = Aggregator(**saved, **options)
    native = _native.Aggregator.load(given, loaded._question)
    loaded._adopt(native, native.input())
    return loaded
