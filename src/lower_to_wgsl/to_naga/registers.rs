//! How a kernel holds each scalar type, and how that turns into its bits and back.

use naga::{BinaryOperator, Literal, MathFunction, Scalar, ScalarKind, TypeInner, VectorSize};

use super::emitter::Expr;
use super::prelude::Precision;
use super::{Lanes, Translator};
use crate::Result;
use crate::ir::ScalarType;

/// What holds a scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    /// A `bool`.
    Bool,
    /// A `u32`, in which the bits beyond the type's width are zero.
    Word,
    /// A `vec2<u32>`, with the low word first.
    Pair,
    /// An `f32` or an `f64`. A narrower float keeps its extra precision until it is stored or cast.
    Float(Precision),
}

impl Register {
    pub fn of(ty: ScalarType) -> Self {
        match ty {
            ScalarType::I1 => Self::Bool,
            ScalarType::I64 => Self::Pair,
            ScalarType::F64 => Self::Float(Precision::Double),
            _ if ty.is_float() => Self::Float(Precision::Single),
            _ => Self::Word,
        }
    }

    pub fn ty(self) -> TypeInner {
        match self {
            Self::Bool => TypeInner::Scalar(Scalar::BOOL),
            Self::Word => TypeInner::Scalar(Scalar::U32),
            Self::Pair => TypeInner::Vector { size: VectorSize::Bi, scalar: Scalar::U32 },
            Self::Float(Precision::Single) => TypeInner::Scalar(Scalar::F32),
            Self::Float(Precision::Double) => TypeInner::Scalar(Scalar::F64),
        }
    }
}

/// The type that a value of type `ty` behaves as in a kernel.
pub fn in_kernel(ty: ScalarType) -> ScalarType {
    if ty == ScalarType::Index { ScalarType::I32 } else { ty }
}

/// The prelude function that does `action` to the bits of a float of type `ty`.
fn codec(action: &str, ty: ScalarType) -> String {
    format!("{action}_{ty}").to_ascii_lowercase()
}

impl Translator<'_> {
    pub(super) fn constant(&mut self, ty: ScalarType, bits: u64) -> Result<Expr> {
        let number = ty.decode(bits);
        // WGSL has no literal for NaN or infinity, and parsers differ on the numbers next to those and to zero.
        let is_plain = number == 0.0 || (f64::from(f32::MIN_POSITIVE)..3e38).contains(&number.abs());
        Ok(match Register::of(ty) {
            Register::Bool => self.code.literal(Literal::Bool(bits != 0)),
            Register::Word => self.code.word(bits as u32),
            Register::Float(Precision::Single) if is_plain => self.code.literal(Literal::F32(number as f32)),
            Register::Float(Precision::Double) if is_plain => self.code.literal(Literal::F64(number)),
            Register::Float(Precision::Single) => {
                let bits = self.code.word(if ty == ScalarType::F32 { bits as u32 } else { (number as f32).to_bits() });
                self.call(Precision::Single, "float_from_bits", &[bits])?
            }
            Register::Pair | Register::Float(Precision::Double) => {
                let words = [bits as u32, (bits >> 32) as u32].map(|word| self.code.word(word));
                let pair = self.pair(words);
                self.decode(ty, pair)?
            }
        })
    }

    /// The bits of a value of type `ty`, if it is a literal.
    pub(super) fn known_bits(&self, ty: ScalarType, value: Expr) -> Option<u64> {
        match self.code.as_literal(value)? {
            Literal::Bool(truth) => Some(truth.into()),
            Literal::U32(word) => Some(word.into()),
            Literal::F32(number) => Some(ty.encode(number.into())),
            Literal::F64(number) => Some(number.to_bits()),
            _ => None,
        }
    }

    pub(super) fn pair(&mut self, words: [Expr; 2]) -> Expr {
        self.code.compose(Register::Pair.ty(), &words)
    }

    /// Keeps the lowest `width` bits of a word.
    pub(super) fn low_bits(&mut self, word: Expr, width: u32) -> Expr {
        self.code.with_word(BinaryOperator::And, word, u32::MAX >> (32 - width.min(32)))
    }

    /// Extends the sign of an integer of `width` bits through its word.
    pub(super) fn extend_sign(&mut self, word: Expr, width: u32) -> Expr {
        if width >= 32 {
            return word;
        }
        let unused = self.code.word(32 - width);
        let raised = self.code.binary(BinaryOperator::ShiftLeft, word, unused);
        self.code.shift_signed(raised, unused)
    }

    /// The value that has these bits: a word with nothing beyond the type's width, or a pair.
    pub(super) fn decode(&mut self, ty: ScalarType, bits: Expr) -> Result<Expr> {
        let value = match Register::of(ty) {
            Register::Bool => return Ok(self.code.with_word(BinaryOperator::NotEqual, bits, 0)),
            Register::Word | Register::Pair => return Ok(bits),
            _ if ty == ScalarType::F32 => return Ok(self.code.bitcast(bits, ScalarKind::Uint, ScalarKind::Float)),
            _ if ty == ScalarType::F16 && self.target.has_f16_packing => self.half_of(bits, 0),
            Register::Float(precision) => self.call(precision, &codec("decode", ty), &[bits])?,
        };
        self.encodings.insert((ty, value), bits);
        Ok(value)
    }

    /// The f16 in the lower or the upper half of a word.
    fn half_of(&mut self, word: Expr, half: u32) -> Expr {
        let halves = self.code.math(MathFunction::Unpack2x16float, &[word]);
        self.code.member(halves, half)
    }

    /// The inverse of [`decode`](Self::decode). This is what rounds a narrow float.
    pub(super) fn encode(&mut self, ty: ScalarType, value: Expr) -> Result<Expr> {
        if let Some(&bits) = self.encodings.get(&(ty, value)) {
            return Ok(bits);
        }
        if let Some(bits) = self.known_bits(ty, value)
            && ty != ScalarType::F64
        {
            return Ok(self.code.word(bits as u32));
        }
        Ok(match Register::of(ty) {
            Register::Bool => self.code.convert(value, Scalar::U32),
            Register::Word | Register::Pair => value,
            _ if ty == ScalarType::F32 => self.code.bitcast(value, ScalarKind::Float, ScalarKind::Uint),
            Register::Float(precision) => self.call(precision, &codec("encode", ty), &[value])?,
        })
    }

    /// The first `count` elements that are packed in `words`.
    pub(super) fn unpack(&mut self, ty: ScalarType, words: &[Expr], count: u32) -> Result<Lanes> {
        let width = ty.storage_bits();
        let unpack_one = |position: u32| {
            let (at, shift) = ((position * width / 32) as usize, position * width % 32);
            let bits = match self.code.with_word(BinaryOperator::ShiftRight, words[at], shift) {
                low if width == 64 => self.pair([low, words[at + 1]]),
                top if shift + width == 32 => top,
                inner => self.low_bits(inner, width),
            };
            match ty {
                // An `index` is 64 bits in memory.
                ScalarType::Index => Ok(words[at]),
                ScalarType::F16 if self.target.has_f16_packing => {
                    let value = self.half_of(words[at], shift / 16);
                    self.encodings.insert((ty, value), bits);
                    Ok(value)
                }
                _ => self.decode(ty, bits),
            }
        };
        (0..count).map(unpack_one).collect()
    }

    /// The words that hold `values`, with zeros after the last.
    pub(super) fn pack(&mut self, ty: ScalarType, values: &[Expr]) -> Result<Lanes> {
        let width = ty.storage_bits();
        let mut words = Lanes::new();
        for (position, &value) in (0..).zip(values) {
            let bits = self.encode(ty, value)?;
            match (position * width % 32, words.last_mut()) {
                (shift @ 1.., Some(word)) => {
                    let placed = self.code.with_word(BinaryOperator::ShiftLeft, bits, shift);
                    *word = self.code.binary(BinaryOperator::InclusiveOr, *word, placed);
                }
                _ if ty == ScalarType::Index => words.extend([bits, self.sign_word(bits)]),
                _ if width == 64 => words.extend([0, 1].map(|half| self.code.member(bits, half))),
                _ => words.push(bits),
            }
        }
        Ok(words)
    }

    /// The high word of a signed word that is extended to 64 bits.
    pub(super) fn sign_word(&mut self, word: Expr) -> Expr {
        let count = self.code.word(31);
        self.code.shift_signed(word, count)
    }
}
