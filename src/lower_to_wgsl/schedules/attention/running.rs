//! A softmax that takes its scores a few at a time.

use crate::ir::{FloatPredicate, ScalarOp, Value};
use crate::lower_to_wgsl::kernel::Kernel;

/// What one query has gathered from the keys so far. Each key's weight is `exp(score - largest)`.
#[derive(Clone)]
pub(super) struct Running {
    /// The largest score, or the least finite number. So a masked key weighs nothing, even before any other has come.
    pub largest: Value,
    /// The sum of the weights.
    pub total: Value,
    /// The sum of the weighted values, for some columns.
    pub sums: Vec<Value>,
}

impl Running {
    pub fn new(kernel: &mut Kernel<'_>, columns: usize) -> Self {
        let zero = kernel.number(0.0);
        Self { largest: kernel.number(f32::MIN.into()), total: zero, sums: vec![zero; columns] }
    }

    /// The values that a loop carries.
    pub fn carried(&self) -> Vec<Value> {
        [&[self.largest, self.total], &self.sums[..]].concat()
    }

    pub fn resume(carried: &[Value]) -> Self {
        Self { largest: carried[0], total: carried[1], sums: carried[2..].to_vec() }
    }

    /// Makes sure that none of `scores` is above the largest, and scales down what has been gathered to match.
    pub fn admit(&mut self, kernel: &mut Kernel<'_>, scores: &[Value]) {
        let before = self.largest;
        self.largest = largest(kernel, before, scores);
        let factor = self.weight(kernel, before);
        for sum in self.sums.iter_mut().chain([&mut self.total]) {
            *sum = kernel.multiply_add(*sum, factor, None);
        }
    }

    /// The weight of a score that has been admitted, which is added to the total.
    pub fn weigh(&mut self, kernel: &mut Kernel<'_>, score: Value) -> Value {
        let weight = self.weight(kernel, score);
        self.total = kernel.add(self.total, weight);
        weight
    }

    pub fn add(&mut self, kernel: &mut Kernel<'_>, weight: Value, values: &[Value]) {
        for (sum, &value) in self.sums.iter_mut().zip(values) {
            *sum = kernel.multiply_add(weight, value, Some(*sum));
        }
    }

    /// Takes in what was gathered from other keys.
    pub fn merge(&mut self, kernel: &mut Kernel<'_>, other: &Self) {
        self.admit(kernel, &[other.largest]);
        let factor = self.weight(kernel, other.largest);
        self.total = kernel.multiply_add(factor, other.total, Some(self.total));
        self.add(kernel, factor, &other.sums);
    }

    /// The results, which are `unweighted` if every key was masked or some score was not a number.
    pub fn means(&self, kernel: &mut Kernel<'_>, unweighted: Value) -> Vec<Value> {
        let [zero, one] = [0.0, 1.0].map(|number| kernel.number(number));
        let is_weighted = kernel.scalar(ScalarOp::CmpF(FloatPredicate::Ogt), &[self.total, zero]);
        let share = kernel.scalar(ScalarOp::DivF, &[one, self.total]);
        let mean = |&sum: &Value| {
            let mean = kernel.multiply_add(sum, share, None);
            kernel.scalar(ScalarOp::Select, &[is_weighted, mean, unweighted])
        };
        self.sums.iter().map(mean).collect()
    }

    fn weight(&self, kernel: &mut Kernel<'_>, score: Value) -> Value {
        let shifted = kernel.scalar(ScalarOp::SubF, &[score, self.largest]);
        kernel.scalar(ScalarOp::Exp, &[shifted])
    }
}

pub(super) fn largest(kernel: &mut Kernel<'_>, first: Value, others: &[Value]) -> Value {
    others.iter().fold(first, |largest, &other| kernel.scalar(ScalarOp::MaxNumF, &[largest, other]))
}
