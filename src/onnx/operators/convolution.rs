//! Convolutions.

use super::activation::swish;
use super::window::{self, Slide};
use super::{Array, Node, Operator, Result, multi, op};
use crate::ir::expr::{InRange, delinearize, element_count, linearize};
use crate::ir::{Convolution, Expr, View};
use crate::onnx::emit::replaced;

pub const ATTRIBUTES: &[&str] = &[window::ATTRIBUTES, "group"];

pub const OPERATORS: &[Operator] = &[
    op("Conv", conv).with(ATTRIBUTES),
    op("ConvTranspose", conv_transpose).with(&[window::ATTRIBUTES, "group output_padding output_shape"]),
    multi("CausalConvWithState", causal_conv).with(&["activation=none|silu|swish dilation"]),
    op("Col2Im", columns_to_image).with(&["dilations pads strides"]),
];

pub fn conv(node: Node) -> Result<Array> {
    Ok(add_bias(convolve_node(node, node.input(0)?, node.input(1)?)?, node.optional(2)))
}

pub fn add_bias<'e>(x: Array<'e>, bias: Option<Array<'e>>) -> Array<'e> {
    x.plus(bias.map(|bias| bias.along(1, x.rank()).broadcast(&x.shape())))
}

/// The size of a filter's window, and the number of groups.
pub fn window_and_groups(node: Node, filter: Array) -> Result<(Vec<Expr>, i64)> {
    let (window, groups) = (filter.at_least(3)?.shape()[2..].to_vec(), node.get_or("group", 1));
    for (size, stated) in window.iter().zip(node.get_or::<Vec<i64>>("kernel_shape", Vec::new())) {
        node.emitter.agree(size, &stated.into(), || format!("its kernel_shape is not that of {filter}"));
    }
    node.ensure(groups > 0, "its group must be positive")?;
    Ok((window, groups))
}

/// Convolves as the node's attributes say.
pub fn convolve_node<'e>(node: Node<'e>, x: Array<'e>, filter: Array<'e>) -> Result<Array<'e>> {
    let (window, groups) = window_and_groups(node, filter)?;
    convolve(x, filter, &Slide::over(node, x, &window)?, groups)
}

pub fn convolve<'e>(x: Array<'e>, filter: Array<'e>, slides: &[Slide], groups: i64) -> Result<Array<'e>> {
    let emitter = x.emitter;
    let mismatch = || format!("{x} cannot be convolved with {filter} in {groups} groups");
    for (slide, size) in slides.iter().zip(&x.shape()[2..]) {
        emitter.require_at_most(0, slide.room(size), || format!("the window of {filter} does not fit in {x}"));
    }
    let (depth, filters) = (filter.size(1), filter.size(0).floor_div(groups) * groups);
    emitter.agree(&x.size(1), &(&depth * groups), mismatch);
    let input = x.conform(&replaced(&x.shape(), 1, [depth * groups]));
    let input = input.pad(&slides.iter().map(|slide| slide.margins.clone()).collect::<Vec<_>>(), None);
    let filter = filter.conform(&replaced(&filter.shape(), 0, [filters]));
    let (strides, dilations) = slides.iter().map(|slide| (slide.stride, slide.dilation)).unzip();
    emitter.check()?;
    let convolution = Convolution { strides, dilations, groups };
    Ok(x.with_value(emitter.build(|builder| builder.convolve(input.value, filter.value, convolution))?))
}

fn causal_conv(node: Node) -> Result<Vec<Array>> {
    let ([x, filter], dilation) = (node.inputs()?, node.get_or("dilation", 1));
    node.ensure(x.rank() == 3 && filter.rank() == 3 && dilation > 0, format!("{x} cannot be convolved with {filter}"))?;
    let slide = Slide { taps: filter.size(2), stride: 1, dilation, margins: Default::default() };
    let (length, memory) = (x.size(2), slide.reach() - 1);
    let history = match node.optional(3) {
        Some(past) => past.conform(&replaced(&x.shape(), 2, [memory.clone()])).concat(2, &[x])?,
        None => x.pad(&[(memory.clone(), 0.into())], None),
    };
    let sums = add_bias(
        if length == 0 { x } else { convolve(history, filter, &[slide], x.fixed_size(1)?)? },
        node.optional(2),
    );
    Ok(vec![
        if node.get_or("activation", "none") == "none" { sums } else { swish(sums, 1.0) },
        history.slice(2, length, memory),
    ])
}

/// Each element of the image sums the taps that fall on it, so nothing is scattered.
fn columns_to_image(node: Node) -> Result<Array> {
    let (x, image, window) = (node.input(0)?, node.input(1)?.sizes()?, node.input(2)?.sizes()?);
    node.ensure(x.rank() == 3 && image.len() == window.len(), format!("{x} is not the columns of an image {image:?}"))?;
    let (slides, rank) = (Slide::read(node, &window)?, image.len());
    let counts: Vec<_> = slides.iter().zip(&image).map(|(slide, size)| slide.count(size)).collect();
    let planes = [x.size(0), x.size(1).floor_div(element_count(&window))];
    let columns = x.reshape([&planes[..], &window, &counts].concat());
    let mut on_stride = Vec::new();
    let view = View::new([&planes[..], &image, &window].concat(), |index| {
        let taps = &index[2 + rank..];
        let windows = slides.iter().enumerate().map(|(axis, slide)| {
            let start = &index[2 + axis] - slide.source(&0.into(), &taps[axis]);
            on_stride.push(InRange { value: start.modulo(slide.stride), extent: 1.into() });
            start.floor_div(slide.stride)
        });
        index[..2].iter().chain(taps).cloned().chain(windows).collect()
    });
    let axes: Vec<_> = (2 + rank..2 + 2 * rank).collect();
    Ok(columns
        .view(view.padded(&columns.shape()).only_where(on_stride))
        .widened()
        .sum(&axes)
        .squeeze(&axes)
        .cast_like(x))
}

/// The outputs whose positions are equal modulo the stride read the same taps. So this is an ordinary convolution with
/// one filter for each such *phase*, whose results are interleaved, and no product with an inserted zero is computed.
fn conv_transpose(node: Node) -> Result<Array> {
    let [x, filter] = node.inputs()?;
    let (window, groups) = window_and_groups(node, filter)?;
    node.ensure(x.rank() == filter.rank(), format!("{x} cannot be convolved with {filter}"))?;
    let (slides, sizes) = transposed_geometry(node, x, &window)?;
    let phases: Vec<Expr> = slides.iter().map(|slide| slide.stride.into()).collect();
    let phase_slide = |(axis, slide): (usize, &Slide)| {
        let taps = slide.reach().ceil_div(slide.stride);
        let end = (&slide.margins.0 + &sizes[axis]).ceil_div(slide.stride);
        let margins = (&taps - 1 - slide.margins.0.floor_div(slide.stride), end - x.size(2 + axis));
        Slide { taps, stride: 1, dilation: 1, margins }
    };
    let phase_slides: Vec<_> = slides.iter().enumerate().map(phase_slide).collect();
    let by_phase = convolve(x, phase_filters(filter, groups, &slides, &phase_slides), &phase_slides, groups)?;
    let result = by_phase.reindex([vec![x.size(0), filter.size(1) * groups], sizes].concat(), |index| {
        let positions = slides.iter().zip(&index[2..]).map(|(slide, digit)| {
            let position = digit + slide.margins.0.modulo(slide.stride);
            (position.floor_div(slide.stride), position.modulo(slide.stride))
        });
        let (steps, phase): (Vec<_>, Vec<_>) = positions.unzip();
        [vec![index[0].clone(), &index[1] * element_count(&phases) + linearize(&phase, &phases)], steps].concat()
    });
    Ok(add_bias(result, node.optional(2)))
}

/// The slides, whose margins are cropped from the full result, and the spatial sizes of what is left.
fn transposed_geometry(node: Node, x: Array, window: &[Expr]) -> Result<(Vec<Slide>, Vec<Expr>)> {
    let (mut slides, auto_pad) = (Slide::read(node, window)?, node.get_or("auto_pad", "NOTSET"));
    let extra = window::list(node, "output_padding", window.len(), 0)?;
    let stated = node.get_or::<Vec<i64>>("output_shape", Vec::new());
    let stated = stated.len().checked_sub(window.len()).map(|leading| &stated[leading..]);
    let size = |(axis, slide): (usize, &mut Slide)| {
        let full: Expr = (x.size(2 + axis) - 1) * slide.stride + slide.reach() + extra[axis];
        let size = match (stated, auto_pad) {
            (Some(stated), _) => stated[axis].into(),
            (None, "SAME_UPPER" | "SAME_LOWER") => x.size(2 + axis) * slide.stride,
            (None, "VALID") => full.clone(),
            (None, _) => return full - &slide.margins.0 - &slide.margins.1,
        };
        slide.margins = window::halves(&(full - &size).greater(0), auto_pad);
        size
    };
    let sizes = slides.iter_mut().enumerate().map(size).collect();
    Ok((slides, sizes))
}

/// Rearranges `[channels, filters / groups, window..]` as `[filters * phases, channels / groups, taps..]`.
fn phase_filters<'e>(filter: Array<'e>, groups: i64, slides: &[Slide], phase_slides: &[Slide]) -> Array<'e> {
    let grouped = filter.split_axis(0, groups);
    let mut digits = vec![grouped.size(0), grouped.size(2)];
    digits.extend(slides.iter().map(|slide| Expr::from(slide.stride)));
    let mut shape = vec![element_count(&digits), grouped.size(1)];
    shape.extend(phase_slides.iter().map(|slide| slide.taps.clone()));
    let mut on_tap = Vec::new();
    let view = View::new(shape, |index| {
        let outer = delinearize(&index[0], &digits);
        let taps = slides.iter().zip(phase_slides).enumerate().map(|(axis, (slide, phase))| {
            let offset: Expr = (&phase.taps - 1 - &index[2 + axis]) * slide.stride + &outer[2 + axis];
            on_tap.push(InRange { value: offset.modulo(slide.dilation), extent: 1.into() });
            offset.floor_div(slide.dilation)
        });
        [outer[0].clone(), index[1].clone(), outer[1].clone()].into_iter().chain(taps).collect()
    });
    grouped.view(view.padded(&grouped.shape()).only_where(on_tap))
}
