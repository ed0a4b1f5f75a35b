//! What several passes ask of a module.

use rustc_hash::FxHashSet;

use super::{Block, Module, Op, Value};
use crate::ir::{EntryPoint, EntryRef, Function, OpKind};

impl Module {
    /// The function `@main`, where a run starts.
    pub fn main(&self) -> Option<(Op, &Function)> {
        let op = self.lookup(self.top(), "main")?;
        if let OpKind::Func(function) = &self[op].kind { Some((op, function)) } else { None }
    }

    /// Every kernel.
    pub fn entries(&self) -> impl Iterator<Item = Op> {
        self.all_ops().into_iter().filter(|&op| matches!(self[op].kind, OpKind::Entry(_)))
    }

    /// The kernel that a dispatch names.
    pub fn entry(&self, name: &EntryRef) -> Option<(Op, &EntryPoint)> {
        let executable = self.lookup(self.top(), &name.executable)?;
        let op = self.lookup(self.blocks(executable).next()?, &name.entry)?;
        if let OpKind::Entry(entry) = &self[op].kind { Some((op, entry)) } else { None }
    }

    /// The blocks of all the regions of `op`.
    pub fn blocks(&self, op: Op) -> impl DoubleEndedIterator<Item = Block> + Clone {
        self[op].regions.iter().flat_map(|&region| &self[region].blocks).copied()
    }

    /// The arguments of the blocks of `op`, and then its results.
    pub fn defined_by(&self, op: Op) -> impl Iterator<Item = Value> {
        self.blocks(op).flat_map(|block| &self[block].arguments).chain(&self[op].results).copied()
    }

    /// The operands of a dispatch or a dispatch region that follow its workload.
    pub(crate) fn after_workload(&self, op: Op) -> &[Value] {
        &self[op].operands[3..]
    }

    /// The bits of a constant scalar, or of every element of a splat.
    pub(crate) fn splat_bits(&self, value: Value) -> Option<u64> {
        self.as_constant(value)?.as_splat()
    }

    /// The first op from `first` on that is no constant. A new op before it may read those constants.
    pub(crate) fn past_constants(&self, first: Option<Op>) -> Option<Op> {
        std::iter::successors(first, |&op| self.next(op)).find(|&op| !matches!(self[op].kind, OpKind::Constant(_)))
    }

    /// The ops that `value` is computed by, each after those that it reads.
    pub(crate) fn ops_behind(&self, value: Value) -> Vec<Op> {
        let (mut order, mut seen) = (Vec::new(), FxHashSet::default());
        let mut path = Vec::from_iter(self.producer(value));
        while let Some(&op) = path.last() {
            let mut producers = self[op].operands.iter().filter_map(|&operand| self.producer(operand));
            match producers.find(|&producer| seen.insert(producer)) {
                Some(producer) => path.push(producer),
                None => order.extend(path.pop()),
            }
        }
        order
    }
}
