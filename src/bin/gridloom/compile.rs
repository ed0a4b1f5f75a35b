//! `gridloom compile`

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use gridloom::ir::Module;
use gridloom::lower_to_wgsl::to_naga;
use gridloom::{Model, Phase, Target, write_file};

use crate::arguments::{ModelArgs, TargetArg};
use crate::{dot, progress};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gridloom compile model.onnx --emit dispatch -o model.mlir
  gridloom compile model.onnx --emit wgsl --dim batch=1 -o kernels
  gridloom compile model.onnx --emit dot | dot -Tsvg > graph.svg")]
pub struct Args {
    /// Where to stop
    #[arg(long, value_name = "PHASE")]
    emit: Emit,
    /// The file to write, with any weights in a .safetensors file beside it; for wgsl, a folder of kernels
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    #[command(flatten)]
    model: ModelArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Emit {
    /// Tensor ops, as the model gives them
    Import,
    /// Tensor ops, inlined and simplified
    Optimized,
    /// Tensor ops in fused regions
    Dispatch,
    /// Kernels, dispatched on tensors
    Kernels,
    /// Kernels, and a host program on buffers
    Sequencer,
    /// Each kernel as a shader
    Wgsl,
    /// The graph of the dispatches, for Graphviz
    Dot,
}

pub fn run(Args { model: args, emit, output }: Args) -> Result<()> {
    let model = Model::load(&args.model)?;
    let mut target = match args.gpu.target {
        Some(TargetArg::Auto) => args.gpu.open()?.target().clone(),
        _ => Target::baseline(),
    };
    target.precision = args.gpu.precision.into();
    let phase = match emit {
        Emit::Import => Phase::Import,
        Emit::Optimized => Phase::Optimized,
        Emit::Dispatch => Phase::Dispatch,
        Emit::Kernels | Emit::Dot => Phase::Kernels,
        Emit::Sequencer | Emit::Wgsl => Phase::Sequencer,
    };
    let module = progress::during("compiling", || match &args.inputs[..] {
        [] => Ok(model.compile(&target, phase, &args.options())?),
        _ if !args.dims.is_empty() => bail!("--input fixes every size, so leave out --dim"),
        _ => Ok(model.compile_for(&target, phase, args.inputs(model.inputs())?.iter())?),
    })?;
    match (emit, output) {
        (Emit::Wgsl, folder) => write_shaders(&module, &target, folder.as_deref()),
        (Emit::Dot, Some(path)) => Ok(write_file(path, dot::draw(&model, &module).as_bytes())?),
        (Emit::Dot, None) => Ok(write!(stdout(), "{}", dot::draw(&model, &module))?),
        (_, Some(path)) => Ok(module.save(path)?),
        (_, None) => Ok(write!(stdout(), "{module}")?),
    }
}

fn write_shaders(module: &Module, target: &Target, folder: Option<&Path>) -> Result<()> {
    let shaders = module.entries().map(|entry| to_naga(module, entry, target)).collect::<Result<Vec<_>, _>>()?;
    if let Some(folder) = folder {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    }
    for (number, shader) in shaders.iter().enumerate() {
        let (name, code) = (format!("{number:03}_{:.100}.wgsl", shader.name), shader.wgsl()?);
        match folder.map(|folder| folder.join(&name)) {
            Some(path) => write_file(path, code.as_bytes())?,
            None => writeln!(stdout(), "// {name}\n{code}")?,
        }
    }
    Ok(())
}
