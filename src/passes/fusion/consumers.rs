//! Starts a group at each root, and adds the consumers that fit its loops.

use rustc_hash::FxHashMap;

use super::{Group, LARGEST_GROUP, Loops, Plan, binding_budget};
use crate::ir::expr::{Atom, Symbol};
use crate::ir::{Expr, Op, OpKind, ScalarOp, Value};

/// The most reductions in one group. Each is a pass over the row, and all count against the loop budget.
const MOST_REDUCTIONS: usize = 6;

/// A group that is still taking consumers.
struct Open {
    group: usize,
    loops: Loops,
    /// The placement of each of its values, and how many of that value's uses are not in the group.
    values: FxHashMap<Value, (Vec<Expr>, usize)>,
    reductions: usize,
}

impl Plan<'_> {
    /// Groups and the ops outside them run in the order in which they start, so there can be no cycle as long as an op
    /// joins only the last of those *steps* that it depends on.
    pub(super) fn attach_consumers(&mut self, ops: &[Op]) {
        let module = self.module;
        let mut steps: Vec<Option<Open>> = vec![None];
        let mut last_step: FxHashMap<Value, usize> = FxHashMap::default();
        let mut bound_at: FxHashMap<Symbol, usize> = FxHashMap::default();
        for &op in ops {
            let step_of = |value: &Value| last_step.get(value).copied().unwrap_or(0);
            let mut step = module[op].operands.iter().map(step_of).max().unwrap_or(0);
            if !self.fusable.contains(&op) {
                if !matches!(module[op].kind, OpKind::Constant(_)) {
                    let waiting = self.groups.iter_mut().rev().take_while(|group| group.deadline.is_none());
                    waiting.for_each(|group| group.deadline = Some(op));
                    step = steps.len();
                    steps.push(None);
                }
                if module.may_bind_sizes(op) {
                    module.symbols_in(op).into_iter().for_each(|symbol| _ = bound_at.entry(symbol).or_insert(step));
                }
            } else {
                if !bound_at.is_empty() {
                    step = module
                        .symbols_in(op)
                        .iter()
                        .filter_map(|symbol| bound_at.get(symbol))
                        .fold(step, |a, &b| a.max(b));
                }
                let root = Loops::of(module, op);
                // A reduction may also share the passes of one that it does not depend on, as a variance does a mean's.
                let candidates = [Some(step), root.as_ref().map(|_| steps.len() - 1)];
                let joined = candidates.into_iter().flatten().find(|&candidate| {
                    let Some(open) = &mut steps[candidate] else { return false };
                    let is_ready = |operand: &Value| step_of(operand) < candidate || open.values.contains_key(operand);
                    module[op].operands.iter().all(is_ready) && self.try_join(open, op)
                });
                if let Some(joined) = joined {
                    step = joined;
                } else if let Some(loops) = root {
                    let placement = loops.root_placement();
                    let mut open =
                        Open { group: self.groups.len(), loops, values: FxHashMap::default(), reductions: 0 };
                    self.groups.push(Group::default());
                    self.join(&mut open, op, placement);
                    step = steps.len();
                    // No invocation of a scatter knows the final value of an element.
                    steps.push((!matches!(module[op].kind, OpKind::Scatter(_))).then_some(open));
                }
            }
            last_step.extend(module[op].results.iter().map(|&result| (result, step)));
        }
    }

    fn try_join(&mut self, open: &mut Open, op: Op) -> bool {
        if self.needs_own_budget(op) || (open.loops.reduced.is_none() && self.only_feeds_reductions(open, op)) {
            return false;
        }
        if self.only_widens_operand(op) {
            return false;
        }
        let placed = |value| open.values.get(&value).map(|(placement, _)| &placement[..]);
        let Some(placement) = open.loops.place(self.module, op, placed) else { return false };
        let (reads, write_bindings) = self.needs_with(open, op);
        let read_bindings = self.bindings(self.groups[open.group].reads.iter().copied().chain(reads));
        let fits = read_bindings + write_bindings <= binding_budget(self.target)
            && open.values.len() < LARGEST_GROUP / 2
            && (open.reductions < MOST_REDUCTIONS || !matches!(self.module[op].kind, OpKind::Reduce(_)));
        if fits {
            self.join(open, op, placement);
        }
        fits
    }

    /// Whether `op` would be one more result to store, where the reductions that read it could as well compute it.
    fn only_feeds_reductions(&self, open: &Open, op: Op) -> bool {
        let data = &self.module[op];
        let is_stored_anyway = |operand: &Value| self.module.uses(*operand).iter().any(|used| used.op != op);
        let mut users = self.module.uses(data.results[0]).iter().map(|used| &self.module[used.op].kind);
        users.all(|user| matches!(user, OpKind::Reduce(_)))
            && data.operands.iter().filter(|operand| open.values.contains_key(operand)).all(is_stored_anyway)
    }

    /// Whether `op` would make the group store wide what contractions can as well read narrow.
    fn only_widens_operand(&self, op: Op) -> bool {
        let mut users = self.module.uses(self.module[op].results[0]).iter().map(|used| &self.module[used.op].kind);
        self.module[op].kind == ScalarOp::ExtF.into() && users.all(|user| matches!(user, OpKind::Contract(_)))
    }

    /// What more the group would read with `op` in it, and the bindings that it might then write.
    fn needs_with(&self, open: &Open, op: Op) -> (Vec<Value>, u64) {
        let (data, group) = (&self.module[op], &self.groups[open.group]);
        let outside = data.operands.iter().filter(|operand| !open.values.contains_key(operand));
        let mut reads: Vec<_> =
            outside.flat_map(|&operand| self.sources(operand)).filter(|source| !group.reads.contains(source)).collect();
        reads.sort();
        reads.dedup();
        let uses_here = |value: Value| data.operands.iter().filter(|&&operand| operand == value).count();
        let still_used =
            open.values.iter().filter(|&(&value, &(_, uses))| uses > uses_here(value)).map(|(&value, _)| value);
        (reads, self.bindings(still_used.chain(data.results.iter().copied())))
    }

    fn join(&mut self, open: &mut Open, op: Op, placement: Vec<Expr>) {
        let data = &self.module[op];
        let (reads, write_bindings) = self.needs_with(open, op);
        let group = &mut self.groups[open.group];
        group.reads.extend(reads);
        group.write_bindings = write_bindings;
        open.reductions += usize::from(matches!(data.kind, OpKind::Reduce(_)));
        for operand in &data.operands {
            open.values.entry(*operand).and_modify(|(_, uses)| *uses -= 1);
        }
        for &result in &data.results {
            open.values.insert(result, (placement.clone(), self.module.uses(result).len()));
            if self.is_worth_storing(op, result) {
                self.home.insert(result, open.group);
            }
        }
    }

    /// Readers of a view usually read its source. But one that merges axes would cost them a division for each element,
    /// where storing through it costs nothing.
    fn is_worth_storing(&self, op: Op, result: Value) -> bool {
        let OpKind::View(view) = &self.module[op].kind else { return true };
        let source = self.module[op].operands[0];
        let source_type = self.module.ty(source);
        let divides = || {
            let position = crate::ir::expr::linearize(&view.map, source_type.shape());
            position.any_atom(|atom| matches!(atom, Atom::Binary(binary) if binary.lhs.has_vars()))
        };
        self.escapes(result) || (self.module.uses(source).len() == 1 && divides())
    }
}
