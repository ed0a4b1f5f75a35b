//! Floordiv and mod, with the rules that make a reshape of a reshape cancel.

use super::{Atom, Binary, BinaryOp, Expr, Term};

impl Expr {
    /// The quotient by a positive `divisor`, rounded down.
    pub fn floor_div(&self, divisor: impl Into<Expr>) -> Self {
        let divisor = divisor.into();
        match divisor.as_constant() {
            Some(..=0) => return Self::default(),
            Some(1) => return self.clone(),
            _ => {}
        }
        let (quotient, rest) = self.divide(&divisor);
        if let Some(periods) = rest.sole_period(&divisor) {
            return quotient + periods;
        }
        let unshifted = &rest - rest.constant;
        let of_rest = if let Some(inner) = unshifted.as_binary(BinaryOp::FloorDiv) {
            (&inner.lhs + &inner.rhs * rest.constant).floor_div(&inner.rhs * &divisor)
        } else if let Some(inner) = rest.as_binary(BinaryOp::Mod)
            && let Some(radix) = inner.rhs.exact_div(&divisor)
        {
            inner.lhs.floor_div(divisor).modulo(radix)
        } else if let Some(digits) = rest.split_low_digit(&divisor) {
            digits.high.floor_div(digits.high_divisor)
        } else {
            Self::opaque(BinaryOp::FloorDiv, rest, divisor)
        };
        quotient + of_rest
    }

    /// The quotient by a positive `divisor`, rounded up.
    pub fn ceil_div(&self, divisor: impl Into<Expr>) -> Self {
        let divisor = divisor.into();
        (self + &divisor - 1).floor_div(divisor)
    }

    /// The remainder of [`floor_div`](Self::floor_div).
    pub fn modulo(&self, divisor: impl Into<Expr>) -> Self {
        let divisor = divisor.into();
        if matches!(divisor.as_constant(), Some(..=1)) {
            return Self::default();
        }
        let (_, rest) = self.divide(&divisor);
        if let Some(periods) = rest.sole_period(&divisor) {
            rest - divisor * periods
        } else if let Some(inner) = rest.as_binary(BinaryOp::Mod)
            && inner.rhs.exact_div(&divisor).is_some()
        {
            inner.lhs.modulo(divisor)
        } else if let Some(digits) = rest.split_low_digit(&divisor) {
            digits.high.modulo(digits.high_divisor) * digits.radix + digits.low
        } else {
            Self::opaque(BinaryOp::Mod, rest, divisor)
        }
    }

    /// The quotient, if `divisor` provably leaves no remainder.
    pub fn exact_div(&self, divisor: &Expr) -> Option<Self> {
        if *divisor == 0 {
            return None;
        }
        let (quotient, rest) = self.divide(divisor);
        (rest == 0).then_some(quotient)
    }

    /// Turns `(x floordiv d) * d + x mod d` back into `x`.
    pub(super) fn recombined(mut self) -> Self {
        loop {
            let expand = |atom: &Atom| {
                let Atom::Binary(remainder) = atom else { return None };
                let Binary { op: BinaryOp::Mod, lhs, rhs, .. } = &**remainder else { return None };
                let ((cofactor, rest), quotient) = (self.factor_out(atom), lhs.floor_div(rhs));
                let expanded = cofactor * (lhs - &quotient * rhs) + rest;
                let is_new = |atom: &&Atom| matches!(atom, Atom::Binary(_)) && lhs.atoms().all(|old| old != *atom);
                let cancels = quotient.atoms().filter(is_new).all(|atom| expanded.atoms().all(|left| left != atom));
                (cancels && expanded.complexity() < self.complexity()).then_some(expanded)
            };
            let Some(simpler) = self.atoms().find_map(expand) else { return self };
            self = simpler;
        }
    }

    fn as_binary(&self, op: BinaryOp) -> Option<&Binary> {
        match self.as_atom()? {
            Atom::Binary(binary) if binary.op == op => Some(binary),
            _ => None,
        }
    }

    /// The quotient by `divisor`, if it is the same for every value.
    fn sole_period(&self, divisor: &Expr) -> Option<i64> {
        if let Some(divisor) = divisor.as_constant() {
            let (low, high) = self.interval();
            return (low.div_euclid(divisor) == high.div_euclid(divisor)).then(|| low.div_euclid(divisor));
        }
        (*self == 0 || self.is_in_range(divisor)).then_some(0)
    }

    /// Takes out the multiples of `divisor`: `self == quotient * divisor + rest`.
    fn divide(&self, divisor: &Expr) -> (Expr, Expr) {
        let leading =
            divisor.monomials().max_by(|a, b| (a.factors.len(), &a.factors).cmp(&(b.factors.len(), &b.factors)));
        let Some(leading) = leading else { return (Self::default(), self.clone()) };
        let (mut quotient, mut rest) = (Self::default(), self.clone());
        // Long division. Each round lowers the degree of what is left, and a monomial divisor needs only one.
        for _ in 0..8 {
            let step = Self::from_terms(rest.terms().iter().filter_map(|term| term.over(&leading)).collect(), 0);
            if step == 0 {
                break;
            }
            rest = rest - &step * divisor;
            quotient = quotient + step;
        }
        match divisor.as_constant() {
            Some(divisor) => {
                let periods = BinaryOp::FloorDiv.apply(rest.constant, divisor);
                (quotient + periods, rest - periods.wrapping_mul(divisor))
            }
            None if divisor.monomials().count() > 1 && rest.sole_period(divisor).is_none() => {
                (Self::default(), self.clone())
            }
            None => (quotient, rest),
        }
    }

    /// Finds a factor of `divisor` that is the radix of this expression's low digit.
    fn split_low_digit(&self, divisor: &Expr) -> Option<Digits> {
        let mut monomials = divisor.monomials();
        let (whole, None) = (monomials.next()?, monomials.next()) else { return None };
        let mut radixes: Vec<Term> = self.terms().iter().map(|term| term.common_factor(&whole)).collect();
        radixes.sort_by_key(|radix| std::cmp::Reverse((radix.factors.len(), radix.coefficient)));
        radixes.into_iter().find_map(|radix| {
            let high_divisor = whole.over(&radix)?.into();
            let radix = Expr::from(radix);
            let (high, low) = (radix != 1).then(|| self.divide(&radix))?;
            low.is_in_range(&radix).then_some(Digits { high, low, radix, high_divisor })
        })
    }
}

/// A dividend as `high * radix + low` with `low` in `0..radix`, and its divisor as `high_divisor * radix`.
struct Digits {
    high: Expr,
    low: Expr,
    radix: Expr,
    high_divisor: Expr,
}

impl Term {
    /// The exact quotient, if there is one.
    fn over(&self, divisor: &Term) -> Option<Term> {
        if self.coefficient.checked_rem(divisor.coefficient)? != 0 {
            return None;
        }
        let mut factors = self.factors.clone();
        for atom in &divisor.factors {
            factors.remove(factors.iter().position(|factor| factor == atom)?);
        }
        Some(Term { factors, coefficient: self.coefficient / divisor.coefficient })
    }

    fn common_factor(&self, other: &Term) -> Term {
        let mut unmatched = other.factors.clone();
        let mut factors = self.factors.clone();
        factors
            .retain(|atom| unmatched.iter().position(|other| other == atom).map(|at| unmatched.remove(at)).is_some());
        Term { factors, coefficient: common_divisor(self.coefficient, other.coefficient) }
    }
}

/// The greatest common divisor.
pub fn common_divisor(a: i64, b: i64) -> i64 {
    let (mut a, mut b) = (a.unsigned_abs(), b.unsigned_abs());
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a as i64
}
