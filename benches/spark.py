"""Times keyfold's two Spark sources beside Spark's own `groupBy`, on two executors.

    python benches/spark.py [--rows N]

Spark reads a cached DataFrame, its fastest source, and keyfold's file source reads Arrow IPC files
in the page cache. A time is the median of three runs after a warm-up.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

import keyfold as kf
import keyfold.spark

FILES = 2


def write_files(folder: Path, rows: int, groups: int) -> list[Path]:
    rng = np.random.default_rng(1)
    keys, paths = rng.integers(0, 1 << 62, groups), [folder / f"{n}.arrow" for n in range(FILES)]
    for path in paths:
        count = rows // FILES
        table = pa.table(
            {"k": keys[rng.integers(0, groups, count)], "v": rng.uniform(0, 100, count)}
        )
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=1 << 17)
    return paths


def cached(spark: SparkSession, paths: list[Path]) -> DataFrame:
    def read(numbers):
        for batch in numbers:
            for number in batch["id"].to_pylist():
                yield from pa.ipc.open_file(paths[number]).read_all().to_batches()

    frame = spark.range(0, FILES, 1, FILES).mapInArrow(read, "k long, v double").cache()
    frame.count()
    return frame


def seconds(answer: DataFrame) -> float:
    times = []
    for _ in range(4):
        start = time.perf_counter()
        answer.write.format("noop").mode("overwrite").save()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description="Time keyfold on Spark.")
    parser.add_argument("--rows", type=int, default=40_000_000)
    rows = parser.parse_args().rows
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.executor.memory": "3g",
        "spark.sql.shuffle.partitions": "2",
    }
    spark = (
        SparkSession.builder.master("local-cluster[2,1,3072]").config(map=settings).getOrCreate()
    )
    print("| Groups | Spark's groupBy | keyfold, files | keyfold, DataFrame |\n|--:|--:|--:|--:|")
    for groups in (1_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            paths = write_files(Path(folder), rows, groups)
            frame, total = cached(spark, paths), {"total": kf.sum("v")}
            answers = [
                frame.groupBy("k").agg(sql.sum("v").alias("total")),
                keyfold.spark.combine_files_per_key(spark, paths, "k", total),
                keyfold.spark.combine_per_key(frame, "k", total),
            ]
            checks = [answer.agg(sql.count("k"), sql.sum("total")).first() for answer in answers]
            assert np.allclose(checks, checks[0], rtol=1e-9), checks
            print(
                f"| {groups:,} | "
                + " | ".join(f"{seconds(answer):.2f} s" for answer in answers)
                + " |"
            )
            frame.unpersist()
    spark.stop()


if __name__ == "__main__":
    main()
