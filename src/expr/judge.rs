//! The simple tests, as functions of the columns that they test.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Scalar as One};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter, take};
use arrow::datatypes::DataType;

use super::compare::{self, comparable, with_kernel};
use super::literal::{Kind, Literal};
use super::lookup::{ABSENT, COMPARED_VALUES, Lookup};
use super::operator::Operator;
use crate::column::{LogicalType, Use, conform, from_raw, plain};
use crate::error::{Error, Result};

/// True, false or unknown for each row of its one or two operands.
pub(super) type Test = Box<dyn Fn(&[&ArrayRef]) -> Result<BooleanArray> + Send + Sync>;

/// What is tested: a column of the input, or one that is computed.
#[derive(Clone)]
pub(super) struct Column {
    name: String,
    logical: LogicalType,
}

impl Column {
    pub fn new(name: String, logical: LogicalType, wanted: Use) -> Result<Self> {
        logical.check(&name, wanted)?;
        Ok(Self { name, logical })
    }

    pub fn data_type(&self) -> &DataType {
        if self.logical.is_bool8() { &DataType::Boolean } else { &self.logical.storage }
    }

    fn refuse(&self, reason: impl std::fmt::Display) -> Error {
        Error::unsupported(&self.name, &self.logical.storage, reason)
    }

    fn kind(&self) -> Result<Kind> {
        let refuse =
            || self.refuse("a condition can only ask whether such a value is null; cast it");
        Kind::of(self.data_type()).ok_or_else(refuse)
    }

    /// Whether there is anything to compare, as there is not with null.
    fn meets(&self, other: Kind, what: &str) -> Result<bool> {
        match self.kind()? {
            own if own == Kind::Null || other == Kind::Null => Ok(false),
            own if own == other => Ok(true),
            own => Err(self.refuse(format!(
                "{what} {}; compare it with {}",
                other.words(),
                own.words()
            ))),
        }
    }

    pub fn plain(&self, array: &ArrayRef) -> Result<ArrayRef> {
        conform(&from_raw(&plain(array)?, &self.logical.storage)?, self.data_type())
    }

    /// Judges plain values, and those of a dictionary once each.
    fn each(
        self,
        judge: impl Fn(&ArrayRef) -> Result<BooleanArray> + Send + Sync + 'static,
    ) -> Test {
        Box::new(move |columns| {
            let array = columns[0];
            match array.as_any_dictionary_opt().filter(|all| all.values().len() <= array.len()) {
                Some(all) => {
                    let entries = judge(&self.plain(all.values())?)?;
                    Ok(take(&entries, all.keys(), None)?.as_boolean().clone())
                }
                None => judge(&self.plain(array)?),
            }
        })
    }
}

fn unknown() -> Test {
    Box::new(|columns| Ok(BooleanArray::new_null(columns[0].len())))
}

pub(super) fn is_true(column: Column) -> Result<Test> {
    match column.data_type() {
        DataType::Null => Ok(unknown()),
        DataType::Boolean => Ok(column.each(|all| Ok(all.as_boolean().clone()))),
        _ => Err(column.refuse("a filter must be boolean; compare it with a value")),
    }
}

pub(super) fn with_value(column: Column, operator: Operator, value: &Literal) -> Result<Test> {
    if !column.meets(value.kind(), "it is compared with")? {
        return Ok(unknown());
    }
    let nearest = value.nearest(column.data_type())?;
    if !(operator.needs_order() && column.logical.has_categories()) {
        return Ok(column.each(move |values| compare::with_value(values, operator, &nearest)));
    }
    let (name, logical) = (column.name.clone(), column.logical.clone());
    Ok(column.each(move |values| {
        let bound = logical.ranks(&name, &nearest.0)?;
        with_kernel(&logical.ranks(&name, values)?, operator, &One::new(bound))
    }))
}

pub(super) fn with_column(left: Column, operator: Operator, right: Column) -> Result<Test> {
    if !left.meets(right.kind()?, &format!("column {:?} holds", right.name))? {
        return Ok(unknown());
    }
    let ordered = [&left, &right].into_iter().find(|column| column.logical.has_categories());
    let ordered = ordered.filter(|_| operator.needs_order()).cloned();
    Ok(Box::new(move |columns| {
        let (left, right) = (left.plain(columns[0]), right.plain(columns[1]));
        let Some(Column { name, logical }) = &ordered else {
            return compare::columns(&left?, operator, &right?);
        };
        with_kernel(&logical.ranks(name, &left?)?, operator, &logical.ranks(name, &right?)?)
    }))
}

pub(super) fn is_in(column: Column, literals: &[Literal]) -> Result<Test> {
    // Not even a null is in an empty list.
    if literals.is_empty() {
        return Ok(Box::new(|columns| Ok(BooleanBuffer::new_unset(columns[0].len()).into())));
    }
    let mut values = Vec::with_capacity(literals.len());
    for literal in literals {
        values.extend(column.meets(literal.kind(), "the list holds")?.then_some(literal));
    }
    let has_null = values.len() < literals.len();
    let (nearest, misses) = Literal::nearest_each(&values, column.data_type())?;
    let are_hits = BooleanArray::from_iter(misses.into_iter().map(Ordering::is_eq));
    let find = finder(filter(&nearest, &are_hits)?)?;
    Ok(column.each(move |values| {
        let found = find(values)?;
        let nulls = values.logical_nulls();
        // What is not found might be the null in the list.
        let known = has_null.then(|| found.clone().into());
        Ok(BooleanArray::new(
            found,
            arrow::buffer::NullBuffer::union(nulls.as_ref(), known.as_ref()),
        ))
    }))
}

type Finder = Box<dyn Fn(&ArrayRef) -> Result<BooleanBuffer> + Send + Sync>;

fn finder(wanted: ArrayRef) -> Result<Finder> {
    if wanted.len() <= COMPARED_VALUES {
        let each = Vec::from_iter((0..wanted.len()).map(|row| One::new(wanted.slice(row, 1))));
        return Ok(Box::new(move |values| {
            let values = &comparable(values)?;
            each.iter().try_fold(BooleanBuffer::new_unset(values.len()), |found, one| {
                Ok(&found | with_kernel(values, Operator::Eq, one)?.values())
            })
        }));
    }
    let lookup = Lookup::new(&wanted)?;
    Ok(Box::new(move |values| {
        let places = lookup.places(values)?;
        Ok(BooleanBuffer::collect_bool(places.len(), |row| places[row] != ABSENT))
    }))
}
