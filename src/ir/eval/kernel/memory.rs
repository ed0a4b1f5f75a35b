//! A kernel's bindings and workgroup memory, with the checks that a device does not make.

use super::{Active, Launch, Register};
use crate::ir::eval::buffer::{Buffer, Buffers, position};
use crate::ir::op::{Ruling, ensure};
use crate::ir::{Module, Op, OpKind, ScalarType, Value};

/// A device's buffers are rounded up to this many bits, and generated kernels may let a vector hang over into that.
const ROUNDING_BITS: usize = 256;

/// A memref's value in a kernel is its position in `arrays`.
pub struct Memory<'a> {
    buffers: &'a mut Buffers,
    /// The bindings, and then this workgroup's own memory.
    arrays: Vec<Array>,
    bindings: usize,
    is_trusted: bool,
}

struct Array {
    /// As the kernel sees it.
    shape: Vec<usize>,
    home: Home,
}

enum Home {
    Device(u64),
    /// With the `memref.alloca` that made it, and who has touched each element since the last barrier.
    Workgroup(Op, Buffer, Vec<Touches>),
}

#[derive(Clone, Copy, Default)]
struct Touches {
    writer: Option<usize>,
    /// Two different readers are enough to conflict with any writer.
    readers: [Option<usize>; 2],
}

impl Touches {
    fn note(&mut self, lane: usize, is_write: bool) -> Ruling<()> {
        let rivals = [self.writer].into_iter().chain(self.readers.into_iter().filter(|_| is_write));
        if let Some(other) = rivals.flatten().find(|&other| other != lane) {
            return Err(format!(
                "invocations {other} and {lane} race on workgroup memory: one writes, and no barrier lies between"
            ));
        }
        match is_write {
            true => self.writer = Some(lane),
            false if self.readers[0] != Some(lane) => self.readers = [Some(lane), self.readers[0]],
            false => {}
        }
        Ok(())
    }
}

impl<'a> Memory<'a> {
    pub fn bind<'v>(
        launch: &Launch<'_>,
        buffers: &'a mut Buffers,
        bindings: impl Iterator<Item = (&'v Value, &'v u64)>,
    ) -> Ruling<Self> {
        let bind = |(&parameter, &number): (&Value, &u64)| {
            let (ty, buffer) = (launch.module.ty(parameter), buffers.get(number)?);
            let shape = match ty.shape() {
                [length] => {
                    vec![length.as_constant().map_or(usize::MAX, |length| length as usize).min(buffer.length())]
                }
                _ => buffer.shape.clone(),
            };
            ensure(ty.admits_shape(&shape), || format!("a buffer of shape {:?} is no {ty}", buffer.shape))?;
            Ok(Array { shape, home: Home::Device(number) })
        };
        let arrays = bindings.map(bind).collect::<Ruling<Vec<_>>>()?;
        Ok(Self { buffers, bindings: arrays.len(), arrays, is_trusted: launch.entry_point.trusted })
    }

    pub fn start_workgroup(&mut self) {
        self.arrays.truncate(self.bindings);
    }

    pub fn pass_barrier(&mut self) {
        for array in &mut self.arrays {
            if let Home::Workgroup(_, _, touches) = &mut array.home {
                touches.fill(Touches::default());
            }
        }
    }

    pub fn op(
        &mut self,
        module: &Module,
        op: Op,
        operands: &[&[u64]],
        size: usize,
        active: Active<'_>,
    ) -> Ruling<Option<Register>> {
        let data = &module[op];
        let alignment = if let OpKind::VectorLoad(bytes) | OpKind::VectorStore(bytes) = data.kind { bytes } else { 0 };
        Ok(match (&data.kind, operands) {
            (OpKind::Alloca, _) => Some(vec![self.allocate(module, op)? as u64; size]),
            (OpKind::MemRefCast, [memref]) => Some(memref.to_vec()),
            (OpKind::MemRefDim, [memref, axis]) => {
                let dim = |lane: usize| self.arrays.get(memref[lane] as usize)?.shape.get(axis[lane] as usize).copied();
                ensure(active.iter().all(|&lane| dim(lane).is_some()), || "the axis is out of range".to_owned())?;
                Some((0..size).map(|lane| dim(lane).unwrap_or(0) as u64).collect())
            }
            (OpKind::Load | OpKind::VectorLoad(_), _) => {
                let ty = module.ty(data.results[0]);
                let width = ty.element_count().constant_term() as usize;
                let mask = if ty.element() == ScalarType::Index { u32::MAX.into() } else { u64::MAX };
                let mut loaded = vec![0; size * width];
                for &lane in active {
                    // No clamp brings an index into an empty tensor. wgpu's bounds checks make that load harmless, and
                    // the garbage shows unless the kernel discards it, as it does for a view's padding.
                    if self.is_trusted && self.arrays[operands[0][lane] as usize].shape.contains(&0) {
                        loaded[lane * width..][..width].fill(ty.element().wrap(mask));
                        continue;
                    }
                    let (buffer, start) = self.access(operands, lane, width, alignment, false)?;
                    (0..width).for_each(|at| loaded[lane * width + at] = buffer.read(start + at) & mask);
                }
                Some(loaded)
            }
            (OpKind::Store | OpKind::VectorStore(_), [stored, address @ ..]) => {
                let width = stored.len() / size;
                for &lane in active {
                    let (buffer, start) = self.access(address, lane, width, alignment, true)?;
                    (0..width).for_each(|at| buffer.write(start + at, stored[lane * width + at]));
                }
                None
            }
            (OpKind::AtomicMax, [least, address @ ..]) => {
                for &lane in active {
                    // It counts as a read, since it races with a store but not with its like.
                    let (buffer, at) = self.access(address, lane, 1, 0, false)?;
                    buffer.write(at, buffer.read(at).max(least[lane]));
                }
                None
            }
            (kind, _) => return Err(format!("{} cannot be evaluated in a kernel", kind.name())),
        })
    }

    fn allocate(&mut self, module: &Module, op: Op) -> Ruling<usize> {
        if let Some(made) =
            self.arrays.iter().position(|array| matches!(array.home, Home::Workgroup(by, ..) if by == op))
        {
            return Ok(made);
        }
        let ty = module.ty(module[op].results[0]);
        let mut buffer = Buffer::undefined(ty.element(), ty.static_shape().unwrap_or_default())?;
        // Only kernels that keep all shader checks get their workgroup memory zeroed.
        if !self.is_trusted {
            buffer.bytes.fill(0);
        }
        let (shape, touches) = (buffer.shape.clone(), vec![Touches::default(); buffer.length()]);
        self.arrays.push(Array { shape, home: Home::Workgroup(op, buffer, touches) });
        Ok(self.arrays.len() - 1)
    }

    /// Checks one invocation's access to `width` elements at `address`, a memref and its index. Returns where they start.
    pub fn access(
        &mut self,
        address: &[&[u64]],
        lane: usize,
        width: usize,
        alignment: u32,
        is_write: bool,
    ) -> Ruling<(&mut Buffer, usize)> {
        let Array { shape, home } = &mut self.arrays[address[0][lane] as usize];
        let start = position(shape, address[1..].iter().map(|digits| digits[lane]))?;
        let (buffer, touches) = match home {
            Home::Device(number) => (self.buffers.get_mut(*number)?, None),
            Home::Workgroup(_, buffer, touches) => (buffer, Some(touches)),
        };
        let bits = buffer.element.storage_bits() as usize;
        let row = shape.last().copied().unwrap_or(1);
        let room = if self.is_trusted && touches.is_none() { row.next_multiple_of(ROUNDING_BITS / bits) } else { row };
        ensure(start % row + width <= room, || {
            format!("{width} elements at position {start} run out of the shape {shape:?}")
        })?;
        ensure(alignment == 0 || (start * bits).is_multiple_of(alignment as usize * 8), || {
            format!("position {start} is not aligned to the {alignment} bytes that are promised")
        })?;
        touches
            .into_iter()
            .flat_map(|touches| &mut touches[start..start + width])
            .try_for_each(|touches| touches.note(lane, is_write))?;
        Ok((buffer, start))
    }
}
