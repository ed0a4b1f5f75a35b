//! Seeded properties of the printer, the parser and the passes.

use fastrand::Rng;
use gridloom::ir::eval::Evaluator;
use gridloom::ir::{Builder, Module, ScalarType, verify};
use gridloom::passes::{canonicalize, cse, inline, name_sizes};

use crate::case::{cases, numbers, round_trip};
use crate::files::FILES;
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
        let returned = parsed.yielded(parsed.body(parsed.lookup(parsed.top(), "main").unwrap()));
        let bits: Vec<_> = returned.iter().filter_map(|&value| parsed.as_constant(value)?.as_splat()).collect();
        assert_eq!(bits, patterns, "{ty}");
    }
}

/// Damaged text gives an error or a valid module, which the passes then take.
#[test]
fn no_text_panics() {
    let texts: Vec<_> = FILES.iter().flat_map(|name| cases(name)).map(|case| case.text).collect();
    let is_boundary = |character: char| !character.is_alphanumeric() && !"%._".contains(character);
    let code =
        |text: &String| text.lines().map(|line| line.split("//").next().unwrap().to_owned() + "\n").collect::<String>();
    let texts: Vec<_> = texts.iter().map(code).collect();
    let mut accepted = 0;
    for seed in seeds(5000) {
        let mut rng = Rng::with_seed(seed);
        let mut pieces: Vec<_> = rng.choice(&texts).unwrap().split_inclusive(is_boundary).collect();
        for _ in 0..rng.usize(1..3) {
            let (at, other) = (rng.usize(..pieces.len()), pieces[rng.usize(..pieces.len())]);
            let alike = pieces.iter().filter(|piece| {
                piece.get(..1) == pieces[at].get(..1) && piece.chars().last() == pieces[at].chars().last()
            });
            pieces[at] = match rng.u8(..6) {
                0 => "",
                1 => other,
                2 => rng.choice(["-1 ", "0 ", "9223372036854775807 ", "é", "\"", "?x", "*x"]).unwrap(),
                _ => rng.choice(alike.collect::<Vec<_>>()).unwrap(),
            };
        }
        let text = pieces.concat();
        let survives = || {
            let Ok(mut module) = Module::parse(&text) else { return false };
            round_trip(&module).unwrap();
            inline(&mut module);
            if name_sizes(&mut module).is_ok() {
                canonicalize(&mut module);
                cse(&mut module);
                _ = (verify(&module), module.to_text());
            }
            true
        };
        accepted += usize::from(std::panic::catch_unwind(survives).unwrap_or_else(|_| panic!("seed {seed}:\n{text}")));
    }
    assert!(accepted > 100, "only {accepted} damaged texts reached the passes");
}
