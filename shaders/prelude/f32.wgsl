// What the float functions need to know of f32. The polynomials are Chebyshev fits over the stated ranges.

alias Float = f32;
alias Bits = u32;

const FRACTION_WIDTH = 23;
const EXPONENT_WIDTH = 8;
const BIAS = 127;
const MAGNITUDE_MASK = 0x7fffffff;
const INFINITY_BITS = 0x7f800000;

fn arith_uitofp_i64(a: vec2u) -> f32 {
    // Keep the top 32 bits, with the last one set if any below it is, so that rounding them rounds the whole.
    let dropped = 32u - countLeadingZeros(a.y);
    let top = arith_shrui_i64(a, vec2(dropped, 0u)).x;
    let inexact = (dropped != 0u) & ((a.x << ((32u - dropped) & 31u)) != 0u);
    return f32(top | u32(inexact)) * power_of_two(i32(dropped));
}

fn math_trunc(x: f32) -> f32 {
    return trunc(x);
}

fn math_roundeven(x: f32) -> f32 {
    return round(x);
}

fn math_exp(x: f32) -> f32 {
    return exp(x);
}

// `(exp(x) - 1 - x) / x²` for `|x| <= 1/2`.
fn expm1_series(x: f32) -> f32 {
    return 0.5 + x * (0.166666668 + x * (0.0416657912 + x * (0.00833323613 + x * (0.0013982186 + x * 0.000199448744))));
}

// `(atanh(x) - x) / x³` of `z = x²`, for `|x| <= 3 - 2√2`.
fn atanh_series(z: f32) -> f32 {
    return 0.333333426 + z * (0.199943659 + z * 0.147910795);
}

// `(sin(x) - x) / x³` of `z = x²`, for `|x| <= π/4`.
fn sin_series(z: f32) -> f32 {
    return -0.166666646 + z * (0.0083327423 + z * -0.000195866053);
}

// `(cos(x) - 1) / x²` of `z = x²`, for `|x| <= π/4`.
fn cos_series(z: f32) -> f32 {
    return -0.5 + z * (0.0416666504 + z * (-0.00138875759 + z * 2.44620746e-5));
}

// `(atan(x) - x) / x³` of `z = x²`, for `|x| <= tan(π/8)`.
fn atan_series(z: f32) -> f32 {
    return -0.333333318 + z * (0.199995402 + z * (-0.142639464 + z * (0.107436316 + z * -0.0645159726)));
}

const ERFC_TAIL = 0.5;

// `erfc(x) exp(x²) (x + 3)` of `t = (x - 3) / (x + 3)`, from `ERFC_TAIL` until it underflows.
fn erfc_series(t: f32) -> f32 {
    var sum: Float = -0.00150815391 + t * 0.00306082975;
    sum = -0.310453073 + t * (0.119580095 + t * (-0.0268993845 + t * sum));
    return 1.07400693 + t * (-0.883395066 + t * (0.590225353 + t * sum));
}

// One minimax rational function, within 4e-7 of the result, up to where that rounds to one.
fn math_erf(x: f32) -> f32 {
    let z = x * x;
    let p = 1.1283791 + z * (0.19040729 + z * (0.052748837 + z * (0.0037656536 + z * (0.0002848838 + z * 2.050084e-6))));
    let q = 1 + z * (0.5020768 + z * (0.11410946 + z * (0.014969289 + z * (0.0011625448 + z * 3.8091737e-5))));
    let magnitude = select(min(abs(x) * p / q, 1), 1, abs(x) > 3.92);
    return select(math_copysign(magnitude, x), x, math_isnan(x));
}

// Multiplies by 2/π in integers, which no driver may reorder. Only 96 bits of it matter: those before make whole
// turns, and those after are too small.
fn reduce_angle(x: Parts) -> Angle {
    let two_over_pi = array(0u, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab);
    let start = u32(x.exponent + 30 - FRACTION_WIDTH);
    let at = min(start >> 5u, 4u);
    let words = vec4(two_over_pi[at], two_over_pi[at + 1], two_over_pi[at + 2], two_over_pi[at + 3]);
    let upper = vec2(funnel_left(words.y, words.z, start & 31u), funnel_left(words.x, words.y, start & 31u));
    let lower = multiply_wide(x.significand, funnel_left(words.z, words.w, start & 31u)).y;
    // Quarter turns, with 62 bits after the point.
    let turns = arith_addi_i64(arith_muli_i64(vec2(x.significand, 0u), upper), vec2(lower, 0u));
    let quarters = (turns.y + (1u << 29u)) >> 30u;
    return Angle(quarters, arith_sitofp_i64(turns - vec2(0u, quarters << 30u)) * (PI * 0x1p-63));
}
