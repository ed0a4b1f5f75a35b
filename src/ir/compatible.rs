//! When two types that differ can describe the same value.

use super::expr::{Atom, Symbol};
use super::{Expr, Layout, Type};

impl Expr {
    /// Whether this size is made of symbols: neither a number nor a bare `?`.
    pub fn is_symbolic(&self) -> bool {
        self.as_constant().is_none() && self.as_symbol() != Some(Symbol::UNKNOWN)
    }
}

impl Type {
    /// Whether an argument or a result of this type can take a value of type `given`, binding its symbols to that
    /// value's sizes.
    pub fn accepts(&self, given: &Type) -> bool {
        let binds = || self.shape().iter().zip(given.shape()).all(|(own, size)| own == size || own.is_symbolic());
        self == given
            || (self.is_tensor()
                && self.is_ranked()
                && *self == given.with_shape(self.shape().to_vec())
                && self.rank() == given.rank()
                && binds())
    }

    /// Whether this is a tensor with a bare `?`, or with no rank.
    pub fn has_unnamed_sizes(&self) -> bool {
        self.is_tensor()
            && (!self.is_ranked() || self.shape().iter().any(|size| size.as_symbol() == Some(Symbol::UNKNOWN)))
    }

    /// Whether no axis has one static size here and another in `other`.
    pub(super) fn sizes_agree(&self, other: &Type) -> bool {
        self.shape().iter().zip(other.shape()).all(|(a, b)| agree(a.as_constant(), b.as_constant()))
    }

    /// Whether `tensor.cast` or `memref.cast` can turn this type into `other`.
    pub fn can_cast_to(&self, other: &Type) -> bool {
        if self.container().is_none() || self.container() != other.container() || self.element() != other.element() {
            return false;
        }
        let strides_agree =
            || self.strides().zip(other.strides()).is_some_and(|(a, b)| a.into_iter().zip(b).all(|(a, b)| agree(a, b)));
        match (self.is_ranked(), other.is_ranked()) {
            (true, true) => {
                self.rank() == other.rank()
                    && self.sizes_agree(other)
                    && (self.layout() == other.layout() || strides_agree())
            }
            (false, false) => self.is_tensor(),
            _ => true,
        }
    }

    /// Whether a memref's elements follow one another in row-major order, wherever the first one lies.
    pub fn has_row_major_strides(&self) -> bool {
        let plain = Type::tensor(self.shape(), self.element()).strides();
        self.layout().is_none()
            || self.strides().zip(plain).is_some_and(|(own, plain)| {
                own.iter().zip(&plain).take(self.rank()).all(|(own, plain)| own.is_some() && own == plain)
            })
    }

    /// The stride of each axis and then the offset, in elements, if the layout has such. `None` is `?`.
    fn strides(&self) -> Option<Vec<Option<i64>>> {
        match self.layout() {
            Some(Layout::Strided { strides, offset }) => Some(strides.iter().chain([offset]).copied().collect()),
            Some(Layout::Map(map)) => {
                let [position] = &map.results[..] else { return None };
                let mut offset = position.clone();
                let mut take_stride = |axis| {
                    let variable: Atom = Expr::var(axis, Symbol::UNKNOWN).as_atom()?.clone();
                    let (stride, rest) = offset.factor_out(&variable);
                    offset = rest;
                    (!stride.has_vars()).then(|| stride.as_constant())
                };
                let mut strides: Vec<_> = (0..map.dims).map(&mut take_stride).collect::<Option<_>>()?;
                strides.push(offset.as_constant());
                (!offset.has_vars()).then_some(strides)
            }
            None => {
                let inner_count = |axis: usize| {
                    self.shape()[axis + 1..].iter().try_fold(1i64, |count, size| count.checked_mul(size.as_constant()?))
                };
                Some((0..self.rank()).map(inner_count).chain([Some(0)]).collect())
            }
        }
    }
}

fn agree(a: Option<i64>, b: Option<i64>) -> bool {
    a.zip(b).is_none_or(|(a, b)| a == b)
}
