//! Moving elements without computing on them. All but `concat` and the `take`s are views, which cost no dispatch.

use super::Array;
use crate::ir::expr::element_count;
use crate::ir::{Expr, OpKind, Type, View};
use crate::onnx::Result;

impl<'e> Array<'e> {
    /// Applies a view, which gives zero wherever it has no element.
    pub fn view(self, view: View) -> Self {
        self.filled_view(view, None)
    }

    /// Applies a view, which gives `fill`, a tensor of rank 0, wherever it has no element.
    pub fn filled_view(self, view: View, fill: Option<Self>) -> Self {
        self.emitter.check_shape(&view.shape);
        let ty = Type::tensor(view.shape.clone(), self.element());
        self.with_value(self.emitter.emit(
            || ty,
            |builder| match fill {
                Some(fill) => builder.filled_view(self.value, view, fill.value),
                None => builder.view(self.value, view),
            },
        ))
    }

    /// The tensor of `shape` whose element at an index is this one's at `map(index)`.
    pub fn reindex(self, shape: impl Into<Vec<Expr>>, map: impl FnOnce(&[Expr]) -> Vec<Expr>) -> Self {
        self.view(View::new(shape, map))
    }

    /// The same along one axis, which gets the size `length`.
    pub fn reindex_axis(self, axis: usize, length: impl Into<Expr>, map: impl FnOnce(&Expr) -> Expr) -> Self {
        self.reindex(replaced(&self.shape(), axis, [length.into()]), |index| replaced(index, axis, [map(&index[axis])]))
    }

    pub fn reshape(self, shape: impl Into<Vec<Expr>>) -> Self {
        let shape = shape.into();
        self.emitter.check_shape(&shape);
        self.emitter
            .agree(&self.element_count(), &element_count(&shape), || format!("{self} cannot take the shape {shape:?}"));
        self.view(View::reshape(&self.shape(), shape))
    }

    pub fn flatten(self) -> Self {
        self.reshape([self.element_count()])
    }

    /// The only element, as a tensor of rank 0.
    pub fn single(self) -> Self {
        self.reshape([])
    }

    /// Splits an axis into `count` equal parts, and gives those an axis before it.
    pub fn split_axis(self, axis: usize, count: impl Into<Expr>) -> Self {
        let count = count.into();
        self.reshape(replaced(&self.shape(), axis, [count.clone(), self.size(axis).floor_div(count)]))
    }

    /// Joins an axis with the next.
    pub fn merge_axes(self, axis: usize) -> Self {
        let shape = self.shape();
        self.reshape([&shape[..axis], &[&shape[axis] * &shape[axis + 1]], &shape[axis + 2..]].concat())
    }

    /// Adds an axis of size 1.
    pub fn unsqueeze(self, axis: usize) -> Self {
        let mut shape = self.shape();
        shape.insert(axis, 1.into());
        self.reshape(shape)
    }

    /// Removes axes of size 1.
    pub fn squeeze(self, axes: &[usize]) -> Self {
        self.reshape(
            (0..self.rank()).filter(|axis| !axes.contains(axis)).map(|axis| self.size(axis)).collect::<Vec<_>>(),
        )
    }

    /// The elements in a row along `axis` of a tensor of `rank`, ready to broadcast along the others.
    pub fn along(self, axis: usize, rank: usize) -> Self {
        self.reshape(replaced(&vec![1.into(); rank], axis, [self.element_count()]))
    }

    pub fn transpose(self, permutation: &[usize]) -> Self {
        self.view(View::transpose(&self.shape(), permutation))
    }

    /// Takes out the axis `from`, and puts it back so that it is the axis `to`.
    pub fn move_axis(self, from: usize, to: usize) -> Self {
        let mut permutation: Vec<_> = (0..self.rank()).filter(|&axis| axis != from).collect();
        permutation.insert(to, from);
        self.transpose(&permutation)
    }

    /// Repeats the array along new leading axes and its axes of size 1. Its other sizes must be those of `shape`.
    pub fn broadcast(self, shape: &[Expr]) -> Self {
        let own = self.shape();
        if own == shape {
            return self;
        }
        let mismatch = || format!("{self} does not fit the shape {shape:?}");
        self.emitter.require_at_most(own.len() as i64, shape.len() as i64, mismatch);
        let mut view = View::broadcast(&own, shape);
        let axes = own.iter().rev().zip(shape.iter().rev()).zip(view.map.iter_mut().rev());
        for ((size, wanted), digit) in axes.filter(|((size, _), _)| **size != 1) {
            if size.is_late() && !wanted.is_late() {
                self.emitter.stretch(size, wanted, mismatch);
                *digit = digit.lesser(size.greater(1) - 1);
            } else {
                self.emitter.agree(size, wanted, mismatch);
            }
        }
        self.view(view)
    }

    /// Whether the array is plainly the same at every position along `axis`.
    pub fn repeats_along(self, axis: usize) -> bool {
        let module = self.emitter.module.borrow();
        let Some(OpKind::View(view)) = module.producer(self.value).map(|op| &module[op].kind) else { return false };
        view.valid.is_empty() && !view.map.iter().any(|digit| digit.uses_var(axis as u32))
    }

    /// The array, whose shape must be equal to `shape`, with its sizes spelled that way.
    pub fn conform(self, shape: &[Expr]) -> Self {
        let mismatch = || format!("{self} should have the shape {shape:?}");
        self.emitter.agree(&(self.rank() as i64).into(), &(shape.len() as i64).into(), mismatch);
        self.shape().iter().zip(shape).for_each(|(size, wanted)| _ = self.emitter.agree(size, wanted, mismatch));
        self.broadcast(shape)
    }

    /// `length` elements from `start` on, along one axis.
    pub fn slice(self, axis: usize, start: impl Into<Expr>, length: impl Into<Expr>) -> Self {
        let (start, length) = (start.into(), length.into());
        let too_short = || format!("axis {axis} of {self} is too short");
        self.emitter.require_at_most(&start + &length, self.size(axis), too_short);
        self.reindex_axis(axis, length, |digit| digit + start)
    }

    /// Slices of these lengths, end to end along an axis.
    pub fn split(self, axis: usize, lengths: &[Expr]) -> Vec<Self> {
        let mismatch = || format!("axis {axis} of {self} cannot be split into parts of {lengths:?}");
        self.emitter.agree(&self.size(axis), &lengths.iter().cloned().sum(), mismatch);
        let part = |start: &mut Expr, length: &Expr| {
            let next = &*start + length;
            Some(self.slice(axis, std::mem::replace(start, next), length))
        };
        lengths.iter().scan(Expr::default(), part).collect()
    }

    /// The slice at one position of an axis, without that axis.
    pub fn pick(self, axis: usize, position: impl Into<Expr>) -> Self {
        self.slice(axis, position, 1).squeeze(&[axis])
    }

    /// Joins this and `others` along an axis.
    pub fn concat(self, axis: usize, others: &[Self]) -> Result<Self> {
        let mut shape = self.shape();
        for other in others {
            let mismatch = || format!("{self} and {other} cannot be joined along axis {axis}");
            if (other.rank(), other.dtype()) != (self.rank(), self.dtype()) {
                return Err(self.emitter.invalid(mismatch()));
            }
            for (position, size) in shape.iter_mut().enumerate().filter(|(position, _)| *position != axis) {
                *size = self.emitter.agree(size, &other.size(position), mismatch);
            }
        }
        let conform = |part: &Self| part.conform(&replaced(&shape, axis, [part.size(axis)])).value;
        let parts: Vec<_> = [self].iter().chain(others).map(conform).collect();
        let ty = || Type::tensor(shape.clone(), self.element());
        let joined = self.with_value(self.emitter.emit(ty, |builder| builder.concat(axis, &parts)));
        self.emitter.check_shape(&joined.shape());
        Ok(joined)
    }

    /// The slices along `axis` at `indices`, whose axes take its place. A negative index counts from the end.
    pub fn take(self, axis: usize, indices: Self) -> Self {
        let picked = axis..axis + indices.rank();
        self.emitter.generate(&replaced(&self.shape(), axis, indices.shape()), &[self, indices], |index, tensors| {
            let position = tensors[1].at(&index[picked.clone()]).position_in(&self.size(axis));
            tensors[0].at(&[&index[..axis], &[position], &index[picked.end..]].concat())
        })
    }

    /// For each of `indices`, the element at its own position but along `axis`, where the index says.
    pub fn take_along(self, axis: usize, indices: Self) -> Self {
        let mismatch = || format!("{indices} cannot index {self}");
        self.emitter.agree(&(self.rank() as i64).into(), &(indices.rank() as i64).into(), mismatch);
        for other in (0..self.rank()).filter(|&other| other != axis) {
            self.emitter.require_at_most(indices.size(other), self.size(other), mismatch);
        }
        self.emitter.generate(&indices.shape(), &[self, indices], |index, tensors| {
            let position = tensors[1].at(index).position_in(&self.size(axis));
            let digits = index.iter().enumerate().map(|(other, &digit)| if other == axis { position } else { digit });
            tensors[0].at(&digits.collect::<Vec<_>>())
        })
    }
}

/// A shape or an index with `replacement` in the place of one axis.
pub fn replaced<T: Clone>(axes: &[T], axis: usize, replacement: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut axes = axes.to_vec();
    axes.splice(axis..=axis, replacement);
    axes
}
