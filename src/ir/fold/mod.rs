//! The folder: simplifications that need no new op but a constant.

mod tensor;

use super::eval::{Datum, Evaluator};
use super::{Constant, Module, Op, OpKind, Value, Values};

/// The most elements that a fold may produce or read.
const LARGEST_FOLD: i64 = 1 << 12;

/// What an op folds to.
pub enum Folded {
    /// Its results are these constants.
    Constants(Vec<Constant>),
    /// Its result is this value.
    Value(Value),
    /// It was changed in place, and may fold further.
    InPlace,
}

/// Tries to simplify `op`.
pub fn fold(module: &mut Module, op: Op) -> Option<Folded> {
    let by_rule = match module[op].kind {
        OpKind::View(_) => tensor::fold_view(module, op),
        OpKind::Concat(_) => tensor::fold_concat(module, op),
        _ => None,
    };
    by_rule.or_else(|| evaluate(module, op))
}

/// Folds an op that has no users yet. Returns the values that stand for its results.
pub(super) fn fold_new(module: &mut Module, op: Op) -> Values {
    loop {
        let results = module[op].results.clone();
        let values = match (fold(module, op), module.block_of(op)) {
            (Some(Folded::InPlace), _) => continue,
            (Some(Folded::Value(value)), _) => [value].into_iter().collect(),
            (Some(Folded::Constants(constants)), Some(block)) => {
                let typed = module.types(&results).into_iter().zip(constants);
                typed.map(|(ty, constant)| module.constant(block, ty, constant)).collect()
            }
            _ => return results,
        };
        module.erase(op);
        return values;
    }
}

/// Runs a small op whose operands are all constants.
fn evaluate(module: &Module, op: Op) -> Option<Folded> {
    let data = &module[op];
    if !data.kind.is_pure() || matches!(data.kind, OpKind::Constant(_) | OpKind::Precompute | OpKind::BufferConstant) {
        return None;
    }
    let operands: Vec<Datum> =
        data.operands.iter().map(|&value| module.as_constant(value).map(Datum::from)).collect::<Option<_>>()?;
    let is_small =
        |&value: &Value| module.ty(value).element_count().as_constant().is_some_and(|count| count <= LARGEST_FOLD);
    let reads_all = matches!(data.kind, OpKind::Reduce(_) | OpKind::Contract(_) | OpKind::Convolve(_));
    if !data.results.iter().all(is_small) || (reads_all && !data.operands.iter().all(is_small)) {
        return None;
    }
    let results = Evaluator::for_folding(module).evaluate(op, &operands).ok()?;
    Some(Folded::Constants(results.into_iter().map(Constant::from).collect()))
}
