//! Lays out caches so that they can grow in place.
//!
//! A cache is a result of `@main` that is an argument of the next run. Both get their growing axis first, so that the
//! old elements keep their offsets, and a concatenation along that axis becomes `gl.append`. Kernels read it through
//! a transposing view.

use crate::Result;
use crate::ir::{Builder, Function, Module, Op, OpKind, Type, Value, View};

/// A cache, by its positions among the arguments and the results.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cache {
    pub input: usize,
    pub output: usize,
    pub axis: usize,
}

/// Changes the types of `caches` in `@main`, and all that reads and makes them.
pub fn store_caches(module: &mut Module, caches: &[Cache]) -> Result<()> {
    let Some(main) = module.lookup(module.top(), "main") else { return Ok(()) };
    let OpKind::Func(function) = &module[main].kind else { return Ok(()) };
    let mut function = Function::clone(function);
    let mut returns = module.walk(main);
    returns.retain(|&op| module[op].kind == OpKind::Return);
    for cache in caches {
        let (input, output) = (&mut function.arguments[cache.input].ty, &mut function.results[cache.output].ty);
        if !input.is_tensor() || !output.is_tensor() || input.rank() != output.rank() {
            return Err(module[main].location.invalid(format!("a cache cannot go from {output} back to {input}")));
        }
        (*input, *output) = (cache.stored_type(input), cache.stored_type(output));
        cache.store(module, main, &returns)?;
    }
    module.set_kind(main, OpKind::Func(function.into()));
    Ok(())
}

impl Cache {
    fn store(&self, module: &mut Module, main: Op, returns: &[Op]) -> Result<()> {
        let body = &module[module.body(main)];
        let (argument, Some(first)) = (body.arguments[self.input], body.first) else { return Ok(()) };
        let uses = module.uses(argument).to_vec();
        module.set_type(argument, self.stored_type(module.ty(argument)));
        let past = self.to_declared(&mut Builder::before(module, first), argument)?;
        uses.into_iter().for_each(|used| module.set_use(used, past));
        for &op in returns {
            let present = module[op].operands[self.output];
            let extends = |&op: &Op| module[op].kind == OpKind::Concat(self.axis) && module[op].operands[0] == past;
            let stored = match module.producer(present).filter(extends) {
                Some(concat) => self.append(module, concat, argument)?,
                None => self.to_stored(&mut Builder::before(module, op), present)?,
            };
            let mut results = module[op].operands.clone();
            results[self.output] = stored;
            module.set_operands(op, &results);
        }
        Ok(())
    }

    /// Replaces `concat` by a view of what it returns: `stored` with the other parts after it.
    fn append(&self, module: &mut Module, concat: Op, stored: Value) -> Result<Value> {
        let parts = module[concat].operands[1..].to_vec();
        let mut b = Builder::before(module, concat);
        let new = b.concat(self.axis, &parts)?;
        let new = self.to_stored(&mut b, new)?;
        let append = b.push_checked(OpKind::Append, &[stored, new], None)?;
        let grown = b.module[append].results[0];
        let present = self.to_declared(&mut b, grown)?;
        module.replace_op(concat, &[present]);
        Ok(grown)
    }

    fn stored_type(&self, ty: &Type) -> Type {
        let mut shape = ty.shape().to_vec();
        shape[..=self.axis].rotate_right(1);
        ty.with_shape(shape)
    }

    fn to_stored(&self, b: &mut Builder<'_>, tensor: Value) -> Result<Value> {
        self.rotate(b, tensor, self.axis)
    }

    fn to_declared(&self, b: &mut Builder<'_>, tensor: Value) -> Result<Value> {
        self.rotate(b, tensor, 1)
    }

    /// Rotates the axes up to the cache's to the left.
    fn rotate(&self, b: &mut Builder<'_>, tensor: Value, places: usize) -> Result<Value> {
        let mut axes: Vec<_> = (0..b.ty(tensor).rank()).collect();
        axes[..=self.axis].rotate_left(places);
        b.view(tensor, View::transpose(&b.shape(tensor), &axes))
    }
}
