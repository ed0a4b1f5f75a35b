// Exponentials, logarithms, powers and hyperbolic functions, for either precision.
//
// WGSL's own lose all accuracy near zero or one, overflow early, or are undefined on part of their domain.

const LN_2 = 0.6931471805599453;
const LOG2_E = 1.4426950408889634;
const LOG10_E = 0.4342944819032518;
const SQRT_2 = 1.4142135623730951;

fn math_expm1(x: Float) -> Float {
    return select(math_exp(x) - 1, x + x * x * expm1_series(x), abs(x) < 0.5);
}

fn math_exp2(x: Float) -> Float {
    let near = clamp(x, -2 * BIAS, 2 * BIAS);
    return select(scale(math_exp((near - math_roundeven(near)) * LN_2), i32(math_roundeven(near))), x, math_isnan(x));
}

// `log(1 + x)` for `1 + x` within a factor of √2 of one, as twice an inverse hyperbolic tangent.
fn log1p_near_zero(x: Float) -> Float {
    let s = x / (2 + x);
    return x - s * (x - 2 * s * s * atanh_series(s * s));
}

// A logarithm as `twos * log(2) + rest`.
struct Logarithm {
    twos: Float,
    rest: Float,
}

// The logarithm of the magnitude of a finite number other than zero.
fn split_log(x: Float) -> Logarithm {
    let parts = split(x);
    let significand = Float(parts.significand) * power_of_two(-FRACTION_WIDTH);
    let halve = significand > SQRT_2;
    return Logarithm(Float(parts.exponent + i32(halve)), log1p_near_zero(select(significand, significand / 2, halve) - 1));
}

// `result` where `x` is positive and finite, and elsewhere what any logarithm gives.
fn log_or_limit(result: Float, x: Float) -> Float {
    return select(select(select(x, result, math_isfinite(x)), nan(), has_sign(x)), -infinity(), is_zero(x));
}

fn math_log(x: Float) -> Float {
    let logarithm = split_log(x);
    return log_or_limit(logarithm.twos * LN_2 + logarithm.rest, x);
}

fn math_log2(x: Float) -> Float {
    let logarithm = split_log(x);
    return log_or_limit(logarithm.twos + logarithm.rest * LOG2_E, x);
}

fn math_log10(x: Float) -> Float {
    return math_log(x) * LOG10_E;
}

fn math_log1p(x: Float) -> Float {
    return select(math_log(1 + x), log1p_near_zero(x), (x > SQRT_2 / 2 - 1) & (x < SQRT_2 - 1));
}

// `x^count` for a count below 64. A constant count leaves only the products that it needs.
fn whole_power(x: Float, count: u32) -> Float {
    let x2 = x * x;
    let x4 = x2 * x2;
    let x8 = x4 * x4;
    let x16 = x8 * x8;
    var power = select(1, x, (count & 1u) != 0u);
    power *= select(1, x2, (count & 2u) != 0u);
    power *= select(1, x4, (count & 4u) != 0u);
    power *= select(1, x8, (count & 8u) != 0u);
    power *= select(1, x16, (count & 16u) != 0u);
    return power * select(1, x16 * x16, (count & 32u) != 0u);
}

// `|x|^y`, where neither is NaN and `y` is not zero.
fn magnitude_power(x: Float, y: Float) -> Float {
    let logarithm = split_log(x);
    let rest = y * (logarithm.rest * LOG2_E);
    let twos = math_roundeven(y * logarithm.twos + rest);
    // The upper half of `y` times `logarithm.twos` is exact, so the whole part cancels without error.
    let upper = bitcast<Float>((bitcast<Bits>(y) >> 12u) << 12u);
    let fraction = (upper * logarithm.twos - twos) + ((y - upper) * logarithm.twos + rest);
    let power = scale(math_exp(fraction * LN_2), i32(twos));

    let extreme = is_zero(x) | math_isinf(x) | !math_isfinite(twos) | (abs(twos) > 2 * BIAS);
    let limit = select(0, infinity(), (abs(x) > 1) != has_sign(y));
    return select(select(power, limit, extreme), 1, abs(x) == 1);
}

fn math_powf(x: Float, y: Float) -> Float {
    let whole = (y == math_trunc(y)) & !math_isnan(y);
    if whole & (magnitude_bits(y) < magnitude_bits(64)) {
        let power = whole_power(x, u32(abs(y)));
        return select(power, 1 / power, has_sign(y));
    }
    let magnitude = select(magnitude_power(x, y), sqrt(abs(x)), y == 0.5);
    let odd = whole & (y / 2 != math_trunc(y / 2));
    let power = select(magnitude, math_copysign(magnitude, x), odd);
    let complex = !whole & has_sign(x) & math_isfinite(x) & !is_zero(x);
    let is_one = bitcast<Bits>(x) == bitcast<Bits>(Float(1));
    return select(unless_nan(select(power, nan(), complex), x, y), 1, is_one);
}

fn math_cbrt(x: Float) -> Float {
    let logarithm = split_log(x);
    let twos = math_roundeven(logarithm.twos / 3);
    let root = scale(math_exp(((logarithm.twos - 3 * twos) * LN_2 + logarithm.rest) / 3), i32(twos));
    return select(math_copysign(root, x), x, is_zero(x) | !math_isfinite(x));
}

// Past this, `exp(-x)` no longer counts beside `exp(x)`.
const HYPERBOLIC_FAR = 20.0;

fn math_sinh(x: Float) -> Float {
    let e = math_expm1(abs(x));
    return math_copysign(select((e + e / (e + 1)) / 2, math_exp(abs(x) - LN_2), abs(x) > HYPERBOLIC_FAR), x);
}

fn math_cosh(x: Float) -> Float {
    let e = math_exp(abs(x));
    return select((e + 1 / e) / 2, math_exp(abs(x) - LN_2), abs(x) > HYPERBOLIC_FAR);
}

fn math_tanh(x: Float) -> Float {
    let twice = -2 * abs(x);
    // Near one the last bit matters, since GELU adds one to the result.
    let is_small = twice > -0.5;
    let e = select(math_exp(twice), twice + twice * twice * expm1_series(twice), is_small);
    let quotient = e / select(e + 1, e + 2, is_small);
    return math_copysign(select(1 - 2 * quotient, quotient, is_small), x);
}

// Past this, one no longer counts beside the square.
const SQUARE_FAR = 1e9;

fn math_asinh(x: Float) -> Float {
    let a = abs(x);
    return math_copysign(select(math_log1p(a + a * a / (1 + sqrt(1 + a * a))), math_log(a) + LN_2, a > SQUARE_FAR), x);
}

fn math_acosh(x: Float) -> Float {
    let t = x - 1;
    return select(select(math_log1p(t + sqrt(t * (t + 2))), math_log(x) + LN_2, x > SQUARE_FAR), nan(), x < 1);
}

fn math_atanh(x: Float) -> Float {
    let a = abs(x);
    return math_copysign(math_log1p(2 * a / (1 - a)) / 2, x);
}

fn math_erfc(x: Float) -> Float {
    return select(1 - math_erf(x), erfc_tail(x), (x > ERFC_TAIL) & !math_isnan(x));
}

// `erfc(x)` from `ERFC_TAIL` on.
fn erfc_tail(x: Float) -> Float {
    let near = min(x, 30);
    return math_exp(-near * near) * erfc_series((near - 3) / (near + 3)) / (near + 3);
}
