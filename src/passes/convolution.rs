//! Turns a convolution into a contraction whose first operand is a sliding window.

use crate::Result;
use crate::ir::{Builder, Contraction, Convolution, Expr, Module, Op, View};

/// Replaces the convolution `op`. The loops are batch, group, filter, the output's position, channel and tap.
pub(super) fn lower_convolution(module: &mut Module, op: Op, window: &Convolution) -> Result<()> {
    let (input, filter) = (module[op].operands[0], module[op].operands[1]);
    let result_shape = module.ty(module[op].results[0]).shape().to_vec();
    let mut b = Builder::before(module, op);
    let filter_shape = b.shape(filter);
    let (positions, depth, taps) = (&result_shape[2..], &filter_shape[1], &filter_shape[2..]);
    let (rank, groups) = (positions.len(), Expr::from(window.groups));

    let windows_shape = [&[result_shape[0].clone(), groups.clone()], positions, &filter_shape[1..]].concat();
    let windows = View::new(windows_shape, |index| {
        let (position, channel, tap) = (&index[2..], &index[2 + rank], &index[3 + rank..]);
        let spatial =
            (0..rank).map(|axis| &position[axis] * window.strides[axis] + &tap[axis] * window.dilations[axis]);
        [index[0].clone(), &index[1] * depth + channel].into_iter().chain(spatial).collect()
    });
    let windows = b.view(input, windows)?;
    let per_group = filter_shape[0].floor_div(&groups);
    let filters = b.reshape(filter, [&[groups, per_group, depth.clone()], taps].concat())?;

    let (result_rank, loops) = (3 + rank, 4 + 2 * rank);
    let lhs = [0, 1].into_iter().chain(3..loops).collect();
    let rhs = [1, 2].into_iter().chain(result_rank..loops).collect();
    let grouped = b.contract(windows, filters, Contraction { lhs, rhs, result_rank })?;
    let result = b.reshape(grouped, result_shape)?;
    module.replace_op(op, &[result]);
    Ok(())
}
