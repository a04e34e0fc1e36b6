"""Random Arrow types and values, and untidy arrays that hold the same values as clean ones."""

from decimal import Decimal

import pyarrow as pa

WORDS = ["", "a", "b", "é", "twelve bytes", "a string too long for a view", "z" * 40]
DAY = 86_400_000
LEAVES = [
    (pa.bool_(), [False, True]),
    (pa.int8(), [-128, 0, 5, 127]),
    (pa.uint16(), [0, 1, 65535]),
    (pa.int64(), [-(2**53), -1, 0, 7, 2**53]),
    (pa.float32(), [-1.5, 0.25, 8.0]),
    (pa.float64(), [-2.0, 0.0, 0.5, 1024.0]),
    (pa.decimal32(5, 1), [Decimal("-1.5"), Decimal("9999.9")]),
    (pa.decimal128(20, 2), [Decimal("-1.25"), Decimal(0), Decimal(10**17)]),
    (pa.decimal256(50, 0), [Decimal(-(10**45)), Decimal(3)]),
    (pa.date32(), [-1, 0, 20_000]),
    (pa.date64(), [-DAY, 0, 2 * DAY]),
    (pa.time32("s"), [0, 1, 86_399]),
    (pa.time64("us"), [0, 5, 86_399_999_999]),
    (pa.timestamp("ms", "Asia/Tokyo"), [-5, 0, 10**12]),
    (pa.duration("s"), [-3, 0, 60]),
    (pa.month_day_nano_interval(), [(0, 0, 5000), (0, 1, 0), (0, 0, 10**14), (0, -2, 0)]),
    (pa.binary(3), [b"\0\0\0", b"abc", b"\xff\0a"]),
    (pa.null(), [None]),
    *((kind, WORDS) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *((kind, [word.encode() for word in WORDS]) for kind in (pa.binary(), pa.binary_view())),
]


def random_type(rng, depth=2):
    """A plain type, and a function that draws one of its values."""

    def or_null(draw):
        return lambda: None if rng.random() < 0.2 else draw()

    if depth == 0 or rng.random() < 0.4:
        kind, values = rng.choice(LEAVES)
        return kind, or_null(lambda: rng.choice(values))
    (inner, draw), (other, draw_other) = (random_type(rng, depth - 1) for _ in range(2))
    kind, make = rng.choice(
        [
            (pa.list_(inner), lambda: [draw() for _ in range(rng.randrange(3))]),
            (pa.large_list(inner), lambda: [draw() for _ in range(rng.randrange(3))]),
            (pa.list_(inner, 2), lambda: [draw(), draw()]),
            (pa.struct({"a": inner, "b": other}), lambda: {"a": draw(), "b": draw_other()}),
            (pa.map_(pa.int8(), inner), lambda: [(n, draw()) for n in range(rng.randrange(3))]),
        ]
    )
    return kind, or_null(make)


def _shifted(data):
    """A buffer at an address of 8 mod 16."""
    buffer = pa.allocate_buffer(8 + len(data))
    memoryview(buffer).cast("B")[8:] = data
    return buffer.slice(8)


def _junk_under_nulls(rng, array):
    kind, buffers = array.type, array.buffers()
    is_view = kind in (pa.string_view(), pa.binary_view())
    if not is_view and (kind in (pa.null(), pa.bool_()) or len(buffers) > 2):
        return array
    width = 16 if is_view else kind.byte_width
    data = bytearray(buffers[1].to_pybytes())
    for row, is_null in enumerate(array.is_null().to_pylist()):
        if is_null:
            data[row * width : (row + 1) * width] = rng.randbytes(width)
    return pa.Array.from_buffers(kind, len(array), [buffers[0], _shifted(data), *buffers[2:]])


def _built(rng, kind, values):
    types, count = pa.types, len(values)
    mask = pa.array([value is None for value in values], pa.bool_())
    hidden = next((value for value in values if value is not None), None)
    if types.is_struct(kind):
        rows = [value or hidden or {} for value in values]
        members = [untidy(rng, f.type, [row.get(f.name) for row in rows]) for f in kind]
        return pa.StructArray.from_arrays(members, kind.names, mask=mask)
    if types.is_fixed_size_list(kind):
        items = [item for value in values for item in value or hidden or [None, None]]
        return pa.FixedSizeListArray.from_arrays(untidy(rng, kind.value_type, items), 2, mask=mask)
    if not types.is_nested(kind):
        return _junk_under_nulls(rng, pa.array(values, kind))
    lists = [(hidden or []) if value is None else value for value in values]
    items = [item for one in lists for item in one]
    ends = [sum(map(len, lists[:row])) for row in range(count + 1)]
    if types.is_map(kind):
        keys = pa.array([key for key, _ in items], kind.key_type)
        parts = untidy(rng, kind.item_type, [value for _, value in items])
        return pa.MapArray.from_arrays(pa.array(ends, pa.int32()), keys, parts, mask=mask)
    is_large, parts = types.is_large_list(kind), untidy(rng, kind.value_type, items)
    if rng.random() < 0.5:
        return (pa.LargeListArray if is_large else pa.ListArray).from_arrays(ends, parts, mask=mask)
    view = pa.LargeListViewArray if is_large else pa.ListViewArray
    return view.from_arrays(ends[:-1], list(map(len, lists)), parts, mask=mask)


def untidy(rng, kind, values):
    """The values in a slice, with junk under nulls, at odd addresses, and encoded at random."""
    before = rng.choices(values, k=rng.randrange(11)) if values else []
    padded = [*before, *values, *before[:2]]
    distinct = list({repr(value): value for value in padded}.values())
    choice = rng.random() if padded else 1
    if choice < 0.15:
        lists_null = rng.random() < 0.5
        places = [None if v is None and not lists_null else distinct.index(v) for v in padded]
        indices = _junk_under_nulls(rng, pa.array(places, pa.int16()))
        array = pa.DictionaryArray.from_arrays(indices, _built(rng, kind, distinct), safe=False)
    elif choice < 0.3:
        ends = [n + 1 for n in range(len(padded)) if padded[n : n + 1] != padded[n + 1 : n + 2]]
        runs = _built(rng, kind, [padded[end - 1] for end in ends])
        array = pa.RunEndEncodedArray.from_arrays(pa.array(ends, pa.int32()), runs)
    else:
        array = _built(rng, kind, padded)
    return array.slice(len(before), len(values))
