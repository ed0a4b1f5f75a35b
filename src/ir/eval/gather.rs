//! Views of arrays. Packing a model's weights is this, so it works from tables, and on any part of the result alone.

use std::ops::Range;

use rayon::prelude::*;

use crate::Result;
use crate::ir::elements::store;
use crate::ir::expr::{Atom, linearize};
use crate::ir::{Elements, Expr, Storage, View};

/// A *row* is the last axes of the result, as few as have this many elements together.
const SHORTEST_ROW: usize = 256;

/// The bytes that one thread makes at a time, which stay in its cache.
const PART: usize = 512 << 10;

/// An index expression, with the terms of one variable looked up in tables.
struct Tabulated {
    /// What each axis before the row's adds.
    outer: Vec<Vec<i64>>,
    /// What each place in a row adds.
    row: Vec<i64>,
    /// The least and the greatest of those.
    span: [i64; 2],
    /// The terms of several variables.
    mixed: Expr,
}

impl Tabulated {
    fn new(expr: &Expr, shape: &[usize], outer_rank: usize) -> Self {
        let mut mixed = expr.clone();
        let tabulate = |(axis, &size): (usize, &usize)| {
            let is_other_var = |atom: &Atom| matches!(atom, Atom::Var(var) if var.id as usize != axis);
            let own: Expr =
                mixed.terms().iter().cloned().map(Expr::from).filter(|term| !term.any_atom(is_other_var)).sum();
            mixed = &mixed - &own;
            let mut index = vec![0; shape.len()];
            let value_at = |digit| {
                index[axis] = digit;
                own.evaluate(&index, &|_| None).unwrap_or(0)
            };
            (0..size as i64).map(value_at).collect()
        };
        let mut outer: Vec<Vec<i64>> = shape.iter().enumerate().map(tabulate).collect();
        let row = outer.drain(outer_rank..).fold(vec![0], |bases, table| {
            let mut sums = Vec::with_capacity(bases.len() * table.len());
            bases.iter().for_each(|base| sums.extend(table.iter().map(|part| part.wrapping_add(*base))));
            sums
        });
        let span = row.iter().fold([i64::MAX, i64::MIN], |[least, most], &part| [least.min(part), most.max(part)]);
        Self { outer, row, span, mixed }
    }

    /// Its values in a part of a row: a base, and what each place adds to it.
    fn values<'a>(&'a self, at: &RowPart<'_>, scratch: &'a mut Vec<i64>) -> (i64, &'a [i64]) {
        let base =
            self.outer.iter().zip(at.outer).map(|(table, &digit)| table[digit as usize]).fold(0, i64::wrapping_add);
        if let Some(constant) = self.mixed.as_constant() {
            return (base.wrapping_add(constant), &self.row[at.places.clone()]);
        }
        let mut index = [at.outer, &vec![0; at.shape.len()]].concat();
        let value = |place: usize| {
            delinearize(place, at.shape, &mut index[at.outer.len()..]);
            self.row[place].wrapping_add(self.mixed.evaluate(&index, &|_| None).unwrap_or(0))
        };
        scratch.clear();
        scratch.extend(at.places.clone().map(value));
        (base, scratch)
    }
}

/// Some consecutive elements of one row.
struct RowPart<'a> {
    /// The index along the axes before the row's.
    outer: &'a [i64],
    /// The sizes of the row's axes.
    shape: &'a [usize],
    places: Range<usize>,
}

fn delinearize(mut position: usize, shape: &[usize], index: &mut [i64]) {
    for (digit, &size) in index.iter_mut().zip(shape).rev() {
        (*digit, position) = ((position % size) as i64, position / size);
    }
}

/// A view of an array, ready to be computed.
pub(super) struct Gather {
    source: Elements,
    fill: u64,
    shape: Vec<usize>,
    position: Tabulated,
    /// Values that must be from 0 up to an extent, or else the element is `fill`.
    conditions: Vec<(Tabulated, i64)>,
}

impl Gather {
    /// `view` has no symbols, and `shape` is its shape.
    pub fn new(view: &View, shape: Vec<usize>, source: Elements, fill: u64) -> Self {
        // The other axes of an empty array may be too long to tabulate.
        let sizes = if shape.contains(&0) { vec![0; shape.len()] } else { shape.clone() };
        let is_long = |&axis: &usize| sizes[axis..].iter().product::<usize>() >= SHORTEST_ROW;
        let outer_rank = (0..sizes.len()).rfind(is_long).unwrap_or(0);
        let tabulate = |expr: &Expr| Tabulated::new(expr, &sizes, outer_rank);
        let position = tabulate(&linearize(&view.map, source.ty().shape()));
        let conditions =
            view.valid.iter().map(|valid| (tabulate(&valid.value), valid.extent.constant_term())).collect();
        Self { source, fill, shape, position, conditions }
    }

    /// The whole result.
    pub fn elements(self) -> Elements {
        let mut bytes = vec![0; self.bytes()];
        bytes.par_chunks_mut(PART).enumerate().for_each(|(part, bytes)| self.write(part * PART, bytes));
        let element = self.source.element();
        Elements::from_bytes(element, &self.shape[..], bytes.into())
            .unwrap_or_else(|| Elements::splat(element, self.shape, 0))
    }

    /// Gives `sink` each part of the result's bytes with its offset, from several threads, and never holds them all.
    pub fn stream(&self, sink: impl Fn(u64, &[u8]) -> Result<()> + Sync) -> Result<()> {
        (0..self.bytes().div_ceil(PART)).into_par_iter().try_for_each(|part| {
            let mut bytes = vec![0; PART.min(self.bytes() - part * PART)];
            self.write(part * PART, &mut bytes);
            sink((part * PART) as u64, &bytes)
        })
    }

    fn len(&self) -> usize {
        if self.shape.contains(&0) { 0 } else { self.shape.iter().product() }
    }

    fn width(&self) -> usize {
        self.source.element().storage_bits() as usize
    }

    fn bytes(&self) -> usize {
        (self.len() * self.width()).div_ceil(8)
    }

    /// Computes the result's bytes from `offset` on, as a buffer holds them.
    fn write(&self, offset: usize, target: &mut [u8]) {
        let (width, row) = (self.width(), self.position.row.len());
        let (outer_shape, shape) = self.shape.split_at(self.position.outer.len());
        let (first, end) = (offset * 8 / width, self.len().min((offset + target.len()) * 8 / width));
        let (mut outer, mut scratch) = (vec![0; outer_shape.len()], Vec::new());
        for number in first / row..end.div_ceil(row) {
            let (from, to) = (first.max(number * row), end.min((number + 1) * row));
            delinearize(number, outer_shape, &mut outer);
            let at = RowPart { outer: &outer, shape, places: from - number * row..to - number * row };
            let (base, steps) = self.position.values(&at, &mut scratch);
            self.copy(base, steps, target, from - first);
            for (condition, extent) in &self.conditions {
                let (base, steps) = condition.values(&at, &mut scratch);
                let is_outside = |step: &i64| !(0..*extent).contains(&step.wrapping_add(base));
                if condition.mixed.as_constant().is_none() || condition.span.iter().any(is_outside) {
                    let outside = (from - first..).zip(steps).filter(|(_, step)| is_outside(step));
                    outside.for_each(|(position, _)| store(target, position, width, self.fill));
                }
            }
        }
    }

    /// Copies the source's element at each of `steps` from `base` to `target`, from its element `first` on.
    fn copy(&self, base: i64, steps: &[i64], target: &mut [u8], first: usize) {
        fn whole_bytes<const N: usize>(source: &[u8], positions: impl Iterator<Item = usize>, target: &mut [u8]) {
            let source = source.as_chunks::<N>().0;
            for (element, position) in target.as_chunks_mut().0.iter_mut().zip(positions) {
                *element = source.get(position).copied().unwrap_or([0; N]);
            }
        }
        let positions = steps.iter().map(|step| step.wrapping_add(base) as usize);
        let source = match self.source.storage() {
            Storage::Dense(bytes) => Some(bytes),
            Storage::Resource(resource) => Some(&resource.bytes),
            Storage::Splat(_) | Storage::Sparse(_) => None,
        };
        match (source, self.source.element().bits()) {
            (Some(source), 8) => whole_bytes::<1>(source, positions, &mut target[first..]),
            (Some(source), 16) => whole_bytes::<2>(source, positions, &mut target[2 * first..]),
            (Some(source), 32) => whole_bytes::<4>(source, positions, &mut target[4 * first..]),
            _ => {
                let width = self.width();
                (first..).zip(positions).for_each(|(to, from)| store(target, to, width, self.source.bits_at(from)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;
    use crate::ir::ScalarType;

    /// The sizes are odd, so that a part starts in the middle of a row, and a row in the middle of a byte.
    #[test]
    fn a_view_of_several_parts_is_right_whole_and_streamed_at_every_width() {
        for element in [ScalarType::I1, ScalarType::I4, ScalarType::F16, ScalarType::F32, ScalarType::I64] {
            let (rows, columns) = (301, (PART * 8 / element.storage_bits() as usize / 200) | 1);
            let mut random = fastrand::Rng::with_seed(0);
            let source = Elements::from_bits(element, [rows, columns], std::iter::repeat_with(|| random.u64(..)));
            let shape = vec![columns, rows + 2];
            let transposed =
                View::new(Elements::splat(element, &shape[..], 0).ty().shape(), |at| vec![&at[1] + -1, at[0].clone()]);
            let gather = Gather::new(&transposed.padded(source.ty().shape()), shape.clone(), source.clone(), 1);
            let at = |position: usize| [(position % shape[1]).wrapping_sub(1), position / shape[1]];
            let expected = (0..).map(|position| source.get(&at(position)).unwrap_or(1));
            let expected = Elements::from_bits(element, &shape[..], expected);

            let parts = Mutex::new(std::collections::BTreeMap::new());
            gather.stream(|offset, part| Ok(_ = parts.lock().unwrap().insert(offset, part.to_vec()))).unwrap();
            let parts = parts.into_inner().unwrap();
            assert!(parts.keys().eq(&[0, PART as u64]));
            assert!(parts.into_values().flatten().eq(expected.to_bytes()), "{element}");
            assert!(gather.elements() == expected, "{element}");
        }
    }
}
