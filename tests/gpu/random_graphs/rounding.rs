//! How far a tensor on the device may be from the reference.
//!
//! Inputs are small multiples of a half, so most sums and products are exact in any order. Their tolerance is zero, and
//! a single wrong term shows. Any other tensor has a bound that follows from its operands' bounds.

use gridloom::ir::Elements;
use gridloom::{DType, Tensor};

/// A mask's value or an infinity. Bounds leave these out, since arithmetic on them gives the same everywhere.
const HUGE: f64 = 1e30;

const F32_EPSILON: f64 = f32::EPSILON as f64;
const F16_EPSILON: f64 = 1.0 / 1024.0;

/// What is known of a tensor's elements over all the runs.
#[derive(Clone, Copy)]
pub struct Spread {
    /// The largest magnitude.
    pub bound: f64,
    /// The largest power of two, up to 1, of which all are multiples.
    grain: f64,
    /// No element differs more between the device and the reference.
    pub error: f64,
    /// Whether some are huge or NaN.
    pub is_wild: bool,
}

/// How an operator passes on errors, and adds its own.
#[derive(Clone, Copy)]
pub enum Rule {
    /// Each element is one of an operand's, perhaps negated.
    Moves,
    /// The least change in an operand can change the result, so the operands must be exact.
    Decides,
    /// A sum of this many elements of each operand.
    Adds(usize),
    /// A sum of this many products of the first two operands, and of the other operands.
    Multiplies(usize),
    /// The same in a way that rounds even small whole numbers, as Winograd's does.
    Transforms(usize),
    /// A weighted mean of this many elements.
    Averages(usize),
    /// A function whose slope is at most this.
    Smooth(f64),
}

impl Spread {
    /// That of exact tensors.
    pub fn of(tensors: &[Tensor]) -> Self {
        let mut spread = Self { bound: 0.0, grain: 1.0, error: 0.0, is_wild: false };
        for elements in tensors.iter().map(Elements::from) {
            for magnitude in elements.iter().map(|bits| elements.element().decode(bits).abs()) {
                if magnitude >= HUGE || magnitude.is_nan() {
                    spread.is_wild = true;
                    continue;
                }
                spread.bound = spread.bound.max(magnitude);
                while (magnitude / spread.grain).fract() != 0.0 {
                    spread.grain /= 2.0;
                }
            }
        }
        spread
    }

    /// That of these elements times any whole numbers up to `most`.
    pub fn times(self, most: f64) -> Self {
        Self { bound: self.bound * most, error: self.error * most, ..self }
    }

    /// That of the `results` of an operator, unless they are too large or too uncertain to be worth comparing.
    pub fn computed(results: &[Tensor], rule: Rule, operands: &[Self]) -> Option<Self> {
        let (dtype, result) = (results[0].dtype(), Self::of(results));
        let error = rule.error(operands, result.bound, dtype)?;
        let error = if dtype.is_float() { error } else { 0.0 };
        // Whether a half overflows depends on whether it is stored.
        let overflows = result.is_wild && !operands.iter().any(|operand| operand.is_wild);
        (!overflows && result.bound <= 2e4 && error <= 0.02 * result.bound.max(0.5)).then_some(Self { error, ..result })
    }
}

impl Rule {
    fn error(self, operands: &[Spread], result: f64, dtype: DType) -> Option<f64> {
        let largest = |of: fn(&Spread) -> f64| operands.iter().map(of).fold(0.0, f64::max);
        let (error, bound) = (largest(|operand| operand.error), largest(|operand| operand.bound));
        let roundings = |terms: usize| 2.0 + terms as f64 / 8.0;
        // What the operands' errors cause, how large a partial result gets, and its grain if it can be exact.
        let (passed, magnitude, grain, roundings) = match self {
            Self::Moves => return Some(error),
            Self::Decides => return (error == 0.0).then_some(0.0),
            Self::Adds(terms) => {
                let total = sum(operands.iter().copied());
                (terms as f64 * total.error, terms as f64 * total.bound, total.grain, roundings(terms))
            }
            Self::Multiplies(terms) | Self::Transforms(terms) => {
                let (x, y, count) = (operands[0], operands[1], terms as f64);
                let error = count * (x.error * y.bound + y.error * x.bound + x.error * y.error);
                let products = Spread { bound: count * x.bound * y.bound, grain: x.grain * y.grain, error, ..x };
                let total = sum([products].into_iter().chain(operands[2..].iter().copied()));
                let grain = if matches!(self, Self::Transforms(_)) { 0.0 } else { total.grain };
                (total.error, total.bound, grain, roundings(terms))
            }
            Self::Averages(terms) => (error, bound, 0.0, 4.0 + roundings(terms)),
            Self::Smooth(slope) => (slope * error, result.max(1.0) + slope * bound.min(16.0), 0.0, 8.0),
        };
        let is_exact = passed == 0.0 && magnitude * F32_EPSILON < grain;
        let in_f32 = if is_exact { 0.0 } else { passed + roundings * F32_EPSILON * magnitude };
        // Halves are computed in f32, and the device rounds them only where it stores them.
        let stored = (result + bound.min(magnitude)).max(1.0 / 8192.0) * F16_EPSILON;
        Some(if dtype != DType::F16 || (is_exact && stored < grain) { in_f32 } else { in_f32 + 2.0 * stored })
    }
}

fn sum(terms: impl Iterator<Item = Spread>) -> Spread {
    let add = |a: Spread, b: Spread| Spread {
        bound: a.bound + b.bound,
        grain: a.grain.min(b.grain),
        error: a.error + b.error,
        ..a
    };
    terms.fold(Spread::of(&[]), add)
}
