"""A folder of saved states, one for each named part of the input."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from types import EllipsisType
from typing import Any, Unpack

from keyfold import _native
from keyfold._aggregates import Agg
from keyfold._aggregator import Aggregator
from keyfold._answer import Answer
from keyfold._errors import ArgumentError, StateError
from keyfold._expressions import Filter, condition_of
from keyfold._options import AskOptions, StoreOptions, spelled_out
from keyfold._question import Asked, Path, Question, by_name
from keyfold._records import from_json
from keyfold._sets import Keys
from keyfold._windows import WindowFn
from keyfold._writing import condition_json


class Store:
    """A folder with one state file for each named part of the input, such as a day.

    `put` replaces the part of its name, so a retry, a second delivery and a correction are all one
    call. Many processes may use a store at once, and any of them may be killed at any moment.

    The arguments are those of `combine_per_key`, and say what new parts hold. Keys, aggregates and
    a window that are left out are as in the last part. Older parts may hold others.

    >>> import keyfold as kf, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     store = kf.Store(folder, "user", {"spent": kf.sum("price")})
    ...     store.put("monday", {"user": [1, 777], "price": [3, 5]})
    ...     store.put("tuesday", {"user": [1], "price": [0.5]})
    ...     store.erase(kf.col("user") == 777)
    ...     kf.Store(folder).ask([]).to_pylist()
    1
    [{'spent': 3.5}]
    """

    @spelled_out(StoreOptions)
    def __init__(
        self,
        folder: Path,
        keys: Keys | None = None,
        aggregates: Mapping[str, Agg] | None = None,
        *,
        window: WindowFn | EllipsisType | None = ...,
        schema: object = None,
        **options: Unpack[StoreOptions],
    ) -> None:
        if not isinstance(folder, str | os.PathLike):
            raise ArgumentError(f"a store is the path of a folder, not {folder!r:.80}")
        self._folder, self._schema = os.path.abspath(folder), schema
        self._given: dict[str, Any] = dict(options)
        self._given |= {} if window is ... else {"window": window}
        self._question = Question(
            [] if keys is None else keys, {} if aggregates is None else aggregates, **self._given
        )
        self._given |= {} if keys is None else {"keys": self._question.given_keys}
        self._given |= {} if aggregates is None else {"aggregates": self._question.aggregates}

    def __repr__(self) -> str:
        return f"<keyfold.Store: {self._folder!r}>"

    @property
    def _has_question(self) -> bool:
        return self._given.keys() >= {"keys", "aggregates"}

    @property
    def _opened(self) -> _native.Store:
        """Each call has its own, so that threads do not wait for each other."""
        return _native.Store(self._folder, self._question, self._has_question)

    def _saved(self) -> Iterator[dict[str, Any]]:
        """The parts' questions, from the last one back."""
        store = self._opened
        for name in reversed(store.names()):
            if (text := store.question_json(name)) is not None:
                yield from_json(text)

    def _current(self) -> dict[str, Any]:
        """The arguments of the question that new parts hold."""
        if not self._has_question:
            if (last := next(self._saved(), None)) is None:
                raise ArgumentError("the store has no part yet, so give it keys and aggregates")
            return last | self._given
        window = None
        if "window" not in self._given:
            # A damaged part must not stop the `put` that mends it.
            with suppress(StateError):
                window = next(self._saved(), {}).get("window")
        return {"window": window} | self._given

    def names(self) -> list[str]:
        """The names of its parts, sorted, which is also their input order."""
        return self._opened.names()

    def put(self, name: str, data: object) -> None:
        """Folds any input, and makes it the part of this name, whole or not at all."""
        _check_name(name)
        folded = Aggregator(self._schema, **self._current())
        folded.push(data)
        self._opened.put(name, folded._running_or_blank())

    def remove(self, name: str) -> bool:
        """Removes the part of this name, and says whether there was one."""
        _check_name(name)
        return self._opened.remove(name)

    @spelled_out(AskOptions)
    def ask(
        self,
        keys: Keys | None = None,
        aggregates: Asked = None,
        *,
        window: WindowFn | EllipsisType | None = ...,
        **options: Unpack[AskOptions],
    ) -> Answer:
        """Answers a question as `Aggregator.ask` does, from the parts that it needs.

        If some of those do not determine the answer, it is an `ArgumentError` that names them.
        """
        is_spelled_out = keys is not None and isinstance(aggregates, Mapping) and window is not ...
        current: dict[str, Any] = {"aggregates": {}} if is_spelled_out else self._current()
        saved = chain([current["aggregates"]], (part["aggregates"] for part in self._saved()))
        question = Question(
            current["keys"] if keys is None else keys,
            by_name(aggregates, saved),
            current.get("window") if window is ... else window,
            **options,
        )
        return Answer(self._opened.ask(question, self._question.memory_limit is not None))

    def erase(self, keys: Filter) -> int:
        """Drops the groups whose keys meet a condition from every part, and counts them.

        If it is cut short, call it again. Parts that lack one of those keys are an `ArgumentError`
        that names them, once the others have been erased.
        """
        if (condition := condition_of(keys, "erase")) is None:
            raise ArgumentError("`erase` takes a condition on keys")
        return self._opened.erase(condition_json(condition))


def _check_name(name: object) -> None:
    if not isinstance(name, str):
        raise ArgumentError(f"a part's name is text, such as str(day), not {name!r:.80}")
    try:
        name.encode()
    except UnicodeEncodeError as error:
        raise ArgumentError(f"a part's name is text, and {name!r:.80} is not: {error}") from None
