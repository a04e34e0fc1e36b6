//! The exchange during a wave, when workers hand off to it and do its chores between their morsels.

use std::ops::ControlFlow;
use std::sync::Mutex;

use super::handoff::Handoff;
use super::partitions::Exchange;
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::strategy::Strategy;
use crate::schedule::lock;

/// Between two morsels a worker does no more chores than this, so that a run can be cancelled.
const MOST_CHORES: usize = 32;

pub struct OpenExchange<'a> {
    exchange: Mutex<&'a mut Exchange>,
    workers: usize,
}

impl<'a> OpenExchange<'a> {
    pub fn new(exchange: &'a mut Exchange, workers: usize) -> Self {
        Self { exchange: Mutex::new(exchange), workers }
    }

    /// Takes a worker's handoffs, and has it do some chores. New ones begin only if it `may_look`. It
    /// breaks if the exchange must be [compacted](Exchange::compact) before more rows are folded.
    pub fn visit(
        &self,
        cx: &Context,
        handoffs: &mut Vec<Handoff>,
        may_look: bool,
    ) -> Result<ControlFlow<()>> {
        let mut exchange = lock(&self.exchange);
        if !handoffs.is_empty() {
            handoffs.drain(..).for_each(|handoff| exchange.receive_from_worker(cx, handoff));
            if exchange.room(cx) == 0 || may_look && exchange.look(cx, self.workers).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        for _ in 0..MOST_CHORES {
            let Some(chore) = exchange.next_chore() else { break };
            drop(exchange);
            cx.strategies.note(Strategy::Chores);
            let done = chore.run(cx)?;
            // The rows of a merge that has ended are freed with no lock held.
            let merged_rows = lock(&self.exchange).end_chore(cx, done);
            drop(merged_rows);
            exchange = lock(&self.exchange);
        }
        Ok(ControlFlow::Continue(()))
    }
}
