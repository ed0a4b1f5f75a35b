//! The types of values.

use std::fmt;
use std::sync::Arc;

use half::{bf16, f16};

use super::expr::{Expr, Symbol, element_count, static_shape};
use crate::tensor::DType;

/// The type of a scalar, or of a shaped type's elements. Integers are signless: the op says how to read them.
///
/// Any scalar is held as a `u64` of *bits*, in which the bits beyond its width are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum ScalarType {
    I1,
    I8,
    I16,
    I32,
    I64,
    /// 64 bits on the host, and a wrapping 32 in kernels.
    Index,
    F16,
    BF16,
    F32,
    F64,
}

impl ScalarType {
    /// The width in bits.
    pub fn bits(self) -> u32 {
        match self {
            Self::I1 => 1,
            Self::I8 => 8,
            Self::I16 | Self::F16 | Self::BF16 => 16,
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::Index | Self::F64 => 64,
        }
    }

    /// The bits that an element takes in a buffer, where an `i1` is a byte.
    pub fn storage_bits(self) -> u32 {
        if self == Self::I1 { 8 } else { self.bits() }
    }

    /// Whether this is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Clears the bits beyond the width.
    pub fn wrap(self, bits: u64) -> u64 {
        bits & (u64::MAX >> (64 - self.bits()))
    }

    /// Reads `bits` as a signed integer.
    pub fn to_signed(self, bits: u64) -> i64 {
        let unused = 64 - self.bits();
        (bits << unused) as i64 >> unused
    }

    /// The number that `bits` stands for, taking an integer as signed.
    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Self::F16 => f16::from_bits(bits as u16).to_f64(),
            Self::BF16 => bf16::from_bits(bits as u16).to_f64(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
            _ => self.to_signed(bits) as f64,
        }
    }

    /// The bits of the float nearest to `number`, or of the integer that it truncates to.
    pub fn encode(self, number: f64) -> u64 {
        match self {
            Self::F16 => f16::from_f64(number).to_bits().into(),
            Self::BF16 => bf16::from_f64(number).to_bits().into(),
            Self::F32 => (number as f32).to_bits().into(),
            Self::F64 => number.to_bits(),
            _ => self.wrap(number as i64 as u64),
        }
    }

    /// The element type that a user sees.
    pub fn dtype(self, unsigned: bool) -> DType {
        match (self, unsigned) {
            (Self::I1, _) => DType::Bool,
            (Self::I8, false) => DType::I8,
            (Self::I8, true) => DType::U8,
            (Self::I16, false) => DType::I16,
            (Self::I16, true) => DType::U16,
            (Self::I32, false) => DType::I32,
            (Self::I32, true) => DType::U32,
            (Self::I64 | Self::Index, false) => DType::I64,
            (Self::I64 | Self::Index, true) => DType::U64,
            (Self::F16, _) => DType::F16,
            (Self::BF16, _) => DType::BF16,
            (Self::F32, _) => DType::F32,
            (Self::F64, _) => DType::F64,
        }
    }
}

impl From<DType> for ScalarType {
    fn from(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::I1,
            DType::I8 | DType::U8 => Self::I8,
            DType::I16 | DType::U16 => Self::I16,
            DType::I32 | DType::U32 => Self::I32,
            DType::I64 | DType::U64 => Self::I64,
            DType::F16 => Self::F16,
            DType::BF16 => Self::BF16,
            DType::F32 => Self::F32,
            DType::F64 => Self::F64,
        }
    }
}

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
}

/// The kinds of array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Container {
    /// A few elements in registers.
    Vector,
    /// An immutable value.
    Tensor,
    /// A reference to mutable memory.
    MemRef(MemorySpace),
}

impl Type {
    /// The type `index`.
    pub const INDEX: Self = Self::Scalar(ScalarType::Index);

    /// A tensor type.
    pub fn tensor(shape: impl Into<Vec<Expr>>, element: ScalarType) -> Self {
        Self::Shaped(Arc::new(Shaped { container: Container::Tensor, shape: shape.into(), element }))
    }

    /// A vector type of one axis.
    pub fn vector(length: u32, element: ScalarType) -> Self {
        Self::Shaped(Arc::new(Shaped { container: Container::Vector, shape: vec![i64::from(length).into()], element }))
    }

    /// A row-major memref type, with `?` for each size that is not a constant.
    pub fn memref(shape: &[Expr], element: ScalarType, space: MemorySpace) -> Self {
        let erase = |size: &Expr| size.as_constant().map_or(Symbol::UNKNOWN.into(), Expr::from);
        let shape = shape.iter().map(erase).collect();
        Self::Shaped(Arc::new(Shaped { container: Container::MemRef(space), shape, element }))
    }

    /// The kind of array, unless this is a scalar.
    pub fn container(&self) -> Option<&Container> {
        match self {
            Self::Scalar(_) => None,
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

    /// The sizes. A scalar has none.
    pub fn shape(&self) -> &[Expr] {
        match self {
            Self::Scalar(_) => &[],
            Self::Shaped(shaped) => &shaped.shape,
        }
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The sizes as numbers, if all are known.
    pub fn static_shape(&self) -> Option<Vec<usize>> {
        static_shape(self.shape())
    }

    /// The number of elements.
    pub fn element_count(&self) -> Expr {
        element_count(self.shape())
    }

    /// The bytes that a buffer of this type takes, if the shape is static.
    pub fn static_bytes(&self) -> Option<u64> {
        let bits = u64::from(self.element().storage_bits());
        Some(self.static_shape()?.iter().fold(bits, |bits, &size| bits.saturating_mul(size as u64)).div_ceil(8))
    }

    /// The type of the elements, or the scalar's own.
    pub fn element(&self) -> ScalarType {
        match self {
            Self::Scalar(scalar) => *scalar,
            Self::Shaped(shaped) => shaped.element,
        }
    }

    /// The same shape with other elements.
    pub fn with_element(&self, element: ScalarType) -> Self {
        match self {
            _ if self.element() == element => self.clone(),
            Self::Scalar(_) => Self::Scalar(element),
            Self::Shaped(shaped) => Self::Shaped(Arc::new(Shaped { element, ..Shaped::clone(shaped) })),
        }
    }
}

impl From<ScalarType> for Type {
    fn from(scalar: ScalarType) -> Self {
        Self::Scalar(scalar)
    }
}

impl fmt::Display for ScalarType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(container) = self.container() else { return self.element().fmt(f) };
        f.write_str(match container {
            Container::Vector => "vector<",
            Container::Tensor => "tensor<",
            Container::MemRef(_) => "memref<",
        })?;
        for size in self.shape() {
            match size.as_constant() {
                Some(size) => write!(f, "{size}x")?,
                None => f.write_str("?x")?,
            }
        }
        write!(f, "{}", self.element())?;
        let symbolic: Vec<_> = self.shape().iter().filter(|size| size.as_constant().is_none()).collect();
        if symbolic.iter().any(|size| size.as_symbol() != Some(Symbol::UNKNOWN)) {
            write!(f, ", #gl.sizes<{}>", symbolic.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))?;
        }
        match self.memory_space() {
            Some(space) if space != MemorySpace::Device => write!(f, ", {}>", space as u8),
            _ => f.write_str(">"),
        }
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
