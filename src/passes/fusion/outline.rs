//! Moves each group into a dispatch region, and orders the regions.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Group, Loops, is_splat};
use crate::ir::expr::element_count;
use crate::ir::{Builder, Expr, Module, Op, OpKind, Position, Value, Values};

pub(super) fn outline(module: &mut Module, ops: &[Op], fusable: &FxHashSet<Op>, groups: &[Group]) {
    let stored = groups.iter().filter(|group| !group.results.is_empty());
    let regions: Vec<(Op, &Group)> = stored.map(|group| (make_region(module, group), group)).collect();
    let mut due: FxHashMap<Op, Vec<Op>> = FxHashMap::default();
    for &(region, group) in &regions {
        for (&old, new) in group.results.iter().zip(module[region].results.clone()) {
            module.replace_uses(old, new);
        }
        if let Some(deadline) = group.deadline {
            due.entry(deadline).or_default().push(region);
        }
    }
    let (moved, kept): (Vec<Op>, Vec<Op>) = ops.iter().partition(|op| fusable.contains(op));
    moved.into_iter().rev().for_each(|op| module.erase(op));

    // A map runs as late as it can, so that its result takes memory for the shortest time.
    for op in kept {
        let mut needed = due.remove(&op).unwrap_or_default();
        let operands = module.walk(op).into_iter().flat_map(|nested| module[nested].operands.clone());
        needed.extend(operands.filter_map(|operand| module.producer(operand)));
        if module[op].kind.is_terminator() {
            needed.extend(regions.iter().map(|&(region, _)| region));
        }
        needed.into_iter().for_each(|region| place_with_producers(module, region, op));
    }
}

/// Places `op` before `user` unless it has a place, and first does the same for what it reads.
fn place_with_producers(module: &mut Module, op: Op, user: Op) {
    let mut pending = vec![op];
    while let Some(&op) = pending.last() {
        let mut producers = module[op].operands.iter().filter_map(|&operand| module.producer(operand));
        if module.block_of(op).is_some() {
            pending.pop();
        } else if let Some(unplaced) = producers.find(|&producer| module.block_of(producer).is_none()) {
            pending.push(unplaced);
        } else {
            module.place(op, Position::Before(user));
        }
    }
}

/// Makes a region that holds copies of the group's ops. Neither it nor the sizes that it needs are placed yet.
fn make_region(module: &mut Module, group: &Group) -> Op {
    let ops: Vec<Op> = group.ops.iter().rev().copied().collect();
    let mut seen: FxHashSet<Value> = ops.iter().flat_map(|&op| module[op].results.clone()).collect();
    let operands = ops.iter().flat_map(|&op| module[op].operands.clone()).filter(|&operand| seen.insert(operand));
    let (splats, inputs): (Vec<Value>, Vec<Value>) = operands.partition(|&operand| is_splat(module, operand));

    let root = ops.iter().find_map(|&op| Some((op, Loops::of(module, op)?.shape)));
    let (root, shape) = root.unwrap_or_else(|| (group.ops[0], module.ty(group.results[0]).shape().to_vec()));
    let location = module[root].location.clone();
    let mut operands: Values = workload(&shape).map(|size| unplaced_size(module, root, size)).into_iter().collect();
    operands.extend(&inputs);
    let region = module.create(OpKind::DispatchRegion, &operands, module.types(&group.results), location);

    let body = module.add_body(region, module.types(&inputs));
    let mut mapping: FxHashMap<Value, Value> = inputs.into_iter().zip(module[body].arguments.clone()).collect();
    for op in splats.iter().filter_map(|&splat| module.producer(splat)).chain(ops).collect::<Vec<_>>() {
        module.copy_op(op, Position::End(body), &mut mapping);
    }
    let results: Values = group.results.iter().map(|result| mapping[result]).collect();
    Builder::at_end(module, body).push(OpKind::Yield, &results, []);
    region
}

/// The last axis, the one before it, and all the others together.
fn workload(shape: &[Expr]) -> [Expr; 3] {
    let from_end = |back: usize| shape.len().saturating_sub(back);
    [from_end(1)..shape.len(), from_end(2)..from_end(1), 0..from_end(2)].map(|axes| element_count(&shape[axes]))
}

fn unplaced_size(module: &mut Module, near: Op, size: Expr) -> Value {
    let value = Builder::before(module, near).size(&size);
    if let (None, Some(op)) = (size.as_constant(), module.producer(value)) {
        module.detach(op);
    }
    value
}
