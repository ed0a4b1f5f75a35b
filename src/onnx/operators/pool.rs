//! Pools: reductions over a view that holds each window.

use super::window::{self, Slide};
use super::{Array, Node, Operator, Result, multi, op};
use crate::DType;
use crate::ir::{Expr, View};
use crate::onnx::emit::Combiner;

pub const OPERATORS: &[Operator] = &[
    multi("MaxPool", max_pool).with(&[window::ATTRIBUTES, "ceil_mode storage_order"]),
    op("AveragePool", |node| average(node, node.input(0)?)).with(&[window::ATTRIBUTES, "ceil_mode count_include_pad"]),
    op("LpPool", lp_pool).with(&[window::ATTRIBUTES, "ceil_mode p"]),
    op("GlobalMaxPool", |node| global(node, |x, axes| x.reduce(Combiner::MaxNumber, axes))),
    op("GlobalAveragePool", |node| global(node, |x, axes| x.widened().mean(axes))),
    op("GlobalLpPool", |node| global(node, |x, axes| x.widened().norm(node.get_or("p", 2), axes))).with(&["p"]),
];

/// The windows of a pool over `[batch, channels, spatial..]`.
struct Windows {
    slides: Vec<Slide>,
    /// How many there are along each spatial axis.
    counts: Vec<Expr>,
    /// The axes of [`of`](Self::of) that run over one window.
    axes: Vec<usize>,
}

impl Windows {
    fn new(node: Node, x: Array) -> Result<Self> {
        let window: Vec<Expr> = node.need::<Vec<i64>>("kernel_shape")?.into_iter().map(Expr::from).collect();
        let (slides, rounds_up) = (Slide::over(node, x, &window)?, node.get_or("ceil_mode", false));
        let count = |(slide, size): (&Slide, &Expr)| {
            let (room, before) = (slide.room(size), &slide.margins.0);
            // Rounding up adds no window that starts in the padding. As in ONNX Runtime, a window that is less than
            // a stride too long for the axis is always rounded up to.
            let rounds_up = rounds_up || node.emitter.is_negative(&room);
            let last_start = if rounds_up { (room + slide.stride - 1).lesser(size + before - 1) } else { room };
            last_start.floor_div(slide.stride) + 1
        };
        let counts = slides.iter().zip(&x.shape()[2..]).map(count).collect();
        Ok(Self { slides, counts, axes: (x.rank()..x.rank() + window.len()).collect() })
    }

    /// `x` as `[batch, channels, windows.., taps..]`, with `fill` or zero outside it.
    fn of<'e>(&self, x: Array<'e>, fill: Option<Array<'e>>) -> Array<'e> {
        let taps: Vec<_> = self.slides.iter().map(|slide| slide.taps.clone()).collect();
        let view = View::new([&x.shape()[..2], &self.counts, &taps].concat(), |index| {
            let spatial = self
                .slides
                .iter()
                .enumerate()
                .map(|(axis, slide)| slide.source(&index[2 + axis], &index[self.axes[axis]]));
            index[..2].iter().cloned().chain(spatial).collect()
        });
        x.filled_view(view.padded(&x.shape()), fill)
    }

    /// How many elements of `x`, and perhaps of its padding, each window holds.
    fn populations<'e>(&self, x: Array<'e>, counts_padding: bool) -> Array<'e> {
        let along = |(axis, slide): (usize, &Slide)| {
            let (before, after) = if counts_padding { slide.margins.clone() } else { Default::default() };
            let ones = x.like(1).broadcast(&[x.size(2 + axis) + &before + after]);
            let shape = [self.counts[axis].clone(), slide.taps.clone()];
            let view =
                View::new(shape, |index| vec![slide.source(&index[0], &index[1]) + before]).padded(&ones.shape());
            if view.valid.is_empty() {
                x.like(&slide.taps)
            } else {
                ones.view(view).sum(&[1]).along(2 + axis, x.rank())
            }
        };
        self.slides.iter().enumerate().map(along).fold(x.like(1), |product, count| product * count)
    }
}

fn max_pool(node: Node) -> Result<Vec<Array>> {
    let (x, is_column_major) = (node.input(0)?, node.get_or("storage_order", false));
    let windows = Windows::new(node, x)?;
    let values = windows.of(x, Some(x.with_bits(x.identity(Combiner::Max))));
    if !node.wants(1) {
        return Ok(vec![values.reduce(Combiner::MaxNumber, &windows.axes).squeeze(&windows.axes)]);
    }
    let mut order: Vec<_> = (0..x.rank()).collect();
    if is_column_major {
        order[2..].reverse();
    }
    let positions =
        node.emitter.iota(&x.element_count(), DType::I32).reshape(x.transpose(&order).shape()).transpose(&order);
    let tags = windows.of(positions, Some(positions.like(i64::from(i32::MAX))));
    let [largest, position] =
        values.extreme(Combiner::Max, &windows.axes, tags).map(|result| result.squeeze(&windows.axes));
    Ok(vec![largest, position.cast(DType::I64)])
}

pub fn average<'e>(node: Node, x: Array<'e>) -> Result<Array<'e>> {
    let windows = Windows::new(node, x)?;
    // The counts come first, so that the division fuses with the sums.
    let populations = windows.populations(x.widened(), node.get_or("count_include_pad", false));
    Ok((windows.of(x, None).widened().sum(&windows.axes).squeeze(&windows.axes) / populations).cast_like(x))
}

fn lp_pool(node: Node) -> Result<Array> {
    let x = node.input(0)?;
    let windows = Windows::new(node, x)?;
    Ok(windows.of(x, None).widened().norm(node.get_or("p", 2), &windows.axes).squeeze(&windows.axes).cast_like(x))
}

fn global<'e>(node: Node<'e>, formula: impl FnOnce(Array<'e>, &[usize]) -> Array<'e>) -> Result<Array<'e>> {
    let x = node.input(0)?;
    Ok(formula(x, &(2..x.rank()).collect::<Vec<_>>()).cast_like(x))
}
