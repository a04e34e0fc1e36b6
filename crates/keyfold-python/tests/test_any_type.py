"""Whatever form an array takes, the answer is valid Arrow and that of a clean copy."""

import os
import random

import pyarrow as pa
import pytest
from arrays import random_type, untidy

import keyfold as kf

FOR_ALL = {
    "count": kf.count("v"),
    "min": kf.min("v"),
    "max": kf.max("v"),
    "min_by": kf.min_by("v", "v"),
    "max_by": kf.max_by("v", "v"),
    "top": kf.top("v", 2),
    "first": kf.first("v"),
    "last": kf.last("v", order_by=kf.descending("k")),
    "list": kf.to_list("v", order_by="v"),
    "distinct": kf.count_distinct("v"),
    "about": kf.approx_count_distinct("v"),
}
FOR_SOME = {"sum": kf.sum("v"), "mean": kf.mean("v"), "median": kf.median("v")}


def valid(answer):
    table = pa.table(answer)
    table.validate(full=True)
    return table


def aggregates_for(schema):
    aggregates = dict(FOR_ALL)
    for name, agg in FOR_SOME.items():
        try:
            kf.Aggregator(schema, "k", {name: agg})
            aggregates[name] = agg
        except kf.UnsupportedTypeError:
            pass
    return aggregates


@pytest.mark.parametrize("seed", range(int(os.environ.get("KEYFOLD_TYPE_SEEDS", 150))))
def test_an_untidy_table_has_the_answer_of_a_clean_one(seed):
    rng = random.Random(seed)
    kinds = {name: random_type(rng) for name in ("k", "v")}
    rows = rng.choice([1, 5, 40])
    values = {name: [draw() for _ in range(rows)] for name, (_, draw) in kinds.items()}
    clean = pa.table({name: pa.array(values[name], kind) for name, (kind, _) in kinds.items()})

    def part(start, end):
        return pa.table({n: untidy(rng, kinds[n][0], values[n][start:end]) for n in ("v", "k")})

    aggregates = aggregates_for(clean.schema)
    wanted = valid(kf.combine_per_key(clean, "k", aggregates, sorted=True))
    assert wanted["min"].equals(wanted["min_by"]) and wanted["max"].equals(wanted["max_by"])
    assert wanted.schema.field("k").type == clean["k"].type
    assert wanted.schema.field("first").type == clean["v"].type

    whole = part(0, rows)
    whole.validate(full=True)
    assert valid(kf.combine_per_key(whole, "k", aggregates, sorted=True)).equals(wanted)

    front, back = part(0, rows // 2), part(rows // 2, rows)
    limit = rng.choice([None, 1 << 20])
    first = kf.Aggregator(front.schema, "k", aggregates)
    second = kf.Aggregator(back.schema, "k", aggregates, sorted=True, memory_limit=limit)
    first.push(front)
    for state in first.state_partitions(2):
        second.merge(state)
    second.push(back if rng.random() < 0.5 else part(rows // 2, rows))
    assert valid(second.finish()).equals(wanted)


@pytest.mark.parametrize("seed", range(20))
def test_untidy_rows_survive_the_way_through_partitions(seed):
    rng = random.Random(seed)
    kind, draw = random_type(rng)
    values = [draw() for _ in range(100)]
    keys = pa.array(range(20_000))

    def answer(column):
        table = pa.table({"k": keys, "v": pa.chunked_array([column] * 200)})
        aggregates = {name: FOR_ALL[name] for name in ("count", "first", "max")}
        return valid(kf.combine_per_key(table, "k", aggregates, sorted=True, memory_limit=1 << 20))

    assert answer(untidy(rng, kind, values)).equals(answer(pa.array(values, kind)))
