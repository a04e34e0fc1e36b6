//! What some saved state holds, as its header tells.

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, SchemaRef};
use serde::{Deserialize, Serialize};

use super::intake::{Intake, Seen, Shown};
use super::question::Question;
use super::record::QuestionRecord;
use crate::aggregate::{Sketches, catalog};
use crate::column::{contains, find, is_encoded, is_hashed_by_value, plain_type};
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::kernel::Header;

/// Which columns had values and nulls in a state's rows. Formats 1 and 2 do not say.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SeenRecord {
    /// The columns that had no value, and those that had no null.
    blank: Vec<String>,
    full: Vec<String>,
    sketches_as_stored: bool,
}

pub(super) fn header_of(question: &Question, intake: &Intake) -> Result<Header> {
    let named = |is_wanted: fn(&Seen) -> bool| {
        let columns = intake.schema.fields().iter().zip(intake.seen());
        columns.filter(|(_, seen)| is_wanted(seen)).map(|(field, _)| field.name().clone()).collect()
    };
    let seen = SeenRecord {
        blank: named(|seen| !seen.has_values),
        full: named(|seen| !seen.has_nulls),
        sketches_as_stored: intake.sketches == Sketches::AsStored,
    };
    let seen = serde_json::to_string(&seen).map_err(Error::custom)?;
    let data =
        serde_json::to_string(&QuestionRecord::of(&question.as_saved())).map_err(Error::custom)?;
    Header::new(question.describe(&intake.schema)?, data, &intake.specimen()?, seen)
}

pub(super) struct Contents {
    pub question: Question,
    /// The columns that it was made from.
    pub schema: SchemaRef,
    specimen: Option<RecordBatch>,
    seen: SeenRecord,
    is_old: bool,
}

impl Contents {
    pub fn of(header: &Header) -> Result<Self> {
        let (question, schema) = Question::of_header(header)?;
        let mut contents = Self::known(header, question, &schema)?;
        contents.specimen.get_or_insert_with(|| RecordBatch::new_empty(schema));
        Ok(contents)
    }

    /// The contents of state whose text is known to be this question's over this schema. Format 1
    /// may have no other way to tell.
    pub fn known(header: &Header, question: Question, schema: &SchemaRef) -> Result<Self> {
        let seen = header.seen.as_deref().map(serde_json::from_str).transpose();
        let seen = seen.map_err(|_| Error::state("what it saw in its columns is garbled"))?;
        let specimen = header.specimen()?;
        let schema = specimen.as_ref().map_or(schema, RecordBatch::schema_ref).clone();
        Ok(Self {
            question,
            schema,
            specimen,
            is_old: seen.is_none(),
            seen: seen.unwrap_or_default(),
        })
    }

    pub fn seen(&self, field: &Field) -> Seen {
        Seen {
            has_values: !(self.seen.blank.contains(field.name()) || field.data_type().is_null()),
            has_nulls: !self.seen.full.contains(field.name()),
        }
    }

    /// Our columns that an intake reads, with their places there.
    fn read_by<'a>(&'a self, intake: &Intake) -> Vec<(usize, &'a Field)> {
        let fields = intake.schema.fields().iter().enumerate();
        fields
            .filter_map(|(place, field)| Some((place, find(&self.schema, field.name()).ok()?.1)))
            .collect()
    }

    pub fn shown_to(&self, intake: &Intake) -> Vec<Shown> {
        let shown =
            self.read_by(intake).into_iter().filter(|(_, field)| self.seen(field).has_values);
        shown.map(|(place, field)| (place, field.clone())).collect()
    }

    /// How this state hashed the distinct-count sketches that `question` reads.
    pub fn sketches(&self, question: &Question) -> Sketches {
        let depends_on_type = |column: &Expr| {
            let field = column.name().and_then(|name| find(&self.schema, name).ok());
            field.is_none_or(|(_, field)| !is_hashed_by_value(&plain_type(field.data_type())))
        };
        let sketches = question
            .aggregates
            .iter()
            .filter(|(_, each)| each.spec.is(&catalog::APPROX_COUNT_DISTINCT));
        let mut sketched = sketches.flat_map(|(_, each)| &each.columns);
        match (self.is_old || self.seen.sketches_as_stored) && sketched.any(depends_on_type) {
            true => Sketches::AsStored,
            false => Sketches::Both,
        }
    }

    /// Holds its columns to an intake's, which then knows what they have had.
    pub fn show(&self, intake: &mut Intake) -> Result<()> {
        self.read_by(intake)
            .into_iter()
            .for_each(|(place, field)| intake.see(place, self.seen(field)));
        let Some(specimen) = &self.specimen else { return Ok(()) };
        // A blank column has no type to hold to, but may know its categories.
        let tells =
            |field: &Field| self.seen(field).has_values || contains(field.data_type(), &is_encoded);
        let told = (0..specimen.num_columns()).filter(|&place| tells(self.schema.field(place)));
        intake.admit(&specimen.project(&Vec::from_iter(told))?)
    }

    /// An intake for a question whose columns are all among the state's.
    pub fn intake(&self, question: &Question) -> Result<Intake> {
        let mut intake = question.intake(&self.schema)?;
        intake.sketches = self.sketches(question);
        Ok(intake)
    }
}
