//! Fourier transforms, and the windows and filter banks that go with them.

use std::f64::consts::TAU;

use super::{Array, Node, Operator, Result, op};
use crate::DType;
use crate::ir::{Expr, ScalarOp, ScalarType};
use crate::onnx::emit::replaced;

const WINDOW: &str = "output_datatype:type periodic";

pub const OPERATORS: &[Operator] = &[
    op("DFT", dft).with(&["axis inverse onesided"]),
    op("STFT", stft).with(&["onesided"]),
    op("HannWindow", |node| cosine_window(node, &[0.5, -0.5])).with(&[WINDOW]),
    op("HammingWindow", hamming_window).with(&[WINDOW, "alpha beta"]),
    op("BlackmanWindow", |node| cosine_window(node, &[0.42, -0.5, 0.08])).with(&[WINDOW]),
    op("MelWeightMatrix", mel_weight_matrix).with(&["output_datatype:type"]),
];

/// A transform this short is one matrix product, which a device does faster than several smaller ones.
const LONGEST_DIRECT: i64 = 64;

/// A transform takes a table of as many roots of unity as it has elements.
const LONGEST_TRANSFORM: i64 = 1 << 24;

/// Transforms of one length or its factors, along the last axis but one. The last holds real and imaginary parts.
struct Fourier<'e> {
    length: i64,
    /// For each root of unity, the 2 by 2 matrix that multiplies by it.
    roots: Array<'e>,
}

impl<'e> Fourier<'e> {
    fn new(node: Node<'e>, length: i64, dtype: DType, is_inverse: bool) -> Result<Self> {
        if !(1..=LONGEST_TRANSFORM).contains(&length) {
            return Err(node.unsupported(format!("the length must be from 1 to {LONGEST_TRANSFORM}, not {length}")));
        }
        let entry = |position: usize| {
            // Whole quarter turns are taken out first, so that the roots on the axes are exact.
            let quarters = (position / 4 * 4) as i64;
            let (sine, cosine) = (TAU * (quarters % length) as f64 / (4 * length) as f64).sin_cos();
            let (cosine, sine) = (0..quarters / length).fold((cosine, sine), |(x, y), _| (-y, x));
            let sine = if is_inverse { sine } else { -sine };
            ScalarType::from(dtype).encode([cosine, sine, -sine, cosine][position % 4])
        };
        let roots = node.emitter.list(dtype, (0..4 * length as usize).map(entry));
        Ok(Self { length, roots: roots.reshape([length.into(), 2.into(), 2.into()]) })
    }

    /// `[rows, columns, parts, 2]`: the root of order `order` to the power of row times column.
    fn powers(&self, rows: i64, columns: i64, order: i64, parts: Expr) -> Array<'e> {
        self.roots.reindex([rows.into(), columns.into(), parts, 2.into()], |index| {
            vec![(&index[0] * &index[1]).modulo(order) * (self.length / order), index[2].clone(), index[3].clone()]
        })
    }

    /// Transforms `[rows, length, parts]` by Cooley and Tukey's rule, down to short or prime lengths.
    fn transform(&self, x: Array<'e>, length: i64) -> Array<'e> {
        let factor = (2..=length.isqrt()).rev().find(|factor| length % factor == 0).filter(|_| length > LONGEST_DIRECT);
        let Some(inner) = factor else {
            return x.contract(&[0, 3, 4], self.powers(length, length, length, x.size(2)), &[3, 1, 4, 2], &[0, 1, 2]);
        };
        let (rows, outer) = (x.size(0), length / inner);
        let unmerge = |x: Array<'e>, count: i64| x.reshape(replaced(&x.shape(), 0, [rows.clone(), count.into()]));
        let first = unmerge(self.transform(x.split_axis(1, outer).move_axis(2, 1).merge_axes(0), outer), inner);
        let twiddles = self.powers(inner, outer, length, 2.into());
        let [real, imaginary] = [0, 1].map(|part| first.slice(3, part, 1) * twiddles.pick(2, part));
        let second = self.transform((real + imaginary).move_axis(2, 1).merge_axes(0), inner);
        unmerge(second, outer).move_axis(2, 1).merge_axes(1)
    }

    /// Transforms `x` along its last axis but one, which is first cut or padded to the length.
    fn apply(&self, x: Array<'e>) -> Array<'e> {
        let (shape, axis) = (x.shape(), x.rank() - 2);
        x.emitter.require_at_most(x.size(axis + 1), 2, || format!("the last axis of {x} should hold 1 or 2 parts"));
        let fitted = x.pad(&[(0.into(), -x.size(axis) + self.length), Default::default()], None);
        let rows = crate::ir::expr::element_count(&shape[..axis]);
        let result = self.transform(fitted.reshape([rows, self.length.into(), x.size(axis + 1)]), self.length);
        result.reshape([&shape[..axis], &[self.length.into(), 2.into()]].concat())
    }
}

fn dft(node: Node) -> Result<Array> {
    let input = node.input(0)?.at_least(2)?;
    let stated = node.optional(2).map(Array::single_integer).transpose()?.or(node.get("axis"));
    let (axis, last) = (input.axis(stated.unwrap_or(if node.opset() < 20 { 1 } else { -2 }))?, input.rank() - 2);
    node.ensure(axis <= last, "the last axis holds real and imaginary parts")?;
    let (is_inverse, is_onesided) = (node.get_or("inverse", false), node.get_or("onesided", false));
    let mut x = input.widened().move_axis(axis, last);
    let length = match node.optional(1) {
        Some(length) => length.single_integer()?,
        None if is_inverse && is_onesided => 2 * (x.fixed_size(last)? - 1),
        None => x.fixed_size(last)?,
    };
    let fourier = Fourier::new(node, length, x.dtype(), is_inverse)?;
    if is_inverse && is_onesided {
        // Each frequency stands for its mirror image too, which adds as much again to the real part.
        let doubled = x.positions(last) * 2;
        x = x
            * (doubled.equals(0) | doubled.equals(length)).select(x.like(1), doubled.less(length).select(x.like(2), 0));
    }
    let result = fourier.apply(x);
    let result = match (is_inverse, is_onesided) {
        (true, true) => result.slice(last + 1, 0, 1) / length,
        (true, false) => result / length,
        (false, true) => result.slice(last, 0, length / 2 + 1),
        (false, false) => result,
    };
    Ok(result.move_axis(last, axis).cast_like(input))
}

fn stft(node: Node) -> Result<Array> {
    let (input, step, window) = (node.input(0)?, node.input(1)?.single_integer()?, node.optional(2));
    let signal = if input.rank() == 2 { input.unsqueeze(2) } else { input };
    node.ensure(signal.rank() == 3 && step > 0, format!("{input} cannot be cut into frames {step} apart"))?;
    let length = match (node.optional(3), window) {
        (Some(length), _) => length.single_integer()?,
        (None, Some(window)) => window.fixed_size(0)?,
        (None, None) => signal.fixed_size(1)?,
    };
    let fourier = Fourier::new(node, length, signal.widened().dtype(), false)?;
    node.emitter.require_at_most(length, signal.size(1), || format!("{input} is shorter than a frame"));
    let count = (signal.size(1) - length).floor_div(step) + 1;
    let frames = signal.widened().reindex(replaced(&signal.shape(), 1, [count, length.into()]), |index| {
        vec![index[0].clone(), &index[1] * step + &index[2], index[3].clone()]
    });
    let spectra = fourier.apply(window.map_or(frames, |window| frames * window.widened().along(2, 4)));
    Ok(spectra.slice(2, 0, if node.get_or("onesided", true) { length / 2 + 1 } else { length }).cast_like(input))
}

fn cosine_window<'e>(node: Node<'e>, coefficients: &[f64]) -> Result<Array<'e>> {
    let size = node.input(0)?.single_size()?;
    let period = if node.get_or("periodic", true) { size.clone() } else { &size - 1 };
    let angles = node.emitter.iota(&size, DType::F32) * TAU / &period.greater(1);
    let terms =
        (1..).zip(&coefficients[1..]).map(|(harmonic, &weight)| (angles * harmonic).map(ScalarOp::Cos) * weight);
    Ok(terms
        .fold(angles.like(coefficients[0]), |sum, term| sum + term)
        .cast(node.get_or("output_datatype", DType::F32)))
}

fn hamming_window(node: Node) -> Result<Array> {
    let alpha = if node.opset() < 29 { 25.0 / 46.0 } else { 0.54 };
    cosine_window(node, &[node.get_or("alpha", alpha), -node.get_or("beta", 1.0 - alpha)])
}

fn mel_weight_matrix(node: Node) -> Result<Array> {
    let [bins, length, rate, low, high] = node.inputs()?;
    let (bins, length, rate) = (bins.single_integer()?, length.single_integer()?, rate.single_number()?);
    node.ensure((0..LONGEST_TRANSFORM).contains(&bins), format!("it cannot have {bins} bins"))?;
    // Mels are proportional to these logarithms.
    let [low, high] = [low.single_number()?, high.single_number()?].map(|hertz| (hertz / 700.0).ln_1p());
    let edge = |position: usize| {
        let hertz = 700.0 * (low + (high - low) * position as f64 / (bins + 2) as f64).exp_m1();
        ScalarType::F32.encode(((length as f64 + 1.0) * hertz / rate).floor())
    };
    let edges = node.emitter.list(DType::F32, (0..bins as usize + 2).map(edge));
    let [left, centre, right] = [0, 1, 2].map(|start| edges.slice(0, start, bins));
    let frequencies = node.emitter.iota(&(length / 2 + 1).into(), DType::F32).unsqueeze(1);
    let rising = (frequencies - left) / (centre - left).no_less_than(1);
    let falling = (right - frequencies) / (right - centre).no_less_than(1);
    let weights =
        frequencies.less(centre).select(rising, falling).no_less_than(0).replace(frequencies.equals(centre), 1);
    Ok(weights.cast(node.get_or("output_datatype", DType::F32)))
}
