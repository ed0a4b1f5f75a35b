//! The evaluator's memory. A memref's value is the number of its buffer.

use std::ops::Range;

use crate::ir::elements::{byte_count, store, unpack};
use crate::ir::op::Ruling;
use crate::ir::{Elements, ScalarType};

/// What undefined memory holds: NaN as a float, so that reading it shows.
const UNDEFINED: u8 = 0xff;

#[derive(Clone)]
pub struct Buffer {
    pub element: ScalarType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Buffer {
    pub fn undefined(element: ScalarType, shape: Vec<usize>) -> Ruling<Self> {
        let mut bytes = Vec::new();
        let count = byte_count(element, &shape).filter(|&count| bytes.try_reserve_exact(count).is_ok());
        let sizes = || shape.iter().map(|&size| size as i64).collect::<Vec<_>>();
        bytes.resize(count.ok_or_else(|| format!("a buffer of shape {:?} cannot be allocated", sizes()))?, UNDEFINED);
        Ok(Self { element, shape, bytes })
    }

    pub fn length(&self) -> usize {
        self.shape.iter().product()
    }

    /// The element at a row-major position, or zero past the end.
    pub fn read(&self, position: usize) -> u64 {
        self.element.wrap(unpack(&self.bytes, position, self.element.storage_bits()))
    }

    /// Writes an element, unless it is past the end.
    pub fn write(&mut self, position: usize, bits: u64) {
        let width = self.element.storage_bits() as usize;
        if position < self.bytes.len() * 8 / width {
            store(&mut self.bytes, position, width, bits);
        }
    }

    pub fn byte_range(&self, offset: u64, length: u64) -> Ruling<Range<usize>> {
        match offset.saturating_add(length) <= self.bytes.len() as u64 {
            true => Ok(offset as usize..(offset + length) as usize),
            false => Err(format!(
                "{} bytes at offset {} are outside a buffer of {}",
                length as i64,
                offset as i64,
                self.bytes.len()
            )),
        }
    }
}

/// The row-major position of `index` in `shape`.
pub fn position(shape: &[usize], index: impl Iterator<Item = u64> + Clone) -> Ruling<usize> {
    let mut digits = index.clone().zip(shape);
    let position =
        digits.try_fold(0, |position, (digit, &size)| (digit < size as u64).then(|| position * size + digit as usize));
    position.ok_or_else(|| {
        format!("the index {:?} is outside the shape {shape:?}", index.map(|digit| digit as i64).collect::<Vec<_>>())
    })
}

impl From<&Elements> for Buffer {
    fn from(elements: &Elements) -> Self {
        Self { element: elements.element(), shape: elements.shape().to_vec(), bytes: elements.to_bytes().into() }
    }
}

impl From<&Buffer> for Elements {
    fn from(buffer: &Buffer) -> Self {
        Self::from_bits(buffer.element, &buffer.shape[..], (0..buffer.length()).map(|position| buffer.read(position)))
    }
}

/// Every buffer that a run has made. One that has been released is `None`.
#[derive(Default)]
pub struct Buffers(Vec<Option<Buffer>>);

impl Buffers {
    pub fn add(&mut self, buffer: Buffer) -> u64 {
        self.0.push(Some(buffer));
        self.0.len() as u64 - 1
    }

    pub fn get(&self, number: u64) -> Ruling<&Buffer> {
        self.0.get(number as usize).and_then(Option::as_ref).ok_or_else(released)
    }

    pub fn get_mut(&mut self, number: u64) -> Ruling<&mut Buffer> {
        self.0.get_mut(number as usize).and_then(Option::as_mut).ok_or_else(released)
    }

    pub fn remove(&mut self, number: u64) -> Ruling<Buffer> {
        self.0.get_mut(number as usize).and_then(Option::take).ok_or_else(released)
    }
}

fn released() -> String {
    "the buffer has been released".to_owned()
}
