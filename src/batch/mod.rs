//! The batch API: a question, the aggregator that works on it, and its answer.

mod agg;
mod aggregator;
mod answer;
mod columns;
mod files;
mod group_by;
mod hot_keys;
mod intake;
mod question;
mod state;

pub use self::agg::Agg;
pub use self::aggregator::{Aggregator, merge_bytes};
pub use self::answer::{Answer, AnswerStream, shown_cells};
pub(crate) use self::columns::check_schema;
pub use self::group_by::GroupBy;
pub use self::hot_keys::HotKeys;
pub(crate) use self::hot_keys::spread;
pub use self::state::{State, StatePiece, StatePieces, state_file_input, state_input};
