"""Tables such as businesses keep: a web log, trades, sensors, a shop, and a survey of many columns.

All are generated. Their keys are what people group by and the other suites lack: a few thousand
long strings that repeat, UUIDs, e-mail addresses, floats, and several keys of mixed types.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from workloads import MINUTE_MS, Question, Rng, zipf_ranks

COUNT = (("count",),)
SURVEY_COLUMNS = 200
QUESTIONS = {
    "agents": Question("browsers", ("agent",), (("count",), ("sum", "bytes"))),
    "paths_by_status": Question("web", ("path", "status"), (("count",), ("mean", "seconds"))),
    "path_medians": Question("web", ("path",), (("median", "seconds"),)),
    "visits": Question("web", ("visit",), (("sum", "bytes"),)),
    "country_reach": Question(
        "web", ("country",), (("count_distinct", "visit"), ("count_distinct", "path"))
    ),
    "bars": Question(
        "trades",
        ("symbol",),
        (("min", "price"), ("max", "price"), ("sum", "shares"), ("count",)),
        ("fixed", 5 * MINUTE_MS),
    ),
    "price_levels": Question("trades", ("symbol", "price"), (("sum", "shares"),)),
    "top_accounts": Question("trades", ("account",), (("sum", "shares"),), top=50),
    "device_readings": Question(
        "sensors", ("device", "metric"), (("mean", "value"), ("stddev", "value"), ("max", "value"))
    ),
    "value_counts": Question("sensors", ("value",), COUNT),
    "products": Question("shop", ("product",), (("sum", "amount"), ("sum", "units"))),
    "top_customers": Question("shop", ("email",), (("sum", "amount"),), top=50),
    "five_keys": Question(
        "shop", ("day", "store", "channel", "category", "is_gift"), (("sum", "amount"),)
    ),
    "product_buyers": Question("shop", ("product",), (("count_distinct", "email"),)),
    "many_means": Question(
        "survey", ("household",), tuple(("mean", f"c{n}") for n in range(SURVEY_COLUMNS))
    ),
}


def terms(rng: Rng, count: int, least: int = 3, most: int = 10) -> list[str]:
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    return ["".join(rng.choice(letters, n)) for n in rng.integers(least, most + 1, count)]


def phrases(rng: Rng, count: int, separator: str, most: int) -> list[str]:
    pool = terms(rng, 2000)
    lengths = rng.integers(2, most + 1, count)
    return [separator.join(pool[at] for at in zipf_ranks(rng, n, len(pool))) for n in lengths]


def skewed(rng: Rng, pool: list[str], rows: int) -> pa.Array:
    return pc.take(pa.array(pool, pa.large_string()), zipf_ranks(rng, rows, len(pool)))


def even(rng: Rng, pool: list[str], rows: int) -> pa.Array:
    return pc.take(pa.array(pool), rng.integers(0, len(pool), rows))


def browsers(rng: Rng, rows: int) -> pa.Table:
    """It is apart from the web log, or the engines' copies of that would not fit in memory."""
    systems = [
        "Windows NT 10.0; Win64; x64",
        "Macintosh; Intel Mac OS X 10_15_7",
        "X11; Linux x86_64",
        "Linux; Android 14; Pixel 8",
    ]
    agents = [
        f"Mozilla/5.0 ({rng.choice(systems)}) AppleWebKit/537.36 (KHTML, like Gecko) "
        f"Chrome/{rng.integers(90, 140)}.0.{rng.integers(4000, 7000)}.{rng.integers(200)} "
        "Safari/537.36"
        for _ in range(3000)
    ]
    return pa.table({"agent": skewed(rng, agents, rows), "bytes": rng.integers(100, 200_000, rows)})


def web(rng: Rng, rows: int) -> pa.Table:
    visits = [str(uuid.UUID(bytes=rng.bytes(16), version=4)) for _ in range(rows // 20 + 1)]
    # A visit's requests lie near each other, among those of others.
    visit = (np.arange(rows) // 20 + rng.integers(0, 2000, rows)) % len(visits)
    return pa.table(
        {
            "path": skewed(rng, ["/" + path for path in phrases(rng, 20_000, "/", 6)], rows),
            "status": rng.choice([200, 304, 404, 500], rows, p=[0.85, 0.1, 0.04, 0.01]),
            "visit": pc.take(pa.array(visits), visit),
            "country": pc.take(
                pa.array(terms(rng, 200, 2, 2)), zipf_ranks(rng, len(visits), 200)[visit]
            ),
            "bytes": rng.integers(100, 200_000, rows),
            "seconds": rng.exponential(0.2, rows),
        }
    )


def trades(rng: Rng, rows: int) -> pa.Table:
    symbols = zipf_ranks(rng, rows, 5000)
    accounts = rows // 30 + 1
    return pa.table(
        {
            "symbol": pc.take(pa.array([term.upper() for term in terms(rng, 5000, 1, 5)]), symbols),
            "price": np.round(rng.uniform(5, 500, 5000)[symbols] + rng.normal(0, 0.3, rows), 2),
            "shares": rng.integers(1, 1000, rows),
            "account": rng.integers(10**9, 10**10, accounts)[rng.integers(0, accounts, rows)],
            "ts": pa.array(
                1_700_000_000_000 + np.sort(rng.integers(0, 390 * MINUTE_MS, rows)),
                pa.timestamp("ms"),
            ),
        }
    )


def sensors(rng: Rng, rows: int) -> pa.Table:
    """Devices report in turn, each with all of its metrics."""
    metrics = ["temperature", "humidity", "pressure", "battery_voltage", "signal_strength_dbm"]
    devices = [f"{site}-sensor-{n:03}" for site in terms(rng, 40) for n in range(100)]
    row = np.arange(rows)
    return pa.table(
        {
            "device": pc.take(pa.array(devices), row // len(metrics) % len(devices)),
            "metric": pc.take(pa.array(metrics), row % len(metrics)),
            # Adding zero leaves no -0.0, which not every engine groups with 0.0.
            "value": np.round(rng.normal(50, 20, rows), 2) + 0.0,
        }
    )


def shop(rng: Rng, rows: int) -> pa.Table:
    names, domains = terms(rng, 3000), terms(rng, 50)
    emails = [
        f"{names[first]}.{names[last]}@{domains[last % len(domains)]}.example"
        for first, last in rng.integers(0, len(names), (rows // 25 + 1, 2))
    ]
    return pa.table(
        {
            "product": skewed(rng, phrases(rng, 8000, " ", 8), rows),
            "email": even(rng, emails, rows),
            "day": pa.array(np.sort(rng.integers(19_000, 19_365, rows, np.int32)), pa.date32()),
            "store": rng.integers(1, 41, rows, np.int32),
            "channel": even(rng, ["web", "app", "in store", "marketplace partner"], rows),
            "category": skewed(rng, phrases(rng, 12, " & ", 3), rows),
            "is_gift": rng.random(rows) < 0.05,
            "amount": np.round(rng.lognormal(3, 1, rows), 2),
            "units": rng.integers(1, 6, rows, np.int32),
        }
    )


def survey(rng: Rng, rows: int) -> pa.Table:
    """It has a twentieth of the rows, as it is so wide."""
    rows = rows // 20 + 1
    columns = {f"c{n}": rng.random(rows) for n in range(SURVEY_COLUMNS)}
    return pa.table({"household": rng.integers(0, 20_000, rows), **columns})


TABLES: dict[str, Callable[[Rng, int], pa.Table]] = {
    make.__name__: make for make in (browsers, web, trades, sensors, shop, survey)
}
