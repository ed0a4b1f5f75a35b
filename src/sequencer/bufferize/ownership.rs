//! Releases each buffer that stands for a tensor after its last use.
//!
//! A block owns its arguments and a caller owns what is returned. So a branch or a return hands a buffer over if it is
//! the function's own and is not needed again, and hands over a copy otherwise.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::sizes::{byte_length, dim};
use crate::Result;
use crate::ir::{Block, Builder, Module, Op, OpKind, Position, Region, Value, Values};

/// Who releases a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    /// This function.
    Function,
    /// Nobody here: it is an argument or a constant.
    Caller,
    /// It is a cast, so whoever releases its operand.
    Operand,
}

/// The owner of each buffer that was a tensor.
pub type Owners = FxHashMap<Value, Owner>;

/// Buffers of the function's own, in an order that makes the output repeatable.
type Live = BTreeSet<Value>;

/// Adds the `memref.dealloc` ops and the copies to the function whose body is `region`.
pub fn release_dead_buffers(module: &mut Module, region: Region, owners: &Owners) -> Result<()> {
    let blocks = module.reachable_blocks(region);
    let mut pass = Releases { module, owners, live_in: blocks.iter().map(|&block| (block, Live::new())).collect() };
    while blocks.iter().rev().fold(false, |changed, &block| pass.update_liveness(block) | changed) {}
    for block in blocks {
        let held = pass.held_at_end(block);
        pass.release_within(block, held.clone())?;
        pass.leave(block, region, &held)?;
    }
    Ok(())
}

struct Releases<'m> {
    module: &'m mut Module,
    owners: &'m Owners,
    live_in: FxHashMap<Block, Live>,
}

impl Releases<'_> {
    /// The buffer of the function's own that `value` is, or is a cast of.
    fn owned(&self, mut value: Value) -> Option<Value> {
        loop {
            match self.owners.get(&value)? {
                Owner::Function => return Some(value),
                Owner::Caller => return None,
                Owner::Operand => value = self.module[self.module.producer(value)?].operands[0],
            }
        }
    }

    fn all_owned(&self, values: &[Value]) -> Live {
        values.iter().filter_map(|&value| self.owned(value)).collect()
    }

    /// What the terminator of `block`, or anything after it, needs.
    fn held_at_end(&self, block: Block) -> Live {
        let mut held = self.all_owned(self.module.yielded(block));
        held.extend(self.module.successors(block).flat_map(|next| &self.live_in[&next]));
        held
    }

    /// Walks `block` backwards from what is `live` at its end, and tells `dies` what each op is the last to touch.
    fn scan(&self, block: Block, live: &mut Live, mut dies: impl FnMut(Op, Value)) {
        for &op in self.module.ops(block).collect::<Vec<_>>().iter().rev().skip(1) {
            let data = &self.module[op];
            for &buffer in data.operands.iter().chain(&data.results) {
                self.owned(buffer)
                    .filter(|&buffer| live.insert(buffer))
                    .into_iter()
                    .for_each(|buffer| dies(op, buffer));
            }
            data.results.iter().for_each(|result| _ = live.remove(result));
        }
    }

    fn update_liveness(&mut self, block: Block) -> bool {
        let mut live = self.held_at_end(block);
        self.scan(block, &mut live, |_, _| ());
        self.module[block].arguments.iter().for_each(|argument| _ = live.remove(argument));
        let size = live.len();
        self.live_in.insert(block, live).is_some_and(|old| old.len() != size)
    }

    fn release_within(&mut self, block: Block, mut live: Live) -> Result<()> {
        let mut last_uses = BTreeSet::new();
        self.scan(block, &mut live, |op, buffer| _ = last_uses.insert((op, buffer)));
        for op in self.module.ops(block).collect::<Vec<_>>() {
            // An append releases its first operand itself, so it gets a copy of one that is needed again.
            if let (OpKind::BufferAppend, &[list, more]) = (&self.module[op].kind, &self.module[op].operands[..])
                && self.owners.contains_key(&list)
            {
                let own = self.owned(list).filter(|&buffer| self.owned(more) != Some(buffer));
                if !own.is_some_and(|buffer| last_uses.remove(&(op, buffer))) {
                    let list = copy(&mut Builder::before(self.module, op), list)?;
                    self.module.set_operands(op, &[list, more]);
                }
            }
        }
        let mut releases: Vec<_> = last_uses.into_iter().map(|(op, buffer)| (self.module.next(op), buffer)).collect();
        let unused = self.all_owned(&self.module[block].arguments);
        releases.extend(unused.difference(&live).map(|&buffer| (self.module[block].first, buffer)));
        for (next, buffer) in releases {
            let position = next.map_or(Position::End(block), Position::Before);
            Builder { position, ..Builder::at_end(self.module, block) }.push(OpKind::Dealloc, &[buffer], []);
        }
        Ok(())
    }

    /// Settles what is `held` on each way out of `block`.
    fn leave(&mut self, block: Block, region: Region, held: &Live) -> Result<()> {
        let Some(terminator) = self.module[block].last else { return Ok(()) };
        if !matches!(self.module[terminator].kind, OpKind::CondBranch(..)) {
            let needed = self.module.successors(block).next().map(|next| self.live_in[&next].clone());
            return self.hand_over(terminator, held, &needed.unwrap_or_default());
        }
        let jumps: Vec<_> = self.module.jumps(terminator).map(|(next, passed)| (next, passed.to_vec())).collect();
        let (mut targets, mut operands) = (Vec::new(), vec![self.module[terminator].operands[0]]);
        for (next, passed) in jumps {
            let needed = self.live_in[&next].clone();
            if *held == needed && !passed.iter().any(|value| self.owners.contains_key(value)) {
                targets.push(next);
                operands.extend(passed);
                continue;
            }
            // What only one way needs gets a block of its own.
            let edge = self.module.add_block(region, []);
            let jump = Builder::at_end(self.module, edge).push(OpKind::Branch(next), &passed, []);
            self.hand_over(jump, held, &needed)?;
            targets.push(edge);
        }
        self.module.set_kind(terminator, OpKind::CondBranch(targets[0], targets[1]));
        self.module.set_operands(terminator, &operands);
        Ok(())
    }

    /// Makes the operands of a branch or a return buffers of their own, and releases what is no longer `needed`.
    fn hand_over(&mut self, terminator: Op, held: &Live, needed: &Live) -> Result<()> {
        let mut spare: Live = held - needed;
        let mut operands = self.module[terminator].operands.clone();
        for operand in operands.iter_mut().filter(|operand| self.owners.contains_key(operand)) {
            if !self.owned(*operand).is_some_and(|buffer| spare.remove(&buffer)) {
                *operand = copy(&mut Builder::before(self.module, terminator), *operand)?;
            }
        }
        self.module.set_operands(terminator, &operands);
        for buffer in spare {
            Builder::before(self.module, terminator).push(OpKind::Dealloc, &[buffer], []);
        }
        Ok(())
    }
}

fn copy(b: &mut Builder<'_>, source: Value) -> Result<Value> {
    let ty = b.ty(source).clone();
    let dynamic = (0..ty.rank()).filter(|&axis| ty.shape()[axis].as_constant().is_none());
    let sizes: Values = dynamic.map(|axis| dim(b, source, axis)).collect();
    let target = b.push_value(OpKind::Alloc, &sizes, ty.clone());
    let (zero, bytes) = (b.index(0), byte_length(b, source)?);
    b.push(OpKind::DynamicCopy, &[source, zero, target, zero, bytes], []);
    Ok(target)
}
