"""Random tables, every aggregate, and a comparison that allows for rounding."""

import math
from decimal import Decimal

import numpy as np
import pyarrow as pa

import keyfold as kf

KEYS = ["small", "wide", "word", "url", "flag", "day", "money", "pair"]
ORDER = [kf.descending("small"), "row"]

# Each beside the same in DuckDB's SQL.
AGGREGATES = {
    "rows": (kf.count(), "count(*)"),
    "flagged": (kf.count("x", filter="flag"), "count(x) FILTER (flag)"),
    "sum": (kf.sum("small"), "sum(small)"),
    "sum_money": (kf.sum("money"), "sum(money)"),
    "wrapped": (kf.sum("row", wrapping=True), "sum(row)"),
    "exact": (kf.sum("x", exact=True), "fsum(x)"),
    "mean": (kf.mean("x"), "avg(x)"),
    "share": (kf.mean("flag"), "avg(flag::INT)"),
    "min": (kf.min("url"), "min(url)"),
    "max": (kf.max("day"), "max(day)"),
    "any": (kf.any("flag"), "bool_or(flag)"),
    "all": (kf.all("flag"), "bool_and(flag)"),
    "variance": (kf.variance("x"), "var_samp(x)"),
    "stddev": (kf.stddev("small", population=True), "stddev_pop(small)"),
    "covariance": (kf.covariance("x", "row"), "covar_samp(x, row)"),
    "corr": (kf.corr("x", "row"), "nullif(corr(x, row), 'NaN')"),
    "median": (kf.median("small"), "median(small)"),
    "quantile": (kf.quantile("x", 0.9), "quantile_cont(x, 0.9)"),
    "quantiles": (kf.quantiles("x", [0.1, 1]), "quantile_cont(x, [0.1, 1])"),
    "approx_quantile": (kf.approx_quantile("small", 0.3), "quantile_cont(small, 0.3)"),
    "top": (kf.top("x", 3), "max(x, 3)"),
    "bottom": (kf.bottom("word", 2), "min(word, 2)"),
    "first": (kf.first("word", order_by="row"), "any_value(word ORDER BY row)"),
    "last": (kf.last("x", order_by=ORDER), "last(x ORDER BY small DESC, row) FILTER (x NOTNULL)"),
    "list": (kf.to_list("word", order_by=ORDER), "list(word ORDER BY small DESC, row)"),
    "min_by": (kf.min_by("word", "x"), "arg_min(word, x)"),
    "max_by": (kf.max_by("row", "x"), "arg_max(row, x)"),
    "latest": (kf.latest("row", "time", order_by="row"), "last(row ORDER BY time, row)"),
    "distinct": (kf.count_distinct("wide"), "count(DISTINCT wide)"),
    "approx_distinct": (kf.approx_count_distinct("small"), "count(DISTINCT small)"),
}


def random_table(rng, rows):
    def holed(values, kind=None):
        return pa.array(values, kind, mask=rng.random(rows) < rng.choice([0, 0.2]))

    def picks(most):
        return rng.integers(0, rng.choice([2, most // 10, most]), rows)

    return pa.table(
        {
            "row": np.arange(rows),
            "small": holed(picks(200) - 50, pa.int16()),
            "wide": holed(picks(50_000) * 0x2545F4914F6CDD1D),
            "word": holed([f"w{n}" for n in picks(3000)]),
            "url": holed([f"https://example.org/a/rather/long/path/{n}" for n in picks(50_000)]),
            "flag": holed(rng.random(rows) < 0.7),
            "day": holed(picks(40).astype(np.int32), pa.date32()),
            "money": holed([Decimal(int(n)) / 100 for n in picks(500)], pa.decimal128(9, 2)),
            "pair": pa.StructArray.from_arrays([holed(picks(30)), holed(picks(20))], ["a", "b"]),
            "x": holed(rng.normal(5, 100, rows)),
            "time": pa.array(rng.integers(0, 90 * 86_400, rows) * 10**6, pa.timestamp("us", "UTC")),
        }
    )


def close(ours, theirs):
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(close, ours, theirs))
    if isinstance(ours, float) and theirs is not None:
        return math.isclose(ours, theirs, rel_tol=1e-7, abs_tol=1e-7)
    return ours == theirs


def assert_same(ours, theirs):
    assert ours.column_names == theirs.column_names
    for name in ours.column_names:
        assert close(ours[name].to_pylist(), theirs[name].to_pylist()), name
