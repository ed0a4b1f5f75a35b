//! Matrix products, and Einstein's notation.

use super::{Array, Node, Operator, Result, op};
use crate::ir::Expr;
use crate::onnx::emit::Combiner;

pub const GEMM: &str = "alpha beta transA transB";

/// `Det` is unrolled, a few ops for each row.
const LARGEST_DETERMINANT: i64 = 64;

pub const OPERATORS: &[Operator] = &[
    op("MatMul", |node| node.input(0)?.matmul(node.input(1)?)),
    op("Gemm", gemm).with(&[GEMM]),
    op("GroupedMatMul", grouped_matmul).with(&["transB"]),
    op("Einsum", einsum).with(&["equation"]),
    op("Det", determinant),
];

/// `x` with its last two axes swapped, if it has two and the attribute `flag` says so.
pub fn transposed_if<'e>(node: Node, flag: &str, x: Array<'e>) -> Array<'e> {
    if node.get_or(flag, false) && x.rank() >= 2 { x.move_axis(x.rank() - 2, x.rank() - 1) } else { x }
}

pub fn gemm(node: Node) -> Result<Array> {
    let [a, b] = node.inputs()?;
    node.ensure(b.rank() == 2, format!("{b} is not a matrix"))?;
    let product = transposed_if(node, "transA", a).matmul(transposed_if(node, "transB", b))?;
    let (alpha, beta) = (node.get_or("alpha", 1.0), node.get_or("beta", 1.0));
    if !product.is_float() && (alpha.fract() != 0.0 || beta.fract() != 0.0) {
        return Err(node.unsupported("integers cannot be scaled by a fraction"));
    }
    let bias = node.optional(2).filter(|_| beta != 0.0);
    Ok(product.scaled(alpha).plus(bias.map(|bias| bias.scaled(beta).broadcast(&product.shape()))))
}

fn grouped_matmul(node: Node) -> Result<Array> {
    let [x, weights, groups] = node.inputs()?;
    node.ensure([x, weights, groups].map(Array::rank) == [2, 3, 2], "its inputs should have 2, 3 and 2 axes")?;
    let chosen = transposed_if(node, "transB", weights).take(0, groups);
    Ok(x.contract(&[0, 3], chosen, &[0, 1, 3, 2], &[0, 1, 2]).plus(node.optional(3).map(|bias| bias.take(0, groups))))
}

/// A label is a letter's code or, for an axis that `...` stands for, this plus its distance from the last such.
const ELLIPSIS: usize = 128;

fn einsum(node: Node) -> Result<Array> {
    let equation: String = node.need::<&str>("equation")?.split_whitespace().collect();
    let inputs = node.all_inputs()?;
    let fault = || node.invalid(format!("the equation {equation:?} does not suit its {} inputs", inputs.len()));
    let (terms, result) =
        equation.split_once("->").map_or((&equation[..], None), |(terms, result)| (terms, Some(result)));
    let operand = |(term, &input)| labels(term, Some(Array::rank(input)), 0).map(|labels| (input, labels));
    let operands: Option<Vec<_>> = terms.split(',').zip(&inputs).map(operand).collect();
    let operands = operands.filter(|_| terms.split(',').count() == inputs.len()).ok_or_else(fault)?;

    let all: Vec<usize> = operands.iter().flat_map(|(_, labels)| labels).copied().collect();
    let count = |label: usize| all.iter().filter(|&&other| other == label).count();
    let hidden = (ELLIPSIS..).take_while(|&label| count(label) > 0).count();
    let once: String = (0..ELLIPSIS as u8).filter(|&letter| count(letter.into()) == 1).map(char::from).collect();
    let result = labels(result.unwrap_or(&format!("...{once}")), None, hidden);
    let result = result.filter(|labels| labels.iter().all(|&label| count(label) > 0) && distinct(labels) == *labels);
    let result = result.ok_or_else(fault)?;

    let (mut product, mut held) = diagonal(operands[0].0, &operands[0].1);
    for (position, (operand, labels)) in operands.iter().enumerate().skip(1) {
        let (operand, labels) = diagonal(*operand, labels);
        let later = &operands[position + 1..];
        let is_kept = |label: &&usize| result.contains(label) || later.iter().any(|(_, labels)| labels.contains(label));
        let present: Vec<_> = held.iter().chain(&labels).filter(is_kept).copied().collect();
        let kept = if later.is_empty() { result.clone() } else { distinct(&present) };
        (product, held) = (product.contract(&held, operand, &labels, &kept), kept);
    }
    let summed: Vec<_> = (0..held.len()).filter(|&axis| !result.contains(&held[axis])).collect();
    held.retain(|label| result.contains(label));
    let order: Vec<_> = result.iter().filter_map(|label| held.iter().position(|other| other == label)).collect();
    let product = if summed.is_empty() { product } else { product.widened().sum(&summed).cast_like(product) };
    Ok(product.squeeze(&summed).transpose(&order))
}

/// The label of each axis of a term. `...` stands for what `rank` leaves, or else for `hidden` axes.
fn labels(term: &str, rank: Option<usize>, hidden: usize) -> Option<Vec<usize>> {
    let (head, tail) = term.split_once("...").unwrap_or((term, ""));
    let hidden = match rank {
        _ if !term.contains("...") => 0,
        Some(rank) => rank.checked_sub(head.len() + tail.len())?,
        None => hidden,
    };
    let letter = |letter: u8| letter.is_ascii_alphabetic().then_some(usize::from(letter));
    let middle = (ELLIPSIS..ELLIPSIS + hidden).rev().map(Some);
    let labels: Vec<_> =
        head.bytes().map(letter).chain(middle).chain(tail.bytes().map(letter)).collect::<Option<_>>()?;
    rank.is_none_or(|rank| rank == labels.len()).then_some(labels)
}

fn distinct(labels: &[usize]) -> Vec<usize> {
    (0..labels.len()).filter(|&axis| !labels[..axis].contains(&labels[axis])).map(|axis| labels[axis]).collect()
}

/// The elements whose indices are equal wherever their labels are, and the labels of those.
fn diagonal<'e>(x: Array<'e>, labels: &[usize]) -> (Array<'e>, Vec<usize>) {
    let kept = distinct(labels);
    let find = |label: &usize, among: &[usize]| among.iter().position(|other| other == label).unwrap_or(0);
    let sizes = |of: &[usize]| of.iter().map(|label| x.size(find(label, labels))).collect::<Vec<Expr>>();
    let map = |index: &[Expr]| labels.iter().map(|label| index[find(label, &kept)].clone()).collect();
    (x.conform(&sizes(labels)).reindex(sizes(&kept), map), kept)
}

/// Gaussian elimination with partial pivoting.
fn determinant(node: Node) -> Result<Array> {
    let x = node.input(0)?.at_least(2)?;
    let (rows, columns) = (x.rank() - 2, x.rank() - 1);
    let order = x.fixed_size(rows)?;
    node.ensure(x.fixed_size(columns)? == order, format!("{x} is not square"))?;
    if order > LARGEST_DETERMINANT {
        return Err(node.unsupported(format!("a matrix may have at most {LARGEST_DETERMINANT} rows")));
    }
    let mut rest = x.widened();
    let mut product = rest.like(1).broadcast(&[&x.shape()[..rows], &[1.into(), 1.into()]].concat());
    for left in (0..order).rev() {
        let positions = rest.positions(rows);
        let [_, best] = rest.slice(columns, 0, 1).abs().extreme(Combiner::Max, &[rows], positions);
        let swapped = positions.replace(positions.equals(best), 0).replace(positions.equals(0), best);
        rest = rest.take_along(rows, swapped.broadcast(&rest.shape()));
        let (top, below) = (rest.slice(rows, 0, 1), rest.slice(rows, 1, left));
        let pivot = top.slice(columns, 0, 1);
        product = product * pivot.replace(best.differs(0), -pivot);
        let factors = below.slice(columns, 0, 1) / pivot.replace(pivot.equals(0), 1);
        rest = below.slice(columns, 1, left) - factors * top.slice(columns, 1, left);
    }
    Ok(product.squeeze(&[rows, columns]).cast_like(x))
}
