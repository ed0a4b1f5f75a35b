//! Makes the `gl.entry` that runs a region by one schedule.

use rustc_hash::FxHashMap;

use super::kernel::{Kernel, Source};
use super::packing::Packed;
use super::region::Region;
use super::schedules::Schedule;
use crate::ir::expr::element_count;
use crate::ir::{
    Access, Block, EntryPoint, EntryRef, Expr, MemorySpace, Module, Op, OpKind, Position, ScalarType, Type, Value,
};

/// A kernel, and what a dispatch of it needs.
pub(super) struct Entry {
    pub op: Op,
    pub name: EntryRef,
    pub workload: Expr,
    /// The sizes that it takes after the region's own operands.
    pub parameters: Vec<Expr>,
    /// A bound on the loop iterations that one invocation runs.
    pub iterations: Expr,
}

/// Adds to `executable` the kernel for the region `op`.
pub(super) fn build_entry(
    module: &mut Module,
    executable: Block,
    (op, region): (Op, &Region),
    packed: &[Packed],
    schedule: &dyn Schedule,
    name: EntryRef,
) -> Entry {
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
    Entry { op: entry, name, workload, parameters: parameters.into_iter().map(|(size, _)| size).collect(), iterations }
}
