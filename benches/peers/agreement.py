"""Whether two engines gave the same answer."""

from __future__ import annotations

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from workloads import Question


def plain(column: pa.ChunkedArray, is_key: bool) -> pa.ChunkedArray:
    """Text as bytes, a key's number as an integer or a float's bits, and any other as a float."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return plain(column.cast(kind.value_type), is_key)
    if "string" in str(kind) or "binary" in str(kind):
        return column.cast(pa.large_binary())
    if pa.types.is_date32(kind):
        column = column.cast(pa.int32())
    if is_key and pa.types.is_decimal(kind):
        return column.cast(pa.string()).cast(pa.large_binary())
    if is_key and pa.types.is_floating(kind):
        # Adding zero joins the two zeros, either of which an engine may keep.
        floats = pc.add(column.cast(pa.float64()), 0.0)
        return pa.chunked_array([chunk.view(pa.int64()) for chunk in floats.chunks], pa.int64())
    return column.cast(pa.int64()) if is_key else pc.cast(column, pa.float64(), safe=False)


def normalised(answer: pa.Table, question: Question) -> pl.DataFrame:
    """The answer in one order and one set of types, whichever engine gave it."""
    groups = answer.num_columns - len(question.aggregates)
    columns = []
    for place, column in enumerate(answer.columns):
        if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
            ranked = np.sort(np.array([[*row, np.nan, np.nan][:2] for row in column.to_pylist()]))
            columns += list(ranked.T)
        else:
            columns.append(plain(column, place < groups))
    names = [f"{'k' if place < groups else 'a'}{place}" for place in range(len(columns))]
    frame = pl.DataFrame(pa.table(columns, names=names))
    if question.top:
        # Engines break ties as they like, so of the groups in last place only the rank counts.
        rank = names[groups]
        is_sure = pl.col(rank) > pl.col(rank).min() * (1 + 1e-9)
        frame = frame.with_columns(pl.when(is_sure).then(pl.exclude(rank)).name.keep())
    return frame[frame.select(names[:groups]).hash_rows().arg_sort()] if groups else frame


def agree(ours: pl.DataFrame, theirs: pl.DataFrame, tolerance: float) -> bool:
    """Keys and text must be equal, and numbers close: floats are added in different orders."""

    def same(name: str) -> bool:
        if ours[name].dtype != pl.Float64:
            return ours[name].equals(theirs[name])
        return np.allclose(
            ours[name].to_numpy(), theirs[name].to_numpy(), 1e-9, tolerance, equal_nan=True
        )

    return ours.shape == theirs.shape and all(map(same, ours.columns))


def rounding_of(answer: pa.Table, question: Question) -> float:
    """Some engines give a mean as a decimal, and so can be off by its last digit.

    Polars rounds each product of decimals to cents, which moves their sum by a millionth or so.
    """
    results = answer.columns[-len(question.aggregates) :]
    errors = [1e-9]
    for (name, *columns), result in zip(question.aggregates, results, strict=True):
        scale = getattr(result.type, "scale", None)
        if name == "mean" and scale is not None:
            errors.append(10.0**-scale)
        elif scale == 2 and "*" in "".join(columns):
            errors.append(1e-5 * float(min(result.to_pylist())))
    return max(errors)
