//! Splits an op that is too much for one kernel into two levels of the same op.
//!
//! A long sum with few results would leave most of the device idle, or run past the driver's loop budget, so its parts
//! are summed first. A concat of more tensors than a kernel can bind joins them in groups first.

use crate::ir::expr::{InRange, delinearize, element_count};
use crate::ir::{
    Builder, Contraction, Elements, Expr, Module, Op, OpKind, Position, Reduction, ScalarOp, ScalarType, Value, Values,
    View,
};
use crate::{DeviceClass, Result, Target};

/// The length of one part of a split reduction.
const REDUCTION_PART: i64 = 4096;

/// The longest sum that one invocation may be left with. A kernel can make several passes over it.
pub(super) fn longest_sum(target: &Target) -> i64 {
    // Past a million terms, the rounding error of a running f32 sum starts to show.
    target.loop_budget.map_or(1 << 20, |budget| i64::from(budget / 8).max(2))
}

/// Returns the new ops that may need splitting in turn.
pub(super) fn split(module: &mut Module, op: Op, target: &Target) -> Result<Vec<Op>> {
    match module[op].kind.clone() {
        OpKind::Reduce(reduction) => split_reduction(module, op, &reduction, target),
        OpKind::Contract(loops) => match super::wide_weights::split_wide_weights(module, op, &loops, target)? {
            parts if parts.is_empty() => split_contraction(module, op, &loops, target),
            parts => Ok(parts),
        },
        OpKind::Scan(scan) => super::long_rows::split_scan(module, op, &scan, target),
        OpKind::Sort => super::long_rows::split_sort(module, op, target),
        OpKind::Concat(axis) => split_concat(module, op, axis, target),
        _ => Ok(Vec::new()),
    }
}

fn split_reduction(module: &mut Module, op: Op, reduction: &Reduction, target: &Target) -> Result<Vec<Op>> {
    let shape = module.ty(module[op].operands[0]).shape().to_vec();
    let row_shape = module.ty(module[op].results[0]).shape().to_vec();
    let reduced: Vec<Expr> = reduction.axes.iter().map(|&axis| shape[axis].clone()).collect();
    let (length, part) = (element_count(&reduced), REDUCTION_PART.min(longest_sum(target)));
    let busy_rows = if target.class == DeviceClass::Hardware { 256 } else { 32 };
    let has_few_rows = element_count(&row_shape).is_at_most(busy_rows);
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

/// `tensor` with an axis cut into parts, which get an axis before it. The last part is padded with the bits `fill`.
pub(super) fn in_parts(
    b: &mut Builder<'_>,
    tensor: Value,
    axis: usize,
    [parts, part]: [&Expr; 2],
    fill: u64,
) -> Result<Value> {
    let source = b.shape(tensor);
    let shape = [&source[..axis], &[parts.clone(), part.clone()], &source[axis + 1..]].concat();
    let view = View::new(shape, |index| {
        [&index[..axis], &[&index[axis] * part + &index[axis + 1]], &index[axis + 2..]].concat()
    });
    let fill = b.elements(Elements::splat(b.ty(tensor).element(), [], fill));
    b.filled_view(tensor, view.padded(&source), fill)
}

pub(super) fn copy_body(module: &mut Module, from: Op, to: Op) {
    let body = module.add_body(to, module.types(&module[module.body(from)].arguments));
    let yielded = module.inline_body(from, &module[body].arguments.clone(), Position::End(body));
    Builder::at_end(module, body).push(OpKind::Yield, &yielded, []);
}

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

fn split_contraction(module: &mut Module, op: Op, loops: &Contraction, target: &Target) -> Result<Vec<Op>> {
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

fn split_concat(module: &mut Module, op: Op, axis: usize, target: &Target) -> Result<Vec<Op>> {
    let bindings = |value: Value| super::fusion::bindings_of(module, value, target);
    let room = super::fusion::binding_budget(target).saturating_sub(bindings(module[op].results[0]));
    let (mut groups, mut used): (Vec<Values>, u64) = (Vec::new(), 0);
    for &operand in &module[op].operands {
        let needed = super::fusion::sources(module, operand, |_| false).into_iter().map(bindings).sum::<u64>().max(1);
        match groups.last_mut() {
            Some(group) if group.len() < 2 || used + needed <= room => {
                group.push(operand);
                used += needed;
            }
            _ => {
                groups.push([operand].into());
                used = needed;
            }
        }
    }
    if groups.len() < 2 {
        return Ok(Vec::new());
    }
    let mut b = Builder::before(module, op);
    let joined = groups.iter().map(|group| b.concat(axis, group)).collect::<Result<Values>>()?;
    module.set_operands(op, &joined);
    Ok(vec![op])
}
