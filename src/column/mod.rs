//! Reduces Arrow's many types and encodings to the few forms that the other layers loop over.

mod append_only;
mod arrays;
mod byte_column;
mod bytes;
mod categories;
mod cells;
mod codes;
mod collation;
mod convert;
mod deal;
mod decimals;
mod extension;
mod hashing;
mod heads;
mod hidden;
mod intervals;
mod lanes;
mod logical;
mod long;
mod names;
mod nested;
mod numbering;
mod packed;
mod plain;
mod ranks;
pub(crate) mod ratio;
mod reading;
mod runs;
mod selection;
mod simd;
mod size;
mod stable_hash;
mod strings;
mod text;
mod types;
mod utf8;
mod views;
mod widening;
mod zone;

pub(crate) use self::append_only::AppendOnly;
pub(crate) use self::arrays::{
    align, batch, concat_columns, concat_parts, copied, encode_in_parts, gather, gather_plain,
    gatherable, lists, offsets, record, record_of,
};
pub(crate) use self::byte_column::{ByteColumn, Padded};
pub(crate) use self::bytes::ByteCodec;
pub(crate) use self::cells::formatter;
pub(crate) use self::codes::{Scalar, ScalarColumn, span};
pub(crate) use self::collation::Collation;
pub use self::convert::cast_exactly;
pub(crate) use self::deal::Deal;
pub use self::decimals::raw_field;
pub(crate) use self::decimals::{DecimalColumn, from_raw, to_raw, true_field};
pub(crate) use self::extension::Use;
pub(crate) use self::hashing::{SEEDS, SPREAD, fold};
pub(crate) use self::heads::{
    Head, HeadPlace, HeadReader, LongRows, MOST_INLINE, NULL_HEAD, head_length, inline_head,
    is_long,
};
pub(crate) use self::hidden::without_hidden_nulls;
pub(crate) use self::intervals::{
    DAY_NANOS, interval_array, interval_length, interval_parts, interval_tick,
};
pub(crate) use self::logical::{InnerNulls, Lesson, LogicalType, Reliance};
pub(crate) use self::long::same_long;
pub(crate) use self::names::{find, find_in};
pub(crate) use self::nested::map_children;
pub(crate) use self::numbering::{Allowance, Numbering, NumberingLimits};
pub(crate) use self::packed::{Packer, Unpacker};
pub(crate) use self::plain::{Floats, canonical, conform, plain};
pub(crate) use self::ranks::{Ranks, keep_least};
pub(crate) use self::reading::{check_convertible, read_as};
pub(crate) use self::runs::{filled_rows, without_empty_rows};
pub(crate) use self::selection::{
    RowList, Selection, bits_in_turn, bits_of, bits_where, map_unrolled, places_where,
    reading_ahead, rows_where, set_rows, zip_ahead, zip_unrolled,
};
#[cfg(test)]
pub(crate) use self::simd::IS_PORTABLE;
pub(crate) use self::simd::{
    compress_bits, expand_bits, has_fast_bit_gather, prefetch, read_ahead, read_ahead_of,
    read_strided, vectorized,
};
pub(crate) use self::size::slice_size;
pub(crate) use self::stable_hash::{hashes_by_value, is_hashed_by_value, stable_hashes};
pub(crate) use self::strings::{binary_array, overwrite, string_array};
pub(crate) use self::text::{key_text, one_form, quoted};
pub use self::text::{printable, type_text};
pub use self::types::MAX_DEPTH;
pub(crate) use self::types::{
    check_supported, child_fields, contains, is_binary, is_encoded, is_interval, is_text,
    plain_field, plain_type, precision_and_scale, stored_unit, time_step,
};
pub(crate) use self::utf8::first_invalid_text;
pub(crate) use self::views::compact;
pub(crate) use self::widening::{Mixed, wider};
pub(crate) use self::zone::{Zone, is_same_zone, is_utc};
