"""On a cluster of two executors, each a process of its own."""

import os
import random
import shutil
import signal
import sys
from datetime import timedelta

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import test_pushdown as conditions
from tables import AGGREGATES, assert_same, random_table

import keyfold as kf

if not shutil.which("java"):
    pytest.skip("Spark needs Java, which is not installed", allow_module_level=True)

from pyspark import TaskContext
from pyspark.sql import SparkSession

import keyfold.spark

TABLE = random_table(np.random.default_rng(3), 6_000)
EVERY = {name: aggregate for name, (aggregate, _) in AGGREGATES.items()}
FEW = {name: EVERY[name] for name in ("rows", "exact", "list")}
DAY = timedelta(days=1)


@pytest.fixture(scope="module")
def spark():
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = {
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "Asia/Tokyo",
    }
    session = (
        SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
    )
    yield session
    session.stop()


@pytest.fixture(scope="module")
def frame(spark):
    return spark.createDataFrame(TABLE).repartition(5).cache()


def check(answer, table, keys, aggregates, **options):
    expected = pa.table(kf.combine_per_key(table, keys, aggregates, sorted=True, **options))
    found = answer.toArrow()
    assert_same(found, expected)
    if "exact" in aggregates:
        assert found["exact"].to_pylist() == expected["exact"].to_pylist()


@pytest.mark.parametrize("hot_keys", [None, 3, {(True, None): 2}])
def test_every_aggregate(frame, hot_keys):
    answer = keyfold.spark.combine_per_key(
        frame, ["flag", "day"], EVERY, sorted=True, hot_keys=hot_keys, partitions=3
    )
    check(answer, TABLE, ["flag", "day"], EVERY)


@pytest.mark.parametrize(
    "window",
    [
        kf.fixed("time", 7 * DAY, DAY),
        kf.sliding("time", 7 * DAY, 2 * DAY),
        kf.sessions("time", DAY / 20),
        kf.months("time", time_zone="America/New_York"),
    ],
    ids=lambda window: window.kind,
)
def test_every_window(frame, window):
    answer = keyfold.spark.combine_per_key(
        frame, "flag", FEW, window=window, sorted=True, hot_keys=2, memory_limit=16 << 20
    )
    check(answer, TABLE, "flag", FEW, window=window)


def test_files_with_types_and_names_that_spark_lacks(spark, tmp_path):
    table = pa.table(
        {
            "a.b": pa.array(["x", "y", "x"]).dictionary_encode(),
            "n": pa.array([2**63, 1, 2**63 - 1], pa.uint64()),
            "t": pa.array([1, 2, 3], pa.timestamp("s")),
            "id": pa.array([b"12", b"34", b"56"], pa.binary(2)),
            "clock": pa.array([1, 2, 3], pa.time32("s")),
        }
    )
    paths = [tmp_path / f"{part}.arrow" for part in range(4)]
    for part, path in enumerate(paths):
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table.slice(part, 1))
    aggregates = {"sum.n": kf.sum("n"), "t": kf.max("t"), "ids": kf.top("id", 2)}
    answer = keyfold.spark.combine_files_per_key(spark, paths, "a.b", aggregates, sorted=True)
    check(answer, table, "a.b", aggregates)
    with pytest.raises(kf.UnsupportedTypeError, match="'clock'"):
        keyfold.spark.combine_files_per_key(spark, paths, "clock", {})
    with pytest.raises(kf.FileError, match="absent"):
        keyfold.spark.combine_files_per_key(spark, [tmp_path / "absent"], "n", {})
    with pa.ipc.new_file(tmp_path / "lacking", table.select(["t"]).schema):
        pass
    with pytest.raises(kf.InputError, match="lacking' does not have the columns"):
        keyfold.spark.combine_files_per_key(spark, [paths[0], tmp_path / "lacking"], "n", {})


def test_conditions_and_the_aggregates_of_rows(spark):
    numbers = range(200)
    table = pa.table(
        {"k": [n % 7 for n in numbers], "n": numbers, "s": [str(n % 9) for n in numbers]}
    )
    aggregates = {
        "some": kf.count(filter=kf.col("s").is_in(["1", "2"])),
        "mean": kf.mean("n", weight="k"),
        "mode": kf.mode("s"),
        "bins": kf.histogram("n", [50, 99.5]),
        "middle": kf.median("s", interpolate=False),
        "joined": kf.concat("s", "-", order_by="n"),
        "best": kf.top(["s", "n"], 2, by="n"),
        "last": kf.last(["s", "n"], order_by="n", skip_nulls=False),
    }
    options = {"where": kf.col("n") > 20, "having": kf.col("some") >= 6, "limit": 3}
    frame = spark.createDataFrame(table).repartition(3)
    found = keyfold.spark.combine_per_key(frame, "k", aggregates, **options).toArrow().to_pylist()
    assert found == kf.combine_per_key(table, "k", aggregates, **options).to_pylist() != []
    with pytest.raises(kf.ArgumentError, match="needs `order_by`"):
        keyfold.spark.combine_per_key(frame, "k", {"joined": kf.concat("s", "-")})


def test_odd_frames(frame):
    dotted = frame.withColumnRenamed("flag", "is.flagged").repartition(7, "`is.flagged`")
    table = TABLE.rename_columns({"flag": "is.flagged"})
    check(
        keyfold.spark.combine_per_key(dotted, "is.flagged", FEW, sorted=True),
        table,
        "is.flagged",
        FEW,
    )
    assert keyfold.spark.combine_per_key(frame, [], {"rows": kf.count()}).first().rows == len(TABLE)
    assert keyfold.spark.combine_per_key(frame.limit(0), "flag", FEW).count() == 0


def test_bad_questions_are_refused_on_the_driver(frame):
    with pytest.raises(kf.ArgumentError, match="'first' needs `order_by`"):
        keyfold.spark.combine_per_key(frame, "flag", {"first": kf.first("x")})
    with pytest.raises(kf.ColumnError, match="no column 'nope'; the input has 'row'"):
        keyfold.spark.combine_per_key(frame, "nope", {})
    with pytest.raises(kf.UnsupportedTypeError, match='"word"'):
        keyfold.spark.combine_per_key(frame, "flag", {"sum": kf.sum("word")})


def test_the_answer_survives_the_loss_of_an_executor(spark, frame, tmp_path):
    gateway, victim = spark.sparkContext._gateway.proc.pid, tmp_path / "victim"

    def end_own_executor_once(batches):
        if TaskContext.get().partitionId() == 4 and not victim.exists():
            parents = psutil.Process().parents()
            assert gateway in [parent.pid for parent in parents]
            executor = next(
                p for p in parents if "CoarseGrainedExecutorBackend" in " ".join(p.cmdline())
            )
            victim.write_text(str(executor.pid))
            os.kill(executor.pid, signal.SIGKILL)
            os._exit(1)
        yield from batches

    doomed = frame.mapInArrow(end_own_executor_once, frame.schema)
    check(keyfold.spark.combine_per_key(doomed, "flag", FEW, sorted=True), TABLE, "flag", FEW)
    assert not psutil.pid_exists(int(victim.read_text()))


@pytest.mark.parametrize(
    "options",
    [
        {"order_by": [kf.descending("rows"), "exact"], "limit": 7},
        {"order_by": kf.descending("exact")},
        {"limit": 3},
    ],
)
def test_order_and_limit(frame, options):
    answer = keyfold.spark.combine_per_key(frame, "word", FEW, **options)
    check(answer, TABLE, "word", FEW, **options)


def test_what_arrow_cannot_say_is_refused(spark):
    rows = spark.sql("SELECT k COLLATE UTF8_LCASE k, parse_json('1') v FROM VALUES 'a', 'A' t(k)")
    for keys, aggregates, words in [
        ("k", {}, "collation"),
        ([], {"n": kf.count_distinct("k")}, "collation"),
        ("v", {}, "variant"),
    ]:
        with pytest.raises(kf.UnsupportedTypeError, match=words):
            keyfold.spark.combine_per_key(rows, keys, aggregates)
    with pytest.raises(kf.UnsupportedTypeError, match="variant"):
        numbered = rows.selectExpr("v", "1 n")
        keyfold.spark.combine_per_key(numbered, [], {"f": kf.first("v", order_by="n")})
    with pytest.raises(kf.InputError, match="streaming"):
        keyfold.spark.combine_per_key(spark.readStream.format("rate").load(), "value", {})


def test_nulls_inside_keys_sort_as_on_one_machine(spark):
    keys = [None, {"a": None, "b": []}, *({"a": 1, "b": b} for b in (None, [None], [2], [2, 1]))]
    maps = pa.array([{"x": None}, {"x": 1}] * 3, pa.map_(pa.string(), pa.int64()))
    table = pa.table({"k": keys, "m": maps})
    for order in ("k", kf.descending("k"), "m"):
        answer = keyfold.spark.combine_per_key(
            spark.createDataFrame(table), ["m", "k"], {}, order_by=order
        )
        wanted = kf.combine_per_key(table, ["m", "k"], {}, order_by=order)
        assert answer.toArrow().to_pylist() == pa.table(wanted).to_pylist()


def test_the_driver_needs_no_spill_folder(frame):
    answer = keyfold.spark.combine_per_key(
        frame, "word", {}, memory_limit=1 << 30, spill_dir="/absent"
    )
    assert answer.columns == ["word"]


@pytest.mark.parametrize("hot_keys", [None, 2])
def test_a_rollup(frame, hot_keys):
    keys, window = kf.rollup("flag", "day"), kf.sessions("time", DAY)
    answer = keyfold.spark.combine_per_key(
        frame, keys, FEW, window=window, hot_keys=hot_keys, sorted=True
    )
    check(answer, TABLE, keys, FEW, window=window)


@pytest.mark.parametrize("rows_a_file", [400, 6_000])
def test_parquet_with_hive_columns(spark, tmp_path, rows_a_file):
    sizes = {"max_rows_per_file": rows_a_file, "row_group_size": 300}
    pq.write_to_dataset(TABLE, tmp_path, ["small"] if rows_a_file == 400 else None, **sizes)
    (tmp_path / "_SUCCESS").touch()
    for paths in (tmp_path.as_uri(), sorted(tmp_path.rglob("*.parquet"))):
        answer = keyfold.spark.combine_files_per_key(
            spark, paths, ["small", "flag"], FEW, sorted=True
        )
        check(answer, TABLE, ["small", "flag"], FEW)


def test_parquet_that_drifts_is_empty_or_is_damaged(spark, tmp_path):
    def total(*names):
        paths = [tmp_path / name for name in names]
        return keyfold.spark.combine_files_per_key(spark, paths, [], {"v": kf.sum("v")}).collect()

    pq.write_table(pa.table({"v": [1], "other": ["x"]}), tmp_path / "wide")
    pq.write_table(pa.table({"new": [0.5], "v": pa.array([2], pa.int8())}), tmp_path / "narrow")
    pq.write_table(pa.table({"w": [4]}), tmp_path / "without")
    pq.ParquetWriter(tmp_path / "empty", pa.schema({"v": pa.int64()})).close()
    (tmp_path / "damaged").write_bytes(b"PAR1 and no more")
    assert total("wide", "empty", "narrow")[0].v == 3
    assert total("wide", "without")[0].v == 1
    with pytest.raises(kf.FileError, match="damaged' as a Parquet file"):
        total("wide", "damaged")
    with pytest.raises(kf.ArgumentError, match="one or more"):
        total()


def test_expressions_and_conditions_that_reach_the_source(spark, tmp_path):
    rng = random.Random(2)
    table = conditions.random_table(rng).drop_columns(["huge"])
    table = table.set_column(
        table.schema.get_field_index("local"), "local", table["local"].cast("timestamp[us]")
    )
    table = table.append_column("huge", pa.array([row // 30 for row in range(120)]))
    pq.write_to_dataset(table, tmp_path, ["huge"], row_group_size=5)
    frame = spark.read.parquet(str(tmp_path))
    keys = {"hour": kf.col("local").hour(), "is_big": kf.col("small") > 1}
    asked = {"share": kf.sum(kf.col("money") * kf.col("row")) / kf.count(), "last": kf.max("row")}
    narrow = [(kf.col("huge") == 2) & (kf.col("row") < 70), kf.col("huge") > 9]
    for where in [*narrow, *(conditions.random_condition(rng, 2) for _ in range(5))]:
        options = {"where": where, "sorted": True}
        wanted = kf.combine_per_key(table, keys, asked, **options).to_pylist()
        of_rows = keyfold.spark.combine_per_key(frame, keys, asked, **options)
        of_files = keyfold.spark.combine_files_per_key(spark, tmp_path, keys, asked, **options)
        assert of_rows.toArrow().to_pylist() == wanted == of_files.toArrow().to_pylist(), where


def test_the_parts_of_an_instant_are_in_the_sessions_zone(spark, tmp_path):
    times = pa.array([0, 20 * 3600 * 10**6], pa.timestamp("us", "Europe/Oslo"))
    pq.write_table(pa.table({"t": times}), tmp_path / "times.parquet")
    frame, keys = spark.read.parquet(str(tmp_path)), {"hour": kf.col("t").hour()}
    assert sorted(frame.selectExpr("hour(t)").collect()) == [(5,), (9,)]
    for answer in (
        keyfold.spark.combine_per_key(frame, keys, {}, sorted=True),
        keyfold.spark.combine_files_per_key(spark, tmp_path, keys, {}, sorted=True),
    ):
        assert answer.collect() == [(5,), (9,)]
