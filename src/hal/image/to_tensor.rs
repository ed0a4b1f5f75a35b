//! From a texture to a tensor, with a compute shader.

use wgpu::{BindingType, BufferBindingType, TextureUsages};

use super::{Direction, Image, ImageOptions, check_texture, shader};
use crate::hal::{Device, Pipeline};
use crate::{DeviceTensor, Result};

/// The shader's workgroup size, in which an invocation owns one word.
const WORDS_PER_WORKGROUP: u64 = 64;

/// Fills a tensor from a texture. Make it once for the pair, and record it every frame.
#[derive(Clone, Debug)]
pub struct TextureToTensor {
    pipeline: wgpu::ComputePipeline,
    group: wgpu::BindGroup,
    grid: [u32; 2],
}

impl TextureToTensor {
    /// `texture` needs `TEXTURE_BINDING`. Its first layer and mip level are resized to the tensor's size.
    pub fn new(texture: &wgpu::Texture, tensor: &DeviceTensor, options: &ImageOptions) -> Result<Self> {
        check_texture(texture, TextureUsages::TEXTURE_BINDING)?;
        let image = Image::new(tensor, options, texture.format(), Direction::ToTensor)?;
        let pipeline = pipeline(&tensor.device)?;
        let workgroups = tensor.span().bytes.div_ceil(4 * WORDS_PER_WORKGROUP) as u32;
        let rows = workgroups.div_ceil(tensor.device.target.grid_size);
        Ok(Self {
            group: image.bind(&pipeline.layout, Some(texture))?,
            pipeline: pipeline.raw.clone(),
            grid: [workgroups.div_ceil(rows), rows],
        })
    }

    /// Adds the conversion to `encoder`.
    pub fn record(&self, encoder: &mut wgpu::CommandEncoder) {
        let descriptor = wgpu::ComputePassDescriptor { label: Some("gridloom image"), timestamp_writes: None };
        let mut pass = encoder.begin_compute_pass(&descriptor);
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.group, &[]);
        pass.dispatch_workgroups(self.grid[0], self.grid[1], 1);
    }
}

fn pipeline(device: &Device) -> Result<&Pipeline> {
    let cell = &device.image_pipelines.to_tensor;
    if let Some(pipeline) = cell.get() {
        return Ok(pipeline);
    }
    let buffer = |ty| BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
    // Stated, so that the formats that cannot be filtered fit too.
    let texture = BindingType::Texture {
        sample_type: wgpu::TextureSampleType::Float { filterable: false },
        view_dimension: wgpu::TextureViewDimension::D2,
        multisampled: false,
    };
    let bindings =
        [buffer(BufferBindingType::Uniform), buffer(BufferBindingType::Storage { read_only: false }), texture];
    let pipeline = device.scoped("compile the shader that reads textures", || {
        let module = shader(device, include_str!("../../../shaders/image/to_tensor.wgsl"));
        device.link("gridloom image", &module, bindings, true)
    })?;
    Ok(cell.get_or_init(|| pipeline))
}
