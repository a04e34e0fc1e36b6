"""Rollups, which stand in place of `keys`.

A key that a row's set leaves out is null. The Int64 column `grouping` follows the keys, with a bit
set for each key that is left out, the first key's highest. There may be up to 4,096 sets.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from keyfold._errors import ArgumentError


@dataclass(frozen=True)
class GroupingSets:
    """Several sets of keys to group by at once. Make it with a function such as `rollup`."""

    kind: str
    keys: tuple[str, ...]
    sets: tuple[tuple[str, ...], ...] = ()


Keys: TypeAlias = str | Iterable[str] | GroupingSets


def _names(keys: Iterable[object], advice: str) -> tuple[str, ...]:
    names = []
    for key in keys:
        if not isinstance(key, str):
            raise ArgumentError(f"a key is the name of a column, not {key!r:.80}; write {advice}")
        names.append(key)
    return tuple(names)


def rollup(*keys: str) -> GroupingSets:
    """Groups by all the keys, then by all but the last, and so on down to the grand total."""
    return GroupingSets("rollup", _names(keys, 'kf.rollup("a", "b")'))


def cube(*keys: str) -> GroupingSets:
    """Groups by every subset of the keys."""
    return GroupingSets("cube", _names(keys, 'kf.cube("a", "b")'))


def grouping_sets(*sets: str | Iterable[str]) -> GroupingSets:
    """Groups by each of these lists of keys. An empty one gives the grand total."""
    advice = 'kf.grouping_sets(["a", "b"], ["a"], [])'
    lists = tuple(
        _names(each if isinstance(each, Iterable) and not isinstance(each, str) else [each], advice)
        for each in sets
    )
    keys = dict.fromkeys(key for each in lists for key in each)
    return GroupingSets("grouping_sets", tuple(keys), lists)
