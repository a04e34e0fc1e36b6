//! The part of `where` that a lazy source may apply for us, in terms that mean the same to every library.
//!
//! It picks at least the rows that `where` does, and those are still tested. Each comparison is of a plain
//! column with a value of that column's own type, so that no library rounds or casts anything.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Schema};
use serde_json::{Value, json};

use super::condition::Condition;
use super::literal::{Kind, Literal, amount_at};
use super::operator::Operator;
use super::tree::Node;
use crate::column::{
    LogicalType, find, is_encoded, precision_and_scale, stored_unit, time_step, true_field,
};

/// Libraries plan larger filters slowly, or recurse too deep on them.
const MOST_PARTS: usize = 64;
const MOST_LISTED: usize = 10_000;

/// A filter as JSON, unless no part of the condition can be passed on: `["all" or "any", filters]`,
/// `["is_null" or "is_valid", column]`, `["in", column, values]` or `[operator, column, value]`.
///
/// A value is a boolean, text or a float, or a kind and an amount, which for times is in seconds.
pub(crate) fn pushdown(condition: &Condition, schema: &Schema) -> Option<Value> {
    Pushdown { schema, parts_left: MOST_PARTS }.filter(condition.node(), true)
}

struct Pushdown<'a> {
    schema: &'a Schema,
    parts_left: usize,
}

impl Pushdown<'_> {
    /// A filter that takes all the rows in which a condition is `wanted`, and not unknown.
    fn filter(&mut self, node: &Node, wanted: bool) -> Option<Value> {
        self.parts_left = self.parts_left.checked_sub(1)?;
        match node {
            Node::Not(inner) => self.filter(inner, !wanted),
            Node::All(parts) | Node::Any(parts) => {
                let filters = parts.iter().map(|part| self.filter(part, wanted));
                match matches!(node, Node::All(_)) == wanted {
                    true => Some(Vec::from_iter(filters.flatten()))
                        .filter(|all| !all.is_empty())
                        .map(|all| json!(["all", all])),
                    false => Some(json!(["any", filters.collect::<Option<Vec<_>>>()?])),
                }
            }
            Node::IsNull(column) => {
                Some(json!([if wanted { "is_null" } else { "is_valid" }, self.column(column)?.0]))
            }
            Node::IsTrue(column) => {
                self.comparison(column, Operator::Eq, &Literal::Boolean(wanted))
            }
            Node::Value(column, operator, value) => {
                self.comparison(column, if wanted { *operator } else { operator.opposite() }, value)
            }
            Node::IsIn(column, values) if wanted && values.len() <= MOST_LISTED => {
                let (name, data_type, _) =
                    self.column(column).filter(|(_, kind, _)| !kind.is_floating())?;
                let mut listed = Vec::new();
                for value in values.iter().filter(|value| value.kind() != Kind::Null) {
                    let (nearest, miss) = nearest(value, &data_type)?;
                    listed.extend(miss.is_eq().then_some(nearest));
                }
                (!listed.is_empty()).then(|| json!(["in", name, listed]))
            }
            _ => None,
        }
    }

    /// A column's name and plain type, and whether it is stored as that, if it means no more than that type says.
    fn column<'n>(&self, node: &'n Node) -> Option<(&'n str, DataType, bool)> {
        let field = true_field(find(self.schema, node.name()?).ok()?.1);
        let data_type = LogicalType::of(&field).ok()?.storage;
        let is_known = match Kind::of(&data_type)? {
            Kind::Null | Kind::Bytes | Kind::TimeOfDay => false,
            _ => data_type != DataType::Float16 && time_step(&data_type) == 1,
        };
        (is_known && field.extension_type_name().is_none()).then_some((
            node.name()?,
            data_type,
            !is_encoded(field.data_type()),
        ))
    }

    fn comparison(&self, column: &Node, operator: Operator, value: &Literal) -> Option<Value> {
        let (name, data_type, is_plain) = self.column(column)?;
        let (nearest, miss) = nearest(value, &data_type)?;
        let operator = operator
            .through_nearest(miss)
            .filter(|operator| is_plain || !operator.needs_order())?;
        let operator = match operator {
            _ if !data_type.is_floating() => operator,
            // NaN is our greatest number, while others compare it as false or leave it out of a file's statistics.
            Operator::Ne | Operator::Gt | Operator::Ge => return None,
            // The column may be read as a wider float, to which its nearest value is less than the literal.
            Operator::Lt => Operator::Le,
            other => other,
        };
        Some(json!([operator.symbol(), name, nearest]))
    }
}

/// As [`Literal::nearest`], if that is a finite value which the type declares room for.
fn nearest(value: &Literal, data_type: &DataType) -> Option<(Value, std::cmp::Ordering)> {
    (Some(value.kind()) == Kind::of(data_type)).then_some(())?;
    let (nearest, miss): (ArrayRef, _) = value.nearest(data_type).ok()?;
    let written = match value {
        Literal::Boolean(value) => json!(value),
        Literal::Text(text) => json!(text),
        _ if data_type.is_floating() => {
            json!(
                Some(amount_at(&nearest, 0).ok()?.nearest_float::<f64>())
                    .filter(|float| float.is_finite())?
            )
        }
        _ => {
            let (factor, scale) = stored_unit(data_type);
            let count = amount_at(&nearest, 0).ok()?.floor((factor, scale))?.0;
            let kind = match data_type {
                DataType::Date32 => json!("date"),
                _ if data_type.is_integer() => json!("integer"),
                _ => json!(value.kind()),
            };
            let digits =
                precision_and_scale(data_type).map_or(usize::MAX, |(digits, _)| digits.into());
            (count.magnitude().to_string().len() <= digits)
                .then(|| json!([kind, format!("{}e{}", count * factor, -scale)]))?
        }
    };
    Some((written, miss))
}
