//! Replaces each dispatch region by dispatches of kernels. Equal regions share their kernels.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::choices::Choices;
use super::kernel::{Kernel, Source};
use super::key::Key;
use super::packing::Packed;
use super::region::Region;
use super::schedules::{self, Schedule};
use crate::ir::expr::element_count;
use crate::ir::{
    Access, Block, Builder, EntryPoint, EntryRef, Expr, IntPredicate, MemorySpace, Module, Op, OpKind, Position,
    Relation, ScalarOp, ScalarType, Type, Value, Values,
};
use crate::{Result, Target};

/// A kernel, and what a dispatch of it needs.
struct Variant {
    entry: EntryRef,
    workload: Expr,
    parameters: Vec<Expr>,
    iterations: Expr,
}

/// The kernels of a region.
struct Scheduled {
    general: Variant,
    /// A kernel to use instead when the size is at most the number.
    small: Option<(Expr, i64, Variant)>,
    packed: Vec<Packed>,
}

/// Turns the `dispatch` phase into the `kernels` phase.
pub fn schedule(module: &mut Module, target: &Target) -> Result<()> {
    let mut regions = module.all_ops();
    regions.retain(|&op| module[op].kind == OpKind::DispatchRegion);
    let mut known: FxHashMap<Key, Arc<Scheduled>> = FxHashMap::default();
    let first_number = module.ops(module.top()).filter(|&op| matches!(module[op].kind, OpKind::Executable(_))).count();
    for op in regions {
        let key = Key::of(module, op);
        let scheduled = match known.get(&key) {
            Some(scheduled) => scheduled.clone(),
            None => Arc::new(build_executable(module, op, &key, first_number + known.len(), target)?),
        };
        dispatch(module, op, &scheduled, target)?;
        known.insert(key, scheduled);
    }
    // This drops what the kernels did not use, and packs a constant once however many regions read it.
    crate::passes::canonicalize(module);
    crate::passes::cse(module);
    Ok(())
}

fn build_executable(module: &mut Module, op: Op, key: &Key, number: usize, target: &Target) -> Result<Scheduled> {
    let region = Region::analyze(module, op)?;
    let choices = Choices::new(target.winners.get(key.digest(target)), None);
    let plan = schedules::plan(module, &region, &key.is_constant, target, choices)?;
    let names = kernel_names(module, &region, &*plan.general);
    let symbol: Arc<str> = format!("k{number}").into();
    let executable = module.create(OpKind::Executable(symbol.clone()), &[], [], module[op].location.clone());
    module.place(executable, Position::End(module.top()));
    let block = module.add_body(executable, []);
    let mut build = |schedule: &dyn Schedule, name: String| {
        let entry = EntryRef { executable: symbol.clone(), entry: name.into() };
        build_entry(module, block, (op, &region), &plan.packed, schedule, entry)
    };
    let [general, small] = names;
    let general = build(&*plan.general, general);
    let small = plan.small.as_ref().map(|(size, most, schedule)| (size.clone(), *most, build(&**schedule, small)));
    Ok(Scheduled { general, small, packed: plan.packed })
}

/// The names of a region's general kernel, and of its kernel for small sizes.
pub(super) fn kernel_names(module: &Module, region: &Region, general: &dyn Schedule) -> [String; 2] {
    let name = format!("{}{}", general.name(), fused_names(module, region.body));
    [name.clone(), name + "_small"]
}

/// The first few kinds of scalar op in a region, as a suffix for its name.
fn fused_names(module: &Module, body: Block) -> String {
    let mut names: Vec<&str> = Vec::new();
    for op in module
        .ops(body)
        .filter(|&op| matches!(module[op].kind, OpKind::Scalar(_) | OpKind::Concat(_) | OpKind::Generate(_)))
    {
        let name = module[op].kind.name().rsplit('.').next().unwrap_or_default();
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names.iter().take(4).flat_map(|name| ["_", name]).collect()
}

fn build_entry(
    module: &mut Module,
    executable: Block,
    (op, region): (Op, &Region),
    packed: &[Packed],
    schedule: &dyn Schedule,
    name: EntryRef,
) -> Variant {
    let location = module[op].location.clone();
    let mut interface = EntryPoint {
        name: name.entry.clone(),
        tile: [1; 3],
        workgroup_size: [1; 3],
        access: Vec::new(),
        zeroed: schedule.needs_zeros(),
        trusted: true,
        cost: None,
    };
    let entry = module.create(OpKind::Entry(interface.clone().into()), &[], [], location.clone());
    module.place(entry, Position::End(executable));
    let body = module.add_body(entry, []);
    let mut bind = |module: &mut Module, shape: &[Expr], element: ScalarType, access: Access| {
        interface.access.push(access);
        module.add_argument(body, Type::memref(&[element_count(shape)], element, MemorySpace::Device))
    };

    let mut sources = FxHashMap::default();
    let arguments = module[region.body].arguments.clone();
    for (position, &argument) in arguments.iter().enumerate() {
        let ty = module.ty(argument).clone();
        let (value, shape, layout) = match packed.iter().find(|packed| packed.argument == position) {
            Some(packed) => (packed.value, packed.pack.shape.clone(), Some(packed.unpack.clone())),
            None if ty.is_tensor() => (argument, ty.shape().to_vec(), None),
            None => continue,
        };
        sources
            .insert(value, Source::Buffer { binding: bind(module, &shape, ty.element(), Access::Read), shape, layout });
    }
    let results = module.types(&module[op].results);
    let outputs: Vec<Value> = results.iter().map(|ty| bind(module, ty.shape(), ty.element(), Access::Write)).collect();
    for argument in arguments {
        if !module.ty(argument).is_tensor() {
            sources.insert(argument, Source::Parameter(module.add_argument(body, module.ty(argument).clone())));
        }
    }

    let mut kernel = Kernel::new(module, body, location);
    kernel.sources = sources;
    let mut workload = Expr::default();
    if results.iter().any(|ty| ty.element_count() != 0) {
        let launch = schedule.build(&mut kernel, region, &outputs);
        (workload, interface.tile[0], interface.workgroup_size[0]) =
            (launch.workload, launch.tile as u32, launch.workgroup_size as u32);
    }
    kernel.push(OpKind::Yield, &[], []);
    interface.cost = Some(kernel.cost(op));
    let Kernel { parameters, iterations, has_uncounted_loop, .. } = kernel;
    // The checks for hand-written kernels notice a loop that the driver cuts short.
    interface.trusted = !has_uncounted_loop;
    module.set_kind(entry, OpKind::Entry(interface.into()));
    Variant { entry: name, workload, parameters: parameters.into_iter().map(|(size, _)| size).collect(), iterations }
}

/// Replaces the region `op` by a dispatch, or by a choice of two.
fn dispatch(module: &mut Module, op: Op, scheduled: &Scheduled, target: &Target) -> Result<()> {
    let (mut inputs, types) = (module[op].operands[3..].to_vec(), module.types(&module[op].results));
    let mut b = Builder::before(module, op);
    for packed in &scheduled.packed {
        inputs[packed.argument] = packed.apply(&mut b, inputs[packed.argument])?;
    }
    b.location = b.module.fused_location(op);
    inputs.sort_by_key(|&input| !b.ty(input).is_tensor());
    let launch = |b: &mut Builder<'_>, variant: &Variant| -> Result<Values> {
        if let Some(budget) = target.loop_budget {
            let message = || {
                format!(
                    "this driver stops a kernel after {budget} loop iterations, and this one needs more; use a newer driver"
                )
            };
            let limit = b.location.limit(message());
            b.require(&variant.iterations, Relation::AtMost, &i64::from(budget).into(), message).map_err(|_| limit)?;
        }
        let mut operands = vec![b.size(&variant.workload), b.index(1), b.index(1)];
        operands.extend(&inputs);
        operands.extend(variant.parameters.iter().map(|size| b.size(size)));
        let dispatch = b.push(OpKind::Dispatch(variant.entry.clone()), &operands, types.clone());
        Ok(b.module[dispatch].results.clone())
    };
    let results = match &scheduled.small {
        None => launch(&mut b, &scheduled.general)?,
        Some((size, most, small)) => {
            let operands = [b.size(size), b.index(*most)];
            let is_small = b.scalar(ScalarOp::CmpI(IntPredicate::Sle), &operands)?;
            let choice = b.push(OpKind::If, &[is_small], types.clone());
            for variant in [small, &scheduled.general] {
                b.add_body(choice, [], OpKind::ScfYield, |b, _| launch(b, variant))?;
            }
            b.module[choice].results.clone()
        }
    };
    module.replace_op(op, &results);
    Ok(())
}
