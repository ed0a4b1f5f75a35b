//! Runs programs on the device, and compares the results with the reference evaluator's.

mod attention;
mod contractions;
mod convolutions;
mod embedding;
mod fusion;
#[path = "../support/fuzzing.rs"]
mod fuzzing;
mod harness;
mod kernels;
mod matrices;
mod memory;
#[path = "../onnx/models.rs"]
#[expect(dead_code, reason = "the importer's tests use the rest")]
mod onnx;
mod order;
mod precision;
mod random_graphs;
mod reductions;
mod scalar_ops;
mod tuning;
#[path = "../support/validation.rs"]
mod validation;
mod views;
