"""The aggregates. They only describe; the kernel checks them when a question starts.

Aggregates skip nulls and give null for a group that has nothing else, but counts give 0 and
`to_list` keeps them. Each takes `filter`, a condition or a boolean column that picks its rows.
An expression may stand for any column, and aggregates have its arithmetic with each other and with
numbers. Where a list of columns may stand for one, it makes a struct that is never null.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Self, TypeAlias, cast

from keyfold._errors import ArgumentError
from keyfold._expressions import Col, Column, Condition, Filter, condition_of, operand_of
from keyfold._literals import Literal, literals
from keyfold._nodes import ROWS_AMONG_GROUPS, Arithmetic, Node, Operand, constant, leaves

Columns: TypeAlias = Column | Sequence[Column]

_CALLED = {"weighted_mean": "mean", "top_by": "top", "bottom_by": "bottom"}


def _advice(not_a_name: object) -> str:
    if isinstance(not_a_name, list | tuple):
        return "make an aggregate for each, or break ties with `order_by`"
    return 'compute one as in kf.col("x") * 2'


@dataclass(frozen=True)
class Agg(Arithmetic):
    """One column of an answer. Make it with a function such as `sum`."""

    function: str
    columns: tuple[Any, ...]
    filter: Filter = None
    order_by: tuple[tuple[Any, bool], ...] = ()
    q: float | tuple[float, ...] | None = None
    n: int | None = None
    exact: bool = False
    wrapping: bool = False
    population: bool = False
    discrete: bool = False
    keep_nulls: bool = False
    members: tuple[Any, ...] | None = None
    """The columns that make a struct with the first."""
    formula: Node | None = None
    """Arithmetic on other aggregates, which it is in place of a function."""
    separator: str = ""
    edges: tuple[Literal, ...] = ()

    def __post_init__(self) -> None:
        # A boolean column is kept as its name, so that equal aggregates compare as equal.
        picks = condition_of(self.filter, "filter")
        is_test = picks is not None and picks._operator == "is_true"
        is_column = is_test and isinstance(cast(Node, picks)._parts[0], str)
        plain = {
            "filter": next(leaves(picks)) if is_column else picks,
            "columns": tuple(map(self._input, self.columns)),
            "members": self.members and tuple(map(self._input, self.members)),
            "order_by": tuple((self._input(term), descends) for term, descends in self.order_by),
        }
        for name, value in plain.items():
            object.__setattr__(self, name, value)

    def _input(self, given: object) -> Operand:
        if (operand := operand_of(given)) is None:
            raise ArgumentError(
                f"kf.{_CALLED.get(self.function, self.function)} takes the name of a column, such "
                f'as "x", not {type(given).__name__}; {_advice(given)}'
            )
        return operand

    @classmethod
    def _operand(cls, given: object) -> Any:
        if isinstance(given, Agg):
            return given if given.formula is None else given.formula
        if isinstance(given, Col | Node):
            raise ArgumentError(ROWS_AMONG_GROUPS)
        return constant(given)

    @classmethod
    def _of(cls, node: Node) -> Self:
        return cls("formula", (), formula=node)

    @property
    def _held(self) -> list[Agg]:
        """Itself, or the aggregates inside its formula."""
        return [self] if self.formula is None else list(leaves(self.formula))

    @property
    def _operands(self) -> list[Operand | None]:
        """All that it reads, its filter too."""
        terms = (term for term, _ in self.order_by)
        return [*self.columns, *(self.members or ()), *terms, self._condition]

    def __gt__(self, _: object) -> NoReturn:
        raise ArgumentError('name the aggregate, and then compare it as in kf.col("n") > 1')

    __ge__ = __lt__ = __le__ = __gt__

    @property
    def _condition(self) -> Condition | None:
        return condition_of(self.filter, "filter")


@dataclass(frozen=True)
class Descending:
    """What `descending` gives."""

    column: Any


OrderBy: TypeAlias = Column | Descending | Sequence[Column | Descending] | None


def descending(column: Column) -> Descending:
    """A column for `order_by` that puts the greatest first. Nulls are last either way."""
    return Descending(column._value if isinstance(column, Col) else column)


def order_terms(order_by: OrderBy) -> tuple[tuple[Any, bool], ...]:
    """Each column, with whether it descends."""
    if order_by is None:
        return ()
    terms = (
        order_by if isinstance(order_by, Sequence) and not isinstance(order_by, str) else [order_by]
    )
    return tuple(
        (term.column, True) if isinstance(term, Descending) else (term, False) for term in terms
    )


def _of_rows(function: str, column: Columns, *others: Column, **options: Any) -> Agg:
    """An aggregate whose first column may be a list."""
    if not isinstance(column, list | tuple):
        return Agg(function, (column, *others), **options)
    if not column:
        raise ArgumentError(f"kf.{function} needs at least one column")
    return Agg(function, (column[0], *others), members=tuple(column[1:]), **options)


def _pick(
    function: str, column: Columns, *by: Column, filter: Filter, order_by: OrderBy, skip_nulls: bool
) -> Agg:
    terms = order_terms(order_by)
    return _of_rows(function, column, *by, filter=filter, order_by=terms, keep_nulls=not skip_nulls)


def _best(
    function: str, column: Columns, n: int, by: Column | None, filter: Filter, order_by: OrderBy
) -> Agg:
    options = {"n": n, "filter": filter, "order_by": order_terms(order_by)}
    if by is not None:
        return _of_rows(f"{function}_by", column, by, **options)
    if isinstance(column, list | tuple):
        raise ArgumentError(
            f"kf.{function} of several columns needs `by`, the column that ranks them"
        )
    return _of_rows(function, column, **options)


def count(column: Column | None = None, *, filter: Filter = None) -> Agg:
    """The number of rows, or of a column's values that are not null."""
    if isinstance(column, Condition):
        raise ArgumentError("kf.count would count false rows too; write kf.count(filter=…)")
    return Agg("count", () if column is None else (column,), filter)


def sum(
    column: Column, exact: bool = False, wrapping: bool = False, *, filter: Filter = None
) -> Agg:
    """The sum. Of integers and decimals it is exact, and an error if the total does not fit.

    With `exact`, a sum of floats is what `math.fsum` gives, whatever the order of rows. With
    `wrapping`, a sum of integers wraps at 64 bits.
    """
    return Agg("sum", (column,), filter, exact=exact, wrapping=wrapping)


def mean(
    column: Column,
    exact: bool = False,
    *,
    weight: Column | None = None,
    filter: Filter = None,
) -> Agg:
    """The arithmetic mean; of booleans or of a condition, the share that is true.

    Of integers and decimals it is the float nearest to the true mean, and of floats `exact` divides
    the exact sum. With `weight` it is over the rows that have both, and null if the weights add up
    to 0.
    """
    if weight is None:
        return Agg("mean", (column,), filter, exact=exact)
    return Agg("weighted_mean", (column, weight), filter, exact=exact)


def mode(column: Column, *, filter: Filter = None) -> Agg:
    """The commonest value; of several, the least."""
    return Agg("mode", (column,), filter)


def histogram(column: Column, edges: Iterable[object], *, filter: Filter = None) -> Agg:
    """A list of counts: below the first edge, from each to the next, and from the last on."""
    return Agg("histogram", (column,), filter, edges=literals(edges, "`edges`"))


def min(column: Column, *, filter: Filter = None) -> Agg:
    """The least value."""
    return Agg("min", (column,), filter)


def max(column: Column, *, filter: Filter = None) -> Agg:
    """The greatest value. NaN is greater than any other float."""
    return Agg("max", (column,), filter)


def any(column: Column, *, filter: Filter = None) -> Agg:
    """Whether any value is true."""
    return Agg("any", (column,), filter)


def all(column: Column, *, filter: Filter = None) -> Agg:
    """Whether all values are true."""
    return Agg("all", (column,), filter)


def variance(column: Column, *, population: bool = False, filter: Filter = None) -> Agg:
    """The variance of a sample, or of a whole population."""
    return Agg("variance", (column,), filter, population=population)


def stddev(column: Column, *, population: bool = False, filter: Filter = None) -> Agg:
    """The standard deviation of a sample, or of a whole population."""
    return Agg("stddev", (column,), filter, population=population)


def covariance(x: Column, y: Column, *, population: bool = False, filter: Filter = None) -> Agg:
    """The covariance of a sample or a population, over the rows that have both values."""
    return Agg("covariance", (x, y), filter, population=population)


def corr(x: Column, y: Column, *, filter: Filter = None) -> Agg:
    """Pearson's correlation over the rows that have both values; null if either does not vary."""
    return Agg("corr", (x, y), filter)


def median(column: Column, *, interpolate: bool = True, filter: Filter = None) -> Agg:
    """The exact median. See `quantile`."""
    return quantile(column, 0.5, interpolate=interpolate, filter=filter)


def quantile(column: Column, q: float, *, interpolate: bool = True, filter: Filter = None) -> Agg:
    """The exact quantile at `q`, from 0 to 1, interpolated linearly.

    Without `interpolate` it is the least value with at least `q` of the values at or below it, in
    its own type, which may be any that has an order.
    """
    if isinstance(q, Iterable):
        raise ArgumentError(
            f"`q` is one number from 0 to 1, not {q!r:.80}; for several use kf.quantiles"
        )
    return Agg("quantile", (column,), filter, q=q, discrete=not interpolate)


def quantiles(
    column: Column, qs: Iterable[float], *, interpolate: bool = True, filter: Filter = None
) -> Agg:
    """A list of exact quantiles, from one copy of the values."""
    if not isinstance(qs, Iterable):
        raise ArgumentError(f"`qs` is a list of numbers, not {qs!r:.80}; for one use kf.quantile")
    return Agg("quantiles", (column,), filter, q=tuple(qs), discrete=not interpolate)


def approx_quantile(column: Column, q: float, *, filter: Filter = None) -> Agg:
    """A quantile from a small sketch, within 0.8% of the values that the exact one lies between."""
    return Agg("approx_quantile", (column,), filter, q=q)


def top(
    column: Columns,
    n: int,
    *,
    by: Column | None = None,
    order_by: OrderBy = None,
    filter: Filter = None,
) -> Agg:
    """A list of the `n` greatest values, or of those in the rows where `by` is greatest.

    Ties of `by` go by `order_by`, and then input order.
    """
    return _best("top", column, n, by, filter, order_by)


def bottom(
    column: Columns,
    n: int,
    *,
    by: Column | None = None,
    order_by: OrderBy = None,
    filter: Filter = None,
) -> Agg:
    """A list of the `n` least values, or of those in the rows where `by` is least.

    Ties of `by` go by `order_by`, and then input order.
    """
    return _best("bottom", column, n, by, filter, order_by)


def first(
    column: Columns, *, order_by: OrderBy = None, skip_nulls: bool = True, filter: Filter = None
) -> Agg:
    """The first value, by `order_by` and then in input order."""
    return _pick("first", column, filter=filter, order_by=order_by, skip_nulls=skip_nulls)


def last(
    column: Columns, *, order_by: OrderBy = None, skip_nulls: bool = True, filter: Filter = None
) -> Agg:
    """The last value, by `order_by` and then in input order."""
    return _pick("last", column, filter=filter, order_by=order_by, skip_nulls=skip_nulls)


def to_list(column: Columns, *, order_by: OrderBy = None, filter: Filter = None) -> Agg:
    """A list of all values, nulls included, by `order_by` and then in input order."""
    return _of_rows("to_list", column, filter=filter, order_by=order_terms(order_by))


def concat(
    column: Column, separator: str, *, order_by: OrderBy = None, filter: Filter = None
) -> Agg:
    """The texts joined, by `order_by` and then in input order."""
    return Agg("concat", (column,), filter, order_terms(order_by), separator=separator)


def min_by(
    column: Columns,
    by: Column,
    *,
    order_by: OrderBy = None,
    skip_nulls: bool = True,
    filter: Filter = None,
) -> Agg:
    """The value in the row where `by` is least; of several, the first."""
    return _pick("min_by", column, by, filter=filter, order_by=order_by, skip_nulls=skip_nulls)


def max_by(
    column: Columns,
    by: Column,
    *,
    order_by: OrderBy = None,
    skip_nulls: bool = True,
    filter: Filter = None,
) -> Agg:
    """The value in the row where `by` is greatest; of several, the first."""
    return _pick("max_by", column, by, filter=filter, order_by=order_by, skip_nulls=skip_nulls)


def latest(
    column: Columns,
    time: Column,
    *,
    order_by: OrderBy = None,
    skip_nulls: bool = True,
    filter: Filter = None,
) -> Agg:
    """The value in the row with the greatest event time; of several, the last."""
    return _pick("latest", column, time, filter=filter, order_by=order_by, skip_nulls=skip_nulls)


def count_distinct(column: Columns, *, filter: Filter = None) -> Agg:
    """The exact number of distinct values."""
    return _of_rows("count_distinct", column, filter=filter)


def approx_count_distinct(column: Column, *, filter: Filter = None) -> Agg:
    """The number of distinct values: exact up to 512, and then with a standard error of 0.81%."""
    return Agg("approx_count_distinct", (column,), filter)
