"""Input from DuckDB, whose export to Arrow says less than its types do.

An ENUM arrives with no order and a BIT as mere bytes, so their Arrow types are put right. A
collation and the offset of a TIMETZ do not arrive at all, and a few values arrive as other values,
so those are refused.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, cast

from keyfold._categories import Categories
from keyfold._errors import InputError
from keyfold._libraries import library
from keyfold._native import Source
from keyfold._nested import members_of, with_members
from keyfold._pushdown import Filter, as_text, filter_for, translated
from keyfold._reading import Reading, refusal

_TIMETZ = "time with time zone"
_INSTANTS = ("date", "timestamp")
_ARITHMETIC = {"mean", "stddev", "quantile", "quantiles"}
# A filter means the same to DuckDB and to us only for these types.
_EXPORTED_AS_THEY_ARE = {
    *("boolean", "varchar", "enum", "float", "double", "decimal", "date", "timestamp"),
    *("timestamp_s", "timestamp_ms", "timestamp_ns", "timestamp with time zone"),
    *(sign + size for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint")),
}
_MOST_HOURS = 2**63 // (3600 * 10**9)

# By type: a test of the value `{}`, and what is wrong with a value that passes it.
_UNFIT = {
    "uhugeint": (
        f"{{}} >= '{2**127}'::UHUGEINT",
        "a UHUGEINT of 2^127 or more, which DuckDB exports as negative; cast it to VARCHAR",
    ),
    "interval": (
        f"abs(hour({{}})) >= {_MOST_HOURS}",
        "an INTERVAL with 292 years or more of hours, which Arrow cannot hold; give it in days",
    ),
    "time": ("hour({}) = 24", "the time 24:00:00, which Arrow lacks; cast it to VARCHAR"),
}
_UNFIT["time_ns"] = _UNFIT["time"]
_INFINITE = ("isinf({})", "an infinite time, which has no arithmetic; filter it with `isfinite`")

_BIT = {
    "ARROW:extension:name": "arrow.opaque",
    "ARROW:extension:metadata": json.dumps({"type_name": "bit", "vendor_name": "DuckDB"}),
}


def relation(data: Any, reading: Reading) -> Iterator[Source]:
    try:
        names = data.columns
        if not set(reading.used) <= set(names):
            yield Source.of_nulls(names, 0)
        elif not reading.used:
            yield Source.of_nulls([], data.aggregate("count(*)").fetchall()[0][0])
        else:
            yield from _used_columns(data, reading)
    except library("duckdb", "a relation").Error as error:
        raise InputError(f"DuckDB could not run the query: {error}") from error


def _used_columns(data: Any, reading: Reading) -> Iterator[Source]:
    columns = [
        (_quoted(name), name, kind)
        for name, kind in zip(data.columns, data.types, strict=True)
        if name in reading.used
    ]
    if len({name.lower() for name in data.columns}) < len(data.columns):
        # DuckDB takes "a" and "A" for one name, so these go by number.
        places = [place for place, name in enumerate(data.columns, 1) if name in reading.used]
        data = data.project(", ".join(f"#{place} AS column_{place}" for place in places))
        columns = [(new, *old[1:]) for new, old in zip(data.columns, columns, strict=True)]
    leaves = [(name, *leaf) for sql, name, kind in columns for leaf in _leaves(sql, kind)]
    _check_types(data, leaves)
    for _, name, kind in columns:
        if kind.id == "enum":
            reading.note(name, Categories(kind.children[0][1], is_ordered=True))

    terms = [f"{sql} AS {_quoted(name)}" for sql, name, _ in columns]
    if guards := _guards(data, columns, reading):
        unused_name = "_" * (1 + max(map(len, reading.used)))
        terms.append(f"CASE {guards} END::BOOLEAN AS {unused_name}")
    query = data.project(", ".join(terms))

    # An open result locks the connection, so none is opened until its rows are wanted.
    schema = Source.of_schema(Source(query.limit(0), reading.used), reading.used)
    if wanted := _filter(filter_for(reading.question, schema), columns):
        query = data.filter(wanted).project(", ".join(terms))
    if any(kind.id in ("enum", "bit") for _, _, kind in leaves):
        yield from _relabelled(query, schema, [kind for _, _, kind in columns], reading.used)
    else:
        yield schema
        yield Source(query, reading.used)


def _filter(wanted: Filter, columns: list[tuple[str, str, Any]]) -> str | None:
    known = {name: (sql, kind) for sql, name, kind in columns if kind.id in _EXPORTED_AS_THEY_ARE}

    def test(operator: str, name: str, values: list[Any]) -> str | None:
        texts = [as_text(value) for value in values]
        if name not in known or any("\0" in text for text in texts):
            return None
        sql, kind = known[name]
        if operator in ("is_null", "is_valid"):
            return f"{sql} IS {'' if operator == 'is_null' else 'NOT '}NULL"
        is_labelled = kind.id in ("enum", "varchar") and str(kind) != "VARCHAR"
        sql, kind = (f"{sql}::VARCHAR", "VARCHAR") if is_labelled else (sql, kind)
        listed = ", ".join(_quoted(text, "'") + f"::{kind}" for text in texts)
        return f"{sql} {operator} ({listed})"

    def join(kind: str, parts: list[str]) -> str:
        return f"({(' AND ' if kind == 'all' else ' OR ').join(parts)})"

    return cast(str | None, translated(wanted, test, join))


def _quoted(text: str, mark: str = '"') -> str:
    return mark + text.replace(mark, 2 * mark) + mark


def _members(sql: str, kind: Any) -> list[tuple[str, Any]]:
    """The SQL and the type of each member of a value. A list's item is its first."""
    if kind.id in ("list", "array"):
        return [(f"({sql})[1]", kind.children[0][1])]
    if kind.id == "map":
        return [(f"map_{part}s({sql})[1]", member) for part, member in kind.children]
    if kind.id in ("struct", "tuple"):
        picks = [_quoted(name, "'") if name else n for n, (name, _) in enumerate(kind.children, 1)]
        types = [member for _, member in kind.children]
        return [(f"({sql})[{pick}]", member) for pick, member in zip(picks, types, strict=True)]
    return []


def _leaves(sql: str, kind: Any) -> list[tuple[str, Any]]:
    return [leaf for member in _members(sql, kind) for leaf in _leaves(*member)] or [(sql, kind)]


def _is_lossless(data: Any) -> bool:
    """Whether the connection exports the types that Arrow lacks as opaque bytes."""
    setting = "count(*), current_setting('arrow_lossless_conversion')"
    return bool(data.limit(0).aggregate(setting).fetchall()[0][1])


def _check_types(data: Any, leaves: list[tuple[str, str, Any]]) -> None:
    for name, _, kind in leaves:
        if kind.id in ("type", "union"):
            raise refusal(name, kind, "which keyfold cannot read; cast it to VARCHAR")
        if kind.id == _TIMETZ and not _is_lossless(data):
            why = "which DuckDB exports without its offset; cast it to TIME or VARCHAR"
            raise refusal(name, kind, why)
    texts = [(name, sql) for name, sql, kind in leaves if kind.id == "varchar"]
    if not texts:
        return
    # No type shows its collation, but a text that takes on the type compares by it. As bytes, an
    # "a" with a combining accent is above "B" and differs from "á"; each collation changes one.
    samples = [f"coalesce(first({sql}::VARCHAR), 'a\u0301')" for _, sql in texts]
    probes = ", ".join(f"{sample} < 'B' OR {sample} = '\u00e1'" for sample in samples)
    are_collated = data.limit(0).aggregate(probes).fetchall()[0]
    for (name, _), is_collated in zip(texts, are_collated, strict=True):
        if is_collated:
            why = (
                "which keyfold would not follow; select what should be compared, such as lower(x), "
                'and add COLLATE "binary" to it'
            )
            raise refusal(name, "text with a collation", why)


def _guards(data: Any, columns: list[tuple[str, str, Any]], reading: Reading) -> str:
    """The branches of a CASE that ends the query at a value which would arrive as another."""
    computed = {
        column
        for agg in reading.question.held
        if agg.function in _ARITHMETIC and not agg.discrete
        for column in agg.columns
    } | reading.question.columns_computed_with()
    branches = []
    for sql, name, kind in columns:
        for leaf in dict.fromkeys(leaf.id for _, leaf in _leaves(sql, kind)):
            unfit = (
                _INFINITE if name in computed and leaf.startswith(_INSTANTS) else _UNFIT.get(leaf)
            )
            if unfit and not (leaf == "uhugeint" and _is_lossless(data)):
                message = _quoted(f"column {name!r} holds {unfit[1]}", "'")
                branches.append(
                    f"WHEN {_anywhere(sql, kind, leaf, unfit[0])} THEN error({message})"
                )
    return " ".join(branches)


def _anywhere(sql: str, kind: Any, leaf: str, test: str, depth: int = 0) -> str:
    """SQL for whether a test holds of any part of a value that is of the type `leaf`."""
    if kind.id == leaf:
        return test.format(sql)
    tests = []
    for part, member in _members(sql, kind):
        if all(each.id != leaf for _, each in _leaves(part, member)):
            continue
        if kind.id in ("struct", "tuple"):
            tests.append(_anywhere(part, member, leaf, test, depth))
        else:
            item = f"item_{depth}"
            of_item = _anywhere(item, member, leaf, test, depth + 1)
            tests.append(f"list_bool_or([{of_item} FOR {item} IN {part.removesuffix('[1]')}])")
    return f"({' OR '.join(tests)})"


def _relabelled(query: Any, schema: Source, types: list[Any], used: list[str]) -> Iterator[Source]:
    """The batches as they are laid out, under Arrow types that say what DuckDB's do."""
    pa = library("pyarrow", "a DuckDB ENUM or BIT")
    fields = zip(pa.schema(schema), types, strict=True)
    labels = pa.schema(_labelled(pa, field, kind) for field, kind in fields)
    yield Source.of_schema(labels, used)
    try:
        with pa.RecordBatchReader.from_stream(query) as batches:
            for batch in batches:
                _, array = batch.select(range(len(labels))).__arrow_c_array__()
                capsules = labels.__arrow_c_schema__(), array
                yield Source(SimpleNamespace(__arrow_c_array__=lambda both=capsules: both), used)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"DuckDB could not run the query: {error}") from error


def _labelled(pa: Any, field: Any, kind: Any) -> Any:
    exported = field.type
    if kind.id == "enum":
        return field.with_type(pa.dictionary(exported.index_type, exported.value_type, True))
    if kind.id == "bit" and not (field.metadata or isinstance(exported, pa.BaseExtensionType)):
        return field.with_metadata(_BIT)
    if not (members := _members("", kind)):
        return field
    pairs = zip(members_of(pa, exported), members, strict=True)
    labelled = [_labelled(pa, each, member) for each, (_, member) in pairs]
    return field.with_type(with_members(pa, exported, labelled))
