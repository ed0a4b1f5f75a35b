//! Prints the adapter that Gridloom would use, or why there is none.

use std::process::ExitCode;

use gridloom::Gpu;

fn main() -> ExitCode {
    match Gpu::new() {
        Ok(gpu) => {
            println!("Using {} ({:?}).", gpu.info().name, gpu.info().backend);
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
