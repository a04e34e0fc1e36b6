//! How an aggregate gets from the kernel's columns to the arrays that it folds.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Fields};

use super::mask::Mask;
use crate::column::{
    Allowance, Floats, LogicalType, canonical, check_supported, conform, from_raw, interval_parts,
    is_interval, plain_type, record_of,
};
use crate::error::{Error, Result};
use crate::tuning::Tuning;

/// A row's position is its source's number, then this many bits of its row number.
pub(crate) const POSITION_ROW_BITS: u32 = 40;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    /// A column of the input, or a slot of the program that computes one.
    Column(usize),
    /// A slot of Decimal128 that is an Int64 array wherever its digits fit that. Only sums and means read one.
    Addends(usize),
    Position,
}

type Read = Arc<dyn Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync>;

/// An array that is computed from a [`Binder`]'s sources.
#[derive(Clone)]
pub(crate) struct Operand {
    /// The input column that errors should name.
    pub name: String,
    pub logical: LogicalType,
    read: Read,
    /// The operand's place among the sources, if it is a source with no conversion.
    source: Option<usize>,
}

impl Operand {
    pub fn data_type(&self) -> &DataType {
        &self.logical.storage
    }

    pub fn meaning(self, logical: LogicalType) -> Self {
        Self { logical, ..self }
    }

    pub fn read(&self, columns: &[ArrayRef]) -> Result<ArrayRef> {
        (self.read)(columns)
    }

    pub fn read_optional(operand: &Option<Self>, columns: &[ArrayRef]) -> Result<Option<ArrayRef>> {
        operand.as_ref().map(|operand| operand.read(columns)).transpose()
    }

    /// Decimal128 values for a [`DecimalColumn`](crate::column::DecimalColumn), which needs no copy.
    pub fn raw(self) -> Self {
        let Some(place) = self.source else { return self };
        Self { read: Arc::new(move |columns| Ok(columns[place].clone())), ..self }
    }

    pub fn map(
        self,
        data_type: DataType,
        map: impl Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let read = Arc::new(move |columns: &[ArrayRef]| map(&(self.read)(columns)?));
        Self { name: self.name, logical: LogicalType::stored_as(data_type), read, source: None }
    }

    pub fn cast(self, data_type: DataType) -> Self {
        if data_type == *self.data_type() {
            return self;
        }
        self.map(data_type.clone(), move |array| conform(array, &data_type))
    }

    /// The operand with one form for each value.
    pub fn comparable(self, floats: Floats) -> Self {
        let logical = self.logical.clone();
        Self {
            logical,
            ..self.clone().map(self.logical.storage, move |array| canonical(array, floats))
        }
    }

    /// Decimals in at least 128 bits, and other values as they are.
    pub fn wide_decimal(self) -> Self {
        match *self.data_type() {
            DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) => {
                self.cast(DataType::Decimal128(38, scale))
            }
            _ => self,
        }
    }

    /// `needs` says what needs booleans.
    pub fn boolean(self, needs: &str) -> Result<Self> {
        if matches!(self.data_type(), DataType::Boolean | DataType::Null) || self.logical.is_bool8()
        {
            return Ok(self.cast(DataType::Boolean));
        }
        Err(self.refuse(needs))
    }

    /// Makes an error of an interval with months, in a row that `filter` takes.
    pub fn without_months(self, filter: Option<Self>) -> Self {
        if !is_interval(self.data_type()) {
            return self;
        }
        let inner = self.clone();
        let read = move |columns: &[ArrayRef]| {
            let intervals = [inner.read(columns)?];
            let Mask(taken) = Mask::new(Self::read_optional(&filter, columns)?, &intervals);
            let parts = interval_parts(&intervals[0])?;
            let is_taken = |row| taken.as_ref().is_none_or(|taken| taken.value(row));
            if (0..parts.len()).any(|row| parts.value(row).months != 0 && is_taken(row)) {
                return Err(
                    inner.refuse("it has months, which have no one length; give it in days")
                );
            }
            Ok(intervals[0].clone())
        };
        Self { read: Arc::new(read), source: None, ..self }
    }

    /// The operand as something that [`floats`](crate::column::ScalarColumn::floats) reads.
    pub fn numeric(self) -> Result<Self> {
        match self.data_type() {
            DataType::Float16 | DataType::Null => Ok(self.cast(DataType::Float64)),
            other if other.is_decimal() => Ok(self.cast(DataType::Float64)),
            other if other.is_numeric() || *other == DataType::Boolean => Ok(self),
            _ => Err(self.refuse("this aggregate needs numbers")),
        }
    }

    /// Several operands as a struct of `fields`. A null in a required field makes its row null.
    pub fn record(members: Vec<Self>, fields: Fields) -> Self {
        let name = members.iter().map(|member| member.name.as_str()).collect::<Vec<_>>().join(", ");
        let logical = LogicalType::nested(
            DataType::Struct(fields.clone()),
            members.iter().map(|member| member.logical.clone()).collect(),
        );
        let read = move |columns: &[ArrayRef]| {
            let arrays = members.iter().map(|member| member.read(columns));
            record_of(&fields, arrays.collect::<Result<_>>()?)
        };
        Self { name, logical, read: Arc::new(read), source: None }
    }

    /// The members of a struct that has no nulls of its own.
    pub fn members(&self) -> Vec<Self> {
        let DataType::Struct(fields) = self.data_type() else { return vec![self.clone()] };
        let member = |(place, field): (usize, &Arc<Field>)| {
            let pick = move |array: &ArrayRef| Ok(array.as_struct().column(place).clone());
            self.clone().map(field.data_type().clone(), pick)
        };
        fields.iter().enumerate().map(member).collect()
    }

    pub fn refuse(&self, reason: impl fmt::Display) -> Error {
        Error::unsupported(&self.name, self.data_type(), reason)
    }
}

/// How a sketch of distinct values hashes numbers and times.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Sketches {
    /// Values are hashed by what they mean, so that a sketch outlasts a wider type. It is for a run
    /// that is never saved.
    ByValue,
    /// Values are hashed by their bytes, as formats 1 and 2 did. An aggregator that has merged such
    /// a sketch goes on so.
    AsStored,
    /// Both ways, so that it merges with either kind.
    #[default]
    Both,
}

/// Binds a question's aggregates to the input's columns, one after another.
#[derive(Default)]
pub(crate) struct Binder {
    /// The columns that the aggregates need, and so all that travels through the kernel with a key.
    pub sources: Vec<Source>,
    pub tuning: Tuning,
    pub allowance: Allowance,
    pub sketches: Sketches,
    /// The next aggregate's boolean operand: rows where it is false or null are skipped.
    pub filter: Option<Operand>,
    /// The operands that the next aggregate orders its rows by, each with whether it descends.
    pub order: Vec<(Operand, bool)>,
}

impl Binder {
    /// The column's values as they are stored.
    pub fn column(&mut self, index: usize, field: &Field) -> Result<Operand> {
        check_supported(field.name(), field.data_type())?;
        Ok(self.operand(Source::Column(index), field.name(), plain_type(field.data_type())))
    }

    /// An operand that must be read [raw](Operand::raw).
    pub fn addends(&mut self, slot: usize, field: &Field) -> Operand {
        self.operand(Source::Addends(slot), field.name(), field.data_type().clone())
    }

    pub fn position(&mut self) -> Operand {
        self.operand(Source::Position, "position", DataType::UInt64)
    }

    fn operand(&mut self, source: Source, name: &str, data_type: DataType) -> Operand {
        let place = self.sources.iter().position(|&known| known == source).unwrap_or_else(|| {
            self.sources.push(source);
            self.sources.len() - 1
        });
        let wanted = data_type.clone();
        let read = Arc::new(move |columns: &[ArrayRef]| from_raw(&columns[place], &wanted));
        Operand {
            name: name.to_owned(),
            logical: LogicalType::stored_as(data_type),
            read,
            source: Some(place),
        }
    }

    /// Makes the next aggregate also skip the rows where `operand` is null.
    pub fn require(&mut self, operand: Operand) {
        let filter = self.filter.take();
        let name = operand.name.clone();
        let read = move |columns: &[ArrayRef]| {
            let values = [operand.read(columns)?];
            let Mask(taken) = Mask::new(Operand::read_optional(&filter, columns)?, &values);
            let taken = taken.unwrap_or_else(|| BooleanBuffer::new_set(values[0].len()));
            Ok(Arc::new(BooleanArray::new(taken, None)) as ArrayRef)
        };
        self.filter = Some(Operand {
            name,
            logical: LogicalType::stored_as(DataType::Boolean),
            read: Arc::new(read),
            source: None,
        });
    }
}
