//! Scans, sorts and scatters, and what operators make of them. Positions are i32.

use super::{Array, Combiner, Handle, replaced};
use crate::DType;
use crate::ir::{Expr, OpKind, Reduction, ScalarType, Type, View};

/// Rows that are no longer than this, or have no more keys in all, are sorted whole however few of them are wanted.
const SHORT_ROW: i64 = 256;
const FEW_KEYS: i64 = 2048;

impl<'e> Array<'e> {
    /// Each element combined with all that come before it along `axis`.
    pub fn scan(self, combiner: Combiner, axis: usize) -> Self {
        let [scanned] = Self::scan_together([self], [self.identity(combiner)], axis, |[x], [y]| [combiner.apply(x, y)]);
        scanned
    }

    /// Scans tensors of one shape at once. `combine` gets the earlier elements first, and must not depend on grouping.
    pub fn scan_together<const N: usize>(
        tensors: [Self; N],
        identities: [u64; N],
        axis: usize,
        combine: impl FnOnce([Self; N], [Self; N]) -> [Self; N],
    ) -> [Self; N] {
        if tensors[0].size(axis).is_at_most(1) {
            return tensors;
        }
        let kind = OpKind::Scan(Reduction { axes: vec![axis], identities: identities.into() });
        Self::combined(kind, tensors, tensors.map(Self::ty), combine)
    }

    /// The elements moved `steps` up along `axis`, which gets the size `length`. Where there is none, `fill` stands.
    pub fn shifted(self, axis: usize, steps: impl Into<Expr>, length: impl Into<Expr>, fill: u64) -> Self {
        let shape = self.shape();
        let view =
            View::new(replaced(&shape, axis, [length.into()]), |index| replaced(index, axis, [&index[axis] - steps]));
        self.filled_view(view.padded(&shape), Some(self.with_bits(fill)))
    }

    /// Signed integers of 32 or 64 bits that compare as the elements do. Zeros are equal, and a NaN is the greatest.
    pub fn sort_keys(self) -> Self {
        let (integer, float) =
            if self.element().bits() > 32 { (DType::I64, DType::F64) } else { (DType::I32, DType::F32) };
        let greatest = i64::MAX >> (64 - integer.bits());
        if !self.is_float() {
            return if matches!(self.dtype(), DType::U32 | DType::U64) {
                self.bitcast(integer) ^ !greatest
            } else {
                self.cast(integer)
            };
        }
        let bits = self.cast(float).bitcast(integer);
        let (magnitude, infinity) = (bits & greatest, ScalarType::from(float).encode(f64::INFINITY) as i64);
        bits.less(0).select(-magnitude, magnitude).replace(magnitude.greater(infinity), greatest)
    }

    fn positions_by(self, kind: OpKind, shape: Vec<Expr>) -> Self {
        let value = self
            .emitter
            .emit(|| Type::tensor(shape, ScalarType::I32), |builder| builder.value(kind, &[self.value], None));
        self.emitter.array(Handle { value, unsigned: false })
    }

    /// The positions along the last axis of these [keys](Self::sort_keys), from the least up. Equal ones keep their order.
    pub fn sort_order(self) -> Self {
        self.positions_by(OpKind::Sort, self.shape())
    }

    /// The first `count` of the [`sort_order`](Self::sort_order) of each row of a matrix.
    ///
    /// They all lie in the `count` chunks whose least keys come first. So a long row takes one reduction, and sorts of
    /// about `sqrt(length * count)` keys.
    pub fn least(self, count: &Expr) -> Self {
        if *count == 1 {
            return self.extreme(Combiner::Min, &[1], self.positions(1))[1];
        }
        let length = self.size(1);
        let ratio = length.as_constant().unwrap_or(1 << 15) / count.as_constant().unwrap_or(32).max(1);
        if length.is_at_most(SHORT_ROW) || self.element_count().is_at_most(FEW_KEYS) || ratio < 16 {
            return self.sort_order().slice(1, 0, count);
        }
        let least_of = |keys: Self, count: &Expr| match keys.size(1).as_constant().and(count.as_constant()) {
            Some(_) => keys.least(count),
            None => keys.sort_order().slice(1, 0, count),
        };
        let chunk = 1 << ratio.ilog2().div_ceil(2);
        let chunks = length.ceil_div(chunk);
        let padded = self.shifted(1, 0, &chunks * chunk, self.identity(Combiner::Min));
        let leaders =
            padded.reshape([self.size(0), chunks.clone(), chunk.into()]).reduce(Combiner::Min, &[2]).squeeze(&[2]);
        let best = least_of(leaders, &count.lesser(chunks));
        // Back in their own order, so that equal keys stay in theirs.
        let best = best.take_along(1, best.sort_order());
        let candidates = (best.unsqueeze(2) * chunk + self.emitter.iota(&chunk.into(), DType::I32)).merge_axes(1);
        candidates.take_along(1, least_of(padded.take_along(1, candidates), count))
    }

    /// For each of `length` places, the last of these targets that names it, counting from 1, or else 0.
    pub fn last_writers(self, length: &Expr) -> Self {
        self.flatten().positions_by(OpKind::Scatter(length.clone()), vec![length.clone()])
    }

    /// Where each position is in this permutation.
    pub fn inverse_permutation(self) -> Self {
        self.last_writers(&self.element_count()) - 1
    }

    /// The columns at which each row of this matrix is true. A row with fewer than the most ends with negative numbers.
    pub fn true_columns(self) -> Self {
        let (rows, length) = (self.size(0), self.size(1));
        let counts = self.cast(DType::I32).scan(Combiner::Sum, 1);
        let totals = counts.shifted(1, -&length + 1, 1, 0);
        let (most, row) = (totals.reduce(Combiner::Max, &[0]).max(0).read_size(), self.positions(0));
        let writers = self.select(row * &most + counts - 1, -1).last_writers(&(&rows * &most));
        writers.reshape([rows, most]) - 1 - row * &length
    }

    /// The row-major positions at which this is true.
    pub fn true_positions(self) -> Self {
        self.flatten().unsqueeze(0).true_columns().flatten()
    }
}
