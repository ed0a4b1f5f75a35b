//! PNG and JPEG files as tensors, and tensors as such files.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use gridloom::ir::{Elements, ScalarType};
use gridloom::{DType, Dim, Tensor, TensorInfo, write_file};
use image::codecs::jpeg::JpegEncoder;
use image::imageops::FilterType;
use image::{DynamicImage, GrayImage, ImageDecoder, ImageFormat, ImageReader, RgbImage, RgbaImage};

use crate::text;

/// The share of red, green and blue in grey, as Pillow and OpenCV have it.
const LUMA: [f64; 3] = [0.299, 0.587, 0.114];
const JPEG_QUALITY: u8 = 95;
const MOST_PIXELS: u64 = 1 << 28;

/// How a tensor stands for a picture: each value is `(colour * range - mean) / deviation`, for a colour from 0 to 1.
#[derive(clap::Args)]
#[command(next_help_heading = "Pictures")]
pub struct PictureArgs {
    /// Resize input pictures [default: to the size that the model fixes, if it does]
    #[arg(long, value_name = "WxH", value_parser = parse_size)]
    resize: Option<[usize; 2]>,
    /// In resizing, keep a picture's proportions and cut off its edges
    #[arg(long)]
    crop: bool,
    /// Subtract this from input pictures: one number, or one for each channel
    #[arg(long, value_name = "M,...", value_delimiter = ',', default_value = "0", allow_hyphen_values = true)]
    mean: Vec<f64>,
    /// Then divide them by this standard deviation
    #[arg(long = "std", visible_alias = "deviation", value_name = "S,...", value_delimiter = ',', default_value = "1")]
    deviation: Vec<f64>,
    /// The value of white, in inputs and outputs [default: 1 for floats, 255 for integers]
    #[arg(long, value_name = "N")]
    range: Option<f64>,
    /// The model has blue before red, as OpenCV does
    #[arg(long)]
    bgr: bool,
}

fn parse_size(text: &str) -> Result<[usize; 2], String> {
    let side = |text: &str| text.parse().ok().filter(|&side| side > 0);
    let size =
        text.split_once(['x', 'X']).map_or(side(text).map(|side| [side; 2]), |(w, h)| Some([side(w)?, side(h)?]));
    size.ok_or_else(|| "expected a width and a height, as in 640x480".to_owned())
}

/// The kind of picture that `path` names, if it names one.
pub fn format(path: &Path) -> Option<ImageFormat> {
    ImageFormat::from_path(path).ok().filter(|format| matches!(format, ImageFormat::Png | ImageFormat::Jpeg))
}

/// Which axes of a tensor are a picture's. Any other is a batch of one.
struct Axes {
    rank: usize,
    /// The rows, which the columns follow.
    rows: usize,
    channel: Option<usize>,
    channels: usize,
}

impl Axes {
    fn of(dims: &[Dim]) -> Option<Self> {
        let rank = dims.len();
        let (rows, channel, channels) = match dims {
            _ if !(2..=4).contains(&rank) => return None,
            [.., Dim::Fixed(channels @ (1 | 3 | 4)), _, _] => (rank - 2, Some(rank - 3), *channels),
            [.., _, _, Dim::Fixed(channels @ (1 | 3 | 4))] => (rank - 3, Some(rank - 1), *channels),
            [_, Dim::Fixed(_), _, _] => return None,
            [_, _, _, _] => (2, Some(1), 3),
            _ => (rank - 2, None, 1),
        };
        let is_batch = |axis: usize| axis < rows && Some(axis) != channel;
        let fits = |(axis, dim): (usize, &Dim)| !is_batch(axis) || !matches!(dim, Dim::Fixed(size) if *size != 1);
        dims.iter().enumerate().all(fits).then_some(Self { rank, rows, channel, channels })
    }

    fn shape(&self, [width, height]: [usize; 2]) -> Vec<usize> {
        let mut shape = vec![1; self.rank];
        (shape[self.rows], shape[self.rows + 1]) = (height, width);
        self.channel.into_iter().for_each(|axis| shape[axis] = self.channels);
        shape
    }

    /// The pixel and the channel of each element, in the tensor's order.
    fn elements(&self, pixels: usize) -> impl Iterator<Item = (usize, usize)> {
        let (channels, is_planar) = (self.channels, self.channel < Some(self.rows));
        (0..pixels * channels)
            .map(move |at| if is_planar { (at % pixels, at / pixels) } else { (at / channels, at % channels) })
    }
}

impl PictureArgs {
    /// Reads a picture for `input`, whose shape says where the channels go and how many there are.
    pub fn read(&self, path: &Path, input: &TensorInfo) -> Result<Tensor> {
        let dims = input.shape.clone().unwrap_or(vec![Dim::Any; 4]);
        let axes =
            Axes::of(&dims).with_context(|| format!("input {input} is not one picture of 1, 3 or 4 channels"))?;
        let mut picture = decode(path).with_context(|| format!("cannot read the picture {}", path.display()))?;
        let own = [picture.width(), picture.height()].map(|side| side as usize);
        let fixed = |axis: usize, own| if let Dim::Fixed(side) = dims[axis] { side } else { own };
        let size = self.resize.unwrap_or([fixed(axes.rows + 1, own[0]), fixed(axes.rows, own[1])]);
        let pixels = size[0].saturating_mul(size[1]);
        ensure!((1..=MOST_PIXELS).contains(&(pixels as u64)), "a picture has 1 to 2^28 pixels, not {size:?}");
        if size != own {
            let resize = if self.crop { DynamicImage::resize_to_fill } else { DynamicImage::resize_exact };
            picture = resize(&picture, size[0] as u32, size[1] as u32, FilterType::Triangle);
        }

        let (colours, dtype) = (picture.into_rgba32f(), input.dtype);
        let (range, [mean, deviation]) = (self.range(dtype)?, self.statistics(axes.channels)?);
        let element = ScalarType::from(dtype);
        let values = axes.elements(pixels).map(|(pixel, channel)| {
            let colour = |channel: usize| f64::from(colours.as_raw()[4 * pixel + channel]);
            let colour = match axes.channels {
                1 => (0..3).map(|channel| LUMA[channel] * colour(channel)).sum(),
                _ => colour(self.colour_of(channel, &axes)),
            };
            let value = (colour * range - mean[channel]) / deviation[channel];
            let bits = element.encode(if dtype.is_float() { value } else { value.round() });
            ensure!(
                dtype.is_float() || text::number(dtype, bits) == value.round(),
                "input {input} cannot hold {value:.0}: change --range, --mean or --std"
            );
            Ok(bits)
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        Ok(Elements::from_bits(element, axes.shape(size), values).to_tensor(dtype.is_unsigned())?)
    }

    /// Writes a tensor as a picture. If it `is_normalized`, the mean and the deviation are undone first.
    pub fn write(&self, path: &Path, format: ImageFormat, tensor: &Tensor, is_normalized: bool) -> Result<()> {
        let dims: Vec<_> = tensor.shape().iter().copied().map(Dim::Fixed).collect();
        let Some(axes) = Axes::of(&dims).filter(|_| !tensor.is_empty()) else {
            bail!("{tensor:?} is not one picture of 1, 3 or 4 channels: write it to an .npz file");
        };
        let (height, width, channels) = (tensor.shape()[axes.rows], tensor.shape()[axes.rows + 1], axes.channels);
        let range = self.range(tensor.dtype())?;
        let [mean, deviation] = if is_normalized { self.statistics(channels)? } else { [[0.0; 4], [1.0; 4]] };
        let mut samples = vec![0; tensor.len()];
        for ((pixel, channel), bits) in axes.elements(width * height).zip(Elements::from(tensor).iter()) {
            let colour = (text::number(tensor.dtype(), bits) * deviation[channel] + mean[channel]) / range;
            samples[pixel * channels + self.colour_of(channel, &axes)] = (colour * 255.0).round() as u8;
        }
        let (width, height) = (width as u32, height as u32);
        let picture = match channels {
            1 => GrayImage::from_raw(width, height, samples).map(DynamicImage::from),
            3 => RgbImage::from_raw(width, height, samples).map(DynamicImage::from),
            _ => RgbaImage::from_raw(width, height, samples).map(DynamicImage::from),
        };
        let (picture, mut file) = (picture.context("the picture is too large")?, Cursor::new(Vec::new()));
        match format {
            ImageFormat::Jpeg => picture.write_with_encoder(JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY))?,
            _ => picture.write_to(&mut file, format)?,
        }
        Ok(write_file(path, file.get_ref())?)
    }

    fn range(&self, dtype: DType) -> Result<f64> {
        let range = self.range.unwrap_or(if dtype.is_float() || dtype == DType::Bool { 1.0 } else { 255.0 });
        ensure!(range.is_normal(), "--range cannot be {range}");
        Ok(range)
    }

    /// The mean and the deviation of each channel.
    fn statistics(&self, channels: usize) -> Result<[[f64; 4]; 2]> {
        ensure!(self.mean.iter().all(|mean| mean.is_finite()), "--mean must be finite");
        ensure!(self.deviation.iter().all(|deviation| deviation.is_normal()), "--std must be finite, and not 0");
        for (flag, given) in [("--mean", self.mean.len()), ("--std", self.deviation.len())] {
            ensure!(given == 1 || given == channels, "{flag} has {given} numbers, for {channels} channels");
        }
        Ok([&self.mean, &self.deviation].map(|given| std::array::from_fn(|channel| given[channel % given.len()])))
    }

    /// Which of red, green, blue and alpha a tensor's channel is.
    fn colour_of(&self, channel: usize, axes: &Axes) -> usize {
        if self.bgr && axes.channels > 1 && channel < 3 { 2 - channel } else { channel }
    }
}

/// The picture, upright: a camera stores its rows as the sensor had them, and says which way was up.
fn decode(path: &Path) -> Result<DynamicImage> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}
