// Draws a tensor over the whole viewport.

@group(0) @binding(1) var<storage, read> tensor: array<u32>;

fn element(index: u32) -> f32 {
    let width = 32u >> image.element;
    let bits = extractBits(tensor[image.first_word + (index >> image.element)], index * width % 32u, width);
    switch image.element {
        case F16: {
            return bitcast<f32>(((bits & 0x7fffu) << 13u) | ((bits & 0x8000u) << 16u)) * F16_SCALE;
        }
        case U8: {
            return f32(bits);
        }
        default: {
            return bitcast<f32>(bits);
        }
    }
}

fn pixel(position: vec2<u32>) -> vec4<f32> {
    var color = vec4(0.0, 0.0, 0.0, 1.0);
    for (var channel = 0u; channel < image.size.z; channel++) {
        color[channel] = (element(dot(vec3(position, channel), image.strides)) - image.bias[channel]) / image.scale[channel];
    }
    return select(swap_red_and_blue(color), color.rrra, image.is_gray != 0u);
}

struct Corner {
    @builtin(position) position: vec4<f32>,
    // From 0 to 1 across the viewport, and downwards.
    @location(0) uv: vec2<f32>,
}

@vertex
fn corner(@builtin(vertex_index) index: u32) -> Corner {
    let uv = vec2<f32>(vec2(index & 1u, index >> 1u));
    return Corner(vec4(2.0 * uv.x - 1.0, 1.0 - 2.0 * uv.y, 0.0, 1.0), uv);
}

// To 1/256 of a pixel, as samplers do. That removes the error of interpolation where pixels line up.
fn snap(position: vec2<f32>) -> vec2<f32> {
    return round(position * 256.0) / 256.0;
}

@fragment
fn shade(in: Corner) -> @location(0) vec4<f32> {
    let center = in.uv * vec2<f32>(image.size.xy);
    return apply_transfer(resample(snap(center), snap(fwidth(center)), image.size.xy));
}
