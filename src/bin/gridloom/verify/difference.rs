//! How far a tensor is from the reference's.

use gridloom::ir::Elements;

/// Attention masks add numbers below this, which say nothing of how large the others are.
const MASKED: f64 = -1e3;

/// Two tensors that should be equal.
#[derive(Clone)]
pub struct Difference {
    pub actual: Elements,
    pub expected: Elements,
    /// The largest error of an element, as a fraction of its expected magnitude plus the tensor's mean one. A sum that
    /// cancels keeps the rounding error of its terms, so its own size alone would be no measure.
    pub largest: f64,
    /// The row-major position of that element.
    pub worst: usize,
    /// How many elements are further off than was allowed.
    pub wrong: usize,
}

impl Difference {
    pub fn new(actual: &Elements, expected: &Elements, allowed: f64) -> Self {
        let mut difference =
            Self { actual: actual.clone(), expected: expected.clone(), largest: 0.0, worst: 0, wrong: 0 };
        if actual.shape() != expected.shape() {
            return Self { largest: f64::INFINITY, wrong: expected.len().max(1), ..difference };
        }
        let element = expected.element();
        let ordinary = expected.iter().map(|bits| element.decode(bits)).filter(|&x| x.is_finite() && x > MASKED);
        let (sum, count) = ordinary.fold((0.0, 0.0), |(sum, count), x| (sum + x.abs(), count + 1.0));
        let typical = if count > 0.0 { sum / count } else { 0.0 };
        for (position, (a, b)) in actual.iter().zip(expected.iter()).enumerate().filter(|(_, (a, b))| a != b) {
            let error = match (element.decode(a), element.decode(b)) {
                // Integers beyond 2^53 differ even where they decode alike.
                (a, b) if !element.is_float() => (a - b).abs().max(1.0) / (b.abs() + typical).max(1.0),
                (a, b) if a == b || (a.is_nan() && b.is_nan()) => 0.0,
                // A GPU may flush what is below the smallest normal f32 to zero.
                (a, b) if a.abs().max(b.abs()) < f32::MIN_POSITIVE.into() => 0.0,
                (a, b) if a.is_finite() && b.is_finite() => (a - b).abs() / (b.abs() + typical),
                _ => f64::INFINITY,
            };
            difference.wrong += usize::from(error > allowed);
            if error > difference.largest {
                (difference.largest, difference.worst) = (error, position);
            }
        }
        difference
    }

    /// Whether so few elements are wrong that they may be those that stood on the edge of a step.
    pub fn is_rare(&self) -> bool {
        self.actual.shape() == self.expected.shape() && self.wrong <= self.expected.len().div_ceil(100)
    }

    /// Whether no element is further off than the next code of its type.
    pub fn is_within_one_step(&self) -> bool {
        let element = self.expected.element();
        self.actual.iter().zip(self.expected.iter()).all(|(a, b)| element.wrap(a.wrapping_sub(b).wrapping_add(1)) <= 2)
    }
}
