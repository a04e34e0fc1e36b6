"""Input from pandas. What pandas takes for missing is null."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from keyfold import _from_numpy
from keyfold._categories import Categories
from keyfold._errors import InputError
from keyfold._from_arrow import note_categories
from keyfold._libraries import library
from keyfold._native import Source
from keyfold._reading import Reading


def frame(data: Any, reading: Reading) -> Iterator[Source]:
    levels = {str(name): level for level, name in enumerate(data.index.names) if name is not None}
    levels |= {f"__index_level_{level}__": level for level in range(data.index.nlevels)}
    names = [str(name) for name in data.columns]
    from_index = [name for name in reading.used if name not in names and name in levels]

    def select(places: list[int]) -> object:
        pa = library("pyarrow", "a pandas frame")
        every = [data.iloc[:, place] for place in places if place < len(names)]
        every += [data.index.get_level_values(levels[name]) for name in from_index]
        chosen = [[*names, *from_index][place] for place in places]
        return pa.table(
            [column(*pair, reading) for pair in zip(chosen, every, strict=True)], chosen
        )

    yield reading.selected([*names, *from_index], select, len(data))


def series(data: Any, reading: Reading) -> Iterator[Source]:
    """A Series of structs stands for a table. Its own export would not check objects."""
    yield Source(_array(str(data.name or "the Series"), data), reading.used)


def column(name: str, values: Any, reading: Reading) -> Any:
    """A Series, an Index or one of pandas' arrays as Arrow."""
    converted, kind = _array(name, values), values.dtype
    if kind.kind == "O" and hasattr(kind, "categories"):
        reading.note(name, Categories(kind.categories, bool(kind.ordered)))
    else:
        note_categories(name, converted, reading)
    return converted


def _array(name: str, values: Any) -> Any:
    kind = values.dtype
    if type(kind).__module__.startswith("numpy"):
        return _from_numpy.array(name, values.to_numpy(), is_pandas=True)
    pd, pa = library("pandas", "a pandas column"), library("pyarrow", "a pandas column")
    held = getattr(values, "array", values)
    if isinstance(kind, pd.CategoricalDtype):
        # The categories need all the care that a column of them would.
        categories = _array(name, kind.categories)
        if isinstance(categories, pa.ChunkedArray):
            categories = categories.combine_chunks()
        codes = pa.array(held.codes, mask=held.codes < 0)
        ordered = bool(kind.ordered)
        return pa.DictionaryArray.from_arrays(codes, categories, ordered=ordered, safe=False)
    if isinstance(kind, pd.SparseDtype):
        np = library("numpy", "a sparse column")
        # As a dense array, integers with gaps would be rounded to floats.
        is_missing = np.asarray(held.isna())
        dense = np.zeros(len(held), kind.subtype)
        dense[~is_missing] = np.asarray(held[~is_missing], kind.subtype)
        return _from_numpy.array(name, np.ma.array(dense, mask=is_missing), is_pandas=True)
    if not (hasattr(held, "__arrow_array__") or isinstance(kind, pd.DatetimeTZDtype)):
        return _from_numpy.array(name, held.to_numpy(), is_pandas=True)
    try:
        return pa.array(pd.Series(held, copy=False) if held is values else values)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InputError(f"cannot read the values of {name!r}: {error}; cast it") from error
