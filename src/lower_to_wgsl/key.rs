//! Tells equal dispatch regions.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::ir::{Fingerprint, Module, Op, OpKind, Value};
use crate::{Target, Winners};

/// All that a region's kernels depend on.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub is_constant: Vec<bool>,
    ops: Fingerprint,
    /// Assertions name their node.
    assertions: Vec<String>,
}

impl Key {
    pub fn of(module: &Module, region: Op) -> Self {
        let is_constant = |&operand: &Value| {
            module
                .producer(operand)
                .is_some_and(|op| matches!(module[op].kind, OpKind::Constant(_) | OpKind::Precompute))
        };
        let assertions = module.walk(region).into_iter().filter(|&op| matches!(module[op].kind, OpKind::Assert(_)));
        Self {
            is_constant: module.after_workload(region).iter().map(is_constant).collect(),
            ops: Fingerprint::of_op(module, region),
            assertions: assertions.map(|op| module[op].location.to_string()).collect(),
        }
    }

    /// What [`Winners`] know the region by. It is the same in every process that has the same `target`.
    pub fn digest(&self, target: &Target) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.is_constant, &self.ops, Target { winners: Winners::default(), ..target.clone() }).hash(&mut hasher);
        hasher.finish()
    }
}
