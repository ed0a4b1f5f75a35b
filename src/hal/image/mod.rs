//! Moves images between textures and tensors, on the device.

mod options;
mod to_tensor;
mod to_texture;

use std::num::NonZeroU64;
use std::sync::{Mutex, OnceLock};

use rustc_hash::FxHashMap;
use wgpu::util::DeviceExt;
use wgpu::{BufferUsages, TextureFormat, TextureSampleType, TextureUsages};

pub use options::{ColorSpace, Filter, ImageOptions, Layout};
pub use to_tensor::TextureToTensor;
pub use to_texture::TensorToTexture;

use super::{Device, Pipeline};
use crate::{DType, DeviceTensor, Error, Result};

/// The most pixels along a side, so that the shaders can multiply two sides in 32 bits.
const LONGEST_SIDE: usize = 1 << 15;

/// The pipelines, each compiled on first use.
#[derive(Default)]
pub(super) struct ImagePipelines {
    to_tensor: OnceLock<Pipeline>,
    to_texture: Mutex<FxHashMap<TextureFormat, wgpu::RenderPipeline>>,
}

fn shader(device: &Device, code: &str) -> wgpu::ShaderModule {
    let source = wgpu::ShaderSource::Wgsl([include_str!("../../../shaders/image/common.wgsl"), code].concat().into());
    device.raw.create_shader_module(wgpu::ShaderModuleDescriptor { label: Some("gridloom image"), source })
}

fn check_format(format: TextureFormat) -> Result<()> {
    match format.sample_type(None, None) {
        Some(TextureSampleType::Float { .. }) => Ok(()),
        _ => Err(Error::Input(format!("{format:?} is not a colour format of normalized or floating-point values"))),
    }
}

fn check_texture(texture: &wgpu::Texture, usage: TextureUsages) -> Result<()> {
    let (has, dimension, samples) = (texture.usage(), texture.dimension(), texture.sample_count());
    if !has.contains(usage) {
        return Err(Error::Input(format!("the texture needs {usage:?}, but has {has:?}")));
    }
    if (dimension, samples) != (wgpu::TextureDimension::D2, 1) {
        return Err(Error::Input(format!("the texture must be D2 with 1 sample, not {dimension:?} with {samples}")));
    }
    check_format(texture.format())
}

/// The first layer of the first mip level.
fn first_image(texture: &wgpu::Texture) -> wgpu::TextureView {
    texture.create_view(&wgpu::TextureViewDescriptor {
        dimension: Some(wgpu::TextureViewDimension::D2),
        mip_level_count: Some(1),
        array_layer_count: Some(1),
        ..Default::default()
    })
}

enum Direction {
    ToTensor,
    ToTexture,
}

/// A tensor that holds one image, as the shaders see it.
struct Image<'t> {
    tensor: &'t DeviceTensor,
    binding: wgpu::BufferBinding<'t>,
    /// `Image` in the shaders.
    words: Vec<u32>,
}

impl<'t> Image<'t> {
    /// Checks `tensor`, which is filled from a texture of `format` or drawn to one.
    fn new(
        tensor: &'t DeviceTensor,
        options: &ImageOptions,
        format: TextureFormat,
        direction: Direction,
    ) -> Result<Self> {
        let device = &tensor.device;
        tensor.check(device, BufferUsages::STORAGE, format_args!("an image's tensor"))?;
        let element = [DType::F32, DType::F16, DType::U8].iter().position(|&dtype| dtype == tensor.dtype());
        let sizes = options.layout.sizes(tensor.shape()).filter(|[width, height, channels]| {
            [width, height].iter().all(|side| (1..=LONGEST_SIDE).contains(side)) && (1..=4).contains(channels)
        });
        let (Some(element), Some(sizes)) = (element, sizes) else {
            return Err(Error::Input(format!(
                "{tensor:?} is not one {:?} image of f32, f16 or u8, with 1 to 4 channels and sides of 1 to {LONGEST_SIDE}",
                options.layout
            )));
        };
        // A binding starts at a multiple of the alignment, and the shader skips the words up to the tensor.
        let alignment = u64::from(device.raw.limits().min_storage_buffer_offset_alignment);
        let (lead, most) = (tensor.span().offset % alignment, device.target.binding_bytes);
        let range = tensor.buffer().filter(|range| lead + range.size() <= most).ok_or_else(|| {
            Error::Input(format!("{tensor:?} is over the {most} bytes that the device binds at once; use f16 or u8"))
        })?;
        let size = NonZeroU64::new(lead + range.size());
        let binding = wgpu::BufferBinding { buffer: range.buffer(), offset: range.offset() - lead, size };

        let (from, to, source_channels) = match direction {
            Direction::ToTensor => (options.shader_space(format), options.tensor_space, format.components().into()),
            Direction::ToTexture => (options.tensor_space, options.shader_space(format), sizes[2]),
        };
        let transfer = match (from, to) {
            (ColorSpace::Srgb, ColorSpace::Linear) => 1,
            (ColorSpace::Linear, ColorSpace::Srgb) => 2,
            _ => 0,
        };
        let full = if tensor.dtype() == DType::U8 { 255.0 } else { 1.0 };
        let mut words: Vec<_> =
            options.scale.map(|scale| scale * full).into_iter().chain(options.bias).map(f32::to_bits).collect();
        let integers = [
            &sizes[..],
            &[lead as usize / 4],
            &options.layout.strides(sizes),
            &[element, options.filter as usize, transfer, options.bgr.into(), (source_channels == 1).into()],
        ];
        words.extend(integers.concat().into_iter().map(|integer| integer as u32));
        Ok(Self { tensor, binding, words })
    }

    /// Binds the parameters, the tensor and any `source`.
    fn bind(self, layout: &wgpu::BindGroupLayout, source: Option<&wgpu::Texture>) -> Result<wgpu::BindGroup> {
        let device = &self.tensor.device;
        device.scoped("bind an image", || {
            let parameters = device.raw.create_buffer_init(&wgpu::util::BufferInitDescriptor {
                label: Some("gridloom image"),
                contents: bytemuck::cast_slice(&self.words),
                usage: BufferUsages::UNIFORM,
            });
            let view = source.map(first_image);
            let buffers = [parameters.as_entire_binding(), wgpu::BindingResource::Buffer(self.binding)];
            let resources = buffers.into_iter().chain(view.as_ref().map(wgpu::BindingResource::TextureView));
            let entries: Vec<_> =
                (0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
            device.raw.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
        })
    }
}
