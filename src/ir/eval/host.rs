//! The host's ops on buffers.

use super::buffer::{Buffer, position};
use super::kernel::Launch;
use super::{Datum, Evaluator};
use crate::Result;
use crate::ir::op::{Ruling, ensure};
use crate::ir::{
    Access, Block, CopyRange, EntryPoint, EntryRef, FillRange, MemorySpace, Op, OpKind, Type, byte_offset, byte_range,
};

impl<'m> Evaluator<'m> {
    /// The results of `op`, if it works on buffers or runs a kernel.
    pub(super) fn on_buffers(&mut self, op: Op, operands: &[Datum]) -> Option<Result<Vec<Datum>>> {
        let bits = || operands.iter().map(|operand| operand.bits_at(0)).collect::<Vec<_>>();
        let scalars = match (&self.module[op].kind, operands) {
            (OpKind::Dispatch(entry), _) => return Some(self.dispatch_on_tensors(op, entry, operands)),
            (OpKind::DynamicDispatch(entry), _) => return Some(self.dispatch(op, entry, &bits()).map(|()| Vec::new())),
            (OpKind::StaticDispatch(entry, workload), _) => {
                return Some(self.dispatch(op, entry, &[workload, &bits()[..]].concat()).map(|()| Vec::new()));
            }
            (OpKind::BufferConstant, [Datum::Array(contents)]) => {
                let shape = self.module.ty(self.module[op].results[0]).static_shape()?;
                Ok(vec![self.buffers.add(Buffer { shape, ..contents.into() })])
            }
            _ => self.on_scalars(op, &bits()).transpose()?,
        };
        Some(
            scalars
                .map(|bits| bits.into_iter().map(Datum::Scalar).collect())
                .map_err(|reason| self.failure(op, &reason)),
        )
    }

    fn on_scalars(&mut self, op: Op, operands: &[u64]) -> Ruling<Option<Vec<u64>>> {
        let module = self.module;
        let result_type = || module.ty(module[op].results[0]);
        let nothing = |()| Vec::new();
        Ok(Some(match (&module[op].kind, operands) {
            (OpKind::Alloc, sizes) => {
                let mut sizes = sizes.iter().map(|&size| size as i64);
                let shape = result_type().shape().iter().filter_map(|size| size.as_constant().or_else(|| sizes.next()));
                vec![
                    self.buffers
                        .add(Buffer::undefined(result_type().element(), shape.map(|size| size as usize).collect())?),
                ]
            }
            (OpKind::Dealloc, &[buffer]) => self.buffers.remove(buffer).map(|_| Vec::new())?,
            (OpKind::MemRefCast, &[buffer]) => {
                let shape = &self.buffers.get(buffer)?.shape;
                ensure(result_type().admits_shape(shape), || {
                    format!("a buffer of shape {shape:?} is no {}", result_type())
                })?;
                vec![buffer]
            }
            (OpKind::MemRefDim, &[buffer, axis]) => {
                vec![*self.buffers.get(buffer)?.shape.get(axis as usize).ok_or("the axis is out of range")? as u64]
            }
            (OpKind::Shape, &[buffer]) => self.buffers.get(buffer)?.shape.iter().map(|&size| size as u64).collect(),
            (OpKind::Length, &[buffer]) => vec![self.buffers.get(buffer)?.length() as u64],
            (OpKind::Load, [buffer, index @ ..]) => {
                let buffer = self.buffers.get(*buffer)?;
                vec![buffer.read(position(&buffer.shape, index.iter().copied())?)]
            }
            (OpKind::Store, [bits, buffer, index @ ..]) => {
                let buffer = self.buffers.get_mut(*buffer)?;
                position(&buffer.shape, index.iter().copied()).map(|at| buffer.write(at, *bits)).map(nothing)?
            }
            (OpKind::BufferAppend, &[list, more]) => vec![self.append(list, more)?],
            (OpKind::DmaStart, _) => self.transfer(op, operands).map(nothing)?,
            (OpKind::DmaWait, _) => Vec::new(),
            (OpKind::ComputeOffset(bytes), _) => vec![byte_offset(*bytes, operands)?],
            (OpKind::ComputeRange(bytes), _) => byte_range(*bytes, operands)?.into(),
            (OpKind::DynamicCopy, &[source, source_offset, target, target_offset, length]) => {
                self.copy(source, target, CopyRange { source_offset, target_offset, length }).map(nothing)?
            }
            (OpKind::StaticCopy(range), &[source, target]) => self.copy(source, target, *range).map(nothing)?,
            (OpKind::DynamicFill, &[buffer, bits, offset, length]) => {
                let ty = module.ty(module[op].operands[1]).element();
                self.fill(buffer, FillRange { ty, bits, offset, length }).map(nothing)?
            }
            (OpKind::StaticFill(range), &[buffer]) => self.fill(buffer, *range).map(nothing)?,
            _ => return Ok(None),
        }))
    }

    fn append(&mut self, list: u64, more: u64) -> Ruling<u64> {
        let (list, more) = (self.buffers.remove(list)?, self.buffers.get(more)?);
        let mut shape = list.shape.clone();
        shape[0] += match more.shape.strip_suffix(&list.shape[1..]) {
            Some([]) => 1,
            Some(&[rows]) => rows,
            _ => return Err(format!("the shape {:?} is not that of rows of {shape:?}", more.shape)),
        };
        let mut longer = Buffer::undefined(list.element, shape)?;
        let elements = [&list, more].into_iter().flat_map(|part| (0..part.length()).map(|at| part.read(at)));
        elements.enumerate().for_each(|(at, bits)| longer.write(at, bits));
        Ok(self.buffers.add(longer))
    }

    fn copy(&mut self, source: u64, target: u64, range: CopyRange) -> Ruling<()> {
        let source = self.buffers.get(source)?;
        let bytes = source.bytes[source.byte_range(range.source_offset, range.length)?].to_vec();
        let target = self.buffers.get_mut(target)?;
        target.byte_range(range.target_offset, range.length).map(|range| target.bytes[range].copy_from_slice(&bytes))
    }

    fn fill(&mut self, buffer: u64, FillRange { ty, bits, offset, length }: FillRange) -> Ruling<()> {
        let buffer = self.buffers.get_mut(buffer)?;
        let pattern = bits.to_le_bytes().into_iter().take(ty.storage_bits() as usize / 8).cycle();
        buffer
            .byte_range(offset, length)
            .map(|range| buffer.bytes[range].iter_mut().zip(pattern).for_each(|(byte, new)| *byte = new))
    }

    /// Does a DMA at once, which is one of the orders that its wait allows.
    fn transfer(&mut self, op: Op, operands: &[u64]) -> Ruling<()> {
        let dma = self.module.dma(op).ok_or("the DMA has the wrong number of operands")?;
        let (source, rest) = operands.split_at(1 + dma.source.index.len());
        let (target, rest) = rest.split_at(1 + dma.target.index.len());
        let (count, (stride, run)) = match (dma.stride, rest) {
            (Some(_), &[count, .., stride, run]) => (count, (stride, run)),
            _ => (rest[0], (0, u64::MAX)),
        };
        ensure(run > 0, || "a DMA moves at least one element for each stride".to_owned())?;
        let is_download = self.module.ty(dma.source.memref).memory_space() == Some(MemorySpace::Device);
        for moved in 0..count {
            let on_device = (moved / run).wrapping_mul(stride).wrapping_add(moved % run);
            let locate = |place: &[u64], is_on_device: bool| {
                let buffer = self.buffers.get(place[0])?;
                let start = position(&buffer.shape, place[1..].iter().copied())?;
                let at = start.wrapping_add(if is_on_device { on_device } else { moved } as usize);
                ensure(at < buffer.length(), || "the DMA runs past the end of a buffer".to_owned()).map(|()| at)
            };
            let (from, to) = (locate(source, is_download)?, locate(target, !is_download)?);
            let bits = self.buffers.get(source[0])?.read(from);
            self.buffers.get_mut(target[0])?.write(to, bits);
        }
        Ok(())
    }

    fn dispatch_on_tensors(&mut self, op: Op, entry: &EntryRef, operands: &[Datum]) -> Result<Vec<Datum>> {
        let module = self.module;
        let reads = operands.iter().filter(|operand| matches!(operand, Datum::Array(_))).count();
        let buffer_or_scalar = |operand: &Datum| match operand {
            Datum::Array(tensor) => self.buffers.add(tensor.into()),
            Datum::Scalar(bits) => *bits,
        };
        let mut arguments: Vec<u64> = operands.iter().map(buffer_or_scalar).collect();
        let (_, entry_point) = self.entry_point(op, entry)?;
        for (written, &result) in module[op].results.iter().enumerate() {
            let buffer = Buffer::undefined(module.ty(result).element(), self.shape(module.ty(result))?);
            let mut buffer = buffer.map_err(|reason| self.failure(op, &reason))?;
            if entry_point.zeroed {
                buffer.bytes.fill(0);
            }
            arguments.insert(3 + reads + written, self.buffers.add(buffer));
        }
        self.dispatch(op, entry, &arguments)?;
        let bindings = arguments[3..3 + reads + module[op].results.len()].iter();
        let buffers: Vec<_> = bindings.filter_map(|&buffer| self.buffers.remove(buffer).ok()).collect();
        Ok(buffers[reads..].iter().map(|buffer| Datum::Array(buffer.into())).collect())
    }

    /// The body and the interface of the kernel that `op` dispatches.
    fn entry_point(&self, op: Op, entry: &EntryRef) -> Result<(Block, &'m EntryPoint)> {
        let found = self.module.entry(entry).map(|(kernel, entry_point)| (self.module.body(kernel), entry_point));
        found.ok_or_else(|| self.failure(op, &format!("there is no entry point {entry}")))
    }

    /// Runs a kernel, given the workload, the buffers and the parameters.
    fn dispatch(&mut self, op: Op, entry: &EntryRef, arguments: &[u64]) -> Result<()> {
        let (body, entry_point) = self.entry_point(op, entry)?;
        let (workload, arguments) = arguments.split_at(3);
        let bound: Vec<_> = arguments.iter().zip(&entry_point.access).collect();
        if bound.iter().any(|&(buffer, &access)| access == Access::Write && bound.contains(&(buffer, &Access::Read))) {
            return Err(self.failure(op, "one buffer is bound both for reading and for writing"));
        }
        let launch = Launch { module: self.module, body, entry_point, subgroup_size: self.subgroup_size };
        launch
            .run(&mut self.buffers, workload, arguments)
            .map_err(|reason| self.failure(op, &format!("{entry}: {reason}")))
    }
}

impl Type {
    /// Whether an array of this `shape` can have this type. A symbolic size admits any.
    pub(super) fn admits_shape(&self, shape: &[usize]) -> bool {
        let mut sizes = self.shape().iter().zip(shape);
        matches!(self, Self::Unranked(..))
            || (self.rank() == shape.len()
                && sizes.all(|(own, &size)| own.as_constant().is_none_or(|own| own == size as i64)))
    }
}
