//! The manual. Start with the [`guide`] for record batches, or with [`pipelines`] for Rust values.
//!
//! Its pages are the files in `docs/`, and the Rust in them runs as tests.

#[doc = keyfold_derive::manual_page!("aggregates")]
pub mod aggregates {}

#[doc = keyfold_derive::manual_page!("architecture")]
pub mod architecture {}

#[doc = keyfold_derive::manual_page!("beam")]
pub mod beam {}

#[doc = keyfold_derive::manual_page!("expressions")]
pub mod expressions {}

// One of its examples names a zone.
#[cfg(any(not(doctest), feature = "time-zones"))]
#[doc = keyfold_derive::manual_page!("guide")]
pub mod guide {}

#[doc = keyfold_derive::manual_page!("installing")]
pub mod installing {}

// `crates/other-arrow` runs this page, since it needs a second Arrow.
#[cfg(not(doctest))]
#[doc = keyfold_derive::manual_page!("other-arrow")]
pub mod other_arrow {}

#[doc = keyfold_derive::manual_page!("performance")]
pub mod performance {}

#[doc = keyfold_derive::manual_page!("pipelines")]
pub mod pipelines {}

#[doc = keyfold_derive::manual_page!("python")]
pub mod python {}

#[doc = keyfold_derive::manual_page!("services")]
pub mod services {}

#[doc = keyfold_derive::manual_page!("spark")]
pub mod spark {}

#[doc = keyfold_derive::manual_page!("state")]
pub mod state {}

#[doc = keyfold_derive::manual_page!("state-format")]
pub mod state_format {}

#[doc = keyfold_derive::manual_page!("streams")]
pub mod streams {}
