"""Where Spark's types and Arrow's differ: what can cross, as what, and how it sorts."""

from __future__ import annotations

from collections.abc import Iterator
from inspect import signature
from typing import Any

import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as f
from pyspark.sql import types as t
from pyspark.sql.pandas.types import to_arrow_type

from keyfold._errors import ArgumentError, ColumnError, UnsupportedTypeError
from keyfold._nodes import leaves
from keyfold._question import Question

NO_COLUMNS = pa.schema([("rows", pa.bool_())])
"""A stand-in for the input of a question that reads no column, as its rows still count."""

# Spark refuses these, so each becomes a type that holds all of its values.
_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
}
_KEPT = {
    *(pa.null(), pa.bool_(), pa.string(), pa.binary(), pa.date32()),
    *(pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()),
}
_MOST_DIGITS = 38
# Before Spark 4.2 it takes no zone, and always gives UTC.
_IN_UTC: dict[str, Any] = (
    {"timezone": "UTC"} if "timezone" in signature(to_arrow_type).parameters else {}
)
# Without its extension type, the storage of these would read as other values.
_MISLEADING = {"pandas.period", "arrow.opaque"}
# These cross as their storage, and would come back as no more than that.
_OPAQUE = {"VariantType", "GeometryType", "GeographyType", "UserDefinedType"}
_IN_ORDER = {"first", "last", "to_list", "concat"}
_CARRYING = {
    "count",
    "first",
    "last",
    "to_list",
    "min_by",
    "max_by",
    "latest",
    "top_by",
    "bottom_by",
    "concat",
}


def columns_read(question: Question, available: list[str]) -> list[str]:
    """The columns that a question reads, unless it cannot be asked of these on a cluster."""
    names = question.columns()
    for name, agg in question.aggregates.items():
        if any(held.function in _IN_ORDER and not held.order_by for held in agg._held):
            raise ArgumentError(f"{name!r} needs `order_by`, as rows on a cluster have no order")
    for name in names:
        if available.count(name) != 1:
            problem = "two columns are named" if name in available else "no column"
            raise ColumnError(
                f"{problem} {name!r}; the input has {', '.join(map(repr, available))}"
            )
    return names


def _parts(kind: t.DataType) -> Iterator[t.DataType]:
    yield kind
    if isinstance(kind, t.StructType):
        yield from (part for field in kind for part in _parts(field.dataType))
    elif isinstance(kind, t.ArrayType):
        yield from _parts(kind.elementType)
    elif isinstance(kind, t.MapType):
        yield from (*_parts(kind.keyType), *_parts(kind.valueType))


def is_opaque(kind: t.DataType) -> bool:
    return any(base.__name__ in _OPAQUE for part in _parts(kind) for base in type(part).__mro__)


def _is_compared(column: str, question: Question) -> bool:
    operands = [*question.key_operands.values(), question.where]
    sorted_by = [*(name for name, _ in question.order), *leaves(question.having)]
    for name, shown in question.aggregates.items():
        for agg in shown._held:
            is_carried = agg.function in _CARRYING and (
                name not in sorted_by or agg.function == "count"
            )
            given = [*agg.columns[:1], *(agg.members or ())]
            operands += [each for each in given if not (is_carried and isinstance(each, str))]
            operands += [*agg.columns[1:], *(term for term, _ in agg.order_by), agg._condition]
    return any(column in leaves(operand) for operand in operands)


def from_spark(column: str, kind: t.DataType, question: Question) -> pa.DataType:
    """The Arrow type of an input column, unless the question needs what that cannot say."""
    uses = [agg.function for agg in question.held if column in (*agg.columns, *(agg.members or ()))]
    is_compared = _is_compared(column, question)
    for part in _parts(kind):
        collation = getattr(part, "collation", "UTF8_BINARY")
        if collation != "UTF8_BINARY" and is_compared:
            raise UnsupportedTypeError(
                f"column {column!r} has the collation {collation}, and keyfold compares "
                "bytes; lower its case or collate it as UTF8_BINARY first"
            )
    if is_opaque(kind) and (is_compared or set(uses) - {"count"}):
        raise UnsupportedTypeError(
            f"column {column!r} holds {kind.simpleString()}, which keyfold can only count; cast it"
        )
    try:
        return to_arrow_type(kind, **_IN_UTC)
    except (TypeError, NotImplementedError) as error:
        raise UnsupportedTypeError(
            f"column {column!r} has type {kind}, which Arrow lacks; cast it"
        ) from error


def refuse_sorted_categories(question: Question, schema: pa.Schema) -> None:
    """Spark sorts the answer, in which ordered categories are plain values."""
    if not (question.sorted or question.order or question.limit is not None):
        return
    names = list(question.key_operands.values())
    for name, _ in question.order:
        agg = question.aggregates.get(name)
        if agg is not None and "count" not in agg.function:
            names += [*agg.columns[:1], *(agg.members or ())]
    for name in (name for operand in names for name in leaves(operand)):
        if _has_ordered_categories(schema.field(name).type):
            raise UnsupportedTypeError(
                f"column {name!r} has ordered categories, which Spark would sort by value; leave "
                "out `sorted`, `order_by` and `limit`, and sort the DataFrame that is returned"
            )


def _has_ordered_categories(kind: pa.DataType) -> bool:
    members = (kind.field(place).type for place in range(kind.num_fields))
    return getattr(kind, "ordered", False) or any(map(_has_ordered_categories, members))


def sort_key(column: Column, kind: t.DataType, descends: bool) -> Column:
    """Spark puts a null inside a value first and cannot sort maps, but agrees on NaN and zero."""

    def member(value: Column, kind: t.DataType) -> Column:
        return f.struct(value.isNull().alias("is_null"), key(value, kind).alias("key"))

    def key(value: Column, kind: t.DataType) -> Column:
        if isinstance(kind, t.StructType):
            # By place, since `getField` ignores case.
            places = [t.StructField(f"f{n}", field.dataType) for n, field in enumerate(kind)]
            numbered = value.cast(t.StructType(places))
            members = (member(numbered[p.name], p.dataType).alias(p.name) for p in places)
            return f.when(value.isNotNull(), f.struct(*members))
        if isinstance(kind, t.ArrayType):
            return f.transform(value, lambda item: member(item, kind.elementType))
        if isinstance(kind, t.MapType):
            entry = t.StructType().add("key", kind.keyType).add("value", kind.valueType)
            return f.sort_array(key(f.map_entries(value), t.ArrayType(entry)))
        return value

    return key(column, kind).desc_nulls_last() if descends else key(column, kind).asc_nulls_last()


def for_spark(column: str, kind: pa.DataType) -> pa.DataType:
    """The type in which Spark takes a column of the answer without changing its values."""
    types = pa.types
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name not in _MISLEADING:
        return for_spark(column, kind.storage_type)
    if kind in _KEPT or kind in _WIDER:
        return _WIDER.get(kind, kind)
    if types.is_fixed_size_binary(kind):
        return pa.binary()
    if types.is_timestamp(kind) and kind.unit != "ns":
        return pa.timestamp("us", "UTC" if kind.tz else None)
    if types.is_duration(kind) and kind.unit != "ns":
        return pa.duration("us")
    if types.is_decimal(kind) and 0 <= kind.scale <= kind.precision <= _MOST_DIGITS:
        return pa.decimal128(kind.precision, kind.scale)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return pa.list_(for_spark(column, kind.value_type))
    if types.is_struct(kind):
        return pa.struct([(field.name, for_spark(column, field.type)) for field in kind])
    if types.is_map(kind):
        return pa.map_(for_spark(column, kind.key_type), for_spark(column, kind.item_type))
    raise UnsupportedTypeError(
        f"column {column!r} of the answer would hold {kind}, which Spark cannot; cast its input"
    )
