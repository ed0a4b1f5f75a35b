//! Sequences of tensors. The IR has none: one is a list at compile time, or else one tensor that holds them all.

use super::{Array, Emitter, replaced};
use crate::DType;
use crate::ir::{Expr, OpKind};
use crate::onnx::Result;

/// A size, or `None` if it is not always the same.
pub type Size = Option<Expr>;

#[derive(Clone)]
pub enum Sequence<'e> {
    /// Any tensors, of a number that is known.
    Listed(Vec<Array<'e>>),
    /// Tensors of one shape, along a new first axis.
    Stacked(Array<'e>),
    /// Tensors that differ along `axis`, joined along it. It is the first axis of `rows`, and `lengths` has each one's.
    Joined { rows: Array<'e>, axis: usize, lengths: Array<'e> },
}

/// What some tensors have in common.
#[derive(Clone, PartialEq)]
pub struct Layout {
    pub dtype: DType,
    pub shape: Vec<Size>,
}

impl Layout {
    pub fn of(tensor: Array) -> Self {
        Self { dtype: tensor.dtype(), shape: tensor.shape().into_iter().map(Some).collect() }
    }

    pub fn join(&self, other: &Self, emitter: &Emitter) -> Result<Self> {
        let [a, b] = [self, other].map(|layout| (layout.dtype, layout.shape.len()));
        if a != b {
            return Err(emitter.limit(format!(
                "only a run can tell whether a tensor is {} of rank {} or {} of rank {}, and those must be fixed",
                a.0, a.1, b.0, b.1
            )));
        }
        Ok(Self { dtype: self.dtype, shape: self.shape.iter().zip(&other.shape).map(|(a, b)| common(a, b)).collect() })
    }

    /// The one axis along which the tensors differ, if they do.
    pub fn ragged_axis(&self, emitter: &Emitter) -> Result<Option<usize>> {
        if self.shape.iter().filter(|size| size.is_none()).count() > 1 {
            let reason = "a sequence that a run builds or indexes may differ in size along one axis, not several";
            return Err(emitter.limit(reason));
        }
        Ok(self.shape.iter().position(Option::is_none))
    }

    /// A tensor of zeros, which is empty where the layout has no size.
    pub fn blank<'e>(&self, emitter: &'e Emitter) -> Array<'e> {
        let shape: Vec<_> = self.shape.iter().map(|size| size.clone().unwrap_or_default()).collect();
        emitter.number(self.dtype, 0.0).broadcast(&shape)
    }
}

pub fn common(a: &Size, b: &Size) -> Size {
    a.clone().filter(|_| a == b)
}

/// What all of `layouts` have in common, unless there are none.
pub fn join_all(layouts: impl IntoIterator<Item = Layout>, emitter: &Emitter) -> Result<Option<Layout>> {
    let mut layouts = layouts.into_iter();
    layouts.next().map(|first| layouts.try_fold(first, |all, next| all.join(&next, emitter))).transpose()
}

impl<'e> Sequence<'e> {
    pub fn length(&self) -> Expr {
        match self {
            Self::Listed(tensors) => (tensors.len() as i64).into(),
            Self::Stacked(each) | Self::Joined { lengths: each, .. } => each.size(0),
        }
    }

    /// The layouts that its tensors have.
    pub(super) fn layouts(&self) -> Vec<Layout> {
        let (tensor, ragged) = match self {
            Self::Listed(tensors) => return tensors.iter().copied().map(Layout::of).collect(),
            Self::Stacked(stack) => (stack, None),
            Self::Joined { rows, axis, .. } => (rows, Some(*axis)),
        };
        let mut layout = Layout::of(*tensor);
        layout.shape.remove(0);
        ragged.into_iter().for_each(|axis| layout.shape.insert(axis, None));
        vec![layout]
    }

    /// The same sequence in one tensor. Its tensors must all have `layout`.
    pub(super) fn packed(&self, layout: &Layout, emitter: &'e Emitter) -> Result<Self> {
        let joined = |parts: Vec<Array<'e>>| match parts.split_first() {
            Some((first, others)) => first.concat(0, others),
            None => {
                let shape = [None].into_iter().chain(layout.shape.iter().filter(|size| size.is_some()).cloned());
                Ok(Layout { dtype: layout.dtype, shape: shape.collect() }.blank(emitter))
            }
        };
        Ok(match (self, layout.ragged_axis(emitter)?) {
            (Self::Listed(tensors), None) => Self::Stacked(joined(tensors.iter().map(|x| x.unsqueeze(0)).collect())?),
            (Self::Listed(tensors), Some(axis)) => Self::Joined {
                rows: joined(tensors.iter().map(|x| x.move_axis(axis, 0)).collect())?,
                axis,
                lengths: emitter.sizes(&tensors.iter().map(|x| x.size(axis)).collect::<Vec<_>>()),
            },
            (Self::Stacked(stack), Some(axis)) => Self::Joined {
                rows: stack.move_axis(axis + 1, 1).merge_axes(0),
                axis,
                lengths: emitter.sizes(&[stack.size(axis + 1)]).broadcast(&[stack.size(0)]),
            },
            (packed, _) => packed.clone(),
        })
    }

    /// The same, for the layout that they have.
    fn packed_tightly(&self, emitter: &'e Emitter) -> Result<Self> {
        let layout = join_all(self.layouts(), emitter)?.ok_or_else(|| emitter.invalid("the sequence is empty"))?;
        self.packed(&layout, emitter)
    }

    /// This sequence, and then `other`.
    pub fn chain(&self, other: &Self, emitter: &'e Emitter) -> Result<Self> {
        if let (Self::Listed(first), Self::Listed(second)) = (self, other) {
            return Ok(Self::Listed([&first[..], second].concat()));
        }
        let layout = join_all([self.layouts(), other.layouts()].concat(), emitter)?;
        let Some(layout) = layout.filter(|_| other.length() != 0) else { return Ok(self.clone()) };
        Ok(match (self.packed(&layout, emitter)?, other.packed(&layout, emitter)?) {
            (Self::Stacked(stack), Self::Stacked(more)) => Self::Stacked(stack.append(match other {
                Self::Listed(only) if only.len() == 1 => only[0],
                _ => more,
            })),
            (Self::Joined { rows, axis, lengths }, Self::Joined { rows: more, lengths: others, .. }) => {
                Self::Joined { rows: rows.append(more), axis, lengths: lengths.append(others) }
            }
            _ => return Err(emitter.invalid("the sequences cannot be joined")),
        })
    }

    /// The `count` tensors from `start` on.
    pub fn part(&self, start: &Expr, count: &Expr, emitter: &'e Emitter) -> Result<Self> {
        let (length, end) = (self.length(), start + count);
        let outside = || format!("a position is outside a sequence of {length} tensors");
        emitter.require_at_most(0, start, outside);
        emitter.require_at_most(0, count, outside);
        emitter.require_at_most(&end, &length, outside);
        emitter.check()?;
        Ok(match (self, start.as_constant().zip(end.as_constant())) {
            _ if *count == length => self.clone(),
            _ if *count == 0 => Self::Listed(Vec::new()),
            (Self::Listed(tensors), Some((start, end))) => Self::Listed(tensors[start as usize..end as usize].into()),
            (Self::Listed(_), None) => self.packed_tightly(emitter)?.part(start, count, emitter)?,
            (Self::Stacked(stack), _) => Self::Stacked(stack.slice(0, start, count)),
            (&Self::Joined { rows, axis, lengths }, _) => {
                let own = lengths.slice(0, start, count);
                let range = lengths.slice(0, 0, start).sum(&[0]).concat(0, &[own.sum(&[0])])?.read_sizes(2);
                Self::Joined { rows: rows.slice(0, &range[0], &range[1]), axis, lengths: own }
            }
        })
    }

    pub fn at(&self, position: &Expr, emitter: &'e Emitter) -> Result<Array<'e>> {
        Ok(match self.part(position, &1.into(), emitter)? {
            Self::Listed(only) => only[0],
            Self::Stacked(stack) => stack.squeeze(&[0]),
            Self::Joined { rows, axis, .. } => rows.move_axis(0, axis),
        })
    }

    /// Its tensors along a new first axis.
    pub fn stack(&self, emitter: &'e Emitter) -> Result<Array<'e>> {
        match self {
            Self::Listed(tensors) if !tensors.is_empty() => {
                let parts: Vec<_> = tensors.iter().map(|tensor| tensor.unsqueeze(0)).collect();
                parts[0].concat(0, &parts[1..])
            }
            Self::Listed(_) => Err(emitter.invalid("the sequence is empty")),
            Self::Stacked(stack) => Ok(*stack),
            Self::Joined { rows, axis, lengths } => {
                let each = rows.size(0).floor_div(lengths.size(0).greater(1));
                let sizes = [lengths.size(0), each.clone()];
                let checked = emitter.generate(&sizes[..1], &[*lengths], |index, tensors| {
                    tensors[0].at(index).equals(&each).assert("tensors that are stacked differ in size");
                    index[0].cast(DType::I32)
                });
                Ok(rows.reshape(replaced(&rows.shape(), 0, sizes)).take(0, checked).move_axis(1, axis + 1))
            }
        }
    }

    /// Its tensors joined along one of their axes, which counts from the end if it is negative.
    pub fn concat(&self, axis: i64, emitter: &'e Emitter) -> Result<Array<'e>> {
        match self {
            Self::Listed(tensors) if !tensors.is_empty() => tensors[0].concat(tensors[0].axis(axis)?, &tensors[1..]),
            Self::Joined { rows, axis: ragged, .. } if rows.axis(axis)? == *ragged => Ok(rows.move_axis(0, *ragged)),
            _ => {
                let stack = self.stack(emitter)?;
                let axis = emitter.axes(&[axis], stack.rank() - 1)?[0];
                Ok(stack.move_axis(0, axis).merge_axes(axis))
            }
        }
    }
}

impl Array<'_> {
    /// This with the rows of `more` after its own, or with `more` as one row. In a loop it grows in place.
    fn append(self, more: Self) -> Self {
        self.with_value(
            self.emitter.emit(|| self.ty(), |builder| builder.value(OpKind::Append, &[self.value, more.value], None)),
        )
    }
}
