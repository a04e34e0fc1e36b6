//! A stream's groups as rows of state, each with its stage and the panes that it has given.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringArray, new_null_array,
};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};

use super::history::History;
use crate::aggregate::Shift;
use crate::error::{Error, Result};
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::state::{BATCH_BYTES, check_times};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// Rows that no advance has looked at.
    Recent,
    /// Rows that wait for a window to be due.
    Open,
    /// A window all of whose rows have been in a pane.
    Fired,
}

const STAGES: [(Stage, &str); 3] =
    [(Stage::Recent, "recent"), (Stage::Open, "open"), (Stage::Fired, "fired")];

/// Groups of one stage. Those that have fired and discard have no accumulators.
pub(super) struct Staged {
    pub stage: Stage,
    pub groups: Groups,
    pub history: Vec<History>,
    /// The first and the last time of sessions.
    pub spans: Option<[Vec<i64>; 2]>,
}

pub(super) fn schema(cx: &Context) -> Result<SchemaRef> {
    let more = [
        ("pane_given", DataType::Boolean),
        ("pane_count", DataType::Int64),
        ("pane_stage", DataType::Utf8),
    ];
    let more = more.map(|(name, data_type)| Arc::new(Field::new(name, data_type, false)));
    Ok(Arc::new(Schema::new([cx.state_schema()?.fields(), &more[..]].concat())))
}

/// Adds `pane_given` to a batch that lacks it. Any pane may have been given.
pub(super) fn with_given(saved: &RecordBatch) -> Result<RecordBatch> {
    let (mut fields, mut columns) = (saved.schema().fields().to_vec(), saved.columns().to_vec());
    let place = columns.len().saturating_sub(2);
    let panes = columns.get(place).and_then(|column| column.as_primitive_opt::<Int64Type>());
    let panes = panes.ok_or_else(|| Error::state("it has no counts of panes"))?;
    columns.insert(place, Arc::new(BooleanArray::from_unary(panes, |panes| panes > 0)));
    fields.insert(place, Arc::new(Field::new("pane_given", DataType::Boolean, true)));
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}

impl Staged {
    /// Groups that have given no pane.
    pub fn new(stage: Stage, groups: Groups) -> Self {
        Self { stage, history: vec![History::default(); groups.len()], groups, spans: None }
    }

    pub fn save(self, cx: &Context, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        let Self { stage, groups, history, spans } = self;
        let panes = Vec::from_iter(history.iter().map(|history| history.panes()));
        let state = cx.state_schema()?;
        let parts = if groups.accs.len() == cx.plan.aggregates.len() {
            let saved = groups.save(cx, &state, BATCH_BYTES)?;
            Vec::from_iter(saved.into_iter().map(|batch| batch.columns().to_vec()))
        } else {
            let blank = |part: Groups| {
                let mut columns = cx.encoder.columns(&part.keys)?;
                let rest = state.fields()[columns.len()..].iter();
                columns.extend(rest.map(|field| new_null_array(field.data_type(), part.len())));
                Ok(columns)
            };
            groups.cut(cx, BATCH_BYTES)?.into_iter().map(blank).collect::<Result<_>>()?
        };
        let mut end = 0;
        let batch = |mut columns: Vec<ArrayRef>| {
            let rows = end..end + columns[0].len();
            end = rows.end;
            let integers =
                |all: &Vec<i64>| Arc::new(Int64Array::from(all[rows.clone()].to_vec())) as ArrayRef;
            if let Some(spans) = &spans {
                columns.splice(columns.len() - 2.., spans.iter().map(integers));
            }
            let stages = StringArray::from(vec![STAGES[stage as usize].1; rows.len()]);
            let given =
                Vec::from_iter(history[rows.clone()].iter().map(|history| history.was_given()));
            columns.extend([
                Arc::new(BooleanArray::from(given)) as ArrayRef,
                integers(&panes),
                Arc::new(stages),
            ]);
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        };
        parts.into_iter().filter(|columns| !columns[0].is_empty()).map(batch).collect()
    }

    /// Undoes `save`, for columns of the schema whose values are not to be trusted.
    pub fn load(cx: &Context, columns: &[ArrayRef]) -> Result<Vec<Self>> {
        let names = Vec::from_iter(columns[columns.len() - 1].as_string::<i32>());
        let mut end = 0;
        let run = |names: &[Option<&str>]| {
            let stage = STAGES.iter().find(|(_, name)| Some(*name) == names[0]);
            let &(stage, _) = stage.ok_or_else(|| Error::state("a row has no known stage"))?;
            let rows =
                columns[..columns.len() - 1].iter().map(|column| column.slice(end, names.len()));
            let rows = rows.collect();
            end += names.len();
            Self::of_columns(cx, stage, rows)
        };
        names.chunk_by(|a, b| a == b).map(run).collect()
    }

    fn of_columns(cx: &Context, stage: Stage, mut columns: Vec<ArrayRef>) -> Result<Self> {
        let integers = |column: &ArrayRef| column.as_primitive::<Int64Type>().values().to_vec();
        let panes = columns.pop().iter().flat_map(integers).collect::<Vec<_>>();
        if panes.iter().any(|panes| !(0..i64::MAX / 2).contains(panes)) {
            return Err(Error::state("a row has an impossible count of panes"));
        }
        let given = columns.pop().expect("it has the schema's columns");
        let history = panes.iter().zip(given.as_boolean().values());
        let history = history.map(|(&panes, was_given)| History::new(panes, was_given)).collect();
        let has_sessions = cx.plan.has_sessions();
        // Fired windows stand where slices do, and their ledger knows their range.
        if stage != Stage::Fired || has_sessions {
            check_times(&cx.plan, &columns)?;
        } else if columns[cx.plan.keys.len()].null_count() > 0 {
            return Err(Error::state("a row has no window"));
        }
        let spans = has_sessions
            .then(|| [2, 1].map(|from_end| integers(&columns[columns.len() - from_end])));
        let mut groups = Groups::load(cx, &columns, panes.len(), Shift::default())?;
        groups.may_repeat = true;
        Ok(Self { stage, groups, history, spans })
    }
}
