"""A question's arguments, checked and in one form each."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeAlias

from keyfold import _native
from keyfold._aggregates import Agg, OrderBy, order_terms
from keyfold._errors import ArgumentError, ColumnError
from keyfold._expressions import Col, Condition, column_of, condition_of
from keyfold._literals import Literal, literal
from keyfold._nodes import Node, Operand, leaves
from keyfold._sets import GroupingSets, Keys, computed_keys
from keyfold._units import Size, size
from keyfold._windows import Panes, WindowFn
from keyfold._writing import question_json

HotKeys: TypeAlias = int | Mapping[Any, int] | Callable[[Any], int] | None
Asked: TypeAlias = Mapping[str, Agg] | Iterable[str] | None
"""Aggregates, the names of saved ones, or all of those."""
Path: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class _Lookup:
    """A mapping of hot keys as a function that can be pickled."""

    spreads: dict[Any, int]

    def __call__(self, key: object) -> int:
        return self.spreads.get(key, 1)


def by_name(asked: Asked, saved: Iterable[Mapping[str, Agg]]) -> Any:
    """What is asked for, with names looked up in the first of the saved questions that has them."""
    if asked is None:
        return next(iter(saved))
    if isinstance(asked, Mapping) or not isinstance(asked, Iterable):
        return asked
    names = [asked] if isinstance(asked, str) else list(asked)
    if not all(isinstance(name, str) for name in names):
        raise ArgumentError(
            '`aggregates` is a list of saved names, or a dict such as {"n": kf.count()}'
        )
    known: dict[str, Agg] = {}
    for aggregates in saved:
        known = {**aggregates, **known}
        if known.keys() >= set(names):
            return {name: known[name] for name in names}
    missing = next(name for name in names if name not in known)
    raise ArgumentError(f"no aggregate is saved as {missing!r}; there are {list(known)}")


def _ends(between: Any) -> tuple[Literal, ...]:
    """The start and the end as literals, which they may be already; or nothing, for all time."""
    if between is None or (isinstance(between, tuple) and not between):
        return ()
    if not isinstance(between, tuple | list) or len(between) != 2:
        raise ArgumentError(f"`between` is a pair of a start and an end, not {between!r:.80}")
    try:
        times = [datetime.fromisoformat(end) if isinstance(end, str) else end for end in between]
    except ValueError as error:
        raise ArgumentError(f"`between` takes dates or times: {error}") from None
    return tuple(end if isinstance(end, tuple) else literal(end) for end in times)


@dataclass
class Question:
    """What is asked, which the extension reads as JSON, and how it is to be run."""

    keys: Any
    aggregates: Any
    window: WindowFn | None = None
    hot_keys: HotKeys = None
    sorted: bool = False
    skip_null_timestamps: bool = False
    threads: int | None = None
    memory_limit: Size = None
    spill_dir: Path | None = None
    progress: Callable[[int], object] | None = None
    source: int = 0
    order_by: OrderBy = None
    limit: int | None = None
    where: Any = None
    having: Any = None
    sets: GroupingSets | None = None
    panes: Panes | None = None
    between: Any = None
    computed_keys: dict[str, Operand] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.where, self.having = (
            condition_of(self.where, "where"),
            condition_of(self.having, "having"),
        )
        self.memory_limit = size(self.memory_limit)
        self.between = _ends(self.between)
        if isinstance(self.keys, GroupingSets):
            self.sets, self.keys = self.keys, self.keys.keys
            self.computed_keys = dict(self.sets.computed)
        if isinstance(self.keys, Mapping):
            self.computed_keys = computed_keys(self.keys)
        if self.keys is None:
            raise ArgumentError(
                "`keys` is the name of a column or a list of those; for one group give []"
            )
        is_many = isinstance(self.keys, Iterable) and not isinstance(self.keys, str)
        self.keys = list(self.keys) if is_many else [self.keys]
        if any(isinstance(key, Col | Condition) for key in self.keys):
            raise ArgumentError(
                'an expression needs a name to be a key, as in keys={"year": kf.col("at").year()}'
            )
        if not isinstance(self.aggregates, Mapping):
            raise ArgumentError('`aggregates` must be a dict, such as {"rows": kf.count()}')
        self.aggregates = dict(self.aggregates)
        for name, agg in self.aggregates.items():
            if not isinstance(name, str):
                raise ArgumentError(f"an aggregate's name is text, not {name!r:.80}")
            if isinstance(agg, Col | Condition):
                raise ArgumentError(
                    f"{name!r} is of a row; put it inside an aggregate, or compute with "
                    'aggregates, as in kf.sum("x") / 2'
                )
            if not isinstance(agg, Agg):
                raise ArgumentError(
                    f'{name!r} must be an aggregate such as kf.sum("x"), not {agg!r:.80}'
                )
        if not isinstance(self.window, WindowFn | None):
            raise ArgumentError(f"`window` must be one such as kf.fixed(…), not {self.window!r}")
        if not isinstance(self.panes, Panes | None):
            raise ArgumentError(f"`panes` must be what kf.panes(…) gives, not {self.panes!r:.80}")
        if not (self.progress is None or callable(self.progress)):
            raise ArgumentError(f"`progress` must be a function, not {self.progress!r}")
        if isinstance(self.hot_keys, Mapping):
            self.hot_keys = _Lookup(dict(self.hot_keys))

    @property
    def order(self) -> tuple[tuple[str, bool], ...]:
        return order_terms(self.order_by)

    @property
    def key_operands(self) -> dict[str, Operand]:
        return {name: self.computed_keys.get(name, name) for name in self.keys}

    @property
    def given_keys(self) -> Keys:
        """Its keys as an argument."""
        if self.sets is None and self.computed_keys:
            return {name: column_of(key) for name, key in self.key_operands.items()}
        return self.sets or list(self.keys)

    @property
    def held(self) -> list[Agg]:
        """Its aggregates, with those inside a formula in place of that."""
        return [held for agg in self.aggregates.values() for held in agg._held]

    @property
    def _operands(self) -> list[Operand | None]:
        """What its aggregates and `where` read."""
        return [*(each for agg in self.held for each in agg._operands), self.where]

    def columns(self) -> list[str]:
        """The columns that it reads."""
        time = [self.window.column] if self.window else []
        for name in (*self.keys, *time):
            if not isinstance(name, str):
                raise ArgumentError(
                    f"keys in a list, and windows, take names of columns, not {type(name).__name__}"
                )
        operands = (*self.key_operands.values(), *time, *self._operands)
        return list(dict.fromkeys(name for operand in operands for name in leaves(operand)))

    def columns_computed_with(self) -> set[str]:
        """The columns inside arithmetic, or whose parts it takes."""
        pending = [*self.computed_keys.values(), *self._operands]
        found: set[str] = set()
        while pending:
            if not isinstance(node := pending.pop(), Node):
                continue
            if isinstance(node, Condition) or node._operator in ("when", "fill_null"):
                pending += node._parts
            else:
                found.update(leaves(node))
        return found

    def json(self) -> str:
        return question_json(self)

    def start(
        self, source: _native.Source, *, is_inferred: bool = False, is_saved: bool = True
    ) -> _native.Aggregator:
        try:
            return _native.Aggregator(source, self, is_inferred, is_saved)
        except ColumnError as error:
            if error._missing is None:
                raise
            raise ColumnError(f"{error}{self._advice(*error._missing)}") from None

    def _advice(self, missing: str, place: str) -> str:
        if place == "input" and missing in self.aggregates.keys() & leaves(self.where):
            return "; `having` picks groups by their aggregates"
        if place == "input" and missing in self.computed_keys:
            return "; to compute with a key or to test it, write its expression again"
        if place == "answer" and missing in leaves(self.having):
            return "; `where` picks rows by the input's columns"
        if set(missing) & set("<>=(*+"):
            return (
                '; text only names a column, so write a condition as kf.col("x") > 1, and '
                'compute a column as in kf.col("x") * 2'
            )
        return ""
