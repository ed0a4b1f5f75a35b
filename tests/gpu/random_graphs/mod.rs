//! Random ONNX graphs of several operators, which find the faults that only a fusion of some two or three has.
//!
//! `GRIDLOOM_SEEDS=1000..6000` chooses which graphs to try. Each runs on one target, which its seed decides.

mod case;
mod damage;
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
    /// It needs more than tiny limits allow, as an error said, and agreed under the device's own.
    NeededRoom,
    Failed,
}

fn try_seed(seed: u64) -> Outcome {
    let (case, device) = (Case::new(seed), roomy_devices()[seed as usize % 3]);
    let compare = |limits: &mut &str| {
        let comparison = case.comparison()?;
        if seed % 5 >= 2 {
            return comparison.on(&device.gpu).map(|()| Outcome::Agreed);
        }
        *limits = " with tiny limits";
        match comparison.on(&cramped(&device.gpu, case.largest_bytes)) {
            Err(refusal) if matches!(refusal.downcast_ref(), Some(Error::Limit { .. })) => *limits = "",
            verdict => return verdict.map(|()| Outcome::Agreed),
        }
        comparison.on(&device.gpu).map(|()| Outcome::NeededRoom)
    };
    let mut limits = "";
    let outcome = catch_unwind(AssertUnwindSafe(|| compare(&mut limits))).unwrap_or_else(|_| Err("it panicked".into()));
    outcome.unwrap_or_else(|failure| {
        eprintln!("seed {seed} on {}{limits}: {failure}\n{case}", device.name);
        Outcome::Failed
    })
}

#[test]
fn random_graphs_agree_with_the_reference() {
    let attempt = |seed| (seed, catch_unwind(|| try_seed(seed)).unwrap_or(Outcome::Failed));
    let outcomes: Vec<_> = seeds().into_par_iter().map(attempt).collect();
    let [failed, refused] = [Outcome::Failed, Outcome::NeededRoom].map(|wanted| {
        outcomes.iter().filter(|(_, outcome)| *outcome == wanted).map(|(seed, _)| seed).collect::<Vec<_>>()
    });
    eprintln!("{:?}: {} graphs failed, and {} did not fit tiny limits", seeds(), failed.len(), refused.len());
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    assert!(refused.len() <= 2 + outcomes.len() / 15, "too many seeds do not fit tiny limits: {refused:?}");
}

#[test]
#[ignore = "it only writes files, for `gridloom check` and scripts/compare-with-onnxruntime.py"]
fn save_random_graphs() {
    let folder = PathBuf::from(std::env::var_os("GRIDLOOM_CASES").expect("GRIDLOOM_CASES names a folder"));
    seeds().into_par_iter().for_each(|seed| Case::new(seed).save(&folder.join(seed.to_string())).unwrap());
}
