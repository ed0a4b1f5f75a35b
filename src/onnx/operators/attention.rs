//! Attention and its caches. It is built of the products, masks and softmax that exporters spell it with, so the
//! passes that know those know this.

use super::normalization::softmax;
use super::{Array, Node, Operator, Result, multi, op};
use crate::DType;
use crate::ir::Expr;
use crate::onnx::emit::replaced;

pub const ROTARY: &str = "interleaved num_heads rotary_embedding_dim";

pub const OPERATORS: &[Operator] = &[
    multi("Attention", attention).since(23).with(&[
        "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode=0|1|2|3 right_window_size scale",
        "softcap softmax_precision:type",
    ]),
    op("ai.onnx.preview.FlexAttention", flex_attention).with(&["prob_mod scale score_mod softmax_precision:type"]),
    op("RotaryEmbedding", rotary_embedding).with(&[ROTARY]),
    op("TensorScatter", tensor_scatter).with(&["axis mode=linear|circular"]),
];

/// `x` as `[batch, heads, sequence, depth]`, from that or from `[batch, sequence, heads * depth]`.
pub fn split_heads(x: Array, heads: i64) -> Result<Array> {
    match x.rank() {
        4 => Ok(x),
        3 if heads > 0 => Ok(x.split_axis(2, heads).move_axis(2, 1)),
        _ => Err(x.emitter.invalid(format!("{x} cannot be split into {heads} heads"))),
    }
}

pub fn merge_heads(x: Array) -> Array {
    x.move_axis(1, 2).merge_axes(2)
}

/// `new` after `past`, along the sequence.
pub fn appended<'e>(past: Option<Array<'e>>, new: Array<'e>) -> Result<Array<'e>> {
    past.map_or(Ok(new), |past| past.at_least(4)?.concat(2, &[new]))
}

/// Repeats each head of keys or values for the queries' heads that share it.
pub fn shared<'e>(x: Array<'e>, heads: &Expr) -> Array<'e> {
    let group = heads.floor_div(x.size(1));
    x.emitter.agree(heads, &(&group * x.size(1)), || format!("{heads} heads cannot share those of {x}"));
    x.reindex_axis(1, heads, |head| head.floor_div(group)).widened()
}

/// The products of queries and keys, times the node's `scale`.
pub fn scores<'e>(node: Node, queries: Array<'e>, keys: Array<'e>) -> Result<Array<'e>> {
    let products = queries.widened().matmul(shared(keys, &queries.size(1)).move_axis(2, 3))?;
    Ok(scaled(node, products, &queries.size(3)))
}

/// Products of vectors of `depth`, times the node's `scale` or else over the root of the depth.
pub fn scaled<'e>(node: Node, products: Array<'e>, depth: &Expr) -> Array<'e> {
    match node.get::<f64>("scale").filter(|&scale| scale != 0.0) {
        Some(scale) => products.scaled(scale),
        None => products * (1.0 / products.like(depth).sqrt()),
    }
}

/// Squashes scores into the node's `softcap`, if it has one.
pub fn capped<'e>(node: Node, scores: Array<'e>) -> Array<'e> {
    node.get::<f64>("softcap").filter(|&cap| cap > 0.0).map_or(scores, |cap| (scores / cap).tanh() * cap)
}

/// The mean of the values that `weights` gives for each query.
pub fn attend<'e>(weights: Array<'e>, values: Array<'e>) -> Result<Array<'e>> {
    Ok(weights.matmul(shared(values, &weights.size(1)).cast_like(weights))?.cast_like(values))
}

/// Which keys each query sees.
pub struct Visibility<'e> {
    /// The keys' positions and the queries', as i32 that broadcast against the scores.
    pub keys: Array<'e>,
    pub queries: Array<'e>,
    conditions: Vec<Array<'e>>,
}

impl<'e> Visibility<'e> {
    /// Every key is seen, so far. The first query is at `offset`, which may differ across the batch.
    pub fn new(scores: Array<'e>, offset: Array<'e>) -> Self {
        Self { keys: scores.positions(3), queries: scores.positions(2) + per_batch(offset), conditions: Vec::new() }
    }

    pub fn only(&mut self, condition: Array<'e>) {
        self.conditions.push(condition);
    }

    /// Hides the keys that are further behind their query than `behind`, or further ahead than `ahead`.
    pub fn within(&mut self, behind: Option<i64>, ahead: Option<i64>) {
        let reach = |distance: i64| distance.min(1 << 30);
        self.conditions.extend(behind.map(|behind| self.keys.greater_or_equal(self.queries - reach(behind))));
        self.conditions.extend(ahead.map(|ahead| self.keys.less_or_equal(self.queries + reach(ahead))));
    }

    /// The scores, with `penalty` added to those that are hidden.
    pub fn apply(&self, scores: Array<'e>, penalty: f64) -> Array<'e> {
        let seen = self.conditions.iter().copied().reduce(|all, condition| all & condition);
        scores.plus(seen.map(|seen| seen.select(scores.like(0), penalty).broadcast(&scores.shape())))
    }
}

/// One number for each sequence of the batch, or one for all, as i32 that broadcasts against the scores.
pub fn per_batch(numbers: Array) -> Array {
    numbers.cast(DType::I32).along(0, 4)
}

fn attention(node: Node) -> Result<Vec<Array>> {
    let [query, key, value] = node.inputs()?;
    let (heads, shared_heads) = (node.get_or("q_num_heads", 0), node.get_or("kv_num_heads", 0));
    let (past, lengths) = (node.optional(4), node.optional(6));
    let keys = appended(past, split_heads(key, shared_heads)?)?;
    let values = appended(node.optional(5), split_heads(value, shared_heads)?)?;
    let raw = scores(node, split_heads(query, heads)?, keys)?;
    let capped = capped(node, raw);

    let past_length = node.emitter.sizes(&[past.map_or(0.into(), |past| past.size(2))]);
    let mut visibility = Visibility::new(raw, lengths.map_or(past_length, |lengths| lengths - &raw.size(2)));
    let window = |name| node.get::<i64>(name).filter(|&size| size >= 0);
    let ahead = node.get_or("is_causal", false).then_some(0).or(window("right_window_size"));
    visibility.within(window("left_window_size"), ahead);
    lengths.into_iter().for_each(|lengths| visibility.only(visibility.keys.less(per_batch(lengths))));
    let mut biased = capped;
    match node.optional(3).map(|mask| mask.at_least(1)).transpose()? {
        Some(mask) if mask.dtype() == DType::Bool => visibility.only(lengthened(mask, raw, 0.0)),
        Some(mask) => biased = biased + lengthened(mask.cast_like(raw), raw, f64::NEG_INFINITY),
        None => {}
    }
    let biased = visibility.apply(biased, f64::NEG_INFINITY);

    node.ignore(&["softmax_precision"]);
    let mut weights = softmax(biased, &[3]);
    if biased.value != capped.value {
        // A query that sees no key gives zeros.
        weights = weights.replace(weights.is_nan(), 0);
    }
    let result = attend(weights, values)?.cast_like(query);
    let stage = [raw, capped, biased, weights][node.get_or("qk_matmul_output_mode", 0) as usize];
    Ok(vec![if query.rank() == 3 { merge_heads(result) } else { result }, keys, values, stage.cast_like(query)])
}

fn flex_attention<'e>(node: Node<'e>) -> Result<Array<'e>> {
    let [queries, keys, values] = node.inputs()?.map(|x| x.at_least(4));
    let scores = scores(node, queries?, keys?)?;
    let precision = node.get_or("softmax_precision", scores.dtype());
    let modified = |name, x: Array<'e>| -> Result<_> {
        let Some(body) = node.get(name) else { return Ok(x) };
        let result = node.emitter.tensors(&node.inline(body, vec![x.cast(precision).into()])?)?.pop();
        Ok(result.ok_or_else(|| node.invalid(format!("its {name} has no output")))?.cast_like(x).conform(&x.shape()))
    };
    attend(modified("prob_mod", softmax(modified("score_mod", scores)?, &[3]))?, values?)
}

/// A mask for every score. One that is too short for the keys goes on with `hidden`.
fn lengthened<'e>(mask: Array<'e>, scores: Array<'e>, hidden: f64) -> Array<'e> {
    let (length, keys) = (mask.size(mask.rank() - 1), scores.size(3));
    let is_short = (&length + 1).is_at_most(&keys);
    if is_short { mask.pad(&[(0.into(), keys - length)], Some(mask.like(hidden))) } else { mask }
        .broadcast(&scores.shape())
}

/// Rotates pairs of the first elements of each head by angles whose cosines and sines are `[batch, sequence, pairs]`.
pub fn rotate<'e>(x: Array<'e>, angles: [Array<'e>; 2], is_interleaved: bool) -> Result<Array<'e>> {
    let pairs = angles[0].at_least(3)?.size(2);
    let (width, depth): (Expr, _) = (&pairs * 2, x.size(3));
    let pair_of = |digit: &Expr| if is_interleaved { digit.floor_div(2) } else { digit.modulo(&pairs) };
    let side_of = |digit: &Expr| if is_interleaved { digit.modulo(2) } else { digit.floor_div(&pairs) };
    let head = x.slice(3, 0, &width);
    let [cosines, sines] = angles.map(|table| {
        let table = table.broadcast(&[x.size(0), x.size(2), pairs.clone()]);
        table.reindex_axis(2, &width, pair_of).unsqueeze(1).cast_like(x.widened())
    });
    let partners = head.reindex_axis(3, &width, |digit| {
        if is_interleaved { pair_of(digit) * 2 + (digit + 1).modulo(2) } else { (digit + &pairs).modulo(&width) }
    });
    let signs = (x.emitter.iota(&2.into(), sines.dtype()) * 2 - 1).reindex_axis(0, &width, side_of);
    let rotated = (head.widened() * cosines + partners.widened() * signs * sines).cast_like(x);
    rotated.concat(3, &[x.slice(3, &width, depth - &width)])
}

/// Applies the node's rotation to `x`, which has or has not been split into heads.
pub fn rotate_input<'e>(node: Node, x: Array<'e>, heads: i64, angles: [Array<'e>; 2]) -> Result<Array<'e>> {
    let split = split_heads(x, heads)?;
    let width = node.get::<i64>("rotary_embedding_dim").filter(|&width| width > 0).map_or(split.size(3), Expr::from);
    let angles = [angles[0].at_least(3)?, angles[1].at_least(3)?].map(|table| table.slice(2, 0, width.floor_div(2)));
    let rotated = rotate(split, angles, node.get_or("interleaved", false))?;
    Ok(if x.rank() == 3 { merge_heads(rotated) } else { rotated })
}

fn rotary_embedding(node: Node) -> Result<Array> {
    let [x, cosines, sines] = node.inputs()?;
    let angles = [cosines.at_least(2)?, sines.at_least(2)?];
    let angles = node.optional(3).map_or(angles, |positions| angles.map(|table| table.take(0, positions)));
    rotate_input(node, x, node.get_or("num_heads", 0), angles)
}

/// `cache` with `update` written along `axis` from `starts` on, which is one position for each sequence of the batch.
pub fn written<'e>(cache: Array<'e>, axis: usize, update: Array<'e>, starts: Array<'e>, wraps: bool) -> Array<'e> {
    let (room, length) = (cache.size(axis), update.size(axis));
    if length == 0 {
        return cache;
    }
    let update = update.conform(&replaced(&cache.shape(), axis, [length.clone()]));
    let starts = starts.flatten().broadcast(&[cache.size(0)]);
    cache.emitter.generate(&cache.shape(), &[cache, update, starts], |index, tensors| {
        let start = tensors[2].at(&index[..1]);
        let mut offset = index[axis].cast_like(start) - start;
        if wraps {
            offset = offset - offset.floor_div(&room) * &room;
        } else {
            (start.greater_or_equal(0) & start.less_or_equal(&(&room - &length))).assert("the cache is too short");
        }
        let position = offset.clamp(0, &(&length - 1));
        position.equals(offset).select(tensors[1].at(&replaced(index, axis, [position])), tensors[0].at(index))
    })
}

fn tensor_scatter(node: Node) -> Result<Array> {
    let [cache, update] = node.inputs()?;
    let starts = node.optional(2).unwrap_or(node.emitter.number(DType::I32, 0.0));
    Ok(written(
        cache,
        cache.axis(node.get_or("axis", -2))?,
        update,
        starts,
        node.get_or("mode", "linear") == "circular",
    ))
}
