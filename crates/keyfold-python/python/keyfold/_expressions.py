"""Expressions and conditions. They only describe; the kernel checks them when a question starts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn, Self, TypeAlias

from keyfold._errors import ArgumentError, UnsupportedTypeError
from keyfold._literals import literal, literals
from keyfold._nodes import ROWS_AMONG_GROUPS, Arithmetic, Node, Operand, constant, of_literal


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

    def is_null(self) -> Condition:
        """Whether it is null."""
        return Condition._over("is_null", Col._operand(self))

    def fill_null(self, value: object) -> Col:
        """Itself, or where it is null, a value or another expression."""
        return Col(Node._over("fill_null", Col._operand(self), Col._operand(value)))


class Condition(_Logic, Node):
    """Picks rows or groups. Make it from `col`, and join it with `&`, `|` and `~`."""

    def __mul__(self, _: object) -> NoReturn:
        raise ArgumentError("a condition is no number; make one with kf.when(condition, 1, 0)")

    __add__ = __sub__ = __radd__ = __rsub__ = __rmul__ = __mul__


class Col(_Logic, Arithmetic):
    """A column, or what is computed from columns. It goes wherever the name of a column does."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, value: Operand) -> None:
        self._value = value

    @classmethod
    def _operand(cls, given: object) -> Any:
        if isinstance(given, Col):
            return given._value
        if isinstance(given, Arithmetic):
            raise ArgumentError(ROWS_AMONG_GROUPS)
        return given if isinstance(given, Node) else constant(given)

    @classmethod
    def _of(cls, node: Node) -> Self:
        return cls(node)

    def _compared(self, operator: str, other: object) -> Condition:
        is_computed = isinstance(other, Arithmetic | Node)
        right = self._operand(other) if is_computed else of_literal(literal(other))
        return Condition._over(operator, self._value, right)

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

    def is_in(self, values: Iterable[object]) -> Condition:
        """Whether it equals one of these values."""
        return Condition._over("is_in", self._value, values=literals(values, "what `is_in` takes"))

    def year(self) -> Col:
        """The year of a date or a timestamp. All parts are read in the column's own zone."""
        return self._applied("year")

    def month(self) -> Col:
        """The month, from 1 to 12."""
        return self._applied("month")

    def day(self) -> Col:
        """The day of the month, from 1."""
        return self._applied("day")

    def weekday(self) -> Col:
        """The day of the week, from 1 for Monday to 7."""
        return self._applied("weekday")

    def hour(self) -> Col:
        """The hour, from 0 to 23."""
        return self._applied("hour")

    def minute(self) -> Col:
        """The minute of the hour."""
        return self._applied("minute")

    def date(self) -> Col:
        """The date."""
        return self._applied("date")

    def __repr__(self) -> str:
        return f"kf.col({self._value!r})" if isinstance(self._value, str) else repr(self._value)


Filter: TypeAlias = Condition | Col | str | None
Column: TypeAlias = str | Col | Condition


def col(name: str) -> Col:
    """A column, to compute with or to compare, or as it is if it is boolean.

    Integers and decimals are exact, and a value that does not fit is an error that names its row.
    `/` gives floats, `//` and `%` floor, and dividing by zero gives null. As in SQL, a comparison
    with null is unknown, and unknown is not picked. `docs/expressions.md` has all the rules.

    >>> import keyfold as kf
    >>> sales = {"price": [40, 10, 20], "units": [1, 40, 3]}
    >>> revenue = kf.sum(kf.col("price") * kf.col("units"))
    >>> keys, asked = {"bulk": kf.col("units") > 30}, {"each": revenue / kf.sum("units")}
    >>> kf.combine_per_key(sales, keys, asked, sorted=True).to_pylist()
    [{'bulk': False, 'each': 25.0}, {'bulk': True, 'each': 10.0}]
    """
    if not isinstance(name, str):
        raise ArgumentError(f"`kf.col` takes the name of a column, not {name!r:.80}")
    return Col(name)


def when(condition: Condition | Col | str, then: object, otherwise: object = None) -> Col:
    """`then` where a condition holds, and `otherwise` where it is false or unknown.

    Text is a value in those two, so give a column as `kf.col(name)`.
    """
    picks = condition_of(False if condition is None else condition, "kf.when")
    return Col(Node._over("when", picks, Col._operand(then), Col._operand(otherwise)))


def operand_of(given: object) -> Operand | None:
    """What stands for a column, if this does."""
    if isinstance(given, Col):
        return given._value
    return given if isinstance(given, str | Node) else None


def column_of(operand: Operand) -> Column:
    """Undoes `operand_of`."""
    return operand if isinstance(operand, str | Condition) else Col(operand)


def condition_of(given: object, argument: str) -> Condition | None:
    if given is None or isinstance(given, Condition):
        return given
    if isinstance(given, Col | str):
        return Condition._over("is_true", operand_of(given))
    kind = type(given)
    raise ArgumentError(
        f'`{argument}` takes a condition such as kf.col("x") > 1, or the name of a boolean column, '
        f"not {kind.__module__.split('.')[0]}'s {kind.__name__}".replace("builtins's ", "")
    )


def joined(operator: str, *given: object) -> Condition:
    for side in given:
        if not isinstance(side, Condition | Col):
            raise ArgumentError(
                f"`&` and `|` join conditions, not {type(side).__name__}; put each comparison in "
                "brackets"
            )
    return Condition._over(operator, *(condition_of(side, operator) for side in given))
