//! A condition as a function of columns.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Scalar as One};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{and_kleene, filter, is_null, not, or_kleene, take};
use arrow::datatypes::DataType;

use super::compare::{self, comparable, with_kernel};
use super::literal::{Kind, Literal};
use super::lookup::{ABSENT, COMPARED_VALUES, Lookup};
use super::operator::Operator;
use super::tree::Node;
use crate::column::{LogicalType, Use, conform, from_raw, plain};
use crate::error::{Error, Result};

/// True, false or unknown for each row of the columns.
pub(crate) type Test = Arc<dyn Fn(&[ArrayRef]) -> Result<BooleanArray> + Send + Sync>;

/// Gives a column's place and type.
pub(crate) type Find<'a> = &'a mut dyn FnMut(&str) -> Result<(usize, LogicalType)>;

#[derive(Clone)]
pub(super) struct Column {
    name: String,
    pub place: usize,
    logical: LogicalType,
}

impl Column {
    pub fn new(name: &str, wanted: Use, find: Find<'_>) -> Result<Self> {
        let (place, logical) = find(name)?;
        logical.check(name, wanted)?;
        Ok(Self { name: name.to_owned(), place, logical })
    }

    fn compared(name: &str, operator: Operator, find: Find<'_>) -> Result<Self> {
        Self::new(name, if operator.needs_order() { Use::Order } else { Use::Equate }, find)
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
        Arc::new(move |columns| {
            let array = &columns[self.place];
            match array.as_any_dictionary_opt().filter(|all| all.values().len() <= array.len()) {
                Some(all) => {
                    let entries = judge(&self.plain(all.values())?)?;
                    Ok(take(&entries, all.keys(), None)?.as_boolean().clone())
                }
                None => judge(&self.plain(array)?),
            }
        })
    }

    fn unknown(self) -> Test {
        Arc::new(move |columns| Ok(BooleanArray::new_null(columns[self.place].len())))
    }
}

pub(super) fn bind(node: &Node, find: Find<'_>) -> Result<Test> {
    Ok(match node {
        Node::Refused(reason) => return Err(Error::argument(reason)),
        Node::IsTrue(name) => match Column::new(name, Use::Carry, find)? {
            column if *column.data_type() == DataType::Null => column.unknown(),
            column if *column.data_type() == DataType::Boolean => {
                column.each(|all| Ok(all.as_boolean().clone()))
            }
            column => {
                return Err(column.refuse("a filter must be boolean; compare it with a value"));
            }
        },
        Node::IsNull(name) => {
            let place = find(name)?.0;
            Arc::new(move |columns| Ok(is_null(&columns[place])?))
        }
        Node::IsIn(name, values) => is_in(Column::new(name, Use::Equate, find)?, values)?,
        Node::Value(name, operator, value) => {
            with_value(Column::compared(name, *operator, find)?, *operator, value)?
        }
        Node::Columns(left, operator, right) => {
            let left = Column::compared(left, *operator, find)?;
            with_column(left, *operator, Column::compared(right, *operator, find)?)?
        }
        Node::Not(inner) => {
            let inner = bind(inner, find)?;
            Arc::new(move |columns| Ok(not(&inner(columns)?)?))
        }
        Node::All(parts) | Node::Any(parts) => {
            let join = if matches!(node, Node::All(_)) { and_kleene } else { or_kleene };
            let parts = parts.iter().map(|part| bind(part, find)).collect::<Result<Vec<_>>>()?;
            Arc::new(move |columns| {
                parts[1..]
                    .iter()
                    .try_fold(parts[0](columns)?, |all, part| Ok(join(&all, &part(columns)?)?))
            })
        }
    })
}

fn with_value(column: Column, operator: Operator, value: &Literal) -> Result<Test> {
    if !column.meets(value.kind(), "it is compared with")? {
        return Ok(column.unknown());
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

fn with_column(left: Column, operator: Operator, right: Column) -> Result<Test> {
    if !left.meets(right.kind()?, &format!("column {:?} holds", right.name))? {
        return Ok(left.unknown());
    }
    let ordered = [&left, &right].into_iter().find(|column| column.logical.has_categories());
    let ordered = ordered.filter(|_| operator.needs_order()).cloned();
    Ok(Arc::new(move |columns| {
        let [left, right] = [&left, &right].map(|column| column.plain(&columns[column.place]));
        let Some(Column { name, logical, .. }) = &ordered else {
            return compare::columns(&left?, operator, &right?);
        };
        with_kernel(&logical.ranks(name, &left?)?, operator, &logical.ranks(name, &right?)?)
    }))
}

fn is_in(column: Column, literals: &[Literal]) -> Result<Test> {
    let mut values = Vec::with_capacity(literals.len());
    for literal in literals {
        values.extend(column.meets(literal.kind(), "the list holds")?.then_some(literal));
    }
    let (is_empty, has_null) = (literals.is_empty(), values.len() < literals.len());
    let (nearest, misses) = Literal::nearest_each(&values, column.data_type())?;
    let are_hits = BooleanArray::from_iter(misses.into_iter().map(Ordering::is_eq));
    let find = finder(filter(&nearest, &are_hits)?)?;
    Ok(column.each(move |values| {
        let found = find(values)?;
        let nulls = values.logical_nulls().filter(|_| !is_empty);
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
