//! Views: every way of moving elements without computing on them.

use crate::ir::expr::{Expr, InRange, delinearize, identity_index, linearize};

/// A tensor whose element at index `(d0, d1, ..)` is the source's element at `map`.
///
/// Where a condition of `valid` fails, the element is the fill value instead. Elsewhere `map` is within the source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    /// The result's shape.
    pub shape: Vec<Expr>,
    /// One expression for each axis of the source, over [`identity_index`] of `shape`.
    pub map: Vec<Expr>,
    /// Conditions over the same variables.
    pub valid: Vec<InRange>,
}

impl View {
    /// A view of `shape` that reads the source at `map(index)` everywhere.
    pub fn new(shape: impl Into<Vec<Expr>>, map: impl FnOnce(&[Expr]) -> Vec<Expr>) -> Self {
        let shape = shape.into();
        Self { map: map(&identity_index(&shape)), shape, valid: Vec::new() }
    }

    /// Makes the view give the fill value wherever it would read outside a source of shape `source`.
    pub fn padded(self, source: &[Expr]) -> Self {
        let inside =
            self.map.iter().zip(source).map(|(value, extent)| InRange { value: value.clone(), extent: extent.clone() });
        let conditions: Vec<_> = inside.collect();
        self.only_where(conditions)
    }

    /// Makes the view give the fill value wherever one of `conditions` fails.
    pub fn only_where(mut self, conditions: impl IntoIterator<Item = InRange>) -> Self {
        for condition in conditions {
            if condition.decide() != Some(true) && !self.valid.contains(&condition) {
                self.valid.push(condition);
            }
        }
        self
    }

    /// The same elements in row-major order. The shapes must have as many elements.
    pub fn reshape(source: &[Expr], shape: impl Into<Vec<Expr>>) -> Self {
        let shape = shape.into();
        Self::new(shape.clone(), |index| {
            // Axes that stay at either end are kept out of the arithmetic, where symbols could hide that they cancel.
            let sized = |shape: &[Expr]| (0..shape.len()).filter(|&axis| shape[axis] != 1).collect::<Vec<_>>();
            let (from, to) = (sized(source), sized(&shape));
            let same = |&(&a, &b): &(&usize, &usize)| source[a] == shape[b];
            let head = from.iter().zip(&to).take_while(same).count();
            let tail = from[head..].iter().rev().zip(to[head..].iter().rev()).take_while(same).count();
            let pick = |axes: &[usize], of: &[Expr]| axes.iter().map(|&axis| of[axis].clone()).collect::<Vec<_>>();
            let (from_middle, to_middle) = (&from[head..from.len() - tail], &to[head..to.len() - tail]);
            let position = linearize(&pick(to_middle, index), &pick(to_middle, &shape));
            let middle = delinearize(&position, &pick(from_middle, source));
            let digits = [pick(&to[..head], index), middle, pick(&to[to.len() - tail..], index)].concat();
            let mut map = vec![Expr::default(); source.len()];
            from.into_iter().zip(digits).for_each(|(axis, digit)| map[axis] = digit);
            map
        })
    }

    /// Axis `i` of the result is axis `permutation[i]` of the source.
    pub fn transpose(source: &[Expr], permutation: &[usize]) -> Self {
        let shape: Vec<_> = permutation.iter().filter_map(|&axis| source.get(axis).cloned()).collect();
        Self::new(shape, |index| {
            let position = |axis| permutation.iter().position(|&taken| taken == axis);
            (0..source.len()).filter_map(|axis| index.get(position(axis)?).cloned()).collect()
        })
    }

    /// Repeats the source along new leading axes and its own axes of size 1, as NumPy does.
    pub fn broadcast(source: &[Expr], shape: impl Into<Vec<Expr>>) -> Self {
        Self::new(shape, |index| {
            let aligned = &index[index.len().saturating_sub(source.len())..];
            source.iter().zip(aligned).map(|(size, digit)| if *size == 1 { 0.into() } else { digit.clone() }).collect()
        })
    }

    /// The source's index for the result's `index`.
    pub fn source_index(&self, index: &[Expr]) -> Vec<Expr> {
        self.map.iter().map(|digit| digit.at(index)).collect()
    }

    /// The one view that does what this does to the result of `inner`, given that they have the same fill value.
    pub fn after(&self, inner: &View) -> Self {
        let merged = Self { shape: self.shape.clone(), map: inner.source_index(&self.map), valid: self.valid.clone() };
        merged.only_where(inner.valid.iter().map(|condition| condition.at(&self.map)))
    }

    /// Whether the view leaves a source of shape `source` as it is.
    pub fn is_identity(&self, source: &[Expr]) -> bool {
        self.valid.is_empty() && self.shape == source && self.map == identity_index(source)
    }
}
