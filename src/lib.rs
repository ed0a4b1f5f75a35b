//! Gridloom compiles tensor programs to fused WGSL kernels and runs them on any GPU through wgpu.

mod error;
mod target;
mod tensor;

pub mod ir;
pub mod lower_to_wgsl;
pub mod onnx;
pub mod passes;

pub use error::{Error, Result, UnsupportedNode};
pub use target::{DeviceClass, Target};
pub use tensor::{DType, Dim, Element, Tensor, TensorInfo};
pub use {half, wgpu};
