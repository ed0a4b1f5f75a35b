//! An attention's sizes, and how a kernel reads its operands and stores its result.

use super::running::Running;
use crate::ir::expr::element_count;
use crate::ir::{Expr, Module, Op, ScalarOp, ScalarType, Unweighted, Value};
use crate::lower_to_wgsl::kernel::{Computed, Index, Kernel};
use crate::lower_to_wgsl::region::Region;
use crate::lower_to_wgsl::schedules::shape_name;

#[derive(Clone, Copy)]
pub(super) enum Matrix {
    Queries,
    Keys,
    Values,
}

#[derive(Clone)]
pub(super) struct Problem {
    root: Op,
    unweighted: Unweighted,
    pub batch: Vec<Expr>,
    pub queries: Expr,
    pub keys: Expr,
    pub depth: Expr,
    pub columns: Expr,
}

/// Where a workgroup works.
pub(super) struct Position {
    /// Its index along the batch's axes.
    pub head: Index,
    pub first_query: Expr,
    pub first_column: Expr,
}

impl Position {
    fn index(&self, last: &[Expr; 2]) -> Index {
        [&self.head[..], last].concat()
    }
}

impl Problem {
    pub fn new(module: &Module, root: Op, unweighted: Unweighted) -> Self {
        let [queries, values] = [0, 2].map(|operand| module.ty(module[root].operands[operand]).shape());
        let rank = queries.len();
        let [[queries, depth], [keys, columns]] =
            [queries, values].map(|shape| [shape[rank - 2].clone(), shape[rank - 1].clone()]);
        Self { root, unweighted, batch: values[..rank - 2].to_vec(), queries, keys, depth, columns }
    }

    pub fn name(&self) -> String {
        format!("attention_{}_over_{}", shape_name(self.batch.iter().chain([&self.queries])), shape_name([&self.keys]))
    }

    /// The number of workgroups that each take this many queries and columns, and the position of this one.
    pub fn position(&self, kernel: &mut Kernel<'_>, queries: i64, columns: i64) -> (Expr, Position) {
        let grid = [&self.batch[..], &[self.queries.ceil_div(queries), self.columns.ceil_div(columns)]].concat();
        let (workgroups, mut head) = (element_count(&grid), kernel.workgroup_index(&grid));
        let blocks = head.split_off(self.batch.len());
        (workgroups, Position { head, first_query: &blocks[0] * queries, first_column: &blocks[1] * columns })
    }

    /// Elements of one of the head's matrices, as `f32`. Those past the end of a sum are zero.
    pub fn load(&self, kernel: &mut Kernel<'_>, at: &Position, matrix: Matrix, elements: &[[Expr; 2]]) -> Vec<Value> {
        let indices: Vec<Index> = elements.iter().map(|element| at.index(element)).collect();
        let loaded = kernel.load(kernel.module[self.root].operands[matrix as usize], &indices, &Computed::default());
        let zero = kernel.constant(ScalarType::F32, 0);
        let finish = |(value, [row, column]): (Value, &[Expr; 2])| {
            let is_summed = match matrix {
                Matrix::Queries | Matrix::Keys => kernel.is_in_range(column, &self.depth),
                Matrix::Values => kernel.is_in_range(row, &self.keys),
            };
            let value = kernel.convert(ScalarOp::ExtF, value, ScalarType::F32);
            kernel.scalar(ScalarOp::Select, &[is_summed, value, zero])
        };
        loaded.into_iter().zip(elements).map(finish).collect()
    }

    /// The scores of these pairs of a query and a key, given their products. A key past the last scores minus infinity.
    pub fn scores(
        &self,
        kernel: &mut Kernel<'_>,
        at: &Position,
        pairs: &[[Expr; 2]],
        products: &[Value],
    ) -> Vec<Value> {
        let operands = kernel.module[self.root].operands.clone();
        let indices: Vec<Index> = pairs.iter().map(|pair| at.index(pair)).collect();
        let others: Vec<Vec<Value>> =
            operands[3..].iter().map(|&other| kernel.load(other, &indices, &Computed::default())).collect();
        let hidden = kernel.number(f64::NEG_INFINITY);
        let score = |(pair, [_, key]): (usize, &[Expr; 2])| {
            let product = kernel.convert(ScalarOp::TruncF, products[pair], kernel.module.ty(operands[0]).element());
            let others: Vec<Value> = others.iter().map(|other| other[pair]).collect();
            let (score, is_real) =
                (kernel.combine(self.root, &[product], &others)[0], kernel.is_in_range(key, &self.keys));
            kernel.scalar(ScalarOp::Select, &[is_real, score, hidden])
        };
        pairs.iter().enumerate().map(score).collect()
    }

    /// Finishes and stores a query's result at `columns`. What is past the end is dropped.
    pub fn store(
        &self,
        kernel: &mut Kernel<'_>,
        (region, outputs): (&Region, &[Value]),
        at: &Position,
        (query, columns): (&Expr, &[Expr]),
        running: &Running,
    ) {
        let result = kernel.module[self.root].results[0];
        // A sum of no values at all is zero.
        let has_keys = kernel.is_in_range(&0.into(), &self.keys);
        let [zero, nan] = [0.0, f64::NAN].map(|number| kernel.number(number));
        let unweighted = match self.unweighted {
            Unweighted::NaN => kernel.scalar(ScalarOp::Select, &[has_keys, nan, zero]),
            Unweighted::Zeros => zero,
        };
        let mut guarded = Vec::new();
        for (column, mean) in columns.iter().zip(running.means(kernel, unweighted)) {
            let digits = [(query, &self.queries), (column, &self.columns)];
            let conditions = digits.map(|(digit, size)| kernel.is_in_range(digit, size));
            let point = at.index(&digits.map(|(digit, size)| kernel.clamp(digit, size)));
            guarded.push((kernel.all(conditions), point, mean));
        }
        region.store_where(kernel, outputs, result, &guarded);
    }
}
