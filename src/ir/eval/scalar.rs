//! What each scalar op computes. The folder, the reference run and the host all use this.

use std::cmp::Ordering;

use crate::ir::float::FloatFormat;
use crate::ir::{FloatPredicate, IntPredicate, ScalarClass, ScalarOp, ScalarType};

impl ScalarOp {
    /// The result's bits. `from` is the type of the last operand and `to` that of the result.
    ///
    /// Where [`is_defined`](Self::is_defined) is false this gives what a kernel gives: a quotient by zero is the
    /// dividend and the remainder is zero, a shift count wraps, and a conversion to an integer saturates, NaN to zero.
    pub fn apply(self, from: ScalarType, to: ScalarType, operands: &[u64]) -> u64 {
        let operand = |position: usize| operands.get(position).copied().unwrap_or(0);
        let (a, b, c) = (operand(0), operand(1), operand(2));
        let has_sign_bit = || to.narrow_format().is_none_or(FloatFormat::is_symmetric);
        match (self, self.class()) {
            (Self::Select, _) => {
                if a != 0 {
                    b
                } else {
                    c
                }
            }
            (Self::NegF, _) if has_sign_bit() => a ^ sign_bit(to),
            (Self::AbsF, _) if has_sign_bit() => a & !sign_bit(to),
            (Self::CopySign, _) if has_sign_bit() => (a & !sign_bit(to)) | (b & sign_bit(to)),
            // Going through f64 would round twice.
            (Self::Fma, _) if to == ScalarType::F32 => {
                let [a, b, c] = [a, b, c].map(|bits| f32::from_bits(bits as u32));
                a.mul_add(b, c).to_bits().into()
            }
            (Self::CmpI(predicate), _) => predicate.holds(from, a, b).into(),
            (Self::CmpF(predicate), _) => predicate.holds(from.decode(a).partial_cmp(&from.decode(b))).into(),
            (Self::IsNan, _) => from.decode(a).is_nan().into(),
            (Self::IsInf, _) => from.decode(a).is_infinite().into(),
            (Self::IsFinite, _) => from.decode(a).is_finite().into(),
            (Self::IsNormal, _) => (smallest_normal(from)..f64::INFINITY).contains(&from.decode(a).abs()).into(),
            (_, ScalarClass::Float(_)) => to.encode(self.on_floats(from.decode(a), from.decode(b), from.decode(c))),
            (_, ScalarClass::Cast) => self.convert(from, to, a),
            _ => to.wrap(self.on_integers(from, a, b)),
        }
    }

    /// Whether upstream MLIR gives these operands a meaning. If not, the op is not folded.
    pub fn is_defined(self, from: ScalarType, to: ScalarType, operands: &[u64]) -> bool {
        let overflows = |a: u64, b: u64| a == sign_bit(from) && from.to_signed(b) == -1;
        let fits = |a: u64, low: f64| (low..low + 2f64.powi(to.bits() as i32)).contains(&from.decode(a).trunc());
        match (self, operands) {
            (Self::DivSI | Self::FloorDivSI | Self::CeilDivSI | Self::RemSI, &[a, b]) => b != 0 && !overflows(a, b),
            (Self::DivUI | Self::CeilDivUI | Self::RemUI, &[_, b]) => b != 0,
            (Self::ShLI | Self::ShRSI | Self::ShRUI, &[_, b]) => b < from.bits().into(),
            (Self::IPowI, &[a, b]) => a != 0 || from.to_signed(b) >= 0,
            // This type has neither infinity nor NaN.
            (Self::DivF, &[_, b]) if to == ScalarType::F4E2M1FN => from.decode(b) != 0.0,
            (Self::Atan2, &[a, b]) => from.decode(a) != 0.0 || from.decode(b) != 0.0,
            (Self::CopySign, &[_, b]) => {
                from.narrow_format().is_none_or(FloatFormat::is_symmetric) || !from.decode(b).is_nan()
            }
            (Self::FPToSI, &[a]) => fits(a, -(sign_bit(to) as f64)),
            (Self::FPToUI, &[a]) => fits(a, 0.0),
            _ => true,
        }
    }

    fn on_integers(self, ty: ScalarType, a: u64, b: u64) -> u64 {
        let (x, y) = (ty.to_signed(a), ty.to_signed(b));
        let count = b % u64::from(ty.bits());
        match self {
            Self::AddI => a.wrapping_add(b),
            Self::SubI => a.wrapping_sub(b),
            Self::MulI => a.wrapping_mul(b),
            Self::DivSI => x.checked_div(y).unwrap_or(x) as u64,
            Self::DivUI => a.checked_div(b).unwrap_or(a),
            Self::FloorDivSI => {
                let rounded_up = x.checked_rem(y).is_some_and(|rest| rest != 0 && (rest < 0) != (y < 0));
                (x.checked_div(y).unwrap_or(x) - i64::from(rounded_up)) as u64
            }
            Self::CeilDivSI => {
                let rounded_down = x.checked_rem(y).is_some_and(|rest| rest != 0 && (rest < 0) == (y < 0));
                (x.checked_div(y).unwrap_or(x) + i64::from(rounded_down)) as u64
            }
            Self::CeilDivUI => a.div_ceil(b.max(1)),
            Self::RemSI => x.checked_rem(y).unwrap_or(0) as u64,
            Self::RemUI => a.checked_rem(b).unwrap_or(0),
            Self::AndI => a & b,
            Self::OrI => a | b,
            Self::XorI => a ^ b,
            Self::ShLI => a << count,
            Self::ShRSI => (x >> count) as u64,
            Self::ShRUI => a >> count,
            Self::MinSI => x.min(y) as u64,
            Self::MaxSI => x.max(y) as u64,
            Self::MinUI => a.min(b),
            Self::MaxUI => a.max(b),
            Self::AbsI => x.unsigned_abs(),
            Self::Ctlz => (a.leading_zeros() - (64 - ty.bits())).into(),
            Self::Cttz => a.trailing_zeros().min(ty.bits()).into(),
            Self::CtPop => a.count_ones().into(),
            Self::IPowI if y < 0 && x.unsigned_abs() != 1 => 0,
            Self::IPowI => (0..64)
                .rev()
                .fold(1u64, |power, bit| power.wrapping_mul(power).wrapping_mul(if b >> bit & 1 == 1 { a } else { 1 })),
            _ => 0,
        }
    }

    fn on_floats(self, a: f64, b: f64, c: f64) -> f64 {
        match self {
            Self::AddF => a + b,
            Self::SubF => a - b,
            Self::MulF => a * b,
            Self::DivF => a / b,
            Self::RemF => a % b,
            Self::NegF => -a,
            Self::AbsF => a.abs(),
            Self::CopySign => a.copysign(b),
            Self::MinimumF => libm::fminimum(a, b),
            Self::MaximumF => libm::fmaximum(a, b),
            Self::MinNumF => libm::fminimum_num(a, b),
            Self::MaxNumF => libm::fmaximum_num(a, b),
            Self::Fma => a.mul_add(b, c),
            Self::Ceil => a.ceil(),
            Self::Floor => a.floor(),
            Self::Trunc => a.trunc(),
            Self::Round => a.round(),
            Self::RoundEven => a.round_ties_even(),
            Self::Sqrt => a.sqrt(),
            Self::Rsqrt => a.sqrt().recip(),
            Self::PowF => libm::pow(a, b),
            Self::Exp => libm::exp(a),
            Self::ExpM1 => libm::expm1(a),
            Self::Log => libm::log(a),
            Self::Log1p => libm::log1p(a),
            Self::Erf => libm::erf(a),
            Self::Erfc => libm::erfc(a),
            Self::Cbrt => libm::cbrt(a),
            Self::Exp2 => libm::exp2(a),
            Self::Log2 => libm::log2(a),
            Self::Log10 => libm::log10(a),
            Self::Atan2 => libm::atan2(a, b),
            Self::Sin => libm::sin(a),
            Self::Cos => libm::cos(a),
            Self::Tan => libm::tan(a),
            Self::Asin => libm::asin(a),
            Self::Acos => libm::acos(a),
            Self::Atan => libm::atan(a),
            Self::Sinh => libm::sinh(a),
            Self::Cosh => libm::cosh(a),
            Self::Tanh => libm::tanh(a),
            Self::Asinh => libm::asinh(a),
            // libm gives numbers for some arguments far below the domain.
            Self::Acosh if a < 1.0 => f64::NAN,
            Self::Acosh => libm::acosh(a),
            Self::Atanh => libm::atanh(a),
            _ => f64::NAN,
        }
    }

    fn convert(self, from: ScalarType, to: ScalarType, a: u64) -> u64 {
        let largest = to.wrap(u64::MAX);
        match self {
            Self::ExtSI | Self::IndexCast => to.wrap(from.to_signed(a) as u64),
            Self::ExtF | Self::TruncF => to.encode(from.decode(a)),
            Self::SIToFP if from.to_signed(a) < 0 => to.encode(-widen(from.to_signed(a).unsigned_abs(), to)),
            Self::SIToFP | Self::UIToFP => to.encode(widen(a, to)),
            Self::FPToSI => {
                to.wrap((from.decode(a) as i64).clamp(!(largest >> 1) as i64, (largest >> 1) as i64) as u64)
            }
            Self::FPToUI => (from.decode(a) as u64).min(largest),
            _ => to.wrap(a),
        }
    }
}

/// An `f64` that rounds to the same `to` as the integer does: the bits that do not fit leave a trace.
fn widen(integer: u64, to: ScalarType) -> f64 {
    const LOST: u64 = (1 << 11) - 1;
    match to == ScalarType::F64 || integer < 1 << 53 || integer & LOST == 0 {
        true => integer as f64,
        false => ((integer & !LOST) | (LOST + 1)) as f64,
    }
}

fn smallest_normal(ty: ScalarType) -> f64 {
    let native = if ty == ScalarType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    ty.narrow_format().map_or(native, FloatFormat::smallest_normal)
}

fn sign_bit(ty: ScalarType) -> u64 {
    1 << (ty.bits() - 1)
}

impl IntPredicate {
    fn holds(self, ty: ScalarType, a: u64, b: u64) -> bool {
        let (x, y) = (ty.to_signed(a), ty.to_signed(b));
        match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Slt => x < y,
            Self::Sle => x <= y,
            Self::Sgt => x > y,
            Self::Sge => x >= y,
            Self::Ult => a < b,
            Self::Ule => a <= b,
            Self::Ugt => a > b,
            Self::Uge => a >= b,
        }
    }
}

impl FloatPredicate {
    /// Whether it is true of two floats that compare so, where `None` is unordered.
    pub fn holds(self, order: Option<Ordering>) -> bool {
        // Each bit accepts one outcome. A predicate's number is that mask, but that `uno` comes late in the list.
        let outcome = match order {
            Some(Ordering::Equal) => 1,
            Some(Ordering::Greater) => 2,
            Some(Ordering::Less) => 4,
            None => 8,
        };
        let accepted = match self {
            Self::Uno => 8,
            Self::Ueq | Self::Ugt | Self::Uge | Self::Ult | Self::Ule | Self::Une => self as u8 + 1,
            _ => self as u8,
        };
        accepted & outcome != 0
    }
}
