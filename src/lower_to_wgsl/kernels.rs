//! The kernels for one region: a general one, and some for sizes that allow better.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::choices::Choices;
use super::entry::{Entry, build_entry};
use super::key::Key;
use super::packing::Packed;
use super::region::Region;
use super::rounded::Rounded;
use super::schedules::{self, Schedule};
use crate::ir::{Block, EntryRef, Expr, Location, Module, Op, OpKind, Position, Value};
use crate::{Result, Target};

/// What the name of a kernel for round sizes ends with.
pub(super) const ROUNDED: &str = "_rounded";

pub(super) struct Kernels {
    /// The first kernel whose size is at most its number runs, and the last if there is none.
    pub conditions: Vec<(Expr, i64)>,
    pub entries: Vec<Entry>,
}

/// A new, empty executable.
pub(super) struct Executable {
    op: Op,
    symbol: Arc<str>,
    pub block: Block,
}

impl Executable {
    pub fn new(module: &mut Module, number: usize, location: Location) -> Self {
        let symbol: Arc<str> = format!("k{number}").into();
        let op = module.create(OpKind::Executable(symbol.clone()), &[], [], location);
        module.place(op, Position::End(module.top()));
        Self { op, symbol, block: module.add_body(op, []) }
    }

    pub fn entry(&self, name: String) -> EntryRef {
        EntryRef { executable: self.symbol.clone(), entry: name.into() }
    }
}

/// A region's kernels in a module of their own, so that many can be built at once.
pub(super) struct Draft {
    module: Module,
    executable: Executable,
    kernels: Kernels,
    packed: Vec<Packed>,
}

impl Draft {
    /// Builds executable `number` for the region `op`, which reads the constants `borrowed` as another region packed them.
    pub fn new(
        program: &Module,
        (op, key): (Op, &Key),
        borrowed: &[Packed],
        number: usize,
        target: &Target,
    ) -> Result<Self> {
        let mut module = Module::default();
        let top = module.top();
        let stand_in = |&operand: &Value| (operand, module.add_argument(top, program.ty(operand).clone()));
        let mut values: FxHashMap<_, _> = program[op].operands.iter().map(stand_in).collect();
        let copy = module.copy_op_of(Some(program), op, Position::End(top), &mut values);
        let executable = Executable::new(&mut module, number, program[op].location.clone());
        let borrowed = Packed::in_copy(borrowed, &values);
        let (kernels, packed) = Kernels::build(&mut module, (copy, key), borrowed, &executable, target)?;
        Ok(Self { module, executable, kernels, packed })
    }

    /// Adds the kernels to `program`. Also gives all the constants that they read packed.
    pub fn add_to(mut self, program: &mut Module) -> (Kernels, Vec<Packed>) {
        let end = Position::End(program.top());
        let copy = program.copy_op_of(Some(&self.module), self.executable.op, end, &mut FxHashMap::default());
        self.kernels.entries.iter_mut().zip(program.ops(program.body(copy))).for_each(|(entry, op)| entry.op = op);
        (self.kernels, self.packed)
    }
}

impl Kernels {
    fn build(
        module: &mut Module,
        (op, key): (Op, &Key),
        borrowed: Vec<Packed>,
        executable: &Executable,
        target: &Target,
    ) -> Result<(Self, Vec<Packed>)> {
        let region = Region::analyze(module, op)?;
        let choices = Choices::new(target.winners.get(key.digest(target)), None);
        let plan = schedules::plan(module, &region, &key.is_constant, target, choices)?;
        let [general_name, small_name] = kernel_names(module, &region, &*plan.general);
        let (packed, mut kernels) =
            ([plan.packed, borrowed].concat(), Self { conditions: Vec::new(), entries: Vec::new() });
        let mut add = |module: &mut Module, region: (Op, &Region), packed: &[Packed], schedule: &dyn Schedule, name| {
            kernels.entries.push(build_entry(
                module,
                executable.block,
                region,
                packed,
                schedule,
                executable.entry(name),
            ));
        };

        if let Some((size, most, schedule)) = plan.small {
            kernels.conditions.push((size, most));
            add(module, (op, &region), &packed, &*schedule, small_name);
        }
        if let Some(rounded) = Rounded::copy(module, op, &region) {
            if let Ok(copy) = Region::analyze(module, rounded.op) {
                let schedule = schedules::plan(module, &copy, &key.is_constant, target, choices)?.general;
                let packed = Packed::in_copy(&packed, &rounded.values);
                kernels.conditions.push((rounded.remainder, 0));
                add(module, (rounded.op, &copy), &packed, &*schedule, general_name.clone() + ROUNDED);
            }
            module.erase(rounded.op);
        }
        add(module, (op, &region), &packed, &*plan.general, general_name);
        Ok((kernels, packed))
    }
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
