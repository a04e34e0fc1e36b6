"""Expressions as plain data, which compares, hashes and pickles as its parts do."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Self, TypeAlias

from keyfold._errors import ArgumentError
from keyfold._literals import Literal, literal

ROWS_AMONG_GROUPS = (
    "an aggregate is of a group, and kf.col(…) of a row; put the column inside an aggregate, as in "
    'kf.sum("x") / kf.sum("y")'
)
_MOST_DEPTH = 32
_MOST_PARTS = 1 << 20
_CHAINS = ("and", "or")
_TESTS = ("is_true", "is_null", "is_in", "==", "!=", "<", "<=", ">", ">=")


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    _operator: str
    _sides: tuple[Any, ...] = ()
    """Its operands as they were given, so that each link of a chain costs the same."""
    _values: tuple[Literal, ...] = ()
    _signs: tuple[str, ...] = ()
    """For arithmetic, one between each two operands."""
    _depth: int = 0
    _size: int = 1

    @classmethod
    def _over(
        cls,
        operator: str,
        *sides: Any,
        values: tuple[Literal, ...] = (),
        signs: tuple[str, ...] = (),
    ) -> Self:
        """The tree is walked recursively and may share its parts, so it is bounded as it grows."""
        nested = [side for side in sides if isinstance(side, Node) and side._operator != "literal"]
        is_link = [operator in _CHAINS and side._operator == operator for side in nested]
        levels = (side._depth + (not link) for side, link in zip(nested, is_link, strict=True))
        depth = max(levels, default=operator not in _TESTS)
        size = len(sides) + sum(side._size for side in nested)
        if depth > _MOST_DEPTH:
            raise ArgumentError(
                f"an expression is nested more than {_MOST_DEPTH} levels deep, at {operator!r}"
            )
        if size > _MOST_PARTS:
            raise ArgumentError(f"an expression has more than {_MOST_PARTS} parts")
        return cls(operator, sides, values, signs, int(depth), size)

    @cached_property
    def _parts(self) -> tuple[Any, ...]:
        """Its operands, with a chain of `and` or of `or` as one list."""
        if self._operator not in _CHAINS:
            return self._sides
        parts, pending = [], list(reversed(self._sides))
        while pending:
            side = pending.pop()
            if side._operator == self._operator:
                pending += reversed(side._sides)
            else:
                parts.append(side)
        return tuple(parts)

    @property
    def _flat(self) -> tuple[Any, ...]:
        return self._operator, self._parts, self._values, self._signs

    def __eq__(self, other: object) -> bool:
        return self._flat == other._flat if isinstance(other, Node) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._flat)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (*self._flat, self._depth, self._size)

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self._flat!r}"


Operand: TypeAlias = str | Node
"""The name of a column, or what is computed."""


def leaves(operand: Any) -> Iterator[Any]:
    """The names of the columns in it or, in a formula, the aggregates."""
    if isinstance(operand, Node):
        yield from (leaf for part in operand._parts for leaf in leaves(part))
    elif operand is not None:
        yield operand


def of_literal(value: Literal) -> Node:
    return Node("literal", (), (value,))


def constant(value: Any) -> Node:
    """A value to compute with. A float makes floats of integers, and a Decimal decimals."""
    plain = literal(value)
    given = value.as_py() if hasattr(value, "as_py") else value
    if isinstance(given, float) or getattr(getattr(given, "dtype", None), "kind", "") == "f":
        return float_constant(plain)
    return exact_constant(plain)


def float_constant(number: Any) -> Node:
    return of_literal(float(number[1] if isinstance(number, tuple) else number))


def exact_constant(value: Literal) -> Node:
    exact = ("number", f"{Decimal(repr(value)):f}") if isinstance(value, float) else value
    return of_literal(exact)


def arithmetic(left: Any, sign: str, right: Any) -> Node:
    """A long sum is one level deep."""
    if isinstance(left, Node) and left._signs[:1] in (("+",), ("-",)) and sign in "+-":
        return Node._over("arithmetic", *left._sides, right, signs=(*left._signs, sign))
    return Node._over("arithmetic", left, right, signs=(sign,))


class Arithmetic:
    """The signs that expressions and aggregates share."""

    # Or numpy would compute with this as one of its own elements.
    __array_ufunc__ = None

    @classmethod
    def _operand(cls, given: object) -> Any:
        raise NotImplementedError

    @classmethod
    def _of(cls, node: Node) -> Self:
        raise NotImplementedError

    def _signed(self, left: object, sign: str, right: object) -> Self:
        return self._of(arithmetic(self._operand(left), sign, self._operand(right)))

    def _applied(self, operator: str) -> Self:
        return self._of(Node._over(operator, self._operand(self)))

    def __add__(self, other: object) -> Self:
        return self._signed(self, "+", other)

    def __radd__(self, other: object) -> Self:
        return self._signed(other, "+", self)

    def __sub__(self, other: object) -> Self:
        return self._signed(self, "-", other)

    def __rsub__(self, other: object) -> Self:
        return self._signed(other, "-", self)

    def __mul__(self, other: object) -> Self:
        return self._signed(self, "*", other)

    def __rmul__(self, other: object) -> Self:
        return self._signed(other, "*", self)

    def __truediv__(self, other: object) -> Self:
        return self._signed(self, "/", other)

    def __rtruediv__(self, other: object) -> Self:
        return self._signed(other, "/", self)

    def __floordiv__(self, other: object) -> Self:
        return self._signed(self, "//", other)

    def __rfloordiv__(self, other: object) -> Self:
        return self._signed(other, "//", self)

    def __mod__(self, other: object) -> Self:
        return self._signed(self, "%", other)

    def __rmod__(self, other: object) -> Self:
        return self._signed(other, "%", self)

    def __neg__(self) -> Self:
        return self._applied("negative")

    def __abs__(self) -> Self:
        return self._applied("abs")

    def abs(self) -> Self:
        """The absolute value."""
        return self._applied("abs")
