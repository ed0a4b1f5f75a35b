//! Matrix products.

use super::{Array, Node, Operator, Result, op};

pub const OPERATORS: &[Operator] =
    &[op("MatMul", |node| node.input(0)?.matmul(node.input(1)?)), op("Gemm", gemm).with(&["alpha beta transA transB"])];

pub fn gemm(node: Node) -> Result<Array> {
    let [a, b] = node.inputs()?;
    node.ensure(a.rank() == 2 && b.rank() == 2, format!("{a} and {b} are not both matrices"))?;
    let [a, b] =
        [(a, "transA"), (b, "transB")].map(|(x, flag)| if node.get_or(flag, false) { x.move_axis(0, 1) } else { x });
    let (product, alpha, beta) = (a.matmul(b)?, node.get_or("alpha", 1.0), node.get_or("beta", 1.0));
    let bias = node.optional(2).filter(|_| beta != 0.0).map(|bias| bias.broadcast(&product.shape()));
    let is_whole = alpha.fract() == 0.0 && beta.fract() == 0.0;
    if !product.is_float() && !is_whole {
        return Err(node.unsupported("integers cannot be scaled by a fraction"));
    }
    Ok(product.scaled(alpha).plus(bias.map(|bias| bias.scaled(beta))))
}
