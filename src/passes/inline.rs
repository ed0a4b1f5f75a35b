//! Inlining, and the other passes over the graph of calls.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Builder, DEEPEST_NESTING, Module, Op, OpKind, Position};

/// Larger functions stay calls, so that a program grows by a bounded factor.
const LARGEST_INLINED: usize = 1000;

fn functions(module: &Module) -> impl Iterator<Item = (Arc<str>, Op)> {
    module.ops(module.top()).filter_map(|op| match &module[op].kind {
        OpKind::Func(function) => Some((function.name.clone(), op)),
        _ => None,
    })
}

/// Replaces calls with the bodies of their functions, so that tensor ops fuse across them.
///
/// A function stays a call if it is large, has branches or size symbols of its own, or can reach a recursion.
pub fn inline(module: &mut Module) {
    let mut calls_of: FxHashMap<Arc<str>, Vec<(Op, Op)>> = FxHashMap::default();
    let mut waiting: FxHashMap<Op, usize> = FxHashMap::default();
    for (_, caller) in functions(module) {
        for op in module.walk(caller) {
            if let OpKind::Call(callee) = &module[op].kind {
                calls_of.entry(callee.clone()).or_default().push((caller, op));
                *waiting.entry(caller).or_default() += 1;
            }
        }
    }
    // Callees go first, so each body is complete when it is copied.
    let mut ready: Vec<Op> = functions(module).map(|(_, op)| op).filter(|op| !waiting.contains_key(op)).collect();
    while let Some(callee) = ready.pop() {
        let Some(calls) = module[callee].kind.symbol_name().and_then(|name| calls_of.remove(name)) else { continue };
        let height = inlinable_height(module, callee);
        for (caller, call) in calls {
            if height.is_some_and(|height| height + depth(module, call) < DEEPEST_NESTING)
                && !module.may_bind_sizes(call)
            {
                inline_call(module, call, callee);
            }
            let left = waiting.entry(caller).or_default();
            *left -= 1;
            ready.extend((*left == 0).then_some(caller));
        }
    }
}

/// The number of ops around `op`.
fn depth(module: &Module, op: Op) -> usize {
    std::iter::successors(Some(op), |&op| module.owner(module.block_of(op)?)).count() - 1
}

/// How deep the ops of `function` nest, if it can be inlined.
fn inlinable_height(module: &Module, function: Op) -> Option<usize> {
    let (ops, blocks) = (module.walk(function), &module[module[function].regions[0]].blocks);
    let is_plain = blocks.len() == 1 && ops.len() <= LARGEST_INLINED && module.symbols_in(function).is_empty();
    ops.iter().map(|&op| depth(module, op)).max().filter(|_| is_plain)
}

fn inline_call(module: &mut Module, call: Op, callee: Op) {
    let body = module.body(callee);
    if module.types(module.yielded(body)) != module.types(&module[call].results) {
        return;
    }
    let results = module.inline_body(callee, &module[call].operands.clone(), Position::Before(call));
    module.replace_op(call, &results);
}

/// Erases the functions that `@main` can never call. A module without `@main` keeps them all.
pub fn drop_unreached_functions(module: &mut Module) {
    let by_name: FxHashMap<_, _> = functions(module).collect();
    let Some(&main) = by_name.get("main") else { return };
    let (mut reached, mut pending) = (FxHashSet::from_iter([main]), vec![main]);
    while let Some(function) = pending.pop() {
        for op in module.walk(function) {
            if let OpKind::Call(name) | OpKind::FuncConstant(name) = &module[op].kind {
                pending.extend(by_name.get(name).filter(|&&callee| reached.insert(callee)));
            }
        }
    }
    by_name.into_values().filter(|function| !reached.contains(function)).for_each(|function| module.erase(function));
}

/// Gives each function that has no body one that calls the import of its name.
pub(super) fn define_imports(module: &mut Module) {
    for (name, op) in functions(module).collect::<Vec<_>>() {
        let (OpKind::Func(function), region) = (&module[op].kind, module[op].regions[0]) else { continue };
        if module[region].blocks.is_empty() {
            let signature = function.signature();
            let body = module.add_block(region, signature.arguments);
            let (arguments, location) = (module[body].arguments.clone(), module[op].location.clone());
            let mut builder = Builder { module, position: Position::End(body), location };
            let call = builder.push(OpKind::CallImport(name), &arguments, signature.results);
            builder.push(OpKind::Return, &builder.module[call].results.clone(), []);
        }
    }
}
