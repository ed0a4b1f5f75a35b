//! Element types, host tensors and tensor files.

mod dtype;
pub mod files;
mod host;
mod info;

pub use dtype::{DType, Element};
pub use host::Tensor;
pub use info::{Dim, TensorInfo};

/// The highest rank that a model or a program may use, as in NumPy.
pub const MOST_AXES: usize = 64;
