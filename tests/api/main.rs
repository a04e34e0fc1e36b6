//! The public API, as a user meets it. One binary, since each takes a while to link.

mod aggregates;
mod assertions;
mod cases;
mod coarser;
mod coded;
mod coders;
mod combine;
mod conditions;
mod create;
mod custom;
mod derived;
mod elements;
mod encodings;
mod errors;
mod expressions;
mod feeds;
mod foreign_state;
mod fusion;
mod hot_keys;
mod identities;
mod interruptions;
#[path = "../../examples/january/mod.rs"]
mod january;
mod limits;
mod logical_types;
mod order;
mod runs;
#[path = "../support/sealing.rs"]
mod sealing;
mod serde_types;
mod services;
#[path = "../../src/kernel/tests/shrinking.rs"]
mod shrinking;
mod state;
mod store;
mod store_model;
mod stored;
mod stream_model;
mod streams;
mod support;
mod totals;
mod transforms;
mod typed_builtins;
mod widening;
mod windows;
mod wire;
