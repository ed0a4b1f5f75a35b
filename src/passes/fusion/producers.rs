//! Decides, for each op that no root took, whether its readers recompute it or it is stored.

use rustc_hash::FxHashMap;

use super::{Group, LARGEST_GROUP, Plan, binding_budget, is_splat};
use crate::ir::{Op, OpKind, ScalarClass, ScalarOp, Value};

/// The most that a value may cost, in cheap ops, to be recomputed by a reader that takes each element many times.
const CHEAP_TO_REPEAT: u32 = 1;
/// The same for a value that a few readers each take once.
const CHEAP_TO_SHARE: u32 = 8;
/// How many is a few.
const FEW_READERS: usize = 4;
/// The same for a single number, which is computed outside the loops, and for weights, which stay small that way.
const CHEAP_TO_UNPACK: u32 = 24;

/// One way in which a group reads a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Reader {
    group: usize,
    /// Readers in a group that have the same path read the same element, and so share the work.
    path: u32,
    /// Whether it takes each element many times.
    repeats: bool,
}

/// What it takes to recompute an element of a value from those that are surely in memory.
#[derive(Clone, Copy)]
struct Effort {
    cost: u32,
    is_constant: bool,
}

impl Plan<'_> {
    pub(super) fn attach_producers(&mut self, ops: &[Op]) {
        let module = self.module;
        let efforts = self.efforts(ops);
        let mut readers: FxHashMap<Value, Vec<Reader>> = FxHashMap::default();
        let mut paths = 0;
        for &op in ops.iter().rev().filter(|op| self.fusable.contains(op)).collect::<Vec<_>>() {
            let data = &module[op];
            let of_results: Vec<_> =
                data.results.iter().map(|result| readers.remove(result).unwrap_or_default()).collect();
            let mut computed_by = match self.home.get(&data.results[0]) {
                Some(&home) => {
                    for (&result, readers) in data.results.iter().zip(&of_results) {
                        if self.escapes(result) || readers.iter().any(|reader| reader.group != home) {
                            self.groups[home].results.push(result);
                        }
                    }
                    vec![Reader { group: home, path: 0, repeats: false }]
                }
                None => self.share_out(op, of_results.concat(), efforts[&data.results[0]]),
            };
            let mut groups: Vec<_> = computed_by.iter().map(|reader| reader.group).collect();
            groups.dedup();
            groups.into_iter().for_each(|group| self.groups[group].ops.push(op));

            if !matches!(data.kind, OpKind::Scalar(_) | OpKind::Reduce(_)) {
                for reader in &mut computed_by {
                    paths += 1;
                    reader.path = paths;
                }
            }
            for (position, &operand) in data.operands.iter().enumerate() {
                let repeats = self.repeats(op, position);
                let passed_on =
                    computed_by.iter().map(|reader| Reader { repeats: reader.repeats || repeats, ..*reader });
                readers.entry(operand).or_default().extend(passed_on);
            }
        }
    }

    /// Whether `op` takes each element of an operand many times.
    fn repeats(&self, op: Op, operand: usize) -> bool {
        let data = &self.module[op];
        match &data.kind {
            OpKind::Contract(_) | OpKind::Generate(_) => true,
            OpKind::Attention(_) => operand < 3,
            OpKind::View(_) => {
                // Padding makes a view a little larger without repeating anything.
                let count = |value| self.module.ty(value).element_count();
                !(count(data.results[0]) * 2).is_at_most(count(data.operands[operand]) * 3)
            }
            _ => false,
        }
    }

    /// Returns the readers that will compute `op`: all those of its result, or a new group that stores it.
    fn share_out(&mut self, op: Op, mut readers: Vec<Reader>, effort: Effort) -> Vec<Reader> {
        let data = &self.module[op];
        let result = data.results[0];
        readers.sort();
        readers.dedup();
        let is_view = matches!(data.kind, OpKind::View(_)) && !self.chain_ends.contains(&result);
        let sources: Vec<Value> = data.operands.iter().flat_map(|&operand| self.sources(operand)).collect();
        let reads_with = |group: &Group| {
            let mut reads = group.reads.clone();
            reads.remove(&result);
            reads.extend(&sources);
            reads
        };
        let must_store = self.escapes(result);
        let own_bindings = self.bindings(must_store.then_some(result));
        let has_room = |reader: &Reader| {
            let group = &self.groups[reader.group];
            group.ops.len() < LARGEST_GROUP
                && self.bindings(reads_with(group)) + group.write_bindings + own_bindings <= binding_budget(self.target)
        };
        if !is_view {
            let sharer = self.map_that_can_store(result, &readers);
            if (must_store && sharer.is_none())
                || self.needs_own_budget(op)
                || !self.is_cheap(result, effort, &readers)
                || !readers.iter().all(has_room)
            {
                readers.clear();
            } else {
                readers
                    .iter()
                    .for_each(|reader| self.groups[reader.group].reads = reads_with(&self.groups[reader.group]));
                if let Some(sharer) = sharer {
                    self.groups[sharer].write_bindings += own_bindings;
                    self.groups[sharer].results.push(result);
                }
                return readers;
            }
        }
        if must_store || !is_view {
            readers.push(Reader { group: self.groups.len(), path: 0, repeats: false });
            let (reads, results) = (sources.into_iter().collect(), data.results.clone());
            self.groups.push(Group { reads, write_bindings: self.bindings([result]), results, ..Group::default() });
        }
        readers
    }

    /// The map that is the only reader of `value`, element for element, if the block also yields it, as an LSTM's step
    /// does its cell. Nothing else waits for it then, so it can be one more result of that map.
    fn map_that_can_store(&self, value: Value, readers: &[Reader]) -> Option<usize> {
        let &[Reader { group, path: 0, .. }] = readers else { return None };
        let last = self.module[self.module.block_of(self.module.producer(value)?)?].last;
        let mut others = self.module.uses(value).iter().filter(|used| !self.fusable.contains(&used.op));
        let is_map = self.groups[group].results.first().is_some_and(|result| !self.home.contains_key(result));
        (is_map && self.escapes(value) && others.all(|used| Some(used.op) == last)).then_some(group)
    }

    fn is_cheap(&self, value: Value, effort: Effort, readers: &[Reader]) -> bool {
        let is_single = self.module.ty(value).element_count() == 1;
        match readers {
            [Reader { repeats: false, .. }] => true,
            _ if is_single => effort.cost <= CHEAP_TO_UNPACK,
            _ if readers.len() > FEW_READERS => false,
            _ if effort.is_constant => effort.cost <= CHEAP_TO_UNPACK,
            _ if readers.iter().any(|reader| reader.repeats) => effort.cost <= CHEAP_TO_REPEAT,
            _ => effort.cost <= CHEAP_TO_SHARE,
        }
    }

    fn efforts(&self, ops: &[Op]) -> FxHashMap<Value, Effort> {
        let mut efforts: FxHashMap<Value, Effort> = FxHashMap::default();
        for &op in ops.iter().filter(|op| self.fusable.contains(op)) {
            let data = &self.module[op];
            if self.home.contains_key(&data.results[0]) {
                continue;
            }
            let mut total = Effort { cost: self.cost(op), is_constant: true };
            for (position, &operand) in data.operands.iter().enumerate() {
                let stored = Effort { cost: 0, is_constant: self.module.as_constant(operand).is_some() };
                let will_be_stored = |effort: &Effort| {
                    let is_dear = effort.cost > CHEAP_TO_REPEAT && !effort.is_constant;
                    let is_view = || {
                        self.module.producer(operand).is_some_and(|op| matches!(self.module[op].kind, OpKind::View(_)))
                    };
                    !is_view() && (self.escapes(operand) || (is_dear && self.repeats(op, position)))
                };
                let effort = efforts.get(&operand).copied().filter(|effort| !will_be_stored(effort)).unwrap_or(stored);
                if !data.operands[..position].contains(&operand) && !is_splat(self.module, operand) {
                    total = Effort {
                        cost: total.cost.saturating_add(effort.cost),
                        is_constant: total.is_constant && effort.is_constant,
                    };
                }
            }
            efforts.insert(data.results[0], total);
        }
        efforts
    }

    /// The work of `op` itself for one element, in cheap ops.
    fn cost(&self, op: Op) -> u32 {
        use ScalarOp::*;
        match &self.module[op].kind {
            OpKind::Scalar(ExtF | ExtSI | ExtUI | TruncI | Bitcast) | OpKind::View(_) => 0,
            OpKind::Scalar(AddF | SubF | MulF | NegF | AbsF | Fma | MinimumF | MaximumF | MinNumF | MaxNumF) => 1,
            OpKind::Scalar(DivSI | DivUI | FloorDivSI | RemSI | RemUI | IPowI) => 6,
            OpKind::Scalar(scalar) if matches!(scalar.class(), ScalarClass::Float(_)) => 6,
            OpKind::Concat(_) => self.module[op].operands.len() as u32,
            OpKind::Generate(_) => {
                self.module.walk(op).into_iter().skip(1).map(|nested| self.cost(nested)).fold(0, u32::saturating_add)
            }
            OpKind::For => u32::MAX,
            OpKind::Constant(_) | OpKind::Size(_) | OpKind::Yield | OpKind::ScfYield => 0,
            _ => 1,
        }
    }
}
