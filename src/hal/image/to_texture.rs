//! From a tensor to a texture, with a fragment shader, since surfaces and sRGB formats cannot be storage textures.

use wgpu::{TextureFormat, TextureUsages};

use super::{Direction, Image, ImageOptions, check_format, check_texture, first_image, shader};
use crate::hal::{Device, lock};
use crate::{DeviceTensor, Error, Result};

/// Draws a tensor into textures of one format and any size. Make it once, and record it every frame.
#[derive(Clone, Debug)]
pub struct TensorToTexture {
    pipeline: wgpu::RenderPipeline,
    group: wgpu::BindGroup,
    format: TextureFormat,
}

impl TensorToTexture {
    /// `format` is any colour format that the device can render to.
    pub fn new(tensor: &DeviceTensor, format: TextureFormat, options: &ImageOptions) -> Result<Self> {
        check_format(format)?;
        let image = Image::new(tensor, options, format, Direction::ToTexture)?;
        let pipeline = pipeline(&tensor.device, format)?;
        Ok(Self { group: image.bind(&pipeline.get_bind_group_layout(0), None)?, pipeline, format })
    }

    /// Adds a render pass that covers the first layer and mip level of `texture`, which needs `RENDER_ATTACHMENT`.
    pub fn record(&self, encoder: &mut wgpu::CommandEncoder, texture: &wgpu::Texture) -> Result<()> {
        check_texture(texture, TextureUsages::RENDER_ATTACHMENT)?;
        if texture.format() != self.format {
            return Err(Error::Input(format!("this draws to {:?}, not to {:?}", self.format, texture.format())));
        }
        let view = &first_image(texture);
        let ops = wgpu::Operations::default();
        let target = wgpu::RenderPassColorAttachment { view, depth_slice: None, resolve_target: None, ops };
        self.draw(&mut encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
            label: Some("gridloom image"),
            color_attachments: &[Some(target)],
            ..Default::default()
        }));
        Ok(())
    }

    /// Covers the viewport of the app's own pass, which has one colour target, one sample and no depth buffer.
    pub fn draw(&self, pass: &mut wgpu::RenderPass<'_>) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.group, &[]);
        pass.draw(0..4, 0..1);
    }
}

fn pipeline(device: &Device, format: TextureFormat) -> Result<wgpu::RenderPipeline> {
    let mut pipelines = lock(&device.image_pipelines.to_texture);
    if let Some(pipeline) = pipelines.get(&format) {
        return Ok(pipeline.clone());
    }
    let pipeline = device.scoped(&format!("draw to {format:?}"), || {
        let module = &shader(device, include_str!("../../../shaders/image/to_texture.wgsl"));
        let (entry_point, options) = (None, wgpu::PipelineCompilationOptions::default());
        device.raw.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
            label: Some("gridloom image"),
            layout: None,
            vertex: wgpu::VertexState { module, entry_point, compilation_options: options.clone(), buffers: &[] },
            primitive: wgpu::PrimitiveState { topology: wgpu::PrimitiveTopology::TriangleStrip, ..Default::default() },
            depth_stencil: None,
            multisample: wgpu::MultisampleState::default(),
            fragment: Some(wgpu::FragmentState {
                module,
                entry_point,
                compilation_options: options,
                targets: &[Some(format.into())],
            }),
            multiview_mask: None,
            cache: None,
        })
    })?;
    Ok(pipelines.entry(format).or_insert(pipeline).clone())
}
