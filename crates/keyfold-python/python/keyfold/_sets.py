"""Rollups, which stand in place of `keys`.

A key that a row's set leaves out is null. The Int64 column `grouping` follows the keys, with a bit
set for each key that is left out, the first key's highest. There may be up to 4,096 sets.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from keyfold._errors import ArgumentError
from keyfold._expressions import Column, operand_of
from keyfold._nodes import Operand


@dataclass(frozen=True)
class GroupingSets:
    """Several sets of keys to group by at once. Make it with a function such as `rollup`."""

    kind: str
    keys: tuple[str, ...]
    sets: tuple[tuple[str, ...], ...] = ()
    computed: tuple[tuple[str, Operand], ...] = ()
    """What the keys of these names are made of."""


Key: TypeAlias = str | Mapping[str, Column]
Keys: TypeAlias = Key | Iterable[str] | GroupingSets


def computed_keys(keys: Mapping[str, Column]) -> dict[str, Operand]:
    """The keys that are not simply the column of their name."""
    computed: dict[str, Operand] = {}
    for name, given in keys.items():
        if not isinstance(name, str) or (operand := operand_of(given)) is None:
            raise ArgumentError(
                'a dict of keys goes from names to columns or expressions, as in {"year": '
                f'kf.col("at").year()}}, and not from {name!r:.80} to {given!r:.80}'
            )
        computed |= {} if operand == name else {name: operand}
    return computed


def _names(keys: Iterable[object], computed: dict[str, Operand], advice: str) -> tuple[str, ...]:
    """Adds what any of them are made of to `computed`."""
    names: list[str] = []
    for key in keys:
        if isinstance(key, Mapping):
            for name, operand in computed_keys(key).items():
                if computed.setdefault(name, operand) != operand:
                    raise ArgumentError(f"the key {name!r} is computed in two ways; rename one")
        elif not isinstance(key, str):
            raise ArgumentError(f"a key is the name of a column, not {key!r:.80}; write {advice}")
        names += [key] if isinstance(key, str) else key
    return tuple(names)


def _of_keys(kind: str, keys: Iterable[object]) -> GroupingSets:
    computed: dict[str, Operand] = {}
    names = _names(keys, computed, f'kf.{kind}("a", "b"), and give an expression in a dict')
    return GroupingSets(kind, names, computed=tuple(sorted(computed.items())))


def rollup(*keys: Key) -> GroupingSets:
    """Groups by all the keys, then by all but the last, and so on down to the grand total.

    A dict from names to expressions stands for those keys, here and in the other two.
    """
    return _of_keys("rollup", keys)


def cube(*keys: Key) -> GroupingSets:
    """Groups by every subset of the keys."""
    return _of_keys("cube", keys)


def grouping_sets(*sets: Key | Iterable[Key]) -> GroupingSets:
    """Groups by each of these lists of keys. An empty one gives the grand total."""
    advice = 'kf.grouping_sets(["a", "b"], ["a"], [])'
    computed: dict[str, Operand] = {}
    listed = (
        each if isinstance(each, Iterable) and not isinstance(each, str | Mapping) else [each]
        for each in sets
    )
    lists = tuple(_names(each, computed, advice) for each in listed)
    keys = dict.fromkeys(key for each in lists for key in each)
    return GroupingSets("grouping_sets", tuple(keys), lists, tuple(sorted(computed.items())))
