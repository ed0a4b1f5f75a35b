//! From dispatch regions to kernels, and from kernels to shaders.

mod choices;
mod cost;
mod dispatch_site;
mod entry;
mod kernel;
mod kernels;
mod key;
mod packing;
mod region;
mod rounded;
mod schedule;
mod schedules;
mod siblings;
mod to_naga;
mod tunable;

pub(crate) use schedule::schedule;
pub use to_naga::{Shader, ShaderBinding, to_naga};
// For the tests, which check every candidate.
#[doc(hidden)]
pub use tunable::{Tunable, tunables};
