//! Conversions to expressions, and the arithmetic operators on them.

use std::ops::{Add, Mul, Neg, Sub};

use super::{Atom, Expr, Symbol, Term};

impl From<i64> for Expr {
    fn from(constant: i64) -> Self {
        Self { terms: None, constant }
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

impl From<Term> for Expr {
    fn from(term: Term) -> Self {
        Self::from_terms(vec![term], 0)
    }
}

impl From<Atom> for Expr {
    fn from(atom: Atom) -> Self {
        Self { terms: Some([Term { factors: [atom].into(), coefficient: 1 }].into()), constant: 0 }
    }
}

impl From<Symbol> for Expr {
    fn from(symbol: Symbol) -> Self {
        Atom::Symbol(symbol).into()
    }
}

impl PartialEq<i64> for Expr {
    fn eq(&self, constant: &i64) -> bool {
        self.as_constant() == Some(*constant)
    }
}

macro_rules! arithmetic {
    ($($owner:ty),*) => {$(
        impl<T: Into<Expr>> Add<T> for $owner {
            type Output = Expr;
            fn add(self, rhs: T) -> Expr {
                self.plus(&rhs.into())
            }
        }

        impl<T: Into<Expr>> Sub<T> for $owner {
            type Output = Expr;
            fn sub(self, rhs: T) -> Expr {
                self.plus(&rhs.into().neg())
            }
        }

        impl<T: Into<Expr>> Mul<T> for $owner {
            type Output = Expr;
            fn mul(self, rhs: T) -> Expr {
                self.times(&rhs.into())
            }
        }

        impl Neg for $owner {
            type Output = Expr;
            fn neg(self) -> Expr {
                self.times(&Expr::from(-1))
            }
        }
    )*};
}

arithmetic!(Expr, &Expr);

impl std::iter::Sum for Expr {
    fn sum<I: Iterator<Item = Expr>>(addends: I) -> Self {
        let (mut terms, mut constant) = (Vec::new(), 0i64);
        for addend in addends {
            terms.extend_from_slice(addend.terms());
            constant = constant.wrapping_add(addend.constant);
        }
        Self::from_terms(terms, constant)
    }
}
