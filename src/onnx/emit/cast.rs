//! Conversions between element types.

use std::cmp::Ordering;

use super::Array;
use crate::DType;
use crate::ir::{ScalarOp, ScalarType};

impl Array<'_> {
    /// The same numbers as another type, as ONNX's `Cast` converts them.
    pub fn cast(self, dtype: DType) -> Self {
        self.convert(dtype.into(), dtype.is_unsigned())
    }

    pub fn cast_like(self, other: Self) -> Self {
        self.convert(other.element(), other.unsigned)
    }

    pub(super) fn to_index(self) -> Self {
        self.convert(ScalarType::Index, true)
    }

    /// The same bits as another type of the same width.
    pub fn bitcast(self, dtype: DType) -> Self {
        let to = dtype.into();
        let cast = if self.element() == to { self } else { self.cast_with(ScalarOp::Bitcast, to) };
        Self { unsigned: dtype.is_unsigned(), ..cast }
    }

    fn cast_with(self, op: ScalarOp, to: ScalarType) -> Self {
        self.with_value(self.emitter.emit(|| self.ty().with_element(to), |builder| builder.cast(op, self.value, to)))
    }

    fn convert(self, to: ScalarType, unsigned: bool) -> Self {
        use ScalarOp::*;
        let from = self.element();
        let op = match (from.is_float(), to.is_float(), from.bits().cmp(&to.bits())) {
            _ if from == to => return Self { unsigned, ..self },
            _ if to == ScalarType::I1 => return self.differs(0),
            (false, false, _) if from == ScalarType::Index || to == ScalarType::Index => {
                self.by_type(IndexCast, IndexCast, IndexCastUI)
            }
            _ if from == ScalarType::Index || to == ScalarType::Index => {
                return self.cast(DType::I32).convert(to, unsigned);
            }
            (true, true, Ordering::Equal) => return self.cast(DType::F32).convert(to, unsigned),
            (true, true, Ordering::Less) => ExtF,
            (true, true, Ordering::Greater) => TruncF,
            // ONNX leaves open what a number out of range becomes, and its tests of these types expect zero.
            (true, false, _) if to.bits() < 8 => {
                let whole = self.cast(DType::I32);
                let narrow = whole.convert(to, unsigned);
                return narrow.cast(DType::I32).equals(whole).select(whole, 0).convert(to, unsigned);
            }
            // What a narrow type cannot hold wraps, as in C, where the IR would leave it undefined.
            (true, false, _) if to.bits() < 32 => return self.cast(DType::I32).convert(to, unsigned),
            (true, false, _) if unsigned => FPToUI,
            (true, false, _) => FPToSI,
            (false, true, _) => self.by_type(SIToFP, SIToFP, UIToFP),
            (false, false, Ordering::Less) => self.by_type(ExtSI, ExtSI, ExtUI),
            (false, false, _) => TruncI,
        };
        Self { unsigned, ..self.cast_with(op, to) }
    }

    /// A narrow float as f32, for a formula whose steps would overflow it or lose too much. Others stay as they are.
    pub fn widened(self) -> Self {
        let is_narrow = self.element().is_narrow_float();
        self.unrounded().unwrap_or_else(|| if is_narrow { self.cast(DType::F32) } else { self })
    }

    /// Any number as a float of at least 32 bits.
    pub fn real(self) -> Self {
        if self.is_float() { self.widened() } else { self.cast(DType::F32) }
    }

    /// Whole floats as an integer type, where what that cannot hold becomes the nearest that it can.
    pub fn saturate(self, dtype: DType) -> Self {
        let count = 2f64.powi(dtype.bits() as i32);
        let low = if dtype.is_unsigned() { 0.0 } else { -count / 2.0 };
        self.clamp(low, low + count - 1.0).cast(dtype)
    }

    /// Undoes [`widened`](Self::widened), but lets the next formula of the same shape go on from the wide value.
    ///
    /// Exporters spell a norm as `Pow`, `ReduceMean`, `Add` and `Sqrt`, and the values between those overflow f16.
    pub fn narrowed(self, dtype: DType) -> Self {
        let narrow = self.cast(dtype);
        let is_constant = self.emitter.module.borrow().as_constant(narrow.value).is_some();
        if self.dtype() == DType::F32 && dtype.is_float() && dtype.bits() < 32 && !is_constant {
            self.emitter.unrounded.borrow_mut().insert(narrow.value, self.value);
        }
        narrow
    }

    pub(super) fn unrounded(self) -> Option<Self> {
        self.emitter.unrounded.borrow().get(&self.value).map(|&value| self.with_value(value))
    }
}
