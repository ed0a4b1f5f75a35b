//! Operators that stand for a few standard ones.

use crate::DType;
use crate::onnx::operators::activation::{exact_gelu, hard_sigmoid, leaky_relu, sigmoid, swish, tanh_gelu};
use crate::onnx::operators::convolution::conv;
use crate::onnx::operators::matrix::{GEMM, gemm, transposed_if};
use crate::onnx::operators::normalization::Normalized;
use crate::onnx::operators::{Array, Node, Operator, Result, binary, multi, op, unary, window};

const ACTIVATION: &str = "activation=Relu|LeakyRelu|Sigmoid|HardSigmoid|Tanh|Clip";

pub const OPERATORS: &[Operator] = &[
    unary("com.microsoft.Gelu", exact_gelu),
    binary("com.microsoft.BiasGelu", |x, bias| exact_gelu(x + bias)),
    op("com.microsoft.FastGelu", |node| Ok(tanh_gelu(node.input(0)?.plus(node.optional(1))))),
    op("com.microsoft.QuickGelu", |node| Ok(swish(node.input(0)?, node.get_or("alpha", 1.702)))).with(&["alpha"]),
    op("com.microsoft.FusedMatMul", fused_matmul).with(&["alpha transA transB transBatchA transBatchB"]),
    op("com.microsoft.FusedGemm", fused_gemm).with(&[GEMM, ACTIVATION, "activation_alpha activation_beta"]),
    op("com.microsoft.FusedConv", fused_conv).with(&[window::ATTRIBUTES, ACTIVATION, "activation_params group"]),
    multi("com.microsoft.SkipLayerNormalization", |node| skip_norm(node, true)).with(&["epsilon"]),
    multi("com.microsoft.SkipSimplifiedLayerNormalization", |node| skip_norm(node, false)).with(&["epsilon"]),
    multi("com.microsoft.EmbedLayerNormalization", embed_layer_norm).with(&["epsilon mask_index_type"]),
];

fn fused_matmul(node: Node) -> Result<Array> {
    let operand = |position, batch_flag, flag| -> Result<Array> {
        let x = node.input(position)?;
        let x = if node.get_or(batch_flag, false) { x.at_least(3)?.move_axis(0, x.rank() - 2) } else { x };
        Ok(transposed_if(node, flag, x))
    };
    let (a, b) = (operand(0, "transBatchA", "transA")?, operand(1, "transBatchB", "transB")?);
    Ok(a.matmul(b)?.scaled(node.get_or("alpha", 1.0)))
}

fn activate<'e>(node: Node, x: Array<'e>, parameters: [Option<f64>; 2]) -> Array<'e> {
    let [first, second] = parameters;
    match node.get_or("activation", "") {
        "Relu" => x.no_less_than(0),
        "LeakyRelu" => leaky_relu(x, first.unwrap_or(0.01)),
        "Sigmoid" => sigmoid(x),
        "HardSigmoid" => hard_sigmoid(x, first.unwrap_or(0.2), second.unwrap_or(0.5)),
        "Tanh" => x.tanh(),
        "Clip" => x.clamp(first.unwrap_or(f32::MIN.into()), second.unwrap_or(f32::MAX.into())),
        _ => x,
    }
}

fn fused_gemm(node: Node) -> Result<Array> {
    Ok(activate(node, gemm(node)?, [node.get("activation_alpha"), node.get("activation_beta")]))
}

fn fused_conv(node: Node) -> Result<Array> {
    let parameters = node.get_or::<Vec<f64>>("activation_params", Vec::new());
    Ok(activate(node, conv(node)?.plus(node.optional(3)), [0, 1].map(|position| parameters.get(position).copied())))
}

fn skip_norm(node: Node, is_centered: bool) -> Result<Vec<Array>> {
    let [x, skip, scale] = node.inputs()?;
    let (shift, bias) = if is_centered { (node.optional(3), node.optional(4)) } else { (None, node.optional(3)) };
    let sum = (x.widened() + skip.widened()).plus(bias.map(Array::widened));
    let normalize = if is_centered { Normalized::centered } else { Normalized::uncentered };
    let normalized = normalize(sum, &[sum.axis(-1)?], node.get_or("epsilon", 1e-12));
    Ok(vec![normalized.affine(scale, shift).cast_like(x), normalized.mean, normalized.factor, sum.cast_like(x)])
}

fn embed_layer_norm(node: Node) -> Result<Vec<Array>> {
    node.ignore(&["mask_index_type"]);
    let (words, table) = (node.input(0)?.at_least(2)?, |position| node.input(position)?.at_least(2));
    let positions = table(3)?;
    let positions = node.optional(8).map_or_else(|| positions.slice(0, 0, words.size(1)), |ids| positions.take(0, ids));
    let segments = node.optional(1).map(|ids| table(4).map(|table| table.take(0, ids).widened())).transpose()?;
    let sum = (table(2)?.take(0, words).widened() + positions.widened()).plus(segments);
    let normalized = Normalized::centered(sum, &[2], node.get_or("epsilon", 1e-12));
    let mask = node.optional(7).unwrap_or(words.like(0)).broadcast(&words.shape());
    let lengths = mask.equals(1).cast(DType::I32).sum(&[1]).squeeze(&[1]);
    Ok(vec![normalized.affine(node.input(5)?, node.optional(6)), lengths, sum.cast_like(positions)])
}
