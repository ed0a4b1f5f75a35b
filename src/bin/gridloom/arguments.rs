//! The arguments that several subcommands take.

use std::path::PathBuf;

use anyhow::Result;
use gridloom::{Dim, Gpu, GpuOptions, Model, Options, Precision, Session, TargetChoice, TensorInfo, wgpu};

use crate::inputs::Inputs;
use crate::pictures::PictureArgs;
use crate::progress;

/// Which device, and which kernels.
#[derive(clap::Args)]
#[command(next_help_heading = "Device")]
pub struct GpuArgs {
    /// Which kernels to use [default: auto; for `compile`, baseline]
    #[arg(long)]
    pub target: Option<TargetArg>,
    /// A part of the adapter's name, as `gridloom devices` lists it
    #[arg(long, value_name = "NAME")]
    pub adapter: Option<String>,
    /// How to store the operands of an f32 model's matrix products and convolutions
    #[arg(long, default_value = "f32")]
    pub precision: PrecisionArg,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum PrecisionArg {
    /// As the model says
    F32,
    /// In half the memory, with about three digits
    F16,
}

impl From<PrecisionArg> for Precision {
    fn from(precision: PrecisionArg) -> Self {
        match precision {
            PrecisionArg::F32 => Self::F32,
            PrecisionArg::F16 => Self::F16,
        }
    }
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
        let mut target = gpu.target().clone();
        target.precision = self.precision.into();
        Ok(gpu.with_target(target)?)
    }
}

/// A model, its inputs and its device.
#[derive(clap::Args)]
pub struct ModelArgs {
    /// An .onnx or .mlir file
    pub model: PathBuf,
    /// Inputs in an .npz or .safetensors file, or one in an .npy, .pb, .png or .jpg file, or NAME=[1,2,3]
    #[arg(long = "input", short, value_name = "[NAME=]FILE")]
    pub inputs: Vec<String>,
    /// Fix a size that the model names
    #[arg(long = "dim", value_name = "NAME=N", value_parser = parse_dim)]
    pub dims: Vec<(String, usize)>,
    /// Seed the random operators, and any inputs that are made up
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    #[command(flatten)]
    pub gpu: GpuArgs,
    #[command(flatten)]
    pub pictures: PictureArgs,
}

impl ModelArgs {
    pub fn options(&self) -> Options {
        self.dims.iter().fold(self.options_for_any_sizes(), |options, (name, size)| options.dim(name, *size))
    }

    pub fn options_for_any_sizes(&self) -> Options {
        self.seed.into_iter().fold(Options::default(), Options::seed)
    }

    pub fn session(&self, model: &Model, gpu: &Gpu) -> Result<Session> {
        Ok(progress::during("compiling", || model.session_with(gpu, &self.options()))?)
    }

    /// The inputs that are given, of those that the model has `declared`.
    pub fn inputs(&self, declared: &[TensorInfo]) -> Result<Inputs> {
        Inputs::read(&self.inputs, &self.with_dims(declared), &self.pictures)
    }

    /// A model's inputs, with the sizes that `--dim` fixes.
    pub fn with_dims(&self, declared: &[TensorInfo]) -> Vec<TensorInfo> {
        let mut inputs = declared.to_vec();
        for dim in inputs.iter_mut().flat_map(|input| input.shape.iter_mut().flatten()) {
            if let Some((_, size)) = self.dims.iter().rfind(|(name, _)| matches!(dim, Dim::Named(own) if own == name)) {
                *dim = Dim::Fixed(*size);
            }
        }
        inputs
    }
}

fn parse_dim(text: &str) -> Result<(String, usize), String> {
    let parsed = text.rsplit_once('=').and_then(|(name, size)| Some((name.to_owned(), size.parse().ok()?)));
    parsed.ok_or_else(|| "expected a name and a size, as in batch=4".to_owned())
}
