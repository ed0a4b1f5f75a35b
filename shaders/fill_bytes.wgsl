// With write_bytes.wgsl, fills a range of bytes with a pattern of eight.

struct Parameters {
    first_workgroup: vec3<u32>,
    offset: u32,
    length: u32,
    pattern_low: u32,
    pattern_high: u32,
}

@group(0) @binding(0) var<storage, read_write> destination: array<u32>;
@group(0) @binding(1) var<uniform> range: Parameters;

fn byte_at(position: u32) -> u32 {
    let pattern = select(range.pattern_low, range.pattern_high, position % 8u >= 4u);
    return pattern >> (position % 4u * 8u);
}
