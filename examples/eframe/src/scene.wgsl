// Three turning gears before a pattern of rings. Edges are one pixel soft, as an antialiased renderer leaves them.

struct Frame {
    size: vec2<f32>,
    seconds: f32,
}

@group(0) @binding(0) var<uniform> frame: Frame;

@vertex
fn corner(@builtin(vertex_index) index: u32) -> @builtin(position) vec4<f32> {
    return vec4(4.0 * vec2<f32>(vec2(index & 1u, index >> 1u)) - 1.0, 0.0, 1.0);
}

// How much of a pixel lies inside a shape whose edge is `distance` away, in heights of the frame.
fn coverage(distance: f32) -> f32 {
    return saturate(0.5 - distance * frame.size.y);
}

// `behind`, with an outlined gear over it. A tooth takes the same length of any gear's rim.
fn gear(behind: vec3<f32>, point: vec2<f32>, teeth: f32, turn: f32, color: vec3<f32>) -> vec3<f32> {
    let rim = teeth * 0.012;
    let radius = length(point);
    let angle = atan2(point.y, point.x) + turn / teeth;
    let outside = (radius - rim - 0.02 * clamp(1.6 * sin(angle * teeth), -1.0, 1.0)) * 0.7;
    let window = max(abs(radius - 0.55 * rim) - 0.2 * rim, 0.012 - abs(sin(angle * 3.0)) * radius / 3.0);
    let distance = max(outside, max(-window, 0.12 * rim - radius));
    return mix(mix(behind, vec3(0.02), coverage(distance - 0.005)), color, coverage(distance));
}

@fragment
fn shade(@builtin(position) pixel: vec4<f32>) -> @location(0) vec4<f32> {
    let point = (pixel.xy - 0.5 * frame.size) / frame.size.y;
    let turn = 4.0 * frame.seconds;
    let rings = abs(fract(length(point) * 14.0 - 0.3 * frame.seconds) - 0.5) / 14.0 - 0.004;
    var color = mix(vec3(0.24, 0.29, 0.38), vec3(0.4, 0.47, 0.56), coverage(rings));
    color = gear(color, point, 24.0, turn, vec3(0.95, 0.7, 0.2));
    color = gear(color, point - vec2(0.49, 0.0), 16.0, -turn, vec3(0.3, 0.75, 0.7));
    color = gear(color, point + vec2(0.442, 0.0), 12.0, -turn, vec3(0.9, 0.35, 0.3));
    // The colours above are as the eye sees them, and the target takes amounts of light.
    return vec4(pow(color, vec3(2.2)), 1.0);
}
