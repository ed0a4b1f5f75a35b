//! Hides the latency of loads behind other work.

use rustc_hash::FxHashSet;

use super::Kernel;
use crate::ir::{Op, OpKind, Position, Value};

impl Kernel<'_> {
    /// Builds `fetch` and then `work`, which must not use its values. All that `fetch` does with what it has loaded
    /// comes last, since an invocation waits for a load only where it first uses it.
    pub fn overlap<F, W>(&mut self, fetch: impl FnOnce(&mut Self) -> F, work: impl FnOnce(&mut Self) -> W) -> (F, W) {
        let block = self.scopes[self.innermost()].block;
        let earlier: FxHashSet<Op> = self.module.ops(block).collect();
        let fetched = fetch(self);
        let (mut loaded, mut waiting) = (FxHashSet::<Value>::default(), Vec::new());
        for op in self.module.ops(block).filter(|op| !earlier.contains(op)) {
            let parts: Vec<_> = self.module.walk(op).into_iter().map(|part| &self.module[part]).collect();
            let waits = parts.iter().flat_map(|part| &part.operands).any(|operand| loaded.contains(operand));
            if waits || parts.iter().any(|part| matches!(part.kind, OpKind::Load | OpKind::VectorLoad(_))) {
                loaded.extend(&self.module[op].results);
            }
            waiting.extend(waits.then_some(op));
        }
        let done = work(self);
        waiting.into_iter().for_each(|op| self.module.place(op, Position::End(block)));
        (fetched, done)
    }
}
