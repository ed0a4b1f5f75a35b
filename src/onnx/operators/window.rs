//! The geometry that convolutions and pools share.

use super::pad::Margins;
use super::{Array, Node, Result};
use crate::ir::Expr;

pub const ATTRIBUTES: &str = "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID| dilations kernel_shape pads strides";

/// How a window slides along one spatial axis.
#[derive(Clone)]
pub struct Slide {
    pub taps: Expr,
    pub stride: i64,
    pub dilation: i64,
    pub margins: Margins,
}

impl Slide {
    /// One for each size of `window`, with the node's explicit pads.
    pub fn read(node: Node, window: &[Expr]) -> Result<Vec<Self>> {
        let rank = window.len();
        let (strides, dilations) = (list(node, "strides", rank, 1)?, list(node, "dilations", rank, 1)?);
        let pads = list(node, "pads", 2 * rank, 0)?;
        let slide = |axis: usize| {
            node.emitter.require_at_most(1, &window[axis], || format!("the window {window:?} is empty"));
            let margins = (pads[axis].into(), pads[rank + axis].into());
            Self { taps: window[axis].clone(), stride: strides[axis], dilation: dilations[axis], margins }
        };
        Ok((0..rank).map(slide).collect())
    }

    /// The same over the spatial axes of `x`, with `auto_pad` applied.
    pub fn over(node: Node, x: Array, window: &[Expr]) -> Result<Vec<Self>> {
        node.ensure(x.rank() == window.len() + 2, format!("{x} does not suit the window {window:?}"))?;
        let (mut slides, auto_pad) = (Self::read(node, window)?, node.get_or("auto_pad", "NOTSET"));
        for (slide, size) in slides.iter_mut().zip(&x.shape()[2..]) {
            let missing: Expr = (size.ceil_div(slide.stride) - 1) * slide.stride + slide.reach() - size;
            match auto_pad {
                "VALID" => slide.margins = Margins::default(),
                "SAME_UPPER" | "SAME_LOWER" => slide.margins = halves(&missing.greater(0), auto_pad),
                _ => {}
            }
        }
        Ok(slides)
    }

    /// How many elements a window spans.
    pub fn reach(&self) -> Expr {
        (&self.taps - 1) * self.dilation + 1
    }

    /// How far a window can move on a padded axis of `size`.
    pub fn room(&self, size: &Expr) -> Expr {
        size + &self.margins.0 + &self.margins.1 - self.reach()
    }

    /// How many windows fit there.
    pub fn count(&self, size: &Expr) -> Expr {
        self.room(size).floor_div(self.stride) + 1
    }

    /// Where the tap of the window at `position` falls on the unpadded axis.
    pub fn source(&self, position: &Expr, tap: &Expr) -> Expr {
        position * self.stride + tap * self.dilation - &self.margins.0
    }
}

/// Shares padding between the two ends. `SAME_UPPER` puts the odd element last.
pub fn halves(total: &Expr, auto_pad: &str) -> Margins {
    let (less, more) = (total.floor_div(2), total - total.floor_div(2));
    if auto_pad == "SAME_UPPER" { (less, more) } else { (more, less) }
}

/// An attribute of `length` numbers, each at least `default`.
pub fn list(node: Node, name: &str, length: usize, default: i64) -> Result<Vec<i64>> {
    let list = node.get::<Vec<i64>>(name).filter(|list| !list.is_empty()).unwrap_or(vec![default; length]);
    let fits = list.len() == length && list.iter().all(|number| (default..=i32::MAX.into()).contains(number));
    node.ensure(fits, format!("its {name} should be {length} numbers of at least {default}, not {list:?}"))?;
    Ok(list)
}
