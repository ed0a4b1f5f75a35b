//! Random operators.
//!
//! An element is a function of its position and of a key, by Threefry-2x32 (Salmon et al., "Parallel random numbers: as
//! easy as 1, 2, 3"), which needs only 32-bit additions, shifts and xors. So it fuses like any other arithmetic, and
//! does not depend on the schedule. The session makes a new key each time that a node runs.

use std::f64::consts::TAU;

use super::{Array, Node, Operator, Result, multi, op};
use crate::DType;
use crate::ir::{Expr, OpKind, ScalarOp, ScalarType, Type};
use crate::onnx::emit::Combiner;
use crate::options::RANDOM_KEY;

const NORMAL: &str = "dtype:type seed mean scale";
const UNIFORM: &str = "dtype:type seed low high";

pub const OPERATORS: &[Operator] = &[
    op("RandomNormal", |node| normal(node, stated(node)?)).with(&[NORMAL, "shape"]),
    op("RandomNormalLike", |node| normal(node, like(node)?)).with(&[NORMAL]),
    op("RandomUniform", |node| uniform(node, stated(node)?)).with(&[UNIFORM, "shape"]),
    op("RandomUniformLike", |node| uniform(node, like(node)?)).with(&[UNIFORM]),
    op("Bernoulli", bernoulli).with(&["dtype:type seed"]),
    op("Multinomial", multinomial).with(&["dtype:type seed sample_size"]),
    multi("Dropout", dropout).with(&["ratio seed"]).since(7),
];

fn stated(node: Node) -> Result<(Vec<Expr>, DType)> {
    Ok((node.need::<Vec<i64>>("shape")?.into_iter().map(Expr::from).collect(), node.get_or("dtype", DType::F32)))
}

fn like(node: Node) -> Result<(Vec<Expr>, DType)> {
    node.input(0).map(|x| (x.shape(), node.get_or("dtype", x.dtype())))
}

/// By Box and Muller's transform.
fn normal(node: Node, (shape, dtype): (Vec<Expr>, DType)) -> Result<Array> {
    let standard = draw(node, &shape, |[u, v]| ((1.0 - u).log() * -2.0).sqrt() * ((v - 0.5) * TAU).map(ScalarOp::Cos));
    Ok((standard.scaled(node.get_or("scale", 1.0)) + node.get_or("mean", 0.0)).cast(dtype))
}

fn uniform(node: Node, (shape, dtype): (Vec<Expr>, DType)) -> Result<Array> {
    let (low, high) = (node.get_or("low", 0.0), node.get_or("high", 1.0));
    Ok((draw(node, &shape, |[u, _]| u).scaled(high - low) + low).cast(dtype))
}

fn bernoulli(node: Node) -> Result<Array> {
    let (chance, (shape, dtype)) = (node.input(0)?.real(), like(node)?);
    Ok(draw(node, &shape, |[u, _]| u).cast_like(chance).less(chance).cast(dtype))
}

/// With Gumbel noise added to each, the greatest logit is a sample of their softmax.
fn multinomial(node: Node) -> Result<Array> {
    let logits = node.input(0)?.real();
    node.ensure(logits.rank() == 2, "its input must be a matrix")?;
    let shape = [logits.size(0), node.get_or("sample_size", 1).into(), logits.size(1)];
    let noise = draw(node, &shape, |[u, _]| -(-u.max(f64::from(f32::EPSILON) / 4.0).log()).log());
    let scores = logits.unsqueeze(1) + noise.cast_like(logits);
    let [_, class] = scores.extreme(Combiner::Max, &[2], scores.positions(2));
    Ok(class.squeeze(&[2]).cast(node.get_or("dtype", DType::I32)))
}

fn dropout(node: Node) -> Result<Vec<Array>> {
    node.ignore(&["ratio", "seed"]);
    let (emitter, x) = (node.emitter, node.input(0)?);
    let ratio = node.optional(1).map_or(emitter.number(DType::F32, 0.5), |ratio| ratio.single().cast(DType::F32));
    let is_training = node.optional(2).map(Array::single).filter(|flag| flag.known_number() != Some(0.0));
    let Some(is_training) = is_training.filter(|_| ratio.known_number() != Some(0.0)) else {
        let kept = emitter.number(if node.opset() < 10 { x.dtype() } else { DType::Bool }, 1.0);
        return Ok(vec![x, kept.broadcast(&x.shape())]);
    };
    let (ratio, wide) = (is_training.select(ratio, 0), x.widened());
    let kept = draw(node, &x.shape(), |[u, _]| u).greater_or_equal(ratio);
    Ok(vec![kept.select(wide / (1.0 - ratio).cast_like(wide), 0).cast_like(x), kept])
}

/// A tensor whose element is what `sample` makes of two independent f32 numbers that are uniform in [0, 1).
fn draw<'e>(node: Node<'e>, shape: &[Expr], sample: impl FnOnce([Array<'e>; 2]) -> Array<'e>) -> Array<'e> {
    let emitter = node.emitter;
    let seed = node.get::<f64>("seed").or(node.get::<i64>("seed").map(|seed| seed as f64));
    let key = emitter.number(DType::U64, 0.0).with_value(emitter.build(|builder| {
        let seed = builder.scalar_bits(ScalarType::I64, seed.map_or(0, |seed| !seed.to_bits()));
        builder.push_value(OpKind::CallImport(RANDOM_KEY.into()), &[seed], Type::tensor([], ScalarType::I64))
    }));
    emitter.generate(shape, &[key], |index, tensors| {
        let (key, zero) = (tensors[0].at(&[]), emitter.index(&0.into()));
        let position = index.iter().zip(shape).fold(zero, |position, (&digit, size)| position * size + digit);
        let [key, counter] = [[key, key >> 32], [position, zero]].map(|words| words.map(|word| word.cast(DType::U32)));
        sample(threefry(key, counter).map(|word| (word >> 8).cast(DType::F32) * 2f64.powi(-24)))
    })
}

/// The standard 20 rounds.
fn threefry<'e>(key: [Array<'e>; 2], counter: [Array<'e>; 2]) -> [Array<'e>; 2] {
    const ROTATIONS: [[i64; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let keys = [key[0], key[1], key[0] ^ key[1] ^ 0x1bd1_1bda];
    let [mut x, mut y] = [counter[0] + key[0], counter[1] + key[1]];
    for group in 1..=5 {
        for bits in ROTATIONS[(group - 1) % 2] {
            x = x + y;
            y = ((y << bits) | (y >> (32 - bits))) ^ x;
        }
        (x, y) = (x + keys[group % 3], y + keys[(group + 1) % 3] + group as i64);
    }
    [x, y]
}
