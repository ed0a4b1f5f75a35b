//! Cooperative matrices, which a subgroup holds together.

use super::Kernel;
use crate::ir::{Expr, MatrixLayout, OpKind, Type, Value};

impl Kernel<'_> {
    /// Whether this invocation's subgroup is among the first `count`, and if so, which of them it is.
    pub fn subgroup_among(&mut self, count: i64) -> (Value, Expr) {
        let id = self.compute(OpKind::SubgroupId, &[], Type::INDEX);
        (self.is_in_range(&Self::var(id, &(1 << 16).into()), &count.into()), self.clamp_value(id, &count.into()))
    }

    /// The matrix of type `ty` that starts at `offset` in workgroup memory.
    pub fn load_matrix(&mut self, memory: Value, offset: &Expr, layout: MatrixLayout, ty: &Type) -> Value {
        let operands = [memory, self.index(offset)];
        let op = self.push(OpKind::MatrixLoad(layout), &operands, [ty.clone()]);
        self.module[op].results[0]
    }

    /// `lhs * rhs + sum`
    pub fn multiply_matrices(&mut self, lhs: Value, rhs: Value, sum: Value) -> Value {
        let op = self.push(OpKind::MatrixMultiplyAdd, &[lhs, rhs, sum], [self.module.ty(sum).clone()]);
        self.module[op].results[0]
    }

    pub fn store_matrix(&mut self, matrix: Value, memory: Value, offset: &Expr, layout: MatrixLayout) {
        let operands = [matrix, memory, self.index(offset)];
        self.push(OpKind::MatrixStore(layout), &operands, []);
    }
}
