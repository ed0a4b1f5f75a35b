//! Splits an op that is too much for one kernel.
//!
//! A long row, where there are few, would leave most of the device idle or run past the driver's loop budget. Workgroups
//! cannot wait for each other, so each does a part, and later kernels join the parts.

mod concat;
mod contraction;
mod reduction;
mod scan;
mod sort;
mod wide_weights;

pub(crate) use sort::longest_sort;

use crate::ir::{Builder, Elements, Expr, Module, Op, OpKind, Position, Value, View};
use crate::{DeviceClass, Result, Target};

/// The longest sum that one invocation may be left with. A kernel can make several passes over it.
pub(super) fn longest_sum(target: &Target) -> i64 {
    // Past a million terms, the rounding error of a running f32 sum starts to show.
    target.loop_budget.map_or(1 << 20, |budget| i64::from(budget / 8).max(2))
}

/// Whether this many rows would leave much of the device idle.
fn are_few(rows: &Expr, target: &Target) -> bool {
    rows.is_at_most(if target.class == DeviceClass::Hardware { 256 } else { 32 })
}

/// Returns the new ops that may need splitting in turn.
pub(super) fn split(module: &mut Module, op: Op, target: &Target) -> Result<Vec<Op>> {
    match module[op].kind.clone() {
        OpKind::Reduce(reduction) => reduction::split_reduction(module, op, &reduction, target),
        OpKind::Contract(loops) => match wide_weights::split_wide_weights(module, op, &loops, target)? {
            parts if parts.is_empty() => contraction::split_contraction(module, op, &loops, target),
            parts => Ok(parts),
        },
        OpKind::Scan(scan) => scan::split_scan(module, op, &scan, target),
        OpKind::Sort => sort::split_sort(module, op, target),
        OpKind::Concat(axis) => concat::split_concat(module, op, axis, target),
        _ => Ok(Vec::new()),
    }
}

/// `tensor` with an axis cut into parts, which get an axis before it. The last part is padded with the bits `fill`.
fn in_parts(b: &mut Builder<'_>, tensor: Value, axis: usize, [parts, part]: [&Expr; 2], fill: u64) -> Result<Value> {
    let source = b.shape(tensor);
    let shape = [&source[..axis], &[parts.clone(), part.clone()], &source[axis + 1..]].concat();
    let view = View::new(shape, |index| {
        [&index[..axis], &[&index[axis] * part + &index[axis + 1]], &index[axis + 2..]].concat()
    });
    let fill = b.elements(Elements::splat(b.ty(tensor).element(), [], fill));
    b.filled_view(tensor, view.padded(&source), fill)
}

/// Undoes [`in_parts`].
fn from_parts(b: &mut Builder<'_>, parts: Value, axis: usize, shape: &[Expr], part: i64) -> Result<Value> {
    let digits = |at: &Expr| [at.floor_div(part), at.modulo(part)];
    b.view(parts, View::new(shape, |index| [&index[..axis], &digits(&index[axis]), &index[axis + 1..]].concat()))
}

/// Gives `to` a copy of the body of `from`.
fn copy_body(module: &mut Module, from: Op, to: Op) {
    let body = module.add_body(to, module.types(&module[module.body(from)].arguments));
    let yielded = module.inline_body(from, &module[body].arguments.clone(), Position::End(body));
    Builder::at_end(module, body).push(OpKind::Yield, &yielded, []);
}
