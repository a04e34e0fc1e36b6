"""What a question takes from the Spark session, on classic Spark and on Connect alike."""

from __future__ import annotations

import re
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql import functions as f

from keyfold._question import Question

MOST_PARTITIONS = 1 << 16
_CALENDAR_WINDOWS = ("days", "weeks", "months", "years")


def parallelism(spark: SparkSession) -> int:
    if ".connect." not in type(spark).__module__:
        return spark.sparkContext.defaultParallelism
    # Spark Connect has no context to ask, but cuts a range into that many parts.
    last = spark.range(MOST_PARTITIONS).select(f.spark_partition_id().alias("n")).agg(f.max("n"))
    return int(last.collect()[0][0]) + 1


def in_session_zone(spark: SparkSession, question: Question, schema: pa.Schema) -> Question:
    """Calendar windows of instants follow the session's zone, unless they name another."""
    window = question.window
    if window is None or window.kind not in _CALENDAR_WINDOWS or window.time_zone is not None:
        return question
    if _unit_of_instants(schema.field(window.column).type) is None:
        return question
    return replace(question, window=replace(window, time_zone=_zone(spark)))


def with_session_zone(spark: SparkSession, question: Question, schema: pa.Schema) -> pa.Schema:
    """Puts instants that are computed with in the session's zone, as Spark's `hour` does."""
    computed = question.columns_computed_with()
    for place, field in enumerate(schema):
        if field.name in computed and (unit := _unit_of_instants(field.type)):
            schema = schema.set(place, field.with_type(pa.timestamp(unit, _zone(spark))))
    return schema


def _unit_of_instants(kind: pa.DataType) -> str | None:
    while pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        kind = kind.value_type
    return kind.unit if pa.types.is_timestamp(kind) and kind.tz else None


def _zone(spark: SparkSession) -> str:
    # The setting may be one of Java's short forms, such as PST or GMT+8, so Spark spells it out.
    spelled = spark.sql("SELECT date_format(timestamp_seconds(n), 'VV') FROM VALUES 0 AS t(n)")
    name = re.sub(r"^(UTC|GMT|UT)(?=[+-])", "", spelled.collect()[0][0])
    return "UTC" if name in ("Z", "UT") else name
