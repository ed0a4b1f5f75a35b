// What the two directions between textures and tensors share. Each defines `pixel`, which reads its source.

// Element types.
const F32 = 0u;
const F16 = 1u;
const U8 = 2u;

// Filters.
const NEAREST = 0u;
const ANTIALIASED = 2u;

// What happens to the colours on their way from the source to the target.
const SRGB_TO_LINEAR = 1u;
const LINEAR_TO_SRGB = 2u;

// This keeps a pixel's loops within the budget of older lavapipe.
const WIDEST_RADIUS = 32.0;

// The ratio of an f16 to the f32 that has the same exponent and fraction. Not every device has `pack2x16float`.
const F16_SCALE = 0x1p112f;

struct Image {
    // A tensor's value is `colour * scale + bias`.
    scale: vec4<f32>,
    bias: vec4<f32>,
    // The tensor's width, height and channels.
    size: vec3<u32>,
    // The word of the binding at which it starts.
    first_word: u32,
    // How many elements apart its columns, rows and channels are.
    strides: vec3<u32>,
    element: u32,
    resampling: u32,
    transfer: u32,
    // Whether blue comes before red in the tensor.
    is_bgr: u32,
    // Whether the source has one channel.
    is_gray: u32,
}

@group(0) @binding(0) var<uniform> image: Image;

fn swap_red_and_blue(color: vec4<f32>) -> vec4<f32> {
    return select(color, color.bgra, image.is_bgr != 0u);
}

fn apply_transfer(color: vec4<f32>) -> vec4<f32> {
    let c = color.rgb;
    switch image.transfer {
        case SRGB_TO_LINEAR: {
            let curve = pow((max(c, vec3(0.04045)) + 0.055) / 1.055, vec3(2.4));
            return vec4(select(curve, c / 12.92, c <= vec3(0.04045)), color.a);
        }
        case LINEAR_TO_SRGB: {
            let curve = 1.055 * pow(max(c, vec3(0.0031308)), vec3(1.0 / 2.4)) - 0.055;
            return vec4(select(curve, c * 12.92, c <= vec3(0.0031308)), color.a);
        }
        default: {
            return color;
        }
    }
}

// The colour at `center` in a source of `size` pixels, of which one of the target's covers `footprint`.
fn resample(center: vec2<f32>, footprint: vec2<f32>, size: vec2<u32>) -> vec4<f32> {
    if image.resampling == NEAREST {
        return pixel(min(vec2<u32>(center), size - 1u));
    }
    let radius = select(vec2(1.0), clamp(footprint, vec2(1.0), vec2(WIDEST_RADIUS)), image.resampling == ANTIALIASED);
    // The pixels whose centres are strictly within the radius, so that an image of the same size is read once.
    let first = vec2<u32>(max(floor(center - radius + 0.5), vec2(0.0)));
    let end = min(vec2<u32>(ceil(center + radius - 0.5)), size);
    var sum = vec4(0.0);
    var total = 0.0;
    for (var y = first.y; y < end.y; y++) {
        for (var x = first.x; x < end.x; x++) {
            let weights = 1.0 - abs(vec2<f32>(vec2(x, y)) + 0.5 - center) / radius;
            sum += weights.x * weights.y * pixel(vec2(x, y));
            total += weights.x * weights.y;
        }
    }
    return sum / total;
}
