//! Says what is in a photo, with a ResNet.
//!
//! ```sh
//! python scripts/export.py resnet50
//! cargo run --release --example classify -- [PHOTO [MODEL_FOLDER]]
//! ```

use std::path::PathBuf;

use anyhow::{Context, Result};
use gridloom::{Gpu, Model, Tensor};
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader};

/// The pictures that the model was trained on.
const SIDE: usize = 224;
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let photo = arguments.next().unwrap_or_else(|| "examples/upscale/picture.png".into());
    let folder = PathBuf::from(arguments.next().unwrap_or_else(|| "models/resnet50".into()));
    let model = Model::load(folder.join("model.onnx")).context("run `python scripts/export.py resnet50` first")?;
    let labels = std::fs::read_to_string(folder.join("labels.txt")).context("cannot read the model's labels.txt")?;
    let image = read_photo(&photo).with_context(|| format!("cannot read the photo {photo}"))?;

    let gpu = Gpu::new()?;
    eprintln!("Running on {}.", gpu.info().name);
    let outputs = model.session(&gpu)?.run([("image", &image)])?;

    let mut scores: Vec<(f32, &str)> = outputs[0].as_slice()?.iter().copied().zip(labels.lines()).collect();
    scores.sort_by(|a, b| b.0.total_cmp(&a.0));
    let odds = |score: f32| (score - scores[0].0).exp();
    let total: f32 = scores.iter().map(|&(score, _)| odds(score)).sum();
    for &(score, label) in scores.iter().take(5) {
        println!("{:5.1}%  {label}", 100.0 * odds(score) / total);
    }
    Ok(())
}

/// The middle of the photo, upright, as a normalized tensor of shape `[1, 3, SIDE, SIDE]`.
fn read_photo(path: &str) -> Result<Tensor> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    let mut photo = DynamicImage::from_decoder(decoder)?;
    photo.apply_orientation(orientation);
    let photo = photo.resize_to_fill(SIDE as u32, SIDE as u32, FilterType::CatmullRom).into_rgb32f();
    let plane = |channel| photo.pixels().map(move |pixel| (pixel[channel] - MEAN[channel]) / DEVIATION[channel]);
    Ok(Tensor::new([1, 3, SIDE, SIDE], (0..3).flat_map(plane).collect::<Vec<f32>>())?)
}
