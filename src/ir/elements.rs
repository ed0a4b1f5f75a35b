//! Constant arrays: the value of a tensor constant, and of a tensor in the evaluator.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bytes::Bytes;

use super::{Expr, ScalarType, Type};
use crate::tensor::storable_length;
use crate::{Error, Result, Tensor};

/// A row-major array of scalars of static shape. Clones share the data.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Elements {
    element: ScalarType,
    shape: Vec<usize>,
    storage: Storage,
}

/// How [`Elements`] are held.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    /// All elements have these bits.
    Splat(u64),
    /// Little-endian, and packed at the element's width.
    Dense(Bytes),
    /// Row-major positions in rising order, each with its element's bits. The other elements are zero.
    Sparse(Arc<[(usize, u64)]>),
    /// Borrowed bytes, laid out as in a buffer. This is how weights are held.
    Resource(Resource),
}

/// Named bytes that are compared by address, and so never read for it.
#[derive(Clone, Debug)]
pub struct Resource {
    /// The name that stands for the bytes in text.
    pub name: Arc<str>,
    /// The bytes.
    pub bytes: Bytes,
}

impl PartialEq for Resource {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(&*self.bytes, &*other.bytes)
    }
}

impl Eq for Resource {}

impl Hash for Resource {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bytes.as_ptr().hash(state);
    }
}

impl Elements {
    /// An array whose elements all have the same bits.
    pub fn splat(element: ScalarType, shape: impl Into<Vec<usize>>, bits: u64) -> Self {
        Self { element, shape: shape.into(), storage: Storage::Splat(element.wrap(bits)) }
    }

    /// An array of the first elements of `values`, with zeros if there are too few.
    pub fn from_bits(element: ScalarType, shape: impl Into<Vec<usize>>, values: impl IntoIterator<Item = u64>) -> Self {
        let shape = shape.into();
        Self::dense(element, pack(values, shape.iter().product(), element.bits()).into(), shape)
    }

    /// A made-up input: floats in -1..1, or integers that are 0 or 1, which suit an index or a mask.
    pub fn random(element: ScalarType, shape: Vec<usize>, seed: u64) -> Result<Self> {
        storable_length(shape.iter().map(|&size| size.max(1) as u64)).map_err(Error::Input)?;
        let mut random = fastrand::Rng::with_seed(seed);
        let draw = || if element.is_float() { element.encode(random.f64() * 2.0 - 1.0) } else { random.bool().into() };
        Ok(Self::from_bits(element, shape, std::iter::repeat_with(draw)))
    }

    /// An array over `bytes`, which are laid out as in a buffer. `None` if their number is wrong.
    pub fn from_bytes(element: ScalarType, shape: impl Into<Vec<usize>>, bytes: Bytes) -> Option<Self> {
        let shape = shape.into();
        (byte_count(element, &shape)? == bytes.len()).then(|| match element {
            ScalarType::I1 => Self::from_bits(element, shape, bytes.iter().map(|&byte| u64::from(byte != 0))),
            _ => Self::dense(element, bytes, shape),
        })
    }

    /// An array that borrows a resource. `None` if that has the wrong number of bytes.
    pub fn from_resource(element: ScalarType, shape: impl Into<Vec<usize>>, resource: Resource) -> Option<Self> {
        let shape = shape.into();
        (byte_count(element, &shape)? == resource.bytes.len()).then_some(Self {
            element,
            shape,
            storage: Storage::Resource(resource),
        })
    }

    /// An array that is zero but for `entries`, which are indices with their bits. `None` if an index is out of range.
    pub fn sparse<'a>(
        element: ScalarType,
        shape: impl Into<Vec<usize>>,
        entries: impl IntoIterator<Item = (&'a [usize], u64)>,
    ) -> Option<Self> {
        let zeros = Self::splat(element, shape, 0);
        let locate = |(index, bits)| Some((zeros.position(index)?, element.wrap(bits)));
        let mut entries: Vec<_> = entries.into_iter().map(locate).collect::<Option<_>>()?;
        entries.sort_by_key(|entry| entry.0);
        entries.dedup_by_key(|entry| entry.0);
        Some(Self { storage: Storage::Sparse(entries.into()), ..zeros })
    }

    fn dense(element: ScalarType, bytes: Bytes, shape: Vec<usize>) -> Self {
        let dense = Self { element, shape, storage: Storage::Dense(bytes) };
        let first = dense.bits_at(0);
        if !dense.is_empty() && dense.iter().all(|bits| bits == first) {
            return Self::splat(element, dense.shape, first);
        }
        dense
    }

    /// The type of the elements.
    pub fn element(&self) -> ScalarType {
        self.element
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The tensor type of this array.
    pub fn ty(&self) -> Type {
        Type::tensor(self.shape.iter().map(|&size| Expr::from(size as i64)).collect::<Vec<_>>(), self.element)
    }

    /// How the elements are held.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The bits that all elements have, if this is a splat.
    pub fn as_splat(&self) -> Option<u64> {
        match self.storage {
            Storage::Splat(bits) => Some(bits),
            _ => None,
        }
    }

    /// The element at `index`, or `None` at a wrong rank or out of range.
    pub fn get(&self, index: &[usize]) -> Option<u64> {
        self.position(index).map(|position| self.bits_at(position))
    }

    fn position(&self, index: &[usize]) -> Option<usize> {
        let mut digits = index.iter().zip(&self.shape);
        let position =
            digits.try_fold(0, |position, (&digit, &size)| (digit < size).then(|| position * size + digit))?;
        (index.len() == self.shape.len()).then_some(position)
    }

    /// The element at a row-major position, or zero past the end.
    #[inline]
    pub fn bits_at(&self, position: usize) -> u64 {
        match &self.storage {
            Storage::Splat(bits) => *bits,
            Storage::Dense(bytes) => unpack(bytes, position, self.element.bits()),
            Storage::Sparse(entries) => {
                entries.binary_search_by_key(&position, |entry| entry.0).map_or(0, |found| entries[found].1)
            }
            Storage::Resource(resource) => {
                self.element.wrap(unpack(&resource.bytes, position, self.element.storage_bits()))
            }
        }
    }

    /// The elements in row-major order.
    pub fn iter(&self) -> impl Iterator<Item = u64> + '_ {
        (0..self.len()).map(|position| self.bits_at(position))
    }

    /// The elements as a buffer holds them. This copies only if they are held otherwise.
    pub fn to_bytes(&self) -> Bytes {
        match &self.storage {
            Storage::Resource(resource) => resource.bytes.clone(),
            Storage::Dense(bytes) if self.element != ScalarType::I1 => bytes.clone(),
            _ => pack(self.iter(), self.len(), self.element.storage_bits()).into(),
        }
    }

    /// The same elements as a host tensor.
    pub fn to_tensor(&self, unsigned: bool) -> Result<Tensor> {
        Tensor::from_bytes(self.element.dtype(unsigned), self.shape.clone(), self.to_bytes())
    }
}

impl From<&Tensor> for Elements {
    fn from(tensor: &Tensor) -> Self {
        let (element, shape) = (tensor.dtype().into(), tensor.shape());
        // A tensor always has the right number of bytes.
        Self::from_bytes(element, shape, tensor.bytes().clone()).unwrap_or_else(|| Self::splat(element, shape, 0))
    }
}

pub(super) fn byte_count(element: ScalarType, shape: &[usize]) -> Option<usize> {
    Some(shape.iter().try_fold(element.storage_bits() as usize, |bits, &size| bits.checked_mul(size))?.div_ceil(8))
}

fn pack(values: impl IntoIterator<Item = u64>, count: usize, width: u32) -> Vec<u8> {
    fn whole_bytes<const N: usize>(bytes: &mut [u8], values: impl Iterator<Item = u64>) {
        for (element, bits) in bytes.as_chunks_mut::<N>().0.iter_mut().zip(values) {
            element.copy_from_slice(&bits.to_le_bytes()[..N]);
        }
    }
    let width = width as usize;
    let mut bytes = vec![0; (count * width).div_ceil(8)];
    let values = values.into_iter();
    match width {
        8 => whole_bytes::<1>(&mut bytes, values),
        16 => whole_bytes::<2>(&mut bytes, values),
        32 => whole_bytes::<4>(&mut bytes, values),
        64 => whole_bytes::<8>(&mut bytes, values),
        _ => {
            for (position, bits) in values.take(count).enumerate() {
                bytes[position * width / 8] |= (bits as u8 & ((1 << width) - 1)) << (position * width % 8);
            }
        }
    }
    bytes
}

#[inline]
pub(super) fn unpack(bytes: &[u8], position: usize, width: u32) -> u64 {
    let bits = match width {
        16 => bytes.as_chunks().0.get(position).map(|&bytes| u16::from_le_bytes(bytes).into()),
        32 => bytes.as_chunks().0.get(position).map(|&bytes| u32::from_le_bytes(bytes).into()),
        64 => bytes.as_chunks().0.get(position).map(|&bytes| u64::from_le_bytes(bytes)),
        _ => {
            let bit = position.saturating_mul(width as usize);
            bytes.get(bit / 8).map(|&byte| u64::from(byte >> (bit % 8)) & ((1 << width) - 1))
        }
    };
    bits.unwrap_or(0)
}

/// Replaces one element of `width` bits.
#[inline]
pub(super) fn store(bytes: &mut [u8], position: usize, width: usize, bits: u64) {
    let (byte, shift) = (position * width / 8, position * width % 8);
    if width < 8 {
        let mask = ((1 << width) - 1) << shift;
        bytes[byte] = bytes[byte] & !mask | (bits << shift) as u8 & mask;
    } else {
        bytes[byte..][..width / 8].copy_from_slice(&bits.to_le_bytes()[..width / 8]);
    }
}
