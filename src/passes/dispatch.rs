//! The `dispatch` phase: every tensor op ends up in a region that one kernel can run.

use super::{attention, canonicalize, convolution, cse, decoded_weights, fusion, narrow, split, winograd};
use crate::ir::{Block, Module, Op, OpKind};
use crate::{Precision, Result, Target};

/// Turns the `optimized` phase into the `dispatch` phase. What is already in a region or a kernel is left alone.
pub fn form_dispatches(module: &mut Module, target: &Target) -> Result<()> {
    for op in host_ops(module) {
        match module[op].kind.clone() {
            OpKind::Convolve(window) if let Some(points) = winograd::choose(module, op, &window, target) => {
                winograd::lower_winograd(module, op, points)?
            }
            OpKind::Convolve(window) => convolution::lower_convolution(module, op, &window)?,
            OpKind::Contract(loops) => attention::recognise(module, op, &loops, target)?,
            _ => {}
        }
    }
    // What has been replaced must not be split.
    canonicalize(module);
    let mut pending = host_ops(module);
    while let Some(op) = pending.pop() {
        pending.extend(split::split(module, op, target)?);
    }
    for op in host_ops(module) {
        if matches!(module[op].kind, OpKind::Contract(_)) {
            decoded_weights::sink_views(module, op)?;
        }
    }
    if target.precision == Precision::F16 {
        canonicalize(module);
        narrow::narrow_operands(module, &host_ops(module), target)?;
    }
    canonicalize(module);
    cse(module);
    for block in host_blocks(module) {
        fusion::fuse_block(module, block, target);
    }
    canonicalize(module);
    Ok(())
}

/// The blocks that run on the host, each before those inside it.
fn host_blocks(module: &Module) -> Vec<Block> {
    let functions = module.ops(module.top()).filter(|&op| matches!(module[op].kind, OpKind::Func(_)));
    let mut blocks: Vec<Block> = functions.flat_map(|op| module.blocks(op)).collect();
    let mut next = 0;
    while let Some(&block) = blocks.get(next) {
        blocks.extend(module.ops(block).filter(|&op| !module[op].kind.is_isolated()).flat_map(|op| module.blocks(op)));
        next += 1;
    }
    blocks
}

fn host_ops(module: &Module) -> Vec<Op> {
    host_blocks(module).into_iter().flat_map(|block| module.ops(block)).collect()
}
