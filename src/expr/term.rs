//! The other side of a comparison or a sign, from whichever Rust value it was given as.

use std::any::Any;

use arrow::array::{Array, ArrayRef, AsArray, Scalar};

use super::amount::Amount;
use super::condition::Condition;
use super::expression::Expr;
use super::literal::{Kind, Literal};
use super::operator::Operator;
use super::tree::Node;
use crate::coder::{CoderRegistry, Element, IntoElement};
use crate::error::Result;

/// What an [`Expr`] meets: another, a [`Condition`], a value of any type that has a default coder, or an
/// Arrow [`Scalar`].
#[derive(Clone, Debug)]
pub struct Term(Result<Side, String>);

#[derive(Clone, Debug)]
enum Side {
    Computed(Expr),
    Value(Literal),
    /// A number that was given as a float.
    Float(Literal),
    /// All the variants of an enum, least first, and the place of the one that was given.
    Variant(Vec<Literal>, usize),
}

impl From<Expr> for Term {
    fn from(computed: Expr) -> Self {
        Self(Ok(Side::Computed(computed)))
    }
}

impl From<Condition> for Term {
    fn from(condition: Condition) -> Self {
        Expr::from(condition).into()
    }
}

impl<T: IntoElement> From<T> for Term {
    fn from(value: T) -> Self {
        let value = value.into_element();
        Self::of(plain_literal(&value).map_or_else(|| coded(value), Ok))
    }
}

impl<A: Array + 'static> From<Scalar<A>> for Term {
    fn from(value: Scalar<A>) -> Self {
        let array = arrow::array::make_array(value.into_inner().into_data());
        Self::of(side_of(&array))
    }
}

/// Spares the types that long lists are made of an array for each value.
fn plain_literal(value: &dyn Any) -> Option<Side> {
    macro_rules! integers {
        ($($integer:ty),*) => {
            None$(.or_else(|| value.downcast_ref::<$integer>().map(|&whole| whole.into())))*
        };
    }
    let number = |amount| Literal::Amount(Kind::Number, amount);
    let whole =
        integers!(i64, i32, u64, u32, usize).map(|digits| number(Amount::Finite(digits, 0)));
    let plain = whole.or_else(|| value.downcast_ref().cloned().map(Literal::Text)).map(Side::Value);
    plain.or_else(|| Some(Side::Float(number(Amount::as_printed(*value.downcast_ref::<f64>()?)))))
}

fn side_of(array: &ArrayRef) -> Result<Side> {
    let is_float = array.data_type().is_floating() && array.null_count() == 0;
    Literal::of(array).map(if is_float { Side::Float } else { Side::Value })
}

fn coded<T: Element>(value: T) -> Result<Side> {
    let coder = CoderRegistry::new().get_coder::<T>()?;
    let array = coder.encode_checked(&[value])?;
    let is_variant = coder.field().dict_is_ordered() == Some(true) && array.is_valid(0);
    let Some(variants) = array.as_any_dictionary_opt().filter(|_| is_variant) else {
        return side_of(&array);
    };
    let all: &ArrayRef = variants.values();
    let all = (0..all.len()).map(|place| Literal::of(&all.slice(place, 1)));
    Ok(Side::Variant(all.collect::<Result<_>>()?, variants.normalized_keys()[0]))
}

impl Term {
    fn of(side: Result<Side>) -> Self {
        Self(side.map_err(|error| error.to_string()))
    }

    pub(crate) fn into_expr(self) -> Expr {
        Expr::leaf(match self.0 {
            Ok(Side::Computed(computed)) => return computed,
            Ok(Side::Value(value)) => Node::Literal(value),
            Ok(Side::Float(value)) => Node::Float(value),
            Ok(Side::Variant(mut all, given)) => Node::Literal(all.swap_remove(given)),
            Err(reason) => Node::Refused(reason),
        })
    }

    /// The condition that `left` stands to this as `operator` says.
    pub(super) fn compared(self, left: Expr, operator: Operator) -> Condition {
        let with = |left, value| {
            Condition::over([left], |[left]| Node::Value(left.into(), operator, value))
        };
        let both = |sides, operator| {
            Condition::over(sides, |[left, right]| {
                Node::Columns(left.into(), operator, right.into())
            })
        };
        match self.0 {
            Ok(Side::Computed(right)) => both([left, right], operator),
            Ok(Side::Value(value) | Side::Float(value)) => with(left, value),
            Ok(Side::Variant(mut all, given)) if !operator.needs_order() => {
                with(left, all.swap_remove(given))
            }
            // Listing the variants keeps the enum's order, even over a column of plain text.
            Ok(Side::Variant(all, given)) => {
                let holds =
                    |(place, name): (usize, _)| operator.holds(place.cmp(&given)).then_some(name);
                match Vec::from_iter(all.into_iter().enumerate().filter_map(holds)) {
                    // An empty list would be false of a null, and not unknown.
                    none if none.is_empty() => both([left.clone(), left], Operator::Ne),
                    some => Condition::over([left], |[left]| Node::IsIn(left.into(), some.into())),
                }
            }
            Err(reason) => Condition(Expr::refused(reason)),
        }
    }

    /// Values, or why they cannot be.
    pub(crate) fn literals(
        terms: impl IntoIterator<Item: Into<Self>>,
    ) -> Result<Vec<Literal>, String> {
        let literal = |term: Self| match term.0? {
            Side::Value(value) | Side::Float(value) => Ok(value),
            Side::Variant(mut all, given) => Ok(all.swap_remove(given)),
            Side::Computed(other) => {
                Err(format!("a list holds values, and not the column {other:?}"))
            }
        };
        terms.into_iter().map(Into::into).map(literal).collect()
    }
}
