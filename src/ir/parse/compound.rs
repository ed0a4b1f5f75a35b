//! The `arith` and `math` ops that are read as the simpler ones that they stand for.

use super::Parser;
use super::lexer::Parsed;
use super::structure::Draft;
use crate::ir::{Builder, Constant, Elements, IntPredicate, OpKind, ScalarOp, ScalarType, Type, Value};

/// The ops that the parser reads as the simpler ones that they stand for.
pub const COMPOUND_OPS: &[&str] = &[
    "arith.addui_extended",
    "arith.mulsi_extended",
    "arith.mului_extended",
    "math.clampf",
    "math.fpowi",
    "math.sincos",
];

impl Parser<'_> {
    /// Parses what follows the op's name, and returns the types of its operands.
    pub(super) fn compound_operands(&mut self, name: &str, draft: &mut Draft) -> Parsed<Vec<Type>> {
        self.operand_list(draft)?;
        if name == "math.clampf" {
            self.expect("to")?;
            self.operands("[", "]", draft)?;
        }
        self.flags()?;
        self.attributes(draft)?;
        self.expect(":")?;
        let (at, mut types) = (self.at, self.list(Self::ty)?);
        if name != "math.fpowi" {
            types = vec![types.swap_remove(0); draft.operands.len()];
        }
        self.have_types(&draft.operands, at, &types).map(|()| types)
    }
}

/// Adds the ops that `name` stands for, and returns its results, unless the operands do not suit it.
pub fn expand(builder: Builder<'_>, name: &str, operands: &[Value], types: &[Type]) -> Option<Vec<Value>> {
    use ScalarOp::*;
    let mut b = Expansion { builder, ty: types.first()? };
    Some(match (name, operands) {
        ("arith.addui_extended", &[x, y]) => {
            let sum = b.op(AddI, &[x, y]);
            vec![
                sum,
                b.builder.push_value(CmpI(IntPredicate::Ult).into(), &[sum, x], b.ty.with_element(ScalarType::I1)),
            ]
        }
        ("arith.mului_extended", &[x, y]) => vec![b.op(MulI, &[x, y]), b.high_product(x, y)?],
        ("arith.mulsi_extended", &[x, y]) => {
            // Read as unsigned, a negative factor is too large by 2^width, which adds the other to the high half.
            let (mut high, top) = (b.high_product(x, y)?, b.constant((b.ty.element().bits() - 1).into())?);
            for (factor, other) in [(x, y), (y, x)] {
                let sign = b.op(ShRSI, &[factor, top]);
                let excess = b.op(AndI, &[sign, other]);
                high = b.op(SubI, &[high, excess]);
            }
            vec![b.op(MulI, &[x, y]), high]
        }
        ("math.clampf", &[x, low, high]) => {
            let capped = b.op(MinimumF, &[x, high]);
            vec![b.op(MaximumF, &[capped, low])]
        }
        ("math.fpowi", &[x, exponent]) => {
            let exponent = b.op(SIToFP, &[exponent]);
            vec![b.op(PowF, &[x, exponent])]
        }
        ("math.sincos", &[x]) => vec![b.op(Sin, &[x]), b.op(Cos, &[x])],
        _ => return None,
    })
}

/// Adds ops that all give one type. They are neither checked nor folded, since the module is not yet verified.
struct Expansion<'a> {
    builder: Builder<'a>,
    ty: &'a Type,
}

impl Expansion<'_> {
    fn op(&mut self, op: ScalarOp, operands: &[Value]) -> Value {
        self.builder.push_value(op.into(), operands, self.ty.clone())
    }

    fn constant(&mut self, bits: u64) -> Option<Value> {
        let constant = match self.ty {
            Type::Scalar(_) => Constant::Scalar(bits),
            ty => Constant::Elements(Elements::splat(ty.element(), ty.static_shape()?, bits)),
        };
        Some(self.builder.push_value(OpKind::Constant(constant), &[], self.ty.clone()))
    }

    /// The high half of an unsigned product, by long multiplication of digits of half the width.
    fn high_product(&mut self, x: Value, y: Value) -> Option<Value> {
        use ScalarOp::*;
        let half = Some(self.ty.element()).filter(|ty| !matches!(ty, ScalarType::I1 | ScalarType::Index))?.bits() / 2;
        let (shift, mask) = (self.constant(half.into())?, self.constant((1 << half) - 1)?);
        let digits = |b: &mut Self, value| [b.op(AndI, &[value, mask]), b.op(ShRUI, &[value, shift])];
        let multiply_add = |b: &mut Self, x, y, carry| {
            let product = b.op(MulI, &[x, y]);
            b.op(AddI, &[product, carry])
        };
        let ([x0, x1], [y0, y1]) = (digits(self, x), digits(self, y));
        let lowest = self.op(MulI, &[x0, y0]);
        let carry = self.op(ShRUI, &[lowest, shift]);
        let first = multiply_add(self, x1, y0, carry);
        let [first_low, first_high] = digits(self, first);
        let second = multiply_add(self, x0, y1, first_low);
        let (highest, carry) = (multiply_add(self, x1, y1, first_high), self.op(ShRUI, &[second, shift]));
        Some(self.op(AddI, &[highest, carry]))
    }
}
