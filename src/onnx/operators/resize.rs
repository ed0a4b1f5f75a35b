//! Resizing, one axis at a time.
//!
//! Coordinates are exact fractions. In floats, a device's last bit would decide which element is nearest.

use super::{Array, Node, Operator, Result, op};
use crate::DType;
use crate::ir::Expr;
use crate::ir::expr::common_divisor;
use crate::onnx::ImportError;
use crate::onnx::emit::replaced;

const RESIZE: &[&str] = &[
    "antialias axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear|cubic",
    "keep_aspect_ratio_policy=stretch|not_larger|not_smaller nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil",
    "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|\
     tf_half_pixel_for_nn|tf_crop_and_resize",
];

pub const OPERATORS: &[Operator] = &[
    op("Resize", resize).with(RESIZE),
    op("Upsample", resize).with(&["mode=nearest|linear|bilinear scales"]).since(7),
];

/// More taps than this are summed by a reduction, and not one by one.
const MOST_UNROLLED_TAPS: i64 = 4;

/// What becomes of one axis.
struct Target {
    size: Expr,
    /// The output has `scale.0` elements for every `scale.1` of the input.
    scale: (Expr, Expr),
}

fn resize(node: Node) -> Result<Array> {
    let input = node.input(0)?;
    let axes = node.emitter.axes(&node.get_or("axes", (0..input.rank() as i64).collect::<Vec<_>>()), input.rank())?;
    let is_old = node.opset() < 11;
    let mode = node.get_or("coordinate_transformation_mode", if is_old { "asymmetric" } else { "half_pixel" });
    let region = node.optional(1).filter(|_| mode == "tf_crop_and_resize");
    let is_nearest = node.get_or("mode", "nearest") == "nearest";
    let rounding = node.get_or("nearest_mode", "round_prefer_floor");
    node.ignore(&["antialias", "cubic_coeff_a", "exclude_outside", "extrapolation_value"]);

    let mut x = if is_nearest { input } else { input.real() };
    let mut is_outside = node.emitter.number(DType::Bool, 0.0);
    for (position, (&axis, target)) in axes.iter().zip(targets(node, input, &axes)?).enumerate() {
        let size = x.size(axis);
        node.emitter.require_at_most(target.size.lesser(1), &size, || format!("{input} has nothing to sample"));
        let samples = if mode == "tf_crop_and_resize" {
            let region = region.ok_or_else(|| node.invalid("it has no region of interest"))?.flatten().cast(DType::F32);
            let coordinates =
                crop(region.pick(0, position as i64), region.pick(0, (axes.len() + position) as i64), &size, &target);
            is_outside = is_outside | (coordinates.less(0) | coordinates.greater(&(&size - 1))).along(axis, x.rank());
            Samples {
                whole: coordinates.floor().cast(DType::I32),
                fraction: coordinates - coordinates.floor(),
                line: None,
            }
        } else if target.size == size && target.scale.0 == target.scale.1 {
            continue;
        } else {
            Samples::on(node, Line::new(node, mode, &size, &target), &target.size)
        };
        x = match (is_nearest, is_old) {
            (true, true) if target.scale.1.is_at_most(&target.scale.0) => samples.nearest(x, axis, "floor"),
            (true, true) => samples.nearest(x, axis, "ceil"),
            (true, false) => samples.nearest(x, axis, rounding),
            (false, _) => samples.interpolate(node, x, axis, &target)?,
        };
    }
    if region.is_some() {
        x = x.replace(is_outside, node.get_or("extrapolation_value", 0.0));
    }
    Ok(if x.is_float() && !input.is_float() { x.round().saturate(input.dtype()) } else { x.cast_like(input) })
}

fn targets(node: Node, x: Array, axes: &[usize]) -> Result<Vec<Target>> {
    let given = |position| node.optional(position).filter(|list| list.element_count() != 0);
    let policy = node.get_or("keep_aspect_ratio_policy", "stretch");
    let scales = given(if node.opset() < 11 { 1 } else { 2 });
    let mismatch = format!("it needs one scale or one size for each of {} axes", axes.len());
    let Some(sizes) = given(3) else {
        let scales = node.get("scales").map_or_else(|| scales.map_or(Ok(Vec::new()), Array::numbers), Ok)?;
        node.ensure(scales.len() == axes.len(), mismatch)?;
        node.ensure(
            scales.iter().all(|scale| (1e-6..1e6).contains(scale)),
            format!("{scales:?} are not usable scales"),
        )?;
        return Ok(axes.iter().zip(scales).map(|(&axis, scale)| Target::scaled(&x.size(axis), scale as f32)).collect());
    };
    let sizes = sizes.sizes()?;
    node.ensure(sizes.len() == axes.len(), mismatch)?;
    let ratios = sizes.into_iter().zip(axes).map(|(size, &axis)| (size, x.size(axis)));
    if policy == "stretch" {
        return Ok(ratios.map(|(size, old)| Target { scale: lowest_terms(&size, &old), size }).collect());
    }
    let ratios: Option<Vec<_>> = ratios.map(|(new, old)| new.as_constant().zip(old.as_constant())).collect();
    let order = |a: &(i64, i64), b: &(i64, i64)| (a.0 as f64 * b.1 as f64).total_cmp(&(b.0 as f64 * a.1 as f64));
    let ratios = ratios.ok_or(ImportError::NeedsShapes)?.into_iter();
    let (new, old) = if policy == "not_larger" { ratios.min_by(order) } else { ratios.max_by(order) }.unwrap_or((1, 1));
    let size = |axis| (x.size(axis) * new * 2 + old).floor_div(2 * old);
    Ok(axes.iter().map(|&axis| Target { size: size(axis), scale: lowest_terms(&new.into(), &old.into()) }).collect())
}

impl Target {
    /// Takes `scale` for the simplest fraction that rounds to it: 0.6 is 3/5.
    fn scaled(size: &Expr, scale: f32) -> Self {
        let (mut previous, mut ratio, mut rest) = ((1, 0), (scale as i64, 1), f64::from(scale).fract());
        while (ratio.0 as f64 / ratio.1 as f64) as f32 != scale {
            let term = rest.recip() as i64;
            (previous, ratio) = (ratio, (term * ratio.0 + previous.0, term * ratio.1 + previous.1));
            rest = rest.recip().fract();
        }
        let size = match size.as_constant() {
            Some(size @ ..0x100_0000) => ((size as f32 * scale) as i64).into(),
            _ => (size * ratio.0).floor_div(ratio.1),
        };
        Self { size, scale: (ratio.0.into(), ratio.1.into()) }
    }
}

fn lowest_terms(a: &Expr, b: &Expr) -> (Expr, Expr) {
    if let (Some(x @ 1..), Some(y @ 1..)) = (a.as_constant(), b.as_constant()) {
        let divisor = common_divisor(x, y);
        return (a.floor_div(divisor), b.floor_div(divisor));
    }
    let whole = a.exact_div(b).map(|quotient| (quotient, 1.into()));
    whole.or_else(|| Some((1.into(), b.exact_div(a)?))).unwrap_or((a.clone(), b.clone()))
}

/// The coordinates of a crop from `start` to `end`, which are fractions of the axis.
fn crop<'e>(start: Array<'e>, end: Array<'e>, size: &Expr, target: &Target) -> Array<'e> {
    let (steps, span) = (start.like(&(&target.size - 1)), (end - start) * &(size - 1));
    let travelled = start.emitter.iota(&target.size, DType::F32) * span / steps.no_less_than(1);
    travelled.replace(steps.equals(0), span * 0.5) + start * &(size - 1)
}

/// Output `i` samples the input at `(slope * i + offset) / unit`.
#[derive(Clone)]
struct Line {
    slope: Expr,
    offset: Expr,
    unit: Expr,
}

impl Line {
    fn new(node: Node, mode: &str, size: &Expr, target: &Target) -> Self {
        let (new, old) = (target.scale.0.greater(1), target.scale.1.clone());
        if mode == "pytorch_half_pixel" && target.size.as_constant().is_none() {
            node.emitter.require_at_most(2, &target.size, || "an axis is resized to one element".to_owned());
        }
        let (slope, offset, unit) = match mode {
            "asymmetric" => (old, 0.into(), new),
            "align_corners" => {
                let (slope, unit) = lowest_terms(&(size - 1), &(&target.size - 1).greater(1));
                (slope, 0.into(), unit)
            }
            "pytorch_half_pixel" if target.size == 1 => (0.into(), 0.into(), 1.into()),
            "tf_half_pixel_for_nn" => (&old * 2, old, new * 2),
            "half_pixel_symmetric" => (&old * 2, &old - &new + size * &new - &target.size * &old, new * 2),
            _ => (&old * 2, old - &new, new * 2),
        };
        Self { slope, offset, unit }
    }

    /// The line whose floor is this one's value rounded as `rounding` says.
    fn rounded(&self, rounding: &str) -> Self {
        let Self { slope, offset, unit } = self;
        let halves = match rounding {
            "floor" => return self.clone(),
            "ceil" => unit * 2 - 1,
            "round_prefer_ceil" => unit.clone(),
            _ => unit - 1,
        };
        Self { slope: slope * 2, offset: offset * 2 + halves, unit: unit * 2 }
    }

    fn floor(&self, position: &Expr) -> Expr {
        (&self.slope * position + &self.offset).floor_div(&self.unit)
    }
}

/// Where the outputs along one axis sample the input.
struct Samples<'e> {
    whole: Array<'e>,
    fraction: Array<'e>,
    /// The same as an index map, unless that would overflow a kernel's 32 bits. With it, reading is a view.
    line: Option<Line>,
}

impl<'e> Samples<'e> {
    fn on(node: Node<'e>, line: Line, count: &Expr) -> Self {
        const LARGEST: i64 = 1 << 29;
        let highest = &line.slope * count + &line.offset + &line.unit;
        let fits = !Expr::from(LARGEST).is_at_most(&highest);
        if fits {
            node.emitter.require_at_most(highest, LARGEST, || "the sizes overflow 32-bit coordinates".to_owned());
        }
        let scaled = node.emitter.iota(count, if fits { DType::I32 } else { DType::I64 }) * &line.slope + &line.offset;
        let whole = scaled.floor_div(&line.unit);
        let fraction = (scaled - whole * &line.unit).cast(DType::F32) / &line.unit;
        Self { whole: whole.cast(DType::I32), fraction, line: fits.then_some(line) }
    }

    fn nearest(&self, x: Array<'e>, axis: usize, rounding: &str) -> Array<'e> {
        let last = x.size(axis) - 1;
        if let Some(line) = &self.line {
            return x.reindex_axis(axis, self.whole.size(0), |digit| {
                line.rounded(rounding).floor(digit).greater(0).lesser(last)
            });
        }
        let rounds_up = match rounding {
            "floor" => self.fraction.greater(1),
            "ceil" => self.fraction.greater(0),
            "round_prefer_ceil" => self.fraction.greater_or_equal(0.5),
            _ => self.fraction.greater(0.5),
        };
        x.take(axis, (self.whole + rounds_up.cast(DType::I32)).clamp(0, &last))
    }

    fn interpolate(&self, node: Node<'e>, x: Array<'e>, axis: usize, target: &Target) -> Result<Array<'e>> {
        let is_cubic = node.get_or("mode", "nearest") == "cubic";
        let (antialiases, excludes) = (node.get_or("antialias", false), node.get_or("exclude_outside", false));
        // Antialiasing stretches the filter by as much as the axis shrinks.
        let stretch = match (target.scale.0.as_constant(), target.scale.1.as_constant()) {
            _ if !antialiases || target.scale.1.is_at_most(&target.scale.0) => 1.0,
            (Some(new), Some(old)) => old as f64 / new.max(1) as f64,
            _ => return Err(ImportError::NeedsShapes),
        };
        let radius = (stretch * if is_cubic { 2.0 } else { 1.0 }).ceil() as i64;
        let (taps, last) = (Expr::from(radius) * 2, x.size(axis) - 1);
        let offsets = node.emitter.iota(&taps, DType::I32) - (radius - 1);
        let positions = self.whole.unsqueeze(1) + offsets;
        let distances = (offsets.cast(DType::F32) - self.fraction.unsqueeze(1)).abs().scaled(stretch.recip());
        let mut weights = if is_cubic {
            cubic(distances, node.get_or("cubic_coeff_a", -0.75))
        } else {
            (1.0 - distances).no_less_than(0)
        };
        if excludes {
            weights = weights.replace(positions.less(0) | positions.greater(&last), 0);
        }
        if excludes || stretch != 1.0 {
            weights = weights / weights.sum(&[1]);
        }
        let neighbours = match &self.line {
            Some(line) => x.reindex(replaced(&x.shape(), axis, positions.shape()), |index| {
                let position = (line.floor(&index[axis]) + &index[axis + 1] - (radius - 1)).greater(0).lesser(&last);
                [&index[..axis], &[position], &index[axis + 2..]].concat()
            }),
            None => x.take(axis, positions.clamp(0, &last)),
        };
        let weights = weights.cast_like(x).reshape(replaced(&vec![1.into(); x.rank()], axis, weights.shape()));
        if radius > MOST_UNROLLED_TAPS / 2 {
            return Ok((neighbours * weights).sum(&[axis + 1]).squeeze(&[axis + 1]));
        }
        let term = |tap: i64| neighbours.pick(axis + 1, tap) * weights.pick(axis + 1, tap);
        Ok((1..2 * radius).map(term).fold(term(0), |sum, term| sum + term))
    }
}

/// Keys's cubic filter at a distance that is not negative.
pub fn cubic(distance: Array, a: f64) -> Array {
    let near = (distance * (a + 2.0) - (a + 3.0)) * distance * distance + 1;
    let far = (((distance - 5) * distance + 8) * distance - 4) * a;
    distance.less_or_equal(1).select(near, distance.less(2).select(far, 0))
}
