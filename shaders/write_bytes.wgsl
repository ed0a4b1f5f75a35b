// Writes a range of bytes that is not made of whole words. An invocation owns one word of the destination.
// It follows a file that declares `range`, `destination` and `byte_at`, whose lowest byte is the one to write.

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
            word = insertBits(word, byte_at(position), byte * 8u, 8u);
        }
    }
    destination[index] = word;
}
