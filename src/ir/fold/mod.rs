//! The folder: simplifications that need no new op but a constant.

mod memory;
mod scalar;
mod tensor;

use super::eval::{Datum, Evaluator};
use super::{Block, Constant, Elements, Module, Op, OpKind, Type, Value, Values};

/// The most elements that a fold may produce or read.
const LARGEST_FOLD: usize = 1 << 12;

/// What an op folds to.
pub enum Folded {
    /// Its results are these constants.
    Constants(Vec<Constant>),
    /// Its result is this value.
    Value(Value),
    /// It was changed in place, and may fold further.
    InPlace,
}

/// Tries to simplify `op`, which must follow its type rule.
pub fn fold(module: &mut Module, op: Op) -> Option<Folded> {
    let by_rule = match &module[op].kind {
        &OpKind::Scalar(scalar) => scalar::fold_scalar(module, op, scalar),
        OpKind::View(_) => tensor::fold_view(module, op),
        OpKind::Concat(_) => tensor::fold_concat(module, op),
        OpKind::Extract => tensor::fold_extract(module, op).or_else(|| memory::skip_casts(module, op)),
        OpKind::Size(size) => return constant_like(&Type::INDEX, size.as_constant()? as u64),
        OpKind::VectorExtract(position) => module
            .producer(module[op].operands[0])
            .filter(|&producer| module[producer].kind == OpKind::VectorFromElements)
            .map(|producer| Folded::Value(module[producer].operands[*position as usize])),
        OpKind::TensorCast | OpKind::MemRefCast => memory::fold_cast(module, op),
        OpKind::TensorDim | OpKind::MemRefDim => memory::fold_dim(module, op),
        OpKind::Shape | OpKind::Length => memory::fold_sizes(module, op),
        OpKind::Load | OpKind::Store | OpKind::Dealloc | OpKind::DmaStart | OpKind::DmaWait => {
            memory::skip_casts(module, op)
        }
        OpKind::StaticDispatch(..) | OpKind::StaticCopy(_) | OpKind::StaticFill(_) => memory::skip_casts(module, op),
        OpKind::DynamicDispatch(_) | OpKind::DynamicCopy | OpKind::DynamicFill => {
            memory::make_static(module, op).or_else(|| memory::skip_casts(module, op))
        }
        OpKind::Constant(_) | OpKind::FuncConstant(_) | OpKind::Precompute | OpKind::BufferConstant => return None,
        kind if kind.takes_workload() || kind.traits().contains(&super::Trait::Kernel) => return None,
        _ => None,
    };
    by_rule.or_else(|| evaluate(module, op))
}

/// Folds an op that has no users yet. Returns the values that stand for its results.
pub(super) fn fold_new(module: &mut Module, op: Op) -> Values {
    loop {
        let values = match (fold(module, op), module.block_of(op)) {
            (Some(Folded::InPlace), _) => continue,
            (Some(Folded::Value(value)), _) => [value].into(),
            (Some(Folded::Constants(constants)), Some(block)) => materialize(module, op, block, constants),
            _ => return module[op].results.clone(),
        };
        module.erase(op);
        return values;
    }
}

/// The values of the constants that `op`, which is in `block`, folds to.
pub(super) fn materialize(module: &mut Module, op: Op, block: Block, constants: Vec<Constant>) -> Values {
    let typed = module[op].results.clone().into_iter().zip(constants);
    typed.map(|(result, constant)| module.constant(block, module.ty(result).clone(), constant)).collect()
}

/// The bits of a scalar constant, or those that every element of an array is known to have.
fn splat_bits(module: &Module, value: Value) -> Option<u64> {
    let producer = &module[module.producer(value)?];
    match (&producer.kind, &producer.operands[..]) {
        (OpKind::Constant(constant), _) => constant.as_splat(),
        // A splat of symbolic shape is a broadcast.
        (OpKind::View(_), &[source]) => module.splat_bits(source),
        _ => None,
    }
}

/// A constant of type `ty` with these bits in every element. There is none unless the shape is static.
fn constant_like(ty: &Type, bits: u64) -> Option<Folded> {
    Some(Folded::Constants(vec![match ty {
        Type::Scalar(_) => Constant::Scalar(bits),
        _ => Constant::Elements(Elements::splat(ty.element(), ty.static_shape()?, bits)),
    }]))
}

/// Runs a small op whose operands are all constants.
fn evaluate(module: &Module, op: Op) -> Option<Folded> {
    let data = &module[op];
    if !data.kind.is_pure() || data.operands.iter().any(|&operand| module.as_constant(operand).is_none()) {
        return None;
    }
    let is_small = |&value: &Value| {
        let count = module.ty(value).static_shape().map(|shape| shape.into_iter().fold(1, usize::saturating_mul));
        count.is_some_and(|count| count <= LARGEST_FOLD)
    };
    let reads_few = matches!(data.kind, OpKind::View(_) | OpKind::Generate(_) | OpKind::Extract);
    if !data.results.iter().all(is_small) || !(reads_few || data.operands.iter().all(is_small)) {
        return None;
    }
    let operands: Vec<Datum> =
        data.operands.iter().filter_map(|&value| module.as_constant(value)).map(Datum::from).collect();
    let results = Evaluator::for_folding(module).evaluate(op, &operands).ok()?;
    Some(Folded::Constants(results.into_iter().map(Constant::from).collect()))
}
