// Fills a tensor from a texture. An invocation owns one word of the tensor.

@group(0) @binding(1) var<storage, read_write> tensor: array<u32>;
@group(0) @binding(2) var source: texture_2d<f32>;

const LUMA = vec3(0.299, 0.587, 0.114);

fn pixel(position: vec2<u32>) -> vec4<f32> {
    let color = textureLoad(source, position, 0);
    return apply_transfer(select(color, color.rrra, image.is_gray != 0u));
}

// Where the middle of a pixel of the tensor is in a source of `size`. Integers keep it exact where pixels line up.
fn center_of(position: vec2<u32>, size: vec2<u32>) -> vec2<f32> {
    let numerator = (2u * position + 1u) * size;
    let denominator = 2u * image.size.xy;
    return vec2<f32>(numerator / denominator) + vec2<f32>(numerator % denominator) / vec2<f32>(denominator);
}

fn element_bits(index: u32) -> u32 {
    let place = vec3(index) / image.strides % image.size;
    let size = textureDimensions(source);
    let color = resample(center_of(place.xy, size), vec2<f32>(size) / vec2<f32>(image.size.xy), size);
    let channels = select(swap_red_and_blue(color), vec4(dot(color.rgb, LUMA)), image.size.z == 1u);
    let value = (channels * image.scale + image.bias)[place.z];
    switch image.element {
        case F16: {
            let magnitude = bitcast<u32>(min(abs(value), 65504.0) / F16_SCALE);
            return ((magnitude + 0x1000u) >> 13u) | select(0u, 0x8000u, value < 0.0);
        }
        case U8: {
            return u32(clamp(round(value), 0.0, 255.0));
        }
        default: {
            return bitcast<u32>(value);
        }
    }
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let word = id.y * grid.x * 64u + id.x;
    let per_word = 1u << image.element;
    let first = word * per_word;
    let count = image.size.x * image.size.y * image.size.z;
    if first >= count {
        return;
    }
    var bits = 0u;
    for (var lane = 0u; lane < min(per_word, count - first); lane++) {
        bits |= element_bits(first + lane) << (lane * (32u >> image.element));
    }
    tensor[image.first_word + word] = bits;
}
