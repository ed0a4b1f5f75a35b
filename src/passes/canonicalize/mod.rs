//! Brings a module to its canonical form: folded, with no dead code, and with one constant of each value.
//!
//! The patterns here are the simplifications that are not folds, since they make ops or change control flow.

mod control;
mod memory;

use crate::ir::{Module, OpKind, rewrite};

/// Simplifies a verified module until nothing changes.
pub fn canonicalize(module: &mut Module) {
    rewrite(module, |rewriter, op| match &rewriter.module[op].kind {
        OpKind::Func(_) => control::simplify_blocks(rewriter, op),
        OpKind::CondBranch(..) => control::decide_branch(rewriter, op),
        OpKind::If => control::decide_if(rewriter, op),
        OpKind::For => control::unroll_short_loop(rewriter, op),
        OpKind::CallIndirect => control::call_directly(rewriter, op),
        OpKind::Assert(_) if control::constant_operand(rewriter.module, op, 0) == Some(1) => rewriter.erase(op),
        OpKind::Require(fact) if fact.decide() == Some(true) => rewriter.erase(op),
        OpKind::StaticDispatch(_, workload) if workload.contains(&0) => rewriter.erase(op),
        OpKind::Alloc => memory::simplify_alloc(rewriter, op),
        _ => {}
    });
}
