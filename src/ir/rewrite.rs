//! The driver that folds, drops dead code and applies a pattern until nothing changes.
//!
//! An op goes back on the worklist only when an edit touches it, so the time is linear in the size of the module.

use std::collections::VecDeque;

use cranelift_entity::SecondaryMap;

use super::fold::{self, Folded};
use super::{Block, Module, Op, OpKind, Position, Trait, Value, Values};

/// Rewrites `module` to a fixed point. `pattern` is offered each op that neither folds nor is dead.
pub fn rewrite(module: &mut Module, mut pattern: impl FnMut(&mut Rewriter<'_>, Op)) {
    let ops = module.all_ops();
    let mut rewriter = Rewriter { module, plain: VecDeque::new(), nesting: Vec::new(), is_queued: SecondaryMap::new() };
    for op in ops {
        rewriter.visit(op);
        if let OpKind::Constant(_) = rewriter.module[op].kind {
            let shared = rewriter.module.share_constant(op);
            if shared != rewriter.module[op].results[0] {
                rewriter.module.replace_op(op, &[shared]);
            }
        }
    }
    while let Some(op) = rewriter.plain.pop_front().or_else(|| rewriter.nesting.pop()) {
        rewriter.is_queued[op] = false;
        if rewriter.module.block_of(op).is_none() {
            continue;
        }
        if rewriter.is_dead(op) {
            rewriter.erase(op);
        } else if !rewriter.fold(op) {
            pattern(&mut rewriter, op);
        }
    }
}

/// Edits a module, and remembers which ops to look at again.
pub struct Rewriter<'m> {
    /// The module. After editing an op directly, call [`changed`](Self::changed).
    pub module: &'m mut Module,
    plain: VecDeque<Op>,
    /// Ops with regions wait for all others, since looking at one can take as long as its body is.
    nesting: Vec<Op>,
    is_queued: SecondaryMap<Op, bool>,
}

impl Rewriter<'_> {
    /// Puts `op` on the worklist.
    pub fn visit(&mut self, op: Op) {
        if !std::mem::replace(&mut self.is_queued[op], true) {
            if self.module[op].regions.is_empty() { self.plain.push_back(op) } else { self.nesting.push(op) }
        }
    }

    /// Looks again at `op`, which is new or was edited in place, at its users, and at what its operands come from.
    pub fn changed(&mut self, op: Op) {
        self.visit(op);
        self.visit_producers(&self.module[op].operands.clone());
        self.module[op].results.clone().into_iter().for_each(|result| self.visit_users(result));
    }

    /// Makes every use of `old` read `new` instead.
    pub fn replace_uses(&mut self, old: Value, new: Value) {
        self.visit_users(old);
        self.visit_producers(&[new]);
        self.module.replace_uses(old, new);
    }

    /// Makes the users of the results of `op` read `values` instead, and erases it.
    pub fn replace(&mut self, op: Op, values: &[Value]) {
        self.module[op].results.clone().into_iter().zip(values).for_each(|(old, &new)| self.replace_uses(old, new));
        self.erase(op);
    }

    /// Erases `op`, whose results must be unused.
    pub fn erase(&mut self, op: Op) {
        self.visit_owner(op);
        self.visit_producers(&self.module[op].operands.clone());
        if !self.module[op].regions.is_empty() {
            self.module.walk(op).into_iter().for_each(|op| self.visit_producers(&self.module[op].operands.clone()));
        }
        self.module.erase(op);
    }

    /// Looks again at the op that `op` is in.
    pub fn visit_owner(&mut self, op: Op) {
        if let Some(owner) = self.module.block_of(op).and_then(|block| self.module.owner(block)) {
            self.visit(owner);
        }
    }

    /// Moves the ops of `block` to `position`, which must be in the same isolated region and not a block's start, with
    /// `arguments` in the place of the block's own.
    pub fn splice(&mut self, block: Block, arguments: &[Value], position: Position) {
        self.module[block]
            .arguments
            .clone()
            .into_iter()
            .zip(arguments)
            .for_each(|(old, &new)| self.replace_uses(old, new));
        while let Some(op) = self.module[block].first {
            self.module.place(op, position);
        }
    }

    fn visit_users(&mut self, value: Value) {
        for position in 0..self.module.uses(value).len() {
            self.visit(self.module.uses(value)[position].op);
        }
    }

    fn visit_producers(&mut self, values: &[Value]) {
        for &value in values {
            if let Some(producer) = self.module.producer(value) {
                self.visit(producer);
            }
        }
    }

    fn fold(&mut self, op: Op) -> bool {
        let (operands, Some(block)) = (self.module[op].operands.clone(), self.module.block_of(op)) else {
            return false;
        };
        match fold::fold(self.module, op) {
            None => return false,
            Some(Folded::InPlace) => {
                self.visit_producers(&operands);
                self.changed(op);
            }
            Some(Folded::Value(value)) => self.replace(op, &[value]),
            Some(Folded::Constants(constants)) => {
                let values: Values = fold::materialize(self.module, op, block, constants);
                self.replace(op, &values);
            }
        }
        true
    }

    fn is_dead(&self, op: Op) -> bool {
        let module = &*self.module;
        let has_no_effect = |op: Op| match &module[op].kind {
            OpKind::For | OpKind::If | OpKind::ScfYield | OpKind::Yield => true,
            kind => kind.is_pure() || kind.traits().contains(&Trait::Droppable),
        };
        let data = &module[op];
        data.results.iter().all(|&result| module.uses(result).is_empty())
            && !data.kind.is_terminator()
            && has_no_effect(op)
            && !module.may_bind_sizes(op)
            && (data.kind.is_pure() || module.walk(op).into_iter().all(has_no_effect))
    }
}
