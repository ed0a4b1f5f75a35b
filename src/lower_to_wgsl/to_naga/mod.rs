//! Turns a kernel's loop nest into a `naga::Module`.

mod shader;

pub use shader::{Shader, ShaderBinding};
