"""NumPy's arrays as Arrow. pyarrow converts them once they are in a form that it reads rightly."""

from __future__ import annotations

from typing import Any

from keyfold._dicts import array_of
from keyfold._errors import InputError
from keyfold._libraries import library
from keyfold._reading import refusal

_ARROWS_UNITS = ("s", "ms", "us", "ns")
_BELOW_NANOSECONDS = ("ps", "fs", "as")
_MOST_DAYS = 2**31 - 1


def array(name: str, values: Any, is_pandas: bool = False) -> Any:
    """Masked values and NaT are null, and in pandas so is NaN."""
    np, pa = library("numpy", "an array"), library("pyarrow", "a NumPy array")
    if values.ndim != 1:
        raise InputError(
            f"{name!r} has {values.ndim} dimensions, and a column has one; give each of its "
            "columns a name, or use `tolist()` for a list in each row"
        )
    if values.dtype.names == ():
        raise refusal(name, "records with no fields", "which tell nothing; leave it out")
    if values.dtype.names:
        members = [array(name, values[member]) for member in values.dtype.names]
        return pa.StructArray.from_arrays(members, values.dtype.names)
    if not isinstance(values, np.ma.MaskedArray):
        return _unmasked(np, pa, name, values, is_pandas)
    # What lies under the mask may be anything, so it is never converted.
    mask = np.ma.getmaskarray(values)
    places = pa.array(np.cumsum(~mask) - 1, mask=mask)
    return _unmasked(np, pa, name, np.asarray(values)[~mask], is_pandas).take(places)


def _unmasked(np: Any, pa: Any, name: str, values: Any, is_pandas: bool) -> Any:
    if not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    kind = values.dtype
    if kind.kind == "c":
        raise refusal(name, kind, "which Arrow lacks; make columns of its `real` and its `imag`")
    if kind.kind == "f" and kind.itemsize > 8:
        raise refusal(name, kind, 'which Arrow lacks; round it with `astype("float64")`')
    if kind.kind == "O":
        return array_of(name, values, is_pandas=is_pandas)
    if kind.kind == "V" and kind.type is np.void:
        return pa.array(values.tolist(), pa.binary(kind.itemsize))
    if kind.kind in "SU" and _has_inner_nul(np, values):
        return array_of(name, values.tolist(), pa.binary() if kind.kind == "S" else pa.string())
    if kind.kind in "mM":
        values = _in_arrows_unit(np, name, values)
    try:
        return pa.array(values, from_pandas=is_pandas)
    except (pa.ArrowException, UnicodeError) as error:
        if kind.kind == "T":
            # An older pyarrow does not know StringDType.
            missing = getattr(kind, "na_object", None)
            texts = [None if text is missing else text for text in values.tolist()]
            return array_of(name, texts, pa.string())
        raise InputError(f"cannot read the values of {name!r}: {error}; cast it") from error


def _has_inner_nul(np: Any, texts: Any) -> bool:
    """pyarrow ends a text at its first NUL, where NumPy drops only those at its end."""
    size = 1 if texts.dtype.kind == "S" else 4
    width = texts.dtype.itemsize // size
    if width < 2:
        return False
    is_set = np.ascontiguousarray(texts).view(f"u{size}", np.ndarray) != 0
    starts_again = is_set[1:] > is_set[:-1]
    starts_again[width - 1 :: width] = False
    return bool(starts_again.any())


def _in_arrows_unit(np: Any, name: str, times: Any) -> Any:
    """pyarrow would read ticks of 10 seconds as seconds, and wrap days at 32 bits."""
    unit, step = np.datetime_data(times.dtype)
    if unit in _ARROWS_UNITS and step == 1:
        return times
    letter = times.dtype.kind
    if letter == "m" and unit in ("Y", "M", "generic"):
        raise refusal(name, times.dtype, "which has no fixed length; give it in days or seconds")
    if letter == "M" and unit in ("Y", "M", "W", "D"):
        wanted = "D"
    else:
        wanted = unit if unit in _ARROWS_UNITS else "ns" if unit in _BELOW_NANOSECONDS else "s"
    converted = times.astype(f"{letter}8[{wanted}]", copy=False)
    ticks = converted.view("i8")
    is_changed = converted.astype(times.dtype, copy=False).view("i8") != times.view("i8")
    if wanted == "D":
        is_changed |= np.abs(ticks) > _MOST_DAYS
    if is_changed.any():
        row = int(is_changed.argmax())
        raise InputError(
            f"field {name!r}: {times[row]} does not fit Arrow's nearest unit, {wanted!r}; round "
            'it, or give the ticks with `view("int64")`'
        )
    return converted
