//! Strings that repeat in plain sight: in runs, as sorted or joined input has them, or as blanks.

use arrow::array::{AsArray, OffsetSizeTrait, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow_select::take::take;

use super::byte_column::ByteColumn;
use super::long::{LEAST_LONG, same_long};
use super::selection::{RowList, Selection, bits_of, rows_where};
use super::simd::{read_ahead, read_ahead_of, vectorized};

/// The rows that are looked at, since seeking runs where there are none is slow.
const SAMPLE: usize = 8;
/// Strings are compared this many at a time.
const STRETCH: usize = 16;

/// Whether a sample shows that most rows repeat the row before, and that some repeats are longer
/// than `bytes`.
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

/// The places at which runs of one string start among some rows, if a sample shows that a third of them
/// repeat the row before. It compares every row, with no branch on whether a run ends there.
pub(super) fn short_runs(column: &ByteColumn, rows: Selection<'_>) -> Option<Vec<u32>> {
    // An odd step does not keep to one place in runs of an even length.
    let sample = (1..rows.len()).step_by((rows.len() / (2 * SAMPLE)) | 1);
    let string = |place: usize| column.value(rows.row(place));
    let mut changes = sample.clone().filter(|&place| string(place - 1) != string(place));
    (sample.len() > 0 && changes.nth(2 * sample.len() / 3).is_none()).then_some(())?;
    let (mut starts, mut count) = (vec![0; rows.len() + 1], 1);
    let mut before = string(0);
    column.zip(
        rows,
        0..,
        #[inline(always)]
        |place, string| {
            let string = string.bytes();
            let is_same = match string.len() {
                ..LEAST_LONG => string == before,
                length => length == before.len() && same_long(string, before),
            };
            starts[count] = place;
            (count, before) = (count + usize::from(!is_same), string);
        },
    );
    starts.truncate(count);
    Some(starts)
}

/// The places at which runs of one string start among some rows, if a sample shows them to be long.
pub(super) fn long_runs(column: &ByteColumn, rows: Selection<'_>) -> Option<Vec<u32>> {
    fn starts<O: OffsetSizeTrait>(ends: &[O], data: &[u8]) -> Vec<u32> {
        let next = |&start: &u32| {
            Some(start + run_length(&ends[start as usize..], data) as u32)
                .filter(|&next| (next as usize) < ends.len() - 1)
        };
        std::iter::successors(Some(0), next).collect()
    }
    let Selection::Run { start, rows } = rows else { return None };
    let sample = (start + STRETCH..start + rows).step_by(rows / SAMPLE + 1);
    let mut changes = sample.clone().filter(|&row| {
        [1, STRETCH / 2].iter().any(|back| column.value(row - back) != column.value(row))
    });
    (sample.len() > 0 && changes.nth(SAMPLE / 4).is_none()).then_some(())?;
    match column {
        ByteColumn::Short(ends, data) => Some(starts(&ends[start..=start + rows], data)),
        ByteColumn::Long(ends, data) => Some(starts(&ends[start..=start + rows], data)),
        ByteColumn::Views(_) | ByteColumn::Fixed(_) => None,
    }
}

/// The places of the rows whose strings are not empty, if a sample shows them to be the fewer.
pub(crate) fn filled_rows(column: &ByteColumn, rows: Selection<'_>) -> Option<Vec<u32>> {
    let Selection::Run { start, rows } = rows else { return None };
    let sample = (start..start + rows).step_by(rows / (2 * SAMPLE) + 1);
    let blanks = sample.clone().filter(|&row| column.padded(row).len == 0).count();
    (2 * blanks > sample.len()).then_some(())?;
    Some(match column {
        ByteColumn::Short(ends, _) => longer_than(0, &ends[start..=start + rows]),
        ByteColumn::Long(ends, _) => longer_than(0, &ends[start..=start + rows]),
        ByteColumn::Views(array) => {
            rows_where(&array.views()[start..][..rows], |&view| view as u32 != 0)
        }
        ByteColumn::Fixed(_) => Vec::new(),
    })
}

/// An empty string, and then the strings at some places from `start` on, with no copy of their bytes.
/// All strings between those places must be empty.
pub(crate) fn without_empty_rows(
    column: &ByteColumn,
    start: usize,
    places: &[u32],
) -> Option<ByteColumn> {
    fn offsets<O: OffsetSizeTrait>(ends: &[O], places: &[u32]) -> OffsetBuffer<O> {
        let later = places.iter().map(|&place| ends[place as usize + 1]);
        OffsetBuffer::new([ends[0]; 2].into_iter().chain(later).collect())
    }
    Some(match column {
        ByteColumn::Short(ends, data) => {
            ByteColumn::Short(offsets(&ends[start..], places), data.clone())
        }
        ByteColumn::Long(ends, data) => {
            ByteColumn::Long(offsets(&ends[start..], places), data.clone())
        }
        ByteColumn::Views(views) => {
            let empty = (start..views.views().len()).find(|&row| column.padded(row).len == 0)?;
            let later = places.iter().map(|&place| start as u32 + place);
            let rows = UInt32Array::from_iter_values([empty as u32].into_iter().chain(later));
            ByteColumn::Views(take(views, &rows, None).ok()?.as_binary_view().clone())
        }
        ByteColumn::Fixed(_) => return None,
    })
}

/// The places of the strings that are longer than `bytes`, among those that `ends` bound.
#[inline(always)]
pub(super) fn longer_than<O: OffsetSizeTrait>(bytes: usize, ends: &[O]) -> Vec<u32> {
    let mut places = RowList::default();
    vectorized(
        #[inline(always)]
        || {
            for (part, (from, to)) in ends.chunks(64).zip(ends[1..].chunks(64)).enumerate() {
                read_ahead_of(from, 0, 64);
                let is_longer = |(&from, &to): (&O, &O)| to - from > O::usize_as(bytes);
                let bits = match (from.first_chunk::<64>(), to.first_chunk::<64>()) {
                    (Some(from), Some(to)) => bits_of(from.iter().zip(to).map(is_longer)),
                    _ => bits_of(from.iter().zip(to).map(is_longer)),
                };
                places.add(64 * part as u32, bits);
            }
        },
    );
    places.into_rows()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, BinaryArray};
    use arrow::compute::cast;
    use arrow::datatypes::DataType::{Binary, BinaryView, LargeBinary};

    use super::*;
    use crate::column::ByteCodec;

    #[test]
    fn runs_of_any_length_are_found_in_every_form_and_start_where_strings_change() {
        let mut found = [0; 3];
        for mut rng in (0..300).map(fastrand::Rng::with_seed) {
            let (kind, longest) = (rng.usize(..3), rng.usize(2..90));
            let run = |_| {
                let mut string = vec![0; longest - rng.usize(..2)];
                *rng.choice(&mut string).unwrap() = rng.u8(..);
                std::iter::repeat_n(string, rng.usize(1..[2, 20, 200][kind]))
            };
            let strings = Vec::from_iter((0..).flat_map(run).take(600));
            let array: ArrayRef = Arc::new(BinaryArray::from_iter_values(&strings));
            let form = rng.choice([Binary, LargeBinary, BinaryView]).unwrap();
            let column = ByteCodec::new(&form).unwrap().encode(&[cast(&array, &form).unwrap()]);
            let listed = Vec::from_iter((0..600).filter(|_| rng.u8(..9) > 0));
            let rows = if rng.bool() { Selection::Listed(&listed) } else { (7..600).into() };
            let Some(starts) = short_runs(&column.unwrap(), rows) else { continue };
            let string = |place: u32| &strings[rows.row(place as usize)];
            let changes =
                (0..rows.len() as u32).filter(|&at| at == 0 || string(at - 1) != string(at));
            assert_eq!(starts, Vec::from_iter(changes));
            found[kind] += 1;
        }
        assert!(found[0] == 0 && found[1] > 70 && found[2] > 70, "{found:?}");
    }
}
