"""Types that were inferred widen, and declared ones hold."""

import io
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

import keyfold as kf

TOTAL = {"total": kf.sum("v")}


def pushed(*parts, schema=None):
    running = kf.Aggregator(schema, [], TOTAL)
    for part in parts:
        running.push(part)
    return running


@pytest.mark.parametrize(
    ("values", "total"),
    [
        ([10, 9.5], 19.5),
        ([Decimal("1.50"), Decimal("12.50"), 1], Decimal("15.00")),
        ([None, 2, None], 2),
        ([2**53 + 1, 2.0], 2**53 + 3),
    ],
)
@pytest.mark.parametrize("shape", [lambda value: [{"v": value}], lambda value: {"v": [value]}])
def test_values_meet_in_any_order(values, total, shape):
    for parts in ([*map(shape, values)], [*map(shape, reversed(values))]):
        for running in (pushed(*parts), kf.load(pushed(part).state() for part in parts)):
            (row,) = running.finish().to_pylist()
            assert repr(row["total"]) == repr(total)


def test_a_value_that_no_type_holds_is_named_and_nothing_is_lost():
    running = pushed([{"v": 2**53 + 1}])
    with pytest.raises(kf.InputError, match="9007199254740993"):
        running.push([{"v": 0.5}])
    assert running.finish().to_pylist() == [{"total": 2**53 + 1}]


def test_a_total_beyond_64_bits_widens_whole_or_not_at_all():
    running = pushed({"v": [2**62] * 4})
    with pytest.raises(kf.InputError, match=str(2**64)):
        running.push({"v": [0.5]})
    running.push({"v": [Decimal("0.5")]})
    assert running.finish().to_pylist() == [{"total": 2**64 + Decimal("0.5")}]


def test_a_csv_in_chunks_gives_the_whole_files_answer():
    text = "city,v\n,1\n,2\nOslo,3\n,\nBergen,0.5\nOslo,7\n,8\n,9\n"
    question = {"keys": "city", "aggregates": TOTAL | {"n": kf.count_distinct("v")}, "sorted": True}
    whole = kf.combine_per_key(pd.read_csv(io.StringIO(text)), **question).to_pylist()
    for rows in (1, 2, 3):
        chunks = pd.read_csv(io.StringIO(text), chunksize=rows)
        assert kf.combine_per_key(chunks, **question).to_pylist() == whole


def test_a_declared_schema_holds():
    schema, parts = pa.schema({"v": pa.int64()}), [pa.table({"v": [1.0]}), pa.table({"v": [0.5]})]
    with pytest.raises(kf.InputError, match=r"0\.5"):
        kf.combine_per_key(parts, [], TOTAL, schema=schema)
    with pytest.raises(kf.StateError, match=r"1\.5"):
        pushed(schema=schema).merge(pushed(*parts).state())
    assert (
        repr(kf.combine_per_key(parts[:1], [], TOTAL, schema=schema).to_pylist()[0]["total"]) == "1"
    )
    assert kf.combine_per_key(iter([]), "v", TOTAL, schema=schema).to_pylist() == []


def test_saved_aggregates_are_asked_for_by_name():
    running = kf.Aggregator(keys="v", aggregates={"rows": kf.count()} | TOTAL)
    running.push({"v": [1, 2]})
    assert running.ask([], ["total"]).to_pylist() == [{"total": 3}]
    with pytest.raises(kf.ArgumentError, match="'rows', 'total'"):
        running.ask([], ["sum"])


def test_dicts_take_the_type_that_a_table_has_shown():
    running = kf.Aggregator(keys="tags", aggregates=TOTAL)
    tags = pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64()))
    running.push(pa.table({"tags": tags, "v": [1]}))
    running.push([{"tags": {"a": 1}, "v": 2}])
    assert running.finish().to_pylist() == [{"tags": [("a", 1)], "total": 3}]
