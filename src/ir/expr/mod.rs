//! The algebra of sizes and indices.
//!
//! An [`Expr`] is a polynomial with integer coefficients over *atoms*: size symbols, index variables, and floordiv,
//! mod, min and max of other expressions. Every constructor returns the normal form, so equal sizes compare equal.
//! A variable carries its extent, which lets a constructor simplify by range with no further context.

mod bounds;
mod display;
mod division;
mod operators;
mod shape;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use smallvec::SmallVec;

pub use bounds::InRange;
pub(crate) use division::common_divisor;
pub use shape::{delinearize, element_count, identity_index, linearize, static_shape};

/// A size or an index.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Expr {
    /// Sorted by their factors, which are all different. `None` rather than empty.
    terms: Option<Arc<[Term]>>,
    constant: i64,
}

/// A product of atoms, times a coefficient that is not zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term {
    /// The atoms, sorted.
    pub factors: SmallVec<Atom, 2>,
    /// The constant factor.
    pub coefficient: i64,
}

/// What an [`Expr`] is a polynomial of.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    /// An index.
    Var(Arc<Var>),
    /// A size.
    Symbol(Symbol),
    /// An operation that is not polynomial.
    Binary(Arc<Binary>),
}

/// A size that is known only when the program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol {
    /// Tells it from the function's other symbols.
    pub id: u32,
    /// If not, the size is at least 1, which lets far more be proved. These print as `z0` and `s0`.
    pub can_be_zero: bool,
}

impl Symbol {
    /// The bare `?`: a size of which nothing is known, not even that it equals another `?`.
    pub const UNKNOWN: Self = Self { id: u32::MAX, can_be_zero: true };

    /// The least value that it can have.
    pub fn least(self) -> i64 {
        (!self.can_be_zero).into()
    }

    /// What is wrong when it is bound to less than that.
    pub(crate) fn too_small(self) -> String {
        format!("a size that was computed from data is less than {}", self.least())
    }
}

/// An index in `0..extent`. In an index map, `id` is an axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var {
    /// Which variable this is.
    pub id: u32,
    /// A size: it has no variables.
    pub extent: Expr,
}

/// An operation on two expressions that could not be simplified away.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Binary {
    /// The operation.
    pub op: BinaryOp,
    /// Its first operand.
    pub lhs: Expr,
    /// Its second operand.
    pub rhs: Expr,
    interval: (i64, i64),
}

/// The operations of [`Binary`]. Divisors are positive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum BinaryOp {
    /// The quotient, rounded down.
    FloorDiv,
    /// The remainder of that, which is never negative.
    Mod,
    /// The lesser.
    Min,
    /// The greater.
    Max,
}

impl Expr {
    /// The variable `id`, which ranges over `0..extent`.
    pub fn var(id: u32, extent: impl Into<Expr>) -> Self {
        let extent = extent.into();
        if extent == 1 { Self::default() } else { Atom::Var(Arc::new(Var { id, extent })).into() }
    }

    /// The terms, apart from the constant one.
    pub fn terms(&self) -> &[Term] {
        self.terms.as_deref().unwrap_or_default()
    }

    /// The constant term.
    pub fn constant_term(&self) -> i64 {
        self.constant
    }

    /// The value, if it is a constant.
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_none().then_some(self.constant)
    }

    /// The atom, if that is all there is.
    pub fn as_atom(&self) -> Option<&Atom> {
        match self.terms() {
            [Term { factors, coefficient: 1 }] if factors.len() == 1 && self.constant == 0 => factors.first(),
            _ => None,
        }
    }

    /// The symbol, if that is all there is.
    pub fn as_symbol(&self) -> Option<Symbol> {
        match self.as_atom()? {
            Atom::Symbol(symbol) => Some(*symbol),
            _ => None,
        }
    }

    /// Applies one of the operations that are not polynomial.
    pub fn binary(&self, op: BinaryOp, rhs: impl Into<Expr>) -> Self {
        match op {
            BinaryOp::FloorDiv => self.floor_div(rhs),
            BinaryOp::Mod => self.modulo(rhs),
            BinaryOp::Min => self.lesser(rhs),
            BinaryOp::Max => self.greater(rhs),
        }
    }

    /// The lesser of the two.
    pub fn lesser(&self, other: impl Into<Expr>) -> Self {
        self.extreme(BinaryOp::Min, other.into())
    }

    /// The greater of the two.
    pub fn greater(&self, other: impl Into<Expr>) -> Self {
        self.extreme(BinaryOp::Max, other.into())
    }

    fn extreme(&self, op: BinaryOp, other: Expr) -> Self {
        let pick = |low: &Expr, high: &Expr| if op == BinaryOp::Min { low.clone() } else { high.clone() };
        if self.is_at_most(&other) {
            pick(self, &other)
        } else if other.is_at_most(self) {
            pick(&other, self)
        } else if *self > other {
            Self::opaque(op, self.clone(), other)
        } else {
            Self::opaque(op, other, self.clone())
        }
    }

    fn opaque(op: BinaryOp, lhs: Expr, rhs: Expr) -> Self {
        let interval = bounds::binary_interval(op, lhs.interval(), rhs.interval());
        Atom::Binary(Arc::new(Binary { op, lhs, rhs, interval })).into()
    }

    fn from_terms(mut terms: Vec<Term>, mut constant: i64) -> Self {
        terms.sort_by(|a, b| a.factors.cmp(&b.factors));
        terms.dedup_by(|next, kept| {
            let alike = next.factors == kept.factors;
            if alike {
                kept.coefficient = kept.coefficient.wrapping_add(next.coefficient);
            }
            alike
        });
        terms.retain(|term| {
            if term.factors.is_empty() {
                constant = constant.wrapping_add(term.coefficient);
            }
            term.coefficient != 0 && !term.factors.is_empty()
        });
        Self { terms: (!terms.is_empty()).then(|| terms.into()), constant }
    }

    /// All the terms, the constant one included unless it is zero.
    fn monomials(&self) -> impl Iterator<Item = Term> + '_ {
        let constant = (self.constant != 0).then(|| Term { factors: SmallVec::new(), coefficient: self.constant });
        self.terms().iter().cloned().chain(constant)
    }

    fn atoms(&self) -> impl Iterator<Item = &Atom> {
        self.terms().iter().flat_map(|term| &term.factors)
    }

    /// Calls `visit` on every atom, nested ones too. Extents are not looked into.
    pub fn for_each_atom(&self, visit: &mut impl FnMut(&Atom)) {
        for atom in self.atoms() {
            visit(atom);
            if let Atom::Binary(binary) = atom {
                binary.lhs.for_each_atom(visit);
                binary.rhs.for_each_atom(visit);
            }
        }
    }

    /// Whether `test` holds of some atom, nested ones included.
    pub fn any_atom(&self, mut test: impl FnMut(&Atom) -> bool) -> bool {
        let mut found = false;
        self.for_each_atom(&mut |atom| found |= test(atom));
        found
    }

    /// Whether the value depends on the variable `id`.
    pub fn uses_var(&self, id: u32) -> bool {
        self.any_atom(|atom| matches!(atom, Atom::Var(var) if var.id == id))
    }

    /// Whether this is an index and not just a size.
    pub fn has_vars(&self) -> bool {
        self.any_atom(|atom| matches!(atom, Atom::Var(_)))
    }

    /// The number of atoms, as a measure of the work to compute it.
    pub fn complexity(&self) -> usize {
        let mut count = 0;
        self.for_each_atom(&mut |_| count += 1);
        count
    }

    /// Replaces each atom for which `replace` has an answer, and simplifies.
    pub fn replace_atoms(&self, replace: &mut impl FnMut(&Atom) -> Option<Expr>) -> Self {
        let mut replace_one = |atom: &Atom| match (replace(atom), atom) {
            (Some(replacement), _) => replacement,
            (None, Atom::Binary(old)) => {
                let (lhs, rhs) = (old.lhs.replace_atoms(replace), old.rhs.replace_atoms(replace));
                if lhs == old.lhs && rhs == old.rhs { atom.clone().into() } else { lhs.binary(old.op, rhs) }
            }
            (None, _) => atom.clone().into(),
        };
        let terms = self.terms().iter().map(|term| {
            term.factors.iter().fold(Self::from(term.coefficient), |product, atom| product * replace_one(atom))
        });
        terms.sum::<Self>() + self.constant
    }

    /// Puts `index[i]` in the place of variable `i`: composes an index map with `index`.
    pub fn at(&self, index: &[Expr]) -> Self {
        let substituted = self.replace_atoms(&mut |atom| match atom {
            Atom::Var(var) => index.get(var.id as usize).cloned(),
            _ => None,
        });
        substituted.recombined()
    }

    /// Replaces the symbols for which `size` has an answer, in the variables' extents too.
    pub fn with_symbols(&self, size: &impl Fn(Symbol) -> Option<Expr>) -> Self {
        self.replace_atoms(&mut |atom| match atom {
            Atom::Symbol(symbol) => size(*symbol),
            Atom::Var(var) => Some(Self::var(var.id, var.extent.with_symbols(size))),
            Atom::Binary(_) => None,
        })
    }

    /// The value at `index`, or `None` if a variable or a symbol has no value.
    pub fn evaluate(&self, index: &[i64], size: &impl Fn(Symbol) -> Option<i64>) -> Option<i64> {
        let value_of = |atom: &Atom| match atom {
            Atom::Var(var) => index.get(var.id as usize).copied(),
            Atom::Symbol(symbol) => size(*symbol),
            Atom::Binary(binary) => {
                Some(binary.op.apply(binary.lhs.evaluate(index, size)?, binary.rhs.evaluate(index, size)?))
            }
        };
        self.terms().iter().try_fold(self.constant, |sum, term| {
            let mut factors = term.factors.iter();
            let product =
                factors.try_fold(term.coefficient, |product, atom| Some(product.wrapping_mul(value_of(atom)?)));
            Some(sum.wrapping_add(product?))
        })
    }

    fn plus(&self, other: &Expr) -> Self {
        let constant = self.constant.wrapping_add(other.constant);
        match (&self.terms, &other.terms) {
            (None, terms) | (terms, None) => Self { terms: terms.clone(), constant },
            _ => Self::from_terms([self.terms(), other.terms()].concat(), constant),
        }
    }

    fn times(&self, other: &Expr) -> Self {
        match (self.as_constant(), other.as_constant()) {
            (Some(a), Some(b)) => a.wrapping_mul(b).into(),
            (Some(1), _) => other.clone(),
            (_, Some(1)) => self.clone(),
            _ => {
                Self::from_terms(self.monomials().flat_map(|a| other.monomials().map(move |b| a.times(b))).collect(), 0)
            }
        }
    }
}

impl Term {
    fn times(&self, mut other: Term) -> Term {
        other.factors.extend(self.factors.iter().cloned());
        other.factors.sort();
        other.coefficient = other.coefficient.wrapping_mul(self.coefficient);
        other
    }
}

impl BinaryOp {
    /// The result on integers. Division by zero gives zero: it arises only in the sizes of empty tensors.
    pub fn apply(self, lhs: i64, rhs: i64) -> i64 {
        match self {
            Self::FloorDiv => lhs.checked_div_euclid(rhs).unwrap_or(0),
            Self::Mod => lhs.checked_rem_euclid(rhs).unwrap_or(0),
            Self::Min => lhs.min(rhs),
            Self::Max => lhs.max(rhs),
        }
    }
}
