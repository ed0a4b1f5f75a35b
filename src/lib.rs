//! Gridloom compiles tensor programs to fused WGSL kernels and runs them on any GPU through wgpu.
//!
//! Load a [`Model`], make a [`Session`] of it on a [`Gpu`], and run that on [`Tensor`]s:
//!
//! ```
//! use gridloom::{Gpu, Model, Tensor};
//!
//! let gpu = Gpu::new()?;
//! let mut session = Model::load("examples/upscale/upscaler.onnx")?.session(&gpu)?;
//! let image = Tensor::new([1, 3, 5, 7], vec![0.5f32; 3 * 5 * 7])?;
//! let outputs = session.run([("image", &image)])?;
//! assert_eq!(outputs["upscaled"].shape(), [1, 3, 10, 14]);
//! # Ok::<(), gridloom::Error>(())
//! ```
//!
//! [`Session::record`] runs it inside an app's own command encoder instead, and all else at the top serves those two.
//! The modules are for compiler authors: [`ir`] builds, prints and evaluates programs, [`passes`] tidies them, and
//! [`lower_to_wgsl`] gives a kernel's shader.

mod error;
mod gpu;
mod hal;
mod model;
mod onnx;
mod options;
mod phases;
mod sequencer;
mod session;
mod summary;
mod target;
mod tensor;
mod tensor_file;
mod tune;

pub mod ir;
pub mod lower_to_wgsl;
pub mod passes;

pub use error::{Error, Result, UnsupportedNode};
pub use gpu::Gpu;
pub use hal::{ColorSpace, DeviceTensor, Filter, ImageOptions, Layout, TensorToTexture, TextureToTensor};
pub use model::Model;
pub use options::{GpuOptions, ImportResult, Options, TargetChoice};
pub use phases::Phase;
pub use sequencer::{DispatchTime, Input};
pub use session::{Bindings, Outputs, Prepared, Session, Statistics};
pub use summary::Summary;
pub use target::{DeviceClass, MatrixShape, Precision, Target, Winners};
pub use tensor::{DType, Dim, Element, Tensor, TensorInfo};
pub use tensor_file::{read_tensors, write_file, write_tensors};
pub use tune::{TuneOptions, TuneProgress, TuneReport, TunedKernel};
pub use {half, wgpu};

/// The manual's Rust, as doctests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/library.md")]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/testing.md")]
#[doc = include_str!("../docs/tuning.md")]
mod manual {}
