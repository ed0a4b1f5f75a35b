//! Runs a fuzzer with proptest. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make it look harder, or elsewhere.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner, contextualize_config};

/// Fails with the smallest input on which `is_accepted` panics, or if it accepts too few to say much of later stages.
pub fn run<S: Strategy>(cases: u32, inputs: S, is_accepted: impl Fn(S::Value) -> bool) {
    let quick = ProptestConfig { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() };
    let (config, accepted) = (contextualize_config(quick), Cell::new(0));
    let cases = config.cases;
    let outcome = TestRunner::new(config).run(&inputs, |input| {
        accepted.set(accepted.get() + u32::from(is_accepted(input)));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    eprintln!("{} of {cases} damaged inputs were accepted", accepted.get());
    assert!(accepted.get() > cases / 50, "too few damaged inputs got past the parser");
}
