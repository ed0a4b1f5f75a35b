//! Convolutions, pools and resizes, on tensors whose axes are a batch, channels and an image.

use gridloom::DType::F32;

use super::products::MOST_PRODUCTS;
use super::{ensure, float};
use crate::random_graphs::graph::{Graph, Node, list};
use crate::random_graphs::rounding::Rule::*;
use crate::random_graphs::size::{Size, divisors, random_size, volume};

/// The number of channels and the image's sizes, if none of them is ever empty.
fn image(g: &Graph, x: Node) -> Option<(usize, Vec<Size>)> {
    let shape = g.shape(x);
    ensure(x.dtype.is_float() && shape.len() > 2 && shape[1..].iter().all(|size| size.least() > 0))?;
    Some((shape[1].fixed()?, shape[2..].to_vec()))
}

fn window(g: &mut Graph, rank: usize) -> Vec<usize> {
    let square = g.pick([Some(1), Some(3), Some(3), None]);
    (0..rank).map(|_| square.unwrap_or_else(|| g.rng.usize(1..6))).collect()
}

fn steps(g: &mut Graph, rank: usize) -> Vec<usize> {
    let is_dense = !g.one_in(3);
    (0..rank).map(|_| if is_dense { 1 } else { g.rng.usize(1..3) }).collect()
}

/// Attributes with enough padding to make room for a window, or with none if there is room already.
fn placement(g: &mut Graph, image: &[Size], window: &[usize], dilations: &[usize]) -> String {
    let reaches: Vec<_> = window.iter().zip(dilations).map(|(taps, dilation)| (taps - 1) * dilation).collect();
    let is_padded = !g.one_in(4) || image.iter().zip(&reaches).any(|(size, &reach)| size.least() <= reach);
    let pads = reaches.iter().map(|reach| reach / 2).chain(reaches.iter().map(|reach| reach.div_ceil(2)));
    let (pads, strides) = (list(pads.map(|pad| if is_padded { pad } else { 0 })), list(steps(g, image.len())));
    format!("kernel_shape={}, pads={pads}, strides={strides}, dilations={}", list(window), list(dilations))
}

fn filter(g: &mut Graph, x: Node, channels: [usize; 2], window: &[usize]) -> Option<Node> {
    let shape: Vec<Size> = channels.iter().chain(window).map(|&size| size.into()).collect();
    g.weights(x.dtype, &shape)
}

pub fn convolve(g: &mut Graph, x: Node) -> Option<Node> {
    let (channels, image) = image(g, x)?;
    let any = g.rng.choice(divisors(channels))?;
    let groups = g.pick([1, 1, 1, channels, any]);
    let filters = match groups {
        1 if channels >= 16 => g.pick([channels, 8, 19, 48]),
        1 => random_size(&mut g.rng).max(1),
        _ => groups * g.pick([1, 1, 2, 5]),
    };
    let (window, dilations) = (window(g, image.len()), steps(g, image.len()));
    let taps: usize = window.iter().product();
    ensure(volume(&g.shape(x)) * taps * filters / groups <= 4 * MOST_PRODUCTS)?;
    let weights = filter(g, x, [filters, channels / groups], &window)?;
    let bias = if g.rng.bool() { g.weights(x.dtype, &[filters.into()])?.to_string() } else { String::new() };
    let (terms, placement) = (channels / groups * taps, placement(g, &image, &window, &dilations));
    let rule = if window == [3, 3] && channels / groups >= 16 { Transforms(terms) } else { Multiplies(terms) };
    g.add(rule, format!("Conv({x}, {weights}, {bias}, group={groups}, {placement})"))
}

pub fn convolve_transposed(g: &mut Graph, x: Node) -> Option<Node> {
    let (channels, image) = image(g, x)?;
    let (groups, filters, window) = (g.pick([1, 1, channels]), g.rng.usize(1..6), window(g, image.len()));
    let (taps, stride) = (window.iter().product::<usize>(), g.rng.usize(1..4));
    ensure(volume(&g.shape(x)) * taps * filters * stride.pow(image.len() as u32) <= MOST_PRODUCTS)?;
    let weights = filter(g, x, [channels, filters], &window)?;
    let pads = list([&window[..], &window].concat().into_iter().map(|taps| g.rng.usize(..=(taps - 1) / 2)));
    let attributes = format!("group={groups}, pads={pads}, strides={}", list(vec![stride; image.len()]));
    g.add(Multiplies(channels / groups * taps), format!("ConvTranspose({x}, {weights}, {attributes})"))
}

pub fn pool(g: &mut Graph, x: Node) -> Option<Node> {
    let (_, image) = image(g, x)?;
    let window = window(g, image.len());
    let (taps, placement) = (window.iter().product(), placement(g, &image, &window, &vec![1; image.len()]));
    ensure(volume(&g.shape(x)) * taps <= MOST_PRODUCTS / 8)?;
    match g.rng.u8(..5) {
        0 => g.add(Averages(volume(&image)), format!("GlobalAveragePool({x})")),
        counted @ (1 | 2) => {
            g.add(Averages(taps), format!("AveragePool({x}, count_include_pad={}, {placement})", counted - 1))
        }
        _ => g.add(Moves, format!("MaxPool({x}, {placement})")),
    }
}

/// The scales are powers of two, so that every engine finds the same source for an element.
pub fn resize(g: &mut Graph, x: Node) -> Option<Node> {
    let (_, image) = image(g, x)?;
    ensure(x.dtype == F32 && image.len() == 2)?;
    let scales = image.iter().map(|size| if size.least() > 1 { g.pick(["2.0", "1.0", "0.5"]) } else { "2.0" });
    let scales = list(["1.0", "1.0"].into_iter().chain(scales));
    let (mode, rule) = g.pick([("nearest", Moves), ("linear", Averages(4))]);
    let mapping = g.pick(["half_pixel", "asymmetric"]);
    g.add(rule, format!("Resize({x}, _, {scales}, mode={mode}, coordinate_transformation_mode={mapping})"))
}

pub fn shuffle_pixels(g: &mut Graph, x: Node) -> Option<Node> {
    let (channels, image) = image(g, x)?;
    ensure(float(x)? == F32 && image.len() == 2 && channels.is_multiple_of(4))?;
    let mode = g.pick(["DCR", "CRD"]);
    g.add(Moves, format!("DepthToSpace({x}, blocksize=2, mode={mode})"))
}
