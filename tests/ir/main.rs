//! Tests of the IR: its text, its verifier, its folder and its evaluator.

mod case;
mod files;
mod interface;
mod phases;
mod properties;
mod random_program;
mod reference;
