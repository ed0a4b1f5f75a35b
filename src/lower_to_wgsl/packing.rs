//! Constant operands, rearranged once into the order in which their kernel reads them.

use rustc_hash::FxHashMap;

use crate::Result;
use crate::ir::expr::{InRange, delinearize, element_count, linearize};
use crate::ir::{Builder, Constant, Definition, Elements, Expr, Module, OpKind, Value, View};

/// The order in which a kernel reads an operand: block by block along some axes, and for each block, all of `inner`.
#[derive(Clone, Debug)]
pub(super) struct Blocking {
    /// The axes that are flattened and cut into blocks.
    pub blocked: Vec<usize>,
    pub block: i64,
    pub inner: Vec<usize>,
}

/// A constant argument of a region, as its kernels bind it.
#[derive(Clone)]
pub(super) struct Packed {
    /// The argument's position.
    pub argument: usize,
    /// The value of the region that the packed tensor stands for: the argument, or a view of it.
    pub value: Value,
    /// The packed tensor, as a view of the argument.
    pub pack: View,
    /// The fill value of that view.
    pub fill: u64,
    /// `value`, as a view of the packed tensor.
    pub unpack: View,
}

impl Blocking {
    /// The views to and from the packed form of a tensor of `shape`.
    fn views(&self, shape: &[Expr]) -> (View, View) {
        let pick = |axes: &[usize], of: &[Expr]| axes.iter().map(|&axis| of[axis].clone()).collect::<Vec<_>>();
        let outer: Vec<_> =
            (0..shape.len()).filter(|axis| !self.blocked.contains(axis) && !self.inner.contains(axis)).collect();
        let blocked_shape = pick(&self.blocked, shape);
        let length = element_count(&blocked_shape);
        let arrange = |of: &[Expr], block: Expr, within: Expr| {
            [pick(&outer, of), vec![block], pick(&self.inner, of), vec![within]].concat()
        };

        let unpack = View::new(shape, |index| {
            let position = linearize(&pick(&self.blocked, index), &blocked_shape);
            arrange(index, position.floor_div(self.block), position.modulo(self.block))
        });
        let mut in_tensor = None;
        let pack = View::new(arrange(shape, length.ceil_div(self.block), self.block.into()), |index| {
            let position = &index[outer.len()] * self.block + &index[index.len() - 1];
            let digits = [
                &index[..outer.len()],
                &delinearize(&position, &blocked_shape),
                &index[outer.len() + 1..index.len() - 1],
            ]
            .concat();
            let by_axis: FxHashMap<_, _> =
                [&outer[..], &self.blocked, &self.inner].concat().into_iter().zip(digits).collect();
            in_tensor = Some(InRange { value: position, extent: length.clone() });
            (0..shape.len()).map(|axis| by_axis[&axis].clone()).collect()
        });
        (pack.only_where(in_tensor), unpack)
    }

    /// Packs the constants that `operand` is made of elementwise, so that quantised weights stay quantised.
    pub fn pack(&self, module: &Module, operand: Value, is_constant: &[bool]) -> Vec<Packed> {
        if module.ty(operand).static_shape().is_none() || module.ty(operand).element_count() == 0 {
            return Vec::new();
        }
        let (pack, unpack) = self.views(module.ty(operand).shape());
        let (mut packed, mut pending) = (Vec::new(), vec![operand]);
        while let Some(value) = pending.pop() {
            if module.uses(value).len() > 1 {
                continue;
            }
            let (source, pack, fill) = match module.producer(value).map(|op| (&module[op].kind, &module[op].operands)) {
                Some((OpKind::Scalar(_), operands)) => {
                    pending.extend(operands);
                    continue;
                }
                Some((OpKind::View(view), operands)) => {
                    let fill =
                        operands.get(1).map_or(Some(0), |&fill| module.as_constant(fill).and_then(Constant::as_splat));
                    (operands[0], pack.after(view), fill)
                }
                _ => (value, pack.clone(), Some(0)),
            };
            // Packing must not spell out a broadcast.
            let stays_small = module.ty(value).element_count().is_at_most(module.ty(source).element_count() * 2);
            if let (Definition::Argument(_, argument), Some(fill)) = (module.definition(source), fill)
                && is_constant[argument as usize]
                && module.uses(source).len() == 1
                && stays_small
            {
                packed.push(Packed { argument: argument as usize, value, pack, fill, unpack: unpack.clone() });
            }
        }
        packed
    }
}

impl Packed {
    /// Makes the ops that pack `constant` when a session is made.
    pub fn apply(&self, b: &mut Builder<'_>, constant: Value) -> Result<Value> {
        let fill = b.elements(Elements::splat(b.ty(constant).element(), [], self.fill));
        let view = b.filled_view(constant, self.pack.clone(), fill)?;
        if b.module.as_constant(view).is_some() {
            return Ok(view);
        }
        Ok(b.push_value(OpKind::Precompute, &[view], b.ty(view).clone()))
    }
}
