//! The host program, which allocates buffers, copies, fills, branches and dispatches kernels.
//!
//! [`bufferize`] makes it from a program on tensors, and [`Program`] is its flat form with the weights on the device.
//! The interpreter in `host` runs that without touching the device: it gathers a *segment* of commands, up to where it
//! needs a value from the device. A [`Plan`] is a segment with real buffers and pipelines. Most runs are one segment,
//! whose plan the [`Runner`] keeps for the next run of the same sizes.

mod bufferize;
mod execution;
mod host;
mod plan;
mod pool;
mod ports;
mod program;
mod recent;
mod runner;
mod status;

pub use bufferize::bufferize;
pub use execution::Execution;
pub use host::{Argument, Stop};
pub use plan::{DispatchTime, Plan};
pub use ports::{Input, Ports, Sink};
pub use program::{Program, Residents};
pub use recent::Recent;
pub use runner::Runner;
