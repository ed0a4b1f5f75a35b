//! Cuts a product with weights that are larger than a binding, such as a language model's last, into several.
//!
//! A kernel could read them across bindings, but would have to pick one for each load of its innermost loop.

use crate::ir::{Builder, Contraction, Module, Op, Value, Values, View};
use crate::passes::fusion::sources;
use crate::{Result, Target};

/// Parts are multiples of this many columns, which is a whole number of any schedule's blocks.
const COLUMNS: u64 = 256;

/// Replaces the contraction `op` if that applies. Returns the ops that took its place.
pub(super) fn split_wide_weights(module: &mut Module, op: Op, loops: &Contraction, target: &Target) -> Result<Vec<Op>> {
    let operands = module[op].operands.clone();
    let sides = [(0, &loops.lhs, &loops.rhs), (1, &loops.rhs, &loops.lhs)];
    let cut = sides.into_iter().find_map(|(side, own, other)| {
        let ty = module.ty(operands[side]);
        let (shape, bytes) = (ty.static_shape()?, ty.static_bytes().filter(|&bytes| bytes > target.binding_bytes)?);
        let is_column = |&axis: &usize| own[axis] < loops.result_rank && !other.contains(&own[axis]);
        let axis = (0..own.len()).filter(is_column).max_by_key(|&axis| shape[axis])?;
        let columns = target.binding_bytes / bytes.div_ceil(shape[axis] as u64) / COLUMNS * COLUMNS;
        (columns > 0 && is_weight(module, operands[side], bytes)).then_some((
            side,
            axis,
            own[axis],
            shape[axis],
            columns as usize,
        ))
    });
    let Some((side, axis, result_axis, length, columns)) = cut else { return Ok(Vec::new()) };

    let mut b = Builder::before(module, op);
    let mut products = Values::new();
    for first in (0..length).step_by(columns) {
        let mut shape = b.shape(operands[side]);
        shape[axis] = (columns.min(length - first) as i64).into();
        let part =
            View::new(shape, |index| [&index[..axis], &[&index[axis] + first as i64], &index[axis + 1..]].concat());
        let mut operands = operands.clone();
        operands[side] = b.view(operands[side], part)?;
        products.push(b.contract(operands[0], operands[1], loops.clone())?);
    }
    let joined = b.concat(result_axis, &products)?;
    module.replace_op(op, &[joined]);
    Ok([joined].iter().chain(&products).filter_map(|&value| module.producer(value)).collect())
}

/// Whether `value`, of this many bytes, is a constant or a view that does not repeat one.
fn is_weight(module: &Module, value: Value, bytes: u64) -> bool {
    match sources(module, value, |_| false)[..] {
        [source] => module.as_constant(source).is_some() && module.ty(source).static_bytes() >= Some(bytes),
        _ => false,
    }
}
