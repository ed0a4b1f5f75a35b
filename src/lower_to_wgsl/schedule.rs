//! Replaces the dispatch regions by dispatches of kernels. Equal regions share their kernels.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::dispatch_site::DispatchSite;
use super::kernels::{Draft, Executable, Kernels};
use super::key::Key;
use super::packing::Packed;
use super::siblings;
use crate::ir::{Builder, Module, Op, OpKind, Value, Values};
use crate::{Result, Target};

/// The kernels that have been built, and who runs them.
struct Scheduler<'a> {
    module: &'a mut Module,
    target: &'a Target,
    /// Each set of kernels, with the constants that it reads packed.
    built: Vec<(Kernels, Vec<Packed>)>,
    /// The position in that of each region that is yet to be replaced.
    of_region: FxHashMap<Op, usize>,
    /// The same for sets that run together, each with the positions of its inputs among theirs.
    merged: FxHashMap<Vec<(usize, Vec<usize>)>, usize>,
    dispatched: FxHashSet<usize>,
    first_number: usize,
}

/// Turns the `dispatch` phase into the `kernels` phase.
pub fn schedule(module: &mut Module, target: &Target) -> Result<()> {
    let mut regions = module.all_ops();
    regions.retain(|&op| module[op].kind == OpKind::DispatchRegion);
    let first_number =
        module.ops(module.top()).filter_map(|op| module[op].kind.symbol_name()?.strip_prefix('k')?.parse::<u32>().ok());
    let first_number = first_number.max().map_or(0, |last| last as usize + 1);
    let (built, of_region, merged, dispatched) = Default::default();
    let mut scheduler = Scheduler { module, target, built, of_region, merged, dispatched, first_number };
    scheduler.build(&regions)?;
    regions.into_iter().try_for_each(|op| scheduler.dispatch(op))?;

    let Scheduler { built, dispatched, .. } = scheduler;
    for (_, (kernels, _)) in built.iter().enumerate().filter(|(position, _)| !dispatched.contains(position)) {
        let executable = module.block_of(kernels.entries[0].op).and_then(|block| module.owner(block));
        executable.into_iter().for_each(|executable| module.erase(executable));
    }
    // This drops what the kernels did not use, and packs a constant once however many regions read it.
    crate::passes::canonicalize(module);
    crate::passes::cse(module);
    Ok(())
}

impl Scheduler<'_> {
    /// Builds the kernels of `regions`. Those that may borrow go last, so that a table that is also a product's weights,
    /// as a tied embedding is, is held only as the product packs it.
    fn build(&mut self, regions: &[Op]) -> Result<()> {
        let (lenders, borrowers): (Vec<Op>, Vec<Op>) =
            regions.iter().partition(|&&op| unpacked_arguments(self.module, op).is_empty());
        self.build_together(&lenders, &FxHashMap::default())?;
        let mut packings = FxHashMap::default();
        for op in lenders {
            for packed in &self.built[self.of_region[&op]].1 {
                packings.entry(self.module.after_workload(op)[packed.argument]).or_insert_with(|| packed.clone());
            }
        }
        self.build_together(&borrowers, &packings)
    }

    /// Builds on all cores the kernels of `regions`, which may read constants as `packings` have them.
    fn build_together(&mut self, regions: &[Op], packings: &FxHashMap<Value, Packed>) -> Result<()> {
        let (module, first) = (&*self.module, self.built.len());
        let mut distinct = FxHashMap::default();
        for &op in regions {
            let lend = |argument: usize| packings.get(&module.after_workload(op)[argument])?.lent(module, op, argument);
            let borrowed: Vec<Packed> = unpacked_arguments(module, op).into_iter().filter_map(lend).collect();
            let layouts: Vec<_> = borrowed.iter().map(|packed| (packed.argument, packed.pack.clone())).collect();
            let new = (first + distinct.len(), op, borrowed);
            self.of_region.insert(op, distinct.entry((Key::of(module, op), layouts)).or_insert(new).0);
        }
        let mut distinct: Vec<_> = distinct.into_iter().collect();
        distinct.sort_by_key(|&(_, (position, ..))| position);
        let drafts = distinct.par_iter().with_max_len(1).map(|((key, _), (position, op, borrowed))| {
            Draft::new(module, (*op, key), borrowed, self.first_number + position, self.target)
        });
        for draft in drafts.collect::<Vec<_>>() {
            self.built.push(draft?.add_to(self.module));
        }
        Ok(())
    }

    /// Replaces the region `first` and its siblings, unless it has gone as the sibling of another.
    fn dispatch(&mut self, first: Op) -> Result<()> {
        if !self.of_region.contains_key(&first) {
            return Ok(());
        }
        let kernels = |op: Op| Some(&self.built[*self.of_region.get(&op)?].0);
        let group = siblings::siblings(self.module, first, kernels, self.target);
        let (mut inputs, mut scalars, mut parts) = (Values::new(), Values::new(), Vec::new());
        for op in &group {
            let position = self.of_region.remove(op).unwrap_or_default();
            let mut operands = self.module.after_workload(*op).to_vec();
            let mut b = Builder::before(self.module, first);
            for packed in &self.built[position].1 {
                operands[packed.argument] = packed.apply(&mut b, operands[packed.argument])?;
            }
            scalars.extend(operands.extract_if(.., |operand| !b.ty(*operand).is_tensor()));
            let earlier = inputs.len();
            let place = |operand: Value| {
                inputs[..earlier].iter().position(|&input| input == operand).unwrap_or_else(|| {
                    inputs.push(operand);
                    inputs.len() - 1
                })
            };
            parts.push((position, operands.into_iter().map(place).collect::<Vec<_>>()));
        }
        let position = if let [(only, _)] = parts[..] { only } else { self.merge(first, parts)? };
        self.dispatched.insert(position);

        let results: Values = group.iter().flat_map(|&op| self.module[op].results.clone()).collect();
        let (location, types) = (self.module.fused_location(&group), self.module.types(&results));
        let (kernels, mut b) = (&self.built[position].0, Builder { location, ..Builder::before(self.module, first) });
        inputs.extend(scalars);
        let site = DispatchSite { inputs: &inputs, types: &types, target: self.target };
        let mut results = &site.choose(&mut b, kernels, 0)?[..];
        for op in group {
            let own = results.split_off(..self.module[op].results.len()).unwrap_or_default();
            self.module.replace_op(op, own);
        }
        Ok(())
    }

    /// The position of the kernels that run all `parts`.
    fn merge(&mut self, first: Op, parts: Vec<(usize, Vec<usize>)>) -> Result<usize> {
        if let Some(&known) = self.merged.get(&parts) {
            return Ok(known);
        }
        let location = self.module[first].location.clone();
        let executable = Executable::new(self.module, self.first_number + self.built.len(), location);
        let kernels: Vec<_> = parts.iter().map(|(position, inputs)| (&self.built[*position].0, &inputs[..])).collect();
        let merged = siblings::merge(self.module, &kernels, &executable)?;
        self.built.push((merged, Vec::new()));
        self.merged.insert(parts, self.built.len() - 1);
        Ok(self.built.len() - 1)
    }
}

/// The positions of those arguments of the region `op` that it would never pack itself: all, unless it has a
/// contraction, and else the tables in which it only looks things up.
fn unpacked_arguments(module: &Module, op: Op) -> Vec<usize> {
    let body = module.body(op);
    let packs = module.ops(body).any(|op| matches!(module[op].kind, OpKind::Contract(_)));
    let is_table =
        |argument: Value| module.uses(argument).iter().all(|used| matches!(module[used.op].kind, OpKind::Generate(_)));
    let arguments = module[body].arguments.iter().enumerate();
    arguments.filter(|&(_, &argument)| !packs || is_table(argument)).map(|(position, _)| position).collect()
}
