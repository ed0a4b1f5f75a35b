//! The canonical form of an allocation.

use crate::ir::{Builder, Op, OpKind, Rewriter, Values};

/// Erases an allocation that is only released, and moves another's constant sizes into its type.
pub(super) fn simplify_alloc(rewriter: &mut Rewriter<'_>, op: Op) {
    let module = &*rewriter.module;
    let buffer = module[op].results[0];
    if module.uses(buffer).iter().all(|used| module[used.op].kind == OpKind::Dealloc) {
        for used in module.uses(buffer).to_vec() {
            rewriter.erase(used.op);
        }
        return rewriter.erase(op);
    }
    let ty = module.ty(buffer).clone();
    let (mut shape, mut operands, mut kept) = (ty.shape().to_vec(), module[op].operands.iter(), Values::new());
    for (size, &operand) in shape.iter_mut().filter(|size| size.as_constant().is_none()).zip(&mut operands) {
        match module.splat_bits(operand).map(i64::try_from) {
            Some(Ok(known)) => *size = known.into(),
            _ => kept.push(operand),
        }
    }
    kept.extend(operands.copied());
    if kept.len() < module[op].operands.len() {
        let attributes = module[op].attributes;
        let mut builder = Builder::before(rewriter.module, op);
        let alloc = builder.push(OpKind::Alloc, &kept, [ty.with_shape(shape)]);
        let cast = builder.push_value(OpKind::MemRefCast, &[builder.module[alloc].results[0]], ty);
        rewriter.module.set_attributes(alloc, attributes);
        rewriter.visit(alloc);
        rewriter.replace(op, &[cast]);
    }
}
