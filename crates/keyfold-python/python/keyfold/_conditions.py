"""Conditions. They only describe; the kernel checks them when a question starts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, TypeAlias

from keyfold._errors import ArgumentError, UnsupportedTypeError
from keyfold._literals import Literal, literal, literals

_MOST_DEPTH = 32


class _Logic:
    """What a condition and a boolean column share."""

    def __and__(self, other: Condition | Col) -> Condition:
        return joined("and", self, other)

    def __or__(self, other: Condition | Col) -> Condition:
        return joined("or", self, other)

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> Condition:
        return joined("not", self)

    def __bool__(self) -> NoReturn:
        raise UnsupportedTypeError(
            "a condition is neither true nor false until it meets a row; write `&`, `|` and `~` "
            "for `and`, `or` and `not`, and each comparison in brackets, as in "
            '(kf.col("x") > 1) & (kf.col("x") < 3)'
        )


@dataclass(frozen=True, eq=False, repr=False)
class Condition(_Logic):
    """Picks rows or groups. Make it from `col`, and join it with `&`, `|` and `~`."""

    _operator: str
    _columns: tuple[str, ...] = ()
    _values: tuple[Literal, ...] = ()
    _sides: tuple[Condition, ...] = ()
    """What was joined, as it was given, so that each link of a chain costs the same."""
    _depth: int = 0

    @cached_property
    def _parts(self) -> tuple[Condition, ...]:
        """Its sides, with a chain of one operator as one list."""
        parts, pending = [], list(reversed(self._sides))
        while pending:
            side = pending.pop()
            if side._operator == self._operator != "not":
                pending += reversed(side._sides)
            else:
                parts.append(side)
        return tuple(parts)

    @property
    def _flat(self) -> tuple[Any, ...]:
        return self._operator, self._columns, self._values, self._parts, self._depth

    def __eq__(self, other: object) -> bool:
        return self._flat == other._flat if isinstance(other, Condition) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._flat)

    def __reduce__(self) -> tuple[Any, ...]:
        return Condition, self._flat

    def __repr__(self) -> str:
        return f"Condition{self._flat!r}"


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

    As in SQL, a comparison with null is unknown, and unknown is not picked. A number means what it
    prints as: it meets floats rounded to their type, and integers and decimals exactly.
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


def joined(operator: str, *given: object) -> Condition:
    sides = tuple(map(_operand, given))
    is_chain = operator != "not"
    depth = max(side._depth + (side._operator != operator or not is_chain) for side in sides)
    if depth > _MOST_DEPTH:
        raise ArgumentError(f"a condition is nested more than {_MOST_DEPTH} levels deep")
    return Condition(operator, _sides=sides, _depth=depth)
