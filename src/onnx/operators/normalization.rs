//! Softmax and the norms. Each is reductions and elementwise ops on its input's own shape, which fuse into one kernel.

use super::{Array, Node, Operator, Result, multi, op};
use crate::DType;
use crate::ir::{ScalarOp, View};
use crate::onnx::emit::{Combiner, replaced};

const LAYER: &[&str] = &["axis epsilon stash_type:type"];

pub const OPERATORS: &[Operator] = &[
    op("Softmax", |node| along_softmax_axes(node, softmax)).with(&["axis"]),
    op("LogSoftmax", |node| along_softmax_axes(node, log_softmax)).with(&["axis"]),
    multi("LayerNormalization", layer_norm).with(LAYER),
    multi("RMSNormalization", rms_norm).with(LAYER),
    multi("SimplifiedLayerNormalization", rms_norm).with(LAYER),
    op("InstanceNormalization", instance_norm).with(&["epsilon"]),
    op("GroupNormalization", group_norm).with(&["epsilon num_groups stash_type:type"]),
    multi("BatchNormalization", batch_norm).with(&["epsilon momentum spatial training_mode"]).since(7),
    op("MeanVarianceNormalization", mean_variance_norm).with(&["axes epsilon"]),
    op("LpNormalization", lp_norm).with(&["axis p=1|2"]),
    op("LRN", local_response_norm).with(&["alpha beta bias size"]),
];

/// Before opset 13 an axis stood for itself and all those after it.
pub fn softmax_axes(node: Node, x: Array) -> Result<Vec<usize>> {
    let axis = x.axis(node.get_or("axis", if node.opset() < 13 { 1 } else { -1 }))?;
    Ok((axis..if node.opset() < 13 { x.rank() } else { axis + 1 }).collect())
}

fn along_softmax_axes<'e>(node: Node<'e>, formula: fn(Array<'e>, &[usize]) -> Array<'e>) -> Result<Array<'e>> {
    let x = node.input(0)?;
    Ok(formula(x.widened(), &softmax_axes(node, x)?).cast_like(x))
}

pub fn softmax<'e>(x: Array<'e>, axes: &[usize]) -> Array<'e> {
    let powers = (x - x.reduce(Combiner::MaxNumber, axes)).exp();
    powers / powers.sum(axes)
}

pub fn log_softmax<'e>(x: Array<'e>, axes: &[usize]) -> Array<'e> {
    let shifted = x - x.reduce(Combiner::MaxNumber, axes);
    // The largest term is 1. It is kept out of the sum, where it would round away the others.
    let is_largest = shifted.equals(0);
    let others = shifted.exp().replace(is_largest, 0).sum(axes) + (is_largest.cast_like(x).sum(axes) - 1);
    shifted - others.map(ScalarOp::Log1p)
}

/// A tensor that is scaled to a mean square of 1, with what was taken from it and what it was multiplied by.
pub struct Normalized<'e> {
    pub values: Array<'e>,
    pub mean: Array<'e>,
    pub factor: Array<'e>,
}

impl<'e> Normalized<'e> {
    /// Scales `x` along `axes`, in at least f32.
    pub fn uncentered(x: Array<'e>, axes: &[usize], epsilon: f64) -> Self {
        let x = x.widened();
        let factor = ((x * x).mean(axes) + epsilon).map(ScalarOp::Rsqrt);
        Self { values: x * factor, mean: factor.like(0).broadcast(&factor.shape()), factor }
    }

    /// The same, after taking away the mean.
    pub fn centered(x: Array<'e>, axes: &[usize], epsilon: f64) -> Self {
        let x = x.widened();
        let mean = x.mean(axes);
        Self { mean, ..Self::uncentered(x - mean, axes, epsilon) }
    }

    /// The values times `scale` plus `bias`, in the type of `scale`.
    pub fn affine(&self, scale: Array<'e>, bias: Option<Array<'e>>) -> Array<'e> {
        let fit = |parameter: Array<'e>| parameter.cast_like(self.values).broadcast(&self.values.shape());
        (self.values * fit(scale)).plus(bias.map(fit)).cast_like(scale)
    }
}

fn epsilon(node: Node) -> f64 {
    node.get_or("epsilon", 1e-5)
}

fn trailing_axes(node: Node, x: Array) -> Result<Vec<usize>> {
    Ok((x.axis(node.get_or("axis", -1))?..x.rank()).collect())
}

fn layer_norm(node: Node) -> Result<Vec<Array>> {
    let ([x, scale], stash) = (node.inputs()?, node.get_or("stash_type", DType::F32));
    let normalized = Normalized::centered(x, &trailing_axes(node, x)?, epsilon(node));
    Ok(vec![normalized.affine(scale, node.optional(2)), normalized.mean.cast(stash), normalized.factor.cast(stash)])
}

fn rms_norm(node: Node) -> Result<Vec<Array>> {
    let ([x, scale], stash) = (node.inputs()?, node.get_or("stash_type", DType::F32));
    let normalized = Normalized::uncentered(x, &trailing_axes(node, x)?, epsilon(node));
    Ok(vec![normalized.affine(scale, None), normalized.factor.cast(stash)])
}

fn instance_norm(node: Node) -> Result<Array> {
    let [x, scale, bias] = node.inputs()?;
    let axes: Vec<_> = (2..x.at_least(2)?.rank()).collect();
    Ok(Normalized::centered(x, &axes, epsilon(node)).affine(scale.along(1, x.rank()), Some(bias.along(1, x.rank()))))
}

fn group_norm(node: Node) -> Result<Array> {
    node.ignore(&["stash_type"]);
    let ([x, scale, bias], groups) = (node.inputs()?, node.need::<i64>("num_groups")?);
    let grouped = x.at_least(2)?.split_axis(1, groups);
    // The scale and the bias are for each channel or, before opset 21, for each group.
    let [scale, bias] = [scale, bias].map(|parameter| parameter.along(1, x.rank()).split_axis(1, groups));
    let axes: Vec<_> = (2..grouped.rank()).collect();
    Ok(Normalized::centered(grouped, &axes, epsilon(node)).affine(scale, Some(bias)).reshape(x.shape()))
}

fn batch_norm<'e>(node: Node<'e>) -> Result<Vec<Array<'e>>> {
    node.ignore(&["spatial"]);
    let [input, parameters @ ..] = node.inputs::<5>()?;
    let (x, momentum) = (input.widened(), node.get_or("momentum", 0.9));
    let channel = x.at_least(1)?.rank().min(2) - 1;
    // With `spatial` off, the parameters may differ within a channel too.
    let spread =
        |parameter: Array<'e>| if parameter.rank() > 1 { parameter } else { parameter.along(channel, x.rank()) };
    let [scale, bias, mean, variance] = parameters.map(|parameter| spread(parameter).cast_like(x));
    let normalize =
        |mean, variance: Array<'e>| ((x - mean) * (scale / (variance + epsilon(node)).sqrt()) + bias).cast_like(input);
    if !node.get_or("training_mode", false) {
        return Ok(vec![normalize(mean, variance)]);
    }
    let axes: Vec<_> = (0..x.rank()).filter(|&axis| axis != channel).collect();
    let batch_mean = x.mean(&axes);
    let batch_variance = ((x - batch_mean) * (x - batch_mean)).mean(&axes);
    let running = [(mean, batch_mean), (variance, batch_variance)]
        .map(|(old, new)| (old * momentum + new * (1.0 - momentum)).flatten().cast_like(parameters[2]));
    Ok(vec![normalize(batch_mean, batch_variance), running[0], running[1]])
}

fn mean_variance_norm(node: Node) -> Result<Array> {
    let x = node.input(0)?;
    let axes = node.emitter.axes(&node.get_or("axes", vec![0, 2, 3]), x.rank())?;
    let centered = x.widened() - x.widened().mean(&axes);
    Ok((centered / ((centered * centered).mean(&axes).sqrt() + node.get_or("epsilon", 1e-9))).cast_like(x))
}

fn lp_norm(node: Node) -> Result<Array> {
    let input = node.input(0)?;
    let (x, axes) = (input.widened(), [input.axis(node.get_or("axis", -1))?]);
    let norm = x.norm(node.get_or("p", 2), &axes);
    Ok((x / norm.replace(norm.equals(0), 1)).cast_like(input))
}

fn local_response_norm(node: Node) -> Result<Array> {
    let (input, size) = (node.input(0)?.at_least(2)?, node.need::<i64>("size")?);
    node.ensure(size > 0, "its size must be positive")?;
    let (x, rank) = (input.widened(), input.rank());
    let window = View::new([x.shape(), vec![size.into()]].concat(), |index| {
        replaced(&index[..rank], 1, [&index[1] + &index[rank] - (size - 1) / 2])
    });
    let neighbours = x.view(window.padded(&x.shape()));
    let energy = (neighbours * neighbours).sum(&[rank]).squeeze(&[rank]);
    let base = energy * (node.get_or("alpha", 1e-4) / size as f64) + node.get_or("bias", 1.0);
    Ok((x / base.zip(ScalarOp::PowF, node.get_or("beta", 0.75))).cast_like(input))
}
