//! The `arith` and `math` ops. One that WGSL does not have, or does not get right, calls the prelude.

use naga::{BinaryOperator as Binary, MathFunction as Math, UnaryOperator as Unary};
use smallvec::SmallVec;

use super::emitter::Expr;
use super::prelude::Precision;
use super::registers::{Register, in_kernel};
use super::{Lanes, Translator};
use crate::ir::{FloatPredicate, IntPredicate, ScalarClass, ScalarOp, ScalarType};
use crate::{DeviceClass, Result};

/// The prelude's name for the function that implements `op`.
pub fn prelude_name(op: ScalarOp, suffix: &str) -> String {
    op.name().replace('.', "_") + suffix
}

fn bitwise(op: ScalarOp) -> Option<Binary> {
    match op {
        ScalarOp::AndI => Some(Binary::And),
        ScalarOp::OrI => Some(Binary::InclusiveOr),
        ScalarOp::XorI => Some(Binary::ExclusiveOr),
        _ => None,
    }
}

/// What a predicate tests, and whether it reads its operands as signed.
fn relation(predicate: IntPredicate) -> (Binary, bool) {
    use IntPredicate::*;
    let relation = match predicate {
        Eq => Binary::Equal,
        Ne => Binary::NotEqual,
        Slt | Ult => Binary::Less,
        Sle | Ule => Binary::LessEqual,
        Sgt | Ugt => Binary::Greater,
        Sge | Uge => Binary::GreaterEqual,
    };
    (relation, matches!(predicate, Slt | Sle | Sgt | Sge))
}

impl Translator<'_> {
    /// `op` on one lane. `from` is the type of the last operand and `to` that of the result.
    pub(super) fn scalar(&mut self, op: ScalarOp, from: ScalarType, to: ScalarType, operands: &[Expr]) -> Result<Expr> {
        let is_index = from == ScalarType::Index;
        let (from, to) = (in_kernel(from), in_kernel(to));
        // On literals alone this would be a constant expression, in which WGSL rejects overflow and NaN.
        let known: Option<SmallVec<u64, 3>> = operands.iter().map(|&value| self.known_bits(from, value)).collect();
        if let Some(known) = known {
            return self.constant(to, op.apply(from, to, &known));
        }
        match (op.class(), Register::of(from)) {
            (ScalarClass::Select, _) => Ok(self.code.select(operands[0], operands[1], operands[2])),
            (ScalarClass::Cast, _) => self.cast(op, from, to, operands[0]),
            (_, Register::Bool) => self.on_booleans(op, operands),
            (_, Register::Word) => self.on_words(op, from.bits(), is_index, operands),
            (_, Register::Pair) => self.on_pairs(op, operands),
            (_, Register::Float(precision)) => self.on_floats(op, from, precision, operands),
        }
    }

    fn on_booleans(&mut self, op: ScalarOp, operands: &[Expr]) -> Result<Expr> {
        let native = match op {
            ScalarOp::XorI | ScalarOp::CmpI(IntPredicate::Ne) => Some(Binary::NotEqual),
            ScalarOp::CmpI(IntPredicate::Eq) => Some(Binary::Equal),
            _ => bitwise(op),
        };
        if let Some(native) = native {
            return Ok(self.code.binary(native, operands[0], operands[1]));
        }
        let words = operands.iter().map(|&truth| self.encode(ScalarType::I1, truth)).collect::<Result<Lanes>>()?;
        let result = self.on_words(op, 1, false, &words)?;
        if op.class() == ScalarClass::CompareIntegers { Ok(result) } else { self.decode(ScalarType::I1, result) }
    }

    fn on_words(&mut self, op: ScalarOp, width: u32, is_index: bool, operands: &[Expr]) -> Result<Expr> {
        use ScalarOp::*;
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        if let Some(bitwise) = bitwise(op) {
            return Ok(self.code.binary(bitwise, a, b));
        }
        let constant = self.code.as_word(b);
        let result = match op {
            AddI => self.code.binary(Binary::Add, a, b),
            SubI => self.code.binary(Binary::Subtract, a, b),
            MulI => self.code.binary(Binary::Multiply, a, b),
            DivUI | RemUI if constant.map_or(is_index, |divisor| divisor != 0) => {
                return Ok(match (op, constant.filter(|divisor| divisor.is_power_of_two())) {
                    (DivUI, Some(divisor)) => self.code.with_word(Binary::ShiftRight, a, divisor.ilog2()),
                    (_, Some(divisor)) => self.code.with_word(Binary::And, a, divisor - 1),
                    _ if constant.is_none()
                        && self.target.class == DeviceClass::Software
                        && self.target.has_f64
                        && self.target.has_i64 =>
                    {
                        self.call(Precision::Double, &prelude_name(op, "_index"), operands)?
                    }
                    (DivUI, None) => self.code.binary(Binary::Divide, a, b),
                    (_, None) => self.code.binary(Binary::Modulo, a, b),
                });
            }
            ShLI | ShRUI | ShRSI => {
                let count = self.code.with_word(Binary::And, b, width - 1);
                match op {
                    ShLI => self.code.binary(Binary::ShiftLeft, a, count),
                    ShRUI => return Ok(self.code.binary(Binary::ShiftRight, a, count)),
                    _ => {
                        let extended = self.extend_sign(a, width);
                        self.code.shift_signed(extended, count)
                    }
                }
            }
            MinUI => return Ok(self.code.math(Math::Min, operands)),
            MaxUI => return Ok(self.code.math(Math::Max, operands)),
            MinSI | MaxSI => {
                let signed = [a, b].map(|word| self.signed(word, width));
                let result = self.code.math(if op == MinSI { Math::Min } else { Math::Max }, &signed);
                self.code.unsigned(result)
            }
            CmpI(predicate) => {
                let (relation, is_signed) = relation(predicate);
                let [a, b] = [a, b].map(|word| if is_signed { self.signed(word, width) } else { word });
                return Ok(self.code.binary(relation, a, b));
            }
            CtPop => self.code.math(Math::CountOneBits, operands),
            Ctlz => {
                let zeros = self.code.math(Math::CountLeadingZeros, operands);
                self.code.with_word(Binary::Subtract, zeros, 32 - width)
            }
            Cttz => {
                let stopped = self.code.with_word(Binary::InclusiveOr, a, 1u32.unbounded_shl(width));
                self.code.math(Math::CountTrailingZeros, &[stopped])
            }
            DivUI | RemUI | CeilDivUI => self.call(Precision::Single, &prelude_name(op, "_i32"), operands)?,
            _ => {
                let extended: Lanes = operands.iter().map(|&word| self.extend_sign(word, width)).collect();
                self.call(Precision::Single, &prelude_name(op, "_i32"), &extended)?
            }
        };
        Ok(self.low_bits(result, width))
    }

    /// An integer of `width` bits as an `i32`.
    pub(super) fn signed(&mut self, word: Expr, width: u32) -> Expr {
        let extended = self.extend_sign(word, width);
        self.code.signed(extended)
    }

    fn on_pairs(&mut self, op: ScalarOp, operands: &[Expr]) -> Result<Expr> {
        if let Some(bitwise) = bitwise(op) {
            return Ok(self.code.binary(bitwise, operands[0], operands[1]));
        }
        let ScalarOp::CmpI(predicate) = op else {
            return self.call(Precision::Single, &prelude_name(op, "_i64"), operands);
        };
        let (a, b) = (operands[0], operands[1]);
        let (relation, is_signed) = relation(predicate);
        let less = if is_signed { "less_signed_i64" } else { "less_unsigned_i64" };
        let (test, operands) = match relation {
            Binary::Less | Binary::GreaterEqual => (less, [a, b]),
            Binary::Greater | Binary::LessEqual => (less, [b, a]),
            _ => ("equal_i64", [a, b]),
        };
        let holds = self.call(Precision::Single, test, &operands)?;
        let is_opposite = matches!(relation, Binary::NotEqual | Binary::GreaterEqual | Binary::LessEqual);
        Ok(if is_opposite { self.code.unary(Unary::LogicalNot, holds) } else { holds })
    }

    fn on_floats(&mut self, op: ScalarOp, ty: ScalarType, precision: Precision, operands: &[Expr]) -> Result<Expr> {
        use ScalarOp::*;
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let is_single = precision == Precision::Single;
        Ok(match op {
            SubF if a == b => self.call(precision, "minus_itself", &[a])?,
            DivF if a == b => self.call(precision, "over_itself", &[a])?,
            AddF => self.code.binary(Binary::Add, a, b),
            SubF => self.code.binary(Binary::Subtract, a, b),
            MulF => self.code.binary(Binary::Multiply, a, b),
            DivF => self.code.binary(Binary::Divide, a, b),
            NegF => self.code.unary(Unary::Negate, a),
            Fma => {
                // Unnamed, it would be written where it is used, and a tile's operands would all be live at once.
                let sum = self.code.math(Math::Fma, operands);
                self.code.name(sum, "sum");
                sum
            }
            AbsF => self.code.math(Math::Abs, operands),
            Ceil if is_single => self.code.math(Math::Ceil, operands),
            Floor if is_single => self.code.math(Math::Floor, operands),
            Trunc if is_single => self.code.math(Math::Trunc, operands),
            RoundEven if is_single => self.code.math(Math::Round, operands),
            Sqrt => self.code.math(Math::Sqrt, operands),
            Rsqrt => self.code.math(Math::InverseSqrt, operands),
            Exp if is_single => self.code.math(Math::Exp, operands),
            CmpF(predicate) => self.compare_floats(predicate, precision, a, b)?,
            IsNormal => {
                // The smallest normal number has at most one bit set.
                let mut candidates = (0..ty.bits()).map(|bit| (1 << bit) >> 1);
                let smallest = candidates.find(|&bits| op.apply(ty, ScalarType::I1, &[bits]) == 1);
                let smallest = self.constant(ty, smallest.unwrap_or_default())?;
                self.call(precision, "is_normal", &[a, smallest])?
            }
            _ => self.call(precision, &prelude_name(op, ""), operands)?,
        })
    }

    /// A driver may invert a comparison as if there were no NaN, so what a NaN gives is decided apart from it.
    fn compare_floats(&mut self, predicate: FloatPredicate, precision: Precision, a: Expr, b: Expr) -> Result<Expr> {
        use FloatPredicate::*;
        let mut result = match predicate {
            Oeq | Ueq => self.code.binary(Binary::Equal, a, b),
            One | Une => self.code.binary(Binary::NotEqual, a, b),
            Olt | Ult => self.code.binary(Binary::Less, a, b),
            Ole | Ule => self.code.binary(Binary::LessEqual, a, b),
            Ogt | Ugt => self.code.binary(Binary::Greater, a, b),
            Oge | Uge => self.code.binary(Binary::GreaterEqual, a, b),
            Ord | True => self.constant(ScalarType::I1, 1)?,
            Uno | False => self.constant(ScalarType::I1, 0)?,
        };
        for operand in [a, b] {
            if self.code.as_literal(operand).is_some() {
                continue;
            }
            let is_nan = self.call(precision, "math_isnan", &[operand])?;
            result = if predicate.holds(None) {
                self.code.binary(Binary::InclusiveOr, result, is_nan)
            } else {
                let is_number = self.code.unary(Unary::LogicalNot, is_nan);
                self.code.binary(Binary::And, result, is_number)
            };
        }
        Ok(result)
    }
}
