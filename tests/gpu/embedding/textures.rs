//! Textures to tensors and back: formats, colour spaces, layouts and resizing.

use gridloom::half::f16;
use gridloom::ir::Elements;
use gridloom::wgpu::TextureFormat::{self, *};
use gridloom::wgpu::{BufferUsages, TextureUsages};
use gridloom::{ColorSpace, DType, DeviceTensor, Filter, ImageOptions, Layout, TensorToTexture, TextureToTensor, wgpu};

use super::app::APP;
use crate::onnx::{assert_fails, floats};

fn texture(size: [u32; 2], format: TextureFormat, texels: &[u8]) -> wgpu::Texture {
    let texture = APP.target(size, format);
    APP.write_texels(&texture, texels);
    texture
}

fn fill(tensor: &DeviceTensor, texture: &wgpu::Texture, options: &ImageOptions) -> Vec<f64> {
    APP.frame(|encoder| TextureToTensor::new(texture, tensor, options).unwrap().record(encoder));
    let elements = Elements::from(&tensor.read().unwrap());
    let decode = |bits| if tensor.dtype() == DType::U8 { bits as f64 } else { elements.element().decode(bits) };
    elements.iter().map(decode).collect()
}

fn draw(tensor: &DeviceTensor, size: [u32; 2], format: TextureFormat, options: &ImageOptions) -> Vec<u8> {
    let target = APP.target(size, format);
    APP.frame(|encoder| TensorToTexture::new(tensor, format, options).unwrap().record(encoder, &target)).unwrap();
    APP.texels(&target)
}

#[track_caller]
fn assert_near(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    assert!(actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance), "{actual:?} is not {expected:?}");
}

#[test]
fn every_level_survives_the_trip_in_each_format_layout_and_type() {
    let texels: Vec<u8> = (0..17 * 19 * 4).map(|at| (at / 4 + at % 4 * 50) as u8).collect();
    for format in [Rgba8Unorm, Rgba8UnormSrgb, Bgra8Unorm, Bgra8UnormSrgb] {
        let source = texture([17, 19], format, &texels);
        for (layout, shape) in [(Layout::Nchw, &[1, 4, 19, 17][..]), (Layout::Nhwc, &[19, 17, 4])] {
            let plain = ImageOptions { layout, ..Default::default() };
            let linear = ImageOptions { tensor_space: ColorSpace::Linear, bgr: true, ..plain };
            let normalized = plain.normalized([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]);
            for (dtype, options) in [(DType::U8, plain), (DType::F16, normalized), (DType::F32, linear)] {
                let tensor = APP.gpu.zeros(dtype, shape).unwrap();
                fill(&tensor, &source, &options);
                assert!(draw(&tensor, [17, 19], format, &options) == texels, "{format:?} {dtype} {options:?}");
            }
        }
    }
}

#[test]
fn a_tensor_gets_the_order_space_and_scale_that_it_asks_for() {
    let texels = [255, 128, 0, 51, 10, 204, 102, 255];
    let (plain, bytes) = (ImageOptions::default(), APP.gpu.zeros(DType::U8, [3, 1, 2]).unwrap());
    for format in [Rgba8Unorm, Rgba8UnormSrgb] {
        let source = texture([2, 1], format, &texels);
        assert_eq!(fill(&bytes, &source, &plain), [255.0, 10.0, 128.0, 204.0, 0.0, 102.0]);
        assert_eq!(
            fill(&bytes, &source, &ImageOptions { bgr: true, ..plain }),
            [0.0, 102.0, 128.0, 204.0, 255.0, 10.0]
        );
        let linear = ImageOptions { tensor_space: ColorSpace::Linear, layout: Layout::Nhwc, ..plain };
        let expected = [1.0, 0.21586, 0.0, 0.2, 0.00304, 0.60383, 0.13287, 1.0];
        assert_near(&fill(&APP.zeros(&[1, 2, 4]), &source, &linear), &expected, 2e-3);
    }
    let source = texture([2, 1], Bgra8Unorm, &texels);
    let normalized = plain.normalized([0.5, 0.0, 1.0], [0.5, 2.0, 0.25]);
    let expected = [-1.0, -0.2, 0.25098, 0.4, 0.0, -3.84314];
    assert_near(&fill(&APP.zeros(&[3, 1, 2]), &source, &normalized), &expected, 1e-5);
    assert_near(&fill(&APP.gpu.zeros(DType::F16, [3, 1, 2]).unwrap(), &source, &normalized), &expected, 1e-3);
    assert_near(&fill(&APP.zeros(&[1, 1, 2]), &source, &plain), &[0.40865, 0.59367], 1e-5);
    assert_near(&fill(&APP.zeros(&[1, 1, 2]), &texture([2, 1], R8Unorm, &[51, 255]), &plain), &[0.2, 1.0], 1e-6);
}

#[test]
fn float_textures_are_linear_and_keep_their_range() {
    let light = [0.21586f32, 4.0, 0.0, 0.5];
    let halves = light.map(|value| f16::from_f32(value).to_le_bytes());
    for (format, texels) in [(Rgba32Float, bytemuck::cast_slice(&light)), (Rgba16Float, halves.as_flattened())] {
        let (source, tensor) = (texture([1, 1], format, texels), APP.zeros(&[4, 1, 1]));
        assert_near(&fill(&tensor, &source, &ImageOptions::default()), &[0.50196, 1.8248, 0.0, 0.5], 1e-3);
        let as_is = ImageOptions { texture_space: Some(ColorSpace::Srgb), ..Default::default() };
        assert_near(&fill(&tensor, &source, &as_is), &light.map(f64::from), 1e-3);
        assert_eq!(draw(&tensor, [1, 1], format, &as_is), texels);
    }
}

#[test]
fn each_filter_resizes_the_same_in_both_directions() {
    let levels = [0, 240, 120, 64];
    let cases: [(_, &[u8]); 5] = [
        (Filter::Nearest, &[0, 0, 240, 240, 120, 120, 64, 64]),
        (Filter::Nearest, &[240, 64]),
        (Filter::Bilinear, &[0, 60, 180, 210, 150, 106, 78, 64]),
        (Filter::Bilinear, &[120, 92]),
        (Filter::Antialiased, &[120, 113]),
    ];
    for (filter, expected) in cases {
        let (options, length) = (ImageOptions { filter, ..Default::default() }, expected.len());
        for (from, to) in [([4, 1], [length, 1]), ([1, 4], [1, length])] {
            let resized = APP.gpu.zeros(DType::U8, [1, to[1], to[0]]).unwrap();
            fill(&resized, &texture(from, R8Unorm, &levels), &options);
            assert_eq!(resized.read().unwrap().bytes(), expected, "{filter:?}");
            let source = floats(&[1, from[1] as usize, from[0] as usize], levels.map(|level| f64::from(level) / 255.0));
            assert_eq!(
                draw(&APP.gpu.upload(&source).unwrap(), to.map(|side| side as u32), R8Unorm, &options),
                expected
            );
        }
    }
}

#[test]
fn an_image_may_be_in_an_unaligned_range_of_the_apps_buffer() {
    let buffer = APP.buffer(512, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    let grey = APP.gpu.wrap(buffer.slice(260..264), DType::U8, [1, 1, 3]).unwrap();
    fill(&grey, &texture([3, 1], R8Unorm, &[7, 8, 9]), &ImageOptions::default());
    let whole = APP.gpu.wrap(buffer.slice(..), DType::U8, [512]).unwrap().read().unwrap();
    assert_eq!(whole.bytes()[..], [&[0; 260][..], &[7, 8, 9], &[0; 249]].concat());
    assert_eq!(draw(&grey, [3, 1], Rgba8Unorm, &ImageOptions::default()), [7, 7, 7, 255, 8, 8, 8, 255, 9, 9, 9, 255]);
}

#[test]
fn a_wrong_texture_or_tensor_is_an_error() {
    let (options, image, good) = (&ImageOptions::default(), APP.zeros(&[3, 2, 2]), APP.target([2, 2], Rgba8Unorm));
    let copied = APP.texture([2, 2], Rgba8Unorm, TextureUsages::COPY_DST);
    assert_fails(TextureToTensor::new(&copied, &image, options), &["TEXTURE_BINDING"]);
    assert_fails(TextureToTensor::new(&APP.target([2, 2], Rgba8Uint), &image, options), &["Rgba8Uint"]);
    assert_fails(TextureToTensor::new(&good, &APP.zeros(&[1, 8, 8, 3]), options), &["f32[1, 8, 8, 3]", "Nchw"]);
    assert_fails(TextureToTensor::new(&good, &APP.zeros(&[3, 0, 2]), options), &["f32[3, 0, 2]"]);
    let uniform = APP.gpu.wrap(APP.buffer(4, BufferUsages::UNIFORM).slice(..), DType::F32, [1, 1, 1]).unwrap();
    assert_fails(TensorToTexture::new(&uniform, Rgba8Unorm, options), &["STORAGE"]);
    assert_fails(TensorToTexture::new(&image, Rgb9e5Ufloat, options), &["Rgb9e5Ufloat"]);
    let writer = TensorToTexture::new(&image, Bgra8Unorm, options).unwrap();
    assert_fails(APP.frame(|encoder| writer.record(encoder, &copied)), &["RENDER_ATTACHMENT"]);
    assert_fails(APP.frame(|encoder| writer.record(encoder, &good)), &["Bgra8Unorm", "Rgba8Unorm"]);
}
