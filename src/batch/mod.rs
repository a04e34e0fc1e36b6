//! The batch API: a question, the aggregator that works on it, and its answer.

mod agg;
mod aggregator;
mod answer;
#[cfg(feature = "async")]
mod async_answer;
mod bindings;
mod c_stream;
mod coarser;
mod columns;
mod computed_keys;
mod contents;
mod custom;
mod custom_agg;
mod drift;
mod files;
mod first_format;
mod formula;
mod group_by;
mod hot_keys;
mod inference;
mod intake;
mod merging;
mod question;
mod read_ahead;
mod recipe;
mod record;
mod refitting;
mod sameness;
mod saving;
mod sets;
mod state;
mod store;
mod stored;
mod stream;
mod text_check;
mod widening;

pub use self::agg::Agg;
pub use self::aggregator::Aggregator;
pub(crate) use self::answer::table_text;
pub use self::answer::{Answer, AnswerStream, shown_cells};
#[cfg(feature = "async")]
pub use self::async_answer::AsyncAnswer;
pub use self::bindings::{
    condition_of, distrust_text, input_of, keep_input, merge_saved, push_lent, pushdown_of,
    put_folded, question_of, share_work, start_for_one_run,
};
pub use self::c_stream::from_c_stream;
pub(crate) use self::columns::check_schema;
pub use self::group_by::GroupBy;
pub use self::hot_keys::HotKeys;
pub(crate) use self::hot_keys::{Partials, spread};
pub use self::state::{Saved, State, StatePiece};
pub use self::store::Store;
pub use self::stored::saved_input;
