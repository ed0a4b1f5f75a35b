//! `gridloom compile`

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use gridloom::ir::{Module, OpKind};
use gridloom::lower_to_wgsl::to_naga;
use gridloom::{Model, Phase, Target};

use crate::common::{ModelArgs, TargetArg};
use crate::inputs::Inputs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// Where to stop
    #[arg(long, value_name = "PHASE")]
    emit: Emit,
    /// Write an .mlir file, with its weights in a .safetensors file beside it; for wgsl, a folder of kernels
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Emit {
    /// Tensor ops, as the model gives them
    Import,
    /// Tensor ops, simplified and laid out for the target
    Optimized,
    /// Tensor ops in fused regions
    Dispatch,
    /// Kernels, dispatched on tensors
    Kernels,
    /// Kernels, and a host program on buffers
    Sequencer,
    /// Each kernel as a shader
    Wgsl,
}

pub fn run(Args { model: args, emit, output }: Args) -> Result<()> {
    let model = Model::load(&args.model)?;
    let target = match args.gpu.target {
        Some(TargetArg::Auto) => args.gpu.open()?.target().clone(),
        _ => Target::baseline(),
    };
    let phase = match emit {
        Emit::Import => Phase::Import,
        Emit::Optimized => Phase::Optimized,
        Emit::Dispatch => Phase::Dispatch,
        Emit::Kernels => Phase::Kernels,
        Emit::Sequencer | Emit::Wgsl => Phase::Sequencer,
    };
    let module = match &args.inputs[..] {
        [] => model.compile(&target, phase, &args.options())?,
        _ if !args.dims.is_empty() => bail!("--input fixes every size, so leave out --dim"),
        words => model.compile_for(&target, phase, Inputs::read(words, model.inputs())?.iter())?,
    };
    match (emit, output) {
        (Emit::Wgsl, folder) => write_shaders(&module, &target, folder.as_deref()),
        (_, Some(path)) => Ok(module.save(path)?),
        (_, None) => Ok(write!(stdout(), "{module}")?),
    }
}

fn write_shaders(module: &Module, target: &Target, folder: Option<&Path>) -> Result<()> {
    let entries = module.all_ops().into_iter().filter(|&op| matches!(module[op].kind, OpKind::Entry(_)));
    let shaders = entries.map(|entry| to_naga(module, entry, target)).collect::<Result<Vec<_>, _>>()?;
    if let Some(folder) = folder {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    }
    for (number, shader) in shaders.iter().enumerate() {
        let (name, code) = (format!("{number:03}_{:.100}.wgsl", shader.name), shader.wgsl()?);
        match folder.map(|folder| folder.join(&name)) {
            Some(path) => std::fs::write(&path, code).with_context(|| format!("cannot write {}", path.display()))?,
            None => writeln!(stdout(), "// {name}\n{code}")?,
        }
    }
    Ok(())
}
