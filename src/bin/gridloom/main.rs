//! The `gridloom` command.

mod arguments;
mod bench;
mod check;
mod compile;
mod devices;
mod dot;
mod inputs;
mod inspect;
mod invent;
mod opt;
mod pictures;
mod profile;
mod progress;
mod run;
mod text;
mod tune;
mod verify;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

/// Compiles ONNX models and MLIR text to fused WGSL kernels, and runs them on any GPU.
#[derive(Parser)]
#[command(
    name = "gridloom",
    version,
    after_help = "\
Examples:
  gridloom inspect model.onnx                     what does it take, and is it supported?
  gridloom run model.onnx -i photo.jpg -o out.png
  gridloom profile model.onnx --sort              where does the time go?
  gridloom verify model.onnx -i inputs.npz        where does it go wrong?

Environment:
  WGPU_BACKEND, WGPU_ADAPTER_NAME, WGPU_POWER_PREF    choose the device
  RUST_LOG=gridloom=debug                             logs each phase, with its time"
)]
enum Command {
    /// Run a model once, and print a summary of each output
    Run(run::Args),
    /// Show a model's inputs, outputs, operators and weights, and what is unsupported; needs no GPU
    Inspect(inspect::Args),
    /// Compare the device with the reference on the CPU, and name the first node where they part
    Verify(verify::Args),
    /// Time a model, from its file to its first result and then warm
    Bench(bench::Args),
    /// Time each dispatch of a model, with its nodes and its rates
    Profile(profile::Args),
    /// Search for faster kernel parameters on this device, and keep them for later runs
    Tune(tune::Args),
    /// Print a model's IR at one phase, its kernels as WGSL, or its dispatches as a graph
    Compile(compile::Args),
    /// Parse, verify, transform and print MLIR text
    Opt(opt::Args),
    /// Run test cases in ONNX's layout, and compare their outputs
    Check(check::Args),
    /// List the adapters, the preferred one first
    Devices(devices::Args),
}

fn main() -> ExitCode {
    env_logger::init_from_env(env_logger::Env::default().default_filter_or("off"));
    let outcome = match Command::parse() {
        Command::Run(args) => run::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Profile(args) => profile::run(args),
        Command::Tune(args) => tune::run(args),
        Command::Compile(args) => compile::run(args),
        Command::Opt(args) => opt::run(args),
        Command::Check(args) => check::run(args),
        Command::Devices(args) => devices::run(args),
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
