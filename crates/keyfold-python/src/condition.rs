//! Reads the package's description of a condition.

use std::sync::Arc;

use keyfold::arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal256Array, Float64Array, Int64Array, NullArray,
    Scalar, StringArray,
};
use keyfold::arrow::compute::cast;
use keyfold::arrow::datatypes::{DataType, i256};
use keyfold::{Condition, Term, col};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// Each of these is an Arrow type's name, and the value as that stores it.
pub fn terms(literals: &Bound<'_, PyAny>) -> PyResult<Vec<Term>> {
    let term = |(name, value): (String, Bound<'_, PyAny>)| {
        let array: ArrayRef = match name.parse().map_err(invalid)? {
            DataType::Null => Arc::new(NullArray::new(1)),
            DataType::Boolean => Arc::new(BooleanArray::from(vec![value.extract::<bool>()?])),
            DataType::Float64 => {
                Arc::new(Float64Array::from(vec![value.extract::<&str>()?.parse::<f64>()?]))
            }
            DataType::Utf8 => Arc::new(StringArray::from(vec![value.extract::<String>()?])),
            DataType::Binary => Arc::new(BinaryArray::from(vec![value.extract::<&[u8]>()?])),
            decimal @ DataType::Decimal256(..) => {
                let digits: i256 = value.extract::<String>()?.parse().map_err(invalid)?;
                Arc::new(Decimal256Array::from(vec![digits]).with_data_type(decimal))
            }
            time => {
                cast(&Int64Array::from(vec![value.extract::<i64>()?]), &time).map_err(invalid)?
            }
        };
        Ok(Scalar::new(array).into())
    };
    literals.extract::<Vec<_>>()?.into_iter().map(term).collect()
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
