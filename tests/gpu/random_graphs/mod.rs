//! Random ONNX graphs of several operators, which find the faults that only a fusion of some two or three has.
//!
//! `GRIDLOOM_SEEDS=1000..6000` chooses which graphs to try. Each runs on one target, which its seed decides.

mod case;
mod graph;
mod rounding;
mod size;
mod steps;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use gridloom::{Error, Gpu};
use rayon::prelude::*;

use self::case::Case;
use crate::harness::roomy_devices;

const QUICK_SEEDS: Range<u64> = 0..80;

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("GRIDLOOM_SEEDS") else { return QUICK_SEEDS };
    let parse = |(first, end): (&str, &str)| Some(first.parse().ok()?..end.parse().ok()?);
    range.split_once("..").and_then(parse).expect("GRIDLOOM_SEEDS is a range such as 0..1000")
}

/// The same device with limits so low that the largest tensor spans several bindings, and most grids are cut.
fn cramped(gpu: &Gpu, largest_bytes: usize) -> Gpu {
    let mut target = gpu.target().clone();
    target.binding_bytes = (largest_bytes as u64 / 3).next_power_of_two().max(256);
    target.bindings = target.bindings.min(12);
    target.grid_size = 3;
    target.loop_budget = Some(2048);
    gpu.with_target(target).unwrap()
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Agreed,
    /// It needs more than tiny limits allow, and the error says so.
    Refused,
    Failed,
}

fn try_seed(seed: u64) -> Outcome {
    let case = Case::new(seed);
    let (device, is_cramped) = (roomy_devices()[seed as usize % 3], seed % 5 < 2);
    let gpu = if is_cramped { cramped(&device.gpu, case.largest_bytes) } else { device.gpu.clone() };
    let Err(failure) = case.comparison().and_then(|comparison| comparison.on(&gpu)) else { return Outcome::Agreed };
    if is_cramped && matches!(failure.downcast_ref(), Some(Error::Limit { .. })) {
        eprintln!("seed {seed} is refused under tiny limits: {failure}");
        return Outcome::Refused;
    }
    eprintln!("seed {seed} on {}{}: {failure}\n{case}", device.name, if is_cramped { " with tiny limits" } else { "" });
    Outcome::Failed
}

#[test]
fn random_graphs_agree_with_the_reference() {
    let attempt = |seed| (seed, catch_unwind(AssertUnwindSafe(|| try_seed(seed))).unwrap_or(Outcome::Failed));
    let outcomes: Vec<_> = seeds().into_par_iter().map(attempt).collect();
    let [failed, refused] = [Outcome::Failed, Outcome::Refused].map(|wanted| {
        outcomes.iter().filter(|(_, outcome)| *outcome == wanted).map(|(seed, _)| seed).collect::<Vec<_>>()
    });
    eprintln!("{:?}: {} graphs failed, and {} were refused", seeds(), failed.len(), refused.len());
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    assert!(refused.len() <= 1 + outcomes.len() / 20, "too many seeds were refused: {refused:?}");
}

#[test]
#[ignore = "it only writes files, for `gridloom check` and scripts/compare-with-onnxruntime.py"]
fn save_random_graphs() {
    let folder = PathBuf::from(std::env::var_os("GRIDLOOM_CASES").expect("GRIDLOOM_CASES names a folder"));
    seeds().into_par_iter().for_each(|seed| Case::new(seed).save(&folder.join(seed.to_string())).unwrap());
}
