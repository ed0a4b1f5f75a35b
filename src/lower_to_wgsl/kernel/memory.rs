//! Loads and stores of flat memory, as vectors wherever the offsets provably line up.

use rustc_hash::FxHashMap;

use super::{Index, Kernel};
use crate::ir::expr::{Atom, element_count, linearize};
use crate::ir::{Expr, MemorySpace, OpKind, ScalarType, Type, Value, View};

/// How a kernel gets at a value of the region that it does not compute.
#[derive(Clone)]
pub(in crate::lower_to_wgsl) enum Source {
    /// A tensor in a binding, whose elements are in row-major order of `shape`.
    Buffer { binding: Value, shape: Vec<Expr>, layout: Option<View> },
    /// A scalar parameter.
    Parameter(Value),
}

/// Offsets that one op can move: `width` consecutive elements from `start`, with where each is in the caller's list.
struct Run {
    start: Expr,
    members: Vec<usize>,
}

impl Kernel<'_> {
    /// New workgroup memory.
    pub fn shared(&mut self, length: i64, element: ScalarType) -> Value {
        let ty = Type::memref(&[length.into()], element, MemorySpace::Workgroup);
        self.builder(0).push_value(OpKind::Alloca, &[], ty)
    }

    /// The row-major offsets of `indices` in `shape`. An index that may be outside is clamped, so this is what keeps
    /// the loads of ragged tiles and of padding in bounds.
    pub(super) fn offsets(&mut self, indices: &[Index], shape: &[Expr]) -> Vec<Expr> {
        let mut clamped: FxHashMap<(&Expr, &Expr), Expr> = FxHashMap::default();
        let mut offsets = Vec::with_capacity(indices.len());
        for index in indices {
            // Digits that are cut from one position may cancel, but not once they have been clamped.
            let flat = linearize(index, shape);
            if divisions(&flat) < index.iter().map(divisions).sum() {
                let is_inside = index.iter().zip(shape).all(|(digit, size)| digit.is_in_range(size));
                offsets.push(if is_inside { flat } else { self.clamp(&flat, &element_count(shape)) });
                continue;
            }
            let digits = index
                .iter()
                .zip(shape)
                .map(|key| clamped.entry(key).or_insert_with(|| self.clamp(key.0, key.1)).clone());
            offsets.push(linearize(&digits.collect::<Vec<_>>(), shape));
        }
        offsets
    }

    /// The elements of `memory` at `offsets`.
    pub fn read(&mut self, memory: Value, offsets: &[Expr]) -> Vec<Value> {
        let ty = self.module.ty(memory).clone();
        let element = ty.element();
        let mut values: FxHashMap<&Expr, Value> = FxHashMap::default();
        for run in runs(offsets, element) {
            let (operands, width) = ([memory, self.index(&run.start)], run.members.len() as u32);
            let (kind, result) = match width {
                1 => (OpKind::Load, element.into()),
                _ => (OpKind::VectorLoad(width * element.storage_bits() / 8), Type::vector(width, element)),
            };
            // A kernel never writes the bindings that it reads, so their loads can be shared.
            let loaded = if ty.memory_space() == Some(MemorySpace::Workgroup) {
                let op = self.push(kind, &operands, [result]);
                self.module[op].results[0]
            } else {
                self.compute_at(self.innermost(), kind, &operands, result)
            };
            for (lane, member) in (0..).zip(run.members) {
                let value = if width == 1 {
                    loaded
                } else {
                    self.compute(OpKind::VectorExtract(lane), &[loaded], element.into())
                };
                values.insert(&offsets[member], value);
            }
        }
        offsets.iter().map(|offset| values[offset]).collect()
    }

    /// Stores `values` in `memory` at `offsets`.
    pub fn write(&mut self, memory: Value, offsets: &[Expr], values: &[Value]) {
        let element = self.module.ty(memory).element();
        for run in runs(offsets, element) {
            let (start, width) = (self.index(&run.start), run.members.len() as u32);
            let values: Vec<Value> = run.members.iter().map(|&member| values[member]).collect();
            if let [value] = values[..] {
                self.push(OpKind::Store, &[value, memory, start], []);
            } else {
                let vector = self.compute(OpKind::VectorFromElements, &values, Type::vector(width, element));
                self.push(OpKind::VectorStore(width * element.storage_bits() / 8), &[vector, memory, start], []);
            }
        }
    }
}

/// How many divisions and the like a kernel needs for `index`.
fn divisions(index: &Expr) -> usize {
    let mut count = 0;
    index
        .for_each_atom(&mut |atom| count += usize::from(matches!(atom, Atom::Binary(binary) if binary.lhs.has_vars())));
    count
}

/// Cuts the distinct offsets into the widest aligned runs, in order of first appearance.
fn runs(offsets: &[Expr], element: ScalarType) -> Vec<Run> {
    let mut unclaimed: FxHashMap<&Expr, usize> =
        offsets.iter().enumerate().rev().map(|(position, offset)| (offset, position)).collect();
    let bits = i64::from(element.storage_bits());
    let widths = [32, 16, 8, 4, 2].into_iter().filter(|width| bits <= 32 && (8..=128).contains(&(width * bits)));
    let mut runs = Vec::new();
    for offset in offsets {
        let Some(&position) = unclaimed.get(offset) else { continue };
        let aligned = widths.clone().filter(|width| offset.terms().iter().all(|term| term.coefficient % width == 0));
        let mut whole_runs = aligned.filter_map(|width| {
            let start = offset - offset.constant_term().rem_euclid(width);
            let members = (0..width).map(|lane| unclaimed.get(&(&start + lane)).copied()).collect::<Option<_>>()?;
            Some(Run { start, members })
        });
        let run = whole_runs.next().unwrap_or_else(|| Run { start: offset.clone(), members: vec![position] });
        run.members.iter().for_each(|&member| _ = unclaimed.remove(&offsets[member]));
        runs.push(run);
    }
    runs
}
