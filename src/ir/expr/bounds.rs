//! Proofs about the range of an expression. They are sound but not complete: `false` means "not proved".

use std::cell::Cell;

use super::{Atom, BinaryOp, Expr, Symbol, Term};

/// Stands for "no bound". Arithmetic on bounds saturates at it.
const INFINITE: i64 = i64::MAX;

/// The steps that one proof may take, since case splits multiply.
const PROOF_STEPS: u32 = 64;

/// The condition `0 <= value < extent`. A list of these is an integer set.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InRange {
    /// An index.
    pub value: Expr,
    /// A size.
    pub extent: Expr,
}

impl InRange {
    /// Whether the condition holds always or never, if either can be proved.
    pub fn decide(&self) -> Option<bool> {
        if self.value.is_in_range(&self.extent) {
            return Some(true);
        }
        (self.extent == 0 || self.value.is_at_most(-1) || self.extent.is_at_most(&self.value)).then_some(false)
    }

    /// The condition with `index[i]` in the place of variable `i`.
    pub fn at(&self, index: &[Expr]) -> Self {
        Self { value: self.value.at(index), extent: self.extent.clone() }
    }
}

impl Expr {
    /// A least and a greatest value. An open end is `i64::MAX` or its negation.
    pub fn interval(&self) -> (i64, i64) {
        self.terms().iter().fold((self.constant, self.constant), |(low, high), term| {
            let start = (term.coefficient, term.coefficient);
            let (term_low, term_high) = term.factors.iter().map(Atom::interval).fold(start, multiply_intervals);
            let sum =
                |a: i64, b: i64, open: i64| if a == open || b == open { open } else { saturate(a as i128 + b as i128) };
            (sum(low, term_low, -INFINITE), sum(high, term_high, INFINITE))
        })
    }

    /// Whether the value is provably zero or more.
    pub fn is_nonnegative(&self) -> bool {
        Prover { steps_left: Cell::new(PROOF_STEPS) }.nonnegative(self)
    }

    /// Whether the value is provably at most `limit`.
    pub fn is_at_most(&self, limit: impl Into<Expr>) -> bool {
        let limit = limit.into();
        match (self.as_constant(), limit.as_constant()) {
            (Some(value), Some(limit)) => value <= limit,
            // The difference could overflow.
            (Some(huge), None) if huge.unsigned_abs() > 1 << 62 => huge < 0,
            (None, Some(huge)) if huge.unsigned_abs() > 1 << 62 => huge > 0,
            _ => (limit - self).is_nonnegative(),
        }
    }

    /// Whether the value is provably in `0..extent`.
    pub fn is_in_range(&self, extent: &Expr) -> bool {
        self.is_nonnegative() && (self + 1).is_at_most(extent)
    }

    /// Splits the expression into `(cofactor, rest)` such that it equals `cofactor * atom + rest`.
    pub fn factor_out(&self, atom: &Atom) -> (Expr, Expr) {
        let (mut with, mut without) = (Vec::new(), Vec::new());
        for mut term in self.terms().iter().cloned() {
            match term.factors.iter().position(|factor| factor == atom) {
                Some(position) => {
                    term.factors.remove(position);
                    with.push(term);
                }
                None => without.push(term),
            }
        }
        (Self::from_terms(with, 0), Self::from_terms(without, self.constant))
    }
}

impl Atom {
    fn interval(&self) -> (i64, i64) {
        match self {
            Self::Symbol(symbol) => (symbol.least(), INFINITE),
            Self::Var(var) => match var.extent.interval().1 {
                INFINITE => (0, INFINITE),
                extent => (0, extent.max(1) - 1),
            },
            Self::Binary(binary) => binary.interval,
        }
    }
}

fn saturate(bound: i128) -> i64 {
    bound.clamp(-INFINITE as i128, INFINITE as i128) as i64
}

fn multiply_intervals(a: (i64, i64), b: (i64, i64)) -> (i64, i64) {
    let corners = [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)].map(|(x, y)| saturate(x as i128 * y as i128));
    (corners.into_iter().fold(INFINITE, i64::min), corners.into_iter().fold(-INFINITE, i64::max))
}

pub(super) fn binary_interval(op: BinaryOp, lhs: (i64, i64), rhs: (i64, i64)) -> (i64, i64) {
    let divisor = (rhs.0.max(1), rhs.1.max(1));
    let quotient = |x: i64, by: i64| if x.unsigned_abs() >= INFINITE as u64 { x } else { x.div_euclid(by) };
    match op {
        BinaryOp::FloorDiv => (
            quotient(lhs.0, if lhs.0 < 0 { divisor.0 } else { divisor.1 }),
            quotient(lhs.1, if lhs.1 < 0 { divisor.1 } else { divisor.0 }),
        ),
        BinaryOp::Mod => {
            let largest = if divisor.1 == INFINITE { INFINITE } else { divisor.1 - 1 };
            (0, if lhs.0 >= 0 { largest.min(lhs.1) } else { largest })
        }
        BinaryOp::Min | BinaryOp::Max => (op.apply(lhs.0, rhs.0), op.apply(lhs.1, rhs.1)),
    }
}

/// Proves an expression nonnegative by replacing its atoms, one at a time, with their worst cases.
struct Prover {
    steps_left: Cell<u32>,
}

impl Prover {
    fn nonnegative(&self, expr: &Expr) -> bool {
        let (low, high) = expr.interval();
        if low >= 0 || high < 0 || self.steps_left.get() == 0 {
            return low >= 0;
        }
        self.steps_left.set(self.steps_left.get() - 1);
        // Indices go before sizes, since their bounds bring in sizes that may cancel.
        let nested_index =
            expr.atoms().find(|atom| matches!(atom, Atom::Binary(b) if b.lhs.has_vars() || b.rhs.has_vars()));
        if let Some(atom) = nested_index.or_else(|| expr.atoms().find(|atom| matches!(atom, Atom::Var(_)))) {
            return self.holds_without(expr, atom);
        }
        grows_from_nonnegative(expr)
            || expr
                .atoms()
                .filter(|atom| matches!(atom, Atom::Binary(_)))
                .max()
                .is_some_and(|atom| self.holds_without(expr, atom))
    }

    fn holds_without(&self, expr: &Expr, atom: &Atom) -> bool {
        let (cofactor, rest) = expr.factor_out(atom);
        let rising = self.nonnegative(&cofactor);
        if !rising && !self.nonnegative(&-&cofactor) {
            return false;
        }
        let holds_at = |value: Expr| self.nonnegative(&(&cofactor * value + &rest));
        match atom {
            Atom::Symbol(_) => false,
            Atom::Var(_) if rising => holds_at(0.into()),
            Atom::Var(var) => var.extent.as_symbol() != Some(Symbol::UNKNOWN) && holds_at(&var.extent - 1),
            Atom::Binary(binary) => {
                let (lhs, rhs) = (&binary.lhs, &binary.rhs);
                match (binary.op, rising) {
                    (BinaryOp::Min, true) | (BinaryOp::Max, false) => holds_at(lhs.clone()) && holds_at(rhs.clone()),
                    (BinaryOp::Min, false) | (BinaryOp::Max, true) => holds_at(lhs.clone()) || holds_at(rhs.clone()),
                    (BinaryOp::Mod, true) => holds_at(0.into()),
                    (BinaryOp::Mod, false) => holds_at(rhs - 1) || (self.nonnegative(lhs) && holds_at(lhs.clone())),
                    (BinaryOp::FloorDiv, _) => {
                        // An integer is nonnegative if `rhs` times it is more than `-rhs`.
                        let scaled_quotient = if rising { lhs - rhs + 1 } else { lhs.clone() };
                        let least = binary.interval.0;
                        (rising && least >= 0 && holds_at(least.into()))
                            || self.nonnegative(&(&rest * rhs + &cofactor * scaled_quotient + rhs - 1))
                    }
                }
            }
        }
    }
}

/// Whether no coefficient is negative once each atom is measured from its least value, as in `a * b - a`.
fn grows_from_nonnegative(expr: &Expr) -> bool {
    if expr.atoms().any(|atom| atom.interval().0 < 0) || expr.terms().iter().any(|term| term.factors.len() > 8) {
        return false;
    }
    let shift = |term: &Term| {
        let shifted = term.factors.iter().map(|atom| Expr::from(atom.clone()) + atom.interval().0);
        shifted.fold(Expr::from(term.coefficient), |product, factor| product * factor)
    };
    let shifted = expr.terms().iter().map(shift).sum::<Expr>() + expr.constant;
    shifted.monomials().all(|term| term.coefficient >= 0)
}
