//! Lays out caches so that they can grow in place.
//!
//! A cache is a result of `@main` that is an argument of the next run. Both get their growing axis first, so that the
//! old elements keep their offsets, and a concatenation along that axis becomes `gl.append`. Kernels read it through
//! a transposing view.

use crate::Result;
use crate::ir::expr::identity_index;
use crate::ir::{Builder, Expr, Module, Op, OpKind, Relation, Value, View};

/// A cache, by its positions among the arguments and the results.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cache {
    pub input: usize,
    pub output: usize,
    pub axis: usize,
}

/// Changes the types of `caches` in `@main`, and all that reads and makes them.
pub fn store_caches(module: &mut Module, caches: &[Cache]) -> Result<()> {
    let Some((main, function)) = module.main() else { return Ok(()) };
    let mut function = function.clone();
    let mut returns = module.walk(main);
    returns.retain(|&op| module[op].kind == OpKind::Return);
    for cache in caches {
        let (input, output) = (&mut function.arguments[cache.input].ty, &mut function.results[cache.output].ty);
        if !input.is_tensor() || !output.is_tensor() || input.rank() != output.rank() {
            return Err(module[main].location.invalid(format!("a cache cannot go from {output} back to {input}")));
        }
        let body = &module[module.body(main)];
        let (argument, Some(first)) = (body.arguments[cache.input], body.first) else { continue };
        let (uses, declared) = (module.uses(argument).to_vec(), input.shape().to_vec());
        *input = input.with_shape(cache.stored(&declared));
        module.set_type(argument, input.clone());
        let past = cache.to_declared(&mut Builder::before(module, first), argument, declared)?;
        uses.into_iter().for_each(|used| module.set_use(used, past));

        for &op in &returns {
            let mut results = module[op].operands.clone();
            let present = results[cache.output];
            let extends = |&op: &Op| {
                module[op].kind == OpKind::Concat(cache.axis) && is_same(module, module[op].operands[0], past)
            };
            results[cache.output] = match module.producer(present).filter(extends) {
                Some(concat) => cache.append(module, concat, argument)?,
                None => {
                    let shape = cache.stored(module.ty(present).shape());
                    cache.to_stored(&mut Builder::before(module, op), present, shape)?
                }
            };
            *output = module.ty(results[cache.output]).clone();
            module.set_operands(op, &results);
        }
    }
    module.set_kind(main, OpKind::Func(function.into()));
    Ok(())
}

/// Whether `value` is `tensor`, perhaps under other names for its sizes. Exporters give each cache's length its own.
fn is_same(module: &Module, value: Value, tensor: Value) -> bool {
    let Some((op, OpKind::View(view))) = module.producer(value).map(|op| (op, &module[op].kind)) else {
        return value == tensor;
    };
    let are_equal = |(old, new): (&Expr, &Expr)| {
        let says_so = |op: Op| match &module[op].kind {
            OpKind::Require(fact) => (&fact.lhs, fact.relation, &fact.rhs) == (old, Relation::Equal, new),
            _ => false,
        };
        old == new || module.block_of(op).is_some_and(|block| module.ops(block).any(says_so))
    };
    let renames = module[op].operands[..] == [tensor] && view.map == identity_index(&view.shape);
    value == tensor || renames && module.ty(tensor).shape().iter().zip(&view.shape).all(are_equal)
}

impl Cache {
    /// Replaces `concat` by a view of what it returns: `past` with the other parts after it.
    fn append(&self, module: &mut Module, concat: Op, past: Value) -> Result<Value> {
        let (parts, declared) = (module[concat].operands[1..].to_vec(), module[concat].results[0]);
        let mut b = Builder::before(module, concat);
        let new = b.concat(self.axis, &parts)?;
        let rows = [&b.shape(new)[self.axis..=self.axis], &b.shape(past)[1..]].concat();
        let new = self.to_stored(&mut b, new, rows)?;
        let append = b.push_checked(OpKind::Append, &[past, new], None)?;
        let (grown, declared) = (b.module[append].results[0], b.shape(declared));
        let present = self.to_declared(&mut b, grown, declared)?;
        module.replace_op(concat, &[present]);
        Ok(grown)
    }

    /// A shape or an index with the growing axis first.
    fn stored(&self, axes: &[Expr]) -> Vec<Expr> {
        let mut axes = axes.to_vec();
        axes[..=self.axis].rotate_right(1);
        axes
    }

    fn to_declared(&self, b: &mut Builder<'_>, tensor: Value, shape: Vec<Expr>) -> Result<Value> {
        b.view(tensor, View::new(shape, |index| self.stored(index)))
    }

    fn to_stored(&self, b: &mut Builder<'_>, tensor: Value, shape: Vec<Expr>) -> Result<Value> {
        let declared = |index: &[Expr]| [&index[1..=self.axis], &index[..1], &index[self.axis + 1..]].concat();
        b.view(tensor, View::new(shape, declared))
    }
}
