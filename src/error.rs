//! The one error type, shared by every layer.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use arrow::datatypes::DataType;
use arrow::error::ArrowError;

/// The result of anything in keyfold that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Each message names the cause and, where there is one, the way out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The question names a column that the input lacks, or orders by one that the answer lacks.
    #[error("no column {name:?}; the {place} has {}", quoted(available))]
    #[non_exhaustive]
    UnknownColumn {
        /// The name that was asked for.
        name: String,
        /// The columns that there are.
        available: Vec<String>,
        /// `"input"` or `"answer"`.
        place: &'static str,
    },
    /// One name stands for two columns, in the input or in the answer.
    #[error("the {place} has two columns named {name:?}; rename one of them")]
    #[non_exhaustive]
    DuplicateColumn {
        /// The repeated name.
        name: String,
        /// `"input"` or `"answer"`.
        place: &'static str,
    },
    /// A column's type cannot serve where it is used.
    #[error("column {column:?} has type {data_type}, but {reason}")]
    #[non_exhaustive]
    UnsupportedType {
        /// The column's name.
        column: String,
        /// The column's type.
        data_type: DataType,
        /// What is needed instead.
        reason: String,
    },
    /// Data differs from the schema that was declared for it.
    #[error("the data does not match its schema: {reason}")]
    #[non_exhaustive]
    SchemaMismatch {
        /// The first difference.
        reason: String,
    },
    /// A parameter is out of range, or does not go with another.
    #[error("{reason}")]
    #[non_exhaustive]
    InvalidArgument {
        /// What is wrong with it.
        reason: String,
    },
    /// A row holds a value that its field does not allow, such as a null timestamp.
    #[error("row {row}, field {field:?}: {reason}")]
    #[non_exhaustive]
    InvalidRow {
        /// The row's position in the whole input, from 0.
        row: u64,
        /// The field's name, or its path if it is nested.
        field: String,
        /// What is wrong with the value.
        reason: String,
    },
    /// A group's true total does not fit the type of the answer.
    #[error(
        "{aggregate:?} overflows {data_type} for key {key}; cast the input to a wider type, or ask \
         for a wrapping sum"
    )]
    #[non_exhaustive]
    Overflow {
        /// The aggregate's name.
        aggregate: String,
        /// The group's key, as text.
        key: String,
        /// The type that is too narrow.
        data_type: DataType,
    },
    /// Data is past a stated limit, such as the 2 GiB that one Arrow string array holds.
    #[error("{reason}")]
    #[non_exhaustive]
    TooLarge {
        /// What is too large, and the limit.
        reason: String,
    },
    /// A type has no coder.
    #[error(
        "no coder for {type_name}; pass one with `with_coder`, `with_schema` or \
         `with_output_coder`, or add one to the pipeline's `CoderRegistry`"
    )]
    #[non_exhaustive]
    MissingCoder {
        /// The Rust type.
        type_name: &'static str,
    },
    /// A key coder may give equal values different encodings.
    #[error("the coder is not deterministic, so its values cannot be keys: {reason}")]
    #[non_exhaustive]
    NondeterministicCoder {
        /// Why it is not.
        reason: String,
    },
    /// Bytes or an array do not hold a value of the coder's type.
    #[error("cannot decode: {reason}")]
    #[non_exhaustive]
    Decode {
        /// What was found.
        reason: String,
    },
    /// A runtime value was read but not supplied.
    #[error("the option {name:?} has no value; give one to the run with `RunOptions::with_value`")]
    #[non_exhaustive]
    MissingOption {
        /// The option's name.
        name: String,
    },
    /// Saved state is damaged, from a newer release, or for another question.
    #[error("the saved state is refused: {reason}")]
    #[non_exhaustive]
    InvalidState {
        /// The cause.
        reason: String,
    },
    /// What cannot be spilled does not fit in memory: one key's state, an answer that is collected, or a
    /// stream's open windows.
    #[error("{reason}")]
    #[non_exhaustive]
    MemoryLimit {
        /// What does not fit, and the way out.
        reason: String,
    },
    /// A file could not be read or written.
    #[error("cannot {action} {path:?}: {source}")]
    #[non_exhaustive]
    Io {
        /// What was being done.
        action: &'static str,
        /// The file, or the folder of a spill file.
        path: PathBuf,
        /// The operating system's error.
        source: std::io::Error,
    },
    /// The progress callback stopped the run.
    #[error("the run was cancelled")]
    Cancelled,
    /// An earlier failure left the aggregator with only part of its input.
    #[error("an earlier failure left this aggregator incomplete; start a new one")]
    Poisoned,
    /// A check from [`testing`](crate::testing) did not hold.
    #[error("{reason}")]
    #[non_exhaustive]
    Assertion {
        /// What was expected and what was found.
        reason: String,
    },
    /// A pipeline's step failed; [`Error::cause`] looks inside.
    #[error("step {name:?}: {source}")]
    #[non_exhaustive]
    Step {
        /// The step's full name.
        name: String,
        /// Why it failed.
        source: Box<Error>,
    },
    /// An error of the user's own, from [`Error::custom`].
    #[error(transparent)]
    Custom(Box<dyn std::error::Error + Send + Sync>),
    /// An error from Arrow.
    #[error(transparent)]
    Arrow(ArrowError),
}

/// An error of keyfold's that went through Arrow comes back as it was.
impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        let ArrowError::ExternalError(external) = error else { return Self::Arrow(error) };
        external
            .downcast()
            .map_or_else(|other| Self::Arrow(ArrowError::ExternalError(other)), |own| *own)
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        match error {
            Error::Arrow(error) => error,
            own => Self::ExternalError(Box::new(own)),
        }
    }
}

impl Error {
    /// Wraps an error or a message from your own combiner, coder or transform.
    pub fn custom(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Custom(error.into())
    }

    /// What [`Coder::verify_deterministic`](crate::coder::Coder::verify_deterministic) returns to
    /// keep a coder from being used for keys.
    pub fn nondeterministic(reason: impl Display) -> Self {
        Self::NondeterministicCoder { reason: reason.to_string() }
    }

    /// The error itself, without the [`Error::Step`] around it.
    pub fn cause(&self) -> &Self {
        match self {
            Self::Step { source, .. } => source.cause(),
            other => other,
        }
    }

    pub(crate) fn argument(reason: impl Display) -> Self {
        Self::InvalidArgument { reason: reason.to_string() }
    }

    pub(crate) fn mismatch(reason: impl Display) -> Self {
        Self::SchemaMismatch { reason: reason.to_string() }
    }

    pub(crate) fn too_large(reason: impl Display) -> Self {
        Self::TooLarge { reason: reason.to_string() }
    }

    pub(crate) fn memory(reason: impl Display) -> Self {
        Self::MemoryLimit { reason: reason.to_string() }
    }

    pub(crate) fn decode(reason: impl Display) -> Self {
        Self::Decode { reason: reason.to_string() }
    }

    pub(crate) fn state(reason: impl Display) -> Self {
        Self::InvalidState { reason: reason.to_string() }
    }

    pub(crate) fn unsupported(column: &str, data_type: &DataType, reason: impl Display) -> Self {
        let (column, data_type) = (column.to_owned(), data_type.clone());
        Self::UnsupportedType { column, data_type, reason: reason.to_string() }
    }

    pub(crate) fn io(action: &'static str, path: &Path, source: std::io::Error) -> Self {
        Self::Io { action, path: path.to_owned(), source }
    }

    /// Counts an invalid row from the start of the input, when this many came before its batch.
    pub(crate) fn after_rows(mut self, before: usize) -> Self {
        if let Self::InvalidRow { row, .. } = &mut self {
            *row += before as u64;
        }
        self
    }

    /// Counts an invalid row among all rows, when only those that `are_chosen` were looked at.
    pub(crate) fn among(mut self, are_chosen: &[bool]) -> Self {
        if let Self::InvalidRow { row, .. } = &mut self {
            let mut chosen = (0..).zip(are_chosen).filter(|(_, is_chosen)| **is_chosen);
            *row = chosen.nth(*row as usize).map_or(*row, |(row, _)| row);
        }
        self
    }

    /// Blames saved state for what went wrong in reading it.
    pub(crate) fn in_state(self) -> Self {
        match self {
            Self::InvalidState { .. } | Self::MemoryLimit { .. } | Self::Io { .. } => self,
            other => Self::state(other),
        }
    }

    /// Names the step, unless a step inside it is already named.
    pub(crate) fn in_step(self, name: &str) -> Self {
        match self {
            Self::Step { .. } => self,
            other => Self::Step { name: name.to_owned(), source: Box::new(other) },
        }
    }
}

fn quoted(names: &[String]) -> String {
    if names.is_empty() {
        return "no columns".to_owned();
    }
    names.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ")
}
