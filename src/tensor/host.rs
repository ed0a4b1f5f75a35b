//! Tensors in host memory.

use std::fmt;

use bytes::Bytes;

use super::{DType, Element};
use crate::{Error, Result};

/// An immutable row-major array in host memory. Clones share the data.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    /// Aligned for the element type.
    bytes: Bytes,
}

impl Tensor {
    /// Makes a tensor from its elements in row-major order. A `Vec` is not copied.
    pub fn new<T: Element>(shape: impl Into<Vec<usize>>, elements: impl Into<Vec<T>>) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, Bytes::from_owner(Owner(elements.into())))
    }

    /// Makes a tensor from the little-endian bytes of its elements.
    pub fn from_bytes(dtype: DType, shape: impl Into<Vec<usize>>, bytes: impl Into<Bytes>) -> Result<Self> {
        let (shape, mut bytes): (Vec<usize>, Bytes) = (shape.into(), bytes.into());
        let bits = shape.iter().try_fold(dtype.bits(), |bits, &size| bits.checked_mul(size));
        if bits.map(|bits| bits.div_ceil(8)) != Some(bytes.len()) {
            let given = bytes.len() * 8 / dtype.bits();
            return Err(Error::Input(format!("{given} elements do not make a tensor of type {dtype}{shape:?}")));
        }
        if dtype == DType::Bool && bytes.iter().any(|&byte| byte > 1) {
            bytes = bytes.iter().map(|&byte| byte.min(1)).collect();
        }
        if !bytes.as_ptr().addr().is_multiple_of(dtype.bits().div_ceil(8)) {
            bytes = Bytes::from_owner(Owner(bytemuck::pod_collect_to_vec::<u8, u64>(&bytes))).slice(..bytes.len());
        }
        Ok(Self { dtype, shape, bytes })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The little-endian bytes of the elements.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The elements in row-major order, or an error if they are not of type `T`.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        let wrong_type = || Error::Input(format!("the tensor holds {}, not {}", self.dtype, T::DTYPE));
        match self.dtype == T::DTYPE {
            true if self.is_empty() => Ok(&[]),
            true => bytemuck::checked::try_cast_slice(&self.bytes).map_err(|_| wrong_type()),
            false => Err(wrong_type()),
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

struct Owner<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for Owner<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}
