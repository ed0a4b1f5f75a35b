// Float ops that are exact, for either precision: f32.wgsl or f64.wgsl says what `Float` and `Bits` are.
//
// A driver may assume that no float is NaN or infinite, so those are recognised by their bits.

// A call is not a constant expression, so this can make the values that WGSL forbids in one.
fn float_from_bits(bits: Bits) -> Float {
    return bitcast<Float>(bits);
}

fn infinity() -> Float {
    return float_from_bits(INFINITY_BITS);
}

fn nan() -> Float {
    return float_from_bits(MAGNITUDE_MASK);
}

fn magnitude_bits(x: Float) -> Bits {
    return bitcast<Bits>(x) & MAGNITUDE_MASK;
}

fn has_sign(x: Float) -> bool {
    return bitcast<Bits>(x) > MAGNITUDE_MASK;
}

fn is_zero(x: Float) -> bool {
    return magnitude_bits(x) == 0;
}

fn math_isnan(x: Float) -> bool {
    return magnitude_bits(x) > INFINITY_BITS;
}

fn math_isinf(x: Float) -> bool {
    return magnitude_bits(x) == INFINITY_BITS;
}

fn math_isfinite(x: Float) -> bool {
    return magnitude_bits(x) < INFINITY_BITS;
}

fn is_normal(x: Float, smallest_normal: Float) -> bool {
    return math_isfinite(x) & (magnitude_bits(x) >= magnitude_bits(smallest_normal));
}

fn math_copysign(x: Float, signed: Float) -> Float {
    return bitcast<Float>(magnitude_bits(x) | (bitcast<Bits>(signed) & ~Bits(MAGNITUDE_MASK)));
}

// `result`, or NaN if either operand is.
fn unless_nan(result: Float, a: Float, b: Float) -> Float {
    let larger = max(magnitude_bits(a), magnitude_bits(b));
    return select(result, bitcast<Float>(larger), larger > INFINITY_BITS);
}

// A driver folds `x - x` and `x / x` to constants, which loses the NaN of a softmax over one masked score.
fn minus_itself(x: Float) -> Float {
    return select(nan(), Float(0), math_isfinite(x));
}

fn over_itself(x: Float) -> Float {
    return select(nan(), Float(1), math_isfinite(x) & !is_zero(x));
}

fn arith_minimumf(a: Float, b: Float) -> Float {
    return unless_nan(min(a, b), a, b);
}

fn arith_maximumf(a: Float, b: Float) -> Float {
    return unless_nan(max(a, b), a, b);
}

fn arith_minnumf(a: Float, b: Float) -> Float {
    return select(select(min(a, b), b, math_isnan(a)), a, math_isnan(b));
}

fn arith_maxnumf(a: Float, b: Float) -> Float {
    return select(select(max(a, b), b, math_isnan(a)), a, math_isnan(b));
}

fn math_round(x: Float) -> Float {
    let whole = math_trunc(x);
    return math_copysign(abs(whole) + select(Float(0), Float(1), abs(x - whole) >= 0.5), x);
}

fn power_of_two(exponent: i32) -> Float {
    return bitcast<Float>(Bits(u32(exponent + BIAS)) << FRACTION_WIDTH);
}

// `x * 2^exponent`. Two factors reach further than one float can.
fn scale(x: Float, exponent: i32) -> Float {
    let reachable = clamp(exponent, 2 - 2 * BIAS, 2 * BIAS);
    return x * power_of_two(reachable >> 1u) * power_of_two(reachable - (reachable >> 1u));
}

// A magnitude as `significand * 2^(exponent - FRACTION_WIDTH)`, with the significand's leading one in place.
struct Parts {
    significand: Bits,
    exponent: i32,
}

// The parts of a finite number other than zero.
fn split(x: Float) -> Parts {
    let leading_one = Bits(1) << FRACTION_WIDTH;
    let given = magnitude_bits(x);
    // Converting a subnormal's bits to a float normalises them, even where arithmetic would flush it to zero.
    let subnormal = given < leading_one;
    let bits = select(given, bitcast<Bits>(Float(given)), subnormal);
    let bias = select(BIAS, 2 * BIAS + FRACTION_WIDTH - 1, subnormal);
    return Parts((bits & (leading_one - 1)) | leading_one, i32(u32(bits >> FRACTION_WIDTH)) - bias);
}

// Long division of the significands, as many bits at a time as fit above them.
fn arith_remf(a: Float, b: Float) -> Float {
    if !math_isfinite(a) | math_isnan(b) | is_zero(b) {
        return nan();
    }
    if magnitude_bits(a) < magnitude_bits(b) {
        return a;
    }
    let dividend = split(a);
    let divisor = split(b);
    var rest = dividend.significand % divisor.significand;
    for (var gap = dividend.exponent - divisor.exponent; gap > 0; gap -= EXPONENT_WIDTH) {
        rest = (rest << u32(min(gap, EXPONENT_WIDTH))) % divisor.significand;
    }
    return math_copysign(scale(Float(rest), divisor.exponent - FRACTION_WIDTH), a);
}

// Conversions to integers saturate, and NaN gives zero.

const TWO_TO_32 = 4294967296.0;

fn arith_fptoui_i32(x: Float) -> u32 {
    return select(select(u32(x), 0xffffffffu, x >= TWO_TO_32), 0u, math_isnan(x));
}

fn arith_fptosi_i32(x: Float) -> u32 {
    return select(select(bitcast<u32>(i32(x)), 0x7fffffffu, x >= TWO_TO_32 / 2), 0u, math_isnan(x));
}

fn arith_fptoui_i64(x: Float) -> vec2u {
    let high = math_trunc(x * (1 / TWO_TO_32));
    let words = select(vec2(u32(x - high * TWO_TO_32), u32(high)), vec2(0xffffffffu), high >= TWO_TO_32);
    return select(words, vec2u(), has_sign(x) | math_isnan(x));
}

fn arith_fptosi_i64(x: Float) -> vec2u {
    let limit = select(vec2(0xffffffffu, 0x7fffffffu), vec2(0u, 0x80000000u), has_sign(x));
    return negate_if_i64(arith_minui_i64(arith_fptoui_i64(abs(x)), limit), has_sign(x));
}

fn arith_sitofp_i64(a: vec2u) -> Float {
    let magnitude = arith_uitofp_i64(math_absi_i64(a));
    return select(magnitude, -magnitude, is_negative_i32(a.y));
}
