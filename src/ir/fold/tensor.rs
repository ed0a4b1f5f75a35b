//! Folds of the tensor ops.

use super::{Folded, constant_like, splat_bits};
use crate::ir::{Constant, Elements, Expr, Module, Op, OpKind, Values};

/// Views stay nested where merging would give a map with more atoms than this.
const LARGEST_MAP: usize = 200;

pub(super) fn fold_view(module: &mut Module, op: Op) -> Option<Folded> {
    let OpKind::View(view) = &module[op].kind else { return None };
    let (source, fill) = (module[op].operands[0], module[op].operands.get(1).copied());
    if view.is_identity(module.ty(source).shape()) {
        return Some(Folded::Value(source));
    }
    let ty = module.ty(module[op].results[0]);
    if let (None, Some(bits), Some(shape)) = (fill, module.splat_bits(source), ty.static_shape()) {
        return Some(Folded::Constants(vec![Constant::Elements(Elements::splat(ty.element(), shape, bits))]));
    }
    let producer = &module[module.producer(source)?];
    let OpKind::View(inner) = &producer.kind else { return None };
    let inner_fill = producer.operands.get(1).copied();
    if fill.zip(inner_fill).is_some_and(|(outer, inner)| outer != inner) {
        return None;
    }
    let merged = view.after(inner);
    if merged.map.iter().map(Expr::complexity).sum::<usize>() > LARGEST_MAP {
        return None;
    }
    let fill = fill.or(inner_fill).filter(|_| !merged.valid.is_empty());
    let operands: Values = [producer.operands[0]].into_iter().chain(fill).collect();
    module.set_kind(op, OpKind::View(merged.into()));
    module.set_operands(op, &operands);
    Some(Folded::InPlace)
}

pub(super) fn fold_extract(module: &Module, op: Op) -> Option<Folded> {
    let (&tensor, index) = module[op].operands.split_first()?;
    // A constant index is left to the evaluator, which declines one that is out of range.
    let is_constant =
        module.as_constant(tensor).is_some() && index.iter().all(|&digit| module.as_constant(digit).is_some());
    constant_like(module.ty(module[op].results[0]), splat_bits(module, tensor).filter(|_| !is_constant)?)
}

pub(super) fn fold_concat(module: &mut Module, op: Op) -> Option<Folded> {
    let OpKind::Concat(axis) = module[op].kind else { return None };
    let operands = &module[op].operands;
    let parts: Values = operands.iter().copied().filter(|&part| module.ty(part).shape()[axis] != 0).collect();
    match parts[..] {
        [] => Some(Folded::Value(operands[0])),
        [only] => Some(Folded::Value(only)),
        _ if parts.len() == operands.len() => None,
        _ => {
            module.set_operands(op, &parts);
            Some(Folded::InPlace)
        }
    }
}
