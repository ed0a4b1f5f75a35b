//! Element types.

use std::fmt;

use half::{bf16, f16};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `false` or `true`, in a byte.
    Bool,
    /// A signed integer, four to a byte.
    I2,
    /// An unsigned integer, four to a byte.
    U2,
    /// A signed integer, two to a byte.
    I4,
    /// An unsigned integer, two to a byte.
    U4,
    /// `i8`.
    I8,
    /// `u8`.
    U8,
    /// `i16`.
    I16,
    /// `u16`.
    U16,
    /// `i32`.
    I32,
    /// `u32`.
    U32,
    /// `i64`.
    I64,
    /// `u64`.
    U64,
    /// A 4-bit float, up to 6, with no infinity or NaN.
    F4E2M1FN,
    /// An 8-bit float, up to 448, with no infinity.
    F8E4M3FN,
    /// An 8-bit float, up to 240, with no infinity or negative zero.
    F8E4M3FNUZ,
    /// An 8-bit float, up to 57,344.
    F8E5M2,
    /// An 8-bit float, up to 57,344, with no infinity or negative zero.
    F8E5M2FNUZ,
    /// An 8-bit power of two, which scales a block of narrow floats.
    F8E8M0FNU,
    /// [`half::f16`].
    F16,
    /// [`half::bf16`].
    BF16,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
}

impl DType {
    /// The bits that one element takes in a tensor. A `bool` takes a byte, and narrower types fill each byte from its
    /// low bits.
    pub fn bits(self) -> usize {
        match self {
            Self::I2 | Self::U2 => 2,
            Self::I4 | Self::U4 | Self::F4E2M1FN => 4,
            Self::Bool | Self::I8 | Self::U8 => 8,
            Self::F8E4M3FN | Self::F8E4M3FNUZ | Self::F8E5M2 | Self::F8E5M2FNUZ | Self::F8E8M0FNU => 8,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 16,
            Self::I32 | Self::U32 | Self::F32 => 32,
            Self::I64 | Self::U64 | Self::F64 => 64,
        }
    }

    /// Whether this is a floating-point type.
    pub fn is_float(self) -> bool {
        !self.is_unsigned()
            && !matches!(self, Self::Bool | Self::I2 | Self::I4 | Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether this is an unsigned integer type.
    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::U2 | Self::U4 | Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A Rust type that a tensor can hold.
pub trait Element: bytemuck::NoUninit + bytemuck::CheckedBitPattern + Send + Sync {
    /// The matching element type.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {
        $(impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        })*
    };
}

elements!(bool => Bool, i8 => I8, u8 => U8, i16 => I16, u16 => U16, i32 => I32, u32 => U32, i64 => I64, u64 => U64);
elements!(f16 => F16, bf16 => BF16, f32 => F32, f64 => F64);
