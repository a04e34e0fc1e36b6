"""Each mistake's message says the way out, in the user's own terms."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import keyfold as kf

NOW = datetime(2020, 1, 1)
TABLE = pa.table({"k": ["a"], "x": [1], "t": [NOW], "z": [NOW.replace(tzinfo=UTC)], "l": [[1]]})
N = {"n": kf.count()}
X = kf.col("x")


def ask(aggregates=N, keys="k", data=TABLE, **options):
    return kf.combine_per_key(data, keys, aggregates, **options)


def of(aggregate):
    return ask({"r": aggregate})


def running():
    return kf.Aggregator(TABLE, "k", {"total": kf.sum("x")})


MISTAKES = [
    (lambda: ask(data=pl.Series([1])), "pass the table that holds it"),
    (lambda: ask(data=pd.Series([1])), "pass the table that holds it"),
    (lambda: ask(data=TABLE["x"]), "pass the table that holds it"),
    (lambda: ask(data="rows.parquet"), "reads no files"),
    (lambda: ask(data=None), "cannot read NoneType"),
    (lambda: ask(data=np.zeros((2, 2))), "must hold tables"),
    (lambda: ask(data=[("a", 1)]), "list of dicts"),
    (lambda: ask(data={"k": "a"}), "put one row's dict in a list"),
    (lambda: ask(data=iter([])), "declare a schema"),
    (lambda: ask(keys="K"), 'no column "K"; the input has "k"'),
    (lambda: ask(keys=None), "for one group give []"),
    (lambda: ask(keys=0), "names of columns"),
    (lambda: ask(keys=[pl.col("k")]), "names of columns"),
    (lambda: ask(keys="year(t)"), "compute a column as in"),
    (lambda: ask(keys=["k", "k"]), "two columns named"),
    (lambda: ask([kf.count()]), "must be a dict"),
    (lambda: ask({"x": "sum"}), 'such as kf.sum("x")'),
    (lambda: ask({"n": kf.count}), 'such as kf.sum("x")'),
    (lambda: ask({1: kf.count()}), "name is text"),
    (lambda: ask({"k": kf.count()}), "rename one"),
    (lambda: kf.sum(pl.col("x")), "kf.sum takes the name of a column"),
    (lambda: ask(keys=[X // 10]), "needs a name to be a key"),
    (lambda: ask(keys={"k": 1}), "from names to columns or expressions"),
    (lambda: kf.sum(["x", "y"]), "an aggregate for each"),
    (lambda: of(kf.sum("k")), "needs numbers"),
    (lambda: of(kf.sum("x", "y")), "`exact` is not valid: it must be True or False"),
    (lambda: of(kf.quantile("x", 95)), "from 0 to 1"),
    (lambda: kf.quantile("x", [0.1, 0.9]), "use kf.quantiles"),
    (lambda: kf.quantiles("x", 0.5), "use kf.quantile"),
    (lambda: of(kf.top("x", -1)), "not negative"),
    (lambda: kf.top(["k", "x"], 3), "needs `by`"),
    (lambda: of(kf.first(["x", "x"])), 'two columns named "x"'),
    (lambda: kf.first([]), "at least one column"),
    (lambda: of(kf.concat("x", ",")), "needs text; cast it"),
    (lambda: kf.histogram("x", 10), "`edges` must be a list"),
    (lambda: of(kf.histogram("x", [2, 1])), "edges must rise"),
    (lambda: of(kf.histogram("t", [1])), "give each as a date"),
    (lambda: of(kf.count(filter="x > 1")), 'write a condition as kf.col("x") > 1'),
    (lambda: of(kf.count(filter="x")), "compare it with a value"),
    (lambda: kf.count(filter=pl.col("x") > 1), "not polars's Expr"),
    (lambda: ask(where="x > 1"), 'write a condition as kf.col("x") > 1'),
    (lambda: ask(where=pc.field("x") > 1), '`where` takes a condition such as kf.col("x") > 1'),
    (lambda: ask(where=lambda row: True), "`where` takes a condition"),
    (lambda: ask(where=kf.col("n") > 1), 'no column "n"; the input has'),
    (lambda: ask(having=X > 1), 'no column "x"; the answer has "k", "n"'),
    (lambda: ask(where=X > "1"), "compare it with a number"),
    (lambda: ask(where=kf.col("t") > "2020-01-01"), "compare it with a date"),
    (lambda: ask(where=kf.col("z") > NOW), "compare it with a time with a zone"),
    (lambda: ask(where=kf.col("k") == X), 'column "x" holds a number; compare it with text'),
    (lambda: ask(where=kf.col("l") == 1), "only ask whether such a value is null"),
    (lambda: X > 1 and X < 3, "write `&`"),
    (lambda: 1 < X < 3, "each comparison in brackets"),
    (lambda: X > 1 & X < 3, "each comparison in brackets"),
    (lambda: kf.col("x") == list(range(2)), "use `is_in`"),
    (lambda: X.is_in("abc"), "must be a list of values"),
    (lambda: of(kf.median("k")), "`interpolate=False`"),
    (lambda: kf.count(X > 1), "kf.count(filter="),
    (lambda: kf.top("x", 1, by=["k", "t"]), "kf.top takes"),
    (lambda: kf.count() > 1, "name the aggregate"),
    (lambda: ask(where=kf.col("n") > 1), "`having` picks groups"),
    (lambda: ask(having=X > 1), "`where` picks rows"),
    (lambda: kf.fixed("t", "-15m"), "not negative"),
    (lambda: ask(data={"k": [2**64 - 1]}), "a wider type"),
    (lambda: ask(data=pl.LazyFrame({"k": ["a"]}).cast(pl.Int8)), "Polars could not"),
    (lambda: ask(data={"k": pa.array([1], pa.decimal256(50))}).to_polars(), "`to_arrow`"),
    (lambda: (X > 1) * 2, "kf.when(condition, 1, 0)"),
    (lambda: of(kf.sum(X * (X > 1))), "make a number of it with `when`"),
    (lambda: of(kf.sum(kf.col("k") + 1)), 'column "k" has type Utf8, but text + Int64'),
    (lambda: of(kf.max(kf.col("t") - kf.col("z"))), "has no meaning"),
    (lambda: of(kf.max(X.year())), "`year` needs a date or a timestamp"),
    (lambda: of(kf.max(X.fill_null("none"))), "the other choice"),
    (lambda: ask({"s": kf.sum("x"), "r": kf.col("s") / 2}), 'as in kf.sum("x") / 2'),
    (lambda: ask(keys={"b": X // 10}, where=kf.col("b") == 0), "write its expression again"),
    (lambda: kf.sum("x") / X, "put the column inside an aggregate"),
    (lambda: kf.fixed("t", 60), 'text such as "90s"'),
    (lambda: kf.fixed("t", "1M"), "use kf.months"),
    (lambda: ask(window=kf.fixed("t", -timedelta(1))), "not negative"),
    (lambda: ask(window="1h"), "such as kf.fixed"),
    (lambda: ask(window=kf.days("x")), "timestamp"),
    (lambda: ask(window=kf.days("t", time_zone="Oslo")), "Oslo"),
    (lambda: ask(order_by="x"), "the answer has"),
    (lambda: ask(order_by=[("n", "desc")]), "kf.descending"),
    (lambda: ask(limit=2.5), "a whole number"),
    (lambda: ask(memory_limit="lots"), '"512MiB"'),
    (lambda: kf.Aggregator("k", N), "write Aggregator(keys="),
    (lambda: kf.Aggregator({"k": pa.string()}, "k", N), "pa.schema("),
    (lambda: kf.Aggregator(keys="k", aggregates=N).finish(), "push some, or declare a schema"),
    (lambda: running().push(TABLE.select(["k", "t"])), 'lacks column "x"'),
    (lambda: running().push({"k": [1], "x": [1]}), "cast it, or declare"),
    (lambda: running().merge("saved.kf"), "use `merge_file`"),
    (lambda: running().merge(running()), "bytes that `state()` gives"),
    (lambda: running().merge_file(running().state()), "use `state()` and `merge`"),
]


@pytest.mark.parametrize(("mistake", "way_out"), MISTAKES)
def test_the_message_says_the_way_out(mistake, way_out):
    with pytest.raises(kf.Error) as raised:
        mistake()
    assert way_out in str(raised.value)
