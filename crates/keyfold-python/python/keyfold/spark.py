"""The same question on Apache Spark. It needs the `spark` extra, on the executors too.

Each task runs the kernel and gives out its state in partitions. Spark shuffles that state, never
the rows, and a last stage merges and finishes it. See `docs/spark.md`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f
from pyspark.sql.pandas.types import from_arrow_schema

from keyfold import _native
from keyfold._aggregates import Agg
from keyfold._answer import Answer
from keyfold._errors import ArgumentError, ColumnError, InputError
from keyfold._options import ClusterOptions, spelled_out
from keyfold._question import Path, Question
from keyfold._sets import Keys
from keyfold._spark_files import parts_of
from keyfold._spark_types import for_spark, from_spark, sort_key

__all__ = ["combine_files_per_key", "combine_per_key"]

# Far below the few hundred MiB at which one cell exhausts a small executor's heap.
_PIECE_BYTES = 16 << 20
_ANSWER_ROWS = 1 << 16
_MOST_PARTITIONS = 1 << 16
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
    """
    question = Question(keys, aggregates, **options)
    if df.isStreaming:
        raise InputError("a streaming DataFrame has no end to wait for; use `foreachBatch`")
    names = _columns(question, df.columns)
    # Names are passed by position, as `mapInArrow` breaks on a dot.
    rows = df.toDF(*_positions(len(df.columns))).select(
        [f"c{df.columns.index(name)}" for name in names]
    )
    fields = [
        (name, from_spark(name, field.dataType, question))
        for name, field in zip(names, rows.schema, strict=True)
    ]
    partitions = _parallelism(df.sparkSession) if partitions is None else partitions
    job = _Job.of(question, pa.schema(fields), partitions)
    return job.run(rows, job.renamed)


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

    No row crosses the JVM, which makes this the faster source. `paths` are files or folders, on a
    disk that all machines share or at any URI that pyarrow knows. The first file sets the schema.
    Folders such as `year=2013` give Parquet files more columns.
    """
    question = Question(keys, aggregates, **options)
    cores = _parallelism(spark)
    parts, whole = parts_of(paths, cores)
    schema = pa.schema([whole.field(name) for name in _columns(question, whole.names)])
    job = _Job.of(question, schema, cores if partitions is None else partitions)

    def read(numbers: _Batches) -> _Batches:
        for number in (number for batch in numbers for number in batch["id"].to_pylist()):
            yield from parts[number].batches(schema.names, parts[0].path)

    return job.run(spark.range(0, len(parts), 1, max(1, min(len(parts), cores))), read)


def _start(schema: pa.Schema, question: Question) -> _native.Aggregator:
    return question.start(_native.Source.of_schema(schema, schema.names))


def _positions(count: int) -> list[str]:
    return [f"c{place}" for place in range(count)]


def _parallelism(spark: SparkSession) -> int:
    if ".connect." not in type(spark).__module__:
        return spark.sparkContext.defaultParallelism
    # Spark Connect has no context to ask, but cuts a range into that many parts.
    last = spark.range(_MOST_PARTITIONS).select(f.spark_partition_id().alias("n")).agg(f.max("n"))
    return int(last.collect()[0][0]) + 1


def _columns(question: Question, available: list[str]) -> list[str]:
    """The columns that a question reads. A count of all rows still needs one to count."""
    names = question.columns()
    for name, agg in question.aggregates.items():
        if agg.function in ("first", "last", "to_list", "concat") and not agg.order_by:
            raise ArgumentError(f"{name!r} needs `order_by`, as rows on a cluster have no order")
    for name in names:
        if available.count(name) != 1:
            problem = "two columns are named" if name in available else "no column"
            raise ColumnError(
                f"{problem} {name!r}; the input has {', '.join(map(repr, available))}"
            )
    return names or available[:1]


@dataclass(frozen=True)
class _Job:
    """A question that the driver has checked. Its methods after `in_order` run in tasks."""

    question: Question
    schema: pa.Schema
    answer: pa.Schema
    partitions: int

    @classmethod
    def of(cls, question: Question, schema: pa.Schema, partitions: int) -> _Job:
        # The folder is the executors', and the driver need not have it.
        checked = replace(question, spill_dir=None)
        answer = pa.schema(_start(schema, checked))
        answer = pa.schema([(field.name, for_spark(field.name, field.type)) for field in answer])
        if not isinstance(partitions, int) or not 1 <= partitions <= _MOST_PARTITIONS:
            raise ArgumentError(f"`partitions` is from 1 to {_MOST_PARTITIONS}, not {partitions!r}")
        if (question.limit or 0) > _MOST_LIMIT:
            raise ArgumentError(f"on Spark `limit` is at most {_MOST_LIMIT}, not {question.limit}")
        return cls(question, schema, answer, partitions)

    def run(self, source: DataFrame, read: Callable[[_Batches], _Batches]) -> DataFrame:
        def stage(
            frame: DataFrame, work: Callable[[_Batches], _Batches], schema: pa.Schema
        ) -> DataFrame:
            return frame.mapInArrow(work, from_arrow_schema(schema, prefer_timestamp_ntz=True))

        def shuffled(pieces: DataFrame) -> DataFrame:
            spread = pieces.repartitionById if _PLACES_BY_ID else pieces.repartition
            return spread(self.partitions, "partition")

        pieces = stage(source, lambda batches: self.fold(read(batches)), _PIECES)
        hot_keys = self.question.hot_keys
        if hot_keys is not None and not (isinstance(hot_keys, int) and hot_keys <= 1):
            pieces = stage(shuffled(pieces), self.merge_spread, _PIECES)
        answer = stage(shuffled(pieces), self.finish, self.numbered_answer())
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
        return _start(self.schema, replace(question, **changes))

    def pieces(self, aggregator: _native.Aggregator) -> _Batches:
        count = min(self.partitions * (1 if _PLACES_BY_ID else _HASHED_PARTS), _MOST_PARTITIONS)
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
        for batch in pieces:
            for state in batch["state"]:
                aggregator.merge(state.as_py(), False)
        for batch in pa.RecordBatchReader.from_stream(Answer(aggregator.finish(True))):
            whole = batch.rename_columns(schema.names).cast(schema)
            yield from (
                whole.slice(start, _ANSWER_ROWS) for start in range(0, len(whole), _ANSWER_ROWS)
            )
