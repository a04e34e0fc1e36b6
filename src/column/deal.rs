//! Deals rows out to bins, a column at a time.
//!
//! Each row's place is found once. Each column is then read in order and written once, straight to those
//! places. That takes about half the time of sorting row numbers and gathering by them, and less than
//! writing whole rows to a list of chunks for each bin.

use std::cell::OnceCell;

use arrow::array::{Array, ArrayRef, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};

use super::arrays::gather;
use super::simd::{prefetch, read_ahead_of};
use crate::error::Result;

const MOST_BIN_BITS: u32 = 10;

/// Where each row goes. A bin's rows are adjacent, in the order in which they came.
pub(crate) struct Deal {
    /// Each row's place. Every number below the count of rows is here once.
    places: Vec<u32>,
    /// Where each bin starts, and where the last one ends.
    pub bounds: Vec<u32>,
    order: OnceCell<Vec<u32>>,
}

impl Deal {
    /// Takes the bin of each row, of `2^bits`.
    pub fn new(mut bins: Vec<u32>, bits: u32) -> Self {
        // With a count for every value of so many bits, a bin needs no bounds check.
        let mut next = [0_u32; 1 << MOST_BIN_BITS];
        let at = |bin: u32| bin as usize % (1 << MOST_BIN_BITS);
        bins.iter().for_each(|&bin| next[at(bin)] += 1);
        let mut bounds = vec![0];
        for next in &mut next[..1 << bits] {
            let start = bounds[bounds.len() - 1];
            bounds.push(start + std::mem::replace(next, start));
        }
        assert_eq!(bounds[1 << bits] as usize, bins.len(), "every row is in one of the bins");
        for bin in &mut bins {
            let next = &mut next[at(*bin)];
            (*bin, *next) = (*next, *next + 1);
        }
        Self { places: bins, bounds, order: OnceCell::new() }
    }

    /// Copies each row's item to its place.
    pub fn scatter<T: Copy>(&self, items: &[T]) -> Vec<T> {
        self.scatter_with(items, |item| item)
    }

    #[inline(always)]
    #[expect(unsafe_code, reason = "zeroing the places first would be one more pass over them")]
    fn scatter_with<T: Copy, U>(&self, items: &[T], convert: impl Fn(T) -> U) -> Vec<U> {
        let (count, mut dealt) = (self.places.len(), Vec::with_capacity(self.places.len()));
        let out = &mut dealt.spare_capacity_mut()[..count];
        let mut put = |&place: &u32, &item: &T| {
            out[place as usize].write(convert(item));
            prefetch(out, place as usize + 64_usize.div_ceil(size_of::<U>()));
        };
        let ((rounds, rest), (eights, last)) =
            (self.places.as_chunks::<8>(), items[..count].as_chunks::<8>());
        for (places, eight) in rounds.iter().zip(eights) {
            read_ahead_of(eight, 0, 8);
            (0..8).for_each(|row| put(&places[row], &eight[row]));
        }
        rest.iter().zip(last).for_each(|(place, item)| put(place, item));
        // SAFETY: each of the places below `count` has been written, since each is some row's.
        unsafe { dealt.set_len(count) };
        dealt
    }

    /// The row that goes to each place.
    pub fn order(&self) -> &[u32] {
        self.order.get_or_init(|| self.scatter(&Vec::from_iter(0..self.places.len() as u32)))
    }

    /// A plain column's rows in their places, in buffers of their own.
    pub fn column(&self, column: &ArrayRef) -> Result<ArrayRef> {
        let values = match fixed_values(column) {
            Some((bytes, 1)) => self.values(&bytes, u8::from_ne_bytes),
            Some((bytes, 2)) => self.values(&bytes, u16::from_ne_bytes),
            Some((bytes, 4)) => self.values(&bytes, u32::from_ne_bytes),
            Some((bytes, 8)) => self.values(&bytes, u64::from_ne_bytes),
            Some((bytes, 16)) => self.values(&bytes, i128::from_ne_bytes),
            _ => return Ok(gather(std::slice::from_ref(column), self.order().to_vec())?.remove(0)),
        };
        let nulls = column.nulls().filter(|nulls| nulls.null_count() > 0).map(|nulls| {
            let mut valid = vec![u8::MAX; self.places.len().div_ceil(8)];
            for place in (!nulls.inner()).set_indices().map(|row| self.places[row] as usize) {
                valid[place / 8] &= !(1 << (place % 8));
            }
            NullBuffer::new(BooleanBuffer::new(valid.into(), 0, self.places.len()))
        });
        let data = column.to_data().into_builder().offset(0).buffers(vec![values]).nulls(nulls);
        Ok(make_array(data.build()?))
    }

    fn values<const WIDTH: usize, T: ArrowNativeType>(
        &self,
        bytes: &[u8],
        read: impl Fn([u8; WIDTH]) -> T,
    ) -> Buffer {
        Buffer::from_vec(self.scatter_with(bytes.as_chunks().0, read))
    }
}

/// The bytes of a column's values and the width of each, if all have one.
fn fixed_values(column: &ArrayRef) -> Option<(Buffer, usize)> {
    let width = match column.data_type() {
        &DataType::FixedSizeBinary(width) => width as usize,
        other => other.primitive_width()?,
    };
    let data = column.to_data();
    Some((data.buffers()[0].slice(data.offset() * width), width))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;
    use arrow::compute::cast;

    use super::*;
    use crate::column::to_raw;

    #[test]
    fn columns_of_every_width_are_dealt_as_a_stable_sort_would() {
        use DataType::*;
        let mut rng = fastrand::Rng::with_seed(5);
        let numbers = Int64Array::from_iter(
            (0..103).map(|_| rng.bool().then(|| rng.i64(..100).rem_euclid(100))),
        );
        let bins = Vec::from_iter((0..100).map(|_| rng.u32(..7)));
        let mut order = Vec::from_iter(0..100);
        order.sort_by_key(|&row| bins[row as usize]);
        let deal = Deal::new(bins, 3);
        assert_eq!(deal.order(), order);
        for data_type in
            [Int8, Int16, Float32, Int64, Decimal128(9, 2), Decimal256(9, 2), Utf8, Boolean]
        {
            let column =
                to_raw(&cast(&(Arc::new(numbers.clone()) as ArrayRef), &data_type).unwrap())
                    .slice(3, 100);
            assert_eq!(
                [deal.column(&column).unwrap()],
                gather(&[column], order.clone()).unwrap()[..]
            );
        }
    }
}
