//! `gridloom opt`

use std::io::{Write, read_to_string, stdin, stdout};
use std::path::PathBuf;

use anyhow::{Context, Result};
use gridloom::ir::{Module, verify};
use gridloom::passes;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  gridloom opt program.mlir --passes inline,canonicalize,cse")]
pub struct Args {
    /// An .mlir file, or - for standard input
    file: PathBuf,
    /// The passes to run, in order
    #[arg(long, value_delimiter = ',', value_name = "PASS,...")]
    passes: Vec<Pass>,
    /// Write an .mlir file, with its weights in a .safetensors file beside it
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Pass {
    /// Fold, simplify control flow, and drop dead code
    Canonicalize,
    /// Share equal ops
    Cse,
    /// Replace calls of small functions with their bodies
    Inline,
    /// Drop the functions that @main never reaches
    SymbolDce,
    /// Give a symbol to each `?` size that elementwise ops work on
    NameSizes,
}

pub fn run(Args { file, passes, output }: Args) -> Result<()> {
    let mut module = match file.to_str() {
        Some("-") => Module::parse(&read_to_string(stdin()).context("cannot read standard input")?)?,
        _ => Module::load(&file)?,
    };
    for pass in passes {
        match pass {
            Pass::Canonicalize => passes::canonicalize(&mut module),
            Pass::Cse => passes::cse(&mut module),
            Pass::Inline => passes::inline(&mut module),
            Pass::SymbolDce => passes::drop_unreached_functions(&mut module),
            Pass::NameSizes => passes::name_sizes(&mut module)?,
        }
        // Folding can show a range to be out of bounds.
        verify(&module)?;
    }
    match output {
        Some(path) => module.save(path)?,
        // Weights that are kept beside the text stay there, as they do when `compile` prints.
        None if file.with_extension("safetensors").exists() => write!(stdout(), "{module}")?,
        None => stdout().write_all(module.to_text().as_bytes())?,
    }
    Ok(())
}
