//! Doubles the size of a picture on the GPU.
//!
//! `cargo run --release --example upscale -- [PICTURE [OUTPUT.png]]`

use std::time::Instant;

use anyhow::{Context, Result};
use gridloom::{Gpu, Model, Tensor};
use image::{Rgb, RgbImage};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let picture = match arguments.next() {
        Some(path) => image::open(&path).with_context(|| format!("cannot read the picture {path}"))?,
        None => image::load_from_memory(include_bytes!("picture.png"))?,
    };
    let output = arguments.next().unwrap_or_else(|| "upscaled.png".into());
    let image = to_planes(&picture.into_rgb8())?;

    let gpu = Gpu::new()?;
    let start = Instant::now();
    let mut session = Model::from_bytes(&include_bytes!("upscaler.onnx")[..])?.session(&gpu)?;
    session.run([("image", &image)])?;
    let (first, start) = (start.elapsed(), Instant::now());
    let outputs = session.run([("image", &image)])?;
    let warm = start.elapsed();

    let upscaled = from_planes(&outputs["upscaled"])?;
    upscaled.save(&output).with_context(|| format!("cannot write {output}"))?;
    println!("Wrote {output}, {}x{}, on {}.", upscaled.width(), upscaled.height(), gpu.info().name);
    println!("The first run took {first:.0?} with compiling, and the second {warm:.1?}.");
    Ok(())
}

/// A tensor of shape `[1, 3, height, width]`, in 0..1.
fn to_planes(picture: &RgbImage) -> Result<Tensor> {
    let plane = |channel| picture.pixels().map(move |pixel| f32::from(pixel[channel]) / 255.0);
    let shape = [1, 3, picture.height() as usize, picture.width() as usize];
    Ok(Tensor::new(shape, (0..3).flat_map(plane).collect::<Vec<_>>())?)
}

fn from_planes(tensor: &Tensor) -> Result<RgbImage> {
    let (planes, height, width) = (tensor.as_slice::<f32>()?, tensor.shape()[2], tensor.shape()[3]);
    Ok(RgbImage::from_fn(width as u32, height as u32, |x, y| {
        Rgb([0, 1, 2]
            .map(|channel| (planes[(channel * height + y as usize) * width + x as usize] * 255.0).round() as u8))
    }))
}
