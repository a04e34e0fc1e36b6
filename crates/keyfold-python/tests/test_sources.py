"""Input that could lose its meaning on the way to Arrow, and answers on the way back."""

import subprocess
import sys
import tomllib
from datetime import date, datetime, time
from importlib import import_module
from pathlib import Path
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import keyfold as kf
from keyfold._libraries import OLDEST

N = {"n": kf.count()}
LEVELS = "ENUM('low', 'medium', 'high')"


def counts(data, key="v"):
    answer = kf.combine_per_key(data, key, N)
    return {row[key]: row["n"] for row in answer.to_pylist()}


def of(agg, data, **options):
    return kf.combine_per_key(data, [], {"r": agg}, **options).to_pylist()[0]["r"]


def test_objects_of_polars_are_refused_in_every_form():
    frame = pl.DataFrame({"v": pl.Series([UUID(int=7) for _ in range(3)], dtype=pl.Object)})
    for data in (frame, frame.lazy(), [frame], {"v": frame["v"]}):
        with pytest.raises(kf.UnsupportedTypeError, match=r"'v'.*Object.*`map_elements`"):
            counts(data)
    for schema in (frame, frame.lazy(), frame.schema):
        with pytest.raises(kf.UnsupportedTypeError, match="Object"):
            kf.Aggregator(schema, "v", N)
    as_numbers = frame.select(pl.col("v").map_elements(lambda each: each.int, pl.Int64))
    assert counts(as_numbers) == {7: 3}


def test_an_enum_of_duckdb_keeps_its_order_across_batches_and_state():
    levels = f"['low', 'high', 'medium'][range % 3 + 1]::{LEVELS}"
    relation = duckdb.sql(f"SELECT {levels} AS v FROM range(3000)")
    assert of(kf.max("v"), relation) == "high"
    assert of(kf.count(), relation, where=kf.col("v") >= "medium") == 2000
    running = kf.Aggregator(relation, [], {"r": kf.max("v")})
    running.push([relation.filter("v <> 'high'"), relation.limit(0)])
    resumed = kf.load(running.state())
    assert resumed.snapshot().to_pylist() == [{"r": "medium"}]
    resumed.push(relation)
    assert resumed.finish().to_pylist() == [{"r": "high"}]


def test_every_collation_of_duckdb_is_refused():
    connection = duckdb.connect()
    names = [name for (name,) in connection.sql("PRAGMA collations").fetchall()]
    assert "nocase" in names
    for name in sorted({*names[::12], "nocase", "noaccent", "nfc", "nocase.noaccent"}):
        with pytest.raises(kf.UnsupportedTypeError, match=r"'v' holds text with a collation"):
            counts(connection.sql(f"SELECT 'a' COLLATE {name} AS v"))


@pytest.mark.parametrize(
    "setup",
    [
        "CREATE TABLE t (v VARCHAR COLLATE NOCASE)",
        "SET default_collation = 'nocase'; CREATE TABLE t (v VARCHAR)",
    ],
)
def test_a_collation_is_refused_with_a_way_out_that_works(setup):
    connection = duckdb.connect()
    connection.execute(f"{setup}; INSERT INTO t VALUES ('a'), ('A')")
    with pytest.raises(kf.UnsupportedTypeError, match=r'lower\(x\).*COLLATE "binary"'):
        counts(connection.table("t"))
    assert counts(connection.sql('SELECT lower(v) COLLATE "binary" AS v FROM t')) == {"a": 2}
    assert counts(connection.sql("SELECT v, 1 AS other FROM t"), "other") == {1: 2}


def test_the_look_at_a_relations_types_reads_none_of_its_rows():
    batch = pa.record_batch({"v": ["a", "a", "b"]})
    once = pa.RecordBatchReader.from_batches(batch.schema, iter([batch]))
    assert counts(duckdb.from_arrow(once)) == {"a": 2, "b": 1}


def test_columns_of_duckdb_whose_names_differ_only_in_case():
    relation = duckdb.sql("""SELECT 'x' AS v, [TIME '01:00'] AS "V", 3 AS w, 4 AS w""")
    assert of(kf.first("V"), relation) == [time(1)]
    assert counts(relation) == {"x": 1}
    with pytest.raises(kf.ColumnError, match='"w"'):
        counts(relation, "w")


def test_what_duckdb_exports_losslessly_is_a_key():
    connection = duckdb.connect(config={"arrow_lossless_conversion": True})
    for values in (
        "['12:00:00+02', '12:00:00+00', '12:00:00+02']::TIMETZ[]",
        f"['{2**128 - 1}', '1', '1']::UHUGEINT[]",
        "['01', '1', '1']::BIT[]",
    ):
        assert of(kf.count_distinct("v"), connection.sql(f"SELECT unnest({values}) AS v")) == 2


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP"])
def test_an_infinite_time_compares_and_has_no_arithmetic(kind):
    relation = duckdb.sql(f"SELECT unnest(['infinity', '2020-01-01']::{kind}[]) AS v")
    assert of(kf.count(), relation, where=kf.col("v") > date(2030, 1, 1)) == 1
    for agg in (kf.mean("v"), kf.median("v"), kf.stddev("v")):
        with pytest.raises(kf.InputError, match=r"'v' holds an infinite time.*isfinite"):
            of(agg, relation)
    assert of(kf.mean("v"), relation.filter("isfinite(v)")).year == 2020
    with pytest.raises(kf.UnsupportedTypeError, match=r"'r'.*Python cannot hold.*`to_arrow`"):
        of(kf.max("v"), relation)


@pytest.mark.parametrize("key", ["range % 2", f"['low', 'high'][range % 2 + 1]::{LEVELS}"])
def test_the_connection_of_a_relation_is_never_left_locked(key):
    connection = duckdb.connect()
    relation = connection.sql(f"SELECT {key} AS k, range AS v FROM range(3000000)")
    few = relation.limit(10)
    running = kf.Aggregator(relation, "k", N)
    running.push(few)
    running.push([few, few])
    assert [row["n"] for row in running.finish().to_pylist()] == [15, 15]

    def stop(_):
        raise kf.Error("stopped")

    narrow = pa.schema({"k": pa.table(few.limit(0))["k"].type, "v": pa.int8()})
    kept = []
    for refused in (
        lambda: kf.combine_per_key(relation, "k", {"r": kf.concat("v", ",")}),
        lambda: kf.combine_per_key(relation, "k", N, progress=stop),
        lambda: kf.Aggregator(relation, "k", {"r": kf.concat("v", ",")}),
        lambda: kf.Aggregator(keys="k", aggregates={"r": kf.concat("v", ",")}).push(relation),
        lambda: kf.Aggregator(narrow, "k", {"r": kf.sum("v")}).push(relation),
    ):
        with pytest.raises(kf.Error) as raised:
            refused()
        kept.append(raised.value)
        assert connection.sql("SELECT 1").fetchall() == [(1,)]


def test_a_query_that_fails_is_an_input_error():
    relation = duckdb.sql("SELECT error('no such day') AS v FROM range(3)")
    for failing in (relation.project("v::INT AS v"), relation.project(f"v::{LEVELS} AS v")):
        with pytest.raises(kf.InputError, match="no such day"):
            counts(failing)


def test_a_frame_of_datafusion_is_streamed():
    pytest.importorskip("datafusion")
    program = """
import datafusion, psutil, keyfold as kf
query = 'SELECT value + 1 AS "V", 1 / (value - value) AS bad FROM generate_series(1, {})'
def grown(rows):
    before, sizes = psutil.Process().memory_info().rss, []
    look = lambda _: sizes.append(psutil.Process().memory_info().rss - before)
    running = kf.Aggregator(None, [], {"n": kf.count("V")}, memory_limit="64MiB", progress=look)
    running.push(datafusion.SessionContext().sql(query.format(rows)))
    look(None)
    assert running.finish().to_pylist() == [{"n": rows}]
    return max(sizes)
grown(10)
print(grown(30_000_000) >> 20)
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert int(ended.stdout) < 96


def test_a_frame_of_datafusion_is_read_like_any_other():
    context = pytest.importorskip("datafusion").SessionContext()
    frame = context.sql("""SELECT column1 AS "a.B", 1 / column2 AS bad FROM VALUES ('x', 0)""")
    assert counts(frame, "a.B") == {"x": 1}
    assert of(kf.count(), frame.select('"a.B"')) == 1
    with pytest.raises(kf.ColumnError, match='"bad"'):
        counts(frame, "absent")
    with pytest.raises(kf.InputError, match="zero"):
        counts(frame, "bad")


@pytest.mark.parametrize("texts", [[b"a\0b", b"a\0c"], ["a\0b", "a\0c"], ["\0a", ""]])
def test_a_text_of_numpy_goes_on_past_a_nul(texts):
    array = np.array(texts)
    for column in (array, np.ma.array(array), array[::-1], pd.Series(array)):
        assert counts({"v": column}) == dict.fromkeys(texts, 1)


def test_what_numpy_calls_missing_is_null():
    times = np.ma.array(np.array([1, "NaT", 3], "M8[s]"), mask=[0, 0, 1])
    assert counts({"v": times}) == {datetime(1970, 1, 1, 0, 0, 1): 1, None: 2}
    assert counts({"v": np.ma.array([1, object()], mask=[0, 1])}) == {1: 1, None: 1}
    records = np.ma.array(np.array([(1, 2)], "i1,i1"), mask=[(0, 1)])
    assert of(kf.first("v"), {"v": records}) == {"f0": 1, "f1": None}
    if hasattr(getattr(np, "dtypes", None), "StringDType"):
        texts = np.array(["a\0b", np.nan, "a"], np.dtypes.StringDType(na_object=np.nan))
        assert counts({"v": texts}) == {"a\0b": 1, None: 1, "a": 1}


def test_sparse_integers_with_gaps_are_not_rounded():
    gaps = pd.arrays.SparseArray(np.array([2**53 + 1, 0, 2**53]), fill_value=0)
    kind = pd.SparseDtype("int64", np.nan)
    column = pd.arrays.SparseArray(gaps.sp_values, gaps.sp_index, dtype=kind)
    assert counts({"v": column}) == {2**53 + 1: 1, None: 1, 2**53: 1}


def test_a_series_of_dicts_is_checked_like_any_objects():
    assert counts(pd.Series([{"v": 1}, {"v": 1}])) == {1: 2}
    with pytest.raises(kf.InputError, match="would become"):
        counts(pd.Series([{"v": 1.5}, {"v": True}]))


def test_a_dict_holds_columns_whose_rows_pair_up():
    k, v = pd.Series(["a", "b"], [0, 1]), pd.Series([1, 2], [1, 0])
    with pytest.raises(kf.InputError, match=r"'k' and 'v' have different indexes"):
        kf.combine_per_key({"k": k, "v": v}, "k", {"r": kf.sum("v")})
    assert of(kf.max_by("k", "v"), {"k": k, "v": v.array}) == "b"
    for table in (k.to_frame(), pl.DataFrame({"a": [1]}), duckdb.sql("SELECT 1"), np.array(1)):
        with pytest.raises(kf.InputError, match="not a column"):
            counts({"v": table})


@pytest.mark.parametrize("start", ["dicts", "schema", "frame", "state"])
def test_a_field_that_is_renamed_later_is_refused(start):
    schema = pa.schema({"k": pa.int64(), "x": pa.int64()}) if start == "schema" else None
    running = kf.Aggregator(schema, "k", {"total": kf.sum("x")})
    running.push(pd.DataFrame({"k": [1], "x": [2]}) if start == "frame" else [{"k": 1, "x": 2}])
    if start == "state":
        running = kf.load(running.state())
    renamed = [{"k": 1, "amount": 5}]
    with pytest.raises(kf.InputError, match=r"lack the field 'x' and have 'amount'"):
        running.push(renamed)
    running.push([{"k": 1, "x": 1}, *renamed])
    with pytest.raises(kf.InputError, match="'amount'"):
        running.push(renamed)
    running.push([{"k": 1, "x": None, "amount": 5}])
    running.push(renamed)
    assert running.finish().to_pylist() == [{"k": 1, "total": 3}]


def test_an_unused_column_of_the_schema_may_come_alone():
    frame = pl.DataFrame({"x": [2], "note": pl.Series([1], dtype=pl.Int128)})
    for schema in (frame, frame.schema, frame.lazy(), duckdb.sql("SELECT 2 AS x, 1 AS note")):
        running = kf.Aggregator(schema, [], {"rows": kf.count(), "xs": kf.count("x")})
        running.push([{"note": 1}])
        assert running.finish().to_pylist() == [{"rows": 1, "xs": 0}]


def test_dicts_teach_no_order_to_categories_inside_a_list():
    sizes = pa.DictionaryArray.from_arrays([0, 1], ["small", "large"], ordered=True)
    table = pa.table({"v": pa.ListArray.from_arrays([0, 1], sizes)})
    running = kf.Aggregator(table, [], {"r": kf.max("v")})
    running.push(table)
    running.push([{"v": ["large"]}, {"v": ["small"]}])
    assert running.finish().to_pylist() == [{"r": ["large"]}]


def test_dicts_after_the_bins_of_pandas_are_an_input_error():
    running = kf.Aggregator(pd.DataFrame({"v": pd.cut([1], [0, 5])}), "v", N)
    with pytest.raises(kf.InputError):
        running.push([{"v": pd.Interval(0, 5)}])


def test_a_conversion_changes_no_value():
    def answer(values, kind=None):
        return kf.combine_per_key({"v": pa.array(values, kind)}, "v", {}, sorted=True)

    for convert in (
        answer([1], pa.time64("ns")).to_pylist,
        answer([[1]], pa.list_(pa.time64("ns"))).to_pylist,
        answer([1], pa.time64("ns")).to_pandas,
        answer([2**31 - 1], pa.date32()).to_pandas,
        answer([2**62], pa.timestamp("s")).to_polars,
        answer([[2**62]], pa.list_(pa.duration("s"))).to_polars,
        answer([100], pa.decimal128(3, -2)).to_polars,
    ):
        with pytest.raises(kf.UnsupportedTypeError, match=r"'v'.*`to_arrow`"):
            convert()
    assert answer([1000], pa.time64("ns")).to_pylist() == [{"v": time(0, 0, 0, 1)}]
    assert answer([1], pa.timestamp("s")).to_polars().item() == datetime(1970, 1, 1, 0, 0, 1)
    assert answer([float("nan"), None]).to_pandas()["v"].isna().tolist() == [False, True]
    bins = pd.DataFrame({"v": pd.interval_range(0, 1)})
    with_total = kf.combine_per_key(bins, kf.rollup("v"), {}, sorted=True).to_pandas()["v"]
    assert with_total[0] == pd.Interval(0, 1) and pd.isna(with_total[1])
    assert answer([0.5, None]).to_pandas()["v"].dtype == "float64"


@pytest.mark.parametrize(
    ("name", "version", "data"),
    [
        ("pyarrow", "17.0.0", pa.table({"v": [1]})),
        ("pyarrow", "9.0.0", [{"v": 1}]),
        ("polars", "1.33.1", pl.LazyFrame({"v": [1]})),
        ("polars", "0.20.31", {"v": pl.Series([1])}),
        ("polars", "1.40.1", pl.DataFrame({"v": pl.Series(["a"], dtype=pl.Enum(["a"]))})),
        ("polars", "1.42.1", pl.DataFrame({"v": [{"a": 1}]})),
        ("pandas", "1.5.3", pd.DataFrame({"v": [1]})),
        ("duckdb", "1.3.2", duckdb.sql("SELECT 1 AS v")),
        ("numpy", "1.23.5", {"v": np.array([1])}),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_library_that_is_too_old_is_named(name, version, data, monkeypatch):
    monkeypatch.setattr(import_module(name), "__version__", version)
    with pytest.raises(kf.InputError, match=rf"needs {name} [\d.]+ or later.*{version}; upgrade"):
        kf.combine_per_key(data, "v", N)


def test_the_oldest_versions_are_the_same_everywhere():
    package = Path(__file__).parents[1]
    extras = tomllib.loads((package / "pyproject.toml").read_text())["project"]
    manual = (package.parents[1] / "docs/installing.md").read_text().lower()
    ci = (package.parents[1] / ".ci/run").read_text()
    for name, version in OLDEST.items():
        assert f"{name}>={version}" in extras["optional-dependencies"][name]
        assert f"| {name} | {version} |" in manual
        assert f"{name}=={version}.0" in ci
