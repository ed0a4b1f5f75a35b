// With write_bytes.wgsl, copies a range of bytes.

struct Parameters {
    first_workgroup: vec3<u32>,
    offset: u32,
    length: u32,
    source_offset: u32,
}

@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> destination: array<u32>;
@group(0) @binding(2) var<uniform> range: Parameters;

fn byte_at(position: u32) -> u32 {
    let address = range.source_offset + position;
    return source[address / 4u] >> (address % 4u * 8u);
}
