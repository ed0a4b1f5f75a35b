//! Reductions and sums of products.

use super::Array;
use crate::DType;
use crate::ir::expr::element_count;
use crate::ir::{Contraction, Expr, OpKind, Reduction, ScalarOp, Type};
use crate::onnx::Result;

/// How a reduction combines two elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Combiner {
    Sum,
    Product,
    Min,
    Max,
    /// The maximum, but a NaN is passed over, which is cheaper.
    MaxNumber,
}

impl Combiner {
    pub fn apply<'e>(self, x: Array<'e>, y: Array<'e>) -> Array<'e> {
        match self {
            Self::Sum => x + y,
            Self::Product => x * y,
            Self::Min => x.min(y),
            Self::MaxNumber if x.is_float() => x.zip(ScalarOp::MaxNumF, y),
            Self::Max | Self::MaxNumber => x.max(y),
        }
    }
}

impl<'e> Array<'e> {
    /// The value that changes no other that `combiner` combines it with.
    pub fn identity(self, combiner: Combiner) -> u64 {
        let element = self.element();
        let ones = element.wrap(u64::MAX);
        match combiner {
            Combiner::Sum => 0,
            Combiner::Product => element.encode(1.0),
            Combiner::Min => self.by_type(element.encode(f64::INFINITY), ones >> 1, ones),
            Combiner::Max | Combiner::MaxNumber => {
                self.by_type(element.encode(f64::NEG_INFINITY), ones ^ (ones >> 1), 0)
            }
        }
    }

    /// Combines the elements along `axes`, which stay with size 1.
    pub fn reduce(self, combiner: Combiner, axes: &[usize]) -> Self {
        let [result] =
            Self::reduce_together([self], [self.identity(combiner)], axes, |[x], [y]| [combiner.apply(x, y)]);
        result
    }

    pub fn sum(self, axes: &[usize]) -> Self {
        self.reduce(Combiner::Sum, axes)
    }

    pub fn mean(self, axes: &[usize]) -> Self {
        self.sum(axes) / &element_count(&axes.iter().map(|&axis| self.size(axis)).collect::<Vec<_>>())
    }

    /// The `p`-norm along `axes`.
    pub fn norm(self, p: i64, axes: &[usize]) -> Self {
        match p {
            1 => self.abs().sum(axes),
            2 => (self * self).sum(axes).sqrt(),
            _ => self.abs().zip(ScalarOp::PowF, p).sum(axes).zip(ScalarOp::PowF, 1.0 / p as f64),
        }
    }

    /// The least or the greatest element along `axes`, and the least of the `tags` (i32) where it is found.
    /// As in NumPy, a NaN beats every number.
    pub fn extreme(self, which: Combiner, axes: &[usize], tags: Self) -> [Self; 2] {
        let identities = [self.identity(which), tags.identity(Combiner::Min)];
        Self::reduce_together([self, tags.broadcast(&self.shape())], identities, axes, |[x, i], [y, j]| {
            let beats = |a: Self, b: Self| {
                let ahead = if which == Combiner::Min { a.less(b) } else { a.greater(b) };
                if a.is_float() { ahead | (a.is_nan() & !b.is_nan()) } else { ahead }
            };
            let is_first = beats(x, y) | (!beats(y, x) & i.less(j));
            [is_first.select(x, y), is_first.select(i, j)]
        })
    }

    /// Each element's position along `axis`, as i32, ready to broadcast along the others.
    pub fn positions(self, axis: usize) -> Self {
        self.emitter.iota(&self.size(axis), DType::I32).along(axis, self.rank())
    }

    /// Reduces tensors of one shape at once. `combine` must not depend on order or grouping.
    pub fn reduce_together<const N: usize>(
        tensors: [Self; N],
        identities: [u64; N],
        axes: &[usize],
        combine: impl FnOnce([Self; N], [Self; N]) -> [Self; N],
    ) -> [Self; N] {
        let mut shape = tensors[0].shape();
        let axes: Vec<_> = (0..shape.len()).filter(|axis| axes.contains(axis) && shape[*axis] != 1).collect();
        if axes.is_empty() {
            return tensors;
        }
        axes.iter().for_each(|&axis| shape[axis] = 1.into());
        let types = tensors.map(|tensor| Type::tensor(shape.clone(), tensor.element()));
        Self::combined(OpKind::Reduce(Reduction { axes, identities: identities.into() }), tensors, types, combine)
    }

    /// The results, of the given `types`, of a reduction or a scan.
    pub(super) fn combined<const N: usize>(
        kind: OpKind,
        tensors: [Self; N],
        types: [Type; N],
        combine: impl FnOnce([Self; N], [Self; N]) -> [Self; N],
    ) -> [Self; N] {
        let emitter = tensors[0].emitter;
        let op = emitter.build(|builder| builder.push(kind, &tensors.map(|tensor| tensor.value), types));
        let scalars = tensors.iter().chain(&tensors).map(|tensor| (tensor.element().into(), tensor.unsigned));
        emitter.region(op, OpKind::Yield, scalars, |all| {
            combine(std::array::from_fn(|i| all[i]), std::array::from_fn(|i| all[N + i])).into()
        });
        let has_failed = emitter.has_failed();
        let results =
            emitter.build(|builder| if has_failed { builder.module[op].results.clone() } else { builder.folded(op) });
        std::array::from_fn(|position| tensors[position].with_value(results[position]))
    }

    /// In a generate, the scalar that `count` rounds of `next` make of this one. `next` also gets the round's number.
    pub fn iterate(self, count: Self, next: impl FnOnce(Self, Self) -> Self) -> Self {
        let (emitter, end) = (self.emitter, count.to_index());
        let operands = [end.like(0), end, end.like(1), self].map(|operand| operand.value);
        let op = emitter.build(|builder| builder.push(OpKind::For, &operands, [builder.ty(self.value).clone()]));
        let arguments = [(Type::INDEX, true), (self.ty(), self.unsigned)];
        emitter.region(op, OpKind::ScfYield, arguments.into_iter(), |all| vec![next(all[0], all[1])]);
        self.with_value(emitter.module.borrow()[op].results[0])
    }

    /// A sum of products in Einstein's notation: each axis has a label, and those that `result` lacks are summed.
    ///
    /// An operand's labels are distinct. An axis of size 1 is broadcast, by leaving it out of its operand.
    pub fn contract(self, own: &[usize], other: Self, others: &[usize], result: &[usize]) -> Self {
        let emitter = self.emitter;
        let mismatch = || format!("{self} cannot be multiplied with {other}");
        if self.dtype() != other.dtype() {
            emitter.fail(emitter.invalid(mismatch()));
        }
        let mut loops = result.to_vec();
        for label in own.iter().chain(others) {
            loops.extend((!loops.contains(label)).then_some(label));
        }
        let sides = [(self, own), (other, others)];
        let extent = |label: &usize| -> Expr {
            let sizes = sides.map(|(side, labels)| Some(side.size(labels.iter().position(|own| own == label)?)));
            let sizes = sizes.into_iter().flatten().filter(|size| *size != 1);
            sizes.reduce(|a, b| emitter.agree(&a, &b, mismatch)).unwrap_or(1.into())
        };
        let extents: Vec<_> = loops.iter().map(extent).collect();
        let number = |label: &usize| loops.iter().position(|other| other == label).unwrap_or(0);
        let [(lhs, lhs_loops), (rhs, rhs_loops)] = sides.map(|(side, labels)| {
            let is_repeated = |&axis: &usize| side.size(axis) == 1 && extents[number(&labels[axis])] != 1;
            let (repeated, kept): (Vec<_>, Vec<_>) = (0..labels.len()).partition(is_repeated);
            let kept: Vec<_> = kept.into_iter().map(|axis| number(&labels[axis])).collect();
            let shape: Vec<_> = kept.iter().map(|&position| extents[position].clone()).collect();
            (side.squeeze(&repeated).conform(&shape).value, kept)
        });
        let shape = &extents[..result.len()];
        emitter.check_shape(shape);
        let contraction = Contraction { lhs: lhs_loops, rhs: rhs_loops, result_rank: result.len() };
        let ty = || Type::tensor(shape, self.element());
        self.with_value(emitter.emit(ty, |builder| builder.contract(lhs, rhs, contraction)))
    }

    /// The matrix product, as NumPy's `matmul`.
    pub fn matmul(self, other: Self) -> Result<Self> {
        let (lhs_rank, rhs_rank) = (self.at_least(1)?.rank(), other.at_least(1)?.rank());
        let (depth, other_depth) = (self.size(lhs_rank - 1), other.size(rhs_rank.saturating_sub(2)));
        self.emitter.agree(&depth, &other_depth, || format!("{self} cannot be multiplied with {other}"));
        let batch_rank = lhs_rank.max(rhs_rank).saturating_sub(2);
        let (row, column, inner) = (batch_rank, batch_rank + 1, batch_rank + 2);
        let labels = |rank: usize, matrix: [usize; 2]| match rank {
            1 => vec![inner],
            _ => (batch_rank + 2 - rank..batch_rank).chain(matrix).collect(),
        };
        let matrix = [(lhs_rank > 1).then_some(row), (rhs_rank > 1).then_some(column)];
        let result: Vec<_> = (0..batch_rank).chain(matrix.into_iter().flatten()).collect();
        Ok(self.contract(&labels(lhs_rank, [row, inner]), other, &labels(rhs_rank, [inner, column]), &result))
    }
}
