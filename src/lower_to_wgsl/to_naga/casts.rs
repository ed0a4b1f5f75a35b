//! Conversions between scalar types.

use naga::{Literal, MathFunction, Scalar};

use super::Translator;
use super::emitter::Expr;
use super::prelude::Precision;
use super::registers::Register;
use super::scalar::prelude_name;
use crate::Result;
use crate::ir::{ScalarOp, ScalarType};

fn float(precision: Precision) -> Scalar {
    match precision {
        Precision::Single => Scalar::F32,
        Precision::Double => Scalar::F64,
    }
}

impl Translator<'_> {
    pub(super) fn cast(&mut self, op: ScalarOp, from: ScalarType, to: ScalarType, value: Expr) -> Result<Expr> {
        let is_signed = matches!(op, ScalarOp::ExtSI | ScalarOp::IndexCast | ScalarOp::SIToFP | ScalarOp::FPToSI);
        match (Register::of(from), Register::of(to)) {
            _ if op == ScalarOp::Bitcast => {
                let bits = self.encode(from, value)?;
                self.decode(to, bits)
            }
            (Register::Float(source), Register::Float(result)) => {
                let converted = match source {
                    _ if source == result => value,
                    Precision::Double if to != ScalarType::F32 => self.call(source, "to_odd_f32", &[value])?,
                    _ => self.code.convert(value, float(result)),
                };
                if op == ScalarOp::TruncF { self.round(to, converted) } else { Ok(converted) }
            }
            (Register::Float(precision), Register::Pair) => self.call(precision, &prelude_name(op, "_i64"), &[value]),
            (Register::Float(precision), _) => {
                let word = self.call(precision, &prelude_name(op, "_i32"), &[value])?;
                let saturated = self.saturate(word, to.bits(), is_signed);
                self.decode(to, saturated)
            }
            (Register::Pair, Register::Float(precision)) => {
                let converted = self.call(precision, &prelude_name(op, "_i64"), &[value])?;
                self.round(to, converted)
            }
            (_, Register::Float(precision)) => {
                let word = self.encode(from, value)?;
                let integer = if is_signed { self.signed(word, from.bits()) } else { word };
                let converted = self.code.convert(integer, float(precision));
                // Both floats of 16 bits hold every byte exactly.
                if from.bits() <= 8 && to.bits() == 16 { Ok(converted) } else { self.round(to, converted) }
            }
            (source, result) => {
                let word =
                    if source == Register::Pair { self.code.member(value, 0) } else { self.encode(from, value)? };
                let word = if is_signed { self.extend_sign(word, from.bits()) } else { word };
                if result == Register::Pair {
                    let high = if is_signed { self.sign_word(word) } else { self.code.word(0) };
                    return Ok(self.pair([word, high]));
                }
                let bits = if op == ScalarOp::ExtUI { word } else { self.low_bits(word, to.bits()) };
                self.decode(to, bits)
            }
        }
    }

    /// Drops the precision that a float's register has beyond its type.
    fn round(&mut self, ty: ScalarType, value: Expr) -> Result<Expr> {
        if ty.bits() >= 32 {
            return Ok(value);
        }
        let bits = self.encode(ty, value)?;
        self.decode(ty, bits)
    }

    /// The integer of `width` bits that is nearest to one of 32.
    fn saturate(&mut self, word: Expr, width: u32, is_signed: bool) -> Expr {
        if width == 32 {
            return word;
        }
        if !is_signed {
            let largest = self.code.word((1 << width) - 1);
            return self.code.math(MathFunction::Min, &[word, largest]);
        }
        let largest = (1 << (width - 1)) - 1;
        let [low, high] = [!largest, largest].map(|limit| self.code.literal(Literal::I32(limit)));
        let signed = self.code.signed(word);
        let clamped = self.code.math(MathFunction::Clamp, &[signed, low, high]);
        let word = self.code.unsigned(clamped);
        self.low_bits(word, width)
    }
}
