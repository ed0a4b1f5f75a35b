//! What each instruction does.

use super::memory::Home;
use super::tensors::admits;
use super::{Fault, Flow, Interpreter, Stop, Words};
use crate::Error;
use crate::ir::{CopyRange, FillRange, MemorySpace, ScalarType, byte_offset, byte_range};
use crate::sequencer::program::{Action, Instruction};

impl Interpreter {
    pub(super) fn execute<'p>(&mut self, instruction: &'p Instruction, operands: &[u64]) -> Result<Flow<'p>, Fault> {
        let (memory, location) = (&mut self.memory, &instruction.location);
        let one = |word| Ok(Flow::Next([word].into()));
        match (&instruction.action, operands) {
            (Action::Constant(word), _) => return one(*word),
            (Action::Scalar { op, from, to }, _) => return one(op.apply(*from, *to, operands)),
            (Action::Assert(message), [0]) => {
                return Err(Fault::Stop(Stop::Unfit(Error::Run(format!("{location}: {message}")))));
            }
            (Action::Assert(_), _) => {}
            (Action::Jump(edge), _) | (Action::Branch(_, edge), [0, ..]) | (Action::Branch(edge, _), _) => {
                return Ok(Flow::Jump(edge));
            }
            (Action::Call(routine), _) => return Ok(Flow::Call(*routine, operands.into())),
            (Action::CallIndirect, [routine, arguments @ ..]) => {
                return Ok(Flow::Call(*routine as usize, arguments.into()));
            }
            (Action::CallImport(call), _) => return self.call_import(call, operands, location),
            (Action::Return, _) => return Ok(Flow::Return),
            (Action::Allocate(ty), _) => {
                let mut dynamic = operands.iter().copied();
                let sizes = ty
                    .shape()
                    .iter()
                    .filter_map(|size| size.as_constant().map(|size| size as u64).or_else(|| dynamic.next()));
                return one(memory.allocate(
                    ty.element(),
                    sizes.collect(),
                    ty.memory_space().unwrap_or(MemorySpace::Device),
                )?);
            }
            (Action::Release, &[buffer]) => memory.release(buffer)?,
            (Action::Append, &[list, more]) => return one(memory.append(list, more)?),
            (Action::Cast(ty), &[buffer]) => {
                let shape = &memory.get(buffer)?.shape;
                return if admits(ty, shape) {
                    one(buffer)
                } else {
                    Err(format!("the shape {shape:?} is not that of {ty}").into())
                };
            }
            (Action::Dim, &[buffer, axis]) => {
                let shape = &memory.get(buffer)?.shape;
                return one(*shape
                    .get(axis as usize)
                    .ok_or_else(|| format!("{shape:?} has no axis {}", axis as i64))?);
            }
            (Action::Shape, &[buffer]) => return Ok(Flow::Next(memory.get(buffer)?.shape.clone())),
            (Action::Length, &[buffer]) => return one(memory.get(buffer)?.length()),
            (Action::Load, [buffer, index @ ..]) => return self.load(*buffer, index),
            (Action::Store, [bits, buffer, index @ ..]) => return self.store(*bits, *buffer, index),
            (Action::Offset(element_bytes), _) => return one(byte_offset(*element_bytes, operands)?),
            (Action::Range(element_bytes), _) => {
                return Ok(Flow::Next(byte_range(*element_bytes, operands)?[..].into()));
            }
            (&Action::Copy(Some(CopyRange { source_offset, target_offset, length })), &[source, target])
            | (Action::Copy(None), &[source, source_offset, target, target_offset, length]) => {
                memory.copy((source, source_offset, length), target, target_offset)?;
                return Ok(self.fence());
            }
            (&Action::StaticFill(FillRange { ty, bits, offset, length }), &[buffer])
            | (&Action::DynamicFill(ty), &[buffer, bits, offset, length]) => {
                memory.fill((buffer, offset, length), ty, bits)?
            }
            (Action::DmaStart, _) => self.start_dma(operands)?,
            (Action::DmaWait, _) => return Ok(self.fence()),
            (Action::Dispatch(site, Some(workload)), _) => self.dispatch(site, workload, operands)?,
            (Action::Dispatch(site, None), [x, y, z, arguments @ ..]) => {
                self.dispatch(site, &[*x, *y, *z], arguments)?
            }
            _ => return Err(wrong_operands().into()),
        }
        Ok(Flow::Next(Words::new()))
    }

    /// Waits for any bytes that are on their way to the host. Later commands come after an upload anyway.
    fn fence(&self) -> Flow<'static> {
        if self.memory.is_waiting() { Flow::Fence } else { Flow::Next(Words::new()) }
    }

    /// The type of an element, the offset and the number of the bytes that hold it, and its first bit in those.
    fn locate(&self, buffer: u64, index: &[u64]) -> Result<(ScalarType, u64, u64, u64), String> {
        let allocation = self.memory.get(buffer)?;
        let width = u64::from(allocation.element.storage_bits());
        let bit = allocation.position(index, false)? * width;
        Ok((allocation.element, bit / 8, width.div_ceil(8), bit % 8))
    }

    fn load(&mut self, buffer: u64, index: &[u64]) -> Result<Flow<'static>, Fault> {
        let (element, offset, bytes, shift) = self.locate(buffer, index)?;
        let Some(data) = self.memory.read((buffer, offset, bytes))? else { return Ok(Flow::Retry) };
        let bits = data.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        Ok(Flow::Next([element.wrap(bits >> shift)].into()))
    }

    fn store(&mut self, mut bits: u64, buffer: u64, index: &[u64]) -> Result<Flow<'static>, Fault> {
        let (element, offset, bytes, shift) = self.locate(buffer, index)?;
        if element.storage_bits() < 8 {
            let Some(old) = self.memory.read((buffer, offset, 1))? else { return Ok(Flow::Retry) };
            bits = bits << shift | u64::from(old[0]) & !(element.wrap(u64::MAX) << shift);
        }
        self.memory.write(buffer, offset, &bits.to_le_bytes()[..bytes as usize])?;
        Ok(Flow::Next(Words::new()))
    }

    /// Takes a buffer and an index from the front of `operands`. Gives the buffer and the element's position.
    fn take_place(&self, operands: &mut &[u64]) -> Result<(u64, u64), String> {
        let buffer = *operands.split_off_first().ok_or_else(wrong_operands)?;
        let allocation = self.memory.get(buffer)?;
        let index = operands.split_off(..allocation.shape.len()).ok_or_else(wrong_operands)?;
        Ok((buffer, allocation.position(index, true)?))
    }

    fn start_dma(&mut self, mut operands: &[u64]) -> Result<(), String> {
        let ((source, from), (target, to)) = (self.take_place(&mut operands)?, self.take_place(&mut operands)?);
        let count = *operands.split_off_first().ok_or_else(wrong_operands)?;
        self.take_place(&mut operands)?;
        let (stride, run) = if let &[stride, run] = operands { (stride, run) } else { (0, count.max(1)) };
        let allocation = self.memory.get(source)?;
        let (width, is_download) =
            (u64::from(allocation.element.storage_bits()), matches!(allocation.home, Home::Device(_)));
        if width < 8 || run as i64 <= 0 || count > allocation.length().max(self.memory.get(target)?.length()) {
            return Err(format!(
                "a DMA cannot move {} elements of {width} bits in runs of {}",
                count as i64, run as i64
            ));
        }
        let bytes = |elements: u64| elements.saturating_mul(width / 8);
        for (number, done) in (0u64..).zip((0..count).step_by(run as usize)) {
            let on_device = number.wrapping_mul(stride);
            let (read, written) = if is_download { (on_device, done) } else { (done, on_device) };
            let extent = (source, bytes(from.wrapping_add(read)), bytes(run.min(count - done)));
            self.memory.copy(extent, target, bytes(to.wrapping_add(written)))?;
        }
        Ok(())
    }
}

fn wrong_operands() -> String {
    "the op has the wrong number of operands".into()
}
