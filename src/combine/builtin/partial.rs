//! The accumulator of a typed built-in whose scalar methods hand their values to its columnar form.

use crate::aggregate::{Accumulators, Binder, Block, Spec, Transfer};
use crate::coder::{CoderRegistry, Element};
use crate::column::{Selection, conform, plain};
use crate::combine::adapter::bind_builtin;
use crate::combine::coded::Coded;
use crate::combine::lowering::Lowering;
use crate::error::Result;

/// Values that wait to be folded together.
const PENDING_VALUES: usize = 1024;

/// One group of a built-in's columnar accumulators.
pub struct Partial<In> {
    pending: Vec<In>,
    folded: Option<Box<dyn Accumulators>>,
}

impl<In> std::fmt::Debug for Partial<In> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Partial").finish_non_exhaustive()
    }
}

impl<In: Element> Partial<In> {
    pub(super) fn new() -> Self {
        Self { pending: Vec::new(), folded: None }
    }

    pub(super) fn add(
        &mut self,
        spec: impl FnOnce() -> Spec,
        values: impl IntoIterator<Item = In>,
    ) -> Result<()> {
        self.pending.extend(values);
        if self.pending.len() >= PENDING_VALUES {
            self.fold(&spec())?;
        }
        Ok(())
    }

    fn fold(&mut self, spec: &Spec) -> Result<&mut Box<dyn Accumulators>> {
        let registry = CoderRegistry::new();
        let coder = registry.get_coder::<In>()?;
        let mut lowering = Lowering { binder: Binder::default(), registry: &registry, time: None };
        let aggregate =
            bind_builtin(spec, &Coded::in_column(0, "value", coder.clone()), &mut lowering)?;
        let values = plain(&coder.encode_checked(&std::mem::take(&mut self.pending))?)?;
        let rows = values.len();
        let input = aggregate.prepare(&[values])?;
        let folded = self.folded.get_or_insert_with(|| aggregate.accumulators());
        if rows > 0 {
            folded.update(1, &Block::new(&vec![0; rows], Selection::all(rows)), &input)?;
            folded.settle(&input)?;
        }
        Ok(folded)
    }

    pub(super) fn merge(&mut self, spec: impl FnOnce() -> Spec, other: Self) -> Result<()> {
        match (&mut self.folded, other.folded) {
            (Some(ours), Some(mut theirs)) => {
                ours.absorb(1, &[0], theirs.as_mut(), &[0], Transfer::Move)?
            }
            (ours @ None, theirs) => *ours = theirs,
            (Some(_), None) => {}
        }
        self.add(spec, other.pending)
    }

    /// `None` if there were no values.
    pub(super) fn extract<Out: Element>(mut self, spec: &Spec) -> Result<Option<Out>> {
        self.fold(spec)?;
        let results = self.folded.expect("just folded").finish();
        let results =
            results.map_err(|failure| failure.named(&spec.to_string(), |_| "()".to_owned()))?;
        let coder = CoderRegistry::new().get_coder::<Out>()?;
        Ok(coder.decode_all(&conform(&results[0], coder.field().data_type())?)?.pop())
    }
}
