//! Common subexpression elimination.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};
use smallvec::SmallVec;

use crate::ir::{Block, Module, Op, OpKind, Value};

/// Replaces each pure op or requirement with an equal one that always runs before it.
pub fn cse(module: &mut Module) {
    Available::default().visit_block(module, module.top());
}

/// The ops that dominate the one at hand, in its isolated region.
#[derive(Default)]
struct Available {
    by_hash: FxHashMap<u64, SmallVec<Op, 1>>,
    /// Their hashes, in order.
    added: Vec<u64>,
}

impl Available {
    fn visit_block(&mut self, module: &mut Module, block: Block) {
        let mut next = module[block].first;
        while let Some(op) = next {
            next = module.next(op);
            if module[op].kind.is_isolated() {
                Self::default().visit_regions(module, op);
            } else {
                self.visit_regions(module, op);
            }
            if !module[op].kind.is_pure() && !matches!(module[op].kind, OpKind::Require(_)) {
                continue;
            }
            let hash = hash_op(module, op);
            let candidates = self.by_hash.entry(hash).or_default();
            match candidates.iter().find(|&&earlier| are_equal(module, earlier, op, &mut FxHashMap::default())) {
                Some(&earlier) => module.replace_op(op, &module[earlier].results.clone()),
                None => {
                    candidates.push(op);
                    self.added.push(hash);
                }
            }
        }
    }

    fn visit_regions(&mut self, module: &mut Module, op: Op) {
        for region in module[op].regions.clone() {
            let mut marks = vec![self.added.len()];
            for (block, depth) in module.dominator_order(region) {
                marks.truncate(depth + 1);
                self.forget_since(marks[depth]);
                self.visit_block(module, block);
                marks.push(self.added.len());
            }
            self.forget_since(marks[0]);
        }
    }

    fn forget_since(&mut self, count: usize) {
        for hash in self.added.drain(count..) {
            self.by_hash.entry(hash).or_default().pop();
        }
    }
}

fn hash_op(module: &Module, op: Op) -> u64 {
    let (data, mut hasher) = (&module[op], FxHasher::default());
    (&data.kind, &data.operands).hash(&mut hasher);
    data.results.iter().for_each(|&result| module.ty(result).hash(&mut hasher));
    if !data.regions.is_empty() {
        module.walk(op).into_iter().for_each(|nested| module[nested].kind.hash(&mut hasher));
    }
    hasher.finish()
}

/// Whether `a` and `b` do the same, given what each value that `b` reads stands for in `a`.
fn are_equal(module: &Module, a: Op, b: Op, twins: &mut FxHashMap<Value, Value>) -> bool {
    let (first, second) = (&module[a], &module[b]);
    let same_types = |a: &[Value], b: &[Value]| a.iter().map(|&a| module.ty(a)).eq(b.iter().map(|&b| module.ty(b)));
    let blocks = |op: Op| module[op].regions.iter().map(|&region| module[region].blocks.first().copied());
    let are_alike = (&first.kind, first.attributes) == (&second.kind, second.attributes)
        && first.operands.iter().eq(second.operands.iter().map(|value| twins.get(value).unwrap_or(value)))
        && same_types(&first.results, &second.results);
    are_alike
        && blocks(a).zip(blocks(b)).all(|pair| {
            let (Some(a), Some(b)) = pair else { return pair == (None, None) };
            twins.extend(module[b].arguments.iter().copied().zip(module[a].arguments.iter().copied()));
            // Each ends with its only terminator, so blocks of different lengths differ before either ends.
            module.ops(a).zip(module.ops(b)).all(|(a, b)| {
                twins.extend(module[b].results.iter().copied().zip(module[a].results.iter().copied()));
                are_equal(module, a, b, twins)
            })
        })
}
