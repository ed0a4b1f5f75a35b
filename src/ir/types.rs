//! The types of values.

use std::fmt;
use std::sync::Arc;

use super::expr::{Expr, Symbol, element_count, static_shape};
use super::{AffineMap, MatrixRole, ScalarType};
use crate::tensor::storable_length;

/// Where a memref's data lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemorySpace {
    /// A buffer on the device.
    Device = 0,
    /// The host's memory.
    Host = 1,
    /// Memory that one workgroup shares.
    Workgroup = 3,
}

/// The type of a value. Clones are cheap.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Type {
    /// One number.
    Scalar(ScalarType),
    /// A vector, a tensor or a memref.
    Shaped(Arc<Shaped>),
    /// A tensor or a memref of unknown rank. It must be cast away before a run.
    Unranked(Container, ScalarType),
    /// A reference to a function.
    Function(Arc<Signature>),
}

/// The types that a function takes and returns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    /// What it takes.
    pub arguments: Vec<Type>,
    /// What it returns.
    pub results: Vec<Type>,
}

impl Signature {
    /// The signature of what `convert` makes of each type.
    pub(crate) fn map_types(&self, convert: impl Fn(&Type) -> Type) -> Self {
        let [arguments, results] = [&self.arguments, &self.results].map(|types| types.iter().map(&convert).collect());
        Self { arguments, results }
    }
}

/// An array type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shaped {
    /// Which kind of array.
    pub container: Container,
    /// The size of each axis. Only a tensor's may be an expression; a memref's is a constant or `?`.
    pub shape: Vec<Expr>,
    /// The type of the elements.
    pub element: ScalarType,
    /// Where a memref's elements lie, unless that is row-major.
    pub layout: Option<Layout>,
}

/// Where each element of a memref lies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// At `offset` plus the dot product of its index with `strides`. `None` is `?`.
    Strided {
        /// The elements from one step to the next along each axis.
        strides: Vec<Option<i64>>,
        /// The elements before the first.
        offset: Option<i64>,
    },
    /// At what the map makes of its index.
    Map(AffineMap),
}

impl Layout {
    /// The number of axes that it is for.
    pub fn rank(&self) -> usize {
        match self {
            Self::Strided { strides, .. } => strides.len(),
            Self::Map(map) => map.dims as usize,
        }
    }

    /// The number of values that an allocation must give it.
    pub fn symbols(&self) -> usize {
        match self {
            Self::Strided { strides, offset } => strides.iter().chain([offset]).filter(|step| step.is_none()).count(),
            Self::Map(map) => map.symbols as usize,
        }
    }
}

/// The kinds of array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Container {
    /// A few elements in registers.
    Vector,
    /// A square of 8 or 16 floats a side, which the lanes of a subgroup hold together.
    Matrix(MatrixRole),
    /// An immutable value.
    Tensor,
    /// A reference to mutable memory.
    MemRef(MemorySpace),
}

impl Type {
    /// The type `index`.
    pub const INDEX: Self = Self::Scalar(ScalarType::Index);

    fn shaped(container: Container, shape: Vec<Expr>, element: ScalarType) -> Self {
        Self::Shaped(Arc::new(Shaped { container, shape, element, layout: None }))
    }

    /// A tensor type.
    pub fn tensor(shape: impl Into<Vec<Expr>>, element: ScalarType) -> Self {
        Self::shaped(Container::Tensor, shape.into(), element)
    }

    /// A vector type of one axis.
    pub fn vector(length: u32, element: ScalarType) -> Self {
        Self::shaped(Container::Vector, vec![i64::from(length).into()], element)
    }

    /// A cooperative matrix type.
    pub fn matrix(role: MatrixRole, side: i64, element: ScalarType) -> Self {
        Self::shaped(Container::Matrix(role), vec![side.into(); 2], element)
    }

    /// Its part in a product, if this is a cooperative matrix type.
    pub fn matrix_role(&self) -> Option<MatrixRole> {
        if let Container::Matrix(role) = self.container()? { Some(*role) } else { None }
    }

    /// A row-major memref type, with `?` for each size that is not a constant.
    pub fn memref(shape: &[Expr], element: ScalarType, space: MemorySpace) -> Self {
        let erase = |size: &Expr| size.as_constant().map_or(Symbol::UNKNOWN.into(), Expr::from);
        Self::shaped(Container::MemRef(space), shape.iter().map(erase).collect(), element)
    }

    /// The kind of array, if this is one.
    pub fn container(&self) -> Option<&Container> {
        match self {
            Self::Scalar(_) | Self::Function(_) => None,
            Self::Unranked(container, _) => Some(container),
            Self::Shaped(shaped) => Some(&shaped.container),
        }
    }

    /// Whether this is a tensor type.
    pub fn is_tensor(&self) -> bool {
        self.container() == Some(&Container::Tensor)
    }

    /// The memory space, if this is a memref type.
    pub fn memory_space(&self) -> Option<MemorySpace> {
        match self.container()? {
            Container::MemRef(space) => Some(*space),
            _ => None,
        }
    }

    /// Whether this is an array of known rank.
    pub fn is_ranked(&self) -> bool {
        matches!(self, Self::Shaped(_))
    }

    /// The layout of a memref that is not row-major.
    pub fn layout(&self) -> Option<&Layout> {
        match self {
            Self::Shaped(shaped) => shaped.layout.as_ref(),
            _ => None,
        }
    }

    /// The sizes. Only a ranked array has any.
    pub fn shape(&self) -> &[Expr] {
        match self {
            Self::Shaped(shaped) => &shaped.shape,
            _ => &[],
        }
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The sizes as numbers, if all are known.
    pub fn static_shape(&self) -> Option<Vec<usize>> {
        static_shape(self.shape()).filter(|_| !matches!(self, Self::Unranked(..)))
    }

    /// The number of elements.
    pub fn element_count(&self) -> Expr {
        match self {
            Self::Unranked(..) => Symbol::UNKNOWN.into(),
            _ => element_count(self.shape()),
        }
    }

    /// The bytes that a buffer of this type takes, if the shape is static.
    pub fn static_bytes(&self) -> Option<u64> {
        let bits = u64::from(self.element().storage_bits());
        Some(self.static_shape()?.iter().fold(bits, |bits, &size| bits.saturating_mul(size as u64)).div_ceil(8))
    }

    /// Whether its sizes are known, and give more elements than can be stored.
    pub(crate) fn is_too_large(&self) -> bool {
        self.static_shape().is_some_and(|shape| storable_length(shape.iter().map(|&size| size as u64)).is_err())
    }

    /// The type of the elements, or the scalar's own. A reference to a function is held as an `index`.
    pub fn element(&self) -> ScalarType {
        match self {
            Self::Scalar(scalar) | Self::Unranked(_, scalar) => *scalar,
            Self::Function(_) => ScalarType::Index,
            Self::Shaped(shaped) => shaped.element,
        }
    }

    /// The same shape with other elements.
    pub fn with_element(&self, element: ScalarType) -> Self {
        match self {
            _ if self.element() == element => self.clone(),
            Self::Scalar(_) | Self::Function(_) => Self::Scalar(element),
            Self::Unranked(container, _) => Self::Unranked(container.clone(), element),
            Self::Shaped(shaped) => Self::Shaped(Arc::new(Shaped { element, ..Shaped::clone(shaped) })),
        }
    }

    /// The same ranked array with other sizes.
    pub fn with_shape(&self, shape: Vec<Expr>) -> Self {
        match self {
            Self::Shaped(shaped) => Self::Shaped(Arc::new(Shaped { shape, ..Shaped::clone(shaped) })),
            _ => self.clone(),
        }
    }
}

impl From<ScalarType> for Type {
    fn from(scalar: ScalarType) -> Self {
        Self::Scalar(scalar)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let container = match self {
            Self::Scalar(scalar) => return scalar.fmt(f),
            Self::Function(signature) => return signature.fmt(f),
            Self::Shaped(shaped) => &shaped.container,
            Self::Unranked(container, _) => container,
        };
        f.write_str(match container {
            Container::Vector => "vector<",
            Container::Matrix(MatrixRole::Lhs) => "!gl.lhs_matrix<",
            Container::Matrix(MatrixRole::Rhs) => "!gl.rhs_matrix<",
            Container::Matrix(MatrixRole::Sum) => "!gl.sum_matrix<",
            Container::Tensor => "tensor<",
            Container::MemRef(_) => "memref<",
        })?;
        for size in self.shape() {
            match size.as_constant() {
                Some(size) => write!(f, "{size}x")?,
                None => f.write_str("?x")?,
            }
        }
        write!(f, "{}{}", if self.is_ranked() { "" } else { "*x" }, self.element())?;
        let symbolic: Vec<_> = self.shape().iter().filter(|size| size.as_constant().is_none()).collect();
        if symbolic.iter().any(|size| size.as_symbol() != Some(Symbol::UNKNOWN)) {
            write!(f, ", #gl.sizes<{}>", Commas(&symbolic))?;
        }
        if let Some(layout) = self.layout() {
            write!(f, ", {layout}")?;
        }
        match self.memory_space() {
            Some(space) if space != MemorySpace::Device => write!(f, ", {}>", space as u8),
            _ => f.write_str(">"),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.results[..] {
            [only] if !matches!(only, Type::Function(_)) => write!(f, "({}) -> {only}", Commas(&self.arguments)),
            results => write!(f, "({}) -> ({})", Commas(&self.arguments), Commas(results)),
        }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = |step: &Option<i64>| step.map_or("?".to_owned(), |step| step.to_string());
        match self {
            Self::Strided { strides, offset: Some(0) } => write!(f, "strided<[{}]>", Commas(strides.iter().map(step))),
            Self::Strided { strides, offset } => {
                write!(f, "strided<[{}], offset: {}>", Commas(strides.iter().map(step)), step(offset))
            }
            Self::Map(map) => map.fmt(f),
        }
    }
}

/// Shows items with commas between them.
pub(super) struct Commas<I>(pub I);

impl<I: Clone + IntoIterator<Item: fmt::Display>> fmt::Display for Commas<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, item) in self.0.clone().into_iter().enumerate() {
            f.write_str(if position == 0 { "" } else { ", " })?;
            item.fmt(f)?;
        }
        Ok(())
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
