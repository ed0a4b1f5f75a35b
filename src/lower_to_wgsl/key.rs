//! Tells equal dispatch regions.

use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::FxHashMap;

use crate::ir::{Module, Op, OpKind, Type, Value, Values};
use crate::{Target, Winners};

/// All that a region's kernels depend on.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub is_constant: Vec<bool>,
    /// Each op, with its operands numbered in order of definition, and the types of what it defines.
    ops: Vec<(OpKind, Vec<usize>, Vec<Type>)>,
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
        let is_constant = module[region].operands[3..].iter().map(is_constant).collect();
        let mut key = Self { is_constant, ops: Vec::new(), assertions: Vec::new() };
        let mut numbers: FxHashMap<Value, usize> = FxHashMap::default();
        for op in module.walk(region) {
            let data = &module[op];
            let blocks = data.regions.iter().flat_map(|&region| &module[region].blocks);
            let defined: Values =
                blocks.flat_map(|&block| &module[block].arguments).chain(&data.results).copied().collect();
            let operands = data.operands.iter().filter_map(|operand| numbers.get(operand).copied()).collect();
            key.ops.push((data.kind.clone(), operands, module.types(&defined)));
            key.assertions.extend(matches!(data.kind, OpKind::Assert(_)).then(|| data.location.to_string()));
            let first = numbers.len();
            numbers.extend(defined.into_iter().zip(first..));
        }
        key
    }

    /// What [`Winners`] know the region by. It is the same in every process that has the same `target`.
    pub fn digest(&self, target: &Target) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.is_constant, &self.ops, Target { winners: Winners::default(), ..target.clone() }).hash(&mut hasher);
        hasher.finish()
    }
}
