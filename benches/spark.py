"""Times keyfold's two Spark sources beside Spark's own `groupBy`, on two executors.

    python benches/spark.py [--rows N]

Both read the same Parquet files, and the same cached DataFrame. All files are in the page cache.
"Rows to Python" only hands the DataFrame's rows to a function that drops them.
A time is the median of three runs after a warm-up, and includes listing the files and planning.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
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
        pq.write_table(table, path.with_suffix(".parquet"))
    return paths


def cached(spark: SparkSession, paths: list[Path]) -> DataFrame:
    def read(numbers):
        for batch in numbers:
            for number in batch["id"].to_pylist():
                yield from pa.ipc.open_file(paths[number]).read_all().to_batches()

    frame = spark.range(0, FILES, 1, FILES).mapInArrow(read, "k long, v double").cache()
    frame.count()
    return frame


def seconds(query: Callable[[], DataFrame]) -> float:
    times = []
    for _ in range(4):
        start = time.perf_counter()
        query().write.format("noop").mode("overwrite").save()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def queries(
    spark: SparkSession, paths: list[Path], frame: DataFrame
) -> dict[str, Callable[[], DataFrame]]:
    parquet = [str(path.with_suffix(".parquet")) for path in paths]
    total, summed = {"total": kf.sum("v")}, sql.sum("v").alias("total")
    over_files = keyfold.spark.combine_files_per_key
    return {
        "Parquet, Spark's groupBy": lambda: spark.read.parquet(*parquet).groupBy("k").agg(summed),
        "Parquet, keyfold": lambda: over_files(spark, parquet, "k", total),
        "Arrow files, keyfold": lambda: over_files(spark, paths, "k", total),
        "DataFrame, Spark's groupBy": lambda: frame.groupBy("k").agg(summed),
        "DataFrame, keyfold": lambda: keyfold.spark.combine_per_key(frame, "k", total),
    }


def dropped_in_python(frame: DataFrame) -> DataFrame:
    return frame.mapInArrow(
        lambda batches: (batch for batch in batches if not len(batch)), frame.schema
    )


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
    times: dict[str, list[str]] = defaultdict(list)
    for groups in (1_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            paths = write_files(Path(folder), rows, groups)
            frame = cached(spark, paths)
            answers = queries(spark, paths, frame)
            checks = [
                each().agg(sql.count("k"), sql.sum("total")).first() for each in answers.values()
            ]
            assert np.allclose(checks, checks[0], rtol=1e-9), checks
            answers["DataFrame, rows to Python"] = partial(dropped_in_python, frame)
            for name, answer in answers.items():
                times[name].append(f"{seconds(answer):.2f}")
            frame.unpersist()
    print("| Source | 1,000 groups | 1M groups |\n|---|--:|--:|")
    print(*(f"| {name} | {' | '.join(cells)} |" for name, cells in times.items()), sep="\n")
    spark.stop()


if __name__ == "__main__":
    main()
