"""The aggregates. They only describe; the kernel checks them when a question starts.

Aggregates skip nulls and give null for a group that has nothing else, but counts give 0 and
`to_list` keeps them. Each takes `filter`, the name of a boolean column that picks its rows.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Agg:
    """One column of an answer. Make it with a function such as `sum`."""

    function: str
    columns: tuple[str, ...]
    filter: str | None = None
    order_by: tuple[tuple[str, bool], ...] = ()
    q: float | tuple[float, ...] | None = None
    n: int | None = None
    exact: bool = False
    wrapping: bool = False
    population: bool = False


@dataclass(frozen=True)
class Descending:
    """What `descending` gives."""

    column: str


OrderBy: TypeAlias = str | Descending | Sequence[str | Descending] | None


def descending(column: str) -> Descending:
    """A column for `order_by` that puts the greatest first. Nulls are last either way."""
    return Descending(column)


def order_terms(order_by: OrderBy) -> tuple[tuple[str, bool], ...]:
    """Each column, with whether it descends."""
    if order_by is None:
        return ()
    terms = (
        order_by if isinstance(order_by, Sequence) and not isinstance(order_by, str) else [order_by]
    )
    return tuple(
        (term.column, True) if isinstance(term, Descending) else (term, False) for term in terms
    )


def _ordered(function: str, columns: tuple[str, ...], filter: str | None, order_by: OrderBy) -> Agg:
    return Agg(function, columns, filter, order_terms(order_by))


def count(column: str | None = None, *, filter: str | None = None) -> Agg:
    """The number of rows, or of a column's values that are not null."""
    return Agg("count", () if column is None else (column,), filter)


def sum(
    column: str, exact: bool = False, wrapping: bool = False, *, filter: str | None = None
) -> Agg:
    """The sum. Of integers and decimals it is exact, and an error if the total does not fit.

    With `exact`, a sum of floats is what `math.fsum` gives, whatever the order of rows. With
    `wrapping`, a sum of integers wraps at 64 bits.
    """
    return Agg("sum", (column,), filter, exact=exact, wrapping=wrapping)


def mean(column: str, exact: bool = False, *, filter: str | None = None) -> Agg:
    """The arithmetic mean; of booleans, the share that is true. `exact` divides the exact sum."""
    return Agg("mean", (column,), filter, exact=exact)


def min(column: str, *, filter: str | None = None) -> Agg:
    """The least value."""
    return Agg("min", (column,), filter)


def max(column: str, *, filter: str | None = None) -> Agg:
    """The greatest value. NaN is greater than any other float."""
    return Agg("max", (column,), filter)


def any(column: str, *, filter: str | None = None) -> Agg:
    """Whether any value is true."""
    return Agg("any", (column,), filter)


def all(column: str, *, filter: str | None = None) -> Agg:
    """Whether all values are true."""
    return Agg("all", (column,), filter)


def variance(column: str, *, population: bool = False, filter: str | None = None) -> Agg:
    """The variance of a sample, or of a whole population."""
    return Agg("variance", (column,), filter, population=population)


def stddev(column: str, *, population: bool = False, filter: str | None = None) -> Agg:
    """The standard deviation of a sample, or of a whole population."""
    return Agg("stddev", (column,), filter, population=population)


def covariance(x: str, y: str, *, population: bool = False, filter: str | None = None) -> Agg:
    """The covariance of a sample or a population, over the rows that have both values."""
    return Agg("covariance", (x, y), filter, population=population)


def corr(x: str, y: str, *, filter: str | None = None) -> Agg:
    """Pearson's correlation over the rows that have both values; null if either does not vary."""
    return Agg("corr", (x, y), filter)


def median(column: str, *, filter: str | None = None) -> Agg:
    """The exact median."""
    return quantile(column, 0.5, filter=filter)


def quantile(column: str, q: float, *, filter: str | None = None) -> Agg:
    """The exact quantile at `q`, from 0 to 1, interpolated linearly."""
    return Agg("quantile", (column,), filter, q=q)


def quantiles(column: str, qs: Iterable[float], *, filter: str | None = None) -> Agg:
    """A list of exact quantiles, from one copy of the values."""
    return Agg("quantiles", (column,), filter, q=tuple(qs))


def approx_quantile(column: str, q: float, *, filter: str | None = None) -> Agg:
    """A quantile from a small sketch, within 0.8% of the values that the exact one lies between."""
    return Agg("approx_quantile", (column,), filter, q=q)


def top(column: str, n: int, *, filter: str | None = None) -> Agg:
    """A list of the `n` greatest values, greatest first."""
    return Agg("top", (column,), filter, n=n)


def bottom(column: str, n: int, *, filter: str | None = None) -> Agg:
    """A list of the `n` least values, least first."""
    return Agg("bottom", (column,), filter, n=n)


def first(column: str, *, order_by: OrderBy = None, filter: str | None = None) -> Agg:
    """The first value, by `order_by` and then in input order."""
    return _ordered("first", (column,), filter, order_by)


def last(column: str, *, order_by: OrderBy = None, filter: str | None = None) -> Agg:
    """The last value, by `order_by` and then in input order."""
    return _ordered("last", (column,), filter, order_by)


def to_list(column: str, *, order_by: OrderBy = None, filter: str | None = None) -> Agg:
    """A list of all values, nulls included, by `order_by` and then in input order."""
    return _ordered("to_list", (column,), filter, order_by)


def min_by(column: str, by: str, *, order_by: OrderBy = None, filter: str | None = None) -> Agg:
    """The value in the row where `by` is least; of several, the first."""
    return _ordered("min_by", (column, by), filter, order_by)


def max_by(column: str, by: str, *, order_by: OrderBy = None, filter: str | None = None) -> Agg:
    """The value in the row where `by` is greatest; of several, the first."""
    return _ordered("max_by", (column, by), filter, order_by)


def latest(column: str, time: str, *, order_by: OrderBy = None, filter: str | None = None) -> Agg:
    """The value in the row with the greatest event time; of several, the last."""
    return _ordered("latest", (column, time), filter, order_by)


def count_distinct(column: str, *, filter: str | None = None) -> Agg:
    """The exact number of distinct values."""
    return Agg("count_distinct", (column,), filter)


def approx_count_distinct(column: str, *, filter: str | None = None) -> Agg:
    """The number of distinct values: exact up to 512, and then with a standard error of 0.81%."""
    return Agg("approx_count_distinct", (column,), filter)
