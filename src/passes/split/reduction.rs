//! Reduces the parts of a long row, and then their results.

use super::{are_few, copy_body, longest_sum};
use crate::ir::expr::{InRange, delinearize, element_count};
use crate::ir::{Builder, Elements, Expr, Module, Op, OpKind, Reduction, Values, View};
use crate::{Result, Target};

/// The length of one part of a split reduction.
const REDUCTION_PART: i64 = 4096;

pub(super) fn split_reduction(module: &mut Module, op: Op, reduction: &Reduction, target: &Target) -> Result<Vec<Op>> {
    let shape = module.ty(module[op].operands[0]).shape().to_vec();
    let row_shape = module.ty(module[op].results[0]).shape().to_vec();
    let reduced: Vec<Expr> = reduction.axes.iter().map(|&axis| shape[axis].clone()).collect();
    let (length, part) = (element_count(&reduced), REDUCTION_PART.min(longest_sum(target)));
    let has_few_rows = are_few(&element_count(&row_shape), target);
    let should_split = match length.as_constant() {
        Some(length) => length > longest_sum(target) || (has_few_rows && length > 4 * REDUCTION_PART),
        // A product of unknown sizes, such as the pixels of an image, is likely to be long.
        None if length.terms().iter().any(|term| term.factors.len() > 1) => has_few_rows,
        // One that data decides cannot be pinned if it turns out to pass the loop budget.
        None => has_few_rows && target.loop_budget.is_some() && length.is_late(),
    };
    if !should_split {
        return Ok(Vec::new());
    }

    // Two new last axes: the part, and the place in it.
    let rank = shape.len();
    let mut within = None;
    let parts = View::new([&row_shape[..], &[length.ceil_div(part), part.into()]].concat(), |index| {
        let position = &index[rank] * part + &index[rank + 1];
        let mut source = index[..rank].to_vec();
        reduction.axes.iter().zip(delinearize(&position, &reduced)).for_each(|(&axis, digit)| source[axis] = digit);
        within = Some(InRange { value: position, extent: length.clone() });
        source
    });
    let parts = parts.only_where(within);
    let mut b = Builder::before(module, op);
    let mut values = Values::new();
    for (operand, &identity) in b.module[op].operands.clone().into_iter().zip(&reduction.identities) {
        let fill = b.elements(Elements::splat(b.ty(operand).element(), [], identity));
        values.push(b.filled_view(operand, parts.clone(), fill)?);
    }
    let mut level = op;
    for axis in [rank + 1, rank] {
        let kind = OpKind::Reduce(Reduction { axes: vec![axis], identities: reduction.identities.clone() });
        level = b.push_checked(kind, &values, None)?;
        copy_body(b.module, op, level);
        values = b.module[level].results.clone();
    }
    let results = values.iter().map(|&value| b.reshape(value, row_shape.clone())).collect::<Result<Values>>()?;
    module.replace_op(op, &results);
    Ok(length.as_constant().map(|_| level).into_iter().collect())
}
