//! Stores the operands of contractions as `f16`, when the user allows it. Sums and all other ops stay `f32`.
//!
//! An operand keeps its type if `f16` could spoil more than its last digits: weights that are out of its range, and
//! activations that a huge constant such as an attention mask has gone into.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::eval::{Datum, Evaluator};
use crate::ir::{Builder, Constant, Elements, Module, Op, OpData, OpKind, ScalarOp, ScalarType, Value, View};
use crate::{DeviceClass, Result, Target};

/// The largest `f16`.
const LARGEST: f32 = 65_504.0;
/// If every weight is smaller than this, many would be subnormal, and lose most of their digits.
const SMALLEST_SCALE: f32 = 1.0 / 256.0;

/// Narrows the operands of the contractions among `ops`, the host's ops in order.
pub(super) fn narrow_operands(module: &mut Module, ops: &[Op], target: &Target) -> Result<()> {
    let huge = huge_values(module, ops);
    let has_half_matrices = target.matrices.iter().any(|shape| shape.is_half);
    let mut weights: FxHashMap<Value, Option<Value>> = FxHashMap::default();
    for &op in ops {
        if !matches!(module[op].kind, OpKind::Contract(_))
            || module.ty(module[op].results[0]).element() != ScalarType::F32
        {
            continue;
        }
        let mut operands = module[op].operands.clone();
        let sources = [0, 1].map(|side| behind_views(module, operands[side]));
        let kinds = sources.map(|source| module.producer(source).map(|op| module[op].kind.clone()));
        // Winograd's transforms would magnify the error.
        if kinds.iter().any(|kind| matches!(kind, Some(OpKind::Transform(_)))) {
            continue;
        }
        for ((operand, source), kind) in operands.iter_mut().zip(sources).zip(kinds) {
            let narrow = match kind {
                _ if huge.contains(operand) => None,
                Some(OpKind::Scalar(ScalarOp::ExtF)) => None,
                Some(OpKind::Constant(_) | OpKind::Precompute) => match weights.get(&source) {
                    Some(&known) => known,
                    None => *weights.entry(source).or_insert(narrow_weights(module, source)?),
                },
                _ if target.class == DeviceClass::Hardware
                    && !is_unpacked_weight(module, source)
                    && (has_half_matrices || saves_traffic(module, source)) =>
                {
                    Some(Builder::before(module, op).cast(ScalarOp::TruncF, source, ScalarType::F16)?)
                }
                _ => None,
            };
            if let Some(narrow) = narrow {
                *operand = viewed_alike(&mut Builder::before(module, op), *operand, narrow)?;
            }
        }
        module.set_operands(op, &operands);
    }
    Ok(())
}

fn behind_views(module: &Module, mut value: Value) -> Value {
    while let Some(op) = module.producer(value).filter(|&op| matches!(module[op].kind, OpKind::View(_))) {
        value = module[op].operands[0];
    }
    value
}

/// Whether `value` is computed from constants alone, as quantised weights are. Those are small as they are.
fn is_unpacked_weight(module: &Module, value: Value) -> bool {
    let (mut pending, mut seen) = (vec![value], FxHashSet::default());
    while let Some(value) = pending.pop() {
        match module.producer(value).map(|op| &module[op]) {
            Some(op) if matches!(op.kind, OpKind::Constant(_) | OpKind::Precompute) => {}
            Some(op) if matches!(op.kind, OpKind::Scalar(_) | OpKind::View(_)) => {
                pending.extend(op.operands.iter().filter(|&&operand| seen.insert(operand)))
            }
            _ => return false,
        }
    }
    true
}

/// Whether the `f32` tensor would no longer be stored, and pairs of neighbours can be stored as whole words.
fn saves_traffic(module: &Module, value: Value) -> bool {
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        for user in module.uses(value).iter().map(|used| &module[used.op]) {
            match user.kind {
                OpKind::View(_) => pending.push(user.results[0]),
                OpKind::Contract(_) | OpKind::Scalar(ScalarOp::TruncF) => {}
                _ => return false,
            }
        }
    }
    let last = module.ty(value).shape().iter().rfind(|size| **size != 1);
    module.producer(value).is_some() && last.is_some_and(|size| size.modulo(2) == 0)
}

/// `operand`, with `narrow` in the place of the tensor behind its views. It is widened last, so that it packs as it is.
fn viewed_alike(b: &mut Builder<'_>, mut operand: Value, mut narrow: Value) -> Result<Value> {
    let mut views = Vec::new();
    while let Some(OpData { kind: OpKind::View(view), operands, .. }) =
        b.module.producer(operand).map(|op| &b.module[op])
    {
        views.push((View::clone(view), operands.get(1).copied()));
        operand = operands[0];
    }
    for (view, fill) in views.into_iter().rev() {
        narrow = match fill.map(|fill| b.cast(ScalarOp::TruncF, fill, ScalarType::F16)).transpose()? {
            Some(fill) => b.filled_view(narrow, view, fill)?,
            None => b.view(narrow, view)?,
        };
    }
    b.cast(ScalarOp::ExtF, narrow, ScalarType::F32)
}

/// A copy of constant `weights` in `f16`, if that holds them well.
fn narrow_weights(module: &mut Module, weights: Value) -> Result<Option<Value>> {
    let Datum::Array(elements) = Evaluator::new(module).constant_expression(weights)? else { return Ok(None) };
    let next = module.past_constants(module.producer(weights).and_then(|op| module.next(op)));
    let fits = elements.as_splat().is_none() && (SMALLEST_SCALE..=LARGEST).contains(&largest_magnitude(&elements));
    let Some(next) = next.filter(|_| fits) else { return Ok(None) };
    let (users, ty) = (module.uses(weights).to_vec(), module.ty(weights).clone());
    let mut b = Builder::before(module, next);
    let narrow = b.push_value(ScalarOp::TruncF.into(), &[weights], ty.with_element(ScalarType::F16));
    let narrow = b.push_value(OpKind::Precompute, &[narrow], ty.with_element(ScalarType::F16));
    // A language model looks its tokens up in the same table that its last product reads.
    let wide = b.push_value(ScalarOp::ExtF.into(), &[narrow], ty);
    for used in users {
        let user = &module[used.op];
        if matches!(user.kind, OpKind::Generate(_))
            && user.operands.iter().any(|&other| !is_unpacked_weight(module, other))
        {
            module.set_use(used, wide);
        }
    }
    Ok(Some(narrow))
}

/// Of finite `f32` elements. `f16` has infinities and NaN too.
fn largest_magnitude(elements: &Elements) -> f32 {
    let magnitude = |bits: u32| Some(bits & !(1 << 31)).filter(|&bits| bits < f32::INFINITY.to_bits()).unwrap_or(0);
    f32::from_bits(match elements.as_splat() {
        Some(bits) => magnitude(bits as u32),
        None => elements
            .to_bytes()
            .as_chunks()
            .0
            .iter()
            .map(|&bytes| magnitude(u32::from_le_bytes(bytes)))
            .max()
            .unwrap_or(0),
    })
}

/// The values that a constant beyond the range of `f16` can show in.
fn huge_values(module: &Module, ops: &[Op]) -> FxHashSet<Value> {
    let is_huge = |value: Value| match (module.as_constant(value), module.ty(value).element()) {
        (Some(Constant::Elements(elements)), ScalarType::F32) => largest_magnitude(elements) > LARGEST,
        (Some(constant), ty) if ty.is_float() => {
            let is_huge = |bits| ty.decode(bits).is_finite() && ty.decode(bits).abs() > LARGEST.into();
            match constant {
                Constant::Scalar(bits) => is_huge(*bits),
                Constant::Elements(elements) => {
                    elements.as_splat().map_or_else(|| elements.iter().any(is_huge), is_huge)
                }
            }
        }
        _ => false,
    };
    let constants = ops.iter().flat_map(|&op| match module[op].kind {
        OpKind::Constant(_) => Vec::from_iter(module[op].results.iter().copied().filter(|&value| is_huge(value))),
        OpKind::Generate(_)
            if module.walk(op).iter().any(|&part| module[part].results.iter().any(|&value| is_huge(value))) =>
        {
            module[op].results.to_vec()
        }
        _ => Vec::new(),
    });
    let (mut huge, mut pending) = (FxHashSet::default(), constants.collect::<Vec<_>>());
    while let Some(value) = pending.pop() {
        if !module.ty(value).element().is_float() || !huge.insert(value) {
            continue;
        }
        for used in module.uses(value) {
            let op = match module[used.op].kind {
                // A mask ends in a softmax.
                OpKind::Scalar(ScalarOp::Exp | ScalarOp::Tanh) => continue,
                OpKind::Attention(_) if used.operand != 2 => continue,
                ref kind if kind.is_terminator() => {
                    module.block_of(used.op).and_then(|block| module.owner(block)).unwrap_or(used.op)
                }
                _ => used.op,
            };
            let blocks = module.blocks(op).filter(|_| !module[op].kind.is_isolated());
            let arguments = blocks.flat_map(|block| &module[block].arguments);
            pending.extend(module[op].results.iter().chain(arguments));
        }
    }
    huge
}
