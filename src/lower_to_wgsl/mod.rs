//! From dispatch regions to kernels, and from kernels to shaders.

mod to_naga;

pub use to_naga::{Shader, ShaderBinding, to_naga};
