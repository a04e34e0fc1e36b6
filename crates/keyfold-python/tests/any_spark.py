"""Asks both sources on a Spark of its own: `python any_spark.py FOLDER classic|connect`.

It keeps to calls that every supported version has.
"""

import os
import sys
from datetime import UTC, datetime

import pyspark
from pyspark.sql import SparkSession

import keyfold as kf
import keyfold.spark

folder, kind = sys.argv[1:]
os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
settings = {"spark.ui.enabled": "false", "spark.sql.session.timeZone": "Asia/Tokyo"}
builder = SparkSession.builder.config(map=settings)
spark = (builder.remote if kind == "connect" else builder.master)("local[2]").getOrCreate()
assert (".connect." in type(spark).__module__) == (kind == "connect")

columns = ["id % 3 AS k", "id AS v", "timestamp_seconds(id * 900) AS t", "array(id % 2) AS pair"]
frame = spark.range(0, 999, 1, 3).selectExpr(*columns)
frame.write.partitionBy("k").parquet(f"{folder}/r öws%")
rows = [
    {"k": n % 3, "v": n, "t": datetime.fromtimestamp(900 * n, UTC), "pair": [n % 2]}
    for n in range(999)
]
question = {
    "keys": kf.rollup("k", "pair"),
    "aggregates": {"sum": kf.sum("v"), "mid": kf.median("v"), "top": kf.top("v", 2)},
    "window": kf.days("t", time_zone="Asia/Tokyo"),
    "order_by": kf.descending("sum"),
    "hot_keys": 2,
}


def plain(row):
    return [v.timestamp() if isinstance(v, datetime) else v for v in row]


expected = [plain(row.values()) for row in kf.combine_per_key(rows, **question).to_pylist()]
question["window"] = kf.days("t")  # The session has the same zone.
for answer in (
    keyfold.spark.combine_per_key(frame, **question),
    keyfold.spark.combine_files_per_key(spark, f"{folder}/r öws%", **question),
):
    assert [plain(row) for row in answer.collect()] == expected
spark.stop()
print(f"agreed on {len(expected)} groups with pyspark {pyspark.__version__}")
