//! A kernel's loops and branches.

use super::{Kernel, Scope};
use crate::ir::{Expr, Op, OpKind, Type, Value};

impl Kernel<'_> {
    /// Gives the open op `op` a block that runs `runs` times for each time that the op does.
    fn nest(
        &mut self,
        op: Op,
        arguments: Vec<Type>,
        runs: &Expr,
        body: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) {
        let (outer, block) = (self.innermost(), self.module.add_body(op, arguments));
        let arguments = self.module[block].arguments.clone();
        self.depths.extend(arguments.iter().map(|&argument| (argument, outer + 1)));
        self.scopes[outer].open_op = Some(op);
        self.scopes.push(Scope::new(block, &self.scopes[outer].runs * runs));
        let yielded = body(self, &arguments);
        self.push(OpKind::ScfYield, &yielded, []);
        self.scopes.pop();
        self.scopes[outer].open_op = None;
    }

    /// A loop over `bounds` (start, end and step) that runs at most `trips` times. Returns the last carried values.
    pub(super) fn counted_loop(
        &mut self,
        bounds: [Value; 3],
        trips: &Expr,
        first: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        // A driver that counts iterations also counts the one that leaves the loop.
        self.iterations = &self.iterations + &self.scopes[self.innermost()].runs * (trips + 1);
        let op = self.push(OpKind::For, &[&bounds, first].concat(), self.module.types(first));
        let arguments = self.module.types(&[&bounds[..1], first].concat());
        self.nest(op, arguments, trips, |kernel, arguments| body(kernel, arguments[0], &arguments[1..]));
        self.module[op].results.to_vec()
    }

    /// Runs `body` for each step in `0..count`, passing on what it returns.
    pub fn repeat(
        &mut self,
        count: &Expr,
        first: &[Value],
        body: impl FnOnce(&mut Self, Expr, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        match count.as_constant() {
            Some(..=0) => first.to_vec(),
            Some(1) => body(self, 0.into(), first),
            _ => {
                let bounds = [&0.into(), count, &1.into()].map(|bound| self.index(bound));
                self.counted_loop(bounds, count, first, |kernel, step, carried| {
                    body(kernel, Self::var(step, count), carried)
                })
            }
        }
    }

    /// The same for a `body` that adds to `sums`. If `is_apart`, its terms are added to each other first, which rounds
    /// the large sums less often and takes twice the registers.
    pub fn accumulate(
        &mut self,
        count: &Expr,
        sums: &[Value],
        is_apart: bool,
        body: impl FnOnce(&mut Self, Expr, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        if !is_apart {
            return self.repeat(count, sums, body);
        }
        let zeros: Vec<_> = sums.iter().map(|&sum| self.constant(self.module.ty(sum).element(), 0)).collect();
        let parts = self.repeat(count, &zeros, body);
        sums.iter().zip(parts).map(|(&sum, part)| self.add(sum, part)).collect()
    }

    /// Runs `body` for `start`, `start + step` and so on below `end`, which it does at most `trips` times.
    pub fn stride(
        &mut self,
        (start, end, step): (&Expr, &Expr, i64),
        trips: i64,
        first: &[Value],
        body: impl FnOnce(&mut Self, Expr, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let bounds = [start, end, &step.into()].map(|bound| self.index(bound));
        self.counted_loop(bounds, &trips.into(), first, |kernel, item, carried| {
            body(kernel, Self::var(item, end), carried)
        })
    }

    /// Runs `body` if `condition` is true.
    pub fn when(&mut self, condition: Value, body: impl FnOnce(&mut Self)) {
        match self.module.splat_bits(condition) {
            Some(0) => {}
            Some(_) => body(self),
            None => {
                let op = self.push(OpKind::If, &[condition], []);
                self.nest(op, Vec::new(), &1.into(), |kernel, _| {
                    body(kernel);
                    Vec::new()
                });
                self.module.add_region(op);
            }
        }
    }

    /// The values, of the given types, that `branch` returns when it is told whether `condition` is true.
    pub fn choose(
        &mut self,
        condition: Value,
        types: Vec<Type>,
        mut branch: impl FnMut(&mut Self, bool) -> Vec<Value>,
    ) -> Vec<Value> {
        if let Some(bits) = self.module.splat_bits(condition) {
            return branch(self, bits != 0);
        }
        let op = self.push(OpKind::If, &[condition], types);
        for taken in [true, false] {
            self.nest(op, Vec::new(), &1.into(), |kernel, _| branch(kernel, taken));
        }
        self.module[op].results.to_vec()
    }
}
