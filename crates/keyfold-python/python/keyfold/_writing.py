"""Writes a question as the JSON that the library reads. `_records.py` is the way back."""

from __future__ import annotations

import json
import math
import operator
from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from keyfold._aggregates import Agg
from keyfold._errors import ArgumentError
from keyfold._literals import Literal
from keyfold._nodes import Node, leaves
from keyfold._windows import Panes, WindowFn

if TYPE_CHECKING:
    from keyfold._question import Question

_AGGREGATE_FLAGS = ("exact", "wrapping", "population", "discrete", "keep_nulls")
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


def question_json(question: Question) -> str:
    """All of a question but its options, its source and its hot keys."""
    sets, window, panes = question.sets, question.window, question.panes
    if not all(isinstance(name, str) for name, _ in question.order):
        raise ArgumentError(
            "`order_by` is a column's name, `kf.descending(name)`, or a list of those"
        )
    return _dumps(
        {
            "keys": [_text(key, "keys") for key in question.keys],
            "computed_keys": {name: _node(key) for name, key in question.computed_keys.items()},
            "sets": sets
            and (sets.kind if sets.kind in ("rollup", "cube") else {"listed": sets.sets}),
            "window": window and [_text(window.column, "column"), _window(window)],
            "panes": panes and _panes(panes),
            "where": _node(question.where),
            "between": [_literal(end) for end in question.between] or None,
            "having": _node(question.having),
            "order_by": question.order,
            "limit": None if question.limit is None else _whole(question.limit, "limit"),
            **_flags(question, "sorted", "skip_null_timestamps"),
            **_aggregates(question.aggregates),
        }
    )


def condition_json(condition: Node) -> str:
    return _dumps(_node(condition))


def seconds_and_nanos(length: timedelta, name: str) -> tuple[int, int]:
    if length < timedelta(0):
        _refuse(name, "a length of time that is not negative", length)
    return _parts(length)


def _dumps(record: object) -> str:
    return json.dumps(record, ensure_ascii=False, check_circular=False)


def _refuse(name: str, expected: str, value: object) -> NoReturn:
    raise ArgumentError(f"`{name}` is not valid: it must be {expected}, not {value!r:.80}")


def _text(value: object, name: str, expected: str = "text") -> str:
    return value if isinstance(value, str) else _refuse(name, expected, value)


def _whole(value: Any, name: str, bits: int = 64) -> int:
    if not (hasattr(value, "__index__") and 0 <= operator.index(value) < 1 << bits):
        _refuse(name, "a whole number that is not negative", value)
    return operator.index(value)


def _share(value: Any) -> float:
    if not (hasattr(value, "__float__") and math.isfinite(value)):
        _refuse("q", "a number from 0 to 1", value)
    return float(value)


def _flags(owner: object, *names: str) -> dict[str, bool]:
    values = {name: getattr(owner, name) for name in names}
    for name, value in values.items():
        # By name, so that numpy's booleans pass too.
        if type(value).__name__ not in ("bool", "bool_"):
            _refuse(name, "True or False", value)
    return {name: bool(value) for name, value in values.items()}


def _aggregates(shown: Mapping[str, Agg]) -> dict[str, Any]:
    """Beside a formula, aggregates go by numbers. The library names and shares them itself."""
    if all(agg.formula is None for agg in shown.values()):
        return {"aggregates": [_aggregate(name, agg) for name, agg in shown.items()]}
    held = [each for agg in shown.values() for each in leaves(agg.formula or agg)]
    numbers = {id(agg): str(number) for number, agg in enumerate(held)}
    return {
        "aggregates": [_aggregate(str(number), agg) for number, agg in enumerate(held)],
        "answer": [
            (name, _node(agg.formula or agg, lambda leaf: numbers[id(leaf)]))
            for name, agg in shown.items()
        ],
    }


def _aggregate(name: str, agg: Agg) -> dict[str, Any]:
    return {
        "name": name,
        "function": agg.function,
        "parameter": _parameter(agg),
        "options": [flag for flag, is_set in _flags(agg, *_AGGREGATE_FLAGS).items() if is_set],
        "columns": [_node(column) for column in agg.columns],
        "members": None if agg.members is None else [_node(member) for member in agg.members],
        "filter": _node(agg._condition),
        "order_by": [(_node(term), descends) for term, descends in agg.order_by],
    }


def _parameter(agg: Agg) -> object:
    match agg.function:
        case "quantile" | "approx_quantile":
            return {"share": _share(agg.q)}
        case "quantiles" if isinstance(agg.q, tuple):
            return {"shares": [_share(q) for q in agg.q]}
        case "top" | "bottom" | "top_by" | "bottom_by":
            return {"count": _whole(agg.n, "n")}
        case "concat":
            return {"separator": _text(agg.separator, "separator")}
        case "histogram":
            return {"edges": [_literal(edge) for edge in agg.edges]}
    return "none"


def _literal(value: Literal) -> object:
    match value:
        case float() if not math.isfinite(value):
            return {"amount": ["number", "NaN" if math.isnan(value) else str(value)]}
        case int() | float():
            return value
        case str():
            return {"text": value}
        case bytes():
            return {"bytes": list(value)}
        case ("boolean", text):
            return {"boolean": text == "True"}
        case ("unrounded", digits):
            return {"unrounded": digits}
    return "null" if value is None else {"amount": value}


def _node(node: Any, name_of: Callable[[Any], str] = str) -> object:
    """`name_of` gives the name that stands for a column or, in a formula, for an aggregate."""
    if not isinstance(node, Node):
        return None if node is None else name_of(node)
    kind, parts = node._operator, list(map(partial(_node, name_of=name_of), node._parts))
    match kind:
        case "literal":
            [value] = node._values
            return {"float" if isinstance(value, float) else "literal": _literal(value)}
        case "arithmetic":
            return {kind: [node._signs, parts]}
        case "and" | "or":
            return {"all" if kind == "and" else "any": parts}
        case "when" | "fill_null":
            return {kind: parts}
        case "negative" | "abs" | "not" | "is_true" | "is_null":
            return {kind: parts[0]}
        case "is_in":
            return {kind: [parts[0], list(map(_literal, node._values))]}
        case _ if kind not in _COMPARISONS:
            return {"part": [kind, parts[0]]}
    if isinstance(right := node._parts[1], Node) and right._operator == "literal":
        return {"value": [parts[0], kind, _literal(right._values[0])]}
    return {"columns": [parts[0], kind, parts[1]]}


def _parts(length: timedelta) -> tuple[int, int]:
    """Whole seconds, floored, and what follows. pandas' Timedelta carries nanoseconds too."""
    nanoseconds = 1000 * length.microseconds + getattr(length, "nanoseconds", 0)
    return 86_400 * length.days + length.seconds, nanoseconds


def _length(owner: object, name: str) -> dict[str, int]:
    length = getattr(owner, name)
    secs, nanos = _parts(length) if name == "offset" else seconds_and_nanos(length, name)
    return {"secs": secs, "nanos": nanos}


def _window(window: WindowFn) -> dict[str, Any]:
    lengths = {"fixed": "size offset", "sliding": "size period offset", "sessions": "gap"}
    if window.kind in lengths:
        return {window.kind: {name: _length(window, name) for name in lengths[window.kind].split()}}
    zone, zones = window.time_zone, 'a name such as "Europe/Oslo", or a ZoneInfo'
    calendar = {
        "unit": window.kind,
        "count": _whole(window.count, "count", 32),
        "every": None if window.every is None else _whole(window.every, "every", 32),
        "start_day": _text(window.start_day, "start_day"),
        "time_zone": None if zone is None else _text(zone, "time_zone", zones),
        "offset": _length(window, "offset"),
    }
    return {"calendar": calendar | _flags(window, "assume_utc")}


def _panes(panes: Panes) -> dict[str, Any]:
    is_patient = panes.close_when_idle is None
    return {
        "allowed_lateness": _length(panes, "allowed_lateness"),
        "close_when_idle": None if is_patient else _length(panes, "close_when_idle"),
        **_flags(panes, "discarding", "keep_dropped"),
    }
