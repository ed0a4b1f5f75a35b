//! What the operands of branches, DMA ops and offset computations mean, and what a reduction's body does.

use super::{OpKind, ScalarOp};
use crate::ir::{Block, Module, Op, Value};

/// An element of a memref.
#[derive(Clone, Copy, Debug)]
pub struct Place<'m> {
    /// The memref.
    pub memref: Value,
    /// One value for each of its axes.
    pub index: &'m [Value],
}

/// The operands of `memref.dma_start`.
#[derive(Clone, Copy, Debug)]
pub struct Dma<'m> {
    /// The first element that is read.
    pub source: Place<'m>,
    /// The first element that is written.
    pub target: Place<'m>,
    /// The number of elements.
    pub count: Value,
    /// What `memref.dma_wait` names to wait for this copy.
    pub tag: Place<'m>,
    /// On the device's side, the distance between the starts of runs and the elements in each.
    pub stride: Option<[Value; 2]>,
}

impl Module {
    /// Takes a memref and its index from the front of `operands`.
    pub fn take_place<'m>(&self, operands: &mut &'m [Value]) -> Option<Place<'m>> {
        let memref = *operands.split_off_first()?;
        Some(Place { memref, index: operands.split_off(..self.ty(memref).rank())? })
    }

    /// The operands of the `memref.dma_start` `op`, if there is the right number of them.
    pub fn dma(&self, op: Op) -> Option<Dma<'_>> {
        let mut rest = &self[op].operands[..];
        let (source, target) = (self.take_place(&mut rest)?, self.take_place(&mut rest)?);
        let (count, tag) = (*rest.split_off_first()?, self.take_place(&mut rest)?);
        let stride = if rest.is_empty() { None } else { Some(rest.try_into().ok()?) };
        Some(Dma { source, target, count, tag, stride })
    }

    /// The scalar op that is the whole body of the reduction or scan `op`, if one is.
    pub fn combiner(&self, op: Op) -> Option<ScalarOp> {
        let body = self.body(op);
        let (&[first, second], &[yielded]) = (&self[body].arguments[..], self.yielded(body)) else { return None };
        let data = &self[self.producer(yielded)?];
        let is_whole = data.operands[..] == [first, second] && self.ops(body).count() == 2;
        if let (&OpKind::Scalar(scalar), true) = (&data.kind, is_whole) { Some(scalar) } else { None }
    }

    /// Each block that `op` may jump to, with the values that it passes.
    pub fn jumps(&self, op: Op) -> impl Iterator<Item = (Block, &[Value])> {
        let operands = &self[op].operands[..];
        let jumps = match self[op].kind {
            OpKind::Branch(target) => [Some((target, operands)), None],
            OpKind::CondBranch(first, second) => {
                let passed = operands.get(1..).unwrap_or_default();
                let (to_first, to_second) = passed.split_at(self[first].arguments.len().min(passed.len()));
                [Some((first, to_first)), Some((second, to_second))]
            }
            _ => [None, None],
        };
        jumps.into_iter().flatten()
    }
}

/// What `seq.compute_offset` gives for these operands, or what is wrong with them.
///
/// A digit may equal its size, since that is where an empty block at the end starts.
pub fn byte_offset(element_bytes: u32, operands: &[u64]) -> Result<u64, String> {
    let (shape, index) = operands.split_at(operands.len() / 2);
    let position = shape.iter().zip(index).try_fold(0u64, |position, (&size, &digit)| {
        position.checked_mul(size)?.checked_add(digit).filter(|_| digit <= size)
    });
    position
        .and_then(|position| position.checked_mul(element_bytes.into()))
        .ok_or_else(|| format!("the index {:?} is outside the shape {:?}", signed(index), signed(shape)))
}

/// What `seq.compute_range` gives for these operands, or what is wrong with them.
pub fn byte_range(element_bytes: u32, operands: &[u64]) -> Result<[u64; 2], String> {
    let rank = operands.len() / 3;
    let (shape, index, lengths) = (&operands[..rank], &operands[rank..2 * rank], &operands[2 * rank..3 * rank]);
    let offset = byte_offset(element_bytes, &operands[..2 * rank])?;
    let fault = |what| format!("a block of {:?} at {index:?} in the shape {shape:?} is {what}", signed(lengths));
    let length = (0..rank).try_fold(u64::from(element_bytes), |length, axis| {
        length.checked_mul(lengths[axis]).filter(|_| lengths[axis] <= shape[axis] - index[axis])
    });
    let length = length.ok_or_else(|| fault("out of range"))?;
    let mut inner_axes = (0..rank).skip_while(|&axis| lengths[axis] == 1).skip(1);
    match length == 0 || inner_axes.all(|axis| lengths[axis] == shape[axis]) {
        true => Ok([offset, length]),
        false => Err(fault("not contiguous")),
    }
}

/// The host's `index` values, as messages show them.
pub(crate) fn signed(values: &[u64]) -> Vec<i64> {
    values.iter().map(|&value| value as i64).collect()
}
