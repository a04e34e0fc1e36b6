//! The extension module behind keyfold's Python package. The package's own files are its API.

#![expect(missing_debug_implementations, reason = "no Rust code uses these types")]

mod aggregator;
mod answer;
mod condition;
mod errors;
mod export;
mod gate;
mod import;
mod question;

/// Page faults cost as much as the grouping itself on large answers, and this allocator keeps and
/// reuses its pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    use super::aggregator::{Aggregator, StatePieces};
    #[pymodule_export]
    use super::answer::Answer;
    #[pymodule_export]
    use super::import::Source;
}
