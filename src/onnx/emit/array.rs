//! The value that operators compute with.

use std::fmt;

use super::Emitter;
use crate::DType;
use crate::ir::{Expr, OpKind, ScalarType, Type, Value};
use crate::onnx::{ImportError, Result};

/// A tensor or, in the body of a generate or a reduction, a scalar.
#[derive(Clone, Copy)]
pub struct Array<'e> {
    pub emitter: &'e Emitter,
    pub value: Value,
    /// ONNX's types have a sign, and the IR's have none.
    pub(super) unsigned: bool,
}

/// An array that does not borrow its emitter.
#[derive(Clone, Copy)]
pub struct Handle {
    pub value: Value,
    pub unsigned: bool,
}

impl<'e> Array<'e> {
    pub fn handle(self) -> Handle {
        Handle { value: self.value, unsigned: self.unsigned }
    }

    /// Another value of the same sign.
    pub fn with_value(self, value: Value) -> Self {
        Self { value, ..self }
    }

    pub fn ty(self) -> Type {
        self.emitter.module.borrow().ty(self.value).clone()
    }

    pub fn element(self) -> ScalarType {
        self.ty().element()
    }

    pub fn dtype(self) -> DType {
        self.element().dtype(self.unsigned)
    }

    pub fn is_float(self) -> bool {
        self.element().is_float()
    }

    pub fn shape(self) -> Vec<Expr> {
        self.ty().shape().to_vec()
    }

    pub fn rank(self) -> usize {
        self.ty().rank()
    }

    /// The size of an axis. As in broadcasting, one that the array lacks has size 1.
    pub fn size(self, axis: usize) -> Expr {
        self.ty().shape().get(axis).cloned().unwrap_or(1.into())
    }

    /// The size of an axis, for an operator whose structure depends on it.
    pub fn fixed_size(self, axis: usize) -> Result<i64> {
        self.size(axis).as_constant().filter(|&size| size >= 0).ok_or(ImportError::NeedsShapes)
    }

    pub fn element_count(self) -> Expr {
        self.ty().element_count()
    }

    /// The array, if it has at least `rank` axes.
    pub fn at_least(self, rank: usize) -> Result<Self> {
        if self.rank() < rank {
            return Err(self.emitter.invalid(format!("{self} should have at least {rank} axes")));
        }
        Ok(self)
    }

    /// The axis that `axis` stands for, which counts from the end if it is negative.
    pub fn axis(self, axis: i64) -> Result<usize> {
        Ok(self.emitter.axes(&[axis], self.rank())?[0])
    }

    /// A tensor's element at a scalar index, which must be in range.
    pub fn at(self, index: &[Self]) -> Self {
        let index: Vec<_> = index.iter().map(|digit| digit.to_index().value).collect();
        self.with_value(self.emitter.emit(|| self.element().into(), |builder| builder.extract(self.value, &index)))
    }

    /// Fails the run unless this scalar is true.
    pub fn assert(self, message: &str) {
        self.emitter.build(|builder| builder.push(OpKind::Assert(message.into()), &[self.value], []));
    }

    /// The position that this scalar stands for on an axis of `size`, which counts from the end if it is negative.
    /// The run fails if there is none.
    pub fn position_in(self, size: &Expr) -> Self {
        let index = if self.dtype() == DType::I32 { self } else { self.cast(DType::I64) };
        let position = index.less(0).select(index + size, index);
        Self { unsigned: true, ..position }
            .less(size)
            .assert("an index is out of range; check the inputs that it comes from");
        position.to_index()
    }
}

impl Emitter {
    /// Distinct axes of a tensor of `rank`, where a negative one counts from the end.
    pub fn axes(&self, axes: &[i64], rank: usize) -> Result<Vec<usize>> {
        let mut resolved = Vec::new();
        for &axis in axes {
            match usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }) {
                Ok(axis) if resolved.contains(&axis) => return Err(self.invalid(format!("{axes:?} repeats an axis"))),
                Ok(axis) if axis < rank => resolved.push(axis),
                _ => return Err(self.invalid(format!("a tensor of rank {rank} has no axis {axis}"))),
            }
        }
        Ok(resolved)
    }
}

impl fmt::Display for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype(), self.shape())
    }
}
