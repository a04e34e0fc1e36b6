//! The public API, as a user meets it. One binary, since each takes a while to link.

mod aggregates;
mod cases;
mod coarser;
mod coded;
mod coders;
mod combine;
mod conditions;
mod create;
mod custom;
mod elements;
mod encodings;
mod errors;
mod feeds;
mod foreign_state;
mod fusion;
mod hot_keys;
mod identities;
mod interruptions;
#[path = "../../examples/january/mod.rs"]
mod january;
mod logical_types;
mod order;
#[path = "../support/sealing.rs"]
mod sealing;
mod state;
mod stored;
mod stream_model;
mod streams;
mod support;
mod totals;
mod transforms;
mod windows;
mod wire;
