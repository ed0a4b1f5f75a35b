//! The ways in which a graph grows. Each step makes a node from `x`, or nothing if it does not suit `x`.

use gridloom::Result;
use gridloom::ir::ScalarOp::*;
use gridloom::ir::ScalarType::{self, F16, F32, I8, I32, I64};
use gridloom::ir::{Contraction, Convolution, Expr, FloatPredicate, IntPredicate, OpKind, Reduction, Value, View};

use super::graph::{Graph, Node, epsilon, largest, random_size};
use crate::harness::TensorBuilder;

type Step = fn(&mut Graph<'_, '_>, Node) -> Option<Result<Node>>;

/// The steps that real models have most of are listed more than once.
pub const STEPS: &[Step] = &[
    arithmetic, arithmetic, arithmetic, activation, choose, cast, transpose, reshape, broadcast, slice, pad, concat,
    gather, reduce, reduce, center, pool, softmax, scan, sort, scatter, contract, contract, convolve, convolve,
];

fn is_never_empty(size: &Expr) -> bool {
    Expr::from(1).is_at_most(size)
}

impl Graph<'_, '_> {
    fn axis(&mut self, x: Node) -> Option<usize> {
        self.rng.choice(0..self.shape(x).len())
    }

    fn viewed(&mut self, x: Node, view: View) -> Option<Result<Node>> {
        Some(self.b.view(x.value, view).map(|value| Node { value, ..x }))
    }

    /// A node or a constant that broadcasts to the shape of `x`.
    fn partner(&mut self, x: Node) -> Node {
        let (shape, element) = (self.shape(x), self.element(x));
        let found = self.find(|ty| {
            let mut sizes = ty.shape().iter().rev().zip(shape.iter().rev());
            ty.element() == element && ty.rank() <= shape.len() && sizes.all(|(size, full)| size == full || *size == 1)
        });
        found.filter(|_| self.rng.u8(..3) > 0).unwrap_or_else(|| {
            let size = |size: &Expr| size.as_constant().filter(|_| self.rng.bool()).unwrap_or(1) as usize;
            let shape: Vec<_> = shape.iter().map(size).collect();
            self.constant(element, &shape)
        })
    }

    /// A sum of `terms` products of elements of `x` and `y`, unless that could overflow.
    fn dot(
        &mut self,
        x: Node,
        y: Node,
        terms: usize,
        sum: impl FnOnce(&mut Self) -> Result<Value>,
    ) -> Option<Result<Node>> {
        let (terms, ty) = (terms as f64, self.element(x));
        let bound = terms * x.bound * y.bound;
        let error = terms * (x.error * y.bound + y.error * x.bound + x.error * y.error);
        (ty != I8 && (ty != F16 || bound < 6e4)).then(|| sum(self).map(|value| self.computed(value, bound, error, 8.0)))
    }
}

fn arithmetic(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let y = graph.partner(x);
    let (ops, bound, error) = match graph.rng.u8(..4) {
        0 => ([AddF, AddI], x.bound + y.bound, x.error + y.error),
        1 => ([SubF, SubI], x.bound + y.bound, x.error + y.error),
        2 => ([MulF, MulI], x.bound * y.bound, x.error * y.bound + y.error * x.bound + x.error * y.error),
        _ => ([MaximumF, MaxSI], x.bound.max(y.bound), x.error.max(y.error)),
    };
    let result = graph.b.combine(ops[usize::from(!graph.element(x).is_float())], x.value, y.value);
    Some(result.map(|value| graph.computed(value, bound, error, 1.0)))
}

fn activation(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let ty = Some(graph.element(x)).filter(|ty| ty.is_float())?;
    let result = graph.b.scalar(graph.rng.choice([Tanh, Erf, Sin])?, &[x.value]);
    Some(result.map(|value| Node { value, bound: 1.0, error: 1.2 * x.error + epsilon(ty) + 6.0 * epsilon(F32) }))
}

/// A comparison and a select. Only exact operands compare the same everywhere.
fn choose(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let y = Some(graph.partner(x)).filter(|y| x.error + y.error == 0.0)?;
    let is_float = graph.element(x).is_float();
    let (less, subtract) = if is_float { (CmpF(FloatPredicate::Olt), SubF) } else { (CmpI(IntPredicate::Slt), SubI) };
    let mut chosen = || {
        let (condition, other) =
            (graph.b.combine(less, x.value, y.value)?, graph.b.combine(subtract, x.value, y.value)?);
        Ok(Node { value: graph.b.scalar(Select, &[condition, x.value, other])?, bound: x.bound + y.bound, error: 0.0 })
    };
    Some(chosen())
}

fn cast(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let (from, to) = (graph.element(x), graph.rng.choice([F32, F32, F32, F16, I8, I32, I64])?);
    let op = match (from.is_float(), to.is_float(), from.bits() < to.bits()) {
        _ if from == to => return None,
        (true, true, true) => ExtF,
        (true, true, false) => TruncF,
        (false, false, true) => ExtSI,
        (false, false, false) => TruncI,
        (false, true, _) => SIToFP,
        (true, false, _) => Some(FPToSI).filter(|_| x.error == 0.0)?,
    };
    Some(graph.b.cast(op, x.value, to).map(|value| graph.computed(value, x.bound, x.error, 1.0)))
}

fn transpose(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let mut permutation: Vec<_> = (0..graph.shape(x).len()).collect();
    graph.rng.shuffle(&mut permutation);
    graph.viewed(x, View::transpose(&graph.shape(x), &permutation))
}

/// Merges an axis with the next, splits one, or both.
fn reshape(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let (mut shape, axis) = (graph.shape(x), graph.axis(x)?);
    if axis + 1 < shape.len() && graph.rng.u8(..3) > 0 {
        shape[axis] = shape.remove(axis + 1) * &shape[axis];
    }
    let factors: Vec<i64> = (1..40).filter(|&factor| shape[axis].modulo(factor) == 0).collect();
    if graph.rng.bool() {
        let factor = graph.rng.choice(factors)?;
        shape[axis] = shape[axis].floor_div(factor);
        shape.insert(axis + graph.rng.usize(..2), factor.into());
    }
    graph.viewed(x, View::reshape(&graph.shape(x), shape))
}

fn broadcast(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let mut shape = graph.shape(x);
    let size = Expr::from(random_size(&mut graph.rng) as i64);
    match shape.iter_mut().find(|size| **size == 1) {
        Some(single) => *single = size,
        None => shape.insert(0, size),
    }
    graph.viewed(x, View::broadcast(&graph.shape(x), shape))
}

/// Takes every first, second or third element along an axis, forwards or backwards.
fn slice(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let (mut shape, axis) = (graph.shape(x), graph.axis(x)?);
    let (step, is_reversed, size) = (graph.rng.i64(1..4), graph.rng.u8(..3) == 0, shape[axis].clone());
    let start = graph.rng.i64(0..=size.as_constant().unwrap_or(0) / 2);
    shape[axis] = (&size - start).ceil_div(step);
    let view = View::new(shape, |index| {
        let (mut index, forwards) = (index.to_vec(), &index[axis] * step + start);
        index[axis] = if is_reversed { &size - 1 - forwards } else { forwards };
        index
    });
    graph.viewed(x, view)
}

fn pad(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let mut amounts = vec![(0, 0); graph.axis(x)? + 1];
    amounts[0] = (graph.rng.i64(0..5), graph.rng.i64(0..5));
    Some(graph.b.pad(x.value, &amounts).map(|value| Node { value, ..x }))
}

fn concat(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let (shape, element, axis) = (graph.shape(x), graph.element(x), graph.axis(x)?);
    let y = graph.find(|ty| {
        let mut sizes = ty.shape().iter().zip(&shape).enumerate();
        (ty.element(), ty.rank()) == (element, shape.len()) && sizes.all(|(at, (a, b))| at == axis || a == b)
    })?;
    let joined = graph.b.concat(axis, &[x.value, y.value, x.value][..graph.rng.usize(2..4)]);
    Some(joined.map(|value| Node { value, bound: x.bound.max(y.bound), error: x.error.max(y.error) }))
}

/// Reads along an axis at constant indices, which wrap round its size.
fn gather(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let (mut shape, axis, count) = (graph.shape(x), graph.axis(x)?, random_size(&mut graph.rng));
    let size = Some(std::mem::replace(&mut shape[axis], (count as i64).into())).filter(is_never_empty)?;
    let (indices, element) = (graph.constant(I8, &[count]), graph.element(x));
    let gathered = graph.b.generate(shape, element, &[x.value, indices.value], |b, index, tensors| {
        let given = b.extract(tensors[1], &index[axis..=axis])?;
        let (given, size) = (b.cast(IndexCastUI, given, ScalarType::Index)?, b.size(&size));
        let mut index = index.to_vec();
        index[axis] = b.scalar(RemUI, &[given, size])?;
        b.extract(tensors[0], &index)
    });
    Some(gathered.map(|value| Node { value, ..x }))
}

fn reduce(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let (shape, first) = (graph.shape(x), graph.axis(x)?);
    let axes: Vec<_> = (0..shape.len()).filter(|&axis| axis == first || graph.rng.u8(..4) == 0).collect();
    let terms = axes.iter().map(|&axis| largest(&shape[axis])).product();
    if axes.iter().all(|&axis| is_never_empty(&shape[axis])) && graph.rng.u8(..3) == 0 {
        return Some(graph.b.max(x.value, &axes).map(|value| Node { value, ..x }));
    }
    let ones = Node { bound: 1.0, error: 0.0, ..x };
    graph.dot(x, ones, terms, |graph| graph.b.sum(x.value, &axes))
}

/// Subtracts a reduction from what it reduced, as the norms do.
fn center(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let subtract = if graph.element(x).is_float() { SubF } else { SubI };
    Some(reduce(graph, x)?.and_then(|y| {
        let value = graph.b.combine(subtract, x.value, y.value)?;
        Ok(graph.computed(value, x.bound + y.bound, x.error + y.error, 1.0))
    }))
}

/// The maximum of each padded window along an axis.
fn pool(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let (source, axis) = (graph.shape(x), graph.axis(x)?);
    let (taps, stride) = (graph.rng.i64(2..5), graph.rng.i64(1..3));
    let mut shape = source.clone();
    shape[axis] = source[axis].ceil_div(stride);
    let windows = View::new([&shape[..], &[taps.into()]].concat(), |index| {
        let mut read = index[..source.len()].to_vec();
        read[axis] = &read[axis] * stride + &index[source.len()] - taps / 2;
        read
    });
    let pooled = || {
        let windows = graph.b.view(x.value, windows.padded(&source))?;
        let largest = graph.b.max(windows, &[source.len()])?;
        Ok(Node { value: graph.b.reshape(largest, shape)?, ..x })
    };
    Some(pooled())
}

fn softmax(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let (axis, ty) = (graph.axis(x)?, Some(graph.element(x)).filter(|ty| ty.is_float())?);
    let error = (2.0 * x.error).exp_m1() + 8.0 * epsilon(ty) + 30.0 * epsilon(F32);
    Some(graph.b.softmax(x.value, axis).map(|value| Node { value, bound: 1.0, error }))
}

/// Running sums along an axis.
fn scan(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let (axis, element) = (graph.axis(x)?, graph.element(x));
    let terms = largest(&graph.shape(x)[axis]);
    // The reference adds one term at a time, and so may round as many times.
    let rounding = if x.error == 0.0 { 0.0 } else { terms as f64 * epsilon(element) };
    let ones = Node { bound: 1.0, error: rounding, ..x };
    graph.dot(x, ones, terms, |graph| {
        let sums = OpKind::Scan(Reduction { axes: vec![axis], identities: vec![0] });
        let op = graph.b.push_checked(sums, &[x.value], None)?;
        graph.b.add_body(op, [element.into(), element.into()], OpKind::Yield, |b, operands| {
            Ok([b.scalar(if element.is_float() { AddF } else { AddI }, operands)?].into_iter().collect())
        })?;
        Ok(graph.b.module[op].results[0])
    })
}

/// The positions that `kind` gives for the whole numbers in `x`, of which there are at most `most`.
fn positions(graph: &mut Graph<'_, '_>, kind: OpKind, x: Node, most: usize) -> Option<Result<Node>> {
    let element = Some(graph.element(x)).filter(|&element| element != I64 && x.error == 0.0)?;
    let positions = || {
        let keys = match element {
            I32 => x.value,
            I8 => graph.b.cast(ExtSI, x.value, I32)?,
            _ => graph.b.cast(FPToSI, x.value, I32)?,
        };
        let op = graph.b.push_checked(kind, &[keys], None)?;
        Ok(Node { value: graph.b.module[op].results[0], bound: most as f64, error: 0.0 })
    };
    Some(positions())
}

fn sort(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let length = largest(graph.shape(x).last()?);
    positions(graph, OpKind::Sort, x, length)
}

fn scatter(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let (count, places) = (graph.b.ty(x.value).element_count(), random_size(&mut graph.rng) as i64);
    let list = graph.b.reshape(x.value, [count.clone()]).ok()?;
    positions(graph, OpKind::Scatter(places.into()), Node { value: list, ..x }, largest(&count))
}

/// Contracts with weights or with another node. Axes of equal size are summed or batched, and the result's are shuffled.
fn contract(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let (shape, element, axis) = (graph.shape(x), graph.element(x), graph.axis(x)?);
    let y = match shape[axis].as_constant() {
        Some(depth) if graph.rng.bool() => {
            let mut sizes = [depth as usize, random_size(&mut graph.rng)];
            graph.rng.shuffle(&mut sizes);
            graph.constant(element, &sizes)
        }
        _ => graph.find(|ty| ty.element() == element && ty.shape().contains(&shape[axis]))?,
    };
    let (mut extents, mut summed, mut rhs) = (shape.clone(), vec![axis], Vec::new());
    for size in graph.shape(y) {
        let is_free = |&other: &usize| shape[other] == size && !rhs.contains(&other);
        let shared =
            [axis].into_iter().chain(0..shape.len()).find(is_free).filter(|&at| at == axis || graph.rng.u8(..4) > 0);
        summed.extend(shared.filter(|&other| other != axis && graph.rng.u8(..4) == 0));
        rhs.push(shared.unwrap_or(extents.len()));
        extents.extend(shared.is_none().then_some(size));
    }
    let mut order: Vec<_> = (0..extents.len()).filter(|index| !summed.contains(index)).collect();
    if graph.rng.bool() {
        graph.rng.shuffle(&mut order);
    }
    let result_rank = order.len();
    order.extend(&summed);
    let renumber = |index| order.iter().position(|&other| other == index).unwrap();
    let loops = Contraction {
        lhs: (0..shape.len()).map(renumber).collect(),
        rhs: rhs.into_iter().map(renumber).collect(),
        result_rank,
    };
    let terms = summed.iter().map(|&index| largest(&extents[index])).product();
    graph.dot(x, y, terms, |graph| graph.b.contract(x.value, y.value, loops))
}

fn convolve(graph: &mut Graph<'_, '_>, x: Node) -> Option<Result<Node>> {
    let (shape, element) = (graph.shape(x), graph.element(x));
    let spatial = shape.get(2..).filter(|sizes| !sizes.is_empty() && sizes.iter().all(is_never_empty))?.len();
    let channels = shape[1].as_constant().filter(|&channels| channels > 0)? as usize;
    let divisors: Vec<_> = (1..=channels).filter(|&groups| channels.is_multiple_of(groups)).collect();
    let groups = [1, 1, channels, graph.rng.choice(divisors)?][graph.rng.usize(..4)];
    let filters =
        groups * if groups == 1 { random_size(&mut graph.rng).max(1) } else { graph.rng.choice([1, 1, 2, 5])? };
    let square = graph.rng.choice([1, 3, 3, 5])?;
    let window: Vec<usize> = (0..spatial).map(|_| if square == 5 { graph.rng.usize(1..6) } else { square }).collect();
    let mut steps = || (0..spatial).map(|_| if graph.rng.u8(..4) == 0 { 2 } else { 1 }).collect::<Vec<i64>>();
    let (strides, dilations) = (steps(), steps());
    // This much padding makes room for a window in any image.
    let padding = |(&taps, dilation): (&usize, &i64)| {
        let reach = (taps as i64 - 1) * dilation;
        (reach / 2, reach - reach / 2 + i64::from(graph.rng.u8(..5) == 0))
    };
    let amounts: Vec<_> = window.iter().zip(&dilations).map(padding).collect();
    let filter = graph.constant(element, &[&[filters, channels / groups], &window[..]].concat());
    // Winograd's transforms round even small whole numbers.
    let filter = Node { error: if element.is_float() { epsilon(F32) } else { 0.0 }, ..filter };
    graph.dot(x, filter, channels / groups * window.iter().product::<usize>(), |graph| {
        let padded = graph.b.pad(x.value, &amounts)?;
        graph.b.convolve(padded, filter.value, Convolution { strides, dilations, groups: groups as i64 })
    })
}
