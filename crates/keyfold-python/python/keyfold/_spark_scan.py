"""Surveys the files that Spark has listed, and shares them out among the tasks that read them."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby

import pyarrow as pa
from pyspark.sql import SparkSession

from keyfold._errors import Error, FileError
from keyfold._spark_listing import File
from keyfold._spark_logs import refuse_unread_logs
from keyfold._spark_readers import IpcReader, ParquetReader, Survey
from keyfold._spark_storage import opened, plain

# The driver surveys this many files in about the time that a job takes to start.
_MOST_FILES_ON_DRIVER = 256
# A survey mostly waits for storage.
_SURVEY_THREADS = 16

Reader = IpcReader | ParquetReader


def surveyed(
    spark: SparkSession, reader: Reader, uris: list[str], paths: Sequence[str], tasks: int
) -> list[Survey]:
    """Refuses on the driver, even where the files are so many that the executors survey them."""
    if len(uris) <= _MOST_FILES_ON_DRIVER:
        return _surveys(reader, uris, paths)

    def survey(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        own = [uris[number] for batch in batches for number in batch["id"].to_pylist()]
        outcome: list[Survey] | Error
        try:
            outcome = _surveys(reader, own, paths)
        except Error as error:
            outcome = error
        yield pa.record_batch({"outcome": [pickle.dumps(outcome)]})

    surveys = []
    for row in spark.range(0, len(uris), 1, tasks).mapInArrow(survey, "outcome binary").collect():
        if isinstance(outcome := pickle.loads(row.outcome), Error):
            raise outcome
        surveys += outcome
    return surveys


def _surveys(reader: Reader, uris: list[str], paths: Sequence[str]) -> list[Survey]:
    def survey(uri: str) -> Survey:
        with opened(uri, reader.KIND) as file:
            return reader.survey(uri, file) if file.size() else Survey(0)

    with ThreadPoolExecutor(_SURVEY_THREADS) as pool:
        refuse_unread_logs(uris, paths, pool)
        return list(pool.map(survey, uris))


@dataclass(frozen=True)
class _Part:
    file: File
    size: int
    chunks: range


@dataclass(frozen=True)
class Scan:
    """Files that pyarrow reads, as one list of parts for each task."""

    schema: pa.Schema
    reader: Reader
    shares: list[list[_Part]]

    @classmethod
    def of(
        cls, schema: pa.Schema, reader: Reader, files: list[File], surveys: list[Survey], tasks: int
    ) -> Scan:
        """Cuts the files, laid end to end, into shares of about the same number of bytes."""
        total, start = sum(survey.size for survey in surveys if survey.chunks), 0
        shares: list[list[_Part]] = [[] for _ in range(tasks)]
        for file, survey in zip(files, surveys, strict=True):
            if not survey.chunks:
                continue
            middles = (
                start + survey.size * (n + 0.5) / survey.chunks for n in range(survey.chunks)
            )
            first = 0
            for task, own in groupby(int(middle * tasks / total) for middle in middles):
                chunks = range(first, first + len(list(own)))
                shares[task].append(_Part(file, survey.size, chunks))
                first = chunks.stop
            start += survey.size
        # Even with no rows one task must run, to give a total its row.
        return cls(schema, reader, [share for share in shares if share] or [[]])

    def read(self, numbers: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The rows of the shares that have these numbers."""
        for number in (number for batch in numbers for number in batch["id"].to_pylist()):
            for part in self.shares[number]:
                yield from self._batches(part)

    def _batches(self, part: _Part) -> Iterator[pa.RecordBatch]:
        uri, values = part.file.uri, part.file.partition_values
        # A question that reads no column has a stand-in, which is null.
        constants = {
            column.name: pa.scalar(values.get(column.name), column.type)
            for column in self.schema
            if column.name not in self.reader.columns.names
        }
        with opened(uri, self.reader.KIND) as file:
            if file.size() != part.size:
                raise FileError(f"{plain(uri)!r} has changed since it was listed; ask again")
            for batch in self.reader.batches(uri, file, part.chunks):
                columns = dict(zip(batch.schema.names, batch.columns, strict=True))
                columns |= {name: pa.repeat(value, len(batch)) for name, value in constants.items()}
                yield pa.record_batch(columns)
