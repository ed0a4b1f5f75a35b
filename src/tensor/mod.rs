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

/// The most elements in a tensor that is stored. A kernel's `index` is 32 bits, and may be read as signed.
const MOST_ELEMENTS: u64 = 1 << 31;

/// The number of elements of a tensor that is to be stored, or why it cannot be.
pub fn storable_length(shape: impl IntoIterator<Item = u64, IntoIter: Clone>) -> Result<u64, String> {
    let shape = shape.into_iter();
    match shape.clone().fold(1, u64::saturating_mul) {
        length @ ..=MOST_ELEMENTS => Ok(length),
        _ => Err(format!("a tensor of shape {:?} has more than 2^31 elements", Vec::from_iter(shape))),
    }
}
