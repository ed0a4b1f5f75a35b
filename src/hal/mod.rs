//! The wgpu device: buffers, pipelines, transfers and timers. It knows nothing of the IR.
//!
//! Every call that can fail runs inside error scopes, so the handlers of a device that an app lent us are never used.

mod adapter;
mod bind_groups;
mod buffer;
mod capabilities;
mod commands;
mod device;
mod disk_cache;
mod image;
mod pipeline;
mod pipeline_cache;
mod readback;
mod tensor;
mod timer;
mod transfer;
mod uploads;
mod verdicts;

pub use adapter::{adapters, adopt, device_descriptor, open};
pub use bind_groups::BindGroups;
pub use buffer::{Buffer, Span, padded};
pub use commands::{CommandList, Commands};
pub use device::{Device, lock};
pub use disk_cache::DiskCache;
pub use image::{ColorSpace, Filter, ImageOptions, Layout, TensorToTexture, TextureToTensor};
pub use pipeline::Pipeline;
pub use readback::Readback;
pub use tensor::DeviceTensor;
pub use uploads::Uploads;
pub use verdicts::{Verdict, Verdicts};
