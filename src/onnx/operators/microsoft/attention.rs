//! ONNX Runtime's own forms of attention.

use crate::DType;
use crate::ir::Expr;
use crate::onnx::emit::Combiner;
use crate::onnx::operators::attention::{
    ROTARY, Visibility, appended, attend, capped, merge_heads, per_batch, rotate, rotate_input, scores, split_heads,
    written,
};
use crate::onnx::operators::normalization::{Normalized, softmax};
use crate::onnx::operators::quantization::integer_matmul;
use crate::onnx::operators::{Array, Node, Operator, Result, multi, op};

const MASKED: &str = "mask_filter_value num_heads scale unidirectional";
const PLAIN: &str = "do_rotary=0 past_present_share_buffer=0";

pub const OPERATORS: &[Operator] = &[
    multi("com.microsoft.Attention", attention).with(&[MASKED, PLAIN, "qkv_hidden_sizes"]),
    multi("com.microsoft.QAttention", quantized_attention).with(&[MASKED, PLAIN]),
    multi("com.microsoft.MultiHeadAttention", multi_head_attention).with(&[MASKED]),
    multi("com.microsoft.GroupQueryAttention", group_query_attention).with(&[
        "causal do_rotary kv_num_heads local_window_size num_heads qk_norm_epsilon qk_output=0 rotary_interleaved scale",
        "sliding_window_cache=0 smooth_softmax softcap",
    ]),
    op("com.microsoft.RotaryEmbedding", rotary_embedding).with(&[ROTARY, "is_packed_batching=0 scale"]),
];

/// Cuts the last axis into queries, keys and values of these widths.
fn unpack<'e>(x: Array<'e>, widths: [Expr; 3]) -> Result<[Array<'e>; 3]> {
    let axis = x.axis(-1)?;
    x.emitter.agree(&x.size(axis), &widths.iter().cloned().sum(), || format!("{x} cannot be cut into {widths:?}"));
    Ok([0, 1, 2].map(|part| x.slice(axis, widths[..part].iter().cloned().sum::<Expr>(), &widths[part])))
}

/// Attention over heads, with a `mask` in any of its forms and a `bias`. The keys and values include the past ones.
fn masked_attention<'e>(
    node: Node<'e>,
    [queries, keys, values]: [Array<'e>; 3],
    mask: Option<Array<'e>>,
    bias: Option<Array<'e>>,
) -> Result<Array<'e>> {
    let scores = scores(node, queries, keys)?;
    let (batch, past) = (scores.size(0), node.emitter.sizes(&[scores.size(3) - scores.size(2)]));
    let (mut causal, mut padding) = (Visibility::new(scores, past), Visibility::new(scores, past));
    causal.within(None, node.get_or("unidirectional", false).then_some(0));
    match mask.map(|mask| (mask, mask.rank())) {
        // Where each sequence ends and then, perhaps, where each starts.
        Some((bounds, 1)) => {
            if bounds.size(0) == &batch * 2 {
                padding.only(padding.keys.greater_or_equal(per_batch(bounds.slice(0, &batch, &batch))));
            } else if bounds.size(0) != &batch * 3 + 2 {
                bounds.conform(std::slice::from_ref(&batch));
            }
            padding.only(padding.keys.less(per_batch(bounds.slice(0, 0, batch))));
        }
        Some((mask, 2)) => padding.only(mask.greater(0).unsqueeze(1).unsqueeze(1)),
        Some((mask, 3)) => padding.only(mask.greater(0).unsqueeze(1)),
        Some((mask, _)) => return Err(node.unsupported(format!("a mask like {mask} is not supported"))),
        None => {}
    }
    let biased = scores.plus(bias.map(|bias| bias.cast_like(scores).broadcast(&scores.shape())));
    let masked = padding.apply(biased, node.get_or("mask_filter_value", -10000.0));
    Ok(merge_heads(attend(softmax(causal.apply(masked, f32::MIN.into()), &[3]), values)?))
}

fn attention(node: Node) -> Result<Vec<Array>> {
    let projected = node.input(0)?.matmul(node.input(1)?)?.plus(node.optional(2));
    self_attention(node, projected, [3, 4, 5].map(|position| node.optional(position)))
}

fn quantized_attention(node: Node) -> Result<Vec<Array>> {
    let [x, weights, bias, scale, weight_scale] = node.inputs()?;
    let product = integer_matmul([x, weights], [node.optional(6), node.optional(7)])?;
    let projected = (product.real() * (scale.real() * weight_scale.real())).cast_like(bias) + bias;
    self_attention(node, projected, [node.optional(5), node.optional(8), None])
}

/// Attention of queries, keys and values that lie side by side in `projected`.
fn self_attention<'e>(
    node: Node<'e>,
    projected: Array<'e>,
    [mask, past, bias]: [Option<Array<'e>>; 3],
) -> Result<Vec<Array<'e>>> {
    node.ignore(&["do_rotary", "past_present_share_buffer"]);
    let heads = node.need("num_heads")?;
    let widths = match node.get_or::<Vec<i64>>("qkv_hidden_sizes", Vec::new())[..] {
        [query, key, value] => [query, key, value].map(Expr::from),
        _ => std::array::from_fn(|_| projected.size(2).floor_div(3)),
    };
    let [query, key, value] = unpack(projected, widths)?;
    let past = past.map(|past| past.at_least(5)).transpose()?;
    let keys = appended(past.map(|past| past.pick(0, 0)), split_heads(key, heads)?)?;
    let values = appended(past.map(|past| past.pick(0, 1)), split_heads(value, heads)?)?;
    let mut outputs = vec![masked_attention(node, [split_heads(query, heads)?, keys, values], mask, bias)?];
    if node.wants(1) {
        outputs.push(keys.unsqueeze(0).concat(0, &[values.unsqueeze(0)])?);
    }
    Ok(outputs)
}

fn multi_head_attention<'e>(node: Node<'e>) -> Result<Vec<Array<'e>>> {
    let (query, heads) = (node.input(0)?, node.need::<i64>("num_heads")?);
    let part = |packed: Array<'e>, position: i64| packed.pick(3, position).merge_axes(2);
    let mut parts = match (node.optional(1), node.optional(2)) {
        (Some(key), Some(value)) => [query, key, value],
        (Some(pairs), None) if pairs.rank() == 5 => [query, part(pairs, 0), part(pairs, 1)],
        (None, None) if query.rank() == 5 => [0, 1, 2].map(|position| part(query, position)),
        _ => return Err(node.invalid("it has no keys or no values")),
    };
    if let Some(bias) = node.optional(3) {
        let widths = parts.map(|part| if part.rank() == 4 { part.size(3) * heads } else { part.size(2) });
        // Keys and values that come in heads are a cache, and have had their bias.
        for (part, bias) in parts.iter_mut().zip(unpack(bias, widths)?).filter(|(part, _)| part.rank() == 3) {
            *part = *part + bias;
        }
    }
    let keys = appended(node.optional(6), split_heads(parts[1], heads)?)?;
    let values = appended(node.optional(7), split_heads(parts[2], heads)?)?;
    let inputs = [split_heads(parts[0], heads)?, keys, values];
    Ok(vec![masked_attention(node, inputs, node.optional(4), node.optional(5))?, keys, values])
}

/// The positions of `count` tokens in each sequence, from `ids` that list them or only say where they start.
fn token_positions<'e>(ids: Array<'e>, count: &Expr) -> Array<'e> {
    if ids.rank() == 2 && ids.size(1) != 1 { ids } else { ids.along(0, 2) + ids.emitter.iota(count, ids.dtype()) }
}

fn group_query_attention(node: Node) -> Result<Vec<Array>> {
    node.ignore(&["qk_output", "sliding_window_cache"]);
    let (query, heads, shared_heads) =
        (node.input(0)?, node.need::<i64>("num_heads")?, node.need::<i64>("kv_num_heads")?);
    let [query, key, value] = match node.optional(1) {
        Some(key) => [query, key, node.input(2)?],
        None => {
            let depth = query.size(2).floor_div(Expr::from(shared_heads) * 2 + heads);
            unpack(query, [heads, shared_heads, shared_heads].map(|count| &depth * count))?
        }
    };
    let (mut queries, mut keys) = (split_heads(query, heads)?, split_heads(key, shared_heads)?);
    let epsilon = node.get_or("qk_norm_epsilon", 1e-6);
    for (x, position) in [(&mut queries, 14), (&mut keys, 15)] {
        *x = node.optional(position).map_or(*x, |scale| Normalized::uncentered(*x, &[3], epsilon).affine(scale, None));
    }

    // A first prompt may be padded on the right, and so be longer than its sequence.
    let lengths = node.input(5)?.flatten().cast(DType::I32) + 1;
    let starts = (lengths - &queries.size(2)).max(0);
    let (is_interleaved, ids, tables) =
        (node.get_or("rotary_interleaved", false), node.optional(9), [7, 8].map(|at| node.optional(at)));
    if let (true, [Some(cosines), Some(sines)]) = (node.get_or("do_rotary", false), tables) {
        let positions = token_positions(ids.unwrap_or(starts), &queries.size(2));
        let angles = [cosines.at_least(2)?, sines.at_least(2)?].map(|table| table.take(0, positions));
        (queries, keys) = (rotate(queries, angles, is_interleaved)?, rotate(keys, angles, is_interleaved)?);
    }
    let total = node.input(6)?.single_size()?;
    let extend = |position, new| -> Result<Array> {
        let past = node.optional(position).unwrap_or(Array::slice(new, 2, 0, 0)).at_least(4)?;
        let growth = (&total - past.size(2)).greater(0);
        Ok(written(past.pad(&[(0.into(), growth), Default::default()], None), 2, new, starts, false))
    };
    let (keys, values) = (extend(3, keys)?, extend(4, split_heads(value, shared_heads)?)?);

    let scores = capped(node, scores(node, queries, keys)?);
    let mut visibility = Visibility::new(scores, starts);
    let behind = node.get::<i64>("local_window_size").filter(|&size| size > 0).map(|size| size - 1);
    visibility.within(behind, node.get_or("causal", true).then_some(0));
    visibility.only(visibility.keys.less(per_batch(lengths)));
    let bias = node.optional(10).map(|bias| bias.at_least(4)).transpose()?;
    let bias = bias.map(|bias| bias.cast_like(scores).pad(&[(0.into(), scores.size(3) - bias.size(3))], None));
    let masked = visibility.apply(scores.plus(bias), f32::MIN.into());
    let smoothing = node.get_or("smooth_softmax", false).then(|| masked.like(0));
    let weights = match node.optional(11).map(|sinks| sinks.cast_like(masked).along(1, 4)).or(smoothing) {
        Some(sinks) => softmax_with_sinks(masked, sinks),
        None => softmax(masked, &[3]),
    };
    Ok(vec![merge_heads(attend(weights, values)?), keys, values])
}

/// A sink is one more score, whose weight goes to no value.
fn softmax_with_sinks<'e>(scores: Array<'e>, sinks: Array<'e>) -> Array<'e> {
    let largest = scores.reduce(Combiner::MaxNumber, &[3]).no_less_than(sinks);
    let powers = (scores - largest).exp();
    powers / (powers.sum(&[3]) + (sinks - largest).exp())
}

fn rotary_embedding(node: Node) -> Result<Array> {
    node.ignore(&["is_packed_batching"]);
    if node.get_or("scale", 1.0) != 1.0 {
        return Err(node.unsupported("only a scale of 1 is supported"));
    }
    let [x, ids, cosines, sines] = node.inputs()?;
    let positions = token_positions(ids, &x.size(x.at_least(3)?.rank() - 2));
    let angles = [cosines.at_least(2)?, sines.at_least(2)?].map(|table| table.take(0, positions));
    let heads = match node.get_or("num_heads", 0) {
        0 if x.rank() == 3 => x.fixed_size(2)? / (2 * cosines.fixed_size(1)?).max(1),
        heads => heads,
    };
    rotate_input(node, x, heads, angles)
}
