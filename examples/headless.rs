//! Draws a scene at half resolution, upscales it in the same encoder, and saves the frame.
//!
//! `cargo run --release --example headless -- [OUTPUT.png]`

use gridloom::{Bindings, DType, Gpu, ImageOptions, Layout, Model, TensorToTexture, TextureToTensor, wgpu};

#[path = "eframe/src/scene.rs"]
mod scene;

fn main() -> anyhow::Result<()> {
    let output = std::env::args().nth(1).unwrap_or_else(|| "frame.png".into());
    let (width, height) = (320, 180);

    // What an app has already: a device, something to draw, and a texture to show.
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Gpu::device_descriptor(&adapter)))?;
    let scene = scene::Scene::new(&device);
    let small = scene::texture(&device, width, height);
    let frame = scene::texture(&device, 2 * width, 2 * height);

    // Once: the session, its tensors, and their ways from and to textures.
    let gpu = Gpu::from_device(device.clone(), queue.clone());
    let mut session = Model::from_bytes(&include_bytes!("upscale/upscaler.onnx")[..])?.session(&gpu)?;
    let image = gpu.zeros(DType::F32, [1, 3, height, width])?;
    let upscaled = gpu.zeros(DType::F32, [1, 3, 2 * height, 2 * width])?;
    let bindings = Bindings::new().input("image", &image).output("upscaled", &upscaled);
    let reader = TextureToTensor::new(&small, &image, &ImageOptions::default())?;
    let writer = TensorToTexture::new(&upscaled, frame.format(), &ImageOptions::default())?;

    // Every frame: one encoder, one submit, and nothing through the host.
    let mut encoder = device.create_command_encoder(&Default::default());
    scene.draw(&queue, &mut encoder, &small, 1.0);
    reader.record(&mut encoder);
    session.record(&mut encoder, &bindings)?;
    writer.record(&mut encoder, &frame)?;

    // In the place of presenting it, the frame becomes the bytes of a picture.
    let pixels = gpu.zeros(DType::U8, [2 * height, 2 * width, 3])?;
    let interleaved = ImageOptions { layout: Layout::Nhwc, ..Default::default() };
    TextureToTensor::new(&frame, &pixels, &interleaved)?.record(&mut encoder);
    queue.submit([encoder.finish()]);
    image::save_buffer(&output, pixels.read()?.bytes(), frame.width(), frame.height(), image::ColorType::Rgb8)?;
    println!("Wrote {output}, {}x{}, on {}.", frame.width(), frame.height(), gpu.info().name);
    Ok(())
}
