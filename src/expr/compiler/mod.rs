//! Checks expressions against a schema, and turns them into the steps of one [`Program`].
//!
//! A step is known by what it does and by its operands' slots, so a part that several expressions share
//! is computed once.

mod arithmetic;
mod choices;
mod conditions;
mod narrowing;
mod pivot;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray};
use arrow::datatypes::{DataType, Field, Schema, i256};

use super::condition::Condition;
use super::expression::Expr;
use super::literal::Literal;
use super::parts::Part;
use super::program::{Bound, Matters, Program, Slot, Step};
use super::tree::Node;
use super::{exact, types};
use crate::column::{LogicalType, Use, conform, find_in, from_raw, gather, plain, printable};
use crate::error::{Error, Result};

/// What a slot will hold.
#[derive(Clone)]
pub(crate) struct Value {
    pub slot: usize,
    pub logical: LogicalType,
    /// A column's name, or an expression's text.
    name: Arc<str>,
    /// Whether the slot has [exact] counts, and not yet an array of the type.
    is_counts: bool,
    /// A literal's one row.
    constant: Option<Slot>,
    /// About the greatest size that the value's counts can have, going by types alone.
    magnitude: f64,
}

impl Value {
    fn data_type(&self) -> &DataType {
        &self.logical.storage
    }

    fn refuse(&self, reason: impl std::fmt::Display) -> Error {
        Error::unsupported(&self.name, self.data_type(), reason)
    }

    /// The same values in another slot.
    fn moved(&self, slot: usize, is_counts: bool) -> Self {
        Self { slot, is_counts, constant: None, ..self.clone() }
    }
}

fn value_of(slot: usize, data_type: DataType, name: &Arc<str>) -> Value {
    let (magnitude, logical) = (types::magnitude(&data_type), LogicalType::stored_as(data_type));
    Value { slot, logical, name: name.clone(), is_counts: false, constant: None, magnitude }
}

/// The name of a part of an expression in errors.
fn name_of(node: &Node) -> Arc<str> {
    format!("{:.200}", printable(&node.to_string())).into()
}

pub(crate) struct Compiler<'a> {
    schema: &'a Schema,
    types: &'a [LogicalType],
    /// The name of the schema in errors: "input" or "answer".
    place: &'static str,
    program: Program,
    /// The slot of each step, by what it does and its operands.
    known: HashMap<(String, Vec<usize>), usize>,
    /// The lists of `is_in`, which are too long to be known by their text.
    lists: Vec<Arc<[Literal]>>,
}

impl<'a> Compiler<'a> {
    pub fn new(place: &'static str, schema: &'a Schema, types: &'a [LogicalType]) -> Self {
        let program = Program {
            inputs: types.len(),
            last_readers: vec![0; types.len()],
            ..Program::default()
        };
        Self { schema, types, place, program, known: HashMap::new(), lists: Vec::new() }
    }

    /// Picks the rows that all other expressions are for. It comes before them.
    pub fn filter(&mut self, condition: &Condition) -> Result<()> {
        self.program.filter = Some(self.narrowed(condition.node())?);
        Ok(())
    }

    /// A column of the rows that pass a condition, which has no nulls.
    pub fn picks(&mut self, condition: &Condition) -> Result<Value> {
        let passes = self.passes(condition.node())?;
        Ok(self.as_result(passes, None))
    }

    /// A column of an expression's values, which count in the rows that another [picks](Self::picks) or in all.
    pub fn result(&mut self, expression: &Expr, among: Option<&Value>) -> Result<Value> {
        let value = self.value(expression.node(), &DataType::Null)?;
        let column = self.column(&value);
        Ok(self.as_result(column, among))
    }

    /// As [`result`](Self::result), if it computes Decimal128, for a sum. Those then stay the Int64 counts
    /// that they mostly are.
    pub fn addends(&mut self, expression: &Expr, among: Option<&Value>) -> Result<Option<Value>> {
        let value = self.value(expression.node(), &DataType::Null)?;
        if !(value.is_counts && matches!(value.data_type(), DataType::Decimal128(..))) {
            return Ok(None);
        }
        let data_type = value.data_type().clone();
        let does = format!("addends {data_type}");
        let store = move |counts: &[&Slot], _| match exact::words(counts[0]) {
            Some(_) => Ok(counts[0].clone()),
            None => exact::store(counts[0], &data_type).map(Slot::from),
        };
        let slot = self.step(does, &[value.slot], store);
        Ok(Some(self.as_result(value.moved(slot, false), among)))
    }

    fn as_result(&mut self, value: Value, among: Option<&Value>) -> Value {
        self.program.last_readers[value.slot] = usize::MAX;
        if value.slot >= self.program.inputs {
            self.program.results.push((value.slot, among.map(|picks| picks.slot)));
        }
        value
    }

    /// The field of a result.
    pub fn field(&self, result: &Value) -> Field {
        let given = self.schema.fields().get(result.slot);
        given.map_or_else(|| result.logical.field(&result.name), |field| field.as_ref().clone())
    }

    pub fn finish(self) -> Program {
        self.program
    }

    /// A program of one expression.
    pub fn only(mut self, expression: &Expr) -> Result<Bound> {
        let Value { slot, logical, .. } = self.result(expression, None)?;
        Ok(Bound { program: self.program, slot, logical })
    }

    /// A program of one condition.
    pub fn only_picks(mut self, condition: &Condition) -> Result<Bound> {
        let Value { slot, logical, .. } = self.picks(condition)?;
        Ok(Bound { program: self.program, slot, logical })
    }

    /// The slot of a step, which is added unless it is there. `does` tells it from others of these operands.
    fn step(
        &mut self,
        does: impl Into<String>,
        operands: &[usize],
        work: impl Fn(&[&Slot], usize) -> Result<Slot> + Send + Sync + 'static,
    ) -> usize {
        let Program { steps, last_readers, .. } = &mut self.program;
        *self.known.entry((does.into(), operands.to_vec())).or_insert_with(|| {
            let slot = last_readers.len();
            operands
                .iter()
                .for_each(|&operand| last_readers[operand] = slot.max(last_readers[operand]));
            steps.push(Step {
                operands: operands.to_vec(),
                matters: Vec::new(),
                work: Box::new(work),
                blame: None,
            });
            last_readers.push(0);
            slot
        })
    }

    fn step_of(&mut self, slot: usize) -> &mut Step {
        &mut self.program.steps[slot - self.program.inputs]
    }

    /// Says where each of a step's operands matters.
    fn excuse(&mut self, slot: usize, matters: &[Option<Matters>]) {
        self.step_of(slot).matters = matters.to_vec();
    }

    /// A literal takes its type from what it is `beside`.
    fn value(&mut self, node: &Node, beside: &DataType) -> Result<Value> {
        match node {
            Node::Refused(reason) => Err(Error::argument(reason)),
            Node::Column(name) => {
                let place = find_in(self.place, self.schema, name)?.0;
                let logical = self.types[place].clone();
                let plain = value_of(place, logical.storage.clone(), &name.as_str().into());
                Ok(Value { logical, ..plain })
            }
            Node::Literal(literal) => {
                self.literal(node, literal, types::of_literal(literal, false, beside))
            }
            Node::Float(literal) => {
                self.literal(node, literal, types::of_literal(literal, true, beside))
            }
            Node::Arithmetic(signs, operands) => self.chain(signs, operands, &name_of(node)),
            Node::Negative(inner) => self.with_sign(inner, false, &name_of(node)),
            Node::Abs(inner) => self.with_sign(inner, true, &name_of(node)),
            Node::When(parts) => self.when(parts, &name_of(node)),
            Node::FillNull(parts) => self.fill_null(parts, &name_of(node)),
            Node::Part(part, time) => self.part(*part, time, &name_of(node)),
            Node::IsTrue(_)
            | Node::IsNull(_)
            | Node::IsIn(..)
            | Node::Value(..)
            | Node::Columns(..)
            | Node::Not(_)
            | Node::All(_)
            | Node::Any(_) => self.truth(node),
        }
    }

    /// Two operands, of which a literal takes its type from the other.
    fn pair(&mut self, left: &Node, right: &Node) -> Result<[Value; 2]> {
        let is_literal = |node: &Node| matches!(node, Node::Literal(_) | Node::Float(_));
        if is_literal(left) && !is_literal(right) {
            return self.pair(right, left).map(|[right, left]| [left, right]);
        }
        let left = self.value(left, &DataType::Null)?;
        let right = self.value(right, left.data_type())?;
        Ok([left, right])
    }

    fn literal(&mut self, node: &Node, literal: &Literal, data_type: DataType) -> Result<Value> {
        let (array, miss) = literal.nearest(&data_type)?;
        if miss.is_ne() {
            return Err(Error::argument(format!("{} does not fit {data_type}", name_of(node))));
        }
        Ok(self.constant(array.into(), value_of(0, data_type, &name_of(node))))
    }

    /// A literal like `like`, whose slot has this one row.
    fn constant(&mut self, row: Slot, like: Value) -> Value {
        let (data, held) = (row.array.to_data(), row.clone());
        let bytes = Vec::from_iter(data.buffers().iter().map(|buffer| buffer.as_slice()));
        // A literal and its measured counts may be the same array, and differ in their `bits` alone.
        let does = format!("{} {} {} {bytes:?}", data.data_type(), data.null_count(), row.bits);
        let slot = self.step(does, &[], move |_, _| Ok(held.clone()));
        let magnitude = exact::words(&row).map_or(like.magnitude, |count| (count[0] as f64).abs());
        Value { slot, constant: Some(row), magnitude, ..like }
    }

    fn count(&mut self, count: i256) -> Value {
        let like = value_of(0, DataType::Decimal256(76, 0), &"".into());
        self.constant(exact::constant(count), Value { is_counts: true, ..like })
    }

    fn nulls(&mut self, name: &Arc<str>) -> Value {
        value_of(
            self.step("null", &[], |_, rows| Ok(Slot::of(NullArray::new(rows)))),
            DataType::Null,
            name,
        )
    }

    /// A value with one row for each of the input's, which a literal lacks.
    fn repeated(&mut self, value: &Value) -> Value {
        if value.constant.is_none() {
            return value.clone();
        }
        let repeat = |one: &[&Slot], rows| {
            let array = gather(std::slice::from_ref(&one[0].array), vec![0; rows])?.remove(0);
            Ok(Slot { array, ..one[0].clone() })
        };
        value.moved(self.step("repeat", &[value.slot], repeat), value.is_counts)
    }

    /// A value as an array of its type.
    fn column(&mut self, value: &Value) -> Value {
        let value = self.repeated(value);
        if !value.is_counts {
            return value;
        }
        let data_type = value.data_type().clone();
        let does = format!("store {data_type}");
        let store = move |counts: &[&Slot], _| exact::store(counts[0], &data_type).map(Slot::from);
        value.moved(self.step(does, &[value.slot], store), false)
    }

    /// What `convert` makes of a value's array. That of a literal is made now.
    fn converted(
        &mut self,
        value: &Value,
        does: String,
        is_counts: bool,
        convert: impl Fn(&ArrayRef) -> Result<Slot> + Send + Sync + 'static,
    ) -> Result<Value> {
        self.program.computes = true;
        Ok(match &value.constant {
            Some(row) => self.constant(convert(&row.array)?, Value { is_counts, ..value.clone() }),
            None => value.moved(
                self.step(does, &[value.slot], move |one, _| convert(&one[0].array)),
                is_counts,
            ),
        })
    }

    /// An integer, a decimal or a time as counts of its unit.
    fn counts(&mut self, value: &Value) -> Result<Value> {
        if value.is_counts {
            return Ok(value.clone());
        }
        value.logical.check(&value.name, Use::Compute)?;
        let data_type = value.data_type().clone();
        self.converted(value, "counts".into(), true, move |column| exact::load(column, &data_type))
    }

    /// A value as a plain array of another type of its kind.
    fn conformed(&mut self, value: &Value, data_type: &DataType) -> Result<Value> {
        let (from, to) = (value.data_type().clone(), data_type.clone());
        let conform =
            move |column: &ArrayRef| Ok(conform(&from_raw(&plain(column)?, &from)?, &to)?.into());
        let conformed = self.converted(value, format!("as {data_type}"), false, conform)?;
        Ok(Value { logical: LogicalType::stored_as(data_type.clone()), ..conformed })
    }

    fn part(&mut self, part: Part, time: &Node, name: &Arc<str>) -> Result<Value> {
        let time = self.value(time, &DataType::Null)?;
        let refuse = || time.refuse(format!("`{}` needs a date or a timestamp", part.name()));
        let data_type = part.data_type(time.data_type()).ok_or_else(refuse)?;
        if data_type.is_null() {
            return Ok(self.nulls(name));
        }
        let (read, time) = (part.reader(time.data_type())?, self.repeated(&time));
        let (does, ticks) =
            (format!("{} of {}", part.name(), time.data_type()), self.counts(&time)?);
        let slot = self.step(does, &[ticks.slot], move |ticks, _| Ok(read(ticks[0])));
        self.step_of(slot).blame = Some((name.clone(), data_type.clone()));
        self.program.may_fail |= part == Part::Date;
        let magnitude = if part == Part::Year { 1e12 } else { f64::from(i32::MAX) };
        Ok(Value { is_counts: true, magnitude, ..value_of(slot, data_type, name) })
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Int64Array;
    use arrow::compute::cast;

    use super::*;
    use crate::expr::col;

    #[test]
    fn arithmetic_with_a_literal_checks_no_row() -> Result<()> {
        let n = || col("n");
        for data_type in [DataType::Int64, DataType::Int32, DataType::Decimal128(15, 0)] {
            let column = cast(&Int64Array::from(vec![1, 2]), &data_type)?;
            let types = [LogicalType::stored_as(data_type)];
            let schema = Schema::new(vec![types[0].field("n")]);
            for value in [n() * 5, n() + 1, 7 - n()] {
                let before = exact::UNCHECKED_STEPS.get();
                let picks = Compiler::new("input", &schema, &types).only_picks(&value.gt(0))?;
                assert_eq!(picks.passing(2, |_| Ok(column.clone()))?.count_set_bits(), 2);
                assert!(exact::UNCHECKED_STEPS.get() > before, "{schema}");
            }
        }
        Ok(())
    }

    #[test]
    fn a_shared_part_has_its_steps_once() -> Result<()> {
        let types = [(); 2].map(|()| LogicalType::stored_as(DataType::Decimal128(15, 2)));
        let schema = Schema::new(vec![types[0].field("price"), types[1].field("discount")]);
        let (mut compiler, net) =
            (Compiler::new("input", &schema, &types), || col("price") * (1 - col("discount")));
        compiler.result(&net(), None)?;
        let steps = compiler.program.steps.len();
        compiler.result(&(net() * col("price")), None)?;
        // One multiplies, and one stores the product.
        assert_eq!(compiler.program.steps.len(), steps + 2);
        Ok(())
    }
}
