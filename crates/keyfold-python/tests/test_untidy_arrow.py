"""Arrow data that is lent, invalid, blank or still growing."""

import random

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import keyfold as kf

N = {"n": kf.count()}


@pytest.mark.parametrize("rows", [10, 70_000])
@pytest.mark.parametrize("form", ["batches", "frames", "reader", "dictionaries", "pushed"])
def test_a_generator_may_fill_one_buffer_again(form, rows):
    keys, entries, places = np.zeros(rows, np.int64), np.zeros(1, np.int64), np.zeros(rows, np.int8)

    def parts():
        for key in range(50):
            keys[:] = entries[:] = key
            column = (
                pa.DictionaryArray.from_arrays(places, entries) if form == "dictionaries" else keys
            )
            yield (pl.DataFrame if form == "frames" else pa.record_batch)({"k": column, "v": keys})

    asked = {"sum": kf.sum("v")}
    if form == "pushed":
        running = kf.Aggregator(keys="k", aggregates=asked, sorted=True)
        running.push(parts())
        answer = running.finish()
    else:
        schema = pa.schema({"k": pa.int64(), "v": pa.int64()})
        given = pa.RecordBatchReader.from_batches(schema, parts()) if form == "reader" else parts()
        answer = kf.combine_per_key(given, "k", asked, sorted=True)
    assert answer.to_pylist() == [{"k": key, "sum": key * rows} for key in range(50)]


def unchecked(values, kind="string"):
    binary = {
        "string": pa.binary(),
        "large_string": pa.large_binary(),
        "string_view": pa.binary_view(),
    }
    return pa.array(values, binary[kind]).view(getattr(pa, kind)())


TEXT_FORMS = {
    "plain": unchecked,
    "large": lambda values: unchecked(values, "large_string"),
    "view": lambda values: unchecked(values, "string_view"),
    "dictionary": lambda values: pa.DictionaryArray.from_arrays(
        range(len(values)), unchecked(values)
    ),
    "list": lambda values: pa.ListArray.from_arrays(range(len(values) + 1), unchecked(values)),
    "struct": lambda values: pa.StructArray.from_arrays([unchecked(values)], ["s"]),
}


@pytest.mark.parametrize(
    "bad", [[b"caf\xe9"], [b"a long way from the caf\xe9"], [b"\xc3", b"\xa9"]]
)
@pytest.mark.parametrize("form", TEXT_FORMS)
def test_text_that_is_not_utf8_is_refused_by_column_and_row(form, bad):
    table = pa.table({"name": TEXT_FORMS[form]([b"tea", "café".encode(), *bad])})
    running = kf.Aggregator(table.schema, "name", N)
    running.push(table[:2])
    with pytest.raises(kf.InputError, match=r'row 4, field "name": its text is not UTF-8'):
        running.push(table)
    assert len(kf.load(running.state()).finish()) == 2
    for given, limit in ((table, None), (table, "1MiB"), (table.to_reader(), None)):
        with pytest.raises(kf.InputError, match=r'row 2, field "name"'):
            kf.combine_per_key(given, "name", N, memory_limit=limit)


def test_text_is_checked_though_a_later_table_widens_a_type():
    tables = [pa.table({"name": unchecked([b"caf\xe9"]), "v": [1]})]
    tables.append(pa.table({"name": ["tea"], "v": [0.5]}))
    for given in (tables, iter(tables)):
        with pytest.raises(kf.InputError, match=r'row 0, field "name"'):
            kf.combine_per_key(given, "name", {"v": kf.sum("v")})


def test_text_is_checked_before_its_buffer_is_filled_again():
    text, ends = bytearray(4), unchecked([b"cafe"]).buffers()[1]

    def batches():
        for word in (b"cafe", b"caf\xe9", b"cafe"):
            text[:] = word
            names = pa.Array.from_buffers(pa.string(), 1, [None, ends, pa.py_buffer(text)])
            yield pa.record_batch({"name": names})

    reader = pa.RecordBatchReader.from_batches(pa.schema({"name": pa.string()}), batches())
    with pytest.raises(kf.InputError, match=r'row 1, field "name"'):
        kf.combine_per_key(reader, "name", N)


def test_bytes_under_a_null_need_not_be_text():
    _, ends, data = unchecked([b"tea", b"\xff"]).buffers()
    names = pa.Array.from_buffers(pa.string(), 2, [pa.py_buffer(b"\x01"), ends, data])
    running = kf.Aggregator(keys="name", aggregates={}, sorted=True)
    running.push({"name": names})
    assert running.finish().to_pylist() == [{"name": "tea"}, {"name": None}]


def test_a_blank_column_of_another_type_is_taken_from_any_source():
    blank = pa.table({"k": pa.nulls(2, pa.float64())})
    running = kf.Aggregator(pa.schema({"k": pa.string()}), "k", N)
    for source in (blank, blank.to_reader(), pl.DataFrame(blank).lazy(), blank[:0]):
        running.push(source)
    with pytest.raises(kf.InputError, match="has type Float64"):
        running.push(pa.table({"k": [1.5]}).to_reader())
    assert running.finish().to_pylist() == [{"k": None, "n": 6}]


def test_a_null_may_hide_one_that_its_items_forbid():
    item, middle_is_null = pa.field("item", pa.float64(), nullable=False), pa.py_buffer(b"\x05")
    ends, items = pa.py_buffer(np.arange(4, dtype=np.int32)), [pa.array([1.0, None, 1.0])]
    shown = pa.Array.from_buffers(pa.list_(item), 3, [None, ends], children=items)
    hiding = [
        pa.Array.from_buffers(pa.list_(item), 3, [middle_is_null, ends], children=items),
        pa.Array.from_buffers(pa.list_(item, 1), 3, [middle_is_null], children=items),
        pa.Array.from_buffers(pa.struct({"a": shown.type}), 3, [middle_is_null], children=[shown]),
    ]
    for keys in hiding:
        asked = N | {"most": kf.max("k"), "first": kf.first("k")}
        one = keys[0].as_py()
        assert kf.combine_per_key({"k": keys}, "k", asked, sorted=True).to_pylist() == [
            {"k": one, "n": 2, "most": one, "first": one},
            {"k": None, "n": 1, "most": None, "first": None},
        ]
    with pytest.raises(kf.InputError, match='"k" holds a null that its type forbids'):
        kf.combine_per_key({"k": shown}, "k", N)


@pytest.mark.parametrize("memory_limit", [None, "1MiB"])
@pytest.mark.parametrize("place", ["end", "start", "middle", "anywhere"])
def test_each_push_may_bring_a_new_ordered_category(place, memory_limit):
    rng, order, seen = random.Random(place), ["first", "last"], []
    asked = {"most": kf.max("grade"), "least": kf.min("grade"), "top": kf.top("grade", 2)}
    running = kf.Aggregator(keys="k", aggregates=asked, sorted=True, memory_limit=memory_limit)
    for number in range(60):
        at = {"end": len(order), "start": 0, "middle": 1}.get(place, rng.randrange(len(order)))
        order.insert(at, f"{rng.random()}")
        rows = [(rng.randrange(40), rng.randrange(len(order))) for _ in range(8)] + [(number, at)]
        keys, places = zip(*rows, strict=True)
        grades = pa.DictionaryArray.from_arrays(places, order, ordered=True)
        running.push({"k": keys, "grade": grades})
        seen += [(key, order[place]) for key, place in rows]
    for row in running.finish().to_pylist():
        own = sorted((grade for key, grade in seen if key == row["k"]), key=order.index)
        assert (row["least"], row["most"], row["top"]) == (own[0], own[-1], own[::-1][:2])


def test_states_of_one_source_follow_each_other_in_an_aggregator_of_another():
    def state(items):
        running = kf.Aggregator(keys=[], aggregates={"first": kf.first("v")}, source=1)
        running.push({"v": [items]})
        return running.state()

    for values in ([[256], [1, 2]], [[1, 2], [256]]):
        merged = kf.Aggregator(keys=[], aggregates={"first": kf.first("v")})
        for items in values:
            merged.merge(state(items))
        assert merged.finish().to_pylist() == [{"first": values[0]}]
