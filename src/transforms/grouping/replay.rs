//! A grouping of a stream, whose results are panes.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;

use super::feed::Feed;
use super::{Grouping, Results};
use crate::error::Result;
use crate::kernel::{Rows, Target};
use crate::pipeline::{Block, Flow, Ledger, PaneInfos, StepContext};
use crate::window::{PaneInfo, Timing};

impl<V: 'static> Grouping<V> {
    /// Folds a stream's elements as they arrived between its watermarks.
    pub(super) fn replay<T: 'static>(
        &self,
        cx: &mut StepContext<'_>,
        flow: &Flow<T>,
        watermarks: &[i64],
        rows_of: impl Fn(&Feed<V>, &Block<'_, T>) -> Result<Vec<Rows>>,
    ) -> Result<Vec<Results>> {
        let (mut kernel, feed) = self.start(self.windowing.form, cx.options)?;
        let (ledger, size) = (Ledger::default(), cx.options.tuning.fused_rows);
        let mut arrivals = Vec::from_iter((0..=watermarks.len()).map(|_| Vec::new()));
        for number in 0..flow.rows.div_ceil(size) {
            flow.drain(&flow.task(number, size, &ledger), cx.name, |block| {
                arrivals[block.stamps.arrival].extend(rows_of(&feed, &block)?);
                Ok(())
            });
        }
        ledger.close()?;
        let mut results = Vec::new();
        for (arrival, batches) in arrivals.into_iter().enumerate() {
            for rows in &batches {
                while !kernel.note(std::slice::from_ref(rows), &[kernel.admit(rows, 0, None)?])? {}
            }
            kernel.push(&batches, || ())?;
            let mut answer = kernel
                .advance(watermarks.get(arrival).map_or(Target::End, |&time| Target::At(time)))?
                .begin()?;
            for batch in answer.by_ref() {
                results.push(self.results(&batch?, Some(arrival))?);
            }
            let mut report = answer.report();
            report.groups += cx.report.take().map_or(0, |earlier| earlier.groups);
            cx.report = Some(report);
        }
        Ok(results)
    }

    /// What Beam would say of an answer's panes, given the watermark that fired them, if any.
    pub(super) fn pane_infos(
        &self,
        panes: &[ArrayRef],
        ends: &[i64],
        watermark: Option<i64>,
    ) -> PaneInfos {
        let lateness = self.windowing.panes.lateness.as_millis() as i128;
        let (indices, timings) =
            (panes[0].as_primitive::<Int64Type>(), panes[1].as_string::<i32>());
        let info = |(row, &end): (usize, &i64)| {
            let is_last =
                watermark.is_none_or(|time| i128::from(time) >= i128::from(end) + lateness);
            let timing = if timings.value(row) == "late" { Timing::Late } else { Timing::OnTime };
            PaneInfo::new(
                indices.value(row) == 0,
                is_last,
                timing,
                indices.value(row),
                indices.value(row),
            )
        };
        PaneInfos::Each(ends.iter().enumerate().map(info).collect())
    }
}
