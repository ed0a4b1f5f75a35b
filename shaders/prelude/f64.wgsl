// What the float functions need to know of f64, for which drivers have little beyond arithmetic. The polynomials are
// Chebyshev fits over the stated ranges.

alias Float = f64;
alias Bits = u64;

const FRACTION_WIDTH = 52;
const EXPONENT_WIDTH = 11;
const BIAS = 1023;
const MAGNITUDE_MASK = 0x7fffffffffffffff;
const INFINITY_BITS = 0x7ff0000000000000;

fn decode_f64(words: vec2u) -> f64 {
    return bitcast<f64>(u64(words.x) | (u64(words.y) << 32u));
}

fn encode_f64(x: f64) -> vec2u {
    let bits = bitcast<u64>(x);
    return vec2(u32(bits), u32(bits >> 32u));
}

// An f32 that rounds to the same narrower float as `x` does: what is lost leaves a trace in its last bit.
fn to_odd_f32(x: f64) -> f32 {
    let lost = (1lu << 29u) - 1;
    let bits = bitcast<u64>(x);
    let near = bitcast<u32>(f32(bitcast<f64>((bits | ((bits & lost) + lost)) & ~lost)));
    let underflowed = ((near << 1u) == 0u) & !is_zero(x);
    return bitcast<f32>(near | u32(underflowed));
}

fn arith_uitofp_i64(a: vec2u) -> f64 {
    return f64(a.y) * TWO_TO_32 + f64(a.x);
}

// Lavapipe's own rounding of f64 is wrong past 2^24, and on halves.
fn math_trunc(x: f64) -> f64 {
    let exponent = i32(u32(magnitude_bits(x) >> FRACTION_WIDTH)) - BIAS;
    let dropped = select(u32(max(FRACTION_WIDTH - exponent, 0)), 63u, exponent < 0);
    return bitcast<f64>((bitcast<u64>(x) >> dropped) << dropped);
}

fn math_floor(x: f64) -> f64 {
    let whole = math_trunc(x);
    return select(whole, whole - 1, x < whole);
}

fn math_ceil(x: f64) -> f64 {
    return -math_floor(-x);
}

fn math_roundeven(x: f64) -> f64 {
    let is_half = abs(x - math_trunc(x)) == 0.5;
    return select(math_round(x), 2 * math_round(x / 2), is_half);
}

fn math_exp(x: f64) -> f64 {
    let near = clamp(x, -750, 710);
    let twos = math_roundeven(near * LOG2_E);
    // The first part of log(2) has few bits, so that its product is exact.
    let r = (near - twos * 0x1.62e42fep-1) - twos * 0x1.f473de6af278fp-30;
    return select(scale(1 + (r + r * r * expm1_series(r)), i32(twos)), x, math_isnan(x));
}

// `(exp(x) - 1 - x) / x²` for `|x| <= 1/2`.
fn expm1_series(x: f64) -> f64 {
    var sum: Float = 2.5051946709721621e-8 + x * (2.0962955815976076e-9 + x * 1.6116496514371546e-10);
    sum = 2.4801587616145413e-5 + x * (2.7557319433620243e-6 + x * (2.7557076636642723e-7 + x * sum));
    sum = 0.0083333333333333597 + x * (0.0013888888888704549 + x * (0.00019841269841146992 + x * sum));
    return 0.5 + x * (0.16666666666666667 + x * (0.041666666666667062 + x * sum));
}

// `(atanh(x) - x) / x³` of `z = x²`, for `|x| <= 3 - 2√2`.
fn atanh_series(z: f64) -> f64 {
    var sum: Float = 0.073096717267563076;
    sum = 0.11111105518908294 + z * (0.090914480917415433 + z * (0.076657436179328666 + z * sum));
    return 0.33333333333333349 + z * (0.19999999999949096 + z * (0.14285714313285102 + z * sum));
}

// `(sin(x) - x) / x³` of `z = x²`, for `|x| <= π/4`.
fn sin_series(z: f64) -> f64 {
    var sum: Float = 2.7557316054593913e-6 + z * (-2.5051121875169608e-8 + z * 1.5917412836707386e-10);
    return -0.16666666666666665 + z * (0.0083333333333308871 + z * (-0.00019841269836665881 + z * sum));
}

// `(cos(x) - 1) / x²` of `z = x²`, for `|x| <= π/4`.
fn cos_series(z: f64) -> f64 {
    var sum: Float = -1.1367476269782768e-11;
    sum = 2.4801587293531267e-5 + z * (-2.7557315510146375e-7 + z * (2.087587785361131e-9 + z * sum));
    return -0.5 + z * (0.041666666666666634 + z * (-0.0013888888888880566 + z * sum));
}

// `(atan(x) - x) / x³` of `z = x²`, for `|x| <= tan(π/8)`.
fn atan_series(z: f64) -> f64 {
    var sum: Float = 0.039229744536612231 + z * -0.019174543572021332;
    sum = -0.066645099898180445 + z * (0.058581362519061463 + z * (-0.050853834888428314 + z * sum));
    sum = 0.11111111015146715 + z * (-0.0909090457366906 + z * (0.076921830873420259 + z * sum));
    return -0.3333333333333333 + z * (0.19999999999995514 + z * (-0.1428571428466518 + z * sum));
}

const ERFC_TAIL = 1.0;

// `erfc(x) exp(x²) (x + 3)` of `t = (x - 3) / (x + 3)`, from `ERFC_TAIL` until it underflows.
fn erfc_series(t: f64) -> f64 {
    var sum: Float = 1.1421369755846033e-7 + t * -6.444272527558197e-9;
    sum = 1.0143310674113615e-6 + t * (-4.785464841749321e-7 + t * (-2.131525935925136e-7 + t * sum));
    sum = -1.7476731826413854e-5 + t * (-4.7618896187357035e-6 + t * (2.7946106723060686e-6 + t * sum));
    sum = -0.0002767784439303585 + t * (0.00010756217435074544 + t * (3.0401957270172445e-5 + t * sum));
    sum = -0.0012124166267292842 + t * (0.0030340620535062937 + t * (-0.0005483097282872937 + t * sum));
    sum = -0.3104672619005165 + t * (0.11952776128731266 + t * (-0.026827234626907125 + t * sum));
    return 1.0740069070883398 + t * (-0.883394453169884 + t * (0.5902283571041014 + t * sum));
}

// `erf(x) / x` of `z = x²`, for `|x| <= ERFC_TAIL`.
fn erf_series(z: f64) -> f64 {
    var sum: Float = -1.6208483801871705e-7 + z * (1.3720064546777686e-8 + z * -7.795898827002142e-10);
    sum = 0.00012055294904839707 + z * (-1.492473690741966e-5 + z * (1.6447424703317362e-6 + z * sum));
    sum = -0.02686617064323777 + z * (0.0052239776071164225 + z * (-0.0008548325975389692 + z * sum));
    return 1.1283791670955126 + z * (-0.37612638903183543 + z * (0.11283791670945006 + z * sum));
}

fn math_erf(x: f64) -> f64 {
    let far = (abs(x) > ERFC_TAIL) & !math_isnan(x);
    return select(x * erf_series(x * x), math_copysign(1 - erfc_tail(abs(x)), x), far);
}

// The high half of the whole product.
fn multiply_high(a: u64, b: u64) -> u64 {
    let half = 0xfffffffflu;
    let lower = (a >> 32u) * (b & half) + (((a & half) * (b & half)) >> 32u);
    let middle = (a & half) * (b >> 32u) + (lower & half);
    return (a >> 32u) * (b >> 32u) + (lower >> 32u) + (middle >> 32u);
}

// The high half of `high:low << count`, for a count below 64.
fn funnel_left_u64(high: u64, low: u64, count: u32) -> u64 {
    return (high << count) | ((low >> 1u) >> (63u - count));
}

// As for f32, with 192 bits of 2/π.
fn reduce_angle(x: Parts) -> Angle {
    let two_over_pi = array(
        0lu, 0xa2f9836e4e441529lu, 0xfc2757d1f534ddc0lu, 0xdb6295993c439041lu,
        0xfe5163abdebbc561lu, 0xb7246e3a424dd2e0lu, 0x06492eea09d1921clu, 0xfe1deb1cb129a73elu,
        0xe88235f52ebb4484lu, 0xe99c7026b45f7e41lu, 0x3991d639835339f4lu, 0x9c845f8bbdf9283blu,
        0x1ff897ffde05980flu, 0xef2f118b5a0a6d1flu, 0x6d367ecf27cb09b7lu, 0x4f463f669e5fea2dlu,
        0x7527bac7ebe5f17blu, 0x3d0739f78a5292ealu, 0x6bfb5fb11f8d5d08lu, 0x56033046fc7b6bablu,
    );
    let start = u32(x.exponent + 62 - FRACTION_WIDTH);
    let at = min(start >> 6u, 16u);
    let first = funnel_left_u64(two_over_pi[at], two_over_pi[at + 1], start & 63u);
    let second = funnel_left_u64(two_over_pi[at + 1], two_over_pi[at + 2], start & 63u);
    let third = funnel_left_u64(two_over_pi[at + 2], two_over_pi[at + 3], start & 63u);
    // Quarter turns, with 126 bits after the point.
    let carried = multiply_high(x.significand, third);
    let low = x.significand * second + carried;
    let high = x.significand * first + multiply_high(x.significand, second) + u64(low < carried);
    let quarters = (high + (1lu << 61u)) >> 62u;
    // Just below a whole quarter, the two halves would cancel unless the low one is signed too.
    let upper = bitcast<i64>(high - (quarters << 62u) + (low >> 63u));
    return Angle(u32(quarters), (f64(upper) + f64(bitcast<i64>(low)) * 0x1p-64) * (PI * 0x1p-63));
}

// A CPU divides integers one lane at a time, but doubles four at a time. The half keeps the quotient's rounding away
// from whole numbers.
fn arith_divui_index(a: u32, b: u32) -> u32 {
    // Adding 1.5 * 2^52 rounds to a whole number in the low bits, without the clamps of a conversion.
    return u32(bitcast<u64>((f64(a) + (0.5 - 0.5 * f64(b))) / f64(b) + 0x1.8p52));
}

fn arith_remui_index(a: u32, b: u32) -> u32 {
    return a - arith_divui_index(a, b) * b;
}
