"""Each engine's way of asking the questions.

An engine holds the table in its own in-memory form before the clock starts, uses every core, and
materialises the whole answer, except Hyper, which computes every group but hands over one, since
its way out is slow. An answer's columns are the keys, the window's start, and the aggregates.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from datetime import date, timedelta
from functools import reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
from workloads import Question

# Fetches an answer as Arrow, outside the clock.
Fetch = Callable[[], pa.Table]
# Answers one question.
Run = Callable[[], Fetch]
# Readies a question against a loaded table; None where the engine cannot ask it.
Planner = Callable[[Question], Run | None]

# What must be closed once an engine's questions are done.
SERVERS = ExitStack()

SQL = {
    "sum": "sum({0})",
    "mean": "avg({0})",
    "min": "min({0})",
    "max": "max({0})",
    "count": "count(*)",
    "median": "median({0})",
    "stddev": "stddev_samp({0})",
    "corr": "corr({0}, {1})",
    "count_distinct": "count(DISTINCT {0})",
}


NAME = re.compile(r"\b[a-z_]\w*")
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">=": operator.ge}


def operand(text: str, col: Callable[[str], Any]) -> Any:
    """A column, or arithmetic on some, whose text is both SQL and Python."""
    return eval(text, {name: col(name) for name in NAME.findall(text)})


def condition(question: Question, col: Callable[[str], Any]) -> Any:
    tests = [COMPARISONS[sign](col(name), value) for name, sign, value in question.where]
    return reduce(operator.and_, tests) if tests else None


def sql(question: Question, functions: dict[str, str], series: str) -> str | None:
    """The question as SQL; `series` unnests the integers from 0 up to {0}, exclusive."""
    if any(name not in functions for name, *_ in question.aggregates):
        return None
    keys = ", ".join(question.keys)
    columns = ", ".join(
        f"{functions[name].format(*args)} AS a{i}"
        for i, (name, *args) in enumerate(question.aggregates)
    )
    match question.window:
        case ("fixed", size):
            return f"SELECT {keys}, ts - ts % {size} AS w, {columns} FROM t GROUP BY {keys}, w"
        case ("sliding", size, period):
            # The expert's form: sum each period once, then add the periods up.
            return (
                f"SELECT k, p - i * {period} AS w, sum(s) AS a0 FROM "
                f"(SELECT k, p, s, {series.format(size // period)} AS i FROM "
                f"(SELECT k, ts - ts % {period} AS p, sum(v) AS s FROM t GROUP BY k, p) a) b "
                "GROUP BY k, w"
            )
        case ("sessions", gap):
            order = "PARTITION BY k ORDER BY ts"
            return (
                f"SELECT k, min(ts) AS w0, max(ts) + {gap} AS w1, {columns} FROM "
                f"(SELECT k, ts, v, sum(opens) OVER ({order}) AS n FROM "
                f"(SELECT k, ts, v, CASE WHEN ts - lag(ts) OVER ({order}) < {gap} "
                "THEN 0 ELSE 1 END AS opens FROM t) a) b GROUP BY k, n"
            )
    tests = " AND ".join(
        f"{name} {sign} " + (f"DATE '{value}'" if isinstance(value, date) else str(value))
        for name, sign, value in question.where
    )
    rows = f"t WHERE {tests}" if tests else "t"
    if not keys:
        return f"SELECT {columns} FROM {rows}"
    limit = f" ORDER BY a0 DESC LIMIT {question.top}" if question.top else ""
    order = f" ORDER BY {keys}" if question.is_sorted else ""
    return f"SELECT {keys}, {columns} FROM {rows} GROUP BY {keys}{order}{limit}"


def with_true_nullability(table: pa.Table) -> pa.Table:
    """A column that is declared to have no nulls is cheaper for some engines."""
    fields = (field.with_nullable(table[field.name].null_count > 0) for field in table.schema)
    return table.cast(pa.schema(fields))


def duckdb_engine(table: pa.Table) -> Planner:
    import duckdb

    db = duckdb.connect()
    db.execute("SET enable_progress_bar = false")
    db.register("source", table)
    db.execute("CREATE TABLE t AS FROM source")

    def plan(question: Question) -> Run | None:
        query = sql(question, SQL | {"top2": "max({0}, 2)"}, "unnest(range({0}))")
        create = f"CREATE OR REPLACE TABLE answer AS {query}"

        def run() -> Fetch:
            db.execute(create).fetchall()
            return lambda: pa.table(db.sql("FROM answer"))

        return run if query else None

    return plan


def datafusion_engine(table: pa.Table) -> Planner:
    import os

    import datafusion

    context = datafusion.SessionContext()
    batches, cores = table.to_batches(), os.cpu_count() or 1
    parts = [batches[i::cores] for i in range(cores)]
    context.register_record_batches("t", [part for part in parts if part])

    def plan(question: Question) -> Run | None:
        query = sql(question, SQL, "unnest(range({0}))")

        def run() -> Fetch:
            answer = context.sql(query).collect()
            return lambda: pa.Table.from_batches(answer)

        return run if query else None

    return plan


def clickhouse_engine(table: pa.Table) -> Planner:
    import tempfile

    from chdb import session

    db = session.Session()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "t.arrow"
        table = with_true_nullability(table)
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table)
        db.query("SET schema_inference_make_columns_nullable = 'auto'")
        db.query(
            f"CREATE OR REPLACE TABLE t ENGINE = Memory AS SELECT * FROM file('{path}', Arrow)"
        )
    functions = SQL | {
        "median": "quantileExactInclusive(0.5)({0})",
        "stddev": "stddevSamp({0})",
        "top2": "groupArraySorted(2)(-{0})",
    }

    def plan(question: Question) -> Run | None:
        query = sql(question, functions, "arrayJoin(range({0}))")

        def fetch() -> pa.Table:
            answer = pa.ipc.open_file(db.query("SELECT * FROM answer", "Arrow").bytes()).read_all()
            if question.aggregates[0][0] != "top2":
                return answer
            negated = [[-value for value in pair] for pair in answer["a0"].to_pylist()]
            return answer.drop_columns("a0").append_column("a0", pa.array(negated))

        def run() -> Fetch:
            db.query(f"CREATE OR REPLACE TABLE answer ENGINE = Memory AS {query}")
            return fetch

        return run if query else None

    return plan


def hyper_engine(table: pa.Table) -> Planner:
    import tempfile

    import pyarrow.parquet as pq
    from tableauhyperapi import Connection, CreateMode, HyperProcess, Telemetry

    folder = SERVERS.enter_context(tempfile.TemporaryDirectory())
    settings = {"log_config": "", "domain_socket_dir": folder}
    server = HyperProcess(Telemetry.DO_NOT_SEND_USAGE_DATA_TO_TABLEAU, parameters=settings)
    endpoint = SERVERS.enter_context(server).endpoint
    db = SERVERS.enter_context(Connection(endpoint, Path(folder, "t.hyper"), CreateMode.CREATE))
    path = Path(folder, "t.parquet")
    pq.write_table(with_true_nullability(table), path, compression="none", store_schema=False)
    db.execute_command(f"CREATE TABLE t AS SELECT * FROM external('{path}')")
    functions = SQL | {"median": "percentile_cont(0.5) WITHIN GROUP (ORDER BY {0})"}

    def quoted(columns: Iterable[str]) -> tuple[str, ...]:
        return tuple(NAME.sub(r'"\g<0>"', column) for column in columns)

    def plan(question: Question) -> Run | None:
        aggregates = tuple((name, *quoted(args)) for name, *args in question.aggregates)
        question = replace(question, keys=quoted(question.keys), aggregates=aggregates)
        query = sql(question, functions, "generate_series(0, {0} - 1)")
        order = ", ".join(f"a{i}" for i in range(len(aggregates)))
        timed = query if question.top else f"SELECT * FROM ({query}) q ORDER BY {order} LIMIT 1"

        def fetch() -> pa.Table:
            db.execute_command(f"COPY ({query}) TO '{path}' WITH (FORMAT => 'parquet')")
            return pq.read_table(path)

        def run() -> Fetch:
            db.execute_list_query(timed)
            return fetch

        return run if query else None

    return plan


def polars_engine(engine: str) -> Callable[[pa.Table], Planner]:
    def load(table: pa.Table) -> Planner:
        import polars as pl

        frame = pl.DataFrame(table).rechunk().lazy()
        with_nulls = {name for name in table.column_names if table[name].null_count}
        functions: dict[str, Callable[..., pl.Expr]] = {
            "sum": pl.sum,
            "mean": pl.mean,
            "min": pl.min,
            "max": pl.max,
            "count": pl.len,
            "median": pl.median,
            "stddev": pl.std,
            "corr": pl.corr,
            # Polars alone counts null as a value.
            "count_distinct": lambda column: (
                pl.col(column).drop_nulls() if column in with_nulls else pl.col(column)
            ).n_unique(),
            "top2": lambda column: pl.col(column).top_k(2),
        }
        ts = pl.col("ts")

        def aggregate(name: str, args: list[str]) -> pl.Expr:
            if all(map(NAME.fullmatch, args)):
                return functions[name](*args)
            return getattr(operand(args[0], pl.col), name)()

        def plan(question: Question) -> Run:
            rows = frame.filter(condition(question, pl.col)) if question.where else frame
            columns = [
                aggregate(name, args).alias(f"a{i}")
                for i, (name, *args) in enumerate(question.aggregates)
            ]
            match question.window:
                case ("fixed", size):
                    query = frame.group_by(*question.keys, ts - ts % size).agg(columns)
                case ("sliding", size, period):
                    starts = pl.int_ranges(ts - size + period, ts + period, period)
                    periods = frame.group_by("k", ts - ts % period).agg(columns)
                    spread = periods.with_columns(starts.alias("w")).explode("w")
                    query = spread.group_by("k", "w").agg(pl.sum("a0"))
                case ("sessions", gap):
                    opens = (ts.diff() >= gap) | (pl.col("k") != pl.col("k").shift())
                    number = opens.fill_null(True).cum_sum().alias("n")
                    bounds = [pl.first("k"), ts.min().alias("w0"), (ts.max() + gap).alias("w1")]
                    query = frame.sort("k", "ts").group_by(number).agg(bounds + columns)
                case _ if not question.keys:
                    query = rows.select(columns)
                case _:
                    query = rows.group_by(question.keys).agg(columns)
            if question.is_sorted:
                query = query.sort(question.keys)
            if question.top:
                query = query.top_k(question.top, by="a0")

            def run() -> Fetch:
                answer = query.collect(engine=engine)
                return lambda: answer.drop("n", strict=False).to_arrow()

            return run

        return plan

    return load


def keyfold_engine(table: pa.Table, threads: int | None = None) -> Planner:
    import keyfold as kf

    if "ts" in table.column_names:
        times = table["ts"].cast(pa.timestamp("ms"))
        table = table.set_column(table.column_names.index("ts"), "ts", times)

    def plan(question: Question) -> Run:
        aggregates = {
            f"a{i}": kf.top(*args, 2)
            if name == "top2"
            else getattr(kf, name)(
                *(arg if NAME.fullmatch(arg) else operand(arg, kf.col) for arg in args)
            )
            for i, (name, *args) in enumerate(question.aggregates)
        }
        kind, *spans = question.window or (None,)
        window = kind and getattr(kf, kind)("ts", *(timedelta(milliseconds=ms) for ms in spans))
        implied = ["window_end"] if kind in ("fixed", "sliding") else []
        top = {"order_by": kf.descending("a0"), "limit": question.top} if question.top else {}
        top |= {"sorted": question.is_sorted, "where": condition(question, kf.col)}

        def run() -> Fetch:
            answer = kf.combine_per_key(
                table, question.keys, aggregates, window=window, threads=threads, **top
            )
            return lambda: pa.table(answer).drop_columns(implied)

        return run

    return plan


ENGINES: dict[str, Callable[[pa.Table], Planner]] = {
    "keyfold": keyfold_engine,
    "duckdb": duckdb_engine,
    "polars-streaming": polars_engine("streaming"),
    "polars-in-memory": polars_engine("in-memory"),
    "datafusion": datafusion_engine,
    "clickhouse": clickhouse_engine,
    "hyper": hyper_engine,
}


def read(path: Path) -> pa.Table:
    """Reads a table, with `ts` as plain milliseconds: the cheapest form for every peer."""
    table = pa.ipc.open_file(pa.OSFile(str(path))).read_all()
    if "ts" not in table.column_names:
        return table
    index = table.column_names.index("ts")
    return table.set_column(index, "ts", table["ts"].cast(pa.int64()))
