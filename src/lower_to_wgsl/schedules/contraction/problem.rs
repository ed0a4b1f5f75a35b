//! A contraction's loops, sorted by what they index.

use crate::ir::expr::{Atom, delinearize, element_count, identity_index};
use crate::ir::{Definition, Expr, Module, Op, OpKind, ScalarOp, ScalarType, Value};
use crate::lower_to_wgsl::kernel::{Computed, Index, Kernel};
use crate::lower_to_wgsl::packing::{Blocking, steps_together};
use crate::lower_to_wgsl::region::Region;
use crate::lower_to_wgsl::schedules::access::Access;
use crate::lower_to_wgsl::schedules::{shape_name, typical};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Lhs,
    Rhs,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Lhs, Self::Rhs];

    pub fn other(self) -> Self {
        if self == Self::Lhs { Self::Rhs } else { Self::Lhs }
    }
}

#[derive(Clone)]
pub(super) struct Operand {
    pub value: Value,
    /// The loop that indexes each of its axes.
    pub loops: Vec<usize>,
    /// For each axis of the tensor behind its views, the loops that move along it and how fast.
    pub digits: Vec<Vec<(usize, i64)>>,
    /// How far in memory a step of each loop moves.
    pub strides: Vec<i64>,
    pub is_padded: bool,
    /// Whether it is a constant, and so will be laid out as the schedule asks.
    pub is_packed: bool,
    /// How many steps of the sum are neighbours, if it is packed.
    pub steps_together: i64,
    /// The width of its elements in memory.
    pub bits: i64,
    /// The elementwise ops that decode each element, and the other tensors, such as scales, that those read.
    pub decoding: i64,
    pub companions: i64,
    offset: Expr,
    /// About how many elements the tensor behind it has.
    elements: i64,
}

/// Loops that a schedule runs as one.
#[derive(Clone, Debug)]
pub(super) struct Axis {
    pub loops: Vec<usize>,
    pub shape: Vec<Expr>,
    pub extent: Expr,
    /// What the extent is taken to be when choosing tiles.
    pub typical: i64,
}

impl Axis {
    /// Sets this axis's loops in `point`. Past the extent, they are whatever loads handle best.
    pub fn set(&self, kernel: &mut Kernel<'_>, point: &mut Index, position: &Expr) {
        // Loads clamp a lone loop themselves, later, when neighbouring windows have been seen to overlap.
        let position = if self.loops.len() > 1 { kernel.clamp(position, &self.extent) } else { position.clone() };
        self.loops.iter().zip(delinearize(&position, &self.shape)).for_each(|(&index, digit)| point[index] = digit);
    }
}

#[derive(Clone)]
pub(super) struct Problem {
    pub result: Value,
    /// The type of the sums. Narrow floats are widened, so that workgroup memory does not round them.
    pub element: ScalarType,
    pub extents: Vec<Expr>,
    /// Whether the sums are long enough that the products of one iteration should be added to each other first, so that
    /// the large running sum is rounded less often.
    pub is_deep: bool,
    typical: Vec<i64>,
    result_rank: usize,
    operands: [Operand; 2],
}

impl Problem {
    pub fn new(module: &Module, root: Op, is_constant: &[bool]) -> Self {
        let data = &module[root];
        let (loops, result_rank) = match &data.kind {
            OpKind::Contract(loops) => ([loops.lhs.clone(), loops.rhs.clone()], loops.result_rank),
            _ => Default::default(),
        };
        let mut extents = vec![Expr::from(1); loops.iter().flatten().map(|index| index + 1).max().unwrap_or(0)];
        for (indices, &operand) in loops.iter().zip(&data.operands) {
            indices.iter().zip(module.ty(operand).shape()).for_each(|(&index, size)| extents[index] = size.clone());
        }
        let vars = identity_index(&extents);
        let operands = [0, 1].map(|side| {
            let (value, loops) = (data.operands[side], loops[side].clone());
            let access = Access::of(module, value, loops.iter().map(|&index| vars[index].clone()).collect());
            let speeds = |digit: &Expr| {
                let factor = |index: usize| digit.factor_out(vars[index].as_atom()?).0.as_constant();
                let used = (0..vars.len()).filter(|&index| digit.uses_var(index as u32));
                used.map(|index| (index, factor(index).unwrap_or(0).abs().max(1))).collect()
            };
            let strides = (0..vars.len()).map(|index| access.stride(index, vars.len())).collect();
            let elements = typical(&module.ty(access.tensor).element_count());
            let is_packed = match module.definition(access.tensor) {
                Definition::Argument(_, argument) => is_constant[argument as usize],
                Definition::Result(..) => false,
            };
            let stored = module.ty(access.tensor).element();
            let summed: Vec<Expr> = extents[result_rank..].iter().filter(|extent| **extent != 1).cloned().collect();
            Operand {
                value,
                loops,
                digits: access.index.iter().map(speeds).collect(),
                strides,
                is_padded: access.is_padded,
                is_packed,
                steps_together: if is_packed { steps_together(stored, &summed) } else { 1 },
                bits: stored.storage_bits().into(),
                decoding: access.steps,
                companions: access.companions,
                offset: access.offset,
                elements,
            }
        });
        let mut typical: Vec<i64> = extents.iter().map(typical).collect();
        // An unknown first axis of three or more is a batch, and most batches are of one.
        if result_rank > 2
            && extents[0].as_constant().is_none()
            && extents[1..result_rank - 1].iter().any(|size| *size != 1)
        {
            typical[0] = 1;
        }
        let element = module.ty(data.results[0]).element();
        let element = if element.is_narrow_float() { ScalarType::F32 } else { element };
        let is_deep = !element_count(&extents[result_rank..]).is_at_most(512);
        Self { result: data.results[0], element, is_deep, extents, typical, result_rank, operands }
    }

    pub fn operand(&self, side: Side) -> &Operand {
        &self.operands[side as usize]
    }

    /// The loops of the result that have more than one step.
    pub fn parallel(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.result_rank).filter(|&index| self.extents[index] != 1)
    }

    /// The summed loops that have other than one step.
    pub fn summed(&self) -> Vec<usize> {
        (self.result_rank..self.extents.len()).filter(|&index| self.extents[index] != 1).collect()
    }

    pub fn reads(&self, side: Side, index: usize) -> bool {
        self.operand(side).loops.contains(&index)
    }

    pub fn axis(&self, loops: Vec<usize>) -> Axis {
        let shape: Vec<Expr> = loops.iter().map(|&index| self.extents[index].clone()).collect();
        Axis { extent: element_count(&shape), shape, typical: self.typical_count(&loops), loops }
    }

    /// What the number of points in these loops is taken to be.
    pub fn typical_count(&self, loops: &[usize]) -> i64 {
        loops.iter().fold(1, |product, &index| (product * self.typical[index]).min(1 << 31))
    }

    /// How many steps of the sum it takes to use up a word of either operand.
    pub fn steps_together(&self) -> i64 {
        self.operands[0].steps_together.max(self.operands[1].steps_together)
    }

    /// The operand that takes more memory.
    pub fn larger_side(&self) -> Side {
        if self.operand(Side::Lhs).elements >= self.operand(Side::Rhs).elements { Side::Lhs } else { Side::Rhs }
    }

    /// The result's loops that only this operand has: the rows or the columns of a matrix product.
    pub fn own_axis(&self, side: Side) -> Axis {
        self.axis(self.parallel().filter(|&index| !self.reads(side.other(), index)).collect())
    }

    /// The result's loops that both operands have.
    pub fn batch_axis(&self) -> Axis {
        self.axis(self.parallel().filter(|&index| Side::BOTH.iter().all(|&side| self.reads(side, index))).collect())
    }

    /// Whether this loop slides a window: its steps read some of the same elements, at different steps of the sum.
    pub fn slides(&self, index: usize) -> bool {
        self.operands.iter().flat_map(|operand| &operand.digits).any(|digit| {
            let taps = digit.iter().filter(|&&(other, _)| other >= self.result_rank);
            let reach = taps.map(|&(tap, speed)| (self.typical[tap] - 1).saturating_mul(speed)).max().unwrap_or(0);
            digit.iter().any(|&(other, speed)| other == index && speed <= reach)
        })
    }

    /// Whether this summed loop goes over the taps of a window.
    pub fn is_tap(&self, index: usize) -> bool {
        let is_window = |digit: &&Vec<(usize, i64)>| digit.iter().any(|&(other, _)| other < self.result_rank);
        let mut digits = self.operands.iter().flat_map(|operand| &operand.digits).filter(is_window);
        digits
            .any(|digit| digit.iter().any(|&(other, _)| other == index && self.parallel().any(|any| self.slides(any))))
    }

    /// Whether every `run` steps along `axis` read consecutive elements of an operand, from a multiple of that many.
    pub fn has_aligned_runs(&self, side: Side, axis: &Axis, run: i64) -> bool {
        let first = Expr::var(self.extents.len() as u32, axis.extent.ceil_div(run)) * run;
        let offset = |within: i64| {
            let mut point = identity_index(&self.extents);
            axis.loops
                .iter()
                .zip(delinearize(&(&first + within), &axis.shape))
                .for_each(|(&at, digit)| point[at] = digit);
            self.operand(side).offset.at(&point)
        };
        offset(0).modulo(run) == 0 && offset(run - 1) - offset(0) == run - 1
    }

    /// The result's loops, with neighbours merged wherever that makes no operand's address harder to compute.
    pub fn merged_axes(&self) -> Vec<Axis> {
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for index in self.parallel() {
            match groups.last_mut() {
                Some(group) if self.can_merge(group[group.len() - 1], index) => group.push(index),
                _ => groups.push(vec![index]),
            }
        }
        groups.into_iter().map(|loops| self.axis(loops)).collect()
    }

    fn can_merge(&self, outer: usize, inner: usize) -> bool {
        let stride = |operand: &Operand, index: usize| {
            let var = Expr::var(index as u32, &self.extents[index]);
            let (stride, rest) = operand.offset.factor_out(var.as_atom()?);
            (!rest.any_atom(|atom| matches!(atom, Atom::Var(var) if var.id as usize == index))).then_some(stride)
        };
        let is_continuous = |operand: &Operand| {
            let strides = stride(operand, outer).zip(stride(operand, inner));
            operand.loops.contains(&outer) == operand.loops.contains(&inner)
                && strides.is_some_and(|(outer, step)| outer == step * &self.extents[inner])
        };
        !self.slides(outer) && !self.slides(inner) && self.operands.iter().all(is_continuous)
    }

    /// If the number of rows is unknown and could well be one: that number, and the problem with it taken as one.
    pub fn with_one_row(&self) -> Option<(Expr, Self)> {
        let is_unknown = |axis: &Axis| {
            !axis.loops.is_empty()
                && axis.loops.iter().all(|&index| self.extents[index].as_constant().is_none() && !self.slides(index))
        };
        let rows = Side::BOTH.into_iter().map(|side| self.own_axis(side)).find(is_unknown)?;
        let mut problem = self.clone();
        rows.loops.iter().for_each(|&index| problem.typical[index] = 1);
        Some((rows.extent, problem))
    }

    /// The point at which every loop is zero.
    pub fn origin(&self) -> Index {
        vec![Expr::default(); self.extents.len()]
    }

    /// One operand's elements at these points of the loops.
    pub fn load(&self, kernel: &mut Kernel<'_>, side: Side, points: &[Index]) -> Vec<Value> {
        let operand = self.operand(side);
        let indices: Vec<Index> =
            points.iter().map(|point| operand.loops.iter().map(|&index| point[index].clone()).collect()).collect();
        let values = kernel.load(operand.value, &indices, &Computed::default());
        values.into_iter().map(|value| kernel.convert(ScalarOp::ExtF, value, self.element)).collect()
    }

    /// Finishes and stores `sums`, each of which is at some position along `axes`. Those past the end are dropped.
    pub fn store(
        &self,
        kernel: &mut Kernel<'_>,
        region: &Region,
        outputs: &[Value],
        axes: &[&Axis],
        sums: &[(Vec<Expr>, Value)],
    ) {
        let mut guarded = Vec::new();
        for (positions, sum) in sums {
            let (mut point, mut conditions) = (self.origin(), Vec::new());
            for (axis, position) in axes.iter().zip(positions) {
                conditions.push(kernel.is_in_range(position, &axis.extent));
                let position = kernel.clamp(position, &axis.extent);
                axis.set(kernel, &mut point, &position);
            }
            guarded.push((kernel.all(conditions), point, *sum));
        }
        region.store_where(kernel, outputs, self.result, &guarded);
    }

    /// The order of an operand that is read `block` elements along `axis` at a time, for each step of the sum.
    pub fn blocking(&self, side: Side, axis: &[usize], block: i64) -> Blocking {
        let loops = &self.operand(side).loops;
        let axes_of = |indices: &[usize]| {
            indices.iter().filter_map(|index| loops.iter().position(|other| other == index)).collect()
        };
        Blocking { blocked: axes_of(axis), block, inner: axes_of(&self.summed()) }
    }

    pub fn name(&self) -> String {
        let kind = if self.parallel().any(|index| self.slides(index)) { "conv" } else { "matmul" };
        let sizes = |loops: Vec<usize>| shape_name(loops.iter().map(|&index| &self.extents[index]));
        format!("{kind}_{}_over_{}", sizes(self.parallel().collect()), sizes(self.summed()))
    }
}
