import duckdb
import numpy as np
import pyarrow as pa
import pytest
from tables import AGGREGATES, KEYS, assert_same, random_table

import keyfold as kf


def ask_both(rng, table, keys, count, **options):
    names = [str(name) for name in rng.choice(list(AGGREGATES), count, replace=False)]
    answer = kf.combine_per_key(
        pa.Table.from_batches(table.to_batches(int(rng.integers(100, 40_000)))),
        keys,
        {name: AGGREGATES[name][0] for name in names},
        sorted=True,
        **options,
    )
    columns = ", ".join([*keys, *(f'{AGGREGATES[name][1]} AS "{name}"' for name in names)])
    query = f"SELECT {columns} FROM t GROUP BY ALL ORDER BY {', '.join(keys)}"
    assert_same(pa.table(answer), pa.table(duckdb.connect().register("t", table).sql(query)))
    return answer


@pytest.mark.parametrize("seed", range(30))
def test_random_questions_get_duckdbs_answers(seed):
    rng = np.random.default_rng(seed)
    table = random_table(rng, int(rng.choice([1, 50, 3_000, 70_000])))
    keys = [str(key) for key in rng.choice(KEYS, rng.integers(1, 4), replace=False)]
    limit = [None, 48 << 20][seed % 2]
    ask_both(rng, table, keys, 8, hot_keys=int(rng.choice([0, 0, 5])), memory_limit=limit)


@pytest.mark.parametrize(("seed", "other_key"), [(0, "small"), (1, "word"), (2, "url")])
def test_questions_large_enough_to_be_partitioned_get_duckdbs_answers(seed, other_key):
    rng = np.random.default_rng(seed)
    table = random_table(rng, 400_000)
    table = table.append_column("id", pa.array(rng.integers(0, 300_000, len(table)) << 40))
    answer = ask_both(rng, table, ["id", other_key], 4, threads=2)
    assert "partitioned" in answer.report.strategy


@pytest.mark.parametrize("seed", range(8))
def test_limits_get_duckdbs_answers(seed):
    rng = np.random.default_rng(seed)
    table = random_table(rng, 400_000)
    table = table.append_column("id", pa.array((rng.random(len(table)) ** 3 * 2e6).astype(int)))
    keys = ["id", *(["word"] if seed % 2 else [])]
    aggregate, sql = [
        (kf.count(), "count(*)"),
        (kf.count_distinct("url"), "count(DISTINCT url)"),
        (kf.sum("small"), "sum(small)::BIGINT"),
        (kf.max("url"), "max(url)"),
    ][seed // 2]
    limit = int(rng.choice([1, 10, 5_000]))
    answer = kf.combine_per_key(
        table, keys, {"a": aggregate}, order_by=kf.descending("a"), limit=limit, threads=2
    )
    keys = ", ".join(keys)
    query = f"SELECT {keys}, {sql} AS a FROM t GROUP BY ALL ORDER BY a DESC, {keys} LIMIT {limit}"
    assert_same(pa.table(answer), pa.table(duckdb.connect().register("t", table).sql(query)))
