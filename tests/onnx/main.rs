//! Tests of the ONNX importer. Each builds its model, and its expected results are worked out by hand.

mod control;
mod files;
mod limits;
mod models;
mod operators;
mod order;
mod pad;
mod random;
mod recurrent;
mod refusals;
mod symbolic;
#[path = "../support/validation.rs"]
mod validation;
mod windows;
