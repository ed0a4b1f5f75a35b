//! Size expressions as arithmetic on the host.

use rustc_hash::FxHashMap;

use crate::Result;
use crate::ir::expr::{Atom, BinaryOp, Symbol};
use crate::ir::{Builder, Expr, IntPredicate, OpKind, Relation, Requirement, ScalarOp, Type, Value};

/// The `index` that holds each size symbol, at some place in a function.
#[derive(Clone, Default)]
pub struct Sizes(FxHashMap<Symbol, Value>);

impl Sizes {
    /// Keeps what also holds on another way to the same place.
    pub fn intersect(&mut self, other: &Self) {
        self.0.retain(|symbol, value| other.0.get(symbol) == Some(value));
    }

    /// Takes the symbols that are new in `shape` from the sizes of `buffer`. Returns the axes that bound one.
    pub fn bind(&mut self, b: &mut Builder<'_>, buffer: Value, shape: &[Expr]) -> Vec<usize> {
        let mut binds = |axis: &usize| match shape[*axis].as_symbol() {
            Some(symbol) if symbol != Symbol::UNKNOWN && !self.0.contains_key(&symbol) => {
                self.0.insert(symbol, dim(b, buffer, *axis));
                true
            }
            _ => false,
        };
        (0..shape.len()).filter(&mut binds).collect()
    }

    /// Gives a symbol that has no value yet that of the `index` `size`.
    pub fn bind_to(&mut self, b: &mut Builder<'_>, symbol: Symbol, size: Value) -> Result<()> {
        if self.0.insert(symbol, size).is_some() {
            return Err(b.location.invalid(format!("the size {} has a value already", Expr::from(symbol))));
        }
        let least = b.index(symbol.least());
        assert(b, IntPredicate::Sge, [size, least], &symbol.too_small())
    }

    /// The value of a size.
    pub fn compute(&self, b: &mut Builder<'_>, size: &Expr) -> Result<Value> {
        let mut sum = b.index(size.constant_term());
        for term in size.terms() {
            let mut product = b.index(term.coefficient);
            for factor in &term.factors {
                let factor = self.atom(b, factor)?;
                product = b.scalar(ScalarOp::MulI, &[factor, product])?;
            }
            sum = b.scalar(ScalarOp::AddI, &[product, sum])?;
        }
        Ok(sum)
    }

    fn atom(&self, b: &mut Builder<'_>, atom: &Atom) -> Result<Value> {
        let unbound = || b.location.invalid(format!("nothing gives the size {atom} a value"));
        let binary = match atom {
            Atom::Symbol(symbol) => return self.0.get(symbol).copied().ok_or_else(unbound),
            Atom::Var(_) => return Err(unbound()),
            Atom::Binary(binary) => binary,
        };
        let operands = [self.compute(b, &binary.lhs)?, self.compute(b, &binary.rhs)?];
        match binary.op {
            BinaryOp::Min => b.scalar(ScalarOp::MinSI, &operands),
            BinaryOp::Max => b.scalar(ScalarOp::MaxSI, &operands),
            BinaryOp::FloorDiv => b.scalar(ScalarOp::FloorDivSI, &operands),
            BinaryOp::Mod if binary.lhs.is_nonnegative() => b.scalar(ScalarOp::RemUI, &operands),
            BinaryOp::Mod => {
                let quotient = b.scalar(ScalarOp::FloorDivSI, &operands)?;
                let multiple = b.scalar(ScalarOp::MulI, &[quotient, operands[1]])?;
                b.scalar(ScalarOp::SubI, &[operands[0], multiple])
            }
        }
    }

    /// Checks a requirement.
    pub fn require(&self, b: &mut Builder<'_>, fact: &Requirement) -> Result<()> {
        let operands = [self.compute(b, &fact.lhs)?, self.compute(b, &fact.rhs)?];
        let predicate = match fact.relation {
            Relation::Equal => IntPredicate::Eq,
            Relation::AtMost => IntPredicate::Sle,
        };
        assert(b, predicate, operands, &fact.message)
    }
}

/// Fails the run with `message` unless two integers compare so.
pub fn assert(b: &mut Builder<'_>, predicate: IntPredicate, operands: [Value; 2], message: &str) -> Result<()> {
    let holds = b.scalar(ScalarOp::CmpI(predicate), &operands)?;
    b.push(OpKind::Assert(message.into()), &[holds], []);
    Ok(())
}

/// The size of a buffer along an axis.
pub fn dim(b: &mut Builder<'_>, buffer: Value, axis: usize) -> Value {
    let axis = b.index(axis as i64);
    b.push_value(OpKind::MemRefDim, &[buffer, axis], Type::INDEX)
}

/// The number of bytes that the elements of a buffer take.
pub fn byte_length(b: &mut Builder<'_>, buffer: Value) -> Result<Value> {
    let (length, width) =
        (b.push_value(OpKind::Length, &[buffer], Type::INDEX), i64::from(b.ty(buffer).element().storage_bits()));
    let (op, factor) = if width < 8 { (ScalarOp::CeilDivUI, 8 / width) } else { (ScalarOp::MulI, width / 8) };
    let factor = b.index(factor);
    b.scalar(op, &[length, factor])
}
