//! Typed combiners as the aggregates that the kernel runs.

mod custom;
mod in_order;
mod keyed;
mod lower;
mod recoded;
mod several;

pub(super) use self::in_order::in_input_order;
pub(crate) use self::keyed::lower_keyed;
pub(super) use self::lower::bind_builtin;
pub(crate) use self::lower::lower;
pub(super) use self::recoded::recoded;
pub(super) use self::several::Several;
