//! Tests of the IR: its text, its verifier, its folder and its evaluator.

mod case;
mod damage;
mod files;
#[path = "../support/fuzzing.rs"]
mod fuzzing;
mod interface;
mod phases;
mod properties;
mod random_program;
mod reference;
#[path = "../support/validation.rs"]
mod validation;
