//! One test for each file in `cases/`.

use crate::case::cases;

macro_rules! files {
    ($($name:ident),*) => {
        pub const FILES: &[&str] = &[$(stringify!($name)),*];

        $(#[test]
        fn $name() {
            let outcomes = cases(stringify!($name)).into_iter().map(|case| (case.test(), case.place));
            let failures: Vec<_> = outcomes.filter_map(|(outcome, place)| Some(format!("{place}: {:#}", outcome.err()?))).collect();
            assert!(failures.is_empty(), "{}", failures.join("\n\n"));
        })*
    };
}

files!(syntax, types, attributes, upstream_forms, arith, control, memref, tensor, kernels, sequencer, passes, rejected);

#[test]
fn every_file_is_tested() {
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ir/cases")).unwrap() {
        let path = file.unwrap().path();
        assert!(
            FILES.iter().any(|name| path.ends_with(format!("{name}.mlir"))),
            "{} is not in the list",
            path.display()
        );
    }
}
