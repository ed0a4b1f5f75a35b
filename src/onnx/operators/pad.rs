//! Padding and cropping. Every mode is a view.

use super::{Array, Node, Operator, Result, op};
use crate::ir::{Expr, View};

pub const OPERATORS: &[Operator] = &[
    op("Pad", pad).with(&["mode=constant|edge|reflect|wrap pads paddings value"]),
    op("CenterCropPad", center_crop_pad).with(&["axes"]),
];

/// What is added before an axis and after it. A negative amount crops.
pub type Margins = (Expr, Expr);

impl<'e> Array<'e> {
    /// Pads the last axes with `fill`, or else with zeros.
    pub fn pad(self, margins: &[Margins], fill: Option<Self>) -> Self {
        let view = padded_view(self, margins, |position, _| position);
        self.filled_view(view.padded(&self.shape()), fill)
    }
}

/// The view that reads each of the last axes at `source(position, size)`, where a position may be outside the axis.
fn padded_view(x: Array, margins: &[Margins], source: impl Fn(Expr, &Expr) -> Expr) -> View {
    let (sizes, first) = (x.shape(), x.rank() - margins.len());
    let mut shape = sizes.clone();
    shape[first..].iter_mut().zip(margins).for_each(|(size, (before, after))| *size = &*size + before + after);
    View::new(shape, |index| {
        let digit = |axis: usize| match axis.checked_sub(first).map(|position| &margins[position]) {
            Some((before, after)) if *before != 0 || *after != 0 => source(&index[axis] - before, &sizes[axis]),
            _ => index[axis].clone(),
        };
        (0..index.len()).map(digit).collect()
    })
}

fn pad(node: Node) -> Result<Array> {
    let x = node.input(0)?;
    let pads = node.sizes(if node.opset() < 2 { "paddings" } else { "pads" }, 1)?.unwrap_or_default();
    let axes = node.emitter.axes(&node.integers("axes", 3)?.unwrap_or((0..x.rank() as i64).collect()), x.rank())?;
    node.ensure(pads.len() == 2 * axes.len(), format!("{pads:?} is not two pads for each of {} axes", axes.len()))?;
    let mut margins = vec![Margins::default(); x.rank()];
    for (position, &axis) in axes.iter().enumerate() {
        margins[axis] = (pads[position].clone(), pads[axes.len() + position].clone());
    }
    let fill = node.optional(2).filter(|fill| fill.element_count() != 0).map(Array::single);
    let fill = node.get::<f64>("value").map(|value| x.like(value)).or(fill);
    let source: fn(Expr, &Expr) -> Expr = match node.get_or("mode", "constant") {
        "edge" => |position, size| position.greater(0).lesser(size - 1),
        "reflect" => reflect,
        "wrap" => wrap,
        _ => return Ok(x.pad(&margins, fill)),
    };
    // What is cropped is gone before the rest is repeated.
    let limit =
        |pick: fn(&Expr) -> Expr| margins.iter().map(|(before, after)| (pick(before), pick(after))).collect::<Vec<_>>();
    let x = x.view(padded_view(x, &limit(|pad| pad.lesser(0)), |position, _| position));
    let margins = limit(|pad| pad.greater(0));
    for (size, _) in x.shape().iter().zip(&margins).filter(|(_, (before, after))| *before != 0 || *after != 0) {
        node.emitter.require_at_most(1, size, || format!("{x} has no elements to pad with"));
    }
    Ok(x.view(padded_view(x, &margins, source)))
}

/// A position that is not negative, and is the same modulo `period`. Kernels cannot divide a negative one.
fn wrap(position: Expr, period: &Expr) -> Expr {
    let lowest = position.replace_atoms(&mut |atom| matches!(atom, crate::ir::expr::Atom::Var(_)).then(Expr::default));
    (position - &lowest + lowest.modulo(period)).modulo(period)
}

fn reflect(position: Expr, size: &Expr) -> Expr {
    let period: Expr = (size - 1) * 2;
    let distance = position.greater(-&position);
    let folded = if distance.is_at_most(&period) { distance } else { distance.modulo(period.greater(1)) };
    folded.lesser(period - &folded)
}

fn center_crop_pad(node: Node) -> Result<Array> {
    let (x, sizes) = (node.input(0)?, node.input(1)?.sizes()?);
    let axes = node.emitter.axes(&node.get_or("axes", (0..x.rank() as i64).collect::<Vec<_>>()), x.rank())?;
    node.ensure(sizes.len() == axes.len(), format!("{sizes:?} is not one size for each of {} axes", axes.len()))?;
    let mut margins = vec![Margins::default(); x.rank()];
    for (axis, size) in axes.into_iter().zip(sizes) {
        let growth = size - x.size(axis);
        let before = growth.greater(0).floor_div(2) - (-&growth).greater(0).floor_div(2);
        margins[axis] = (before.clone(), growth - before);
    }
    Ok(x.pad(&margins, None))
}
