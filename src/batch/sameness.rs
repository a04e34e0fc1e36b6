//! What a saved question meant when it was saved, and whether that is what ours means.
//!
//! Equal texts of today's format settle it. Otherwise numbers are compared by the values that they
//! pick, since format 2 read 0.1 as that float's exact value, and combiners by their identities.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};

use super::agg::Agg;
use super::custom::{Identity, NAMING_ADVICE};
use super::first_format;
use super::question::{Question, ROLLED_UP};
use super::record::QuestionRecord;
use crate::column::{find, one_form, plain_type, quoted};
use crate::error::{Error, Result};
use crate::expr::{Condition, Literal, Operator};
use crate::kernel::Header;

fn type_of(schema: &Schema, column: &str) -> Option<DataType> {
    find(schema, column).ok().map(|(_, field)| plain_type(field.data_type()))
}

/// Replaces each number by the text of what it asks of its column.
fn by_meaning(schema: &Schema) -> impl FnMut(&str, &mut Operator, &mut Literal) -> Result<()> {
    |column, operator, number| {
        if let Some(data_type) = type_of(schema, column).filter(DataType::is_numeric) {
            *number = Literal::Text(number.meaning(*operator, &data_type)?);
            *operator = Operator::Eq;
        }
        Ok(())
    }
}

/// Text that conditions share if they differ only in how their numbers are written.
pub(super) fn condition_meaning(condition: &Condition, schema: &Schema) -> Result<String> {
    let mut meant = condition.0.clone();
    meant.visit_numbers(&mut by_meaning(schema)).map(|()| meant.describe())
}

/// A copy to compare and never to run, whose text does not depend on how its numbers are written.
pub(super) fn as_meant(aggregate: &Agg, schema: &Schema) -> Result<Agg> {
    let mut meant = aggregate.clone();
    meant.visit_numbers(&mut by_meaning(schema)).map(|()| meant)
}

impl Question {
    /// The question that some state was saved by, with the meaning that it had then, and its columns.
    pub fn of_header(header: &Header) -> Result<(Self, SchemaRef)> {
        let (record, schema) = match header.data.as_ref().zip(header.specimen()?) {
            Some((data, specimen)) => {
                let garbled = |error| Error::state(format!("its question is garbled: {error}"));
                (serde_json::from_str::<QuestionRecord>(data).map_err(garbled)?, specimen.schema())
            }
            None => first_format::parse(&header.question)
                .map(|(record, schema)| (record, Arc::new(schema)))
                .ok_or_else(|| ambiguous(header))?,
        };
        let mut question = record.read().map_err(Error::state)?;
        question.is_rolled_up = header.question.starts_with(ROLLED_UP);
        if header.version < 3 {
            question.visit_numbers(&mut |column, _, number| {
                type_of(&schema, column).map_or(Ok(()), |kind| number.keep_unrounded(&kind))
            })?;
            if let Some((time, windows)) = &mut question.window
                && let Some(DataType::Timestamp(_, None)) = type_of(&schema, time)
            {
                windows.assume_utc_if_zoned();
            }
        }
        Ok((question, schema))
    }

    /// Whether state of format 1, whose text is all that it has, is of this question over this schema.
    pub fn has_first_text(&self, schema: &Schema, header: &Header) -> Result<bool> {
        let mut by_types = self.clone();
        for custom in by_types.aggregates.iter_mut().filter_map(|(_, agg)| agg.custom.as_mut()) {
            custom.identity = Identity::of_type(custom.identity.type_name.clone());
        }
        Ok(one_form(&by_types.describe(schema)?) == one_form(&header.question))
    }

    /// Refuses a saved question that means something else than this one would over its columns. The
    /// order of keys and of aggregates does not count. `ours` is this one's text.
    pub fn check_same(&self, ours: &str, saved: &Self, schema: &Schema) -> Result<()> {
        let mut theirs = saved.clone();
        theirs.take_zone_rules_of(self);
        // Windows that are gone stay gone, so a longer lateness needs nothing that was not kept.
        if let Some((theirs, ours)) = theirs.panes.as_mut().zip(self.panes) {
            theirs.lateness = theirs.lateness.max(ours.lateness);
        }
        theirs.take_combiners_of(self)?;
        let text = theirs.describe(schema)?;
        if let (Some((time, grid)), Ok(Some((our_time, our_grid)))) =
            (theirs.grid(schema)?, self.grid(schema))
            && time == our_time
            && grid.is_same_as(&our_grid)
        {
            theirs.window.clone_from(&self.window);
        }
        let meaning = |question: &Self| {
            let mut meant = question.clone();
            meant.aggregates.sort_by(|a, b| a.0.cmp(&b.0));
            if !meant.is_rolled_up {
                meant.keys.sort();
            }
            meant.visit_numbers(&mut by_meaning(schema))?;
            meant.describe(schema)
        };
        match meaning(self).ok() == Some(meaning(&theirs)?) {
            true => Ok(()),
            false => Err(another(&text, ours)),
        }
    }

    /// Gives a saved question what state cannot hold, from another: the rules of a zone, and whichever
    /// combiners can go on from its own.
    pub fn adopt_from(&mut self, other: &Self) {
        self.take_zone_rules_of(other);
        let given =
            Vec::from_iter(other.aggregates.iter().filter_map(|(_, each)| each.custom.as_ref()));
        for saved in self.aggregates.iter_mut().filter_map(|(_, each)| each.custom.as_mut()) {
            if let Some(&given) = given.iter().find(|given| given.identity.takes(&saved.identity)) {
                *saved = given.clone();
            }
        }
    }

    /// The rules are of one machine, and are not saved.
    fn take_zone_rules_of(&mut self, other: &Self) {
        if let (Some((_, ours)), Some((_, theirs))) = (&mut self.window, &other.window) {
            ours.take_zone_rules_of(theirs);
        }
    }

    /// Gives a saved question the combiners of `other`, wherever those can go on from its state.
    fn take_combiners_of(&mut self, other: &Self) -> Result<()> {
        for (name, saved) in &mut self.aggregates {
            let given = other.aggregates.iter().find(|(each, _)| each == name);
            let given = given.and_then(|(_, given)| given.custom.as_ref());
            let (Some(saved), Some(given)) = (&mut saved.custom, given) else { continue };
            if given.identity.takes(&saved.identity) {
                saved.identity = given.identity.clone();
                continue;
            }
            return Err(Error::state(format!(
                "it is for another question, whose {} is {}, not {}; {NAMING_ADVICE}",
                quoted(name),
                saved.identity,
                given.identity
            )));
        }
        Ok(())
    }
}

pub(super) fn another(theirs: &str, ours: &str) -> Error {
    Error::state(format!(
        "it is for another question, {theirs:?}, and this one is {ours:?}; both need the same keys, \
         windows and aggregates. `load` opens state under its own question, and a `Store` has parts of several"
    ))
}

fn ambiguous(header: &Header) -> Error {
    Error::state(format!(
        "it is of format 1, and its question's text, {:?}, cannot be read for sure; start an \
         aggregator with its schema and question, and merge it into that",
        header.question
    ))
}
