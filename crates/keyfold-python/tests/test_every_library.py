"""Every type of DuckDB, Polars, pandas and NumPy, against the answers of its own library.

Rows have a value "v", another "w" and a number "i". Groups and picked rows are compared by their
numbers, and `min` and `max` by going back into the library.
"""

import operator
import random
import re
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import DUCKDB, EVERYTHING, NUMPY, PANDAS, POLARS

import keyfold as kf

V = kf.col("v")
ROWS = {"rows": kf.to_list("i")}
SAMPLES = {"DuckDB": DUCKDB, "Polars": POLARS, "pandas": PANDAS, "NumPy": NUMPY}


class NoAnswerError(Exception):
    """The library has no such type, or cannot do this with it."""


def picks(count, seed):
    """Two shuffles of the places of some values, each of which comes twice."""
    rng = random.Random(seed)
    return [rng.sample([*range(count)] * 2, 2 * count) for _ in "vw"]


class DuckDB:
    cannot = (duckdb.NotImplementedException, duckdb.BinderException)
    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})

    def __init__(self, sample):
        values = [*sample.values, "NULL"]
        pairs = enumerate(zip(*picks(len(values), sample.name), strict=True))
        rows = ", ".join(f"({i}, {values[v]}, {values[w]})" for i, (v, w) in pairs)
        self.literal = values[len(sample.values) // 2]
        try:
            self.data = self.connection.sql(f"FROM (VALUES {rows}) t(i, v, w)")
        except duckdb.CatalogException as error:
            raise NoAnswerError from error

    def one(self, sql):
        return self.data.aggregate(sql).fetchall()[0][0]

    def forms(self):
        return [self.data]

    def pivot(self):
        value = self.connection.sql(f"SELECT {self.literal}")
        # DuckDB itself needs pytz for a time with a zone.
        if pa.types.is_timestamp((exported := pa.table(value)).schema.types[0]):
            return exported[0][0].as_py()
        return value.fetchall()[0][0]

    def groups(self):
        return [rows for (rows,) in self.data.aggregate("list(i)", "v").fetchall()]

    def sorted_rows(self):
        return [i for (i,) in self.data.order("v NULLS LAST, i").project("i").fetchall()]

    def count_distinct(self):
        return self.one("count(DISTINCT v)")

    def picked(self, check):
        tests = {"equal": f"v = {self.literal}", "at_least": f"v >= {self.literal}"}
        test = (tests | {"below_other": "v < w", "is_null": "v IS NULL"})[check]
        return self.one(f"list(i) FILTER ({test})") or []

    def is_extreme(self, function, answer):
        theirs, table = self.one(f"{function}(v)::VARCHAR"), answer.to_arrow()
        # DuckDB cannot read back all of the decimals that it exports for a HUGEINT.
        if pa.types.is_decimal(table["r"].type):
            return str(table["r"][0].as_py()) == theirs
        kind = self.data.types[1]
        ours = duckdb.ColumnExpression("r")
        if kind.id in ("tuple", "struct"):
            # Arrow has given names to the members of a tuple.
            ours = ours.cast(kind)
        text = self.connection.from_arrow(table).select(ours).project("#1::VARCHAR")
        return text.fetchall() == [(theirs,)]


class Polars:
    cannot = (pl.exceptions.PolarsError, pl.exceptions.PanicException, NotImplementedError)

    def __init__(self, sample):
        try:
            self.values = sample.values()
        except AttributeError as error:
            raise NoAnswerError from error
        v, w = (self.values.gather(each) for each in picks(len(self.values), sample.name))
        self.data = pl.DataFrame({"i": range(len(v)), "v": v, "w": w})

    def forms(self):
        sliced = pl.concat([self.data.tail(3), self.data], rechunk=True).slice(
            min(3, len(self.data))
        )
        return [self.data, self.data.lazy(), self.data.to_dict(), sliced, sliced.to_dict()]

    def pivot(self):
        return self.values.to_list()[(len(self.values) - 1) // 2]

    def groups(self):
        return self.data.group_by("v").agg("i")["i"].to_list()

    def sorted_rows(self):
        # With `nulls_last`, Polars would also move the nulls inside a value.
        return self.data.sort(pl.col("v").is_null(), "v", "i")["i"].to_list()

    def count_distinct(self):
        return self.data["v"].drop_nulls().n_unique()

    def picked(self, check):
        v, pivot = pl.col("v"), pl.lit(self.values.slice((len(self.values) - 1) // 2, 1)).first()
        tests = {"equal": v == pivot, "at_least": v >= pivot, "below_other": v < pl.col("w")}
        return self.data.filter(tests.get(check, v.is_null()))["i"].to_list()

    def is_extreme(self, function, answer):
        v = self.data["v"]
        if v.dtype.is_nested():
            theirs = v.drop_nulls().sort(descending=function == "max").head(1)
        else:
            theirs = self.data.select(getattr(pl.col("v"), function)())["v"]
        ours = answer.to_polars()["r"]
        return ours.dtype == theirs.dtype and ours.equals(theirs)


class Pandas:
    cannot = (TypeError, NotImplementedError)

    def __init__(self, sample):
        self.values = sample.values()
        v, w = (self.values.take(each).array for each in picks(len(self.values), sample.name))
        kind = self.values.dtype
        self.data = pd.DataFrame({"v": pd.Series(v, dtype=kind), "w": pd.Series(w, dtype=kind)})
        self.data["i"] = range(len(v))

    def forms(self):
        series = dict(self.data.items())
        arrays = {name: column.array for name, column in series.items()}
        return [self.data, series, arrays, self.data.set_index("v")]

    def pivot(self):
        present = self.values.dropna()
        return present.iloc[len(present) // 2]

    def groups(self):
        numbers = self.data.groupby("v", dropna=False, observed=True, sort=False).ngroup()
        return [np.flatnonzero(numbers == number).tolist() for number in set(numbers)]

    def sorted_rows(self):
        return self.data.sort_values("v", kind="stable")["i"].tolist()

    def count_distinct(self):
        return self.data["v"].nunique()

    def picked(self, check):
        if check == "is_null":
            return np.flatnonzero(self.data["v"].isna()).tolist()
        rows = self.data.dropna(subset=["v", "w"] if check == "below_other" else "v")
        if check == "below_other":
            holds = rows["v"] < rows["w"]
        else:
            holds = rows["v"] == self.pivot() if check == "equal" else rows["v"] >= self.pivot()
        return rows["i"][np.asarray(holds, bool)].tolist()

    def is_extreme(self, function, answer):
        theirs, ours = getattr(self.data["v"].dropna(), function)(), answer.to_pandas()["r"][0]
        return (tuple(ours) if isinstance(theirs, tuple) else ours) == theirs


class NumPy:
    cannot = (TypeError,)

    def __init__(self, sample):
        try:
            self.values = sample.values()
        except TypeError as error:
            raise NoAnswerError from error
        self.v, self.w = (self.values[each] for each in picks(len(self.values), sample.name))
        self.data = {"i": np.arange(len(self.v)), "v": self.v, "w": self.w}
        self.is_masked = np.ma.getmaskarray(self.v) if np.ma.isMA(self.v) else self.data["i"] < 0
        self.present, self.rows = (
            np.asarray(self.v)[~self.is_masked],
            self.data["i"][~self.is_masked],
        )

    def forms(self):
        strided = {name: column.repeat(2, axis=0)[::2] for name, column in self.data.items()}
        return [self.data, strided]

    def pivot(self):
        return self.values[(len(self.values) - 1) // 2]

    def groups(self):
        _, numbers = np.unique(self.present, return_inverse=True)
        found = [self.rows[numbers == number].tolist() for number in set(numbers)]
        return [rows for rows in [*found, np.flatnonzero(self.is_masked).tolist()] if rows]

    def sorted_rows(self):
        return [*self.rows[self.present.argsort(kind="stable")], *np.flatnonzero(self.is_masked)]

    def count_distinct(self):
        distinct = np.unique(self.present)
        return int((~np.isnat(distinct)).sum()) if distinct.dtype.kind in "mM" else len(distinct)

    def picked(self, check):
        if check == "is_null":
            is_nat = self.v.dtype.kind in "mM" and np.isnat(np.asarray(self.v))
            return np.flatnonzero(self.is_masked | is_nat).tolist()
        if check == "below_other":
            holds = self.v < self.w
        else:
            holds = self.v == self.pivot() if check == "equal" else self.v >= self.pivot()
        return np.flatnonzero(np.ma.filled(holds, False)).tolist()

    def is_extreme(self, function, answer):
        if self.present.dtype.kind in "mM":
            ours = answer.to_arrow()["r"].to_numpy()[0]
            return ours == getattr(self.present, function)()
        if self.present.dtype.kind in "SUVT":
            theirs = np.sort(self.present)[0 if function == "min" else -1]
        else:
            theirs = getattr(self.present, function)()
        ours = answer.to_pylist()[0]["r"]
        ours = tuple(ours.values()) if isinstance(ours, dict) else ours
        theirs = theirs.item() if isinstance(theirs, np.generic) else theirs
        return ours == theirs or (ours != ours and theirs != theirs)


LIBRARIES = {"DuckDB": DuckDB, "Polars": Polars, "pandas": Pandas, "NumPy": NumPy}


def groups_of(answer):
    return [row["rows"] for row in answer.to_arrow().select(["rows"]).to_pylist()]


def as_sets(groups):
    return {frozenset(rows) for rows in groups}


def our_answer(check, library):
    data = library.data
    if check == "key":
        return as_sets(groups_of(kf.combine_per_key(data, "v", ROWS)))
    if check == "sorted":
        answer = kf.combine_per_key(data, "v", ROWS, sorted=True)
        return [row for rows in groups_of(answer) for row in rows]
    if check in ("min", "max", "count_distinct"):
        return kf.combine_per_key(data, [], {"r": getattr(kf, check)("v")})
    if check in ("equal", "at_least"):
        # A type that cannot be read may have no Python value either.
        if library.is_unreadable:
            kf.combine_per_key(data, "v", {})
        where = (operator.eq if check == "equal" else operator.ge)(V, library.pivot())
    else:
        where = V.is_null() if check == "is_null" else kf.col("w") > V
    return sorted(kf.combine_per_key(data, "i", {}, where=where).to_arrow()["i"].to_pylist())


def agrees(check, library, ours):
    if check == "key":
        return ours == as_sets(library.groups())
    if check == "sorted":
        return ours == library.sorted_rows()
    if check == "count_distinct":
        return ours.to_pylist() == [{"r": library.count_distinct()}]
    if check in ("min", "max"):
        return library.is_extreme(check, ours)
    return ours == sorted(library.picked(check))


def opened(name, sample):
    version = import_module(name.lower()).__version__
    if tuple(map(int, version.split(".")[:2])) < sample.since:
        pytest.skip(f"{name} {version} is too old for this sample")
    try:
        return LIBRARIES[name](sample)
    except NoAnswerError:
        pytest.skip(f"this {name} has no such type")


def compare(library, sample, checks=EVERYTHING):
    refused, different, compared = set(), set(), set()
    library.is_unreadable = sample.refused == EVERYTHING
    for check in sorted(checks):
        try:
            ours = our_answer(check, library)
        except kf.Error as error:
            assert re.search("""["'][vw]["']|cannot be compared with""", str(error)), error
            assert ";" in str(error), f"no way out in: {error}"
            refused.add(check)
            continue
        with suppress(*library.cannot):
            if not agrees(check, library, ours):
                different.add(check)
            compared.add(check)
    assert refused == sample.refused & checks
    assert different <= set(sample.differs[1:])
    assert bool(different) == bool(sample.differs), "the manual lists a difference that is gone"
    assert "key" in compared or "key" in refused


EVERY_SAMPLE = pytest.mark.parametrize(
    ("name", "sample"),
    [
        pytest.param(name, sample, id=f"{name} {sample.name}")
        for name, samples in SAMPLES.items()
        for sample in samples
    ],
)


@EVERY_SAMPLE
def test_a_type_agrees_with_its_library_or_is_refused(name, sample):
    compare(opened(name, sample), sample)


@EVERY_SAMPLE
def test_every_form_of_a_type_is_read_alike(name, sample):
    library = opened(name, sample)

    def pushed(form):
        if sample.name.lower() == "null":
            return as_sets(groups_of(kf.combine_per_key(form, "v", ROWS)))
        running = kf.Aggregator(None if isinstance(form, dict) else form, "v", ROWS)
        running.push(form)
        return as_sets(groups_of(running.finish()))

    if "key" in sample.refused:
        for form in library.forms():
            with pytest.raises(kf.Error, match=r"""["']v["']"""):
                pushed(form)
    else:
        wanted = our_answer("key", library)
        assert all(pushed(form) == wanted for form in library.forms())


@pytest.mark.parametrize(
    "sample", [each for each in DUCKDB if each.name != "NULL"], ids=lambda sample: sample.name
)
def test_a_type_of_duckdb_means_the_same_inside_another(sample):
    for around, checks in (("{'it''s': [%s]}", {"key", "sorted"}), ("MAP {1: %s}", {"key"})):
        nested = replace(sample, values=[around % value for value in sample.values])
        compare(opened("DuckDB", nested), nested, checks)


def test_the_manual_lists_exactly_the_differences():
    manual = (Path(__file__).parents[3] / "docs/python.md").read_text()
    section = manual.split("### Where an answer differs from the library's\n")[1].split("\n#")[0]
    listed = re.findall(r"^\| ([^|]+) \|", section, re.MULTILINE)[1:]
    found = {each.differs[0] for samples in SAMPLES.values() for each in samples if each.differs}
    assert sorted(listed) == sorted(found)


def descendants(kind):
    return {each for child in kind.__subclasses__() for each in (child, *descendants(child))}


def sampled(name):
    for sample in SAMPLES[name]:
        with suppress(NoAnswerError):
            yield LIBRARIES[name](sample)


def test_every_type_of_duckdb_is_sampled():
    kinds = DuckDB.connection.sql("SELECT DISTINCT logical_type FROM duckdb_types()").fetchall()
    found = {library.data.types[1].id for library in sampled("DuckDB")}
    # An older DuckDB gives no column the type NULL.
    assert {kind.lower() for (kind,) in kinds} - found <= {"null"}


def test_every_type_of_polars_is_sampled():
    # No column is of the type Unknown, and BaseExtension is only for deriving from.
    kinds = {getattr(pl, kind.__name__, None) for kind in descendants(pl.DataType)}
    kinds -= {None, pl.Unknown, getattr(pl, "BaseExtension", None)}
    assert kinds - {library.values.dtype.base_type() for library in sampled("Polars")} == set()


def test_every_type_of_pandas_is_sampled():
    kinds = {getattr(pd, name) for name in dir(pd) if name.endswith("Dtype")}
    assert kinds - {type(library.values.dtype) for library in sampled("pandas")} == set()


def test_every_type_of_numpy_is_sampled():
    kinds = {type(np.dtype(code)) for code in np.typecodes["All"]}
    if hasattr(np, "dtypes"):
        kinds |= {getattr(np.dtypes, name) for name in np.dtypes.__all__}
    assert kinds - {type(library.values.dtype) for library in sampled("NumPy")} == set()
