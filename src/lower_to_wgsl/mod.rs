//! From dispatch regions to kernels, and from kernels to shaders.

mod choices;
mod cost;
mod kernel;
mod key;
mod packing;
mod region;
mod schedule;
mod schedules;
mod to_naga;
mod tunable;

pub use schedule::schedule;
pub use to_naga::{Shader, ShaderBinding, to_naga};
pub use tunable::{Tunable, tunables};
