//! From dispatch regions to kernels, and from kernels to shaders.

mod kernel;
mod packing;
mod region;
mod schedule;
mod schedules;
mod to_naga;

pub use schedule::schedule;
pub use to_naga::{Shader, ShaderBinding, to_naga};
