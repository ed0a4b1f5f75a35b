//! Cooperative matrices. Every invocation holds the whole of its subgroup's matrix, row by row.

use super::memory::Memory;
use super::{Active, Launch, Register};
use crate::ir::op::{Ruling, ensure};
use crate::ir::{MatrixLayout, Op, OpKind, ScalarType};

/// What Vulkan asks of the address of each row or column.
const ALIGNMENT_BYTES: u32 = 16;

/// Runs a matrix op in each subgroup of a workgroup of `size`.
pub fn run(
    launch: &Launch<'_>,
    memory: &mut Memory<'_>,
    op: Op,
    operands: &[&[u64]],
    (size, active): (usize, Active<'_>),
) -> Ruling<Option<Register>> {
    let (module, lanes) = (launch.module, launch.subgroup_size as usize);
    let data = &module[op];
    let ty = module.ty(*data.results.first().unwrap_or(&data.operands[0]));
    let side = ty.shape()[0].constant_term() as usize;
    let mut results = vec![0; size * side * side];
    for subgroup in active.chunk_by(|a, b| a / lanes == b / lanes) {
        ensure(subgroup.len() == lanes, || "only some of a subgroup's lanes reach a matrix op".to_owned())?;
        let first = subgroup[0];
        let of = |operand: usize, lane: usize| {
            let width = operands[operand].len() / size;
            &operands[operand][lane * width..][..width]
        };
        ensure((0..operands.len()).all(|at| subgroup.iter().all(|&lane| of(at, lane) == of(at, first))), || {
            "the lanes of a subgroup differ in the operands of a matrix op".to_owned()
        })?;
        let mut matrix = vec![0; side * side];
        match data.kind {
            OpKind::MatrixLoad(layout) | OpKind::MatrixStore(layout) => {
                let (is_store, at) = (data.results.is_empty(), operands.len() - 2);
                for line in 0..side {
                    let offset = of(at + 1, first)[0] + line as u64 * u64::from(layout.stride);
                    let address = [operands[at], &vec![offset; size]];
                    let (buffer, start) = memory.access(&address, first, side, ALIGNMENT_BYTES, is_store)?;
                    for (within, position) in positions(layout, side, line).enumerate() {
                        match is_store {
                            true => buffer.write(start + within, of(0, first)[position]),
                            false => matrix[position] = buffer.read(start + within),
                        }
                    }
                }
            }
            _ => {
                let element = module.ty(data.operands[0]).element();
                let [lhs, rhs] =
                    [0, 1].map(|at| of(at, first).iter().map(|&bits| element.decode(bits)).collect::<Vec<_>>());
                for (position, (result, &sum)) in matrix.iter_mut().zip(of(2, first)).enumerate() {
                    let (row, column) = (position / side, position % side);
                    let products = (0..side).map(|step| lhs[row * side + step] * rhs[step * side + column]);
                    *result = ScalarType::F32.encode(ScalarType::F32.decode(sum) + products.sum::<f64>());
                }
            }
        }
        subgroup.iter().for_each(|&lane| results[lane * side * side..][..side * side].copy_from_slice(&matrix));
    }
    Ok((!data.results.is_empty()).then_some(results))
}

/// Where the elements of one line in memory are in a matrix.
fn positions(layout: MatrixLayout, side: usize, line: usize) -> impl Iterator<Item = usize> {
    (0..side).map(move |within| if layout.is_column_major { within * side + line } else { line * side + within })
}
