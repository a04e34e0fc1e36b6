//! Reads the package's description of a condition.

use keyfold::{Condition, Term, col};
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

/// `None` stands for no condition.
pub fn condition(given: &Bound<'_, PyAny>) -> PyResult<Option<Condition>> {
    if given.is_none() {
        return Ok(None);
    }
    let operator: String = given.getattr("_operator")?.extract()?;
    let parts = given.getattr("_parts")?.try_iter()?.map(|part| condition(&part?));
    let mut parts = parts.collect::<PyResult<Vec<_>>>()?.into_iter().flatten();
    let mut columns = given.getattr("_columns")?.extract::<Vec<String>>()?.into_iter().map(col);
    let (first, mut values) = (columns.next(), terms(&given.getattr("_values")?)?);
    let built = match (operator.as_str(), first) {
        ("and", _) => parts.reduce(|all, part| all & part),
        ("or", _) => parts.reduce(|any, part| any | part),
        ("not", _) => parts.next().map(|part| !part),
        ("is_true", Some(column)) => Some(column.is_true()),
        ("is_null", Some(column)) => Some(column.is_null()),
        ("is_in", Some(column)) => Some(column.is_in(values)),
        (sign, column) => column.zip(values.pop().or(columns.next().map(Term::from))).and_then(
            |(column, other)| {
                Some(match sign {
                    "==" => column.eq(other),
                    "!=" => column.ne(other),
                    "<" => column.lt(other),
                    "<=" => column.le(other),
                    ">" => column.gt(other),
                    ">=" => column.ge(other),
                    _ => return None,
                })
            },
        ),
    };
    built.map(Some).ok_or_else(|| invalid("make a condition from kf.col(…)"))
}
