//! Elementwise arithmetic. Each method picks the op for its operands' type, and broadcasts them.

use std::ops;

use super::Array;
use crate::ir::{Expr, FloatPredicate, IntPredicate, ScalarClass, ScalarOp, ScalarType};

/// What can stand beside an array in a formula: another array, a number or a size.
pub trait Operand<'e> {
    /// This as an array, of the element type of `other` unless it has its own.
    fn beside(self, other: Array<'e>) -> Array<'e>;
}

impl<'e> Operand<'e> for Array<'e> {
    fn beside(self, _: Array<'e>) -> Array<'e> {
        self
    }
}

impl<'e> Operand<'e> for f64 {
    fn beside(self, other: Array<'e>) -> Array<'e> {
        other.with_bits(other.element().encode(self))
    }
}

impl<'e> Operand<'e> for i64 {
    fn beside(self, other: Array<'e>) -> Array<'e> {
        if other.is_float() { other.like(self as f64) } else { other.with_bits(self as u64) }
    }
}

impl<'e> Operand<'e> for &Expr {
    fn beside(self, other: Array<'e>) -> Array<'e> {
        let emitter = other.emitter;
        match self.as_constant() {
            Some(size) => other.like(size),
            None if other.ty().is_tensor() => emitter.generate(&[], &[], |_, _| emitter.index(self).cast_like(other)),
            None => emitter.index(self).cast_like(other),
        }
    }
}

impl<'e> Array<'e> {
    /// A number or a size of this array's element type: a scalar if this is one, and else a tensor of rank 0.
    pub fn like(self, operand: impl Operand<'e>) -> Self {
        operand.beside(self)
    }

    /// The same for the element with these bits.
    pub fn with_bits(self, bits: u64) -> Self {
        let element = self.element();
        let ty = if self.ty().is_tensor() { crate::ir::Type::tensor([], element) } else { element.into() };
        self.with_value(self.emitter.emit(|| ty.clone(), |builder| builder.splat(&ty, bits)))
    }

    /// Applies an op of one operand.
    pub fn map(self, op: ScalarOp) -> Self {
        self.apply(op, &[self])
    }

    /// Applies an op of two operands.
    pub fn zip(self, op: ScalarOp, other: impl Operand<'e>) -> Self {
        self.apply(op, &[self, self.like(other)])
    }

    /// Applies `op` to `operands`, which have the element type of `self`, apart from a condition.
    fn apply(self, op: ScalarOp, operands: &[Self]) -> Self {
        let emitter = self.emitter;
        let conditions = usize::from(op == ScalarOp::Select);
        if let Some(other) = operands[conditions..].iter().find(|other| other.dtype() != self.dtype()) {
            emitter.fail(emitter.invalid(format!("{self} and {other} differ in element type")));
        }
        let shape = emitter.broadcast_shapes(operands.iter().map(|operand| operand.shape()));
        let mut operands: Vec<_> = operands.iter().map(|operand| operand.broadcast(&shape)).collect();
        let is_wide = operands.iter().any(|operand| operand.unrounded().is_some());
        if is_wide {
            operands.iter_mut().for_each(|operand| *operand = operand.widened());
        }
        let is_test = !matches!(op.class(), ScalarClass::Integer(_) | ScalarClass::Float(_) | ScalarClass::Select);
        let ty = || operands[conditions].ty().with_element(if is_test { ScalarType::I1 } else { self.element() });
        let values: Vec<_> = operands.iter().map(|operand| operand.value).collect();
        let value = emitter.emit(ty, |builder| builder.scalar(op, &values));
        let result = Self { value, unsigned: self.unsigned && !is_test, emitter };
        if is_wide && !is_test { result.narrowed(self.dtype()) } else { result }
    }

    /// The one of three things that suits the element type: for floats, for signed integers, or for the others.
    pub(super) fn by_type<T>(self, float: T, signed: T, unsigned: T) -> T {
        match self.element() {
            element if element.is_float() => float,
            element if self.unsigned || element == ScalarType::I1 => unsigned,
            _ => signed,
        }
    }

    /// `then` where this is true, and `otherwise` elsewhere.
    pub fn select(self, then: Self, otherwise: impl Operand<'e>) -> Self {
        then.apply(ScalarOp::Select, &[self, then, then.like(otherwise)])
    }

    /// `replacement` where `condition` is true, and this elsewhere.
    pub fn replace(self, condition: Self, replacement: impl Operand<'e>) -> Self {
        condition.select(self.like(replacement), self)
    }

    /// The quotient of integers, rounded down.
    pub fn floor_div(self, divisor: impl Operand<'e>) -> Self {
        self.zip(if self.unsigned { ScalarOp::DivUI } else { ScalarOp::FloorDivSI }, divisor)
    }

    /// This, or `low` if that is more. A NaN stays, as with `max`, but this takes no test for one.
    pub fn no_less_than(self, low: impl Operand<'e>) -> Self {
        let low = self.like(low);
        if self.is_float() { self.replace(self.less(low), low) } else { self.max(low) }
    }

    /// This, or `high` if that is less.
    pub fn no_more_than(self, high: impl Operand<'e>) -> Self {
        let high = self.like(high);
        if self.is_float() { self.replace(self.greater(high), high) } else { self.min(high) }
    }

    pub fn clamp(self, low: impl Operand<'e>, high: impl Operand<'e>) -> Self {
        self.no_less_than(low).no_more_than(high)
    }

    pub fn abs(self) -> Self {
        self.by_type(Some(ScalarOp::AbsF), Some(ScalarOp::AbsI), None).map_or(self, |op| self.map(op))
    }

    /// The product with `factor`, at no cost if that is 1.
    pub fn scaled(self, factor: f64) -> Self {
        if factor == 1.0 { self } else { self * factor }
    }

    /// The sum with `other`, if there is one.
    pub fn plus(self, other: Option<Self>) -> Self {
        other.map_or(self, |other| self + other)
    }
}

macro_rules! methods {
    (unary $($name:ident: $op:ident),*; binary $($binary:ident: $float:expr, $signed:expr, $unsigned:expr;)*) => {
        impl<'e> Array<'e> {
            $(pub fn $name(self) -> Self {
                self.map(ScalarOp::$op)
            })*

            $(pub fn $binary(self, other: impl Operand<'e>) -> Self {
                use ScalarOp::*;
                self.zip(self.by_type($float, $signed, $unsigned), other)
            })*
        }
    };
}

methods! {
    unary exp: Exp, log: Log, sqrt: Sqrt, tanh: Tanh, floor: Floor, round: RoundEven, is_nan: IsNan;
    binary
    min: MinimumF, MinSI, MinUI;
    max: MaximumF, MaxSI, MaxUI;
    equals: CmpF(FloatPredicate::Oeq), CmpI(IntPredicate::Eq), CmpI(IntPredicate::Eq);
    differs: CmpF(FloatPredicate::Une), CmpI(IntPredicate::Ne), CmpI(IntPredicate::Ne);
    less: CmpF(FloatPredicate::Olt), CmpI(IntPredicate::Slt), CmpI(IntPredicate::Ult);
    less_or_equal: CmpF(FloatPredicate::Ole), CmpI(IntPredicate::Sle), CmpI(IntPredicate::Ule);
    greater: CmpF(FloatPredicate::Ogt), CmpI(IntPredicate::Sgt), CmpI(IntPredicate::Ugt);
    greater_or_equal: CmpF(FloatPredicate::Oge), CmpI(IntPredicate::Sge), CmpI(IntPredicate::Uge);
}

macro_rules! operators {
    ($($trait:ident $method:ident: $float:ident, $signed:ident, $unsigned:ident;)*) => {$(
        impl<'e, T: Operand<'e>> ops::$trait<T> for Array<'e> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.zip(self.by_type(ScalarOp::$float, ScalarOp::$signed, ScalarOp::$unsigned), other)
            }
        }

        impl<'e> ops::$trait<Array<'e>> for f64 {
            type Output = Array<'e>;
            fn $method(self, other: Array<'e>) -> Array<'e> {
                other.like(self).$method(other)
            }
        }
    )*};
}

operators! {
    Add add: AddF, AddI, AddI;
    Sub sub: SubF, SubI, SubI;
    Mul mul: MulF, MulI, MulI;
    Div div: DivF, DivSI, DivUI;
    Rem rem: RemF, RemSI, RemUI;
    BitAnd bitand: AndI, AndI, AndI;
    BitOr bitor: OrI, OrI, OrI;
    BitXor bitxor: XorI, XorI, XorI;
    Shl shl: ShLI, ShLI, ShLI;
    Shr shr: ShRSI, ShRSI, ShRUI;
}

impl ops::Neg for Array<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        if self.is_float() { self.map(ScalarOp::NegF) } else { 0.0 - self }
    }
}

impl ops::Not for Array<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self ^ -1
    }
}
