//! Runs small regions that do not depend on each other, such as attention's three projections, in one dispatch.
//!
//! Each keeps its own kernel, as a branch that a range of the workgroups takes. That saves a dispatch's fixed cost, and
//! fills a GPU that one alone would leave partly idle, since wgpu puts a barrier between any two dispatches.

mod merge;

use rustc_hash::FxHashSet;

pub(super) use self::merge::merge;
use super::entry::Entry;
use super::kernels::Kernels;
use crate::Target;
use crate::ir::expr::element_count;
use crate::ir::{EntryPoint, Expr, Module, Op, OpKind, Type, Value};
use crate::passes::{Loops, binding_budget, bindings_of};

/// What stands between the names of the kernels that run together.
pub(super) const SEPARATOR: &str = "__";
const MOST_SIBLINGS: usize = 4;
/// How many regions later a sibling may come. Running it early lengthens the life of its results.
const REACH: usize = 6;
/// With more results than this, a region keeps the device busy by itself.
const MOST_RESULTS: i64 = 1 << 18;

/// The kind of a small region's root and the length of its sums. Workgroups for which these are alike take about as long
/// as each other, which matters where the driver shares them out in advance.
fn likeness(module: &Module, op: Op) -> Option<(&'static str, Expr)> {
    let (data, root) = (&module[op], module.ops(module.body(op)).find(|&op| Loops::of(module, op).is_some()));
    let is_small = |&result: &Value| module.ty(result).element_count().as_constant() <= Some(MOST_RESULTS);
    if !data.results.iter().all(is_small)
        || !module.after_workload(op).iter().all(|&operand| module.ty(operand).is_tensor())
    {
        return None;
    }
    let Some(root) = root.map(|root| &module[root]) else { return Some(("map", 1.into())) };
    let shape = |operand: usize| module.ty(root.operands[operand]).shape();
    let summed = match &root.kind {
        OpKind::Contract(loops) => loops.extents(shape(0), shape(1))?.split_off(loops.result_rank),
        OpKind::Reduce(reduction) => reduction.axes.iter().map(|&axis| shape(0)[axis].clone()).collect(),
        _ => return None,
    };
    Some((root.kind.name(), element_count(&summed)))
}

fn interface(module: &Module, entry: &Entry) -> Option<EntryPoint> {
    if let OpKind::Entry(interface) = &module[entry.op].kind { Some(EntryPoint::clone(interface)) } else { None }
}

/// The workgroup memory of a kernel.
fn memories(module: &Module, entry: &Entry) -> Vec<Type> {
    let allocations = module.ops(module.body(entry.op)).filter(|&op| module[op].kind == OpKind::Alloca);
    allocations.map(|op| module.ty(module[op].results[0]).clone()).collect()
}

/// Whether kernels can be branches of one. They share their workgroup memory, so they must declare the same.
fn fit_together(module: &Module, first: &Kernels, other: &Kernels) -> bool {
    let outline = |entry: &Entry| {
        let interface = interface(module, entry).filter(|interface| interface.trusted)?;
        Some((interface.workgroup_size, memories(module, entry)))
    };
    first.conditions == other.conditions
        && first.entries.iter().zip(&other.entries).all(|(a, b)| outline(a).is_some_and(|a| Some(a) == outline(b)))
}

/// The region `first`, and the later ones that can run with it. `kernels` gives those of a region that is yet to run.
pub(super) fn siblings<'k>(
    module: &Module,
    first: Op,
    kernels: impl Fn(Op) -> Option<&'k Kernels>,
    target: &Target,
) -> Vec<Op> {
    let mut group = vec![first];
    let (Some(own_likeness), Some(own_kernels)) = (likeness(module, first), kernels(first)) else { return group };
    let later = std::iter::successors(module.next(first), |&op| module.next(op));
    let later = later.filter(|&op| !matches!(module[op].kind, OpKind::Size(_))).take(REACH);
    let mut passed: FxHashSet<Value> = module[first].results.iter().copied().collect();
    for op in later.take_while(|&op| module[op].kind.is_pure() && !module.may_bind_sizes(op)) {
        let bindings = || {
            let tensors =
                group.iter().chain([&op]).flat_map(|&op| module.after_workload(op).iter().chain(&module[op].results));
            // A constant may be packed differently for each.
            let mut shared = FxHashSet::default();
            let distinct = tensors.filter(|&&tensor| module.as_constant(tensor).is_some() || shared.insert(tensor));
            distinct.map(|&tensor| bindings_of(module, tensor, target)).sum::<u64>()
        };
        if kernels(op).is_some_and(|other| fit_together(module, own_kernels, other))
            && likeness(module, op).as_ref() == Some(&own_likeness)
            && !module.after_workload(op).iter().any(|operand| passed.contains(operand))
            && group.len() < MOST_SIBLINGS
            && bindings() <= binding_budget(target)
        {
            group.push(op);
        }
        passed.extend(&module[op].results);
    }
    group
}
