"""A fast, exact group-by for Arrow data.

>>> import keyfold as kf
>>> sales = [{"seller": "ann", "price": 3.5}, {"seller": "ann", "price": 2.0}]
>>> print(kf.combine_per_key(sales, keys=["seller"], aggregates={"total": kf.sum("price")}))
+--------+-------+
| seller | total |
+--------+-------+
| ann    | 5.5   |
+--------+-------+
"""

from keyfold._aggregates import (
    Agg,
    Descending,
    all,
    any,
    approx_count_distinct,
    approx_quantile,
    bottom,
    corr,
    count,
    count_distinct,
    covariance,
    descending,
    first,
    last,
    latest,
    max,
    max_by,
    mean,
    median,
    min,
    min_by,
    quantile,
    quantiles,
    stddev,
    sum,
    to_list,
    top,
    variance,
)
from keyfold._aggregator import Aggregator, combine_per_key
from keyfold._answer import Answer, Report
from keyfold._errors import (
    ArgumentError,
    ColumnError,
    Error,
    FileError,
    InputError,
    MemoryLimitError,
    StateError,
    SumOverflowError,
    UnsupportedTypeError,
)
from keyfold._windows import WindowFn, days, fixed, months, sessions, sliding, weeks, years

__all__ = [
    "Agg",
    "Aggregator",
    "Answer",
    "ArgumentError",
    "ColumnError",
    "Descending",
    "Error",
    "FileError",
    "InputError",
    "MemoryLimitError",
    "Report",
    "StateError",
    "SumOverflowError",
    "UnsupportedTypeError",
    "WindowFn",
    "all",
    "any",
    "approx_count_distinct",
    "approx_quantile",
    "bottom",
    "combine_per_key",
    "corr",
    "count",
    "count_distinct",
    "covariance",
    "days",
    "descending",
    "first",
    "fixed",
    "last",
    "latest",
    "max",
    "max_by",
    "mean",
    "median",
    "min",
    "min_by",
    "months",
    "quantile",
    "quantiles",
    "sessions",
    "sliding",
    "stddev",
    "sum",
    "to_list",
    "top",
    "variance",
    "weeks",
    "years",
]
