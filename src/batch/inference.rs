//! Types that nobody declared, which widen to hold all of the input, in whichever order it comes.

use std::collections::BTreeSet;

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};

use super::intake::{Intake, Shown};
use super::question::Question;
use crate::column::{LogicalType, Mixed, one_form, plain_type, type_text, wider};
use crate::error::{Error, Result};

#[derive(Clone, Default)]
pub(super) struct Inference {
    /// The columns whose integers no float holds, so that floats must be whole to join them.
    integers: BTreeSet<String>,
}

impl Inference {
    /// A copy of `intake` whose types also hold the `shown` columns, or `None` if no type changes.
    pub fn widened(&self, intake: &Intake, shown: &[Shown]) -> Result<Option<Intake>> {
        let mut has_type = Vec::from_iter(intake.seen().iter().map(|seen| seen.has_values));
        let mut widened: Option<Intake> = None;
        for &(place, ref field) in shown {
            let now = widened.as_ref().unwrap_or(intake);
            let (ours, theirs) = (&now.types()[place], LogicalType::of(field)?);
            let field = match std::mem::replace(&mut has_type[place], true) {
                false => (!is_one_type(ours, &theirs)).then(|| field.clone()),
                true if ours.has_categories() || theirs.has_categories() => None,
                true => {
                    let is_whole = self.integers.contains(field.name());
                    let mixed = if is_whole { Mixed::AsIntegers } else { Mixed::AsFloats };
                    let met = wider(&ours.storage, &theirs.storage, mixed);
                    (met != ours.storage).then(|| ours.field(field.name()).with_data_type(met))
                }
            };
            if let Some(field) = field {
                widened.get_or_insert_with(|| intake.clone()).retype(place, field)?;
            }
        }
        Ok(widened)
    }

    /// If `error` is that a column's integers do not fit floats, makes that column hold integers.
    /// Says whether it did.
    pub fn learn_from(&mut self, error: &Error, intake: &Intake, shown: &[Shown]) -> bool {
        let Error::InvalidRow { field: name, .. } = error else { return false };
        let all = intake
            .schema
            .fields()
            .iter()
            .map(AsRef::as_ref)
            .chain(shown.iter().map(|(_, field)| field));
        let named = all.filter(|field| field.name() == name);
        let types = Vec::from_iter(named.map(|field| plain_type(field.data_type())));
        types.iter().any(DataType::is_floating)
            && !types.iter().all(DataType::is_floating)
            && self.integers.insert(name.clone())
    }
}

fn is_one_type(ours: &LogicalType, theirs: &LogicalType) -> bool {
    let [our_text, their_text] = [ours, theirs].map(|each| one_form(&type_text(&each.storage)));
    ours.admits(theirs)
        && ours.has_categories() == theirs.has_categories()
        && our_text == their_text
}

/// Starts on a schema whose columns have shown no values yet. A reader of text gives a blank column
/// whatever type it likes, so a type that cannot serve is refused only once it has a value.
pub(super) fn with_blanks<R>(
    question: &Question,
    schema: &Schema,
    start: impl Fn(&Schema) -> Result<R>,
) -> Result<R> {
    let first = start(schema);
    let (mut fields, mut retried) = (schema.fields().to_vec(), None);
    while let Err(Error::UnsupportedType { column, .. }) = retried.as_ref().unwrap_or(&first) {
        let is_time = question.window.as_ref().is_some_and(|(time, _)| time == column);
        let times = DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into()));
        let blank = Field::new(column, if is_time { times } else { DataType::Null }, true);
        match fields.iter_mut().find(|field| field.name() == column && ***field != blank) {
            Some(field) => *field = blank.into(),
            None => break,
        }
        retried = Some(start(&Schema::new(fields.clone())));
    }
    retried.and_then(Result::ok).map_or(first, Ok)
}
