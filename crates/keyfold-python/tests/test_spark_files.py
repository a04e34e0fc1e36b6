"""Files and calendar windows, against Spark's own answers.

It keeps to calls that every supported version has, and `KEYFOLD_TEST_CONNECT=1` runs it on Connect.
"""

import os
import shutil
import sys
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import keyfold as kf

if not shutil.which("java"):
    pytest.skip("Spark needs Java, which is not installed", allow_module_level=True)

import pyspark
from pyspark.sql import SparkSession
from pyspark.sql import functions as f

from keyfold import _spark_scan
from keyfold.spark import combine_files_per_key, combine_per_key

ROWS = {"rows": kf.count()}
since_spark_4 = pytest.mark.skipif(pyspark.__version__ < "4", reason="the type came with Spark 4")


@pytest.fixture(scope="module")
def spark():
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = {
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "1",
        # Each query has a few rows, so planning is most of its time.
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
        "spark.sql.parquet.int96RebaseModeInWrite": "CORRECTED",
    }
    builder = SparkSession.builder.config(map=settings)
    start = builder.remote if "KEYFOLD_TEST_CONNECT" in os.environ else builder.master
    session = start("local[2]").getOrCreate()
    yield session
    session.stop()


@contextmanager
def setting(spark, name, value):
    before = spark.conf.get(f"spark.sql.{name}")
    spark.conf.set(f"spark.sql.{name}", value)
    try:
        yield
    finally:
        spark.conf.set(f"spark.sql.{name}", before)


def write(path, marks=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns, metadata=marks), path)


def shown(frame):
    """Spark prints the values, so that none passes through Python's types."""
    rows = frame.select([frame[n].cast("string") for n in range(len(frame.columns))]).collect()
    return frame.dtypes, sorted(map(tuple, rows), key=repr)


@pytest.fixture
def agreed(spark, caplog):
    """Counts rows by `keys`, which are by default all columns, and checks who read the files."""

    def check(*paths, keys=None, by_spark=False):
        caplog.clear()
        table = spark.read.parquet(*map(str, paths))
        keys = table.columns if keys is None else keys
        found = shown(combine_files_per_key(spark, paths, keys, ROWS, partitions=1))
        assert found == shown(table.groupBy(*keys).agg(f.count("*").alias("rows")))
        assert ("through Spark" in caplog.text) == by_spark, caplog.text
        return found[1]

    return check


def test_a_streaming_sink_has_only_its_committed_files(spark, agreed, tmp_path):
    write(tmp_path / "in/a.parquet", v=range(10))
    sink, stream = tmp_path / "sink", spark.readStream.schema("v long").parquet(f"{tmp_path}/in")
    writer = stream.writeStream.option("checkpointLocation", f"{tmp_path}/checkpoint")
    writer.trigger(availableNow=True).start(str(sink)).awaitTermination()
    write(sink / "uncommitted.parquet", v=range(10))
    assert agreed(sink, keys=[]) == [("10",)]
    for paths in ([sink, tmp_path / "in"], sink / "*.parquet"):
        with pytest.raises(kf.InputError, match="streaming sink"):
            combine_files_per_key(spark, paths, [], ROWS)


def test_partition_columns_have_sparks_types_and_values(spark, agreed, tmp_path):
    null = "__HIVE_DEFAULT_PARTITION__"
    folders = {
        "id": ["999", "3000000000", null],
        "_day": ["2024-01-02", "1500-01-01", null],
        "big": ["1" * 25, "2", "-3"],
        "at": ["2024-11-03 01%3A30%3A00", "2024-03-10 02%3A30%3A00", null],
        "text": ["a%2Fb%3D%25", "é 中+", "x%2520y"],
        "ratio": ["0.10", "1e3", "2"],
        "none": [null] * 3,
        "stored": ["1", "2", "3"],
    }
    root = tmp_path / "a b%20é"
    for n in range(3):
        folder = root.joinpath(*(f"{name}={values[n]}" for name, values in folders.items()))
        write(folder / "part 1%.parquet", v=[n], stored=["ignored"])
    write(root / "stray.parquet", v=[9], stored=["ignored"])
    assert len(agreed(root)) == 3
    greatest = combine_files_per_key(spark, root.as_uri(), [], {"id": kf.max("id")})
    assert greatest.collect()[0].id == 3_000_000_000


def test_a_partition_column_that_is_stored_in_another_case(agreed, tmp_path):
    write(tmp_path / "Year=1/a.parquet", v=[1], year=pa.array([2], pa.int32()))
    assert len(agreed(tmp_path, by_spark=True)) == 1


def test_partition_columns_named_as_those_of_sparks_listing(agreed, tmp_path):
    write(tmp_path / "length=7/path=x/a.parquet", v=[1], content=["c"])
    assert agreed(tmp_path, by_spark=True) == [("1", "c", "7", "x", "1")]
    assert agreed(tmp_path, keys=["content"]) == [("c", "1")]


def test_folders_of_other_writers(spark, agreed, tmp_path):
    table = pa.table(
        {
            "year": [2023, 2024, None],
            "u8": pa.array([255, 0, None], pa.uint8()),
            "u64": pa.array([2**64 - 1, 0, None], pa.uint64()),
            "kind": pa.array(["b", "a", None]).dictionary_encode(),
            "price": [Decimal("1.50"), Decimal("-0.01"), None],
            "day": [date(2024, 1, 2), date(1600, 1, 1), None],
            "local": pa.array([1, -1, None], pa.timestamp("ms")),
            "instant": pa.array([1, -1, None], pa.timestamp("us", "Asia/Tokyo")),
            "nested": [{"a": [1, None], "b": "x"}, {"a": None, "b": None}, None],
        }
    )
    pl.from_arrow(table).write_parquet(tmp_path / "polars", partition_by="year")
    pq.write_to_dataset(table, tmp_path / "pyarrow", ["year"])
    duckdb.from_arrow(table).write_parquet(f"{tmp_path}/duckdb", partition_by=["year"])
    spark.read.parquet(f"{tmp_path}/pyarrow").write.partitionBy("year").parquet(f"{tmp_path}/spark")
    with setting(spark, "parquet.writeLegacyFormat", "true"):
        spark.read.parquet(f"{tmp_path}/spark").write.parquet(f"{tmp_path}/hive")
    for writer in ("polars", "pyarrow", "duckdb", "spark", "hive"):
        assert len(agreed(tmp_path / writer)) == 3


def test_a_type_that_pyarrow_lacks_goes_to_spark(agreed, tmp_path):
    pl.DataFrame({"k": [1], "wide": pl.Series([1], dtype=pl.Int128)}).write_parquet(tmp_path / "a")
    assert agreed(tmp_path, keys=["k"], by_spark=True) == [("1", "1")]


def test_globs_overlaps_and_files_without_rows(agreed, tmp_path):
    write(tmp_path / "a.parquet", v=[1])
    write(tmp_path / "b.parquet", v=[2])
    write(tmp_path / "c.parquet", v=pa.array([], pa.int64()))
    write(tmp_path / "below/e.parquet", v=[3])
    write(tmp_path / "_hidden.parquet", v=[4])
    (tmp_path / "d.parquet").touch()
    assert agreed(tmp_path) == [("1", "1"), ("2", "1")]
    assert agreed(tmp_path / "[bcd].parquet", tmp_path / "bel*") == [("2", "1"), ("3", "1")]
    shutil.copy(tmp_path / "a.parquet", tmp_path / "_common_metadata")
    assert agreed(tmp_path, tmp_path / "a.parquet") == [("1", "2"), ("2", "1")]


def test_columns_that_differ_between_files(spark, agreed, tmp_path):
    write(tmp_path / "a.parquet", k=[1], new=["x"], name=["p"], s=[{"x": 1}])
    write(tmp_path / "b.parquet", k=[2], NAME=["q"], s=[{"y": 2}])
    assert agreed(tmp_path, keys=["new"]) == [("x", "1"), (None, "1")]
    assert agreed(tmp_path, keys=["name"], by_spark=True) == [("p", "1"), ("q", "1")]
    write(tmp_path / "b.parquet", k=[2], late=[0.5], s=[{"y": 2, "x": 3}])
    with pytest.raises(kf.ColumnError, match="mergeSchema"):
        combine_files_per_key(spark, tmp_path, "late", ROWS)
    with setting(spark, "parquet.mergeSchema", "true"):
        assert agreed(tmp_path, keys=["late"]) == [("0.5", "1"), (None, "1")]
        assert len(agreed(tmp_path, keys=["s"], by_spark=True)) == 2
    write(tmp_path / "b.parquet", k=["2"])
    with pytest.raises(kf.InputError, match=r"'k' is stored as string.*b\.parquet"):
        combine_files_per_key(spark, tmp_path, "k", ROWS)


@pytest.mark.parametrize("mode", ["LEGACY", "CORRECTED"])
def test_either_calendar_of_sparks_writer(spark, agreed, tmp_path, mode):
    early = "DATE'1500-01-01' day, TIMESTAMP'1500-01-01 00:00:00' t"
    with (
        setting(spark, "parquet.datetimeRebaseModeInWrite", mode),
        setting(spark, "parquet.int96RebaseModeInWrite", mode),
    ):
        spark.sql(f"SELECT *, array(t) ts FROM (SELECT {early})").write.parquet(f"{tmp_path}/t")
    assert agreed(tmp_path / "t", keys=["day"], by_spark=mode == "LEGACY") == [("1500-01-01", "1")]
    found = agreed(tmp_path / "t", keys=["t", "ts"], by_spark=mode == "LEGACY")
    assert found[0][0] == "1500-01-01 00:00:00"


def test_the_calendar_of_other_writers(spark, agreed, tmp_path):
    days = [[date(1500, 1, 10)]]
    write(tmp_path / "old", {"org.apache.spark.version": "2.4.8"}, days=days)
    write(tmp_path / "unmarked", days=days)
    assert agreed(tmp_path / "old", by_spark=True) == [("[1500-01-01]", "1")]
    with setting(spark, "parquet.datetimeRebaseModeInRead", "LEGACY"):
        assert agreed(tmp_path / "unmarked", by_spark=True) == [("[1500-01-01]", "1")]
    with (
        setting(spark, "parquet.datetimeRebaseModeInRead", "EXCEPTION"),
        pytest.raises(Exception, match=r"InputError.*its calendar matters"),
    ):
        combine_files_per_key(spark, tmp_path / "unmarked", "days", ROWS).collect()


def test_intervals(spark, agreed, tmp_path):
    frame = spark.sql("SELECT INTERVAL '1 02' DAY TO HOUR span, INTERVAL '1-2' YEAR TO MONTH age")
    frame.write.parquet(f"{tmp_path}/t")
    longest = combine_files_per_key(spark, tmp_path / "t", [], {"span": kf.max("span")})
    assert longest.collect()[0].span == timedelta(hours=26)
    with pytest.raises(kf.UnsupportedTypeError, match="'age'"):
        combine_files_per_key(spark, tmp_path / "t", "age", ROWS)
    write(tmp_path / "arrow", span=pa.array([5], pa.duration("ms")))
    assert agreed(tmp_path / "arrow", by_spark=True) == [("5", "1")]


@since_spark_4
def test_collations_and_variants_are_as_in_a_dataframe(spark, tmp_path):
    rows = spark.sql("SELECT k COLLATE UTF8_LCASE k, parse_json('1') v FROM VALUES 'a', 'A' t(k)")
    rows.write.parquet(f"{tmp_path}/t")
    for key, words in [("k", "collation"), ("v", "variant")]:
        with pytest.raises(kf.UnsupportedTypeError, match=words):
            combine_files_per_key(spark, tmp_path / "t", key, ROWS)
    counts = combine_files_per_key(spark, tmp_path / "t", [], {"v": kf.count("v")})
    assert counts.collect()[0].v == 2


def test_a_column_that_spark_has_no_type_for_does_not_stand_in_the_way(spark, tmp_path):
    write(tmp_path / "t/k=1/a.parquet", t=pa.array([1, 2, 2], pa.timestamp("ns")))
    write(tmp_path / "clock", k=[1], t=pa.array([1], pa.time64("us")))
    assert shown(combine_files_per_key(spark, tmp_path / "clock", "k", ROWS))[1] == [("1", "1")]
    answer = combine_files_per_key(spark, tmp_path / "t", "k", {"n": kf.count_distinct("t")})
    assert shown(answer)[1] == [("1", "2")]
    duckdb.sql("SELECT INTERVAL 1 MONTH AS span").write_parquet(f"{tmp_path}/duckdb")
    with pytest.raises(kf.UnsupportedTypeError, match="'span' is stored as INTERVAL"):
        combine_files_per_key(spark, tmp_path / "duckdb", "span", ROWS)


@pytest.mark.parametrize(
    ("name", "log"),
    [
        ("delta", "_delta_log/0.json"),
        ("hudi", ".hoodie/x"),
        ("iceberg", "metadata/1.metadata.json"),
    ],
)
def test_table_formats_are_refused(spark, tmp_path, name, log):
    write(tmp_path / "data/k=1/a.parquet", v=[1])
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).write_text("{}")
    for paths in (tmp_path, tmp_path / "data/k=1"):
        with pytest.raises(kf.InputError, match=f'format\\("{name}"\\)'):
            combine_files_per_key(spark, paths, "v", ROWS)


def test_executors_survey_many_files(spark, agreed, tmp_path, monkeypatch):
    monkeypatch.setattr(_spark_scan, "_MOST_FILES_ON_DRIVER", 2)
    for n in range(5):
        pq.write_table(pa.table({"v": range(3 * n + 1)}), tmp_path / f"{n}", row_group_size=2)
    assert len(agreed(tmp_path)) == 13
    (tmp_path / "locked").write_bytes(b"PARE an encrypted footer PARE")
    with pytest.raises(kf.FileError, match="locked' as a Parquet file"):
        combine_files_per_key(spark, tmp_path, "v", ROWS)


def test_paths_that_lead_nowhere_or_to_a_changed_file(spark, tmp_path, monkeypatch):
    write(tmp_path / "below/a.parquet", v=[1])
    with pytest.raises(kf.ArgumentError, match="a glob"):
        combine_files_per_key(spark, tmp_path, "v", ROWS)
    with pytest.raises(kf.ArgumentError, match="one or more"):
        combine_files_per_key(spark, 7, "v", ROWS)
    monkeypatch.chdir(tmp_path)
    answer = combine_files_per_key(spark, "below", "v", ROWS)
    write(tmp_path / "below/a.parquet", v=[1, 2])
    with pytest.raises(Exception, match="has changed since it was listed"):
        answer.collect()


def test_a_folder_of_arrow_files(spark, tmp_path):
    table = pa.table({"t": pa.array([0, 36_000], pa.timestamp("s", "Asia/Tokyo"))})
    for name in ("a.arrow", "x=1/b", "deep/er/c", "_hidden"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        with pa.ipc.new_file(tmp_path / name, table.schema) as writer:
            writer.write_table(table, max_chunksize=1)
    assert combine_files_per_key(spark, tmp_path, [], ROWS).collect()[0].rows == 6
    days = shown(combine_files_per_key(spark, tmp_path, [], ROWS, window=kf.days("t")))[1]
    assert [(start[:10], rows) for start, _, rows in days] == [
        ("1969-12-31", "3"),
        ("1970-01-01", "3"),
    ]


def test_ordered_categories_are_not_sorted_as_text(spark, tmp_path):
    level = pa.DictionaryArray.from_arrays([0, 1], ["low", "high"], ordered=True)
    table, worst = pa.table({"level": level}), {"worst": kf.max("level")}
    with pa.ipc.new_file(tmp_path / "a", table.schema) as writer:
        writer.write_table(table)
    assert combine_files_per_key(spark, tmp_path, [], worst).collect()[0].worst == "high"
    for keys, order in [("level", {"limit": 1}), ([], {"order_by": "worst"})]:
        with pytest.raises(kf.UnsupportedTypeError, match="ordered categories"):
            combine_files_per_key(spark, tmp_path, keys, worst, **order)


@pytest.mark.parametrize(
    ("zone", "unit", "window"),
    [
        ("America/New_York", "day", kf.days("t")),
        ("PST", "week", kf.weeks("t")),
        ("GMT+8", "month", kf.months("t")),
        ("America/New_York", "day", kf.days("local")),
    ],
)
def test_calendar_windows_follow_the_session(spark, tmp_path, zone, unit, window):
    times = [datetime(2024, 2, 28, tzinfo=UTC) + timedelta(hours=n) for n in range(400)]
    write(tmp_path / "a", t=times, local=[time.replace(tzinfo=None) for time in times])
    with setting(spark, "session.timeZone", zone):
        frame = spark.read.parquet(str(tmp_path))
        expected = shown(frame.groupBy(f.date_trunc(unit, window.column)).count())[1]
        for answer in (
            combine_files_per_key(spark, tmp_path, [], ROWS, window=window),
            combine_per_key(frame, [], ROWS, window=window),
        ):
            assert shown(answer.drop("window_end"))[1] == expected


def test_a_total_of_no_rows_is_one_row(spark, tmp_path):
    write(tmp_path / "none", k=pa.array([], pa.int64()), v=pa.array([], pa.int64()))
    write(tmp_path / "some", k=[1], v=[5])
    no_partitions = spark.range(0).selectExpr("id k", "id v")
    totals, many = {"rows": kf.count(), "v": kf.sum("v")}, {"partitions": 3, "hot_keys": 2}
    for answer, expected in [
        (combine_per_key(no_partitions, [], totals, **many), ("0", None)),
        (combine_per_key(spark.range(5, 6, 1, 1).selectExpr("id v"), [], totals), ("1", "5")),
        (combine_per_key(no_partitions, kf.rollup("k"), totals), (None, "1", "0", None)),
        (combine_files_per_key(spark, tmp_path / "none", [], totals), ("0", None)),
        (combine_files_per_key(spark, tmp_path, [], totals, where=kf.col("v") > 5), ("0", None)),
        (combine_files_per_key(spark, tmp_path, [], totals, **many), ("1", "5")),
    ]:
        assert shown(answer)[1] == [expected]
