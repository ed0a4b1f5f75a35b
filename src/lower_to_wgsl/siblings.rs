//! Runs small regions that do not depend on each other, such as attention's three projections, in one dispatch.
//!
//! Each keeps its own kernel, as a branch that a range of the workgroups takes. That saves a dispatch's fixed cost, and
//! fills a GPU that one alone would leave partly idle, since wgpu puts a barrier between any two dispatches.

use rustc_hash::{FxHashMap, FxHashSet};

use super::entry::Entry;
use super::kernels::{Executable, Kernels};
use crate::ir::expr::element_count;
use crate::ir::{
    Access, Axis, Builder, Cost, EntryPoint, Expr, IntPredicate, Module, Op, OpKind, Position, ScalarOp, Type, Value,
    Values,
};
use crate::passes::{Loops, binding_budget, bindings_of};
use crate::{Result, Target};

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

/// Kernels that each do the work of all `parts`, whose inputs are at the given positions among their own.
pub(super) fn merge(module: &mut Module, parts: &[(&Kernels, &[usize])], executable: &Executable) -> Result<Kernels> {
    let merge_one = |variant: usize| {
        let parts: Vec<_> = parts.iter().map(|&(kernels, inputs)| (&kernels.entries[variant], inputs)).collect();
        merge_entries(module, &parts, executable)
    };
    let entries = (0..parts[0].0.entries.len()).map(merge_one).collect::<Result<_>>()?;
    Ok(Kernels { conditions: parts[0].0.conditions.clone(), entries })
}

/// A kernel, as a branch of a merged one.
struct Branch {
    entry: Op,
    /// What stands for each of its arguments.
    arguments: Values,
    /// The workgroup after its last.
    end: Value,
}

fn merge_entries(module: &mut Module, parts: &[(&Entry, &[usize])], executable: &Executable) -> Result<Entry> {
    let interfaces: Vec<EntryPoint> = parts.iter().filter_map(|(entry, _)| interface(module, entry)).collect();
    let types: Vec<Vec<Type>> =
        parts.iter().map(|(entry, _)| module.types(&module[module.body(entry.op)].arguments)).collect();

    // The arguments are all that the parts read, then what each writes, and then the sizes.
    let mut bindings: Vec<(Type, Access)> = Vec::new();
    for (&input, ty) in parts.iter().zip(&types).flat_map(|((_, inputs), types)| inputs.iter().zip(types)) {
        bindings.extend((input == bindings.len()).then(|| (ty.clone(), Access::Read)));
    }
    let mut positions: Vec<Vec<usize>> = parts.iter().map(|(_, inputs)| inputs.to_vec()).collect();
    for ((positions, types), interface) in positions.iter_mut().zip(&types).zip(&interfaces) {
        for ty in &types[positions.len()..interface.access.len()] {
            positions.push(bindings.len());
            bindings.push((ty.clone(), Access::Write));
        }
    }
    let (mut parameters, mut workload, mut ends) = (Vec::<Expr>::new(), Expr::default(), Vec::new());
    let mut position_of = |size: &Expr| {
        parameters.extend((!parameters.contains(size)).then(|| size.clone()));
        bindings.len() + parameters.iter().take_while(|other| *other != size).count()
    };
    let mut cost = Cost { operations: 0.into(), bytes: 0.into() };
    for (((entry, _), positions), interface) in parts.iter().zip(&mut positions).zip(&interfaces) {
        positions.extend(entry.parameters.iter().map(&mut position_of));
        workload = &workload + entry.workload.ceil_div(i64::from(interface.tile[0]));
        ends.push(position_of(&workload));
        let moved: Vec<Expr> = positions.iter().map(|&position| Cost::argument(position as u32)).collect();
        if let Some(own) = &interface.cost {
            cost = Cost {
                operations: cost.operations + own.operations.at(&moved),
                bytes: cost.bytes + own.bytes.at(&moved),
            };
        }
    }

    let mut names: Vec<&str> = interfaces.iter().map(|interface| &*interface.name).collect();
    names.dedup();
    let name = executable.entry(names.join(SEPARATOR));
    let (types, access): (Vec<Type>, _) = bindings.into_iter().unzip();
    let interface =
        EntryPoint { name: name.entry.clone(), tile: [1; 3], access, cost: Some(cost), ..interfaces[0].clone() };
    let op = module.create(OpKind::Entry(interface.into()), &[], [], module[parts[0].0.op].location.clone());
    module.place(op, Position::End(executable.block));
    let body = module.add_body(op, types.into_iter().chain(parameters.iter().map(|_| Type::INDEX)));
    let arguments = module[body].arguments.clone();
    let branch = |(((entry, _), positions), end): ((&(&Entry, _), Vec<usize>), usize)| Branch {
        entry: entry.op,
        arguments: positions.into_iter().map(|position| arguments[position]).collect(),
        end: arguments[end],
    };
    let branches: Vec<Branch> = parts.iter().zip(positions).zip(ends).map(branch).collect();

    let memories = memories(module, parts[0].0);
    let mut b = Builder::at_end(module, body);
    let memories: Values = memories.into_iter().map(|ty| b.push_value(OpKind::Alloca, &[], ty)).collect();
    let (workgroup, start) = (b.push_value(OpKind::WorkgroupId(Axis::X), &[], Type::INDEX), b.index(0));
    add_branches(&mut b, &branches, [workgroup, start], &memories)?;
    b.push(OpKind::Yield, &[], []);
    let iterations = parts.iter().fold(Expr::default(), |most, (entry, _)| most.greater(&entry.iterations));
    Ok(Entry { op, name, workload, parameters, iterations })
}

/// Adds the code of `branches`, the first of which takes the workgroups from `start` on.
fn add_branches(
    b: &mut Builder<'_>,
    branches: &[Branch],
    [workgroup, start]: [Value; 2],
    memories: &[Value],
) -> Result<()> {
    if branches.len() > 1 {
        let (first, others) = branches.split_at(1);
        let is_first = b.scalar(ScalarOp::CmpI(IntPredicate::Ult), &[workgroup, first[0].end])?;
        let choice = b.push(OpKind::If, &[is_first], []);
        for (branches, start) in [(first, start), (others, first[0].end)] {
            let add = |b: &mut Builder<'_>, _: &[Value]| {
                add_branches(b, branches, [workgroup, start], memories).map(|()| Values::new())
            };
            b.add_body(choice, [], OpKind::ScfYield, add)?;
        }
        return Ok(());
    }
    let (body, own) = (b.module.body(branches[0].entry), b.scalar(ScalarOp::SubI, &[workgroup, start])?);
    let mut mapping: FxHashMap<Value, Value> =
        b.module[body].arguments.iter().copied().zip(branches[0].arguments.clone()).collect();
    let mut memories = memories.iter().copied();
    for op in b.module.ops(body).collect::<Vec<_>>() {
        let results = b.module[op].results.iter().copied();
        match b.module[op].kind {
            OpKind::WorkgroupId(_) => mapping.extend(results.zip([own])),
            OpKind::Alloca => mapping.extend(results.zip(memories.next())),
            OpKind::Yield => {}
            _ => b.module.copy_op(op, b.position, &mut mapping),
        }
    }
    Ok(())
}
