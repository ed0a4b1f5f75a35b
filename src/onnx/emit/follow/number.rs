//! Scalar arithmetic on symbolic sizes.

use crate::ir::{Expr, IntPredicate, ScalarOp, ScalarType};

/// The finest fraction that is followed. Sizes times such fractions are exact in f32.
const FINEST: i64 = 1 << 6;

/// Arithmetic with a larger constant could wrap. Such a constant only ever means "to the end".
const HUGE: u64 = 1 << 40;

/// A larger expression is given up, since each product can double it.
const MOST_ATOMS: usize = 100;

/// A scalar that is known before the program runs.
#[derive(Clone)]
pub(super) enum Number {
    Bits(u64),
    /// A symbolic size over a power of two, which is 1 unless the type is a float.
    Ratio(Expr, i64),
    /// Stands for one that is not, among others that are.
    Unknown,
}

impl Number {
    pub fn whole(size: Expr, ty: ScalarType) -> Self {
        Self::ratio(size, 1, ty)
    }

    fn ratio(size: Expr, denominator: i64, ty: ScalarType) -> Self {
        match size.as_constant() {
            Some(number) if ty.is_float() => Self::Bits(ty.encode(number as f64 / denominator as f64)),
            Some(number) => Self::Bits(ty.wrap(number as u64)),
            None => Self::Ratio(size, denominator),
        }
    }

    pub fn as_bits(&self) -> Option<u64> {
        if let Self::Bits(bits) = self { Some(*bits) } else { None }
    }

    pub fn as_size(&self, ty: ScalarType) -> Option<Expr> {
        self.as_ratio(ty).filter(|(_, denominator)| *denominator == 1).map(|(size, _)| size)
    }

    fn as_ratio(&self, ty: ScalarType) -> Option<(Expr, i64)> {
        match self {
            Self::Unknown => None,
            Self::Ratio(size, denominator) => Some((size.clone(), *denominator)),
            Self::Bits(bits) if ty.is_float() => (0..=FINEST.ilog2()).map(|power| 1 << power).find_map(|denominator| {
                let scaled = ty.decode(*bits) * denominator as f64;
                (scaled.fract() == 0.0 && scaled.abs() < HUGE as f64).then(|| ((scaled as i64).into(), denominator))
            }),
            Self::Bits(bits) if ty == ScalarType::I1 => Some(((*bits as i64).into(), 1)),
            Self::Bits(bits) => Some((ty.to_signed(*bits).into(), 1)),
        }
    }

    /// The result of `op`, whose last operand has the type `from`, if the algebra can express it.
    pub fn apply(op: ScalarOp, from: ScalarType, to: ScalarType, operands: &[&Self]) -> Option<Self> {
        if let Some(bits) = operands.iter().map(|operand| operand.as_bits()).collect::<Option<Vec<_>>>() {
            return Some(Self::Bits(op.apply(from, to, &bits)));
        }
        let (size, denominator) = match (op, operands) {
            (ScalarOp::Select, &[Self::Bits(holds), a, b]) => return Some(if *holds != 0 { a } else { b }.clone()),
            (ScalarOp::Select, &[holds, a, b]) => {
                let (a, b) = (a.as_size(from).filter(is_modest)?, b.as_size(from).filter(is_modest)?);
                (holds.as_size(ScalarType::I1)? * (a - &b) + b, 1)
            }
            (_, &[a]) => unary(op, a.as_ratio(from)?)?,
            (_, &[a, b]) => binary(op, from, a.as_ratio(from)?, b.as_ratio(from)?)?,
            _ => return None,
        };
        let holds_sizes = to == ScalarType::I1 || to.bits() >= 32;
        (holds_sizes && denominator <= FINEST && size.complexity() <= MOST_ATOMS)
            .then(|| Self::ratio(size, denominator, to))
    }
}

fn is_modest(size: &Expr) -> bool {
    size.terms()
        .iter()
        .map(|term| term.coefficient)
        .chain([size.constant_term()])
        .all(|factor| factor.unsigned_abs() < HUGE)
}

/// The quotient by a positive divisor, rounded towards zero.
fn truncated(a: &Expr, b: &Expr) -> Expr {
    a.greater(0).floor_div(b) - (-a).greater(0).floor_div(b)
}

fn unary(op: ScalarOp, (a, unit): (Expr, i64)) -> Option<(Expr, i64)> {
    use ScalarOp::*;
    Some(match op {
        ExtSI | TruncI | ExtF | TruncF | SIToFP | IndexCast => (a, unit),
        ExtUI | UIToFP | IndexCastUI if a.is_nonnegative() => (a, unit),
        NegF => (-a, unit),
        AbsI | AbsF => (a.greater(-&a), unit),
        Floor => (a.floor_div(unit), 1),
        Ceil => (a.ceil_div(unit), 1),
        FPToSI | Trunc if unit == 1 => (a, 1),
        FPToSI | Trunc => (truncated(&a, &unit.into()), 1),
        _ => return None,
    })
}

fn binary(op: ScalarOp, ty: ScalarType, (a, a_unit): (Expr, i64), (b, b_unit): (Expr, i64)) -> Option<(Expr, i64)> {
    use ScalarOp::*;
    let unit = a_unit.max(b_unit);
    let (x, y) = (&a * (unit / a_unit), &b * (unit / b_unit));
    Some(match op {
        MinSI | MinimumF => (x.lesser(y), unit),
        MaxSI | MaximumF => (x.greater(y), unit),
        CmpI(predicate) => (compare(predicate, &x, &y)?, 1),
        _ if !is_modest(&a) || !is_modest(&b) => return None,
        AddI | AddF => (x + y, unit),
        SubI | SubF => (x - y, unit),
        MulI | MulF => (a * b, a_unit * b_unit),
        AndI if ty == ScalarType::I1 => (a.lesser(b), 1),
        OrI if ty == ScalarType::I1 => (a.greater(b), 1),
        XorI if ty == ScalarType::I1 => ((&a - &b).greater(b - a), 1),
        _ if !(&b - 1).is_nonnegative() => return None,
        FloorDivSI => (a.floor_div(b), 1),
        DivSI => (truncated(&a, &b), 1),
        RemSI if a.is_nonnegative() => (a.modulo(b), 1),
        DivF => match x.exact_div(&y) {
            Some(quotient) => (quotient, 1),
            None => (x, y.as_constant().filter(|divisor| divisor.count_ones() == 1)?),
        },
        _ => return None,
    })
}

/// 1 where the predicate holds, and else 0.
fn compare(predicate: IntPredicate, a: &Expr, b: &Expr) -> Option<Expr> {
    use IntPredicate::*;
    let less = |a: &Expr, b: &Expr| match (b.is_at_most(a), is_modest(a) && is_modest(b)) {
        (true, _) => Some(Expr::from(0)),
        (false, true) => Some((b - a).greater(0).lesser(1)),
        (false, false) => a.is_at_most(b).then(|| 1.into()),
    };
    let not = |holds: Expr| -holds + 1;
    match predicate {
        Ult | Ule | Ugt | Uge if !a.is_nonnegative() || !b.is_nonnegative() => None,
        Slt | Ult => less(a, b),
        Sgt | Ugt => less(b, a),
        Sle | Ule => less(b, a).map(not),
        Sge | Uge => less(a, b).map(not),
        Ne => Some(less(a, b)? + less(b, a)?),
        Eq => compare(Ne, a, b).map(not),
    }
}
