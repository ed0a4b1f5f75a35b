//! Tests of sessions, the sequencer, tensor files and the command line. They need an adapter.

mod bufferization;
mod bytes;
#[cfg(feature = "cli")]
mod cli;
mod examples;
mod faults;
mod files;
#[path = "../support/fuzzing.rs"]
mod fuzzing;
mod host_programs;
#[path = "../onnx/models.rs"]
#[expect(dead_code, reason = "the importer's tests use the rest")]
mod onnx;
mod sessions;
mod support;
#[cfg(feature = "cli")]
mod tools;
#[path = "../support/validation.rs"]
mod validation;
mod verification;
