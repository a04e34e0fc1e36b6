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
    concat,
    corr,
    count,
    count_distinct,
    covariance,
    descending,
    first,
    histogram,
    last,
    latest,
    max,
    max_by,
    mean,
    median,
    min,
    min_by,
    mode,
    quantile,
    quantiles,
    stddev,
    sum,
    to_list,
    top,
    variance,
)
from keyfold._aggregator import Aggregator, combine_per_key, load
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
from keyfold._expressions import Col, Condition, col, when
from keyfold._native import VERSION as _VERSION
from keyfold._records import from_json, to_json
from keyfold._sets import GroupingSets, cube, grouping_sets, rollup
from keyfold._store import Store
from keyfold._windows import (
    Panes,
    WindowFn,
    days,
    fixed,
    months,
    panes,
    sessions,
    sliding,
    weeks,
    years,
)

__version__ = _VERSION
__all__ = [
    "Agg",
    "Aggregator",
    "Answer",
    "ArgumentError",
    "Col",
    "ColumnError",
    "Condition",
    "Descending",
    "Error",
    "FileError",
    "GroupingSets",
    "InputError",
    "MemoryLimitError",
    "Panes",
    "Report",
    "StateError",
    "Store",
    "SumOverflowError",
    "UnsupportedTypeError",
    "WindowFn",
    "all",
    "any",
    "approx_count_distinct",
    "approx_quantile",
    "bottom",
    "col",
    "combine_per_key",
    "concat",
    "corr",
    "count",
    "count_distinct",
    "covariance",
    "cube",
    "days",
    "descending",
    "first",
    "fixed",
    "from_json",
    "grouping_sets",
    "histogram",
    "last",
    "latest",
    "load",
    "max",
    "max_by",
    "mean",
    "median",
    "min",
    "min_by",
    "mode",
    "months",
    "panes",
    "quantile",
    "quantiles",
    "rollup",
    "sessions",
    "sliding",
    "stddev",
    "sum",
    "to_json",
    "to_list",
    "top",
    "variance",
    "weeks",
    "when",
    "years",
]
