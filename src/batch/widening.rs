//! How an aggregator goes on under wider types.
//!
//! A new one takes a copy of its state and then does the work, so that whatever fails changes nothing.

use arrow::array::{ArrayRef, RecordBatch};

use super::aggregator::Aggregator;
use super::drift::check_drift;
use super::inference::Inference;
use super::intake::{Intake, Shown};
use super::refitting::refitting;
use crate::aggregate::Sketches;
use crate::column::{cast_exactly, from_raw, to_raw};
use crate::error::Result;

impl Aggregator {
    /// Does some work on input that has shown these columns, and has sketches of this kind.
    pub(super) fn widening(
        &mut self,
        shown: Vec<Shown>,
        sketches: Sketches,
        work: impl Fn(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let shown = Vec::from_iter(shown.into_iter().filter(|(place, _)| self.may_retype(*place)));
        let mut inference = self.inference.clone().unwrap_or_default();
        let Err(error) = self.attempt(&inference, &shown, sketches, &work) else { return Ok(()) };
        let mut learnt = inference.learn_from(&error, &self.intake, &shown);
        while learnt && self.kernel.is_some() {
            let Err(next) = self.attempt(&inference, &shown, sketches, &work) else {
                self.inference = Some(inference);
                return Ok(());
            };
            learnt = inference.learn_from(&next, &self.intake, &shown);
        }
        Err(error)
    }

    /// A stream's times hold their unit, since its caller counts watermarks in that.
    fn may_retype(&self, place: usize) -> bool {
        let is_time = self.question.time() == Some(self.intake.schema.field(place).name());
        let is_counted = self.intake.seen()[place].has_values || self.watermark().is_some();
        self.inference.is_some() && !(self.question.panes.is_some() && is_time && is_counted)
    }

    fn attempt(
        &mut self,
        inference: &Inference,
        shown: &[Shown],
        sketches: Sketches,
        work: impl Fn(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut intake = inference.widened(&self.intake, shown)?;
        if sketches == Sketches::AsStored && self.intake.sketches != sketches {
            intake.get_or_insert_with(|| self.intake.clone()).sketches = sketches;
        }
        let Some(intake) = intake else { return work(self) };
        let mut wider = self.under(intake)?;
        work(&mut wider).map(|()| *self = wider)
    }

    /// A copy of this aggregator, under another intake.
    fn under(&mut self, intake: Intake) -> Result<Self> {
        self.catch_up()?;
        self.intake.text.check(None)?;
        let mut wider = Self::of_intake(self.question.clone(), intake)?;
        wider.intake.take_reordering();
        let mut bequest = None;
        if self.has_begun || self.merged > 0 || !self.kernel()?.is_untouched() {
            self.kernel()?.check_savable()?;
            check_drift(&self.question, &self.intake, self.intake.seen(), &wider.intake)?;
            let fitting =
                refitting(&self.question, &self.intake, &wider.intake, wider.kernel()?.plan())?;
            self.kernel()?.put_off_failing()?;
            bequest = Some((self.work(|kernel, _, _| kernel.bequest())?, fitting));
            self.kernel()?.resume_failing()?;
        }
        wider.work(|kernel, _, _| kernel.succeed(self.kernel()?, bequest))?;
        let dropped = |columns: &Vec<ArrayRef>| {
            let types = self.intake.types().iter().zip(wider.intake.types());
            let columns = columns.iter().zip(types).zip(self.intake.schema.fields());
            let cast = columns.map(|((column, (from, to)), field)| {
                Ok(to_raw(&cast_exactly(
                    field.name(),
                    &from_raw(column, &from.storage)?,
                    &to.storage,
                )?))
            });
            cast.collect::<Result<Vec<_>>>()
        };
        let undelivered = |panes: &RecordBatch| {
            let (schema, columns) = (wider.schema(), panes.columns().iter());
            let cast = columns
                .zip(schema.fields())
                .map(|(column, to)| cast_exactly(to.name(), column, to.data_type()));
            Ok(RecordBatch::try_new(schema.clone(), cast.collect::<Result<_>>()?)?)
        };
        (wider.dropped, wider.undelivered) = (
            self.dropped.iter().map(dropped).collect::<Result<_>>()?,
            self.undelivered.iter().map(undelivered).collect::<Result<_>>()?,
        );
        (wider.inference, wider.runs) = (self.inference.clone(), self.runs.clone());
        (wider.has_begun, wider.merged) = (self.has_begun, self.merged);
        Ok(wider)
    }
}
