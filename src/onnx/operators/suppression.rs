//! NonMaxSuppression. Each class of each batch is a *row* of boxes, sorted by score, and all rows go in step.
//!
//! Whether a box is kept depends on all that come before it, so the host goes through the rows a block at a time, until
//! each has its fill. The overlaps of a block are tested in parallel, which leaves only operations on bits in sequence.

use super::selection::indices_at;
use super::{Array, Node, Result};
use crate::DType;
use crate::onnx::emit::{Combiner, Item};

/// The words of a mask with a bit for each box of a block.
const WORDS: i64 = 4;
const BLOCK: i64 = 32 * WORDS;

pub fn non_max_suppression(node: Node) -> Result<Array> {
    let (boxes, scores) = (node.input(0)?, node.input(1)?);
    let [batches, classes, count] = [0, 1, 2].map(|axis| scores.size(axis));
    let (shape, rows) = ([batches.clone(), classes.clone(), count.clone()], &batches * &classes);
    let scores = scores.conform(&shape).widened().reshape([rows.clone(), count.clone()]);
    let boxes =
        corners(boxes.conform(&[batches, count.clone(), 4.into()]).widened(), node.get_or("center_point_box", false))?;
    let boxes = boxes.reindex([rows, count.clone(), 4.into()], |at| {
        vec![at[0].floor_div(classes.greater(1)), at[1].clone(), at[2].clone()]
    });
    let [most, most_overlap, least_score] = [2, 3, 4]
        .map(|position| node.optional(position).filter(|scalar| scalar.element_count() != 0).map(Array::single));
    let most = most.map_or(node.emitter.number(DType::I64, 0.0), |most| most.cast(DType::I64));
    let most_overlap = most_overlap.map_or(boxes.like(0), |overlap| overlap.cast_like(boxes));

    let columns = match least_score {
        Some(least) => scores.greater(least.cast_like(scores)).true_columns(),
        None => scores.positions(1).broadcast(&scores.shape()),
    };
    let keys = !scores.take_along(1, columns.max(0)).sort_keys();
    let columns =
        columns.take_along(1, keys.replace(columns.less(0), keys.with_bits(keys.identity(Combiner::Min))).sort_order());
    let sorted =
        boxes.take_along(1, columns.max(0).unsqueeze(2).broadcast(&[columns.shape(), vec![4.into()]].concat()));
    let is_kept = keep(sorted, columns.greater_or_equal(0), most, most_overlap)?;

    let is_chosen = is_kept & is_kept.cast(DType::I32).scan(Combiner::Sum, 1).cast(DType::I64).less_or_equal(most);
    let chosen = (columns + columns.positions(0) * &count).flatten().take(0, is_chosen.true_positions());
    Ok(indices_at(chosen, &shape).transpose(&[1, 0]))
}

/// The boxes with their least two coordinates first, and then their greatest.
fn corners(boxes: Array, are_centred: bool) -> Result<Array> {
    let [a, b] = [0, 2].map(|start| boxes.slice(2, start, 2));
    if are_centred { (a - b * 0.5).concat(2, &[a + b * 0.5]) } else { a.min(b).concat(2, &[a.max(b)]) }
}

/// For each row, whether each of `boxes` overlaps each of `others` by more than `most` of their union.
fn overlap<'e>(boxes: Array<'e>, others: Array<'e>, most: Array<'e>) -> Array<'e> {
    let [a, b] =
        [(boxes, 2), (others, 1)].map(|(boxes, axis)| [0, 1, 2, 3].map(|at| boxes.pick(2, at).unsqueeze(axis)));
    let [height, width] = [0, 1].map(|at| a[at + 2].no_more_than(b[at + 2]) - a[at].no_less_than(b[at]));
    let [area, other_area] = [a, b].map(|corners| (corners[3] - corners[1]) * (corners[2] - corners[0]));
    let shared = width * height;
    height.greater(0) & width.greater(0) & (shared / (area + other_area - shared)).greater(most)
}

/// Which of the sorted `boxes` no kept one before them overlaps, as far as it takes to keep `most` in each row.
fn keep<'e>(boxes: Array<'e>, is_candidate: Array<'e>, most: Array<'e>, most_overlap: Array<'e>) -> Result<Array<'e>> {
    let (emitter, rows, count) = (boxes.emitter, boxes.size(0), boxes.size(1));
    let first = [emitter.number(DType::Bool, 1.0), is_candidate.with_bits(0).broadcast(&is_candidate.shape())];
    let last = emitter.repeat(Some(&count.ceil_div(BLOCK)), first.map(Item::from).into(), |round, state| {
        let (is_kept, done) = (emitter.tensor(&state[1])?, (round * BLOCK).lesser(&count));
        let [block, is_open] = [boxes, is_candidate].map(|all| all.shifted(1, -&done, BLOCK, 0));
        let hits = overlap(block, boxes.slice(1, 0, &done), most_overlap) & is_kept.slice(1, 0, &done).unsqueeze(1);
        let is_open = is_open & hits.cast(DType::I32).sum(&[2]).squeeze(&[2]).equals(0);

        let bits = emitter.iota(&32.into(), DType::U32);
        let rivals = overlap(block, block, most_overlap).cast(DType::U32).split_axis(2, WORDS);
        let words = keep_in_block(is_open, (rivals << bits).sum(&[3]).squeeze(&[3]));
        let is_kept = is_kept
            | ((words.unsqueeze(2) >> bits) & 1)
                .differs(0)
                .reshape([rows.clone(), BLOCK.into()])
                .shifted(1, &done, &count, 0);

        let wants_more = is_kept.cast(DType::I32).sum(&[1]).cast(DType::I64).less(most);
        let goes_on = wants_more & is_candidate.shifted(1, -done - BLOCK, 1, 0);
        Ok(vec![goes_on.cast(DType::I32).sum(&[0]).greater(0).single().into(), is_kept.into()])
    })?;
    emitter.tensor(&last[1])
}

/// The mask of the boxes that are open, and have no kept one among their `rivals`, which is a mask for each.
fn keep_in_block<'e>(is_open: Array<'e>, rivals: Array<'e>) -> Array<'e> {
    let emitter = is_open.emitter;
    emitter.generate(&[is_open.size(0), WORDS.into()], &[is_open, rivals], |index, tensors| {
        let (row, number) = (index[0], |number: i64| emitter.index(&number.into()));
        let (mut words, none) = (Vec::new(), number(0).cast(DType::U32));
        for word in 0..WORDS {
            words.push(none.iterate(number(32), |bit, kept| {
                let at = bit + 32 * word;
                let masks = (0..).zip(words.iter().chain([&kept]));
                let hits =
                    masks.fold(none, |hits, (word, &kept)| hits | (tensors[1].at(&[row, at, number(word)]) & kept));
                kept | ((tensors[0].at(&[row, at]) & hits.equals(0)).cast(DType::U32) << bit.cast(DType::U32))
            }));
        }
        (0..).zip(words).fold(none, |chosen, (word, kept)| index[1].equals(word).select(kept, chosen))
    })
}
