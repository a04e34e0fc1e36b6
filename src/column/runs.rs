//! Runs of one string, as sorted or joined input has them.

use arrow::array::OffsetSizeTrait;

use super::byte_column::ByteColumn;
use super::selection::Selection;
use super::simd::{read_ahead, read_ahead_of};

/// The rows that are looked at, since seeking runs where there are none is slow.
const SAMPLE: usize = 8;
/// Strings are compared this many at a time.
const STRETCH: usize = 16;

/// Whether most of some rows repeat the row before, and some of those have over so many `bytes`.
pub(super) fn has_runs_longer_than(bytes: usize, column: &ByteColumn, rows: Selection<'_>) -> bool {
    let sample = (1..rows.len()).step_by(rows.len() / SAMPLE + 1);
    let pairs = sample.map(|place| [place - 1, place].map(|place| column.value(rows.row(place))));
    let repeats = pairs.clone().filter(|[before, own]| before == own);
    repeats.clone().any(|[string, _]| string.len() > bytes) && 2 * repeats.count() > pairs.len()
}

/// How many of the strings that `ends` bound equal the first, before one does not.
pub(super) fn run_length<O: OffsetSizeTrait>(ends: &[O], data: &[u8]) -> usize {
    let length = ends[1] - ends[0];
    // Strings that lie end to end are equal if shifting them by one changes no byte.
    let go_on = |ends: &[O]| {
        let (from, to) = (ends[0].as_usize(), ends[ends.len() - 1].as_usize());
        read_ahead(ends, 0);
        read_ahead_of(data, from, (to - from).min(1 << 12));
        ends.iter().zip(&ends[1..]).fold(true, |are_even, (&a, &b)| are_even & (b - a == length))
            && data[from..to] == data[from - length.as_usize()..to - length.as_usize()]
    };
    let mut rows = 1;
    while let Some(stretch) = ends[rows..].first_chunk::<{ STRETCH + 1 }>()
        && go_on(stretch)
    {
        rows += STRETCH;
    }
    rows + ends[rows..].windows(2).take_while(|one| go_on(one)).count()
}
