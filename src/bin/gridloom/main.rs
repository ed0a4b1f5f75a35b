//! The `gridloom` command.

mod bench;
mod check;
mod common;
mod compile;
mod devices;
mod inputs;
mod opt;
mod profile;
mod run;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

/// Compiles ONNX models and MLIR text to fused WGSL kernels, and runs them on any GPU.
#[derive(Parser)]
#[command(name = "gridloom", version)]
enum Command {
    /// Run a model once, and print a summary of each output
    Run(run::Args),
    /// Time a model, from its file to its first result and then warm
    Bench(bench::Args),
    /// Time each dispatch of a model
    Profile(profile::Args),
    /// Print a model's IR at one phase, or its kernels as WGSL
    Compile(compile::Args),
    /// Parse, verify, transform and print MLIR text
    Opt(opt::Args),
    /// Run test cases in ONNX's layout, and compare their outputs
    Check(check::Args),
    /// List the adapters, the preferred one first
    Devices,
}

fn main() -> ExitCode {
    env_logger::init_from_env(env_logger::Env::default().default_filter_or("off"));
    let outcome = match Command::parse() {
        Command::Run(args) => run::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Profile(args) => profile::run(args),
        Command::Compile(args) => compile::run(args),
        Command::Opt(args) => opt::run(args),
        Command::Check(args) => check::run(args),
        Command::Devices => devices::run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` has seen enough.
        Err(error) if error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
