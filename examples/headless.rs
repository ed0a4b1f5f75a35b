//! Draws a scene at half resolution, and upscales it in the same encoder. Arguments: `[OUTPUT.png [MODEL.onnx]]`.

use gridloom::wgpu::{self, TextureFormat::Rgba8UnormSrgb};
use gridloom::{Bindings, DType, Gpu, ImageOptions, Layout, Model, TensorToTexture, TextureToTensor};

const SCENE: &str = "
    @vertex fn corner(@builtin(vertex_index) i: u32) -> @builtin(position) vec4f {
        return vec4(4.0 * vec2f(vec2(i & 1u, i >> 1u)) - 1.0, 0.0, 1.0);
    }
    @fragment fn spiral(@builtin(position) pixel: vec4f) -> @location(0) vec4f {
        let p = pixel.xy - vec2(160.0, 90.0);
        let edge = saturate(0.5 + 3.0 * sin(length(p) / 3.0 + 5.0 * atan2(p.y, p.x)));
        return vec4(pow(mix(vec3(0.2, 0.3, 0.45), vec3(0.95, 0.7, 0.2), edge), vec3(2.2)), 1.0);
    }";

fn main() -> anyhow::Result<()> {
    let output = std::env::args().nth(1).unwrap_or("frame.png".into());
    let model = Model::load(std::env::args().nth(2).unwrap_or("examples/upscale/upscaler.onnx".into()))?;

    // What an app has already: a device, something to draw, and textures.
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Gpu::device_descriptor(&adapter)))?;
    let source = wgpu::ShaderSource::Wgsl(SCENE.into());
    let module = &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
    let (entry_point, targets) = (None, &[Some(Rgba8UnormSrgb.into())]);
    let scene = device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
        label: None,
        layout: None,
        vertex: wgpu::VertexState { module, entry_point, buffers: &[], compilation_options: Default::default() },
        fragment: Some(wgpu::FragmentState { module, entry_point, targets, compilation_options: Default::default() }),
        primitive: Default::default(),
        depth_stencil: None,
        multisample: Default::default(),
        multiview_mask: None,
        cache: None,
    });
    let texture = |width, height| wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width, height, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: Rgba8UnormSrgb,
        usage: wgpu::TextureUsages::RENDER_ATTACHMENT | wgpu::TextureUsages::TEXTURE_BINDING,
        view_formats: &[],
    };
    let (small, frame) = (device.create_texture(&texture(320, 180)), device.create_texture(&texture(640, 360)));

    // The frame: one encoder, one submit, and nothing through the host.
    let mut encoder = device.create_command_encoder(&Default::default());
    let (view, ops) = (&small.create_view(&Default::default()), Default::default());
    let target = wgpu::RenderPassColorAttachment { view, depth_slice: None, resolve_target: None, ops };
    let color_attachments = &[Some(target)];
    let mut pass = encoder.begin_render_pass(&wgpu::RenderPassDescriptor { color_attachments, ..Default::default() });
    pass.set_pipeline(&scene);
    pass.draw(0..3, 0..1);
    drop(pass);
    let (gpu, options) = (Gpu::from_device(device, queue.clone()), ImageOptions::default());
    let (image, upscaled) = (gpu.zeros(DType::F32, [1, 3, 180, 320])?, gpu.zeros(DType::F32, [1, 3, 360, 640])?);
    TextureToTensor::new(&small, &image, &options)?.record(&mut encoder);
    model.session(&gpu)?.record(&mut encoder, &Bindings::new().input("image", &image).output("upscaled", &upscaled))?;
    TensorToTexture::new(&upscaled, Rgba8UnormSrgb, &options)?.record(&mut encoder, &frame)?;

    // An app would present the frame. Here it becomes the bytes of a picture.
    let pixels = gpu.zeros(DType::U8, [360, 640, 3])?;
    TextureToTensor::new(&frame, &pixels, &ImageOptions { layout: Layout::Nhwc, ..options })?.record(&mut encoder);
    queue.submit([encoder.finish()]);
    image::save_buffer(&output, pixels.read()?.bytes(), 640, 360, image::ColorType::Rgb8)?;
    println!("Wrote {output} on {}.", gpu.info().name);
    Ok(())
}
