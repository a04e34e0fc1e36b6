"""Categories for the frames that an answer becomes. The answer itself holds plain values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from keyfold._aggregates import Agg

_GIVE_A_VALUE = {"min", "max", "mode", "first", "last", "min_by", "max_by", "latest"}
_GIVE_A_LIST = {"top", "bottom", "top_by", "bottom_by", "to_list"}


@dataclass(frozen=True)
class Categories:
    """The categorical type of an input's column."""

    values: Any = None
    """A list, a pandas Index or a pyarrow array. None stands for any values."""
    is_ordered: bool = False
    polars_type: Any = None
    """The column's type in Polars, where the categories may lie inside lists and structs."""

    def joined(self, later: Categories) -> Categories:
        """An order lasts as long as one list of categories holds all the others in their order."""
        if not (self.is_ordered or later.is_ordered):
            return later if self.values is None and self.polars_type is None else self
        if self.is_ordered and later.is_ordered:
            is_alike = type(self.values) is type(later.values) and hasattr(self.values, "equals")
            if is_alike and self.values.equals(later.values):
                return self
            ours, theirs = self.as_list(), later.as_list()
            if _is_within(theirs, ours):
                return self
            if _is_within(ours, theirs):
                return later
        return Categories()

    def as_list(self) -> list[Any]:
        return list(self.values.to_pylist() if hasattr(self.values, "to_pylist") else self.values)


def _is_within(some: list[Any], every: list[Any]) -> bool:
    rest = iter(every)
    return all(value in rest for value in some)


@dataclass(frozen=True)
class Origin:
    """The input's columns whose values a column of the answer holds."""

    columns: tuple[str, ...]
    is_struct: bool = False
    is_list: bool = False


def origins(keys: Mapping[str, object], aggregates: Mapping[str, Agg]) -> dict[str, Origin]:
    """`keys` has what each is made of. What is computed has no categories."""
    found = {name: Origin((key,)) for name, key in keys.items() if isinstance(key, str)}
    for name, agg in aggregates.items():
        is_list = agg.function in _GIVE_A_LIST or (agg.discrete and agg.function == "quantiles")
        if is_list or agg.discrete or agg.function in _GIVE_A_VALUE:
            columns = (agg.columns[0], *(agg.members or ()))
            if all(isinstance(column, str) for column in columns):
                found[name] = Origin(columns, agg.members is not None, is_list)
    return found


def in_polars(pl: Any, column: Any, origin: Origin, known: Mapping[str, Categories]) -> Any:
    """A Series with its categories. It stays as it is if it has a value that they lack."""
    plain = column.dtype.inner if origin.is_list else column.dtype
    if origin.is_struct:
        members = {f.name: _polars_type(pl, f.dtype, known.get(f.name)) for f in plain.fields}
        kind = pl.Struct(members)
    else:
        kind = _polars_type(pl, plain, known.get(origin.columns[0]))
    if kind == plain:
        return column
    try:
        encoded = column.cast(pl.List(kind) if origin.is_list else kind, strict=False)
    except pl.exceptions.InvalidOperationError:
        # Polars cannot cast the keys of a Map.
        return column
    return encoded if encoded.cast(column.dtype).equals(column) else column


def _polars_type(pl: Any, plain: Any, categories: Categories | None) -> Any:
    if categories is not None and categories.polars_type is not None:
        return categories.polars_type
    if categories is None or plain != pl.String:
        # Polars has categories of text alone.
        return plain
    if not categories.is_ordered:
        return pl.Categorical()
    return pl.Enum([value for value in dict.fromkeys(categories.as_list()) if value is not None])


def in_pandas(pd: Any, present: Any, is_present: Any, categories: Categories) -> Any:
    """A Categorical with the Series `present` where the mask holds, and nulls elsewhere.

    A value that the categories lack is added to them, and they then have no order.
    """
    present, values = pd.Index(present), categories.values
    if values is None:
        listed = present.unique().sort_values()
    else:
        listed = pd.Index(values.to_pandas() if hasattr(values, "to_pylist") else values)
        listed = listed.dropna().unique()
    lacking = present[listed.get_indexer_for(present) < 0].unique()
    if len(lacking):
        listed = listed.append(lacking.sort_values())
    codes = is_present.astype("int64") - 1
    codes[is_present] = listed.get_indexer_for(present)
    return pd.Categorical.from_codes(codes, listed, categories.is_ordered and not len(lacking))
