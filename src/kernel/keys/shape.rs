//! Key columns to leaves, and the way back.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, Decimal128Array, NullArray, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Fields};

use super::leaf::{Dictionary, Leaf, Unpacked, Values};
use super::numbered::Numbers;
use crate::column::{
    ByteCodec, DecimalColumn, Floats, Scalar, ScalarColumn, canonical, plain, zip_ahead,
};
use crate::error::Result;

/// The dictionary that each key column had last, since batches tend to share one.
#[derive(Default)]
pub struct Dictionaries(Vec<Option<Seen>>);

struct Seen {
    source: ArrayData,
    /// The rows that have used it.
    rows: usize,
    dictionary: Option<Arc<Dictionary>>,
}

/// How one key column, of a plain type, maps to leaves.
pub(super) enum Shape {
    Codes(Scalar, DataType),
    /// Two leaves of codes, from [`halves`].
    Decimal(DataType),
    Bytes(ByteCodec),
    /// A leaf for the struct's own nulls, then its fields' leaves.
    Struct(Fields, Vec<Shape>),
}

impl Shape {
    pub fn new(data_type: &DataType) -> Result<Self> {
        Ok(match (data_type, Scalar::of(data_type)) {
            (_, Some(scalar)) => Self::Codes(scalar, data_type.clone()),
            (DataType::Decimal128(..), _) => Self::Decimal(data_type.clone()),
            (DataType::Struct(fields), _) => {
                let members = fields.iter().map(|field| Self::new(field.data_type()));
                Self::Struct(fields.clone(), members.collect::<Result<_>>()?)
            }
            _ => Self::Bytes(ByteCodec::new(data_type)?),
        })
    }

    /// Appends, for each leaf, whether it holds byte strings.
    pub fn kinds(&self, out: &mut Vec<bool>) {
        out.push(matches!(self, Self::Bytes(_)));
        match self {
            Self::Codes(..) | Self::Bytes(_) => {}
            Self::Decimal(_) => out.push(false),
            Self::Struct(_, members) => members.iter().for_each(|member| member.kinds(out)),
        }
    }

    /// Appends the column's leaves.
    pub fn flatten(
        &self,
        array: &ArrayRef,
        parent_nulls: Option<&NullBuffer>,
        dictionaries: &mut Dictionaries,
        out: &mut Vec<Leaf>,
    ) -> Result<()> {
        let nulls = NullBuffer::union(parent_nulls, array.logical_nulls().as_ref());
        let rows = array.len();
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        if let Self::Decimal(_) = self {
            let leaf = |codes| Leaf { rows, nulls: nulls.clone(), values: Values::Codes(codes) };
            out.extend(halves(&DecimalColumn::new(&plain(array)?)).map(leaf));
            return Ok(());
        }
        let Self::Struct(_, members) = self else {
            let values = match self.entries(array, dictionaries, out.len())? {
                Some(entries) => entries,
                None => self.values(array)?,
            };
            out.push(Leaf { rows, nulls, values });
            return Ok(());
        };
        out.push(Leaf { rows, nulls: nulls.clone(), values: Values::Codes(zeros(rows)) });
        let array = if array.as_struct_opt().is_some() { array.clone() } else { plain(array)? };
        let mut members = members.iter().zip(array.as_struct().columns());
        members.try_for_each(|(member, column)| {
            member.flatten(column, nulls.as_ref(), dictionaries, out)
        })
    }

    fn values(&self, array: &ArrayRef) -> Result<Values> {
        let array = canonical(&plain(array)?, Floats::OneNanOneZero)?;
        Ok(match self {
            Self::Bytes(codec) => Values::Bytes(codec.encode(&[array])?),
            Self::Codes(scalar, _) => Values::Codes(ScalarColumn::new(*scalar, &array)),
            Self::Decimal(_) | Self::Struct(..) => unreachable!("they have several leaves"),
        })
    }

    /// `None` unless the array is a dictionary whose entries are worth packing.
    fn entries(
        &self,
        array: &ArrayRef,
        known: &mut Dictionaries,
        leaf: usize,
    ) -> Result<Option<Values>> {
        let Some(array) = array.as_any_dictionary_opt() else { return Ok(None) };
        known.0.resize_with(known.0.len().max(leaf + 1), Default::default);
        let seen = &mut known.0[leaf];
        let source = array.values().to_data();
        seen.take_if(|seen| !seen.source.ptr_eq(&source));
        let Seen { source, rows, dictionary } =
            seen.get_or_insert(Seen { source, rows: 0, dictionary: None });
        *rows += array.len();
        if dictionary.is_none() && source.len() <= 2 * *rows {
            let entries =
                Leaf { rows: source.len(), nulls: None, values: self.values(array.values())? };
            *dictionary = Some(Arc::new(Dictionary::new(entries)));
        }
        let width = array.keys().data_type().primitive_width().expect("indices are integers");
        let indices = ScalarColumn::new(Scalar::Unsigned(width), array.keys());
        Ok(dictionary.clone().map(|dictionary| Values::Entries(dictionary, indices)))
    }

    /// The column, from the next of its leaves on.
    pub fn rebuild(&self, leaves: &mut impl Iterator<Item = Unpacked>) -> Result<ArrayRef> {
        Ok(match (self, leaves.next().expect("a layout has the leaves of its shapes")) {
            (Self::Codes(scalar, data_type), Unpacked::Codes(codes, nulls)) => {
                scalar.decode(data_type, codes, nulls)?
            }
            (Self::Decimal(data_type), Unpacked::Codes(lows, nulls)) => {
                let Some(Unpacked::Codes(highs, _)) = leaves.next() else {
                    unreachable!("a decimal has two halves")
                };
                let values = lows.into_iter().zip(highs).map(from_halves).collect();
                Arc::new(Decimal128Array::new(values, nulls).with_data_type(data_type.clone()))
            }
            (Self::Bytes(codec), Unpacked::Bytes(strings)) => codec.decode(strings)?.remove(0),
            (Self::Bytes(codec), Unpacked::Numbers(Numbers { of, numbers, .. }, nulls)) => {
                codec.decode(of.numbering.view().spell(&numbers, nulls))?.remove(0)
            }
            (Self::Struct(fields, members), Unpacked::Codes(zeros, nulls)) => {
                let columns =
                    members.iter().map(|member| member.rebuild(leaves)).collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    columns,
                    nulls,
                    zeros.len(),
                )?)
            }
            _ => unreachable!("a layout has the leaves of its shapes"),
        })
    }
}

/// Added to a decimal before it is halved, so that all small ones, of either sign, have the same
/// high half and low halves that lie close together.
const MIDDLE: i128 = 1 << 63;

/// The low and the high half of each decimal.
fn halves(decimals: &DecimalColumn) -> [ScalarColumn; 2] {
    let values = decimals.values();
    let raised = |bytes| i128::from_ne_bytes(bytes).wrapping_add(MIDDLE);
    let (mut lows, mut high_bits) = (vec![0; values.len()], 0);
    zip_ahead(&mut lows, values, |low, bytes| {
        *low = raised(bytes) as u64;
        high_bits |= (raised(bytes) >> 64) as u64;
    });
    let highs = || values.iter().map(|&bytes| (raised(bytes) >> 64) as u64).collect();
    let highs = if high_bits == 0 { zeros(values.len()) } else { ScalarColumn::of_codes(highs()) };
    [ScalarColumn::of_codes(lows), highs]
}

fn zeros(rows: usize) -> ScalarColumn {
    ScalarColumn::new(Scalar::Unsigned(1), &NullArray::new(rows))
}

fn from_halves((low, high): (u64, u64)) -> i128 {
    (i128::from(high) << 64 | i128::from(low)).wrapping_sub(MIDDLE)
}
