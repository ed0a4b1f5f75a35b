//! How a root's operand lies in memory, which decides what neighbouring invocations should take.

use crate::ir::expr::linearize;
use crate::ir::{Expr, Module, OpKind, Value};
use crate::lower_to_wgsl::kernel::{Index, LARGEST_INDEX};

/// Where a value's element is read from: in the largest tensor that it is computed from, through views.
pub(super) struct Access {
    pub tensor: Value,
    /// The index in that tensor.
    pub index: Index,
    /// The row-major offset of that index.
    pub offset: Expr,
    /// Whether the element is sometimes a fill value.
    pub is_padded: bool,
    /// How many elementwise ops it goes through, and how many other tensors those read.
    pub steps: i64,
    pub companions: i64,
}

impl Access {
    pub fn of(module: &Module, mut value: Value, mut index: Index) -> Self {
        let (mut is_padded, mut steps, mut companions) = (false, 0, 0);
        while let Some(op) = module.producer(value) {
            let operands = &module[op].operands;
            match &module[op].kind {
                OpKind::View(view) => {
                    // Each reshape of a transpose can double an index.
                    let inner = view.source_index(&index);
                    if inner.iter().any(|digit| digit.complexity() > LARGEST_INDEX) {
                        break;
                    }
                    (value, index) = (operands[0], inner);
                    is_padded |= !view.valid.is_empty();
                }
                OpKind::Scalar(_) => {
                    let Some(largest) = operands.iter().copied().rev().max_by_key(|&other| variety(module, other))
                    else {
                        break;
                    };
                    let is_companion = |&&other: &&Value| other != largest && variety(module, other).0 > 0;
                    (steps, companions) = (steps + 1, companions + operands.iter().filter(is_companion).count() as i64);
                    value = largest;
                }
                _ => break,
            }
        }
        Self { tensor: value, offset: linearize(&index, module.ty(value).shape()), index, is_padded, steps, companions }
    }

    /// How far the offset moves with the first step of variable `var`, taking every unknown size as large and odd.
    pub fn stride(&self, var: usize, vars: usize) -> i64 {
        let offset_at = |step| {
            let index: Vec<i64> = (0..vars).map(|other| if other == var { step } else { 0 }).collect();
            self.offset.evaluate(&index, &|_| Some(1023)).unwrap_or(0)
        };
        (offset_at(1) - offset_at(0)).abs()
    }
}

/// The number of axes along which `value` changes, and whether it repeats nothing along those.
fn variety(module: &Module, value: Value) -> (usize, bool) {
    let ty = module.ty(value);
    match module.producer(value).map(|op| (&module[op].kind, &module[op].operands)) {
        Some((OpKind::View(view), operands)) => {
            let axes = (0..ty.rank() as u32).filter(|&axis| view.map.iter().any(|digit| digit.uses_var(axis)));
            (axes.count(), ty.element_count().is_at_most(module.ty(operands[0]).element_count()))
        }
        Some((OpKind::Constant(_), _)) => (0, false),
        _ => (ty.rank(), true),
    }
}
