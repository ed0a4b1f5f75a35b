// Fills a range of bytes with a pattern of eight. An invocation owns one word of the destination.

struct Parameters {
    first_workgroup: vec3<u32>,
    offset: u32,
    length: u32,
    pattern_low: u32,
    pattern_high: u32,
}

@group(0) @binding(0) var<storage, read_write> destination: array<u32>;
@group(0) @binding(1) var<uniform> range: Parameters;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let index = range.offset / 4u + range.first_workgroup.x * 64u + id.x;
    if index * 4u >= range.offset + range.length {
        return;
    }
    var word = destination[index];
    for (var byte = 0u; byte < 4u; byte++) {
        // Before the range this wraps, and so fails the test too.
        let position = index * 4u + byte - range.offset;
        if position < range.length {
            let pattern = select(range.pattern_low, range.pattern_high, position % 8u >= 4u);
            word = insertBits(word, pattern >> (position % 4u * 8u), byte * 8u, 8u);
        }
    }
    destination[index] = word;
}
