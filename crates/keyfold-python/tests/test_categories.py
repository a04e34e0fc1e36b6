"""Categories come back from `to_polars` and `to_pandas`, so that an answer joins its input."""

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

import keyfold as kf

SIZES = ["small", "medium", "large", "huge"]
VALUES = ["large", None, "small", "large"]
N = {"n": kf.count()}
ONE_VALUE = {
    "min": kf.min("v"),
    "max": kf.max("v"),
    "mode": kf.mode("v"),
    "first": kf.first("v"),
    "last": kf.last("v"),
    "min_by": kf.min_by("v", "i"),
    "max_by": kf.max_by("v", "i"),
    "latest": kf.latest("v", "at"),
    "median": kf.median("v", interpolate=False),
}
LISTS = {
    "top": kf.top("v", 2),
    "bottom": kf.bottom("v", 2, by="i"),
    "all": kf.to_list("v"),
    "quartiles": kf.quantiles("v", [0.25, 0.75], interpolate=False),
}
OTHERS = {"text": kf.concat("v", "+"), "where": kf.max_by("i", "v"), "n": kf.count_distinct("v")}
EXTRA = {"i": range(4), "at": pd.date_range("2024-01-01", periods=4).to_numpy("M8[us]")}

IS_POLARS_RECENT = tuple(map(int, pl.__version__.split(".")[:2])) >= (1, 44)
needs_nested_polars = pytest.mark.skipif(not IS_POLARS_RECENT, reason="Polars is too old")
POLARS_TYPES = [
    pl.Categorical(),
    pl.Categorical(pl.Categories("sizes", physical=pl.UInt8)),
    pytest.param(pl.Enum(SIZES), marks=needs_nested_polars),
]


def in_pandas(values=VALUES, categories=SIZES, ordered=True):
    return pd.DataFrame({"v": pd.Categorical(values, categories, ordered)})


@pytest.mark.parametrize("kind", POLARS_TYPES, ids=str)
def test_an_answer_joins_its_polars_frame(kind):
    frame = pl.DataFrame({"v": pl.Series(VALUES, dtype=kind), **EXTRA})
    for data in (frame, frame.lazy(), frame.to_dict()):
        answer = kf.combine_per_key(data, "v", N, memory_limit="1GB")
        joined = frame.join(answer.to_polars(), "v", nulls_equal=True).sort("i")
        assert joined["n"].to_list() == [2, 1, 1, 2]
        assert not pa.types.is_dictionary(answer.schema.field("v").type)

    aggregates = ONE_VALUE | LISTS | OTHERS | {"row": kf.first(["i", "v"])}
    answer = kf.combine_per_key(frame, [], aggregates | {"rows": kf.to_list(["v"])})
    assert answer.to_polars().to_dicts() == answer.to_pylist()
    assert dict(answer.to_polars().schema) == {
        **dict.fromkeys(ONE_VALUE, kind),
        **dict.fromkeys(LISTS, pl.List(kind)),
        **{"text": pl.String, "where": pl.Int64, "n": pl.Int64},
        "row": pl.Struct({"i": pl.Int64, "v": kind}),
        "rows": pl.List(pl.Struct({"v": kind})),
    }


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    "categories",
    [
        SIZES,
        [2**53 + 1, 2**53, 0],
        [True, False],
        [0.5, -1.0],
        pd.interval_range(0, 3)[::-1],
        pd.period_range("2024-01", periods=3, freq="M"),
        pd.date_range("2024-01-01", periods=3, tz="Europe/Oslo"),
    ],
    ids=lambda categories: type(categories[0]).__name__,
)
def test_an_answer_joins_its_pandas_frame(categories, ordered):
    column = pd.Categorical.from_codes([1, -1, 0, 1], categories, ordered)
    frame = pd.DataFrame({"v": column, **EXTRA})
    for data in (frame, frame.set_index("v"), dict(frame.items())):
        answer = kf.combine_per_key(data, "v", N | ONE_VALUE).to_pandas()
        assert frame.merge(answer, "left", "v")["n"].tolist() == [2, 1, 1, 2]
        for name in ("v", *ONE_VALUE):
            assert answer[name].cat.codes.tolist() == answer["v"].cat.codes.tolist()
            pd.testing.assert_index_equal(answer[name].cat.categories, column.categories)
            assert answer[name].cat.ordered == ordered
    assert kf.combine_per_key(frame, "v", N, limit=0).to_pandas()["v"].dtype == column.dtype


def test_ordered_categories_cross_between_libraries():
    table = pa.Table.from_pandas(in_pandas())
    sql = f"SELECT unnest(['large', NULL, 'small'])::ENUM{tuple(SIZES)} AS v"
    for data in (
        in_pandas(),
        table,
        table.to_batches(1),
        table.to_reader(),
        {"v": table["v"]},
        pa.dataset.dataset(table),
        duckdb.sql(sql),
    ):
        answer = kf.combine_per_key(data, kf.rollup("v"), {}, sorted=True)
        assert answer.to_polars()["v"].dtype == pl.Enum(SIZES)
        assert answer.to_pandas()["v"].dtype == in_pandas()["v"].dtype
        assert answer.to_pandas()["v"].dropna().tolist() == ["small", "large"]


def test_categories_with_no_order_cross_between_libraries():
    for data in (
        in_pandas(ordered=False),
        pl.DataFrame({"v": pl.Series(VALUES, dtype=pl.Categorical)}),
        pa.table({"v": pa.array(VALUES).dictionary_encode()}),
    ):
        answer = kf.combine_per_key(data, "v", {}, sorted=True)
        assert answer.to_polars()["v"].dtype == pl.Categorical
        assert answer.to_pandas()["v"].dropna().tolist() == ["large", "small"]
        assert not answer.to_pandas()["v"].cat.ordered


def test_every_answer_of_an_aggregator_has_categories():
    frame = in_pandas().assign(**EXTRA)
    kind = frame["v"].dtype
    running = kf.Aggregator(frame, "v", {"top": kf.max("v")})
    running.push([{"v": None}])
    with pytest.raises(kf.InputError, match="contradict"):
        running.push(in_pandas(categories=SIZES[::-1]))
    running.push(frame)
    assert running.ask([], {"most": kf.max("v")}).to_pandas()["most"].dtype == kind
    assert list(running.snapshot().to_pandas().dtypes) == [kind, kind]
    assert list(running.finish().to_pandas().dtypes) == [kind, kind]

    stream = kf.Aggregator(None, "v", N, window=kf.days("at"), panes=kf.panes(keep_dropped=True))
    stream.push(frame)
    assert stream.advance(delay="1d").to_pandas()["v"].dtype == kind
    stream.push(frame)
    assert stream.take_dropped().to_pandas()["v"].dtype == kind


def test_a_schema_declares_the_order_for_plain_values():
    sql = f"SELECT NULL::ENUM{tuple(SIZES)} AS v, 1 AS i"
    schemas = [in_pandas().assign(i=1), pa.table(in_pandas().assign(i=1)), duckdb.sql(sql)]
    if IS_POLARS_RECENT:
        declared = pl.Schema({"v": pl.Enum(SIZES), "i": pl.Int64})
        schemas += [declared, pl.LazyFrame(schema=declared)]
    for schema in schemas:
        running = kf.Aggregator(schema, "i", {"most": kf.max("v")})
        running.push([{"v": "large", "i": 1}])
        running.push({"v": ["medium"], "i": [1]})
        with pytest.raises(kf.InputError, match="no place"):
            running.push([{"v": "tiny", "i": 1}])
        most = running.finish().to_polars()["most"]
        assert most.to_list() == ["large"] and most.dtype == pl.Enum(SIZES)


def test_values_that_cannot_be_categories_of_pandas_stay_plain():
    floats = pa.table({"v": pa.array([float("nan"), 1.0, None]).dictionary_encode()})
    keys = kf.combine_per_key(floats, "v", {}, sorted=True).to_pandas()["v"]
    assert keys[0] == 1 and keys.isna().tolist() == [False, False, True]


def test_parts_with_different_categories_lose_no_value():
    def keys(*parts):
        answer = kf.combine_per_key(parts, "v", {})
        values = answer.to_arrow()["v"].to_pylist()
        assert answer.to_polars()["v"].to_list() == answer.to_pandas()["v"].tolist() == values
        return answer.to_pandas()["v"].cat

    few, every = in_pandas(["small"], ["small", "large"]), in_pandas(["huge"])
    for grown in (keys(few, every), keys(every, few)):
        assert grown.ordered and list(grown.categories) == SIZES
    assert not keys(every, in_pandas(["small"], SIZES[::-1])).ordered
    assert not keys(every, pd.DataFrame({"v": ["tiny"]})).ordered
    unordered = [in_pandas([value], [value], ordered=False) for value in "ba"]
    assert list(keys(*unordered).categories) == ["b", "a"]


@needs_nested_polars
def test_a_value_outside_a_nested_enum_is_not_lost():
    frame = pl.DataFrame({"v": pl.Series([["small"]], dtype=pl.List(pl.Enum(SIZES)))})
    answer = kf.combine_per_key([frame, pl.DataFrame({"v": [["tiny"]]})], "v", {})
    assert sorted(answer.to_polars()["v"].to_list()) == [["small"], ["tiny"]]
