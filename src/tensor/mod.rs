//! Element types, host tensors and tensor files.

mod dtype;
mod host;
mod info;

pub use dtype::{DType, Element};
pub use host::Tensor;
pub use info::{Dim, TensorInfo};
