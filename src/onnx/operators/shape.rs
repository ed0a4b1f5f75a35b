//! Operators that read or change a shape. Each change is a view.

use super::{Array, Node, Operator, Result, items, op, unary};
use crate::ir::Expr;
use crate::ir::expr::element_count;

const BLOCKS: &str = "blocksize mode=DCR|CRD";

pub const OPERATORS: &[Operator] = &[
    items("Identity", |node| Ok(vec![node.item(0)?])),
    op("Shape", shape).with(&["start end"]),
    unary("Size", |x| x.emitter.sizes(&[x.element_count()]).single()),
    op("Reshape", reshape).with(&["allowzero"]),
    op("Flatten", flatten).with(&["axis"]),
    op("Squeeze", squeeze).with(&["axes"]),
    op("Unsqueeze", unsqueeze).with(&["axes"]),
    op("Transpose", transpose).with(&["perm"]),
    op("Expand", expand),
    op("Tile", tile),
    op("DepthToSpace", depth_to_space).with(&[BLOCKS]),
    op("SpaceToDepth", space_to_depth).with(&[BLOCKS]),
];

fn shape(node: Node) -> Result<Array> {
    let shape = node.input(0)?.shape();
    let rank = shape.len() as i64;
    let [start, end] = [node.get_or("start", 0), node.get_or("end", rank)]
        .map(|axis| if axis < 0 { axis + rank } else { axis }.clamp(0, rank) as usize);
    Ok(node.emitter.sizes(&shape[start..end.max(start)]))
}

fn reshape(node: Node) -> Result<Array> {
    let (x, wanted) = (node.input(0)?, node.input(1)?.sizes()?);
    let mismatch = || format!("{x} cannot take the shape {wanted:?}");
    let copies_zeros = !node.get_or("allowzero", false);
    let mut shape = wanted.clone();
    for (axis, size) in shape.iter_mut().enumerate().filter(|_| copies_zeros) {
        if *size == 0 {
            node.ensure(axis < x.rank(), mismatch())?;
            *size = x.size(axis);
        } else if *size != -1 && *size != x.size(axis) && !size.is_late() {
            node.emitter.require_at_most(1, &*size, mismatch);
        }
    }
    if let Some(inferred) = shape.iter().position(|size| *size == -1) {
        shape[inferred] = 1.into();
        let others = element_count(&shape);
        if !others.is_late() {
            node.emitter.require_at_most(1, &others, mismatch);
        }
        let count = x.element_count();
        if count.exact_div(&others).is_none() && shape.len() == x.rank() {
            // A size that is taken from another input is, as a rule, this one's own under another name.
            let is_input = |size: &Expr| size.as_symbol().is_some() && !size.is_late();
            for (size, own) in shape.iter().zip(x.shape()).filter(|(size, own)| is_input(size) && is_input(own)) {
                if !x.shape().contains(size) {
                    node.emitter.agree(size, &own, mismatch);
                }
            }
        }
        shape[inferred] = match count.exact_div(&others) {
            None if others.is_late() => count.floor_div(others.greater(1)),
            exact => exact.unwrap_or_else(|| count.floor_div(others)),
        };
    }
    Ok(x.reshape(shape))
}

fn flatten(node: Node) -> Result<Array> {
    let (x, axis) = (node.input(0)?, node.get_or("axis", 1));
    let shape = x.shape();
    let (outer, inner) = shape.split_at(if axis == shape.len() as i64 { shape.len() } else { x.axis(axis)? });
    Ok(x.reshape([element_count(outer), element_count(inner)]))
}

fn squeeze(node: Node) -> Result<Array> {
    let x = node.input(0)?;
    let axes = match node.integers("axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => node.emitter.axes(&axes, x.rank())?,
        None => {
            for size in x.shape().iter().filter(|size| size.as_constant().is_none()) {
                let from_one = (size - 1).greater(-size + 1);
                node.emitter.require_at_most(1, from_one, || format!("{x} loses more axes than expected"));
            }
            (0..x.rank()).filter(|&axis| x.size(axis) == 1).collect()
        }
    };
    let mut shape = x.shape();
    axes.iter().for_each(|&axis| shape[axis] = 1.into());
    Ok(x.conform(&shape).squeeze(&axes))
}

fn unsqueeze(node: Node) -> Result<Array> {
    let (x, axes) = (node.input(0)?, node.integers("axes", 1)?.ok_or_else(|| node.invalid("it has no axes"))?);
    let mut axes = node.emitter.axes(&axes, x.rank() + axes.len())?;
    axes.sort_unstable();
    Ok(axes.into_iter().fold(x, Array::unsqueeze))
}

fn transpose(node: Node) -> Result<Array> {
    let x = node.input(0)?;
    let permutation = node.get_or("perm", (0..x.rank() as i64).rev().collect::<Vec<_>>());
    node.ensure(permutation.len() == x.rank(), format!("{permutation:?} does not permute the axes of {x}"))?;
    Ok(x.transpose(&node.emitter.axes(&permutation, x.rank())?))
}

fn expand(node: Node) -> Result<Array> {
    let (x, wanted) = (node.input(0)?, node.input(1)?.sizes()?);
    Ok(x.broadcast(&node.emitter.broadcast_shapes([x.shape(), wanted])))
}

fn tile(node: Node) -> Result<Array> {
    let (x, repeats) = (node.input(0)?, node.input(1)?.sizes()?);
    node.ensure(repeats.len() == x.rank(), format!("{repeats:?} is not one count for each axis of {x}"))?;
    let shape: Vec<_> = x.shape().iter().zip(repeats).map(|(size, count)| size * count).collect();
    Ok(x.reindex(shape, |index| index.iter().zip(x.shape()).map(|(digit, size)| digit.modulo(size)).collect()))
}

/// The input, the side of a block, and whether the channel is the slowest digit of the depth, not the fastest.
fn blocks(node: Node) -> Result<(Array, Expr, bool)> {
    let (x, side) = (node.input(0)?, node.need::<i64>("blocksize")?);
    node.ensure(x.rank() == 4 && side > 0, format!("{x} cannot be cut into blocks of {side}"))?;
    Ok((x, side.into(), node.get_or("mode", "DCR") == "CRD"))
}

fn depth_to_space(node: Node) -> Result<Array> {
    let (x, side, channel_first) = blocks(node)?;
    let channels = x.size(1).floor_div(&side * &side);
    let digits = if channel_first { x.split_axis(1, channels) } else { x.split_axis(1, &side * &side).move_axis(1, 2) };
    Ok(digits.split_axis(2, side).transpose(&[0, 1, 4, 2, 5, 3]).merge_axes(4).merge_axes(2))
}

fn space_to_depth(node: Node) -> Result<Array> {
    let (x, side, channel_first) = blocks(node)?;
    let digits = x.split_axis(3, x.size(3).floor_div(&side)).split_axis(2, x.size(2).floor_div(&side));
    let order = if channel_first { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
    Ok(digits.transpose(&order).merge_axes(1).merge_axes(1))
}
