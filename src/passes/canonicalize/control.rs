//! Canonical forms of branches, loops and calls.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Block, Module, Op, OpKind, Position, Rewriter, Value, Values};

pub(super) fn constant_operand(module: &Module, op: Op, position: usize) -> Option<u64> {
    module.splat_bits(module[op].operands[position])
}

/// The one way that a conditional branch can go, if there is only one.
fn sole_jump(module: &Module, op: Op) -> Option<(Block, Values)> {
    let mut jumps = module.jumps(op);
    let (first, second) = (jumps.next()?, jumps.next()?);
    let (target, passed) = match constant_operand(module, op, 0) {
        Some(0) => second,
        None if first != second => return None,
        _ => first,
    };
    Some((target, passed.into()))
}

pub(super) fn decide_branch(rewriter: &mut Rewriter<'_>, op: Op) {
    let Some((target, passed)) = sole_jump(rewriter.module, op) else { return };
    rewriter.changed(op);
    rewriter.visit_owner(op);
    rewriter.module.set_kind(op, OpKind::Branch(target));
    rewriter.module.set_operands(op, &passed);
}

/// Erases a function's unreachable blocks, and joins each block to its only predecessor if that has no other successor.
pub(super) fn simplify_blocks(rewriter: &mut Rewriter<'_>, function: Op) {
    let region = rewriter.module[function].regions[0];
    if rewriter.module[region].blocks.len() < 2 {
        return;
    }
    let order = rewriter.module.reachable_blocks(region);
    let mut ways_in: FxHashMap<Block, usize> = FxHashMap::default();
    order
        .iter()
        .flat_map(|&block| rewriter.module.successors(block))
        .for_each(|next| *ways_in.entry(next).or_default() += 1);
    let mut kept: FxHashSet<Block> = order.iter().copied().collect();
    for block in rewriter.module[region].blocks.clone().into_iter().filter(|block| !kept.contains(block)) {
        while let Some(op) = rewriter.module[block].last {
            rewriter.erase(op);
        }
    }
    for block in order {
        while let Some(jump) = rewriter.module[block].last
            && let OpKind::Branch(next) = rewriter.module[jump].kind
            && let passed = rewriter.module[jump].operands.clone()
            && ways_in[&next] == 1
            && same_types(rewriter.module, &passed, &rewriter.module[next].arguments)
        {
            rewriter.erase(jump);
            rewriter.splice(next, &passed, Position::End(block));
            kept.remove(&next);
        }
    }
    rewriter.module.retain_blocks(region, |block| kept.contains(&block));
}

/// If not, the second values bind size symbols, and the first cannot stand for them.
fn same_types(module: &Module, first: &[Value], second: &[Value]) -> bool {
    first.iter().zip(second).all(|(&a, &b)| module.ty(a) == module.ty(b))
}

/// Replaces `op` with one run of `block`, which is in it.
fn run_once(rewriter: &mut Rewriter<'_>, op: Op, block: Block, arguments: &[Value]) {
    let module = &*rewriter.module;
    if let Some(terminator) = module[block].last
        && same_types(module, module.yielded(block), &module[op].results)
        && same_types(module, arguments, &module[block].arguments)
    {
        rewriter.splice(block, arguments, Position::Before(op));
        let yielded = rewriter.module[terminator].operands.clone();
        rewriter.erase(terminator);
        rewriter.replace(op, &yielded);
    }
}

pub(super) fn decide_if(rewriter: &mut Rewriter<'_>, op: Op) {
    let module = &*rewriter.module;
    let Some(condition) = constant_operand(module, op, 0) else { return };
    match module[module[op].regions[usize::from(condition == 0)]].blocks.first() {
        Some(&block) => run_once(rewriter, op, block, &[]),
        None => rewriter.erase(op),
    }
}

/// Removes a loop that runs once or never.
pub(super) fn unroll_short_loop(rewriter: &mut Rewriter<'_>, op: Op) {
    let module = &*rewriter.module;
    let operands = module[op].operands.clone();
    let counter = module.ty(operands[0]).element();
    let bound = |position| constant_operand(module, op, position).map(|bits| i128::from(counter.to_signed(bits)));
    let (Some(start), Some(end), Some(step)) = (bound(0), bound(1), bound(2)) else { return };
    if start < end && end <= start + step {
        run_once(rewriter, op, module.body(op), &[&operands[..1], &operands[3..]].concat());
    } else if end <= start && same_types(module, &operands[3..], &module[op].results) {
        rewriter.replace(op, &operands[3..]);
    }
}

pub(super) fn call_directly(rewriter: &mut Rewriter<'_>, op: Op) {
    let operands = rewriter.module[op].operands.clone();
    if let Some(producer) = rewriter.module.producer(operands[0])
        && let OpKind::FuncConstant(name) = &rewriter.module[producer].kind
    {
        rewriter.module.set_kind(op, OpKind::Call(name.clone()));
        rewriter.module.set_operands(op, &operands[1..]);
        rewriter.visit(producer);
    }
}
