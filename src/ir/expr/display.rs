//! Expressions in the syntax of MLIR's affine expressions, with `min(a, b)` and `max(a, b)` added.

use std::fmt::{self, Debug, Display, Formatter};

use super::{Atom, Binary, BinaryOp, Expr, Symbol};

impl Display for Symbol {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::UNKNOWN => f.write_str("?"),
            Self { id, can_be_zero } => write!(f, "{}{id}", if can_be_zero { 'z' } else { 's' }),
        }
    }
}

impl Display for Atom {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Var(var) => write!(f, "d{}", var.id),
            Self::Symbol(symbol) => write!(f, "{symbol}"),
            Self::Binary(binary) => {
                let Binary { op, lhs, rhs, .. } = &**binary;
                match op {
                    BinaryOp::FloorDiv => write!(f, "{} floordiv {}", Operand(lhs), Operand(rhs)),
                    BinaryOp::Mod => write!(f, "{} mod {}", Operand(lhs), Operand(rhs)),
                    BinaryOp::Min => write!(f, "min({lhs}, {rhs})"),
                    BinaryOp::Max => write!(f, "max({lhs}, {rhs})"),
                }
            }
        }
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(atom) = self.as_atom() {
            return write!(f, "{atom}");
        }
        if let Some(constant) = self.as_constant() {
            return write!(f, "{constant}");
        }
        for (position, term) in self.monomials().enumerate() {
            f.write_str(match (position, term.coefficient < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            let magnitude = term.coefficient.unsigned_abs();
            let mut factors: Vec<_> = term.factors.into_iter().map(|atom| Operand(&atom.into()).to_string()).collect();
            if magnitude != 1 || factors.is_empty() {
                factors.push(magnitude.to_string());
            }
            f.write_str(&factors.join(" * "))?;
        }
        Ok(())
    }
}

impl Debug for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// An expression in parentheses, unless it binds tightly enough without.
struct Operand<'a>(&'a Expr);

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let is_tight = match self.0.as_atom() {
            Some(Atom::Binary(binary)) => matches!(binary.op, BinaryOp::Min | BinaryOp::Max),
            Some(_) => true,
            None => self.0.as_constant().is_some(),
        };
        if is_tight { write!(f, "{}", self.0) } else { write!(f, "({})", self.0) }
    }
}
