//! The transform schedule: an invocation loads one small block, and applies the matrix to it axis by axis.
//!
//! The matrix is written out in the kernel, so its zeros cost nothing.

use super::{Launch, Schedule, independent_workgroup_size, shape_name, typical};
use crate::Target;
use crate::ir::expr::element_count;
use crate::ir::{Expr, Op, ScalarType, Transform, Value};
use crate::lower_to_wgsl::kernel::{Computed, Index, Kernel};
use crate::lower_to_wgsl::region::Region;

pub(super) struct Blocks {
    root: Op,
    transform: Transform,
    /// The result's shape, with size 1 along the transformed axes.
    grid: Vec<Expr>,
    workgroup_size: i64,
}

impl Blocks {
    pub fn new(root: Op, transform: &Transform, region: &Region, target: &Target) -> Self {
        let mut grid = region.loops.shape.clone();
        transform.axes.iter().for_each(|&axis| grid[axis] = 1.into());
        let workgroup_size = independent_workgroup_size(target, typical(&element_count(&grid)));
        Self { root, transform: transform.clone(), grid, workgroup_size }
    }

    /// The indices of the block at `corner` that has `side` elements along each transformed axis, in row-major order.
    fn block(&self, corner: &Index, side: usize) -> Vec<Index> {
        self.transform.axes.iter().fold(vec![corner.clone()], |indices, &axis| {
            let moved =
                |index: &Index, step: usize| [&index[..axis], &[(step as i64).into()], &index[axis + 1..]].concat();
            indices.iter().flat_map(|index| (0..side).map(move |step| moved(index, step))).collect()
        })
    }

    /// Applies the matrix along the last axis of `block`, and makes that axis the first.
    fn apply_and_rotate(&self, kernel: &mut Kernel<'_>, element: ScalarType, block: &[Value]) -> Vec<Value> {
        let mut results = Vec::new();
        for (row, line) in
            self.transform.matrix.iter().flat_map(|row| block.chunks(row.len()).map(move |line| (row, line)))
        {
            let mut sum = None;
            for (&entry, &value) in row.iter().zip(line).filter(|&(&entry, _)| element.decode(entry) != 0.0) {
                let factor = kernel.constant(element, entry);
                sum = Some(kernel.multiply_add(value, factor, sum));
            }
            results.push(sum.unwrap_or_else(|| kernel.constant(element, 0)));
        }
        results
    }
}

impl Schedule for Blocks {
    fn name(&self) -> String {
        format!("transform_{}", shape_name(self.grid.iter().filter(|size| **size != 1)))
    }

    fn build(&self, kernel: &mut Kernel<'_>, region: &Region, outputs: &[Value]) -> Launch {
        let (operand, result) = (kernel.module[self.root].operands[0], kernel.module[self.root].results[0]);
        let (count, size) = (element_count(&self.grid), self.workgroup_size);
        kernel.one_each(&count, size, |kernel, invocation| {
            let corner = kernel.named_index(&invocation, &self.grid);
            let (element, matrix) = (kernel.module.ty(result).element(), &self.transform.matrix);
            let mut block = kernel.load(operand, &self.block(&corner, matrix[0].len()), &Computed::default());
            for _ in &self.transform.axes {
                block = self.apply_and_rotate(kernel, element, &block);
            }
            let computed = [(result, block)].into_iter().collect();
            region.store(kernel, outputs, &self.block(&corner, matrix.len()), &computed, |_| true);
        });
        Launch { workload: count, tile: size, workgroup_size: size }
    }
}
