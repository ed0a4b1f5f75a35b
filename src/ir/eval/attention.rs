//! `gl.attention`, one query at a time.

use super::{Datum, Evaluator, arrays};
use crate::Result;
use crate::ir::{Contraction, Elements, Op, ScalarType, Unweighted};

impl Evaluator<'_> {
    pub(super) fn attend(
        &mut self,
        op: Op,
        unweighted: Unweighted,
        [queries, keys, values]: [&Elements; 3],
        others: &[Datum],
    ) -> Result<Elements> {
        let rank = queries.shape().len();
        let (rows, length, columns) = (queries.shape()[rank - 2], keys.shape()[rank - 2], values.shape()[rank - 1]);
        let loops = |own: usize| (0..rank - 2).chain([own, rank]).collect();
        let products = Contraction { lhs: loops(rank - 2), rhs: loops(rank - 1), result_rank: rank };
        let products = arrays::contract(&products, queries, keys);

        let (element, mut results) = (values.element(), Vec::new());
        for query in 0..queries.shape()[..rank - 1].iter().product() {
            let mut scores = Vec::with_capacity(length);
            for at in query * length..(query + 1) * length {
                let arguments = [products.bits_at(at)].into_iter().chain(others.iter().map(|other| other.bits_at(at)));
                let score = self.run_block(self.module.body(op), arguments.map(Datum::Scalar))?;
                scores.push(ScalarType::F32.decode(score[0].bits_at(0)));
            }
            let largest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            let powers: Vec<f64> = scores.iter().map(|score| (score - largest).exp()).collect();
            let total: f64 = powers.iter().sum();
            let mean = |column: usize| {
                let value =
                    |key: usize| element.decode(values.bits_at((query / rows * length + key) * columns + column));
                match unweighted {
                    Unweighted::Zeros if total.is_nan() => 0.0,
                    _ => powers.iter().enumerate().fold(0.0, |sum, (key, power)| sum + power / total * value(key)),
                }
            };
            results.extend((0..columns).map(|column| element.encode(mean(column))));
        }
        Ok(Elements::from_bits(element, [&queries.shape()[..rank - 1], &[columns]].concat(), results))
    }
}
