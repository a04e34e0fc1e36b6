"""Conditions. They only describe; the kernel checks them when a question starts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

from keyfold._errors import ArgumentError, UnsupportedTypeError
from keyfold._literals import literal, literals

_MOST_DEPTH = 32


class _Logic:
    """What a condition and a boolean column share."""

    def __and__(self, other: Condition | Col) -> Condition:
        return joined("and", self, other)

    def __or__(self, other: Condition | Col) -> Condition:
        return joined("or", self, other)

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> Condition:
        return _nested("not", (_operand(self),))

    def __bool__(self) -> NoReturn:
        raise UnsupportedTypeError(
            "a condition is neither true nor false until it meets a row; write `&`, `|` and `~` "
            "for `and`, `or` and `not`, and each comparison in brackets, as in "
            '(kf.col("x") > 1) & (kf.col("x") < 3)'
        )


@dataclass(frozen=True)
class Condition(_Logic):
    """Picks rows or groups. Make it from `col`, and join it with `&`, `|` and `~`."""

    _operator: str
    _columns: tuple[str, ...] = ()
    _values: tuple[tuple[str, Any], ...] = ()
    _parts: tuple[Condition, ...] = ()
    _depth: int = 0


class Col(_Logic):
    """What `col` gives."""

    __hash__ = None  # type: ignore[assignment]
    # Or numpy would compare itself with this, and ask for the truth of that.
    __array_ufunc__ = None

    def __init__(self, name: str) -> None:
        self._name = name

    def _compared(self, operator: str, other: object) -> Condition:
        if isinstance(other, Col):
            return Condition(operator, (self._name, other._name))
        return Condition(operator, (self._name,), (literal(other),))

    def __eq__(self, other: object) -> Condition:  # type: ignore[override]
        return self._compared("==", other)

    def __ne__(self, other: object) -> Condition:  # type: ignore[override]
        return self._compared("!=", other)

    def __lt__(self, other: object) -> Condition:
        return self._compared("<", other)

    def __le__(self, other: object) -> Condition:
        return self._compared("<=", other)

    def __gt__(self, other: object) -> Condition:
        return self._compared(">", other)

    def __ge__(self, other: object) -> Condition:
        return self._compared(">=", other)

    def is_null(self) -> Condition:
        """Whether it is null."""
        return Condition("is_null", (self._name,))

    def is_in(self, values: Iterable[object]) -> Condition:
        """Whether it equals one of these values."""
        return Condition("is_in", (self._name,), literals(values, "what `is_in` takes"))

    def __add__(self, _: object) -> NoReturn:
        raise ArgumentError("keyfold has no arithmetic; add the column that you need to the input")

    __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __add__
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __add__

    def __repr__(self) -> str:
        return f"kf.col({self._name!r})"


Filter: TypeAlias = Condition | Col | str | None


def col(name: str) -> Col:
    """A column, to compare with a value or with another, or as it is if it is boolean.

    As in SQL, a comparison with null is unknown, and unknown is not picked. Comparisons are exact,
    so compare a decimal column with a `Decimal`: the float 0.05 is a little more than 0.05.
    """
    if not isinstance(name, str):
        raise ArgumentError(f"`kf.col` takes the name of a column, not {name!r:.80}")
    return Col(name)


def condition_of(given: object, argument: str) -> Condition | None:
    if given is None or isinstance(given, Condition):
        return given
    if isinstance(given, Col | str):
        return Condition("is_true", (given if isinstance(given, str) else given._name,))
    kind = type(given)
    raise ArgumentError(
        f'`{argument}` takes a condition such as kf.col("x") > 1, or the name of a boolean column, '
        f"not {kind.__module__.split('.')[0]}'s {kind.__name__}".replace("builtins's ", "")
    )


def columns_of(condition: Condition | None) -> Iterator[str]:
    if condition is not None:
        yield from condition._columns
        yield from (name for part in condition._parts for name in columns_of(part))


def _operand(given: object) -> Condition:
    if isinstance(given, Condition):
        return given
    if isinstance(given, Col):
        return Condition("is_true", (given._name,))
    raise ArgumentError(
        f"`&` and `|` join conditions, not {type(given).__name__}; put each comparison in brackets"
    )


def joined(operator: str, *sides: object) -> Condition:
    parts: list[Condition] = []
    for side in map(_operand, sides):
        parts += side._parts if side._operator == operator else (side,)
    return _nested(operator, tuple(parts))


def _nested(operator: str, parts: tuple[Condition, ...]) -> Condition:
    depth = 1 + max(part._depth for part in parts)
    if depth > _MOST_DEPTH:
        raise ArgumentError(f"a condition is nested more than {_MOST_DEPTH} levels deep")
    return Condition(operator, _parts=parts, _depth=depth)
