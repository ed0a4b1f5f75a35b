// Floats of fewer than 32 bits. Kernels compute on them as f32, and these convert to and from their bits.

// The f32 of a narrow float's exponent and fraction, where those mean a finite number.
fn widen_magnitude(code: u32, fraction_width: u32, bias: i32) -> f32 {
    let normal = bitcast<f32>((code << (FRACTION_WIDTH - fraction_width)) + (u32(BIAS - bias) << FRACTION_WIDTH));
    let subnormal = f32(code) * power_of_two(1 - bias - i32(fraction_width));
    return select(normal, subnormal, (code >> fraction_width) == 0u);
}

// `bits >> count`, rounded to the nearest and halves to even.
fn shift_rounding(bits: u32, count: u32) -> u32 {
    return (bits + (1u << (count - 1u)) - 1u + ((bits >> count) & 1u)) >> count;
}

// The exponent and fraction nearest to `|x|`, as if the exponent had no upper limit.
fn narrow_magnitude(x: f32, fraction_width: u32, bias: i32) -> u32 {
    let bits = magnitude_bits(x);
    let normal = shift_rounding(bits - (u32(BIAS - bias) << FRACTION_WIDTH), FRACTION_WIDTH - fraction_width);
    let subnormal = u32(round(abs(x) * power_of_two(bias + i32(fraction_width) - 1)));
    return select(normal, subnormal, bits < bitcast<u32>(power_of_two(1 - bias)));
}

// `magnitude` with the sign of a float of `width` bits.
fn with_sign(magnitude: f32, bits: u32, width: u32) -> f32 {
    return bitcast<f32>(bitcast<u32>(magnitude) | ((bits >> (width - 1u)) << 31u));
}

// The sign of `x`, where a float of `width` bits has it.
fn sign_bit(x: f32, width: u32) -> u32 {
    return (bitcast<u32>(x) >> 31u) << (width - 1u);
}

fn decode_f16(bits: u32) -> f32 {
    let code = bits & 0x7fffu;
    let special = bitcast<f32>((code << 13u) | INFINITY_BITS);
    return with_sign(select(widen_magnitude(code, 10u, 15), special, code >= 0x7c00u), bits, 16u);
}

// `pack2x16float` may round either way, and is undefined on overflow.
fn encode_f16(x: f32) -> u32 {
    return select(min(narrow_magnitude(x, 10u, 15), 0x7c00u), 0x7e00u, math_isnan(x)) | sign_bit(x, 16u);
}

fn decode_bf16(bits: u32) -> f32 {
    return bitcast<f32>(bits << 16u);
}

fn encode_bf16(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    return select(shift_rounding(bits, 16u), (bits >> 16u) | 0x40u, math_isnan(x));
}

fn decode_f8e5m2(bits: u32) -> f32 {
    return decode_f16(bits << 8u);
}

fn encode_f8e5m2(x: f32) -> u32 {
    return select(min(narrow_magnitude(x, 2u, 15), 0x7cu), 0x7eu, math_isnan(x)) | sign_bit(x, 8u);
}

fn decode_f8e4m3fn(bits: u32) -> f32 {
    let code = bits & 0x7fu;
    return with_sign(select(widen_magnitude(code, 3u, 7), nan(), code == 0x7fu), bits, 8u);
}

fn encode_f8e4m3fn(x: f32) -> u32 {
    return min(narrow_magnitude(x, 3u, 7), 0x7fu) | sign_bit(x, 8u);
}

// In the `fnuz` kinds, the code of negative zero is NaN.
fn decode_fnuz(bits: u32, fraction_width: u32, bias: i32) -> f32 {
    return select(with_sign(widen_magnitude(bits & 0x7fu, fraction_width, bias), bits, 8u), nan(), bits == 0x80u);
}

fn encode_fnuz(x: f32, fraction_width: u32, bias: i32) -> u32 {
    let code = min(narrow_magnitude(x, fraction_width, bias), 0x80u);
    return select(code | sign_bit(x, 8u), 0u, code == 0u);
}

fn decode_f8e4m3fnuz(bits: u32) -> f32 {
    return decode_fnuz(bits, 3u, 8);
}

fn encode_f8e4m3fnuz(x: f32) -> u32 {
    return encode_fnuz(x, 3u, 8);
}

fn decode_f8e5m2fnuz(bits: u32) -> f32 {
    return decode_fnuz(bits, 2u, 16);
}

fn encode_f8e5m2fnuz(x: f32) -> u32 {
    return encode_fnuz(x, 2u, 16);
}

// Code zero is 2^-127, which is a subnormal f32.
fn decode_f8e8m0fnu(bits: u32) -> f32 {
    return bitcast<f32>((bits << FRACTION_WIDTH) | select(0u, 0x400000u, (bits == 0u) | (bits == 0xffu)));
}

fn encode_f8e8m0fnu(x: f32) -> u32 {
    let halves_up = (bitcast<u32>(x) + 0x400000u) >> FRACTION_WIDTH;
    let code = select(min(halves_up, 0xffu), 0u, bitcast<u32>(x) < 0x600000u);
    return select(code, 0xffu, is_zero(x) | has_sign(x));
}

fn decode_f4e2m1fn(bits: u32) -> f32 {
    return with_sign(widen_magnitude(bits & 7u, 1u, 1), bits, 4u);
}

// NaN becomes the zero of the other sign, as in ONNX's reference.
fn encode_f4e2m1fn(x: f32) -> u32 {
    return select(min(narrow_magnitude(x, 1u, 1), 7u), 8u, math_isnan(x)) ^ sign_bit(x, 4u);
}
