//! The arguments that several subcommands take.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use gridloom::ir::ScalarType;
use gridloom::{DType, Gpu, GpuOptions, Options, TargetChoice, wgpu};

/// Which device, and which kernels.
#[derive(clap::Args)]
pub struct GpuArgs {
    /// Which kernels to use [default: auto; for `compile`, baseline]
    #[arg(long)]
    pub target: Option<TargetArg>,
    /// A part of the adapter's name, as `gridloom devices` lists it
    #[arg(long, value_name = "NAME")]
    pub adapter: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum TargetArg {
    /// The best for the adapter
    Auto,
    /// Those for hardware GPUs, even on a software adapter
    Gpu,
    /// Those, within wgpu's default limits and with no optional feature
    Baseline,
}

impl GpuArgs {
    /// Opens the device, and says so if it is a software one.
    pub fn open(&self) -> Result<Gpu> {
        let target = match self.target {
            None | Some(TargetArg::Auto) => TargetChoice::Auto,
            Some(TargetArg::Gpu) => TargetChoice::Gpu,
            Some(TargetArg::Baseline) => TargetChoice::Baseline,
        };
        let gpu = Gpu::open(&GpuOptions { adapter: self.adapter.clone(), target })?;
        let info = gpu.info();
        if info.device_type == wgpu::DeviceType::Cpu {
            eprintln!("note: {} is a software adapter, and far slower than a GPU", info.name);
        }
        Ok(gpu)
    }
}

/// A model, its inputs and its device.
#[derive(clap::Args)]
pub struct ModelArgs {
    /// An .onnx or .mlir file
    pub model: PathBuf,
    /// An .npz or .safetensors file of inputs, NAME=FILE for one in an .npy or .pb file, or NAME=[1,2,3]
    #[arg(long = "input", short, value_name = "[NAME=]FILE")]
    pub inputs: Vec<String>,
    /// Fix a size that the model names
    #[arg(long = "dim", value_name = "NAME=N", value_parser = parse_dim)]
    pub dims: Vec<(String, usize)>,
    /// Make the random operators repeatable
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    #[command(flatten)]
    pub gpu: GpuArgs,
}

impl ModelArgs {
    pub fn options(&self) -> Options {
        let options = self.seed.into_iter().fold(Options::default(), Options::seed);
        self.dims.iter().fold(options, |options, (name, size)| options.dim(name, *size))
    }
}

fn parse_dim(text: &str) -> Result<(String, usize), String> {
    let parsed = text.rsplit_once('=').and_then(|(name, size)| Some((name.to_owned(), size.parse().ok()?)));
    parsed.ok_or_else(|| "expected a name and a size, as in batch=4".to_owned())
}

/// An element, given its bits.
pub fn show(dtype: DType, bits: u64) -> String {
    let element = ScalarType::from(dtype);
    match dtype {
        DType::Bool => (bits != 0).to_string(),
        DType::F64 => format!("{:?}", element.decode(bits)),
        _ if dtype.is_float() => format!("{:?}", element.decode(bits) as f32),
        _ if dtype.is_unsigned() => bits.to_string(),
        _ => element.to_signed(bits).to_string(),
    }
}

/// The middle of at least one time, in milliseconds.
pub fn median_ms(mut times: Vec<Duration>) -> f64 {
    times.sort();
    (times[(times.len() - 1) / 2] + times[times.len() / 2]).as_secs_f64() * 500.0
}
