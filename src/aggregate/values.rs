//! The forms in which built-ins hold values of any type, so that each is written once.

use std::hash::Hash;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, NullArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Fields};
use smallvec::{Array as Inline, SmallVec};

use crate::column::{
    ByteColumn, Collation, LogicalType, Packer, Scalar, ScalarColumn, Selection, Unpacker,
    record_of,
};
use crate::error::Result;

/// Values of one Arrow type, in a form that sorts as they do: a `Column` of them as they arrive, a
/// `Ref` to one of its rows, and a `Value` that a state owns.
pub(super) trait ValueForm: Send + Sync + 'static {
    type Column: Send + Sync;
    type Ref<'a>: Copy + Ord + Hash;
    type Value: Clone + Default + Ord + Send;

    fn column(&self, array: &ArrayRef) -> Result<Self::Column>;
    fn read<'a>(column: &'a Self::Column, rows: Selection<'_>) -> Vec<Self::Ref<'a>>;
    fn own(value: Self::Ref<'_>) -> Self::Value;
    fn view(value: &Self::Value) -> Self::Ref<'_>;
    fn compare(new: Self::Ref<'_>, held: &Self::Value) -> std::cmp::Ordering;
    fn array<'a>(&self, values: impl Iterator<Item = Option<Self::Ref<'a>>>) -> Result<ArrayRef>;

    fn heap_size(_value: &Self::Value) -> usize {
        0
    }

    /// Every row of an array, null or not.
    fn values(&self, array: &ArrayRef) -> Result<Vec<Self::Value>> {
        let column = self.column(array)?;
        Ok(Self::read(&column, Selection::all(array.len())).into_iter().map(Self::own).collect())
    }
}

/// One end of an order.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Least,
    Greatest,
}

pub(super) fn spilled_size<A: Inline>(items: &SmallVec<A>) -> usize {
    /// About the bytes that an allocator keeps beside a block.
    const OVERHEAD: usize = 16;
    if items.spilled() { items.capacity() * size_of::<A::Item>() + OVERHEAD } else { 0 }
}

/// Evaluates `$body` with the form that suits a type.
macro_rules! with_form {
    ($logical:expr, |$form:ident| $body:expr) => {
        match $crate::aggregate::values::Codes::new($logical) {
            Some($form) => $body,
            None => {
                let $form = $crate::aggregate::values::Strings::new($logical)?;
                $body
            }
        }
    };
}
pub(super) use with_form;

/// Values of at most 64 bits.
pub(super) struct Codes {
    pub scalar: Scalar,
    pub data_type: DataType,
}

impl Codes {
    pub fn new(logical: &LogicalType) -> Option<Self> {
        let scalar = Scalar::of(&logical.storage).filter(|_| !logical.has_categories())?;
        Some(Self { scalar, data_type: logical.storage.clone() })
    }
}

impl ValueForm for Codes {
    type Column = ScalarColumn;
    type Ref<'a> = u64;
    type Value = u64;

    fn column(&self, array: &ArrayRef) -> Result<ScalarColumn> {
        Ok(ScalarColumn::new(self.scalar, array))
    }

    fn read(column: &ScalarColumn, rows: Selection<'_>) -> Vec<u64> {
        column.codes(rows)
    }

    fn own(code: u64) -> u64 {
        code
    }

    fn view(code: &u64) -> u64 {
        *code
    }

    fn compare(new: u64, held: &u64) -> std::cmp::Ordering {
        new.cmp(held)
    }

    fn array<'a>(&self, values: impl Iterator<Item = Option<Self::Ref<'a>>>) -> Result<ArrayRef> {
        let (codes, valid): (_, Vec<_>) =
            values.map(|code| (code.unwrap_or(0), code.is_some())).unzip();
        let nulls = valid.contains(&false).then(|| NullBuffer::from(valid));
        self.scalar.decode(&self.data_type, codes, nulls)
    }
}

pub(super) type Bytes = SmallVec<[u8; 16]>;

/// Values of any other type, and the ranks of rows under `order_by`.
pub(super) struct Strings {
    codec: Collation,
    /// If the values are ranks, the fields of the struct that they are read from.
    ranks: Option<Fields>,
}

impl Strings {
    pub fn new(logical: &LogicalType) -> Result<Self> {
        Ok(Self { codec: Collation::of_values(logical)?, ranks: None })
    }

    /// The form of ranks. Each field's type comes with whether it descends.
    pub fn ranks(fields: Fields, terms: Vec<(LogicalType, bool)>) -> Result<Self> {
        Ok(Self { codec: Collation::of_rows(terms)?, ranks: Some(fields) })
    }

    pub fn decode(&self, strings: LargeBinaryArray) -> Result<ArrayRef> {
        let mut columns = self.codec.decode(strings)?;
        match &self.ranks {
            Some(fields) => record_of(fields, columns),
            None => Ok(columns.remove(0)),
        }
    }
}

impl ValueForm for Strings {
    type Column = ByteColumn;
    type Ref<'a> = &'a [u8];
    type Value = Bytes;

    fn column(&self, array: &ArrayRef) -> Result<ByteColumn> {
        match self.ranks {
            Some(_) => self.codec.encode(array.as_struct().columns()),
            None => self.codec.encode(std::slice::from_ref(array)),
        }
    }

    fn read<'a>(column: &'a ByteColumn, rows: Selection<'_>) -> Vec<&'a [u8]> {
        rows.map(|row| column.value(row))
    }

    fn own(bytes: &[u8]) -> Bytes {
        Bytes::from_slice(bytes)
    }

    fn view(bytes: &Bytes) -> &[u8] {
        bytes
    }

    fn compare(new: &[u8], held: &Bytes) -> std::cmp::Ordering {
        new.cmp(held)
    }

    fn array<'a>(&self, values: impl Iterator<Item = Option<Self::Ref<'a>>>) -> Result<ArrayRef> {
        self.decode(values.collect())
    }

    fn heap_size(bytes: &Bytes) -> usize {
        spilled_size(bytes)
    }
}

/// Nested values that are only carried, and so do not sort as they do in this form.
pub(super) struct Packed(pub DataType);

impl ValueForm for Packed {
    type Column = ByteColumn;
    type Ref<'a> = &'a [u8];
    type Value = Bytes;

    fn column(&self, array: &ArrayRef) -> Result<ByteColumn> {
        let (packer, mut bytes, mut ends) = (Packer::new(array)?, Vec::new(), vec![0]);
        for row in 0..array.len() {
            packer.pack(row..row + 1, &mut bytes);
            ends.push(bytes.len() as i64);
        }
        Ok(ByteColumn::Long(OffsetBuffer::new(ends.into()), bytes.into()))
    }

    fn read<'a>(column: &'a ByteColumn, rows: Selection<'_>) -> Vec<&'a [u8]> {
        Strings::read(column, rows)
    }

    fn own(bytes: &[u8]) -> Bytes {
        Strings::own(bytes)
    }

    fn view(bytes: &Bytes) -> &[u8] {
        bytes
    }

    fn compare(new: &[u8], held: &Bytes) -> std::cmp::Ordering {
        new.cmp(held)
    }

    fn array<'a>(&self, values: impl Iterator<Item = Option<Self::Ref<'a>>>) -> Result<ArrayRef> {
        let mut unpacker = Unpacker::new(&self.0);
        values.for_each(|value| unpacker.push(value));
        unpacker.finish()
    }

    fn heap_size(bytes: &Bytes) -> usize {
        spilled_size(bytes)
    }
}

/// Ranks of one column that has codes: whether each is null, and its code, inverted to descend.
pub(super) struct CodedRanks {
    codes: Codes,
    inversion: u64,
    fields: Fields,
}

impl CodedRanks {
    /// Takes what [`Strings::ranks`] does.
    pub fn new(fields: &Fields, terms: &[(LogicalType, bool)]) -> Option<Self> {
        let [(logical, descends)] = terms else { return None };
        let codes = Codes::new(logical).filter(|_| logical.sorts_as_stored())?;
        Some(Self {
            codes,
            inversion: if *descends { u64::MAX } else { 0 },
            fields: fields.clone(),
        })
    }
}

impl ValueForm for CodedRanks {
    type Column = (ScalarColumn, Option<NullBuffer>, u64);
    type Ref<'a> = (bool, u64);
    type Value = (bool, u64);

    fn column(&self, array: &ArrayRef) -> Result<Self::Column> {
        let ranks = array.as_struct().column(0);
        Ok((self.codes.column(ranks)?, ranks.logical_nulls(), self.inversion))
    }

    fn read((codes, nulls, inversion): &Self::Column, rows: Selection<'_>) -> Vec<(bool, u64)> {
        let rank = |(place, code): (usize, u64)| match nulls {
            Some(nulls) if nulls.is_null(rows.row(place)) => (true, 0),
            _ => (false, code ^ inversion),
        };
        codes.codes(rows).into_iter().enumerate().map(rank).collect()
    }

    fn own(rank: (bool, u64)) -> (bool, u64) {
        rank
    }

    fn view(rank: &(bool, u64)) -> (bool, u64) {
        *rank
    }

    fn compare(new: (bool, u64), held: &(bool, u64)) -> std::cmp::Ordering {
        new.cmp(held)
    }

    fn array<'a>(&self, ranks: impl Iterator<Item = Option<Self::Ref<'a>>>) -> Result<ArrayRef> {
        let code = |(is_null, code): (bool, u64)| (!is_null).then_some(code ^ self.inversion);
        record_of(&self.fields, vec![self.codes.array(ranks.map(|rank| rank.and_then(code)))?])
    }
}

/// The rank of rows that are in input order alone.
pub(super) struct Unranked;

impl ValueForm for Unranked {
    type Column = ();
    type Ref<'a> = ();
    type Value = ();

    fn column(&self, _: &ArrayRef) -> Result<()> {
        Ok(())
    }

    fn read((): &(), rows: Selection<'_>) -> Vec<()> {
        rows.map(|_| ())
    }

    fn own((): ()) {}

    fn view((): &()) {}

    fn compare((): (), (): &()) -> std::cmp::Ordering {
        std::cmp::Ordering::Equal
    }

    fn array<'a>(&self, values: impl Iterator<Item = Option<Self::Ref<'a>>>) -> Result<ArrayRef> {
        Ok(Arc::new(NullArray::new(values.count())))
    }
}
