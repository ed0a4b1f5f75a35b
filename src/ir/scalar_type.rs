//! The types of single numbers.

use std::fmt;

use super::float::FloatFormat;
use crate::tensor::DType;

macro_rules! scalar_types {
    ($($(#[$doc:meta])* $variant:ident $name:literal $bits:literal,)*) => {
        /// The type of a scalar, or of a shaped type's elements. Integers are signless: the op says how to read them.
        ///
        /// Any scalar is held as a `u64` of *bits*, in which the bits beyond its width are zero.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ScalarType {
            $(#[doc = concat!("`", $name, "`.")] $(#[$doc])* $variant,)*
        }

        impl ScalarType {
            /// Every type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in text.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The type of this name.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The width in bits.
            pub fn bits(self) -> u32 {
                match self {
                    $(Self::$variant => $bits,)*
                }
            }
        }
    };
}

scalar_types! {
    I1 "i1" 1,
    I2 "i2" 2,
    I4 "i4" 4,
    I8 "i8" 8,
    I16 "i16" 16,
    I32 "i32" 32,
    I64 "i64" 64,
    /// 64 bits on the host, and a wrapping 32 in kernels.
    Index "index" 64,
    /// It has neither infinity nor NaN.
    F4E2M1FN "f4E2M1FN" 4,
    /// It has no infinity.
    F8E4M3FN "f8E4M3FN" 8,
    /// It has no infinity, and the code of negative zero is NaN.
    F8E4M3FNUZ "f8E4M3FNUZ" 8,
    F8E5M2 "f8E5M2" 8,
    /// It has no infinity, and the code of negative zero is NaN.
    F8E5M2FNUZ "f8E5M2FNUZ" 8,
    /// A power of two, or NaN.
    F8E8M0FNU "f8E8M0FNU" 8,
    F16 "f16" 16,
    BF16 "bf16" 16,
    F32 "f32" 32,
    F64 "f64" 64,
}

impl ScalarType {
    /// The bits that an element takes in a buffer, where an `i1` is a byte.
    pub fn storage_bits(self) -> u32 {
        if self == Self::I1 { 8 } else { self.bits() }
    }

    /// Whether this is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64) || self.narrow_format().is_some()
    }

    /// The format of a float that Rust has no type for.
    pub(super) fn narrow_format(self) -> Option<FloatFormat> {
        Some(match self {
            Self::F4E2M1FN => FloatFormat::F4E2M1FN,
            Self::F8E4M3FN => FloatFormat::F8E4M3FN,
            Self::F8E4M3FNUZ => FloatFormat::F8E4M3FNUZ,
            Self::F8E5M2 => FloatFormat::F8E5M2,
            Self::F8E5M2FNUZ => FloatFormat::F8E5M2FNUZ,
            Self::F8E8M0FNU => FloatFormat::F8E8M0FNU,
            Self::F16 => FloatFormat::F16,
            Self::BF16 => FloatFormat::BF16,
            _ => return None,
        })
    }

    /// Whether this is a float that kernels compute as `f32`.
    pub fn is_narrow_float(self) -> bool {
        self.is_float() && self.bits() < 32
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
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
            _ => self.narrow_format().map_or_else(|| self.to_signed(bits) as f64, |format| format.decode(bits)),
        }
    }

    /// The bits of the float nearest to `number`, or of the integer that it truncates to.
    ///
    /// What is too large for a float becomes infinity, or NaN where there is none, or else the largest number.
    pub fn encode(self, number: f64) -> u64 {
        match self {
            Self::F32 => (number as f32).to_bits().into(),
            Self::F64 => number.to_bits(),
            _ => self.narrow_format().map_or_else(|| self.wrap(number as i64 as u64), |format| format.encode(number)),
        }
    }
}

macro_rules! dtypes {
    ($($scalar:ident = $signed:ident $(| $unsigned:ident)?),*) => {
        impl ScalarType {
            /// The element type that a user sees.
            pub fn dtype(self, unsigned: bool) -> DType {
                match self {
                    Self::Index => Self::I64.dtype(unsigned),
                    $($(Self::$scalar if unsigned => DType::$unsigned,)? Self::$scalar => DType::$signed,)*
                }
            }
        }

        impl From<DType> for ScalarType {
            fn from(dtype: DType) -> Self {
                match dtype {
                    $(DType::$signed $(| DType::$unsigned)? => Self::$scalar,)*
                }
            }
        }
    };
}

dtypes! {
    I1 = Bool, I2 = I2 | U2, I4 = I4 | U4, I8 = I8 | U8, I16 = I16 | U16, I32 = I32 | U32, I64 = I64 | U64,
    F4E2M1FN = F4E2M1FN, F8E4M3FN = F8E4M3FN, F8E4M3FNUZ = F8E4M3FNUZ, F8E5M2 = F8E5M2, F8E5M2FNUZ = F8E5M2FNUZ,
    F8E8M0FNU = F8E8M0FNU, F16 = F16, BF16 = BF16, F32 = F32, F64 = F64
}

impl fmt::Display for ScalarType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
