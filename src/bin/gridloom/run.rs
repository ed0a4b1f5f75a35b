//! `gridloom run`

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::Result;
use gridloom::ir::Elements;
use gridloom::{DType, Model, Tensor, write_tensors};

use crate::common::{ModelArgs, show};
use crate::inputs::Inputs;

/// How many elements of each output are shown.
const SHOWN: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// Write the outputs to an .npz or .safetensors file, or the only one to an .npy file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(Args { model: args, output }: Args) -> Result<()> {
    let model = Model::load(&args.model)?;
    let inputs = Inputs::read(&args.inputs, model.inputs())?;
    let outputs = model.session_with(&args.gpu.open()?, &args.options())?.run(inputs.iter())?;
    if let Some(path) = output {
        write_tensors(path, outputs.iter())?;
    }
    for (name, tensor) in outputs.iter() {
        writeln!(stdout(), "{}: {tensor:?} {}", name.escape_debug(), summary(tensor))?;
    }
    Ok(())
}

/// The first elements and, if there are more, the range and the mean of all.
fn summary(tensor: &Tensor) -> String {
    let (dtype, elements) = (tensor.dtype(), Elements::from(tensor));
    let is_unsigned = dtype.is_unsigned() || dtype == DType::Bool;
    let number = |bits| if is_unsigned { bits as f64 } else { elements.element().decode(bits) };
    let show = |bits| show(dtype, bits);
    let first = elements.iter().take(SHOWN).map(show).collect::<Vec<_>>().join(", ");
    if elements.len() <= SHOWN {
        return format!("[{first}]");
    }
    let numbers = || elements.iter().filter(|&bits| !number(bits).is_nan());
    let order = |a: &u64, b: &u64| number(*a).total_cmp(&number(*b));
    let count = numbers().count();
    let mut summary = format!("[{first}, ...]");
    if let (Some(min), Some(max)) = (numbers().min_by(order), numbers().max_by(order)) {
        let mean = numbers().map(number).sum::<f64>() / count as f64;
        summary += &format!(" min {}, max {}, mean {:?}", show(min), show(max), mean as f32);
    }
    if count < elements.len() {
        summary += &format!(" ({} NaN)", elements.len() - count);
    }
    summary
}
