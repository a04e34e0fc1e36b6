"""Questions to and from JSON, whose form `docs/state-format.md` specifies."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial, reduce
from typing import Any, Unpack

from keyfold import _native
from keyfold._aggregates import Agg, descending
from keyfold._errors import ArgumentError
from keyfold._expressions import Condition, column_of, condition_of, joined
from keyfold._literals import literal_of_record
from keyfold._nodes import Node, arithmetic, exact_constant, float_constant, of_literal
from keyfold._options import SavedOptions, spelled_out
from keyfold._question import Question
from keyfold._sets import GroupingSets, Keys, grouping_sets
from keyfold._windows import Panes, WindowFn

_DAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_PARAMETERS = {"count": "n", "share": "q", "shares": "q", "separator": "separator"}


@spelled_out(SavedOptions)
def to_json(
    keys: Keys,
    aggregates: Mapping[str, Agg],
    **options: Unpack[SavedOptions],
) -> str:
    """A question as JSON, which `from_json` and Rust's serde read."""
    question = Question(keys, aggregates, **options)
    return _native.question_json(question)


def from_json(text: str) -> dict[str, Any]:
    """The keyword arguments of the question that `to_json` wrote.

    >>> import keyfold as kf
    >>> question = kf.from_json(kf.to_json("city", {"n": kf.count()}))
    >>> kf.combine_per_key({"city": ["Oslo", "Oslo"]}, **question).to_pylist()
    [{'city': 'Oslo', 'n': 2}]
    """
    record = json.loads(_native.whole_json(text))
    options = {
        "window": record["window"] and _window(*record["window"]),
        "panes": record["panes"] and _panes(**record["panes"]),
        "where": _condition(record["where"]),
        "between": tuple(map(literal_of_record, record.get("between", ()))),
        "having": _condition(record["having"]),
        "sorted": record["sorted"],
        "order_by": [descending(name) if down else name for name, down in record["order_by"]],
        "skip_null_timestamps": record["skip_null_timestamps"],
    }
    return {
        "keys": _keys(record["keys"], record["sets"], record.get("computed_keys", {})),
        "aggregates": _aggregates(record["aggregates"], record.get("answer")),
        **{name: value for name, value in options.items() if isinstance(value, Condition) or value},
        **({} if record["limit"] is None else {"limit": record["limit"]}),
    }


def _variant(record: Any) -> tuple[str, Any]:
    """The name of one of several forms, and what it holds."""
    return (record, None) if isinstance(record, str) else next(iter(record.items()))


def _keys(keys: list[str], sets: Any, records: dict[str, Any]) -> Keys:
    computed = {name: _node(record) for name, record in records.items()}
    if sets is None:
        return {name: column_of(computed.get(name, name)) for name in keys} if computed else keys
    kind, lists = _variant(sets)
    plain = GroupingSets(kind, tuple(keys)) if lists is None else grouping_sets(*lists)
    return replace(plain, computed=tuple(sorted(computed.items())))


def _aggregates(records: list[Any], answer: list[Any] | None) -> dict[str, Agg]:
    held = {each["name"]: _aggregate(each) for each in records}
    if answer is None:
        return held
    try:
        shown = {name: _node(record, held.__getitem__) for name, record in answer}
    except KeyError as missing:
        raise ArgumentError(f"the answer needs {missing}, which is no aggregate") from None
    return {name: Agg._of(each) if isinstance(each, Node) else each for name, each in shown.items()}


class _FineLength(timedelta):
    """Carries nanoseconds beside what it inherits, as pandas' Timedelta does."""

    nanoseconds = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return (*super().__reduce__(), vars(self))


def _length(record: dict[str, int]) -> timedelta:
    microseconds, nanoseconds = divmod(record["nanos"], 1000)
    if not nanoseconds:
        return timedelta(seconds=record["secs"], microseconds=microseconds)
    length = _FineLength(seconds=record["secs"], microseconds=microseconds)
    length.nanoseconds = nanoseconds
    return length


def _window(column: str, record: Any) -> WindowFn | None:
    kind, parts = _variant(record)
    if kind == "global":
        return None
    if kind != "calendar":
        lengths: dict[str, Any] = {name: _length(length) for name, length in parts.items()}
        return WindowFn(kind, column, **lengths)
    day = next(day for day in _DAYS if day.startswith(parts["start_day"].lower()))
    kept = {name: parts.get(name) for name in ("count", "every", "time_zone", "assume_utc")}
    return WindowFn(parts["unit"], column, start_day=day, offset=_length(parts["offset"]), **kept)


def _panes(
    allowed_lateness: dict[str, int], close_when_idle: dict[str, int] | None = None, **flags: bool
) -> Panes:
    idle = None if close_when_idle is None else _length(close_when_idle)
    return Panes(_length(allowed_lateness), close_when_idle=idle, **flags)


def _condition(record: Any) -> Condition | None:
    return None if record is None else condition_of(column_of(_node(record)), "")


def _node(record: Any, named: Callable[[str], Any] = str) -> Any:
    """`named` gives what a name stands for."""
    if isinstance(record, str):
        return named(record)
    read = partial(_node, named=named)
    match _variant(record):
        case "column", name:
            return named(name)
        case "literal", value:
            return exact_constant(literal_of_record(value))
        case "float", value:
            return float_constant(literal_of_record(value))
        case "arithmetic", [signs, [first, *rest]]:
            pairs = zip(signs, map(read, rest), strict=True)
            return reduce(lambda left, pair: arithmetic(left, *pair), pairs, read(first))
        case ("negative" | "abs") as operator, inner:
            return Node._over(operator, read(inner))
        case "when", [test, *choices]:
            return Node._over("when", _condition(test), *map(read, choices))
        case "fill_null", parts:
            return Node._over("fill_null", *map(read, parts))
        case "part", [part, time]:
            return Node._over(part, read(time))
        case ("is_true" | "is_null") as operator, inner:
            return Condition._over(operator, read(inner))
        case "is_in", [inner, values]:
            return Condition._over(
                "is_in", read(inner), values=tuple(map(literal_of_record, values))
            )
        case "value", [inner, operator, value]:
            return Condition._over(operator, read(inner), of_literal(literal_of_record(value)))
        case "columns", [left, operator, right]:
            return Condition._over(operator, read(left), read(right))
        case "not", inner:
            return joined("not", _condition(inner))
        case ("all" | "any") as kind, parts:
            return joined("and" if kind == "all" else "or", *map(_condition, parts))
        case _, reason:
            raise ArgumentError(reason)


def _aggregate(record: dict[str, Any]) -> Agg:
    if "custom" in record["options"]:
        raise ArgumentError(
            f"{record['name']!r} needs the combiner {record['function']!r}, which only Rust can run"
        )
    flags: dict[str, Any] = dict.fromkeys(record["options"], True)
    agg = Agg(
        record["function"],
        tuple(map(_node, record["columns"])),
        _condition(record["filter"]),
        tuple((_node(term), down) for term, down in record["order_by"]),
        members=None if record["members"] is None else tuple(map(_node, record["members"])),
        **flags,
    )
    match _variant(record["parameter"]):
        case "none", _:
            return agg
        case "edges", edges:
            return replace(agg, edges=tuple(map(literal_of_record, edges)))
        case "refused", reason:
            raise ArgumentError(reason)
        case kind, value:
            parameter: dict[str, Any] = {
                _PARAMETERS[kind]: tuple(value) if kind == "shares" else value
            }
            return replace(agg, **parameter)
