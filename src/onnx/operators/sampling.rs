//! Sampling an image at coordinates that are data.

use super::convolution::{add_bias, window_and_groups};
use super::resize::cubic;
use super::window::{self, Slide};
use super::{Array, Node, Operator, Result, op};
use crate::DType;
use crate::ir::expr::element_count;
use crate::ir::{Expr, ScalarOp};

pub const OPERATORS: &[Operator] = &[
    op("GridSample", grid_sample)
        .with(&["align_corners mode=linear|nearest|cubic|bilinear|bicubic padding_mode=zeros|border|reflection"]),
    op("AffineGrid", affine_grid).with(&["align_corners"]),
    op("RoiAlign", roi_align).with(&[
        "coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg|max",
        "output_height output_width sampling_ratio spatial_scale",
    ]),
    op("MaxRoiPool", max_roi_pool).with(&["pooled_shape spatial_scale"]),
    op("DeformConv", deform_conv).with(&["dilations group kernel_shape offset_group pads strides"]),
];

/// Each sample is unrolled into one read for each combination of its axes' taps.
const MOST_SPATIAL_AXES: usize = 4;

/// A scalar position along one axis, and how much it counts.
#[derive(Clone, Copy)]
struct Tap<'e> {
    position: Array<'e>,
    weight: Array<'e>,
}

/// The taps of the filter `mode` around a coordinate. They may be outside the axis.
fn taps<'e>(coordinate: Array<'e>, mode: &str) -> Vec<Tap<'e>> {
    let whole = |rounded: Array<'e>| rounded.clamp(-1e9, 1e9).cast(DType::I32);
    let (floor, fraction) = (whole(coordinate.floor()), coordinate - coordinate.floor());
    let cubic_tap = |offset: i64| Tap { position: floor + offset, weight: cubic((fraction - offset).abs(), -0.75) };
    match mode {
        "nearest" => vec![Tap { position: whole(coordinate.round()), weight: coordinate.like(1) }],
        "cubic" | "bicubic" => (-1..3).map(cubic_tap).collect(),
        _ => vec![Tap { position: floor, weight: 1.0 - fraction }, Tap { position: floor + 1, weight: fraction }],
    }
}

/// The weighted elements of `image` at `plane` and each combination of taps. Outside the image they are zero.
fn corners<'e>(image: Array<'e>, plane: [Array<'e>; 2], taps: &[Vec<Tap<'e>>]) -> Vec<Array<'e>> {
    let mut combinations = vec![Vec::new()];
    for along in taps {
        let extend = |start: &Vec<Tap<'e>>| along.iter().map(|&tap| [&start[..], &[tap]].concat()).collect::<Vec<_>>();
        combinations = combinations.iter().flat_map(extend).collect();
    }
    let corner = |taps: Vec<Tap<'e>>| {
        let inside: Vec<_> =
            taps.iter().zip(&image.shape()[2..]).map(|(tap, size)| tap.position.clamp(0, &(size - 1))).collect();
        let element = image.at(&[&plane[..], &inside].concat());
        let weigh = |value: Array<'e>, (tap, position): (&Tap<'e>, Array<'e>)| {
            position.equals(tap.position).select(value.cast_like(tap.weight) * tap.weight, 0)
        };
        taps.iter().zip(inside).fold(element, weigh)
    };
    combinations.into_iter().map(corner).collect()
}

fn total<'e>(terms: &[Array<'e>]) -> Array<'e> {
    terms[1..].iter().fold(terms[0], |sum, &term| sum + term)
}

/// The input as `[batch, channels, spatial..]`.
fn image(node: Node) -> Result<Array> {
    let x = node.input(0)?.at_least(3)?;
    if x.rank() > 2 + MOST_SPATIAL_AXES {
        return Err(node.unsupported(format!("an image may have at most {MOST_SPATIAL_AXES} spatial axes")));
    }
    node.emitter.require_at_most(1, element_count(&x.shape()[2..]), || format!("{x} has nothing to sample"));
    Ok(x)
}

fn grid_sample(node: Node) -> Result<Array> {
    let (x, grid) = (image(node)?, node.input(1)?);
    node.ensure(grid.rank() == x.rank(), format!("{grid} is no grid for {x}"))?;
    let spatial = x.rank() - 2;
    let outputs = grid.shape()[1..=spatial].to_vec();
    let grid = grid.conform(&[&[x.size(0)], &outputs[..], &[(spatial as i64).into()]].concat());
    let (aligns, padding) = (node.get_or("align_corners", false), node.get_or("padding_mode", "zeros"));
    let mode = node.get_or("mode", "linear");
    Ok(node.emitter.generate(&[&x.shape()[..2], &outputs].concat(), &[x, grid], |index, tensors| {
        let along = |axis: usize| {
            let (size, component) = (x.size(2 + axis), index[0].like((spatial - 1 - axis) as i64));
            let shifted = tensors[1].at(&[&index[..1], &index[2..], &[component]].concat()).real() + 1;
            let coordinate = if aligns { shifted * 0.5 * &(&size - 1) } else { (shifted * &size - 1) * 0.5 };
            let fold = |tap| {
                let Tap { position, weight } = tap;
                let position = match padding {
                    "border" => position.clamp(0, &(&size - 1)),
                    "reflection" => mirror(position, &size, aligns),
                    _ => position,
                };
                Tap { position, weight }
            };
            taps(coordinate, mode).into_iter().map(fold).collect()
        };
        total(&corners(tensors[0], [index[0], index[1]], &(0..spatial).map(along).collect::<Vec<_>>())).cast_like(x)
    }))
}

/// Reflects a position into an axis, about the centres of its outer elements or else about their edges.
fn mirror<'e>(position: Array<'e>, size: &Expr, about_centres: bool) -> Array<'e> {
    let gap = i64::from(!about_centres);
    let period = (size - 1 + gap) * 2;
    let folded = position.max(-position - gap) % &period.greater(1);
    folded.min(-folded + &(period - gap))
}

fn affine_grid(node: Node) -> Result<Array> {
    let (theta, shape) = (node.input(0)?, node.input(1)?.sizes()?);
    node.ensure(shape.len() > 2, format!("{shape:?} is not the shape of an image"))?;
    let (spatial, aligns) = (shape.len() - 2, node.get_or("align_corners", false));
    let rows = Expr::from(spatial as i64);
    let matrix = theta.conform(&[shape[0].clone(), rows.clone(), rows + 1]).widened();
    let column = |position: usize| (0..spatial).fold(matrix.pick(2, position as i64), |column, _| column.unsqueeze(1));
    let term = |axis: usize| {
        let size = &shape[2 + axis];
        let doubled = node.emitter.iota(size, matrix.dtype()) * 2;
        let coordinates = if aligns { doubled / &(size - 1).greater(1) } else { (doubled + 1) / size } - 1;
        coordinates.along(1 + axis, spatial + 2) * column(spatial - 1 - axis)
    };
    Ok((total(&(0..spatial).map(term).collect::<Vec<_>>()) + column(spatial)).cast_like(theta))
}

fn roi_align<'e>(node: Node<'e>) -> Result<Array<'e>> {
    let (x, batches) = (image(node)?, node.input(2)?.flatten());
    node.ensure(x.rank() == 4, format!("{x} should have 4 axes"))?;
    let regions = node.input(1)?.conform(&[batches.size(0), 4.into()]);
    let bins = ["output_height", "output_width"].map(|name| node.get_or(name, 1));
    let default = if node.opset() < 16 { "output_half_pixel" } else { "half_pixel" };
    let is_centred = node.get_or("coordinate_transformation_mode", default) == "half_pixel";
    let (scale, ratio) = (node.get_or("spatial_scale", 1.0), node.get_or("sampling_ratio", 0));
    let takes_max = node.get_or("mode", "avg") == "max";
    let shape = [batches.size(0), x.size(1), bins[0].into(), bins[1].into()];
    Ok(node.emitter.generate(&shape, &[x, regions, batches], |index, tensors| {
        let plane = [tensors[2].at(&index[..1]).position_in(&x.size(0)), index[1]];
        let [rows, columns] = [0, 1].map(|axis| {
            let edge = |first: i64| tensors[1].at(&[index[0], index[0].like(first + 1 - axis as i64)]).real() * scale;
            let (start, length) = (edge(0), edge(2) - edge(0));
            let (start, length) = if is_centred { (start - 0.5, length) } else { (start, length.no_less_than(1)) };
            let bin = length / bins[axis];
            // A region far larger than the image would otherwise loop for as long as its data says.
            let count =
                if ratio > 0 { bin.like(ratio) } else { bin.map(ScalarOp::Ceil).clamp(0, &(x.size(2 + axis) * 4)) };
            (start + index[2 + axis].cast_like(bin) * bin, bin / count, count)
        });
        let along = |(start, step, _): (Array<'e>, Array<'e>, _), sample: Array<'e>, size: Expr| {
            let coordinate = start + (sample.cast_like(start) + 0.5) * step;
            let is_outside = coordinate.less(-1) | coordinate.greater(&size);
            let hide = |tap: Tap<'e>| Tap { weight: tap.weight.replace(is_outside, 0), ..tap };
            taps(coordinate.clamp(0, &(size - 1)), "linear").into_iter().map(hide).collect()
        };
        let (width, count) = (columns.2.cast(DType::U32), rows.2 * columns.2);
        let first = count.like(if takes_max { f64::NEG_INFINITY } else { 0.0 });
        let result = first.iterate(count.cast(DType::U32), |sample, so_far| {
            let sample = sample.cast(DType::U32);
            let taps = [along(rows, sample / width, x.size(2)), along(columns, sample % width, x.size(3))];
            corners(tensors[0], plane, &taps).into_iter().fold(so_far, |a, b| if takes_max { a.max(b) } else { a + b })
        });
        if takes_max { result } else { result / count }.replace(count.equals(0), 0).cast_like(x)
    }))
}

fn max_roi_pool(node: Node) -> Result<Array> {
    let (x, regions, bins) = (image(node)?, node.input(1)?, window::list(node, "pooled_shape", 2, 1)?);
    node.ensure(x.rank() == 4, format!("{x} should have 4 axes"))?;
    let (regions, scale) = (regions.conform(&[regions.size(0), 5.into()]), node.get_or("spatial_scale", 1.0));
    let shape = [regions.size(0), x.size(1), bins[0].into(), bins[1].into()];
    Ok(node.emitter.generate(&shape, &[x, regions], |index, tensors| {
        let field = |position: i64| tensors[1].at(&[index[0], index[0].like(position)]).real();
        let [(top, height), (left, width)] = [0, 1].map(|axis| {
            let [first, last] = [2, 4].map(|position| (field(position - axis as i64) * scale).map(ScalarOp::Round));
            let (bin, position) = ((last - first + 1).no_less_than(1) / bins[axis], index[2 + axis].cast_like(first));
            let edges = [(position * bin).floor(), ((position + 1) * bin).map(ScalarOp::Ceil)];
            let [start, end] = edges.map(|edge| (edge + first).clamp(0, &x.size(2 + axis)).cast(DType::U32));
            (start, end.max(start) - start)
        });
        let (batch, count) = (field(0).position_in(&x.size(0)), height * width);
        let largest = field(0).like(f64::NEG_INFINITY).iterate(count, |position, so_far| {
            let position = position.cast(DType::U32);
            so_far
                .no_less_than(tensors[0].at(&[batch, index[1], top + position / width, left + position % width]).real())
        });
        largest.replace(count.equals(0), 0).cast_like(x)
    }))
}

fn deform_conv<'e>(node: Node<'e>) -> Result<Array<'e>> {
    let (x, filter) = (image(node)?, node.input(1)?);
    let ((window, groups), offset_groups) = (window_and_groups(node, filter)?, node.get_or("offset_group", 1));
    let slides = Slide::over(node, x, &window)?;
    let (rank, taps_per_window) = (slides.len(), element_count(&window));
    let outputs: Vec<_> = slides.iter().zip(&x.shape()[2..]).map(|(slide, size)| slide.count(size)).collect();
    // From here on the axes are `[batch, channels, taps, outputs..]`.
    let shape = [&x.shape()[..2], std::slice::from_ref(&taps_per_window), &outputs].concat();
    let channels_per_group = x.split_axis(1, offset_groups).size(2);
    let per_channel = |given: Array<'e>, components: i64, component: i64| {
        let depth = &taps_per_window * offset_groups * components;
        let given = given.conform(&[&[x.size(0), depth], &outputs[..]].concat());
        given.reindex(shape.clone(), |index| {
            let depth =
                (index[1].floor_div(&channels_per_group) * &taps_per_window + &index[2]) * components + component;
            [&[index[0].clone(), depth], &index[3..]].concat()
        })
    };
    let offsets = node.input(2)?;
    let coordinates = slides.iter().enumerate().map(|(axis, slide)| {
        let iota = |size: &Expr| node.emitter.iota(size, x.real().dtype());
        let taps = (iota(&slide.taps) * slide.dilation).along(axis, rank).broadcast(&window).along(2, rank + 3);
        let starts = (iota(&outputs[axis]) * slide.stride - &slide.margins.0).along(3 + axis, rank + 3);
        starts + taps + per_channel(offsets, rank as i64, axis as i64).real()
    });
    let samples =
        node.emitter.generate(&shape, &[x].into_iter().chain(coordinates).collect::<Vec<_>>(), |index, tensors| {
            let taps: Vec<_> = tensors[1..].iter().map(|coordinates| taps(coordinates.at(index), "linear")).collect();
            total(&corners(tensors[0], [index[0], index[1]], &taps)).cast_like(x)
        });
    let samples = node.optional(4).map_or(samples, |mask| samples * per_channel(mask, 1, 0)).split_axis(1, groups);
    let filters = filter.reshape([filter.size(0), filter.size(1), taps_per_window.clone()]).split_axis(0, groups);
    let spatial: Vec<_> = (5..5 + rank).collect();
    let (own, result) = ([&[0, 1, 3, 4], &spatial[..]].concat(), [&[0, 1, 2], &spatial[..]].concat());
    Ok(add_bias(samples.contract(&own, filters, &[1, 2, 3, 4], &result).merge_axes(1), node.optional(3)))
}
