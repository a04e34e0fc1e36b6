"""The same question on Apache Spark. It needs the `spark` extra, on the executors too.

Each task runs the kernel and gives out its state in partitions. Spark shuffles that state, never
the rows, and a last stage merges and finishes it. See `docs/spark.md`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f
from pyspark.sql.pandas.types import from_arrow_schema

from keyfold import _native, _pushdown
from keyfold._aggregates import Agg
from keyfold._answer import Answer
from keyfold._errors import ArgumentError, InputError
from keyfold._options import ClusterOptions, spelled_out
from keyfold._question import Path, Question
from keyfold._sets import Keys
from keyfold._spark_files import source_at
from keyfold._spark_scan import Scan
from keyfold._spark_session import MOST_PARTITIONS, in_session_zone, parallelism, with_session_zone
from keyfold._spark_types import (
    NO_COLUMNS,
    columns_read,
    for_spark,
    from_spark,
    refuse_sorted_categories,
    sort_key,
)

__all__ = ["combine_files_per_key", "combine_per_key"]

# Far below the few hundred MiB at which one cell exhausts a small executor's heap.
_PIECE_BYTES = 16 << 20
_ANSWER_ROWS = 1 << 16
# Before Spark 4.1 a partition's number is hashed to find its task, so only many spread evenly.
_PLACES_BY_ID = hasattr(DataFrame, "repartitionById")
_HASHED_PARTS = 8
_MOST_LIMIT = (1 << 31) - 1
_PIECES = pa.schema([("partition", pa.int32()), ("is_spread", pa.bool_()), ("state", pa.binary())])

_Batches = Iterator[pa.RecordBatch]


@spelled_out(ClusterOptions)
def combine_per_key(
    df: DataFrame,
    keys: Keys,
    aggregates: Mapping[str, Agg],
    *,
    partitions: int | None = None,
    **options: Unpack[ClusterOptions],
) -> DataFrame:
    """`keyfold.combine_per_key` over a DataFrame, giving one.

    `threads` and `memory_limit` apply to each task, which by default has a thread for each of its
    cores. `partitions` is the number of tasks that merge, by default Spark's default parallelism.
    `first`, `last`, `to_list` and `concat` need `order_by`, as a DataFrame's rows have no order.
    Calendar windows without a `time_zone` follow the session's, as `date_trunc` does.
    """
    question = Question(keys, aggregates, **options)
    if df.isStreaming:
        raise InputError("a streaming DataFrame has no end to wait for; use `foreachBatch`")
    return _over_rows(df, question, partitions)


@spelled_out(ClusterOptions)
def combine_files_per_key(
    spark: SparkSession,
    paths: Path | Sequence[Path],
    keys: Keys,
    aggregates: Mapping[str, Agg],
    *,
    partitions: int | None = None,
    **options: Unpack[ClusterOptions],
) -> DataFrame:
    """Like `combine_per_key`, over Parquet or Arrow IPC files that the executors read themselves.

    No row crosses the JVM, which makes this the faster source. `paths` are files, folders or globs
    that both Spark and pyarrow can reach. Parquet has the files, the columns and the values of
    `spark.read.parquet(*paths)`, and goes through Spark's reader where pyarrow's might differ.
    """
    question = Question(keys, aggregates, **options)
    cores = parallelism(spark)
    partitions = cores if partitions is None else partitions
    source = source_at(spark, paths, question, cores)
    if not isinstance(source, Scan):
        return _over_rows(source, question, partitions)
    job = _Job.of(spark, question, source.schema, partitions)
    tasks = len(source.shares)

    def read(numbers: _Batches) -> _Batches:
        batches = source.read(numbers)
        if job.schema == source.schema:
            return batches
        return job.renamed(batch.select(job.schema.names) for batch in batches)

    return job.answer_of(job.folded(spark.range(0, tasks, 1, tasks), read))


def _over_rows(df: DataFrame, question: Question, partitions: int | None) -> DataFrame:
    spark, available = df.sparkSession, df.columns
    names = columns_read(question, available)
    # Names are passed by position, as `mapInArrow` breaks on a dot.
    columns = [f.col(f"c{available.index(name)}") for name in names]
    rows = df.toDF(*_positions(len(available))).select(columns or [f.lit(True)])
    fields = [
        (name, from_spark(name, field.dataType, question))
        for name, field in zip(names, rows.schema, strict=False)
    ]
    partitions = parallelism(spark) if partitions is None else partitions
    job = _Job.of(spark, question, pa.schema(fields or NO_COLUMNS), partitions)
    typed = {name: (rows[place], rows.schema[place].dataType) for place, name in enumerate(names)}
    wanted = _pushdown.filter_for(question, _native.Source.of_schema(job.schema, job.schema.names))
    if (picks := _pushdown.for_spark(f, wanted, typed)) is not None:
        rows = rows.where(picks)
    pieces = job.folded(rows, job.renamed)
    if question.window is None and (question.sets is not None or not question.keys):
        # A total has a row even if the DataFrame has no partition, and so no task, to make it.
        pieces = pieces.union(job.folded(spark.range(0, 1, 1, 1), _no_rows))
    return job.answer_of(pieces)


def _no_rows(batches: _Batches) -> _Batches:
    # Spark expects a task to use up its input.
    return (batch for batch in batches if False)


def _stage(frame: DataFrame, work: Callable[[_Batches], _Batches], schema: pa.Schema) -> DataFrame:
    return frame.mapInArrow(work, from_arrow_schema(schema, prefer_timestamp_ntz=True))


def _start(schema: pa.Schema, question: Question) -> _native.Aggregator:
    return question.start(_native.Source.of_schema(schema, schema.names))


def _local_folder(task: int) -> str | None:
    """Spark tells its Python workers of the folders that it spills to itself. Tasks take turns."""
    folders = [each for each in os.environ.get("SPARK_LOCAL_DIRS", "").split(",") if each]
    return folders[task % len(folders)] if folders else None


def _positions(count: int) -> list[str]:
    return [f"c{place}" for place in range(count)]


@dataclass(frozen=True)
class _Job:
    """A question that the driver has checked. Its methods after `in_order` run in tasks."""

    question: Question
    schema: pa.Schema
    answer: pa.Schema
    partitions: int

    @classmethod
    def of(
        cls, spark: SparkSession, question: Question, schema: pa.Schema, partitions: int
    ) -> _Job:
        question = in_session_zone(spark, question, schema)
        schema = with_session_zone(spark, question, schema)
        # The folder is the executors', and the driver need not have it.
        checked = replace(question, spill_dir=None)
        answer = pa.schema(_start(schema, checked))
        answer = pa.schema([(field.name, for_spark(field.name, field.type)) for field in answer])
        refuse_sorted_categories(question, schema)
        if not isinstance(partitions, int) or not 1 <= partitions <= MOST_PARTITIONS:
            raise ArgumentError(f"`partitions` is from 1 to {MOST_PARTITIONS}, not {partitions!r}")
        if (question.limit or 0) > _MOST_LIMIT:
            raise ArgumentError(f"on Spark `limit` is at most {_MOST_LIMIT}, not {question.limit}")
        return cls(question, schema, answer, partitions)

    def folded(self, source: DataFrame, read: Callable[[_Batches], _Batches]) -> DataFrame:
        """The pieces of the state of each of the source's partitions."""
        return _stage(source, lambda batches: self.fold(read(batches)), _PIECES)

    def answer_of(self, pieces: DataFrame) -> DataFrame:
        def shuffled(pieces: DataFrame) -> DataFrame:
            spread = pieces.repartitionById if _PLACES_BY_ID else pieces.repartition
            return spread(self.partitions, "partition")

        hot_keys = self.question.hot_keys
        if hot_keys is not None and not (isinstance(hot_keys, int) and hot_keys <= 1):
            pieces = _stage(shuffled(pieces), self.merge_spread, _PIECES)
        answer = _stage(shuffled(pieces), self.finish, self.numbered_answer())
        return self.in_order(answer).toDF(*self.answer.names)

    def in_order(self, answer: DataFrame) -> DataFrame:
        """Spark sorts, by keys that put its order right."""
        question = self.question
        if not (question.sorted or question.order or question.limit is not None):
            return answer
        terms = [(self.answer.names.index(name), descends) for name, descends in question.order]
        ties = range(
            len(question.keys) + (question.sets is not None) + (question.window is not None)
        )
        columns = [
            sort_key(answer[place], answer.schema[place].dataType, descends)
            for place, descends in [*terms, *((place, False) for place in ties)]
        ]
        answer = answer.orderBy(*columns) if columns else answer
        return answer if question.limit is None else answer.limit(question.limit)

    def numbered_answer(self) -> pa.Schema:
        return pa.schema(zip(_positions(len(self.answer)), self.answer.types, strict=True))

    def renamed(self, batches: _Batches) -> _Batches:
        # The cast gives timestamps one zone, whichever Spark is set to.
        return (batch.rename_columns(self.schema.names).cast(self.schema) for batch in batches)

    def start(self, **changes: Any) -> _native.Aggregator:
        task = TaskContext.get()
        threads = self.question.threads or (max(1, int(task.cpus())) if task else 1)
        # Spark sorts the answer, so a task needs the order only to choose what a limit keeps.
        order_by = None if self.question.limit is None else self.question.order_by
        question = replace(self.question, sorted=False, order_by=order_by, threads=threads)
        folder = question.spill_dir or _local_folder(task.partitionId() if task else 0)
        return _start(self.schema, replace(question, spill_dir=folder, **changes))

    def pieces(self, aggregator: _native.Aggregator) -> _Batches:
        count = min(self.partitions * (1 if _PLACES_BY_ID else _HASHED_PARTS), MOST_PARTITIONS)
        for piece in aggregator.state_pieces(count, _PIECE_BYTES):
            yield pa.record_batch([[value] for value in piece], schema=_PIECES)

    def fold(self, batches: _Batches) -> _Batches:
        task = TaskContext.get()
        # Source 0 is left to the tasks that merge, so that no state's order is shifted there.
        aggregator = self.start(source=1 + (task.partitionId() if task else 0))
        aggregator.push_stream(_native.Source(batch, self.schema.names) for batch in batches)
        return self.pieces(aggregator)

    def merge_spread(self, pieces: _Batches) -> _Batches:
        aggregator = self.start(hot_keys=None)
        for batch in pieces:
            for row, is_spread in enumerate(batch["is_spread"].to_pylist()):
                if is_spread:
                    aggregator.merge(batch["state"][row].as_py(), False)
                else:
                    yield batch.slice(row, 1)
        yield from self.pieces(aggregator)

    def finish(self, pieces: _Batches) -> _Batches:
        aggregator, schema = self.start(hot_keys=None), self.numbered_answer()
        has_merged = False
        for batch in pieces:
            for state in batch["state"]:
                aggregator.merge(state.as_py(), False)
                has_merged = True
        if not has_merged:
            # An aggregator without state would give an empty total beside the true one.
            return
        for batch in pa.RecordBatchReader.from_stream(Answer(aggregator.finish(True))):
            whole = batch.rename_columns(schema.names).cast(schema)
            yield from (
                whole.slice(start, _ANSWER_ROWS) for start in range(0, len(whole), _ANSWER_ROWS)
            )
