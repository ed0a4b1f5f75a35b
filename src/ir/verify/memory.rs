//! The rules of casts, and of the ops on buffers.

use super::{Site, Verifier, all_indices};
use crate::ir::op::{Ruling, ensure};
use crate::ir::{Container, MemorySpace, OpKind, Place, ScalarType, Type, byte_offset, byte_range};

fn is_memref(ty: &Type) -> bool {
    ty.memory_space().is_some()
}

/// Checks that `index` picks an element of `memref`.
fn addresses(memref: &Type, index: &[Type]) -> Ruling<()> {
    ensure(is_memref(memref) && memref.is_ranked(), || format!("it takes a ranked memref, not {memref}"))?;
    ensure(index.len() == memref.rank() && all_indices(index), || {
        format!("it takes one index for each axis of {memref}")
    })
}

fn vector_access(vector: &Type, memref: &Type, index: &[Type], alignment: u32) -> Ruling<()> {
    addresses(memref, index)?;
    ensure(alignment == 0 || alignment.is_power_of_two(), || "its alignment must be a power of two".to_owned())?;
    let fits = vector.container() == Some(&Container::Vector) && vector.rank() == 1 && memref.rank() > 0;
    ensure(fits && vector.element() == memref.element(), || format!("{vector} is not a run of elements of {memref}"))
}

/// Checks a byte range of a buffer, as far as both are known.
fn byte_range_fits(buffer: &Type, offset: Option<u64>, length: Option<u64>) -> Ruling<()> {
    ensure(is_memref(buffer) && buffer.is_ranked() && buffer.layout().is_none(), || {
        format!("it takes row-major memrefs, not {buffer}")
    })?;
    let (Some(offset), Some(length)) = (offset, length) else { return Ok(()) };
    let size = buffer.static_bytes().unwrap_or(i64::MAX as u64);
    ensure(offset.saturating_add(length) <= size, || {
        format!("{} bytes at offset {} are outside {buffer}", length as i64, offset as i64)
    })
}

fn is_pattern(ty: &Type) -> Ruling<()> {
    ensure(matches!(ty, Type::Scalar(scalar) if scalar.storage_bits() >= 8), || {
        format!("it fills with a scalar of 1, 2, 4 or 8 bytes, not {ty}")
    })
}

impl Verifier<'_> {
    pub(super) fn memory(&self, site: &Site<'_>) -> Option<Ruling<()>> {
        let Site { op, operands, results, .. } = *site;
        let constant = |position| self.constant_operand(op, position);
        let writes = |position: usize| site.gives(&[]).and(self.is_writable(self.module[op].operands[position], site));
        Some(match site.kind {
            OpKind::TensorCast | OpKind::MemRefCast => match (operands, results) {
                ([from], [to]) if if *site.kind == OpKind::TensorCast { from.is_tensor() } else { is_memref(from) } => {
                    ensure(from.can_cast_to(to), || format!("{from} and {to} cannot describe the same array"))
                }
                _ => site.wrong_operands("one array of its own kind"),
            },
            OpKind::Alloc | OpKind::Alloca => allocation(site),
            OpKind::Dealloc | OpKind::Shape | OpKind::Length => match (site.kind, operands) {
                (OpKind::Dealloc, [memref]) if is_memref(memref) => site.gives(&[]),
                (OpKind::Shape, [memref]) if is_memref(memref) && memref.is_ranked() => {
                    site.gives(&vec![Type::INDEX; memref.rank()])
                }
                (OpKind::Length, [memref]) if is_memref(memref) => site.gives(&[Type::INDEX]),
                _ => site.wrong_operands("one memref"),
            },
            OpKind::MemRefDim => match operands {
                [memref, axis] if is_memref(memref) && *axis == Type::INDEX => {
                    site.gives(&[Type::INDEX]).and(self.axis_in_range(site))
                }
                _ => site.wrong_operands("a memref and an index"),
            },
            OpKind::Load | OpKind::VectorLoad(_) => match (site.kind, operands, results) {
                (OpKind::Load, [memref, index @ ..], _) => {
                    addresses(memref, index).and(site.gives(&[memref.element().into()]))
                }
                (OpKind::VectorLoad(alignment), [memref, index @ ..], [vector]) => {
                    vector_access(vector, memref, index, *alignment)
                }
                _ => site.wrong_operands("a memref and its index"),
            },
            OpKind::AtomicMax if operands.first() != Some(&ScalarType::I32.into()) => {
                site.wrong_operands("an i32 first")
            }
            OpKind::Store | OpKind::AtomicMax | OpKind::VectorStore(_) => match (site.kind, operands) {
                (OpKind::VectorStore(alignment), [vector, memref, index @ ..]) => {
                    vector_access(vector, memref, index, *alignment).and(writes(1))
                }
                (_, [value, memref, index @ ..]) => addresses(memref, index)
                    .and(ensure(*value == memref.element().into(), || format!("{value} is not an element of {memref}")))
                    .and(writes(1)),
                _ => site.wrong_operands("a value, a memref and its index"),
            },
            OpKind::DmaStart => self.dma_start(site),
            OpKind::DmaWait => match operands {
                [tag, index @ .., count] if *count == Type::INDEX => addresses(tag, index).and(site.gives(&[])),
                _ => site.wrong_operands("a tag, its index and a number of elements"),
            },
            OpKind::BufferConstant => match (operands, results) {
                ([tensor], [buffer]) if tensor.is_tensor() => {
                    let fits = buffer.memory_space() == Some(MemorySpace::Device)
                        && buffer.element() == tensor.element()
                        && buffer.static_bytes().is_some_and(|bytes| Some(bytes) == tensor.static_bytes());
                    ensure(fits, || format!("{buffer} is not a device buffer of the same static size as {tensor}"))
                }
                _ => site.wrong_operands("one tensor"),
            },
            OpKind::ComputeOffset(bytes) | OpKind::ComputeRange(bytes) => self.offset_computation(site, *bytes),
            OpKind::DynamicCopy => match operands {
                [source, from, target, to, length] if [from, to, length] == [&Type::INDEX; 3] => {
                    byte_range_fits(source, constant(1), constant(4))
                        .and(byte_range_fits(target, constant(3), constant(4)))
                        .and(writes(2))
                }
                _ => site.wrong_operands("a source, an offset, a target, an offset and a length"),
            },
            OpKind::BufferAppend => match (operands, results) {
                ([list, more], [longer]) => {
                    let is_like = |ty: &Type| {
                        (ty.memory_space(), ty.element(), ty.layout())
                            == (Some(MemorySpace::Device), list.element(), None)
                    };
                    let fits = [list, more, longer].into_iter().all(|ty| ty.is_ranked() && is_like(ty))
                        && (list.rank() > 0 && list.rank() == longer.rank());
                    ensure(fits, || format!("{list} and {more} cannot make {longer}"))
                }
                _ => site.wrong_operands("two buffers"),
            },
            OpKind::StaticCopy(range) => match operands {
                [source, target] => byte_range_fits(source, Some(range.source_offset), Some(range.length))
                    .and(byte_range_fits(target, Some(range.target_offset), Some(range.length)))
                    .and(writes(1)),
                _ => site.wrong_operands("a source and a target"),
            },
            OpKind::DynamicFill => match operands {
                [buffer, value, range @ ..] if range.len() == 2 && all_indices(range) => {
                    is_pattern(value).and(byte_range_fits(buffer, constant(2), constant(3))).and(writes(0))
                }
                _ => site.wrong_operands("a buffer, a scalar, an offset and a length"),
            },
            OpKind::StaticFill(fill) => match operands {
                [buffer] => is_pattern(&fill.ty.into())
                    .and(byte_range_fits(buffer, Some(fill.offset), Some(fill.length)))
                    .and(writes(0)),
                _ => site.wrong_operands("one buffer"),
            },
            _ => return None,
        })
    }

    /// For `tensor.dim` and `memref.dim`.
    pub(super) fn axis_in_range(&self, site: &Site<'_>) -> Ruling<()> {
        let ty = &site.operands[0];
        let rank = if ty.is_ranked() { ty.rank() as u64 } else { i64::MAX as u64 };
        match self.constant_operand(site.op, 1) {
            Some(axis) if axis >= rank => Err(format!("{ty} has no axis {}", axis as i64)),
            _ => ensure(rank > 0, || format!("{ty} has no axes")),
        }
    }

    fn dma_start(&self, site: &Site<'_>) -> Ruling<()> {
        let module = self.module;
        let dma = module
            .dma(site.op)
            .ok_or("it takes one index for each axis of each memref, and both stride operands or neither")?;
        let check = |place: Place<'_>| addresses(module.ty(place.memref), &module.types(place.index));
        [dma.source, dma.target, dma.tag].into_iter().try_for_each(check)?;
        let mut counts = dma.stride.into_iter().flatten().chain([dma.count]);
        ensure(counts.all(|count| *module.ty(count) == Type::INDEX), || "its counts must be of type index".to_owned())?;
        let (source, target) = (module.ty(dma.source.memref), module.ty(dma.target.memref));
        ensure(source.element() == target.element(), || format!("{source} and {target} differ in element type"))?;
        ensure(source.memory_space() != target.memory_space(), || {
            "it copies between different memory spaces; within one, use seq.dynamic_copy".to_owned()
        })?;
        site.gives(&[]).and(self.is_writable(dma.target.memref, site))
    }

    fn offset_computation(&self, site: &Site<'_>, element_bytes: u32) -> Ruling<()> {
        let is_range = matches!(site.kind, OpKind::ComputeRange(_));
        let (lists, wanted) = if is_range { (3, "a shape, an index and lengths") } else { (2, "a shape and an index") };
        if !site.operands.len().is_multiple_of(lists) || !all_indices(site.operands) {
            return site.wrong_operands(&format!("{wanted} of one rank"));
        }
        ensure(element_bytes > 0, || "an element takes at least one byte".to_owned())?;
        site.gives(&vec![Type::INDEX; lists - 1])?;
        let constants = (0..site.operands.len()).map(|position| self.constant_operand(site.op, position));
        match constants.collect::<Option<Vec<_>>>() {
            Some(constants) if is_range => byte_range(element_bytes, &constants).map(drop),
            Some(constants) => byte_offset(element_bytes, &constants).map(drop),
            None => Ok(()),
        }
    }
}

fn allocation(site: &Site<'_>) -> Ruling<()> {
    let [memref] = site.results else { return Err("it gives one memref".to_owned()) };
    ensure(is_memref(memref) && memref.is_ranked(), || format!("it gives a ranked memref, not {memref}"))?;
    let is_shared = memref.memory_space() == Some(MemorySpace::Workgroup);
    match site.kind {
        OpKind::Alloca => ensure(is_shared && memref.static_shape().is_some() && memref.layout().is_none(), || {
            format!("it gives row-major workgroup memory (space 3) of a static size, not {memref}")
        }),
        _ => ensure(!is_shared, || "workgroup memory comes from memref.alloca, in a kernel".to_owned()),
    }?;
    let sizes = memref.shape().iter().filter(|size| size.as_constant().is_none()).count();
    let symbols = memref.layout().map_or(0, |layout| layout.symbols());
    ensure(site.operands.len() == sizes + symbols && all_indices(site.operands), || {
        format!(
            "{memref} needs an index for each of {sizes} dynamic sizes and {symbols} layout symbols, not {:?}",
            site.operands
        )
    })
}
