// Trigonometric functions, for either precision. WGSL's own are accurate only on [-π, π], and only absolutely.

const PI = 3.141592653589793;
const TAN_EIGHTH_PI = 0.41421356237309503;

// An angle as `quarters * π/2 + rest`, with `|rest| <= π/4`.
struct Angle {
    quarters: u32,
    rest: Float,
}

// The sine and the cosine.
fn sin_cos(x: Float) -> vec2<Float> {
    var angle = Angle(0u, abs(x));
    if magnitude_bits(x) > magnitude_bits(PI / 4) {
        angle = reduce_angle(split(x));
    }
    let r = select(nan(), angle.rest, math_isfinite(x));
    let near = vec2(r + r * r * r * sin_series(r * r), 1 + r * r * cos_series(r * r));
    let turned = select(near, vec2(near.y, -near.x), (angle.quarters & 1u) != 0u);
    return select(turned, -turned, vec2((angle.quarters & 2u) != 0u) != vec2(has_sign(x), false));
}

fn math_sin(x: Float) -> Float {
    return sin_cos(x).x;
}

fn math_cos(x: Float) -> Float {
    return sin_cos(x).y;
}

fn math_tan(x: Float) -> Float {
    let both = sin_cos(x);
    return both.x / both.y;
}

fn math_atan2(y: Float, x: Float) -> Float {
    // Fold the angle into the first eighth of a turn, and that about its middle.
    let steep = magnitude_bits(y) > magnitude_bits(x);
    let diagonal = magnitude_bits(y) == magnitude_bits(x);
    let slope = select(abs(select(y, x, steep) / select(x, y, steep)), Float(!is_zero(x)), diagonal);
    let upper = slope > TAN_EIGHTH_PI;
    let t = select(slope, (slope - 1) / (slope + 1), upper);
    var angle = t + t * t * t * atan_series(t * t);
    angle = select(angle, PI / 4 + angle, upper);
    angle = select(angle, PI / 2 - angle, steep);
    angle = select(angle, PI - angle, has_sign(x));
    return unless_nan(math_copysign(angle, y), x, y);
}

fn math_atan(x: Float) -> Float {
    return math_atan2(x, 1);
}

// The other side of a right triangle whose hypotenuse is one.
fn other_side(x: Float) -> Float {
    return select(sqrt((1 - x) * (1 + x)), nan(), abs(x) > 1);
}

fn math_asin(x: Float) -> Float {
    return math_atan2(x, other_side(x));
}

fn math_acos(x: Float) -> Float {
    return math_atan2(other_side(x), x);
}
