//! Tests of sessions, the sequencer, tensor files and the command line. They need an adapter.

mod bufferization;
mod bytes;
#[cfg(feature = "cli")]
mod cli;
mod examples;
mod files;
mod host_programs;
mod onnx_writer;
mod sessions;
mod support;
