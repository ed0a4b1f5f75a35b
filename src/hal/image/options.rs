//! How a tensor stands for an image.

use wgpu::{TextureFormat, TextureSampleType};

/// How a tensor stands for an image. By default it is NCHW, sRGB-encoded RGB from 0 to 1, or to 255 for `u8`.
///
/// One channel is grey, and more are the first of red, green, blue and alpha.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ImageOptions {
    /// The order of the tensor's axes.
    pub layout: Layout,
    /// Whether the tensor has blue before red.
    pub bgr: bool,
    /// What the tensor's colours are, before the scale and the bias.
    pub tensor_space: ColorSpace,
    /// What a texture holds whose format does not end in `Srgb`. By default floats are linear, and the others sRGB.
    pub texture_space: Option<ColorSpace>,
    /// A value in each channel of the tensor is `colour * scale + bias`, in both directions. A `u8` tensor's scale is 255
    /// times this.
    pub scale: [f32; 4],
    /// See `scale`.
    pub bias: [f32; 4],
    /// How to resize, where the sizes differ. It works in the tensor's colour space.
    pub filter: Filter,
}

impl Default for ImageOptions {
    fn default() -> Self {
        Self {
            layout: Layout::Nchw,
            bgr: false,
            tensor_space: ColorSpace::Srgb,
            texture_space: None,
            scale: [1.0; 4],
            bias: [0.0; 4],
            filter: Filter::Bilinear,
        }
    }
}

impl ImageOptions {
    /// Sets the scale and the bias so that the first three channels hold `(colour - mean) / deviation`.
    #[must_use]
    pub fn normalized(mut self, mean: [f32; 3], deviation: [f32; 3]) -> Self {
        for channel in 0..3 {
            (self.scale[channel], self.bias[channel]) = (1.0 / deviation[channel], -mean[channel] / deviation[channel]);
        }
        self
    }

    /// The space of the colours that a shader reads from `format`, or writes to it.
    pub(super) fn shader_space(&self, format: TextureFormat) -> ColorSpace {
        use TextureFormat::*;
        let is_float = matches!(format, R16Float | Rg16Float | Rgba16Float | Rg11b10Ufloat | Rgb9e5Ufloat)
            || format.sample_type(None, None) == Some(TextureSampleType::Float { filterable: false });
        match self.texture_space {
            // The device converts.
            _ if format.is_srgb() => ColorSpace::Linear,
            Some(space) => space,
            None if is_float => ColorSpace::Linear,
            None => ColorSpace::Srgb,
        }
    }
}

/// The order of an image's axes in a tensor. N is 1, and may be left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Channels, rows, columns.
    Nchw,
    /// Rows, columns, channels.
    Nhwc,
}

impl Layout {
    /// The width, the height and the channels of an image of this shape.
    pub(super) fn sizes(self, shape: &[usize]) -> Option<[usize; 3]> {
        let (&[1, a, b, c] | &[a, b, c]) = shape else { return None };
        Some(if self == Self::Nchw { [c, b, a] } else { [b, a, c] })
    }

    /// How many elements apart its columns, rows and channels are.
    pub(super) fn strides(self, [width, height, channels]: [usize; 3]) -> [usize; 3] {
        if self == Self::Nchw { [1, width, width * height] } else { [channels, channels * width, 1] }
    }
}

/// How numbers stand for amounts of light. Alpha is never converted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColorSpace {
    /// Through the sRGB curve, as in picture files. Most models are trained on this.
    Srgb,
    /// In proportion.
    Linear,
}

/// How an image is resized. Pixel centres are at halves, as with `align_corners=False`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// The pixel under the centre.
    Nearest = 0,
    /// The four around it.
    Bilinear = 1,
    /// Bilinear, widened to cover every pixel when the image shrinks by up to 32 times, as Pillow does.
    Antialiased = 2,
}
