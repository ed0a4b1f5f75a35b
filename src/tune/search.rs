//! The search for one kernel: each parameter in turn, with the winners so far for the others.

use std::time::Duration;

use super::TunedKernel;
use super::trial::{Entrant, Trial};
use crate::ir::Elements;
use crate::lower_to_wgsl::Tunable;
use crate::{Error, Result};

/// A candidate is clearly faster if it takes at most this part of the time in three of four pairs of runs.
const CLEARLY_FASTER: f64 = 0.95;
const PAIRS: usize = 12;

/// Gives `None` for a kernel that refuses seeded inputs. `may_try` is asked before each candidate.
pub(super) fn search(
    trial: &Trial,
    kernel: &Tunable,
    share: f64,
    mut may_try: impl FnMut(&str) -> bool,
) -> Result<Option<TunedKernel>> {
    let (mut default, expected) = match trial.enter(&[]) {
        Err(Error::Run(_)) => return Ok(None),
        entered => entered?,
    };
    let (mut best, mut winners) = (None, Vec::new());
    let (mut tried, mut rejected, mut is_finished) = (0, Vec::new(), true);
    for alternatives in &kernel.parameters {
        let settled = winners.clone();
        for label in alternatives {
            is_finished = is_finished && may_try(label);
            if !is_finished {
                break;
            }
            tried += 1;
            let labels = [&settled[..], std::slice::from_ref(label)].concat();
            match trial.enter(&labels) {
                Err(error) => rejected.push(format!("{label}: {error}")),
                Ok((_, results)) if !results.iter().zip(&expected).all(|(got, expected)| agrees(got, expected)) => {
                    rejected.push(format!("{label}: its results differ from the default's"))
                }
                Ok((mut entrant, _)) => {
                    if beats(&mut entrant, best.as_mut().unwrap_or(&mut default))? {
                        (best, winners) = (Some(entrant), labels);
                    }
                }
            }
        }
    }
    // Fresh timings tell a gain from the luck of one candidate among many.
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..if best.is_some() { PAIRS } else { 3 } {
        times[0].push(default.time()?);
        times[1].extend(best.as_mut().map(Entrant::time).transpose()?);
    }
    let [default_time, time] = times.map(median);
    let default_time = default_time.unwrap_or_default();
    let time = time.filter(|&time| time < default_time.mul_f64(CLEARLY_FASTER));
    let (time, winners) = time.map_or((default_time, Vec::new()), |time| (time, winners));
    Ok(Some(TunedKernel {
        name: kernel.name.clone(),
        share,
        default_time,
        time,
        winners,
        tried,
        rejected,
        is_finished,
    }))
}

/// Runs the two in turn, so that a change of the device's clock or load meets both alike.
fn beats(challenger: &mut Entrant, holder: &mut Entrant) -> Result<bool> {
    let mut losses = 0;
    for _ in 0..PAIRS {
        losses += usize::from(challenger.time()? >= holder.time()?.mul_f64(CLEARLY_FASTER));
        if losses > PAIRS / 4 {
            return Ok(false);
        }
    }
    Ok(true)
}

fn median(mut times: Vec<Duration>) -> Option<Duration> {
    times.sort();
    times.get(times.len() / 2).copied()
}

/// Whether two results differ by no more than summing in another order explains. Only floats may differ at all.
fn agrees(got: &Elements, expected: &Elements) -> bool {
    let ty = expected.element();
    if !ty.is_float() {
        return got.iter().eq(expected.iter());
    }
    // A sum that nearly cancels has the error of its terms, whose size the other results suggest. Unlike their mean,
    // their median is not raised by one huge result.
    let mut magnitudes: Vec<f64> =
        expected.iter().map(|bits| ty.decode(bits).abs()).filter(|size| size.is_normal()).collect();
    let middle = magnitudes.len() / 2;
    let usual = if magnitudes.is_empty() { 0.0 } else { *magnitudes.select_nth_unstable_by(middle, f64::total_cmp).1 };
    let tolerance = if ty.is_narrow_float() { 1e-2 } else { 1e-4 };
    got.iter().zip(expected.iter()).map(|(a, b)| (ty.decode(a), ty.decode(b))).all(|(a, b)| {
        a == b || (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).abs() <= tolerance * (b.abs() + usual))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::ScalarType::{self, F32, I32};

    fn elements(ty: ScalarType, values: [f64; 5]) -> Elements {
        Elements::from_bits(ty, [5], values.map(|value| ty.encode(value)))
    }

    #[test]
    fn rounding_is_no_difference_but_one_wrong_element_is_even_beside_a_mask() {
        let expected = [2.0, 1e-7, -3.4e38, f64::INFINITY, 1.0];
        let with = |position: usize, value| {
            let mut got = expected;
            got[position] = value;
            agrees(&elements(F32, got), &elements(F32, expected))
        };
        assert!(with(0, 2.000_001) && with(1, -1e-6));
        assert!(!with(0, 2.01) && !with(1, 0.01) && !with(3, 1e38) && !with(4, f64::NAN));
        assert!(!agrees(&elements(I32, [1e6; 5]), &elements(I32, [1e6, 1e6, 1e6, 1e6, 1e6 + 1.0])));
        assert!(!agrees(&elements(F32, [3e38, 1.0, 1.0, 1.0, 1.5]), &elements(F32, [3e38, 1.0, 1.0, 1.0, 1.0])));
    }
}
