"""Which Arrow types can go into Spark, and as what."""

from __future__ import annotations

import pyarrow as pa

from keyfold._errors import UnsupportedTypeError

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


def for_spark(column: str, kind: pa.DataType) -> pa.DataType:
    """The type in which Spark takes a column of the answer without changing its values."""
    types = pa.types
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
