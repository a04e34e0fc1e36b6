//! Compiles signs, negation and `abs`.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Float64Type, i256};

use super::{Compiler, Value, value_of};
use crate::column::{LogicalType, stored_unit};
use crate::error::{Error, Result};
use crate::expr::literal::{Kind, Literal};
use crate::expr::operator::Sign;
use crate::expr::program::Slot;
use crate::expr::tree::Node;
use crate::expr::{exact, floats, types};

const DAY: (i32, i32) = (86_400, 0);
/// The type that intermediate counts must fit.
const WIDEST: DataType = DataType::Decimal256(76, 0);

impl Compiler<'_> {
    pub(super) fn chain(
        &mut self,
        signs: &[Sign],
        operands: &[Node],
        name: &Arc<str>,
    ) -> Result<Value> {
        let [mut so_far, second] = self.pair(&operands[0], &operands[1])?;
        so_far = self.arithmetic(&so_far, signs[0], &second, name)?;
        for (&sign, operand) in signs[1..].iter().zip(&operands[2..]) {
            let next = self.value(operand, so_far.data_type())?;
            so_far = self.arithmetic(&so_far, sign, &next, name)?;
        }
        Ok(so_far)
    }

    fn arithmetic(
        &mut self,
        left: &Value,
        sign: Sign,
        right: &Value,
        name: &Arc<str>,
    ) -> Result<Value> {
        let is_plain = !(left.logical.is_bool8() || right.logical.is_bool8());
        let data_type =
            types::of_arithmetic(left.data_type(), sign, right.data_type()).filter(|_| is_plain);
        let mut data_type = data_type.ok_or_else(|| misfit(left, sign, right))?;
        if data_type.is_null() {
            return Ok(self.nulls(name));
        }
        let left = if right.constant.is_some() { self.repeated(left) } else { left.clone() };
        if left.data_type().is_floating() || right.data_type().is_floating() {
            let operands = [self.floats(&left)?.slot, self.floats(right)?.slot];
            let work =
                move |both: &[&Slot], rows| Ok(floats::arithmetic(both[0], sign, both[1], rows));
            return Ok(value_of(
                self.step(format!("floats {}", sign.symbol()), &operands, work),
                data_type,
                name,
            ));
        }
        let mut both = [left, right.clone()];
        for (date, span) in [(0, 1), (1, 0)] {
            if types::is_date(both[date].data_type())
                && let Some(days) = self.whole_days(&both[span])?
            {
                (data_type, both[span]) = (both[date].data_type().clone(), days);
            }
        }
        let finest = both.iter().map(|side| stored_unit(side.data_type()).1).max().unwrap_or(0);
        for side in &mut both {
            *side = match sign {
                Sign::Multiply => self.counts(side)?,
                Sign::Divide | Sign::DivideFloor => {
                    self.in_unit(side, (1, finest), &WIDEST, name)?
                }
                _ => self.in_unit(side, stored_unit(&data_type), &WIDEST, name)?,
            };
        }
        Ok(self.exact(&both[0], sign, &both[1], data_type, name))
    }

    /// A literal length of time as a count of days, if it is one. A date that it is added to stays a date.
    fn whole_days(&mut self, span: &Value) -> Result<Option<Value>> {
        let Some(row) =
            span.constant.as_ref().filter(|_| matches!(span.data_type(), DataType::Duration(_)))
        else {
            return Ok(None);
        };
        let days = Literal::of(&row.array)?.amount().and_then(|span| span.floor(DAY));
        let days =
            days.filter(|(_, is_whole)| *is_whole).and_then(|(days, _)| i128::try_from(days).ok());
        Ok(days.map(|days| Value {
            logical: LogicalType::stored_as(DataType::Date32),
            ..self.count(i256::from_i128(days))
        }))
    }

    /// A step of [exact] arithmetic, of whose operands at most one is a literal.
    fn exact(
        &mut self,
        left: &Value,
        sign: Sign,
        right: &Value,
        data_type: DataType,
        name: &Arc<str>,
    ) -> Value {
        let range = types::range(&data_type);
        let work =
            move |both: &[&Slot], rows| Ok(exact::arithmetic(both[0], sign, both[1], range, rows));
        let slot = self.step(
            format!("{} within {range:?}", sign.symbol()),
            &[left.slot, right.slot],
            work,
        );
        if sign == Sign::Divide {
            return value_of(slot, data_type, name);
        }
        self.step_of(slot).blame.get_or_insert((name.clone(), data_type.clone()));
        let magnitude = match sign {
            Sign::Multiply => left.magnitude * right.magnitude,
            Sign::DivideFloor => left.magnitude,
            Sign::Remainder => right.magnitude,
            _ => left.magnitude + right.magnitude,
        };
        let most = range[1].to_i128().map_or(1e76, |most| most as f64);
        self.program.may_fail |= magnitude >= most;
        Value { is_counts: true, magnitude: magnitude.min(most), ..value_of(slot, data_type, name) }
    }

    /// A value as counts of a unit that is no coarser than its own, which must fit a type.
    pub(super) fn in_unit(
        &mut self,
        value: &Value,
        (factor, scale): (i32, i32),
        fits: &DataType,
        name: &Arc<str>,
    ) -> Result<Value> {
        let (counts, (own_factor, own_scale)) =
            (self.counts(value)?, stored_unit(value.data_type()));
        let times = i256::from_i128(10).checked_pow((scale - own_scale) as u32);
        let times = times.and_then(|tens| tens.checked_mul((own_factor / factor).into()));
        let times =
            times.ok_or_else(|| Error::argument(format!("{name} needs more than 76 digits")))?;
        let ([own_least, own_most], [least, most]) =
            (types::range(value.data_type()), types::range(fits));
        if times == i256::ONE && least <= own_least && own_most <= most {
            return Ok(counts);
        }
        if let Some(row) = &counts.constant {
            let scaled =
                exact::arithmetic(row, Sign::Multiply, &exact::constant(times), [least, most], 1);
            let too_large =
                || Error::argument(format!("in {name}, {} does not fit {fits}", value.name));
            return if scaled.failed.is_some() {
                Err(too_large())
            } else {
                Ok(self.constant(scaled, counts))
            };
        }
        let times = self.count(times);
        Ok(self.exact(&counts, Sign::Multiply, &times, fits.clone(), name))
    }

    /// A number as the nearest Float64.
    pub(super) fn floats(&mut self, value: &Value) -> Result<Value> {
        if value.data_type().is_floating() {
            return self.conformed(value, &DataType::Float64);
        }
        let (value, scale) = (self.repeated(value), stored_unit(value.data_type()).1.max(0));
        let counts = self.in_unit(&value, (1, scale), &WIDEST, &value.name)?;
        let one = self.count(i256::from_i128(10).wrapping_pow(scale as u32));
        Ok(self.exact(&counts, Sign::Divide, &one, DataType::Float64, &value.name))
    }

    /// The negative of a value, or if `is_abs` of its negative rows.
    pub(super) fn with_sign(
        &mut self,
        inner: &Node,
        is_abs: bool,
        name: &Arc<str>,
    ) -> Result<Value> {
        let value = self.value(inner, &DataType::Null)?;
        let value = self.repeated(&value);
        let data_type = match Kind::of(value.data_type()).filter(|_| !value.logical.is_bool8()) {
            Some(Kind::Null) => return Ok(self.nulls(name)),
            Some(Kind::Duration) => Some(value.data_type().clone()),
            Some(Kind::Number) if value.data_type().is_integer() => Some(DataType::Int64),
            Some(Kind::Number) => types::common(value.data_type(), value.data_type()),
            _ => None,
        };
        let data_type =
            data_type.ok_or_else(|| value.refuse("only numbers and durations have a sign"))?;
        if data_type.is_floating() {
            let change = move |float: f64| if is_abs { float.abs() } else { -float };
            let work = move |one: &[&Slot], _| {
                Ok(Slot::of(
                    one[0].array.as_primitive::<Float64Type>().unary::<_, Float64Type>(change),
                ))
            };
            let floats = self.floats(&value)?.slot;
            return Ok(value_of(
                self.step(format!("sign {is_abs}"), &[floats], work),
                DataType::Float64,
                name,
            ));
        }
        let (counts, mut signs) = (self.counts(&value)?, self.count(i256::MINUS_ONE));
        if is_abs {
            signs = signs
                .moved(self.step("signs", &[counts.slot], |one, _| Ok(exact::signs(one[0]))), true);
        }
        Ok(self.exact(&counts, Sign::Multiply, &signs, data_type, name))
    }
}

/// Blames the operand that has no arithmetic at all, or else one that is no literal.
fn misfit(left: &Value, sign: Sign, right: &Value) -> Error {
    let kind = |side: &Value| Kind::of(side.data_type()).filter(|_| !side.logical.is_bool8());
    let is_sound = |side: &Value| kind(side).is_some_and(Kind::has_amounts);
    let blamed =
        [left, right].into_iter().min_by_key(|side| (side.constant.is_some(), is_sound(side)));
    let words = |side: &Value| match kind(side) {
        _ if side.logical.is_bool8() => "bool8".to_owned(),
        Some(Kind::Number) | None => side.data_type().to_string(),
        Some(kind) => kind.words().to_owned(),
    };
    let is_flag = |side: &Value| side.logical.is_bool8() || *side.data_type() == DataType::Boolean;
    let advice = match [left, right].map(Value::data_type) {
        _ if [left, right].into_iter().any(is_flag) => "; make a number of it with `when`",
        types if types.iter().any(|each| matches!(each, DataType::Interval(_))) => {
            "; cast the interval to a duration"
        }
        _ => "",
    };
    let (ours, sign, theirs) = (words(left), sign.symbol(), words(right));
    blamed.unwrap_or(left).refuse(format!("{ours} {sign} {theirs} has no meaning{advice}"))
}
