//! Cooperative matrices.

use naga::diagnostic_filter::{
    DiagnosticFilter, DiagnosticFilterNode, FilterableTriggeringRule, Severity, StandardFilterableTriggeringRule,
};
use naga::{CooperativeData, CooperativeRole, CooperativeSize, Expression, Scalar, Span, Statement, TypeInner};

use super::cells::underlying;
use super::emitter::Expr;
use super::{Lanes, Translator};
use crate::ir::{MatrixLayout, MatrixRole, ScalarType, Type, Value};
use crate::{MatrixShape, Result};

/// The size, the role and the scalar of a matrix type.
fn describe(ty: &Type) -> (CooperativeSize, CooperativeRole, Scalar) {
    let role = match ty.matrix_role() {
        Some(MatrixRole::Lhs) => CooperativeRole::A,
        Some(MatrixRole::Rhs) => CooperativeRole::B,
        _ => CooperativeRole::C,
    };
    let size = if ty.shape()[0] == 8 { CooperativeSize::Eight } else { CooperativeSize::Sixteen };
    (size, role, if ty.element() == ScalarType::F16 { Scalar::F16 } else { Scalar::F32 })
}

pub(super) fn matrix_type(ty: &Type) -> TypeInner {
    let (size, role, scalar) = describe(ty);
    TypeInner::CooperativeMatrix { columns: size, rows: size, scalar, role }
}

impl Translator<'_> {
    /// Refuses a matrix that the device lacks.
    pub(super) fn check_matrix(&self, ty: &Type) -> Result<()> {
        let fits = |shape: &MatrixShape| {
            let is_half = shape.is_half && ty.matrix_role() != Some(MatrixRole::Sum);
            ty.shape()[0] == i64::from(shape.side) && is_half == (ty.element() == ScalarType::F16)
        };
        match self.target.matrices.iter().any(fits) {
            true => Ok(()),
            false => Err(self.limit(format!(
                "the device has no {ty} among its cooperative matrices, {:?}; multiply scalars instead",
                self.target.matrices
            ))),
        }
    }

    /// Loads or stores `count` elements from `first` in an array of `f16`.
    pub(super) fn transfer_halves(&mut self, array: Expr, first: Expr, count: u32, stored: Option<Lanes>) -> Lanes {
        let mut loaded = Lanes::new();
        for lane in 0..count {
            let at = self.code.offset_index(first, lane);
            let pointer = self.code.element(array, at);
            if let Some(stored) = &stored {
                let half = self.code.convert(stored[lane as usize], Scalar::F16);
                self.code.store(pointer, half);
            } else {
                let half = self.code.load(pointer);
                loaded.push(self.code.convert(half, Scalar::F32));
            }
        }
        loaded
    }

    fn matrix_data(&mut self, layout: MatrixLayout, address: &[Value]) -> Result<CooperativeData> {
        let (array, offset) = (self.array(underlying(self.module, address[0]))?, self.single(address[1])?);
        let (pointer, stride) = (self.code.element(array.pieces[0], offset), self.code.word(layout.stride));
        Ok(CooperativeData { pointer, stride, row_major: !layout.is_column_major })
    }

    pub(super) fn load_matrix(&mut self, layout: MatrixLayout, address: &[Value], result: Value) -> Result<Expr> {
        let ((size, role, _), data) = (describe(self.module.ty(result)), self.matrix_data(layout, address)?);
        Ok(self.together(Expression::CooperativeLoad { columns: size, rows: size, role, data }))
    }

    pub(super) fn multiply_matrices(&mut self, operands: &[Value]) -> Result<Expr> {
        let (a, b, c) = (self.single(operands[0])?, self.single(operands[1])?, self.single(operands[2])?);
        Ok(self.together(Expression::CooperativeMultiplyAdd { a, b, c }))
    }

    pub(super) fn store_matrix(&mut self, layout: MatrixLayout, operands: &[Value]) -> Result<()> {
        let (target, data) = (self.single(operands[0])?, self.matrix_data(layout, &operands[1..])?);
        self.code.push(Statement::CooperativeStore { target, data });
        Ok(())
    }

    /// Evaluates, here and not where it is used, what a whole subgroup must reach together.
    ///
    /// That is all that Vulkan and Metal ask. naga asks it of the whole workgroup, unless this rule is off.
    fn together(&mut self, expression: Expression) -> Expr {
        let (shader, function) = (&mut self.code.shader, &mut self.code.function);
        let leaf = shader.diagnostic_filter_leaf.get_or_insert_with(|| {
            let rule = FilterableTriggeringRule::Standard(StandardFilterableTriggeringRule::DerivativeUniformity);
            let inner = DiagnosticFilter { new_severity: Severity::Off, triggering_rule: rule };
            shader.diagnostic_filters.append(DiagnosticFilterNode { inner, parent: None }, Span::UNDEFINED)
        });
        function.diagnostic_filter_leaf = Some(*leaf);
        let matrix = self.code.evaluate(expression, &[]);
        self.code.name(matrix, "matrix");
        matrix
    }
}
