//! Folds of the `arith` and `math` ops.

use smallvec::SmallVec;

use super::{Folded, constant_like, splat_bits};
use crate::ir::{IntPredicate, Module, Op, OpKind, ScalarOp, Type, Value};

pub(super) fn fold_scalar(module: &mut Module, op: Op, scalar: ScalarOp) -> Option<Folded> {
    let operands = module[op].operands.clone();
    let ty = module.ty(module[op].results[0]);
    let splats: SmallVec<Option<u64>, 3> = operands.iter().map(|&operand| splat_bits(module, operand)).collect();
    if let Some(bits) = splats.iter().copied().collect::<Option<SmallVec<u64, 3>>>() {
        let from = module.ty(*operands.last()?).element();
        if !scalar.is_defined(from, ty.element(), &bits) {
            return None;
        }
        if let Some(folded) = constant_like(ty, scalar.apply(from, ty.element(), &bits)) {
            return Some(folded);
        }
    }
    let is_constant = |position: usize| splats[position].is_some() || module.as_constant(operands[position]).is_some();
    match operands[..] {
        [only] => unary(module, scalar, only, ty),
        [left, right] if scalar.is_commutative() && is_constant(0) && !is_constant(1) => {
            module.set_operands(op, &[right, left]);
            Some(Folded::InPlace)
        }
        [left, right] if left == right => with_itself(scalar, left, ty),
        [left, right] => match splats[1] {
            Some(bits) => {
                with_constant(module, scalar, [left, right], bits, ty).or_else(|| regroup(module, op, scalar, bits))
            }
            None => None,
        },
        [condition, chosen, other] if scalar == ScalarOp::Select => match splats[..] {
            [Some(0), ..] => Some(Folded::Value(other)),
            [Some(_), ..] => Some(Folded::Value(chosen)),
            [_, Some(1), Some(0)] if module.ty(condition) == ty => Some(Folded::Value(condition)),
            _ => (chosen == other).then_some(Folded::Value(chosen)),
        },
        _ => None,
    }
}

/// An op that undoes the one before it, or a cast that changes nothing.
fn unary(module: &Module, scalar: ScalarOp, operand: Value, result: &Type) -> Option<Folded> {
    use ScalarOp::*;
    if scalar == Bitcast && module.ty(operand) == result {
        return Some(Folded::Value(operand));
    }
    let producer = &module[module.producer(operand)?];
    let OpKind::Scalar(inner) = producer.kind else { return None };
    let undoes =
        matches!((scalar, inner), (NegF, NegF) | (Bitcast, Bitcast) | (TruncI, ExtSI | ExtUI) | (TruncF, ExtF));
    let source = producer.operands[0];
    (undoes && module.ty(source) == result).then_some(Folded::Value(source))
}

fn with_itself(scalar: ScalarOp, operand: Value, result: &Type) -> Option<Folded> {
    use IntPredicate::*;
    use ScalarOp::*;
    match scalar {
        AndI | OrI | MinSI | MaxSI | MinUI | MaxUI => Some(Folded::Value(operand)),
        SubI | XorI => constant_like(result, 0),
        CmpI(predicate) => constant_like(result, matches!(predicate, Eq | Sle | Sge | Ule | Uge).into()),
        _ => None,
    }
}

/// An op whose right operand has these `bits` in every element.
fn with_constant(
    module: &Module,
    scalar: ScalarOp,
    [left, right]: [Value; 2],
    bits: u64,
    result: &Type,
) -> Option<Folded> {
    use ScalarOp::*;
    let element = module.ty(right).element();
    let (ones, is) = (element.wrap(u64::MAX), |number: f64| element.decode(bits).to_bits() == number.to_bits());
    match scalar {
        AddI | SubI | OrI | XorI | ShLI | ShRSI | ShRUI | MaxUI if bits == 0 => Some(Folded::Value(left)),
        MulI | DivSI | DivUI | FloorDivSI | CeilDivSI | CeilDivUI if bits == 1 => Some(Folded::Value(left)),
        AndI | MinUI if bits == ones => Some(Folded::Value(left)),
        MulI | AndI | MinUI if bits == 0 => Some(Folded::Value(right)),
        OrI | MaxUI if bits == ones => Some(Folded::Value(right)),
        RemSI | RemUI if bits == 1 => constant_like(result, 0),
        CmpI(IntPredicate::Ult) if bits == 0 => constant_like(result, 0),
        CmpI(IntPredicate::Uge) if bits == 0 => constant_like(result, 1),
        // These four keep a NaN and the sign of a zero, which `x + 0.0` and `x * 0.0` do not.
        AddF if is(-0.0) => Some(Folded::Value(left)),
        SubF if is(0.0) => Some(Folded::Value(left)),
        MulF | DivF if is(1.0) => Some(Folded::Value(left)),
        _ => None,
    }
}

/// Turns `(x + a) + b` into `x + (a + b)` on scalars, and likewise the other associative ops.
fn regroup(module: &mut Module, op: Op, scalar: ScalarOp, bits: u64) -> Option<Folded> {
    use ScalarOp::*;
    let left = module[op].operands[0];
    let (inner, &Type::Scalar(ty)) = (&module[module.producer(left)?], module.ty(left)) else { return None };
    if !matches!(scalar, AddI | MulI | AndI | OrI | XorI) || inner.kind != OpKind::Scalar(scalar) {
        return None;
    }
    let combined = scalar.apply(ty, ty, &[splat_bits(module, inner.operands[1])?, bits]);
    let source = inner.operands[0];
    let constant = module.constant(module.block_of(op)?, ty.into(), crate::ir::Constant::Scalar(combined));
    module.set_operands(op, &[source, constant]);
    Some(Folded::InPlace)
}
