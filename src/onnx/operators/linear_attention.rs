//! Attention whose memory of the past is one matrix for each head, which each token updates.

use super::attention::{scaled, shared, split_heads};
use super::{Array, Node, Operator, Result, multi};
use crate::ir::Expr;

pub const OPERATORS: &[Operator] = &[multi("LinearAttention", linear_attention)
    .with(&["chunk_size kv_num_heads q_num_heads scale update_rule=linear|gated|delta|gated_delta v_num_heads"])];

fn linear_attention<'e>(node: Node<'e>) -> Result<Vec<Array<'e>>> {
    node.ignore(&["chunk_size"]);
    let [query, key, value] = node.inputs()?;
    let (query_heads, key_heads) = (node.need::<i64>("q_num_heads")?, node.need::<i64>("kv_num_heads")?);
    let heads = node.get::<i64>("v_num_heads").filter(|&heads| heads > 0).unwrap_or(key_heads);
    let output_heads = Expr::from(query_heads.max(heads));
    let values = split_heads(value, heads)?.real();
    let (batch, length) = (values.size(0), values.size(2));
    // From here on each input is `[batch, heads, tokens, depth]`.
    let fit = |x: Array<'e>| x.real().broadcast(&[batch.clone(), x.size(1), length.clone(), x.size(3)]);
    let queries = fit(shared(split_heads(query, query_heads)?, &output_heads));
    let keys = fit(shared(split_heads(key, key_heads)?, &heads.into()));
    let rule = node.get_or("update_rule", "gated_delta");
    let decays = rule.contains("gated").then(|| split_heads(node.input(4)?, heads)).transpose()?.map(fit);
    let rates = rule.contains("delta").then(|| node.input(5)?.at_least(3)).transpose()?;
    let rates = rates.map(|rates| fit(rates.unsqueeze(3).move_axis(2, 1)));

    let (past, shape) = (node.optional(3), [batch.clone(), heads.into(), keys.size(3), values.size(3)]);
    let first = past.map_or(values.like(0).broadcast(&shape), |past| past.conform(&shape).real());
    let stacks = 1 + usize::from(node.wants(2));
    let results = node.emitter.scan(&length, &[first], stacks, |token, state| {
        let row = |x: Array<'e>| x.reindex_axis(2, 1, |_| token.clone());
        let column = |x: Array<'e>| row(x).move_axis(3, 2);
        let decayed = decays.map_or(state[0], |decays| state[0] * column(decays).exp());
        let update = rates.map_or(row(values), |rates| row(rates) * (row(values) - (decayed * column(keys)).sum(&[2])));
        let next = decayed + column(keys) * update;
        let output = (shared(next, &output_heads) * column(queries)).sum(&[2]).squeeze(&[2]);
        Ok([next, output, next][..=stacks].to_vec())
    })?;

    let output = scaled(node, results[1].move_axis(0, 1).merge_axes(2), &keys.size(3));
    let states = [results[0]].into_iter().chain(results.get(2).map(|states| states.move_axis(0, 1)));
    Ok([output.cast_like(query)]
        .into_iter()
        .chain(states.map(|state| state.cast_like(past.unwrap_or(query))))
        .collect())
}
