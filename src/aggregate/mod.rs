//! Aggregates as the kernel runs them: accumulators in columns, one entry a group.
//!
//! Nothing here knows a coder or a `CombineFn`. A built-in is a [`Reducer`](reducer::Reducer) in a
//! file of [`builtin`], and a row of the [`catalog`].

mod accumulators;
mod block;
mod builtin;
pub(crate) mod catalog;
mod derive;
mod filled;
mod input;
mod mask;
mod recent;
mod reducer;
mod refit;
mod saved;
mod scatter;
mod spec;
mod subtotals;
mod values;

pub(crate) use self::accumulators::{
    Accumulators, Aggregate, Failure, Footprint, Input, Shift, Transfer, prepared, same_kind,
};
pub(crate) use self::block::{Block, Pattern, Run};
pub(crate) use self::derive::{Derivation, Part, are_of_one_kind};
pub(crate) use self::input::{Binder, Operand, POSITION_ROW_BITS, Sketches, Source};
pub(crate) use self::mask::Mask;
pub(crate) use self::refit::{Retyping, refit_values};
pub(crate) use self::scatter::try_each;
pub(crate) use self::spec::{Function, Gives, Parameter, Spec, Takes, TypedInput};
