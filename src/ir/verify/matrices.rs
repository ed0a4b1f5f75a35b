//! The rules of cooperative matrices.

use super::{Site, Verifier};
use crate::ir::op::{Ruling, ensure};
use crate::ir::{MatrixLayout, MatrixRole, MemorySpace, OpKind, ScalarType, Type};

impl Verifier<'_> {
    pub(super) fn matrices(site: &Site<'_>) -> Option<Ruling<()>> {
        Some(match (site.kind, site.operands, site.results) {
            (OpKind::MatrixLoad(layout), address, [matrix]) => transfer(site, *layout, matrix, address),
            (OpKind::MatrixStore(layout), [matrix, address @ ..], []) => transfer(site, *layout, matrix, address)
                .and(ensure(matrix.matrix_role() == Some(MatrixRole::Sum), || format!("it stores sums, not {matrix}"))),
            (OpKind::MatrixLoad(_) | OpKind::MatrixStore(_), ..) => Err("it moves one matrix".to_owned()),
            (OpKind::MatrixMultiplyAdd, [lhs, ..], _) if lhs.matrix_role().is_some() => {
                let matrix = |role, element| Type::matrix(role, lhs.shape()[0].constant_term(), element);
                let sum = matrix(MatrixRole::Sum, ScalarType::F32);
                let operands = [matrix(MatrixRole::Lhs, lhs.element()), matrix(MatrixRole::Rhs, lhs.element()), sum];
                site.takes(&operands).and(site.gives(&operands[2..]))
            }
            (OpKind::MatrixMultiplyAdd, ..) => site.wrong_operands("three matrices"),
            (OpKind::For | OpKind::If | OpKind::While | OpKind::Condition | OpKind::ScfYield, ..) => return None,
            _ => {
                let matrix = site.operands.iter().chain(site.results).find(|ty| ty.matrix_role().is_some())?;
                Err(format!("it cannot work on {matrix}, which only the matrix ops, loops and branches can"))
            }
        })
    }
}

fn transfer(site: &Site<'_>, layout: MatrixLayout, matrix: &Type, address: &[Type]) -> Ruling<()> {
    ensure(matrix.matrix_role().is_some(), || format!("{matrix} is not a matrix"))?;
    let fits = |memory: &Type| {
        memory.memory_space() == Some(MemorySpace::Workgroup)
            && memory.rank() == 1
            && memory.element() == matrix.element()
    };
    if !matches!(address, [memory, offset] if fits(memory) && *offset == Type::INDEX) {
        return site.wrong_operands(&format!("workgroup memory of {} with one axis, and an index", matrix.element()));
    }
    let per_16_bytes = 128 / matrix.element().bits();
    ensure(layout.stride.is_multiple_of(per_16_bytes) && matrix.shape()[0].is_at_most(i64::from(layout.stride)), || {
        format!("its stride must be a multiple of {per_16_bytes}, and at least the side of {matrix}")
    })
}
