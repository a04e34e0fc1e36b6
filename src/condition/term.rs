//! The other side of a comparison, from whichever Rust value it was given as.

use std::any::Any;

use arrow::array::{Array, ArrayRef, AsArray, Scalar};
use serde::{Deserialize, Deserializer};

use super::amount::Amount;
use super::literal::{Kind, Literal};
use super::operator::Operator;
use super::tree::Node;
use crate::coder::{CoderRegistry, Element, IntoElement};
use crate::error::Result;

/// See [`col`](crate::col).
#[derive(Clone, Debug)]
pub struct Col(pub(super) String);

/// What a column is compared with: a [`Col`], a value of any type that has a default coder, or an
/// Arrow [`Scalar`]. Serde reads it from a value as a question's JSON has it.
#[derive(Clone, Debug)]
pub struct Term(Result<Side, String>);

#[derive(Clone, Debug)]
enum Side {
    Column(String),
    Value(Literal),
    /// All the variants of an enum, least first, and the place of the one that was given.
    Variant(Vec<Literal>, usize),
}

impl From<Col> for Term {
    fn from(column: Col) -> Self {
        Self(Ok(Side::Column(column.0)))
    }
}

impl<T: IntoElement> From<T> for Term {
    fn from(value: T) -> Self {
        let value = value.into_element();
        Self::of(plain_literal(&value).map_or_else(|| coded(value), |plain| Ok(Side::Value(plain))))
    }
}

impl<A: Array + 'static> From<Scalar<A>> for Term {
    fn from(value: Scalar<A>) -> Self {
        let array = arrow::array::make_array(value.into_inner().into_data());
        Self::of(Literal::of(&array).map(Side::Value))
    }
}

impl<'a> Deserialize<'a> for Term {
    fn deserialize<D: Deserializer<'a>>(data: D) -> Result<Self, D::Error> {
        Literal::deserialize(data).map(|value| Self(Ok(Side::Value(value))))
    }
}

/// Spares the types that long lists are made of an array for each value.
fn plain_literal(value: &dyn Any) -> Option<Literal> {
    macro_rules! integers {
        ($($integer:ty),*) => {
            None$(.or_else(|| value.downcast_ref::<$integer>().map(|&whole| whole.into())))*
        };
    }
    let number = integers!(i64, i32, u64, u32, usize).map(|digits| Amount::Finite(digits, 0));
    let number = number.or_else(|| value.downcast_ref::<f64>().copied().map(Amount::as_printed));
    let number = number.map(|amount| Literal::Amount(Kind::Number, amount));
    number.or_else(|| value.downcast_ref().cloned().map(Literal::Text))
}

fn coded<T: Element>(value: T) -> Result<Side> {
    let coder = CoderRegistry::new().get_coder::<T>()?;
    let array = coder.encode_checked(&[value])?;
    let is_variant = coder.field().dict_is_ordered() == Some(true) && array.is_valid(0);
    let Some(variants) = array.as_any_dictionary_opt().filter(|_| is_variant) else {
        return Literal::of(&array).map(Side::Value);
    };
    let all: &ArrayRef = variants.values();
    let all = (0..all.len()).map(|place| Literal::of(&all.slice(place, 1)));
    Ok(Side::Variant(all.collect::<Result<_>>()?, variants.normalized_keys()[0]))
}

impl Term {
    fn of(side: Result<Side>) -> Self {
        Self(side.map_err(|error| error.to_string()))
    }

    /// The condition that `column` stands to this as `operator` says.
    pub(super) fn compared(self, column: String, operator: Operator) -> Node {
        match self.0 {
            Ok(Side::Column(other)) => Node::Columns(column, operator, other),
            Ok(Side::Value(value)) => Node::Value(column, operator, value),
            Ok(Side::Variant(mut all, given)) if !operator.needs_order() => {
                Node::Value(column, operator, all.swap_remove(given))
            }
            // Listing the variants keeps the enum's order, even over a column of plain text.
            Ok(Side::Variant(all, given)) => {
                let holds =
                    |(place, name): (usize, _)| operator.holds(place.cmp(&given)).then_some(name);
                match Vec::from_iter(all.into_iter().enumerate().filter_map(holds)) {
                    // An empty list would be false of a null, and not unknown.
                    none if none.is_empty() => Node::Columns(column.clone(), Operator::Ne, column),
                    some => Node::IsIn(column, some.into()),
                }
            }
            Err(reason) => Node::Refused(reason),
        }
    }

    /// Values, or why they cannot be.
    pub(crate) fn literals(
        terms: impl IntoIterator<Item: Into<Self>>,
    ) -> Result<Vec<Literal>, String> {
        let literal = |term: Self| match term.0? {
            Side::Value(value) => Ok(value),
            Side::Variant(mut all, given) => Ok(all.swap_remove(given)),
            Side::Column(name) => Err(format!("a list holds values, and not the column {name:?}")),
        };
        terms.into_iter().map(Into::into).map(literal).collect()
    }
}
