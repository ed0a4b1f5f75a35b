//! Damaged text gives an error, or a module that compiles as far as it can. It never panics.

use gridloom::ir::Module;
use gridloom::lower_to_wgsl::to_naga;
use gridloom::{Model, Options, Phase, Target};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::case::{cases, round_trip};
use crate::files::FILES;
use crate::fuzzing;

/// What takes the place of a word.
#[derive(Clone, Debug)]
enum Replacement {
    Text(&'static str),
    /// Any other word of the text.
    Other(Index),
    /// One that starts and ends in the same way, and so may well parse.
    Alike(Index),
    /// The same word with this for its digits.
    Number(&'static str),
}

fn replacement() -> impl Strategy<Value = Replacement> {
    const NUMBERS: &[&str] = &["0", "1", "3", "-1", "65", "2147483648", "4294967296", "9223372036854775807"];
    prop_oneof![
        1 => prop::sample::select(&["", "é", "\"", "?x", "*x", "0x", "(", "}"][..]).prop_map(Replacement::Text),
        1 => any::<Index>().prop_map(Replacement::Other),
        3 => any::<Index>().prop_map(Replacement::Alike),
        3 => prop::sample::select(NUMBERS).prop_map(Replacement::Number),
    ]
}

fn damage(text: &str, changes: Vec<(Index, Replacement)>) -> String {
    let is_boundary = |character: char| !character.is_alphanumeric() && !"%._".contains(character);
    let mut words: Vec<String> = text.split_inclusive(is_boundary).map(str::to_owned).collect();
    for (place, replacement) in changes {
        let suits = |word: &str| match replacement {
            Replacement::Number(_) => word.starts_with(|first: char| first.is_ascii_digit()),
            _ => !word.trim().is_empty(),
        };
        let places: Vec<_> = (0..words.len()).filter(|&at| suits(&words[at])).collect();
        let Some(&at) = places.get(place.index(places.len().max(1))) else { continue };
        let ends = |word: &str| (word.chars().next(), word.chars().last());
        words[at] = match replacement {
            Replacement::Text(text) => text.to_owned(),
            Replacement::Other(other) => other.get(&words).clone(),
            Replacement::Alike(other) => {
                (*other.get(&words.iter().filter(|word| ends(word) == ends(&words[at])).collect::<Vec<_>>())).clone()
            }
            Replacement::Number(number) => {
                number.to_owned() + words[at].trim_start_matches(|digit: char| digit.is_ascii_digit())
            }
        };
    }
    words.concat()
}

fn compile(module: Module) -> gridloom::Result<()> {
    let target = Target::baseline();
    let compiled = Model::from_module(module)?.compile(&target, Phase::Sequencer, &Options::default())?;
    compiled.entries().try_for_each(|entry| to_naga(&compiled, entry, &target).map(drop))
}

#[test]
fn no_damaged_text_panics() {
    let code = |text: &str| text.lines().map(|line| line.split("//").next().unwrap().to_owned() + "\n").collect();
    let texts: Vec<String> = FILES.iter().flat_map(|name| cases(name)).map(|case| code(&case.text)).collect();
    // The cases that are wrong on purpose are the most, and stop at the parser.
    let texts: Vec<_> =
        texts.iter().enumerate().filter(|(at, text)| at % 8 == 0 || Module::parse(text).is_ok()).collect();
    let changes = prop::collection::vec((any::<Index>(), replacement()), 1..3);
    let damaged = (any::<Index>(), changes).prop_map(|(text, changes)| damage(text.get(&texts).1, changes));
    fuzzing::run(5000, damaged, |text| {
        let Ok(module) = Module::parse(&text) else { return false };
        round_trip(&module).unwrap();
        _ = compile(module);
        true
    });
}
