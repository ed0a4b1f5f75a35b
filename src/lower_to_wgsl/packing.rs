//! Constant operands, rearranged once into the order in which their kernel reads them.

use rustc_hash::FxHashMap;

use crate::Result;
use crate::ir::expr::{InRange, delinearize, element_count, identity_index, linearize};
use crate::ir::{Builder, Definition, Elements, Expr, Module, Op, OpKind, ScalarType, Value, View};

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
    /// The value that the packed tensor stands for, in the region that it was planned for: the argument, or a view of it.
    pub value: Value,
    /// The packed tensor, as a view of the argument.
    pub pack: View,
    /// The fill value of that view.
    pub fill: u64,
    /// `value`, as a view of the packed tensor.
    pub unpack: View,
    /// The argument, as a view of the packed tensor, if that holds all of it.
    pub whole: Option<View>,
}

/// How many steps of a sum over `inner` are neighbours in a packed operand.
///
/// Quantised codes fill a word along the sum, so that one load gives several codes that share a scale.
pub(super) fn steps_together(element: ScalarType, inner: &[Expr]) -> i64 {
    let per_word = 32 / i64::from(element.storage_bits());
    match inner {
        [length] if per_word >= 4 && length.modulo(per_word) == 0 => per_word,
        _ => 1,
    }
}

fn pick(axes: &[usize], of: &[Expr]) -> Vec<Expr> {
    axes.iter().map(|&axis| of[axis].clone()).collect()
}

impl Blocking {
    /// The views to and from the packed form of a tensor of `shape`, in which `together` steps along the last inner axis
    /// are neighbours.
    fn views(&self, shape: &[Expr], together: i64) -> (View, View) {
        let outer: Vec<_> =
            (0..shape.len()).filter(|axis| !self.blocked.contains(axis) && !self.inner.contains(axis)).collect();
        let blocked_shape = pick(&self.blocked, shape);
        let length = element_count(&blocked_shape);
        let arrange = |of: &[Expr], block: Expr, within: Expr, step: Expr| {
            let mut inner = pick(&self.inner, of);
            inner.last_mut().into_iter().for_each(|last| *last = last.floor_div(together));
            [pick(&outer, of), vec![block], inner, vec![within, step]].concat()
        };

        let unpack = View::new(shape, |index| {
            let position = linearize(&pick(&self.blocked, index), &blocked_shape);
            let step = self.inner.last().map_or(0.into(), |&axis| index[axis].modulo(together));
            arrange(index, position.floor_div(self.block), position.modulo(self.block), step)
        });
        let mut in_tensor = None;
        let pack =
            View::new(arrange(shape, length.ceil_div(self.block), self.block.into(), together.into()), |index| {
                let last = index.len() - 1;
                let position = &index[outer.len()] * self.block + &index[last - 1];
                let digits =
                    [&index[..outer.len()], &delinearize(&position, &blocked_shape), &index[outer.len() + 1..last - 1]];
                let mut source = vec![Expr::default(); shape.len()];
                for (&axis, digit) in outer.iter().chain(&self.blocked).chain(&self.inner).zip(digits.concat()) {
                    source[axis] =
                        if self.inner.last() == Some(&axis) { digit * together + &index[last] } else { digit };
                }
                in_tensor = Some(InRange { value: position, extent: length.clone() });
                source
            });
        (pack.only_where(in_tensor), unpack)
    }

    /// If `view` repeats each element for some steps of the sum, as a block's scale is: the view without the repeats,
    /// and the one that makes them.
    fn without_repeats(&self, view: &View) -> Option<(View, View)> {
        let &[axis] = &self.inner[..] else { return None };
        let along = |digits: &[Expr], digit: Expr| [&digits[..axis], &[digit], &digits[axis + 1..]].concat();
        let mut repeats = (1..=10).rev().map(|power| 1 << power).filter(|_| view.valid.is_empty());
        repeats.find_map(|repeats: i64| {
            let shape = along(&view.shape, view.shape[axis].ceil_div(repeats));
            let distinct = View::new(shape, |index| view.source_index(&along(index, &index[axis] * repeats)));
            let spread = View::new(view.shape.clone(), |index| along(index, index[axis].floor_div(repeats)));
            (spread.after(&distinct) == *view).then_some((distinct, spread))
        })
    }

    /// Packs the constants that `operand` is made of elementwise, so that quantised weights stay quantised.
    pub fn pack(&self, module: &Module, operand: Value, is_constant: &[bool]) -> Vec<Packed> {
        if module.ty(operand).static_shape().is_none() || module.ty(operand).element_count() == 0 {
            return Vec::new();
        }
        let (mut packed, mut pending) = (Vec::new(), vec![operand]);
        while let Some(value) = pending.pop() {
            match module.producer(value).map(|op| &module[op]) {
                _ if module.uses(value).len() > 1 => {}
                Some(data) if matches!(data.kind, OpKind::Scalar(_)) => pending.extend(&data.operands),
                _ => packed.extend(self.pack_one(module, value, is_constant)),
            }
        }
        packed
    }

    /// Packs `value` if it is a constant argument, or the only view of one.
    fn pack_one(&self, module: &Module, value: Value, is_constant: &[bool]) -> Option<Packed> {
        let ty = module.ty(value);
        let identity = View::new(ty.shape(), <[Expr]>::to_vec);
        let (source, view, fill) = match module.producer(value).map(|op| (&module[op].kind, &module[op].operands[..])) {
            Some((OpKind::View(view), &[source])) => (source, &**view, 0),
            Some((OpKind::View(view), &[source, fill])) => (source, &**view, module.splat_bits(fill)?),
            _ => (value, &identity, 0),
        };
        let Definition::Argument(_, argument) = module.definition(source) else { return None };
        if !is_constant[argument as usize] || module.uses(source).len() != 1 {
            return None;
        }
        // Packing must not spell out a broadcast.
        let stays_small = |view: &View| element_count(&view.shape).is_at_most(module.ty(source).element_count() * 2);
        let (pack, unpack) = if stays_small(view) {
            let (pack, unpack) = self.views(ty.shape(), steps_together(ty.element(), &pick(&self.inner, ty.shape())));
            (pack.after(view), unpack)
        } else {
            let (distinct, spread) = self.without_repeats(view).filter(|(distinct, _)| stays_small(distinct))?;
            let (pack, unpack) = self.views(&distinct.shape, 1);
            (pack.after(&distinct), spread.after(&unpack))
        };
        let shape = module.ty(source).shape();
        let is_rearranged = view.valid.is_empty() && ty.element_count() == element_count(shape);
        let inverse = view.inverse_index(shape, &identity_index(shape)).filter(|_| is_rearranged);
        let whole = inverse.map(|index| View::new(shape, |_| unpack.source_index(&index)));
        Some(Packed { argument: argument as usize, value, pack, fill, unpack, whole })
    }
}

impl Packed {
    /// The same packings for a copy of their region, in which `values` stand for its own.
    pub fn in_copy(all: &[Self], values: &FxHashMap<Value, Value>) -> Vec<Self> {
        all.iter().map(|packed| Self { value: values[&packed.value], ..packed.clone() }).collect()
    }

    /// The same packing for another region, `op`, which takes the constant as its argument at position `argument`.
    pub fn lent(&self, module: &Module, op: Op, argument: usize) -> Option<Self> {
        let value = module[module.body(op)].arguments[argument];
        Some(Self { argument, value, unpack: self.whole.clone()?, ..self.clone() })
    }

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
