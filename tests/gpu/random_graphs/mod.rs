//! Random graphs of several ops, which find the faults that only a fusion of some two or three has.
//!
//! `GRIDLOOM_SEEDS=1000..6000` chooses which graphs to try. Each graph runs on one target, which its seed decides.

mod graph;
mod steps;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rayon::prelude::*;

use crate::harness::devices;

const QUICK_SEEDS: Range<u64> = 0..100;

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("GRIDLOOM_SEEDS") else { return QUICK_SEEDS };
    let parse = |(first, end): (&str, &str)| Some(first.parse().ok()?..end.parse().ok()?);
    range.split_once("..").and_then(parse).expect("GRIDLOOM_SEEDS is a range such as 0..1000")
}

fn try_seed(seed: u64) -> Result<(), String> {
    let (program, tolerances) = graph::random_program(seed);
    let device = &devices()[seed as usize % devices().len()];
    let compare = || program.compare([device], |result| tolerances[result]);
    catch_unwind(AssertUnwindSafe(compare)).unwrap_or_else(|_| Err(format!("it panicked\n{}", program.module)))
}

#[test]
fn random_graphs_agree_with_the_reference() {
    let fails = |&seed: &u64| try_seed(seed).inspect_err(|failure| eprintln!("seed {seed} {failure}")).is_err();
    let failed: Vec<u64> = seeds().into_par_iter().filter(fails).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
