"""Numbers as people write them: literals, shares and weights."""

import math
import operator
import pickle
import random
import shutil
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import keyfold as kf

FIXTURES = Path(__file__).parents[3] / "tests" / "fixtures"
x = kf.col("x")


def cents(*texts):
    return pa.array(map(Decimal, texts), pa.decimal128(9, 2))


def total(columns, aggregate, **options):
    return kf.combine_per_key(columns, [], {"r": aggregate}, **options).to_pylist()[0]["r"]


def test_a_literal_means_what_it_prints_as_wherever_it_goes():
    discounts, narrow = {"x": cents("0.05", "0.06", "0.07")}, {"x": np.float32([0.7, 0.1])}
    assert total(discounts, kf.count(), where=(x >= 0.05) & (x <= 0.07)) == 3
    assert total(discounts, kf.count(filter=x.is_in(np.float32([0.05, 0.07])))) == 2
    assert total(discounts, kf.histogram("x", [0.05, 0.07])) == [0, 2, 1]
    assert total(narrow, kf.count(filter=x == 0.7)) == 1
    assert total(narrow, kf.histogram("x", [0.7])) == [1, 1]
    at_most = kf.col("r") <= Decimal("0.10")
    assert total({"x": cents("0.05", "0.15")}, kf.mean("x"), having=at_most) == 0.1


def test_times_of_numpy_and_arrow_keep_their_ticks():
    spans = {"x": pa.array([5, 50], pa.duration("ns"))}
    assert total(spans, kf.count(filter=x == np.timedelta64(5, "10ns"))) == 1
    assert total(spans, kf.count(filter=x > np.timedelta64(4_999, "ps"))) == 2
    clock = pa.array([0, 1], pa.time64("ns"))
    assert total({"x": clock}, kf.max("x", filter=x < clock[1])).microsecond == 0
    assert total({"x": clock}, kf.count(filter=x == clock[1])) == 1
    days = {"x": pa.array([0, 3_000_000], pa.date32())}
    assert total(days, kf.count(filter=x > np.datetime64("10000"))) == 1
    with pytest.raises(kf.ArgumentError, match="no fixed length"):
        x.is_in([np.timedelta64(5, "Y")])


def test_literals_and_long_chains_survive_json_and_pickle():
    values = [
        0.1,
        Decimal.from_float(0.1),
        1e300,
        -5e-324,
        2**70,
        math.nan,
        -math.inf,
        True,
        "1",
        b"1",
        None,
    ]
    links = [x == value for value in values * 200]
    for chain in (reduce(operator.or_, links), reduce(lambda a, b: b | a, reversed(links))):
        assert kf.from_json(kf.to_json([], {}, where=chain))["where"] == reduce(operator.or_, links)
        assert hash(pickle.loads(pickle.dumps(chain))) == hash(chain)


@pytest.mark.parametrize("seed", range(30))
def test_columns_of_any_two_types_compare_as_fractions_do(seed):
    rng = random.Random(seed)
    kinds = [pa.int64(), pa.uint64(), pa.float32(), pa.float64(), pa.decimal64(18, 3)]
    kinds += [pa.decimal128(38, scale) for scale in (0, 2, 20, 36)] + [pa.decimal256(76, 45)]

    def column(kind, number):
        scale = getattr(kind, "scale", 0)
        if pa.types.is_floating(kind):
            return float(number)
        units = math.floor(number * 10**scale) + rng.choice([0, 0, 1])
        if pa.types.is_integer(kind):
            return max(0, units) % 2**63
        return Decimal(
            f"{int(math.copysign(1, units)) * (abs(units) % 10**kind.precision)}e-{scale}"
        )

    numbers = [
        Fraction(rng.randrange(-(10 ** rng.randrange(20)), 10 ** rng.randrange(20)), divisor)
        for divisor in rng.choices([1, 4, 10, 3], k=300)
    ]
    left, right = (pa.array([column(k, n) for n in numbers], k) for k in rng.sample(kinds, 2))
    pairs = [(Fraction(a), Fraction(b)) for a, b in zip(left.tolist(), right.tolist(), strict=True)]
    for compare in (operator.lt, operator.eq, operator.ge):
        counted = kf.count(filter=compare(x, kf.col("y")))
        assert total({"x": left, "y": right}, counted) == sum(compare(*pair) for pair in pairs)


@pytest.mark.parametrize("count", [3, 6, 7, 49, 100])
def test_the_float_nearest_to_a_rank_picks_that_rank(count):
    ranks = list(range(1, count + 1))
    for values in (ranks, cents(*ranks)):
        picked = kf.quantiles("x", [rank / count for rank in ranks], interpolate=False)
        assert total({"x": values}, picked) == ranks
        between = kf.quantiles("x", [(rank - 1) / (count - 1) for rank in ranks])
        assert total({"x": values}, between) == ranks
    just_over = math.nextafter(1 / count, 1)
    assert total({"x": ranks}, kf.quantile("x", just_over, interpolate=False)) == 2


@pytest.mark.parametrize(
    ("values", "weights", "mean"),
    [
        ([10, 11, 12], cents("0.10", "0.20", "-0.30"), None),
        ([10.0, 11.0, 12.0], cents("0.10", "0.20", "-0.30"), None),
        (cents("0.10"), [3], 0.1),
        (cents("0.10"), [3.0], 0.1),
        ([math.inf, 4.0], [0, 2], 4),
        ([math.nan, 4.0], [0.0, 2.0], 4),
        ([math.inf, 4.0], [1, 2], math.inf),
        ([2**62, -(2**62), 1], [True, True, True], 1 / 3),
        ([1, None], [None, 1], None),
    ],
)
@pytest.mark.parametrize("exact", [False, True])
def test_weighted_means(values, weights, mean, exact):
    assert total({"x": values, "w": weights}, kf.mean("x", exact, weight="w")) == mean


@pytest.mark.parametrize("seed", range(40))
def test_an_exact_weighted_mean_is_the_float_nearest_to_the_true_one(seed):
    rng = random.Random(seed)

    def digits(most, scale):
        return Decimal(f"{rng.randrange(-(10 ** rng.randrange(most)), 10**most)}e-{scale}")

    draws = {
        pa.int8(): lambda: rng.randrange(-128, 128),
        pa.int64(): lambda: rng.randrange(-(2**63), 2**63),
        pa.uint64(): lambda: rng.randrange(2**64),
        pa.decimal128(9, 2): lambda: digits(9, 2),
        pa.decimal128(38, 7): lambda: digits(38, 7),
        pa.decimal256(76, 30): lambda: digits(76, 30),
        pa.float64(): lambda: rng.uniform(-1, 1) * 10 ** rng.randrange(-30, 30),
    }
    kinds = rng.choices(list(draws), k=2)
    values, weights = ([draws[kind]() for _ in range(60)] for kind in kinds)
    table = pa.table({"x": pa.array(values, kinds[0]), "w": pa.array(weights, kinds[1])})
    mean = kf.mean("x", exact=pa.float64() in kinds, weight="w")
    halves = [kf.Aggregator(table, [], {"r": mean}) for _ in range(2)]
    halves[0].push(table[:25])
    halves[1].push(table[25:])
    true = sum(map(operator.mul, map(Fraction, values), map(Fraction, weights)))
    true /= sum(map(Fraction, weights))
    assert kf.load([half.state() for half in halves]).finish().to_pylist() == [{"r": float(true)}]


OLD_ROWS = pa.table(
    {
        "d": cents("0.05", "0.06", "0.07"),
        "f": pa.array([0.7, 0.1, 0.5], pa.float32()),
        "x": [0.1, 0.2, 0.7],
        "n": [1, 2, 3],
        "t": [datetime(2024, 1, 2, 2)] * 3,
    }
)


def test_a_question_of_format_2_keeps_its_meaning_through_more_rows_and_saves(tmp_path):
    path = FIXTURES / "v2-changed-meanings.keyfold"
    loaded = kf.load(path)
    loaded.push(OLD_ROWS)
    again = kf.load([loaded.state(), shutil.copy(path, tmp_path)])
    wanted = {"decimals": 6, "narrow": 0, "wide": 0, "bins": [3, 6], "listed": 3}
    assert again.ask(window=None).to_pylist() == [wanted]
    months = again.ask([], {}, window=kf.months("t", time_zone="America/New_York"))
    assert months.to_pylist()[0]["window_start"] == datetime(2024, 1, 1, 5)
    rewritten = {
        "decimals": kf.count(filter=(kf.col("d") >= 0.05) & (kf.col("d") <= 0.07)),
        "narrow": kf.count(filter=kf.col("f") == 0.7),
        "wide": kf.count(filter=x <= Decimal("0.1")),
        "bins": kf.histogram("d", [0.05]),
        "listed": kf.count(filter=kf.col("f").is_in([0.1, 0.5])),
    }
    for name, aggregate in rewritten.items():
        today = kf.Aggregator(
            OLD_ROWS, [], again.aggregates | {name: aggregate}, window=again.window
        )
        with pytest.raises(kf.StateError, match="another question"):
            today.merge_file(path)
        with pytest.raises(kf.ArgumentError, match="cannot give"):
            again.ask([], {name: aggregate})


def test_state_of_format_2_merges_where_its_numbers_pick_the_same_values():
    aggregates = {
        "wide": kf.count(filter=x > 0.1),
        "whole": kf.count(filter=kf.col("n") > 1.1),
        "cents": kf.count(filter=kf.col("d") >= 0.06),
        "by_decimals": kf.mean("n", weight="d"),
        "of_decimals": kf.mean("d", weight="n"),
        "of_floats": kf.mean("x", weight="d"),
    }
    path, more = FIXTURES / "v2-same-meanings.keyfold", OLD_ROWS[1:]
    running = kf.Aggregator(OLD_ROWS, [], aggregates, where=kf.col("f") > 0)
    running.merge_file(path)
    running.push(more)
    [whole] = kf.combine_per_key([OLD_ROWS, more], [], aggregates).to_pylist()
    assert running.finish().to_pylist() == [pytest.approx(whole, rel=1e-15)]
    assert kf.load(path).ask([], {"n": aggregates["cents"]}).to_pylist() == [{"n": 2}]
