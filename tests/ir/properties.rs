//! Seeded properties of the printer, the parser and the passes.

use fastrand::Rng;
use gridloom::ir::eval::Evaluator;
use gridloom::ir::{Builder, Module, ScalarType, verify};
use gridloom::passes::{canonicalize, cse};

use crate::case::{numbers, round_trip};
use crate::random_program::{Program, random_program};

/// How many seeds to try. `SEEDS=100000` looks harder.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(usual, |count| count.parse().unwrap())
}

fn results(module: &Module, program: &Program) -> Vec<Vec<String>> {
    Evaluator::new(module).run(&program.inputs).unwrap().iter().map(numbers).collect()
}

#[test]
fn printing_and_parsing_change_nothing() {
    for seed in seeds(200) {
        let program = random_program(seed);
        let module = Module::parse(&program.text).unwrap();
        let text = round_trip(&module).unwrap_or_else(|error| panic!("seed {seed}: {error:#}"));
        assert_eq!(results(&Module::parse(&text).unwrap(), &program), results(&module, &program), "seed {seed}");
    }
}

#[test]
fn canonicalizing_keeps_the_result_and_is_idempotent() {
    let (mut before, mut after) = (0, 0);
    for seed in seeds(400) {
        let program = random_program(seed);
        let mut module = Module::parse(&program.text).unwrap();
        let expected = results(&module, &program);
        before += module.all_ops().len();
        canonicalize(&mut module);
        after += module.all_ops().len();
        let canonical = module.to_text();
        assert_eq!(results(&module, &program), expected, "seed {seed}:\n{}\nbecame\n{canonical}", program.text);
        let mut again = Module::parse(&canonical).unwrap();
        canonicalize(&mut again);
        assert_eq!(again.to_text(), canonical, "seed {seed}");
        cse(&mut module);
        verify(&module).unwrap();
        assert_eq!(results(&module, &program), expected, "seed {seed}, after CSE");
    }
    assert!(after * 2 < before, "the programs must give the folder work, but went only from {before} ops to {after}");
}

#[test]
fn every_bit_of_a_float_survives_printing() {
    let mut rng = Rng::with_seed(0);
    for &ty in ScalarType::ALL.iter().filter(|ty| ty.is_float()) {
        let patterns: Vec<u64> =
            (0..2048).map(|count| ty.wrap(if count < 256 { count } else { rng.u64(..) })).collect();
        let mut module = Module::default();
        let (mut builder, _) = Builder::function(&mut module, "main", Vec::new());
        let values: Vec<_> = patterns.iter().map(|&bits| builder.scalar_bits(ty, bits)).collect();
        builder.ret(&values, |_, _| {});
        let parsed = Module::parse(&module.to_text()).unwrap();
        let returned = parsed.yielded(parsed.body(parsed.main().unwrap().0));
        let bits: Vec<_> = returned.iter().filter_map(|&value| parsed.as_constant(value)?.as_splat()).collect();
        assert_eq!(bits, patterns, "{ty}");
    }
}
