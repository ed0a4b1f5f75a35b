//! Folds of casts, of sizes, and of the ops on buffers, whose dynamic forms become static.

use super::{Folded, constant_like, splat_bits};
use crate::ir::{Constant, CopyRange, Expr, FillRange, Module, Op, OpKind, Use, Value, Values};

/// What `value` is a cast of.
fn cast_source(module: &Module, value: Value) -> Option<Value> {
    let producer = &module[module.producer(value)?];
    matches!(producer.kind, OpKind::TensorCast | OpKind::MemRefCast).then(|| producer.operands[0])
}

/// Makes `op` read the ranked arrays that its operands are casts of.
pub(super) fn skip_casts(module: &mut Module, op: Op) -> Option<Folded> {
    let needs_row_major = module[op].kind.is_own();
    let mut folded = None;
    for (operand, value) in (0..).zip(module[op].operands.clone()) {
        if let Some(source) = cast_source(module, value)
            && module.ty(source).is_ranked()
            && !(needs_row_major && module.ty(source).layout().is_some())
        {
            module.set_use(Use { op, operand }, source);
            folded = Some(Folded::InPlace);
        }
    }
    folded
}

pub(super) fn fold_cast(module: &mut Module, op: Op) -> Option<Folded> {
    let operand = module[op].operands[0];
    let (middle, result) = (module.ty(operand), module.ty(module[op].results[0]));
    if middle == result {
        return Some(Folded::Value(operand));
    }
    let source = cast_source(module, operand)?;
    let first = module.ty(source);
    // The first cast stays if it checks or names something that the second does not.
    let is_implied = |axis: usize, size: &Expr| {
        let is_bare = size.as_constant().is_none() && !size.is_symbolic();
        is_bare || [first, result].iter().any(|ty| ty.shape().get(axis) == Some(size))
    };
    let keeps_rank = !middle.is_ranked() || first.is_ranked() || result.is_ranked();
    let keeps_sizes = middle.shape().iter().enumerate().all(|(axis, size)| is_implied(axis, size));
    (keeps_rank && keeps_sizes && first.can_cast_to(result)).then(|| {
        module.set_operands(op, &[source]);
        Folded::InPlace
    })
}

pub(super) fn fold_dim(module: &mut Module, op: Op) -> Option<Folded> {
    let array = module[op].operands[0];
    let shape = module.ty(array).shape();
    let known = splat_bits(module, module[op].operands[1]).and_then(|axis| shape.split_at_checked(axis as usize));
    let Some((outer, [size, ..])) = known else { return skip_casts(module, op) };
    if let Some(size) = size.as_constant() {
        return constant_like(module.ty(module[op].results[0]), size as u64);
    }
    if size.is_symbolic() {
        module.set_kind(op, OpKind::Size(size.clone()));
        module.set_operands(op, &[]);
        return Some(Folded::InPlace);
    }
    match module.producer(array).map(|producer| &module[producer]) {
        Some(alloc) if alloc.kind == OpKind::Alloc => {
            Some(Folded::Value(alloc.operands[outer.iter().filter(|size| size.as_constant().is_none()).count()]))
        }
        _ => skip_casts(module, op),
    }
}

/// For `seq.shape` and `seq.length`.
pub(super) fn fold_sizes(module: &mut Module, op: Op) -> Option<Folded> {
    let Some(shape) = module.ty(module[op].operands[0]).static_shape() else { return skip_casts(module, op) };
    let sizes = shape.into_iter().map(|size| size as u64);
    Some(Folded::Constants(match module[op].kind {
        OpKind::Shape => sizes.map(Constant::Scalar).collect(),
        _ => vec![Constant::Scalar(sizes.fold(1, u64::wrapping_mul))],
    }))
}

/// Gives a dispatch, a copy or a fill its static form once its operands are constants.
pub(super) fn make_static(module: &mut Module, op: Op) -> Option<Folded> {
    let bits = |value: &Value| splat_bits(module, *value);
    let size = |value: &Value| bits(value).filter(|&size| size as i64 >= 0);
    let (kind, operands): (_, Values) = match (&module[op].kind, &module[op].operands[..]) {
        (OpKind::DynamicDispatch(entry), [x, y, z, rest @ ..]) => {
            (OpKind::StaticDispatch(entry.clone(), [size(x)?, size(y)?, size(z)?]), rest.into())
        }
        (OpKind::DynamicCopy, [source, from, target, to, length]) => {
            let range = CopyRange { source_offset: size(from)?, target_offset: size(to)?, length: size(length)? };
            (OpKind::StaticCopy(range), [*source, *target][..].into())
        }
        (OpKind::DynamicFill, [buffer, value, offset, length]) => {
            let ty = module.ty(*value).element();
            let fill = FillRange { ty, bits: bits(value)?, offset: size(offset)?, length: size(length)? };
            (OpKind::StaticFill(fill), [*buffer][..].into())
        }
        _ => return None,
    };
    module.set_kind(op, kind);
    module.set_operands(op, &operands);
    Some(Folded::InPlace)
}
