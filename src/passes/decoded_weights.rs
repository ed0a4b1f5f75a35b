//! Moves a contraction's view of quantised weights in front of the ops that decode them.
//!
//! The codes and the scales then each have a view of their own, which packing can apply once, when a session is made.

use crate::Result;
use crate::ir::{Builder, Module, Op, OpKind, Value, Values, View};

/// The most ops, one after another, in a decoding.
const LONGEST_DECODING: usize = 8;

/// Rewrites those operands of the contraction `op` that are such a view.
pub(super) fn sink_views(module: &mut Module, op: Op) -> Result<()> {
    let mut operands = module[op].operands.clone();
    for operand in &mut operands {
        if let Some(data) = module.producer(*operand).map(|view| &module[view])
            && let (OpKind::View(view), &[source]) = (data.kind.clone(), &data.operands[..])
            && is_decoded(module, source, LONGEST_DECODING)
        {
            *operand = viewed(&mut Builder::before(module, op), source, &view)?;
        }
    }
    module.set_operands(op, &operands);
    Ok(())
}

/// Whether `value` is made of constants by at most `steps` elementwise ops and views in a row.
fn is_decoded(module: &Module, value: Value, steps: usize) -> bool {
    module.producer(value).is_some_and(|op| match module[op].kind {
        OpKind::Constant(_) => module.ty(value).is_tensor(),
        OpKind::Scalar(_) | OpKind::View(_) => {
            steps > 0 && module[op].operands.iter().all(|&operand| is_decoded(module, operand, steps - 1))
        }
        _ => false,
    })
}

fn viewed(b: &mut Builder<'_>, value: Value, view: &View) -> Result<Value> {
    let Some(data) = b.module.producer(value).map(|op| b.module[op].clone()) else {
        return b.view(value, view.clone());
    };
    match (&data.kind, &data.operands[..]) {
        (OpKind::View(inner), &[source]) => viewed(b, source, &view.after(inner)),
        (OpKind::Scalar(_), operands) => {
            let operands = operands.iter().map(|&operand| viewed(b, operand, view)).collect::<Result<Values>>()?;
            let ty = b.ty(value).with_shape(view.shape.clone());
            Ok(b.push_value(data.kind, &operands, ty))
        }
        _ => b.view(value, view.clone()),
    }
}
