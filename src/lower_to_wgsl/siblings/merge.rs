//! Makes one kernel of several, each as a branch.

use rustc_hash::FxHashMap;

use super::{SEPARATOR, interface, memories};
use crate::Result;
use crate::ir::{
    Access, Axis, Builder, Cost, EntryPoint, Expr, IntPredicate, Module, Op, OpKind, Position, ScalarOp, Type, Value,
    Values,
};
use crate::lower_to_wgsl::entry::Entry;
use crate::lower_to_wgsl::kernels::{Executable, Kernels};

/// Kernels that each do the work of all `parts`, whose inputs are at the given positions among their own.
pub fn merge(module: &mut Module, parts: &[(&Kernels, &[usize])], executable: &Executable) -> Result<Kernels> {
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
