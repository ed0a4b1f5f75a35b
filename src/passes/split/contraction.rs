//! Cuts a contraction's long sum into parts, and adds up their results.

use super::{in_parts, longest_sum};
use crate::ir::expr::element_count;
use crate::ir::{Builder, Contraction, Module, Op, ScalarOp, ScalarType, Value};
use crate::{DeviceClass, Result, Target};

/// Into how many parts to cut a sum of `depth` products for each of `results` results.
fn contraction_parts(results: Option<i64>, depth: i64, is_matrix_product: bool, target: &Target) -> i64 {
    // How many results keep the device busy, and the least depth that repays a second kernel.
    let (busy, least_depth) = match (target.class, is_matrix_product) {
        (DeviceClass::Hardware, true) => (1 << 17, 512),
        (DeviceClass::Hardware, false) => (1 << 10, 4096),
        (DeviceClass::Software, _) => (1 << 6, 4096),
    };
    let for_speed = results.map_or(1, |results| (busy / results.max(1)).min(depth / least_depth));
    for_speed.max((depth - 1) / longest_sum(target) + 1)
}

pub(super) fn split_contraction(module: &mut Module, op: Op, loops: &Contraction, target: &Target) -> Result<Vec<Op>> {
    let (lhs, rhs, result) = (module[op].operands[0], module[op].operands[1], module.ty(module[op].results[0]).clone());
    let Some(extents) = loops.extents(module.ty(lhs).shape(), module.ty(rhs).shape()) else { return Ok(Vec::new()) };
    let summed = loops.result_rank..extents.len();
    let longest = summed.clone().filter_map(|index| Some((extents[index].as_constant()?, index))).max();
    let (Some(depth), Some((extent, cut))) = (element_count(&extents[summed]).as_constant(), longest) else {
        return Ok(Vec::new());
    };
    let is_wide = |other: &[usize]| {
        let own: Vec<_> =
            (0..loops.result_rank).filter(|index| !other.contains(index)).map(|index| extents[index].clone()).collect();
        !element_count(&own).is_at_most(7)
    };
    let is_matrix_product = is_wide(&loops.lhs) && is_wide(&loops.rhs);
    let parts = contraction_parts(result.element_count().as_constant(), depth, is_matrix_product, target).min(extent);
    if parts < 2 {
        return Ok(Vec::new());
    }
    // Parts that divide the loop need no padding, and those of whole slabs waste no steps.
    let dividing = |unit: i64| (parts..(parts * 2).min(extent)).find(|parts| extent % (parts * unit) == 0);
    let parts = dividing(8).or_else(|| dividing(1)).unwrap_or(parts);
    let part = (extent - 1) / parts + 1;

    // The part is a new first loop. Partial sums are not rounded to a narrow float.
    let is_narrow = result.element().is_narrow_float();
    let mut b = Builder::before(module, op);
    let mut cut_up = |operand: Value, indices: &[usize]| -> Result<(Value, Vec<usize>)> {
        let (mut value, mut moved) = (operand, indices.iter().map(|index| index + 1).collect::<Vec<_>>());
        if let Some(axis) = indices.iter().position(|&index| index == cut) {
            value = in_parts(&mut b, operand, axis, [&parts.into(), &part.into()], 0)?;
            moved.insert(axis, 0);
        }
        Ok((if is_narrow { b.cast(ScalarOp::ExtF, value, ScalarType::F32)? } else { value }, moved))
    };
    let ((lhs, lhs_loops), (rhs, rhs_loops)) = (cut_up(lhs, &loops.lhs)?, cut_up(rhs, &loops.rhs)?);
    let partial =
        b.contract(lhs, rhs, Contraction { lhs: lhs_loops, rhs: rhs_loops, result_rank: loops.result_rank + 1 })?;
    let add = if result.element().is_float() { ScalarOp::AddF } else { ScalarOp::AddI };
    let sum = b.reduce_with(partial, vec![0], add, 0)?;
    let mut whole = b.reshape(sum, result.shape())?;
    if is_narrow {
        whole = b.cast(ScalarOp::TruncF, whole, result.element())?;
    }
    module.replace_op(op, &[whole]);
    let still_too_long = (depth / extent * part > longest_sum(target)).then_some(partial);
    Ok(still_too_long.into_iter().chain([sum]).filter_map(|value| module.producer(value)).collect())
}
