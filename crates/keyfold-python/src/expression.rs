//! Reads the package's description of an expression.

use keyfold::{Condition, Expr, Term, col, when};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyInt, PyString};
use serde_json::json;

fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// Reads what the package's `literal` gives.
fn term(literal: Bound<'_, PyAny>) -> PyResult<Term> {
    let record = if literal.is_instance_of::<PyInt>() {
        return Ok(literal.extract::<i64>()?.into());
    } else if literal.is_instance_of::<PyFloat>() {
        return Ok(literal.extract::<f64>()?.into());
    } else if literal.is_instance_of::<PyString>() {
        return Ok(literal.extract::<String>()?.into());
    } else if let Ok(bytes) = literal.cast::<PyBytes>() {
        json!({"bytes": bytes.as_bytes()})
    } else if literal.is_none() {
        json!("null")
    } else {
        let (kind, text): (String, String) = literal.extract()?;
        match kind.as_str() {
            "boolean" => json!({kind: text == "True"}),
            "unrounded" => json!({kind: text}),
            _ => json!({"amount": [kind, text]}),
        }
    };
    serde_json::from_value(record).map_err(invalid)
}

pub fn terms(literals: &Bound<'_, PyAny>) -> PyResult<Vec<Term>> {
    literals.try_iter()?.map(|literal| term(literal?)).collect()
}

/// A literal, a column's name or a `Node`.
pub fn operand(given: &Bound<'_, PyAny>) -> PyResult<Term> {
    match is_literal(given)? {
        true => term(given.getattr("_values")?.get_item(0)?),
        false => expression(given).map(Term::from),
    }
}

pub fn is_literal(given: &Bound<'_, PyAny>) -> PyResult<bool> {
    given.getattr_opt("_operator")?.map_or(Ok(false), |operator| operator.eq("literal"))
}

/// A `Node`'s operator and operands.
pub fn opened<'py>(node: &Bound<'py, PyAny>) -> PyResult<(String, Vec<Bound<'py, PyAny>>)> {
    Ok((node.getattr("_operator")?.extract()?, node.getattr("_parts")?.extract()?))
}

/// `$left $sign $right`, if that is a sign which Rust has an operator for.
macro_rules! with_sign {
    ($left:expr, $sign:expr, $right:expr) => {
        match $sign {
            "+" => Some($left + $right),
            "-" => Some($left - $right),
            "*" => Some($left * $right),
            "/" => Some($left / $right),
            "%" => Some($left % $right),
            "//" => Some($left.div_floor($right)),
            _ => None,
        }
    };
}

pub(crate) use with_sign;

/// A column's name or a `Node`.
pub fn expression(given: &Bound<'_, PyAny>) -> PyResult<Expr> {
    if given.is_instance_of::<PyString>() {
        return Ok(col(given.extract::<String>()?));
    }
    if is_literal(given)? {
        return operand(given).map(keyfold::__bindings::expression_of);
    }
    let (operator, parts) = opened(given)?;
    Ok(match (operator.as_str(), &parts[..]) {
        ("arithmetic", [first, rest @ ..]) => {
            let signs: Vec<String> = given.getattr("_signs")?.extract()?;
            signs.iter().zip(rest).try_fold(expression(first)?, |left, (sign, right)| {
                with_sign!(left, sign.as_str(), operand(right)?).ok_or_else(malformed)
            })?
        }
        ("when", [test, then, otherwise]) => {
            when(test_of(test)?, operand(then)?, operand(otherwise)?)
        }
        ("fill_null", [value, filling]) => expression(value)?.fill_null(operand(filling)?),
        ("negative", [value]) => -expression(value)?,
        ("abs", [value]) => expression(value)?.abs(),
        ("year", [time]) => expression(time)?.year(),
        ("month", [time]) => expression(time)?.month(),
        ("day", [time]) => expression(time)?.day(),
        ("weekday", [time]) => expression(time)?.weekday(),
        ("hour", [time]) => expression(time)?.hour(),
        ("minute", [time]) => expression(time)?.minute(),
        ("date", [time]) => expression(time)?.date(),
        _ => test_of(given)?.into(),
    })
}

pub fn malformed() -> PyErr {
    invalid("make an expression from kf.col(…)")
}

fn test_of(given: &Bound<'_, PyAny>) -> PyResult<Condition> {
    let (operator, parts) = opened(given)?;
    let joined = |join: fn(Condition, Condition) -> Condition| {
        let all = parts.iter().map(test_of).collect::<PyResult<Vec<_>>>()?;
        all.into_iter().reduce(join).ok_or_else(malformed)
    };
    Ok(match (operator.as_str(), &parts[..]) {
        ("and", _) => joined(|all, part| all & part)?,
        ("or", _) => joined(|any, part| any | part)?,
        ("not", [inner]) => !test_of(inner)?,
        ("is_true", [value]) => expression(value)?.is_true(),
        ("is_null", [value]) => expression(value)?.is_null(),
        ("is_in", [value]) => expression(value)?.is_in(terms(&given.getattr("_values")?)?),
        ("==", [left, right]) => expression(left)?.eq(operand(right)?),
        ("!=", [left, right]) => expression(left)?.ne(operand(right)?),
        ("<", [left, right]) => expression(left)?.lt(operand(right)?),
        ("<=", [left, right]) => expression(left)?.le(operand(right)?),
        (">", [left, right]) => expression(left)?.gt(operand(right)?),
        (">=", [left, right]) => expression(left)?.ge(operand(right)?),
        _ => return Err(malformed()),
    })
}

/// `None` stands for no condition.
pub fn condition(given: &Bound<'_, PyAny>) -> PyResult<Option<Condition>> {
    (!given.is_none()).then(|| test_of(given)).transpose()
}
