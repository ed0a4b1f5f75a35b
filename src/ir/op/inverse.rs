//! Undoes a view that only rearranges.

use super::View;
use crate::ir::expr::{Atom, BinaryOp, Expr, element_count, linearize};

/// A part of a view's index: `(var floordiv unit) mod radix`.
struct Digit {
    var: usize,
    unit: Expr,
    radix: Expr,
    /// How far a step in it moves in the source.
    stride: Expr,
}

impl Digit {
    fn of(atom: &Atom, stride: Expr) -> Option<Self> {
        let binary = match atom {
            Atom::Var(var) => {
                return Some(Self { var: var.id as usize, unit: 1.into(), radix: var.extent.clone(), stride });
            }
            Atom::Binary(binary) => binary,
            Atom::Symbol(_) => return None,
        };
        let whole = Self::of(binary.lhs.as_atom()?, stride)?;
        let high_radix = whole.radix.ceil_div(&binary.rhs);
        match binary.op {
            BinaryOp::FloorDiv => Some(Self { unit: &whole.unit * &binary.rhs, radix: high_radix, ..whole }),
            BinaryOp::Mod => Some(Self { radix: binary.rhs.clone(), ..whole }),
            BinaryOp::Min | BinaryOp::Max => None,
        }
    }
}

impl View {
    /// The index at which the view shows the source's element at `index`, if it shows each element once.
    ///
    /// A view of whole blocks may crop the last ones, and the index is then past its end for the elements that it leaves out.
    pub fn inverse_index(&self, source: &[Expr], index: &[Expr]) -> Option<Vec<Expr>> {
        let mut position = linearize(&self.map, source);
        let mut digits = Vec::new();
        while position != 0 {
            let atom =
                position.terms().first()?.factors.iter().find(|&atom| Expr::from(atom.clone()).has_vars())?.clone();
            let (stride, rest) = position.factor_out(&atom);
            digits.push(Digit::of(&atom, stride)?);
            position = rest;
        }
        // The digits must make up each axis of the view, and also a position in the source.
        for (var, size) in self.shape.iter().enumerate() {
            let (_, total) =
                in_radix_order(digits.iter().filter(|digit| digit.var == var).collect(), |digit| &digit.unit)?;
            size.is_at_most(total).then_some(())?;
        }
        let (digits, _) = in_radix_order(digits.iter().collect(), |digit| &digit.stride)
            .filter(|(_, total)| *total == element_count(source))?;
        let radixes: Vec<Expr> = digits.iter().map(|digit| digit.radix.clone()).collect();
        let mut inverse = vec![Expr::default(); self.shape.len()];
        for (digit, value) in digits.iter().zip(View::reshape(&radixes, source).source_index(index)) {
            inverse[digit.var] = &inverse[digit.var] + value * &digit.unit;
        }
        Some(inverse)
    }
}

/// The digits from the highest down and how far they count, if with these weights they count without gap or overlap.
fn in_radix_order(mut digits: Vec<&Digit>, weight: impl Fn(&Digit) -> &Expr) -> Option<(Vec<&Digit>, Expr)> {
    let (mut ordered, mut next_weight) = (Vec::new(), Expr::from(1));
    while !digits.is_empty() {
        let digit = digits.swap_remove(digits.iter().position(|digit| *weight(digit) == next_weight)?);
        next_weight = next_weight * &digit.radix;
        ordered.insert(0, digit);
    }
    Some((ordered, next_weight))
}
