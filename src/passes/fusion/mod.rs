//! Forms dispatch regions: groups of tensor ops that become one kernel.
//!
//! A group has a *root* (a contraction, or reductions along the same axes) or is a plain map. First [`consumers`] walks
//! forwards, and adds to each root the ops that need only what one point of its loops computes. Then [`producers`]
//! walks backwards, and either recomputes each other op in the groups that read it or gives it a group of its own.
//! Views are recomputed, unless they chain. Only then does [`outline`] move anything.

mod consumers;
mod outline;
mod placement;
mod producers;

use rustc_hash::{FxHashMap, FxHashSet};

pub use placement::Loops;

use crate::Target;
use crate::ir::{Block, Module, Op, OpKind, ScalarOp, Value, Values};

/// The most ops in one group, which bounds the size of a kernel and the depth of recursion over it.
const LARGEST_GROUP: usize = 128;

/// The most views that are recomputed through one another. Those that cannot be merged could else chain for ever.
const LONGEST_CHAIN: usize = 16;

/// Ops that run as one kernel.
#[derive(Default)]
struct Group {
    /// Its ops, the last first. An op that is recomputed is in several groups.
    ops: Vec<Op>,
    /// The tensors that it must bind to read, as far as is decided.
    reads: FxHashSet<Value>,
    /// The most bindings that its results can take.
    write_bindings: u64,
    /// The values that it stores.
    results: Values,
    /// For a group with a root, the op before which it must run: the first after the root that is in no group.
    deadline: Option<Op>,
}

/// The groups of one block.
struct Plan<'a> {
    module: &'a Module,
    target: &'a Target,
    /// The ops that belong in some group.
    fusable: FxHashSet<Op>,
    /// The views that are stored because they end a long chain.
    chain_ends: FxHashSet<Value>,
    groups: Vec<Group>,
    /// The group that computes a value, for the values that only one group does.
    home: FxHashMap<Value, usize>,
}

/// Moves every tensor op of `block` into a dispatch region.
pub(super) fn fuse_block(module: &mut Module, block: Block, target: &Target) {
    let ops: Vec<Op> = module.ops(block).collect();
    let mut plan = Plan {
        module,
        target,
        fusable: fusable(module, &ops),
        chain_ends: chain_ends(module, &ops),
        groups: Vec::new(),
        home: FxHashMap::default(),
    };
    plan.attach_consumers(&ops);
    plan.attach_producers(&ops);
    let Plan { groups, fusable, .. } = plan;
    outline::outline(module, &ops, &fusable, &groups);
}

/// The tensor ops, less those that are computed on the host when a session is made.
fn fusable(module: &Module, ops: &[Op]) -> FxHashSet<Op> {
    let (mut fusable, mut precomputed) = (FxHashSet::default(), FxHashSet::default());
    for &op in ops.iter().rev() {
        let data = &module[op];
        let feeds_precomputed =
            data.results.iter().flat_map(|&result| module.uses(result)).any(|used| precomputed.contains(&used.op));
        let is_fusable = match data.kind {
            OpKind::Scalar(_) => module.ty(data.results[0]).is_tensor(),
            OpKind::View(_) | OpKind::Generate(_) | OpKind::Concat(_) => true,
            _ => Loops::of(module, op).is_some(),
        };
        if feeds_precomputed || matches!(data.kind, OpKind::Precompute | OpKind::BufferConstant) {
            precomputed.insert(op);
        } else if is_fusable {
            fusable.insert(op);
        }
    }
    fusable
}

fn chain_ends(module: &Module, ops: &[Op]) -> FxHashSet<Value> {
    let mut lengths: FxHashMap<Value, usize> = FxHashMap::default();
    for data in ops.iter().map(|&op| &module[op]).filter(|data| matches!(data.kind, OpKind::View(_))) {
        let before = data.operands.iter().filter_map(|operand| lengths.get(operand)).max().unwrap_or(&0);
        lengths.insert(data.results[0], (before + 1) % LONGEST_CHAIN);
    }
    lengths.into_iter().filter_map(|(view, length)| (length == 0).then_some(view)).collect()
}

/// The bindings that a group may use for tensors. One more is kept for the word that failed assertions set.
pub fn binding_budget(target: &Target) -> u64 {
    u64::from(target.bindings).saturating_sub(1)
}

/// The bindings that `value` takes. A tensor of unknown size is taken to fit in one, which each run checks.
pub fn bindings_of(module: &Module, value: Value, target: &Target) -> u64 {
    module.ty(value).static_bytes().map_or(1, |bytes| target.bindings_for(bytes))
}

/// The tensors behind the views that `value` is made of, stopping at those that are `stored`. Splats need no binding.
pub(super) fn sources(module: &Module, value: Value, stored: impl Fn(Value) -> bool) -> Values {
    let (mut found, mut pending) = (Values::new(), vec![value]);
    while let Some(value) = pending.pop() {
        match module.producer(value).map(|op| &module[op]) {
            Some(op) if matches!(op.kind, OpKind::View(_)) && !stored(value) => pending.extend(&op.operands),
            _ if is_splat(module, value) || !module.ty(value).is_tensor() => {}
            _ => found.push(value),
        }
    }
    found
}

fn is_splat(module: &Module, value: Value) -> bool {
    module.splat_bits(value).is_some()
}

impl Plan<'_> {
    fn bindings(&self, values: impl IntoIterator<Item = Value>) -> u64 {
        values.into_iter().map(|value| bindings_of(self.module, value, self.target)).sum()
    }

    /// The op that defines `value`, if it belongs in a group.
    fn fusable_producer(&self, value: Value) -> Option<Op> {
        self.module.producer(value).filter(|op| self.fusable.contains(op))
    }

    /// The tensors that a group binds in order to read `value`.
    fn sources(&self, value: Value) -> Values {
        sources(self.module, value, |view| {
            self.home.contains_key(&view) || self.chain_ends.contains(&view) || self.fusable_producer(view).is_none()
        })
    }

    /// Whether `op` has a loop, which in a root's loops could take an invocation past the driver's budget.
    fn needs_own_budget(&self, op: Op) -> bool {
        let loops = |op: Op| {
            matches!(
                self.module[op].kind,
                OpKind::For | OpKind::While | OpKind::Scalar(ScalarOp::IPowI | ScalarOp::RemF)
            )
        };
        self.target.loop_budget.is_some() && self.module.walk(op).into_iter().any(loops)
    }

    /// Whether `value` must be in memory, since an op that is in no group reads it or it ends a chain.
    fn escapes(&self, value: Value) -> bool {
        self.chain_ends.contains(&value) || self.module.uses(value).iter().any(|used| !self.fusable.contains(&used.op))
    }
}
